import re

import pytest
from made_up_run import make_kept, make_kept_run, make_run
from typer.main import get_command

from eartune.cli.main import build_app
from eartune.core.files import read_json, write_json
from eartune.recipe.load import load_recipe
from eartune.recipe.schema import Recipe
from eartune.results.remedies import advise, ways_past_the_gate

CASES = ["not listening", "loops", "wrong script", "style mismatch", "memorising", "underfitting", "text on silence"]
PARTS = {"encoder": {"mode": "full", "trained": 9}, "llm": {"mode": "lora", "trained": 9}}
WHISPER = {"encoder.train": "full", "llm.train": "lora", "lora.targets": "all"}


def diagnosed(*cases, status="warning"):
    return {
        "findings": [{"case": case, "evidence": "", "status": status} for case in cases],
        "silence": {},
        "cases": [],
    }


@pytest.fixture
def advice(tmp_path):
    """All that is said to be able to help a Whisper that transcribes, but for the changes."""

    def can_work(settings=None, task="asr", prompt=None, blends=(), **model):
        report = make_run(tmp_path, task=task)[1]
        report["model"] |= {"family": "whisper", "parts": PARTS} | model
        report["settings"] |= {"prompt": prompt, "recipe": load_recipe(None, WHISPER, settings).nested()}
        report["curves"]["blends"] = [{"name": name} for name in blends]
        report["guard"] = report["test"] | {"verdict": "worse"}
        findings = advise(diagnosed(*CASES), report)["findings"]
        assert all(each["can_work"] and each["cannot_work"] for each in findings)
        return " ".join(text for each in findings for text in each["can_work"])

    return can_work


def test_whisper_is_told_nothing_of_prompts_or_connectors(advice):
    assert not re.search("prompt|connector|eartune conventions", advice())
    parts = PARTS | {"connector": {"mode": "full", "trained": 9}}
    composed = advice(prompt="Transcribe.", family="composed", parts=parts, baseline_untrained=True)
    assert all(word in composed for word in ("eartune prompts", "connector.lr", "eartune conventions"))
    assert not re.search("--language|base's style|--base-weight", composed)


def test_what_the_run_has_done_already_is_not_advised(advice):
    assert "--base-weight" in advice() and "eartune average" not in advice(blends=["average", "average-base50"])
    assert not re.search("encoder.train=full|lora.targets=all", advice())
    other = advice({"encoder.train": "frozen", "lora.targets": "attention", "augment.noise": True})
    assert all(each in other for each in ("encoder.train=full", "lora.targets=all", "augment.speed=true"))
    assert "augment.noise" not in other


def test_verbs_for_transcripts_are_not_advised_for_other_tasks(advice):
    assert not re.search(
        "ensemble|distill|--normalizer english", translating := advice({"target_field": "en"}, "translation")
    )
    assert '"en": ""' in translating and "eartune distill" in advice()


def test_every_remedy_is_a_real_command_or_setting(tmp_path):
    report, verbs = make_run(tmp_path)[1], get_command(build_app()).commands
    report["model"]["parts"] = PARTS
    report["guard"] = report["test"] | {"verdict": "worse"}
    reports = report, report | {"model": report["model"] | {"baseline_untrained": True, "family": "whisper"}}
    findings = [finding for each in reports for finding in advise(diagnosed(*CASES), each)["findings"]]
    text = " ".join(remedy for each in findings for remedy in each["can_work"] + each["cannot_work"])
    assert set(re.findall(r"`eartune ([a-z]+)", text)) <= verbs.keys()
    options = {name for verb in ("finetune", "average") for each in verbs[verb].params for name in each.opts}
    assert set(re.findall(r"--[a-z-]+", text)) <= options
    assert set(re.findall(r"\b[a-z]+\.(?!json)[a-z_]+\b", text)) <= Recipe().flat().keys()
    settings = dict(re.findall(r"([a-z]+\.[a-z_]+)=(\w+)", text))
    assert len(settings) == 5 and load_recipe(None, settings).augment.noise


def test_a_fault_that_was_measured_is_in_the_summary_of_a_stored_diagnosis_too(tmp_path):
    run, report = make_run(tmp_path)
    assert advise(diagnosed(), report)["summary"] == "No known fault was found."
    old = diagnosed("text on silence", status="note") | {"summary": "No known fault limits this run."}
    old["findings"].append({"case": "memorising", "status": "warning", "can_work": ["Average checkpoints."]})
    write_json(run.report_file, read_json(run.report_file) | {"diagnosis": old})
    diagnosis = run.report()["diagnosis"]
    assert diagnosis["summary"] == "Found: memorising. Seen, though not shown to cost anything on dev: text on silence."
    assert not re.search("Average|Relabelling", str(diagnosis))


def test_advice_on_style_follows_what_the_run_did_with_its_labels(advice):
    restyled, as_written = (advice({"keep.enabled": True, "data.as_written": each}) for each in (False, True))
    assert "--set data.as_written=true" in restyled and "leave out data.as_written" not in restyled
    assert "leave out data.as_written" in as_written and "data.as_written=true" not in as_written
    assert "blend in a corpus" not in restyled + as_written
    assert "blend in a corpus" in advice() and "as_written" not in advice()


def test_a_lost_measure_is_forgetting_and_its_advice_fits_the_run(tmp_path):
    def findings(*lost, **fields):
        return advise(diagnosed(), make_kept_run(tmp_path, make_kept(lost, **fields))[1])["findings"]

    (refused,), (specialized,) = findings("punctuation"), findings("punctuation", specialized=True)
    assert refused["case"] == "forgetting" and "136 to 3 marks" in refused["evidence"] and not findings()
    assert "keep.weight" in str(refused) and not re.search("eartune average|without --specialize", str(refused))
    assert "without --specialize" in str(specialized) and "keep.weight" not in str(specialized)


def test_the_ways_past_the_gate_are_real_settings_that_change_the_run(tmp_path):
    report = make_kept_run(tmp_path, make_kept(["silence"]))[1]
    report["settings"]["recipe"] |= {"keep": {"weight": 0.0}, "train": {"epochs": 1}}
    text = " ".join(way.sentence for way in ways_past_the_gate(report))
    recipe = load_recipe(None, dict(re.findall(r"--set (\S+)=(\S*\d)", text)))
    assert recipe.keep.weight > 0 and recipe.llm.lr == 5e-5 and "--epochs" not in text
