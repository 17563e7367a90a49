"""A composed model is held against the Whisper that its encoder came from."""

import shutil

import pytest
import torch
from next_command import next_words

import eartune
from eartune.core.files import read_json, write_json, write_json_lines
from eartune.data.read import read_examples
from eartune.finetuning.inputs import parse_args, read_inputs
from eartune.models.families.whisper import Whisper, WhisperProcessor
from eartune.results.store import load_predictions

ENGLISH, GERMAN = "Please enter the number.", "Bitte geben Sie die Nummer ein."


def rows_like(source, out, count=4, **fields):
    write_json_lines(out, [each.row | fields for each in read_examples(source)[:count]])
    return out


@pytest.fixture
def brief(small_job, tmp_path):
    """A run of a few steps that has a default rival."""
    sets = {name: rows_like(small_job[name], tmp_path / f"{name}.json") for name in ("train", "dev")}
    settings = small_job["settings"] | {"train.epochs": 1, "connector.align_epochs": 0}
    return small_job | sets | {"test": None, "rival": None, "settings": settings, "out": tmp_path / "run"}


def test_the_verdict_leads_with_the_paired_comparison(finished, tiny_whisper):
    report = read_json(finished / "report.json")
    rival = report["rival"]
    assert (rival["model"], rival["default"], rival["split"]) == (str(tiny_whisper), True, "test")
    files = (finished / f"predictions/test.{name}.jsonl" for name in ("rival", "tuned"))
    assert rival["change"]["interval"] == eartune.compare(*files)["interval"]
    assert report["verdict"]["headline"] == "Better than its encoder's own Whisper"


def test_a_model_that_is_far_behind_its_whisper_is_worse(small_job, short_whisper, tmp_path):
    settings = small_job["settings"] | {"train.epochs": 12, "encoder.lr": 3e-3}
    sets = {name: small_job[name] for name in ("train", "dev")}
    eartune.finetune(model=short_whisper, **sets, settings=settings, out=tmp_path / "whisper")
    # The new model never hears half of the words.
    write_json_lines(tmp_path / "half.json", [e.row for e in read_examples(sets["train"]) if e.text in ("one", "two")])
    changes = {"encoder": tmp_path / "whisper", "train": tmp_path / "half.json", "test": None, "rival": None}
    report = eartune.finetune(**small_job | changes, out=tmp_path / "run")
    verdict = report["verdict"]
    assert (verdict["headline"], verdict["tone"]) == (
        "Worse than its encoder's own Whisper, and there is no test set",
        "bad",
    )
    assert verdict["result"] == "better" and next_words(report, tmp_path / "run")[0] == "diagnose"


def test_whisper_is_asked_to_translate_and_detects_a_language_that_it_lacks(brief, tmp_path, monkeypatch):
    asked, row = set(), WhisperProcessor.row
    monkeypatch.setattr(
        WhisperProcessor, "row", lambda self, r, *more: asked.add((r.language, self.task_for(r))) or row(self, r, *more)
    )
    for name in ("train", "dev"):
        rows = [each.row | {"translation": f"the {each.text}", "lang": "cs"} for each in read_examples(brief[name])]
        write_json_lines(brief[name], [rows[0] | {"lang": "hsb"}, *rows[1:]])
    report = eartune.finetune(**brief, task="translation")
    assert report["rival"]["score"]["rows"] == 4 and {("cs", "translate"), (None, "translate")} <= asked
    assert [row["lang"] for row in load_predictions(tmp_path / "run/predictions/dev.rival.jsonl")][:2] == [None, "cs"]


@pytest.mark.parametrize(
    ("method", "error"), [("__init__", KeyError("odd")), ("decode_step", torch.OutOfMemoryError())]
)
def test_it_never_fails_a_run_and_is_in_no_fingerprint(brief, monkeypatch, method, error):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(Whisper, method, fail)
    report = eartune.finetune(**brief)
    assert report["rival"] is None and "warning" in [
        each["status"] for each in report["checks"] if each["code"] == "rival"
    ]
    assert eartune.finetune(**brief | {"rival": "none"}) == report


@pytest.mark.parametrize(
    ("options", "fields", "config", "is_rival"),
    [
        ({}, {}, {}, True),
        ({"rival": "none"}, {}, {}, False),
        ({"task": "classification", "target_field": "text"}, {}, {}, False),
        ({}, {}, {"architectures": ["WhisperEncoder"]}, False),
        ({}, {"lang": "en-GB"}, {"is_multilingual": False}, True),
        ({}, {"lang": "cs"}, {"is_multilingual": False}, False),
        ({"task": "translation"}, {"translation": ENGLISH}, {}, True),
        ({"task": "translation"}, {"translation": "Yes.", "target_lang": "English"}, {}, True),
        ({"task": "translation"}, {"translation": GERMAN}, {}, False),
        ({"task": "translation"}, {"translation": ENGLISH, "target_lang": "sco"}, {}, False),
        ({"task": "translation"}, {"translation": ENGLISH}, {"encoder_layers": 32}, False),
    ],
)
def test_only_a_whisper_that_can_do_the_job_is_the_rival(brief, tmp_path, options, fields, config, is_rival):
    encoder = shutil.copytree(brief["encoder"], tmp_path / "encoder")
    for file in (encoder / "config.json", encoder / "generation_config.json"):
        write_json(file, read_json(file) | config)
    sets = {name: rows_like(brief[name], brief[name], **fields) for name in ("train", "dev")}
    args = parse_args({"encoder": encoder, "llm": brief["llm"], **sets, **options})
    assert read_inputs(args, args.recipe).rival == (encoder.resolve() if is_rival else None)
