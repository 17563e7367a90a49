"""The command line against the Python API and the docs."""

import inspect
import re
import shlex
from pathlib import Path

import pytest
import typer

import eartune
from eartune.cli.main import build_app
from eartune.recipe.load import Options, TrainingOptions
from eartune.recipe.schema import Recipe

ROOT = Path(__file__).parents[2]
PAGES = "\n".join(page.read_text("utf-8") for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))])


def commands(group=None, path=()):
    for name, command in (group or typer.main.get_command(build_app())).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield (*path, name), command


COMMANDS = dict(commands())


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_every_option_reaches_a_python_function_of_the_same_name(path):
    function = getattr(eartune, "_".join(path))
    taken = set(inspect.signature(function).parameters)
    if "options" in taken:
        taken |= (Options if path[0] not in ("finetune", "plan", "distill") else TrainingOptions).__optional_keys__
    taken |= {
        "plan": set(inspect.signature(eartune.finetune).parameters),
        "serve": {"port", "host", "base", "no_base", "max_upload_mb", "max_minutes", "max_requests"},
    }.get(path[0], set())
    if "task_options" in taken:
        taken |= {"target_field", "normalizer", "metric", "labels", "synonyms", "positive"}
    own = {"as_json", "quiet", "unlabelled", "prompt_only"}
    assert {each.name for each in COMMANDS[path].params} - own <= taken


def test_every_command_in_the_docs_has_its_options_and_settings():
    blocks = "".join(re.findall(r"```sh\n(.*?)```", PAGES, re.DOTALL)).replace("\\\n", " ")
    lines = re.findall(r"(?m)(?:^|\$\()eartune ([^\n|>$)]*)", blocks)
    assert len(lines) > 30
    for line in lines:
        words = shlex.split(line + '"' * (line.count('"') % 2), comments=True)
        command = COMMANDS.get(tuple(words[:2])) or COMMANDS[words[0],]
        known = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known, line
        assert set(re.findall(r"--set ([\w.]+)=", line)) <= Recipe().flat().keys(), line


def test_an_unknown_name_or_keyword_fails_as_in_any_module(data):
    assert not any(hasattr(eartune, name) for name in ("train", "data_sort", "conventions_sort", "__wrapped__"))
    with pytest.raises(TypeError, match="langauge"):
        eartune.finetune(model="m", train=data["train"], out="unused", langauge="en")


def test_quiet_leaves_warnings_and_the_result(cli, job, tmp_path):
    arguments = [f"--{name}={value}" for name, value in job.items() if name not in ("settings", "test")]
    done = cli("finetune", *arguments, "--epochs=1", "--set=train.evaluations=1", "--quiet", f"--out={tmp_path}")
    assert "Report:" in done.stdout and "Warning: Dev has only" in done.stderr
    assert all(line.startswith(("Warning", "Failed")) for line in done.stderr.splitlines())
