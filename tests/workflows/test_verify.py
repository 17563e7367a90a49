import json
import shutil

import pytest
from tiny_families import edit_json, edit_tensors
from typer.testing import CliRunner

import eartune
from eartune.cli.main import build_app
from eartune.core.errors import EartuneError

pytest_plugins = ["deployment"]


@pytest.fixture
def verify(tuned, tone_sets):
    return lambda target, model=tuned, **options: eartune.verify(model, target, tone_sets["dev"], **options)


def test_an_export_is_started_and_passes(verify, ultravox, installed_vllm):
    result = verify(ultravox, settings=installed_vllm.settings)
    assert (result["verdict"], result["agreement"], result["warnings"]) == ("same", 100, [])
    assert result["base"] == {"telling_rows": 8, "served_like_base": 0}
    assert "--trust-remote-code" in installed_vllm.starts()[0]["arguments"]


def test_the_base_in_the_models_place_is_an_alarm(tuned, tone_sets, server, tiny_llm):
    server.folder = tiny_llm
    command = ["verify", "--model", str(tuned), "--target", server.url, "--data", str(tone_sets["dev"]), "--rows", "3"]
    result = CliRunner().invoke(build_app(), [*command, "--min-agreement", "0", "--set", "dtype=float32"])
    assert result.exit_code == 1
    assert result.stdout.startswith("ALARM")
    assert "0 of 3 hypotheses" in result.stdout


def test_in_bfloat16_too_the_model_passes_and_its_base_does_not(verify, server, tiny_llm):
    """Rounding changes what a random base writes, so it may be called "different" and not "base"."""
    assert verify(server.url, rows=2, settings={"dtype": "bfloat16"})["passed"]
    server.folder = tiny_llm
    assert verify(server.url, rows=2, settings={"dtype": "bfloat16"})["verdict"] in ("base", "different")


def test_any_openai_server_is_diffed_by_its_hypotheses(verify, server, ultravox, tmp_path):
    server.owner, server.folder = "somebody", ultravox
    assert verify(server.url, rows=4)["passed"]
    server.folder = shutil.copytree(ultravox, tmp_path / "deaf")
    weight = "multi_modal_projector.linear_2.weight"
    edit_tensors(server.folder / "audio.safetensors", lambda t: t | {weight: 0 * t[weight]})
    edit_json(server.folder / "processor_config.json", lambda settings: settings | {"keeps_padding": True})
    result = verify(server.url, rows=4)
    assert result["verdict"] == "different"
    assert result["builtin"]["value"] == 0 < result["served"]["value"]
    assert all(row["builtin"] == row["reference"] != row["served"] for row in result["differences"])
    assert "not as long as the model's own" in result["warnings"][0]


def test_clips_that_cannot_tell_the_base_from_the_model_prove_nothing(verify, server, tuned, tmp_path):
    moved = shutil.copytree(tuned / "model", tmp_path / "moved")
    assert "Pass --base" in verify(server.url, moved, rows=1)["warnings"][0]
    result = verify(server.url, moved, base=tuned, rows=2)
    assert (result["verdict"], result["passed"]) == ("inconclusive", False)


def test_no_code_but_eartunes_own_processor_is_run(verify, ultravox, installed_vllm, tuned, tmp_path):
    edited, pointing = (shutil.copytree(ultravox, tmp_path / name) for name in ("edited", "pointing"))
    (edited / "eartune_processor.py").write_text("print('changed')")
    config = json.loads((pointing / "config.json").read_text())
    config["text_config"]["auto_map"] = {"AutoConfig": "other.Config"}
    (pointing / "config.json").write_text(json.dumps(config))
    for target, message in [(edited, "did not write"), (pointing, "did not write"), (tuned / "model", "not an export")]:
        with pytest.raises(EartuneError, match=message):
            verify(target, settings=installed_vllm.settings)
    assert not installed_vllm.starts()
