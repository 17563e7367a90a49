"""A model that knows four tones learns more, with other takes of the four as the general audio."""

import shutil
from contextlib import contextmanager
from itertools import cycle

import numpy as np
import pytest
import tones
import torch
from random_models import save_whisper
from safetensors.torch import load_file

import eartune
from eartune.audio.decode import write_audio
from eartune.audio.joining import end_to_end
from eartune.core.errors import EartuneError, UsageError
from eartune.core.files import read_json, write_json_lines
from eartune.core.records import TRANSCRIBE
from eartune.data.read import read_examples
from eartune.decoding.waves import WaveDecoder
from eartune.finetuning import keeping
from eartune.models.timestamps import TICKS
from eartune.recipe.schema import Recipe
from eartune.results import wording
from eartune.runs.run import Run
from eartune.training.loop import Trainer

SWAPPED = {"one": "two", "two": "one", "three": "four", "four": "three"}
SETTINGS = {"llm.lr": 3e-3, "connector.lr": 2e-3, "train.epochs": 8, "train.evaluations": 1, "dtype": "float32"}
SETTINGS |= {"keep.weight": 2, "keep.share": 1, "device": "cpu", "windows.joined": 0.5, "windows.non_speech": 0.03}
SETTINGS |= {"sweep.prompts": 1}
# For a run whose result does not matter.
BRIEF = {"train.epochs": 2}


@pytest.fixture(scope="module")
def general(tmp_path_factory):
    return tones.write_set(tmp_path_factory.mktemp("general"), "general", 80, seed=30)


@pytest.fixture(scope="module")
def tune(finished, general, tmp_path_factory):
    folder, words = tmp_path_factory.mktemp("new"), tuple(tones.NEW_PITCHES)
    sets = {
        "train": tones.write_set(folder, "train", 32, 31, words=words),
        "dev": tones.write_set(folder, "dev", 12, 32, words=words),
    }

    def run(out, settings=None, **changes):
        job = {"model": finished, **sets, "keep": general, "settings": SETTINGS | (settings or {})}
        return eartune.finetune(**job | changes, out=out)

    run.sets = sets
    return run


@pytest.fixture(scope="module")
def anchored(tune, tmp_path_factory):
    tune(run := tmp_path_factory.mktemp("anchored") / "run")
    return run


@pytest.fixture(scope="module")
def swapped(tmp_path_factory):
    """A task that no model can learn and keep the four tones."""
    folder = tmp_path_factory.mktemp("swapped")
    sizes = {"train": 32, "dev": 12}
    return {
        name: tones.write_set(folder, name, size, size, lambda text, rng: SWAPPED[text]) for name, size in sizes.items()
    }


def measures(report):
    return {each["name"]: each for each in report["kept"]["measures"]}


def details(report, code):
    return " ".join(f"{check['status']}: {check['detail']}" for check in report["checks"] if check["code"] == code)


def rows_of(manifest):
    return [example.row for example in read_examples(manifest)]


def last_weights(run):
    return load_file(run / f"checkpoints/step-{len(read_json(run / 'report.json')['curves']['loss'])}.safetensors")


def test_an_anchored_run_gains_and_keeps_with_no_candidate_turned_down(anchored, data, tmp_path):
    report = read_json(anchored / "report.json")
    assert report["verdict"]["exported"] and report["dev"]["tuned"]["value"] < 20
    assert "Passed over" not in details(report, "kept")
    kept = report["kept"]
    assert (kept["source"], kept["synthetic"], kept["model_labelled"], kept["specialized"]) == ("keep", *[False] * 3)
    assert {"general speech", "silence", "dev clips joined"} <= measures(report).keys()
    assert not any(each["lost"] for each in kept["measures"]) and details(report, "kept").startswith("passed")
    assert eartune.eval(anchored, data["test"], tmp_path / "unseen.jsonl")["value"] <= 10


def test_the_same_run_specialized_forgets_and_is_exported_with_what_it_lost(tune, data, tmp_path):
    report = tune(run := tmp_path / "run", specialize=True)
    assert report["verdict"]["exported"] and report["kept"]["specialized"] and not report["curves"]["blends"]
    assert measures(report)["general speech"]["lost"] and details(report, "kept").startswith("warning")
    assert report["verdict"]["tone"] == "caution" and "general speech" in (run / "model/README.md").read_text()
    assert eartune.eval(run, data["test"], tmp_path / "unseen.jsonl")["value"] > 50


def test_a_gain_that_cannot_be_had_without_the_loss_is_not_exported(tune, swapped, data, tmp_path):
    report = tune(run := tmp_path / "run", {"keep.weight": 0}, **swapped, test=data["test"])
    assert report["dev"]["verdict"] == "better" and measures(report)["general speech"]["lost"]
    assert not report["verdict"]["exported"] and wording.NOTHING_KEPT in report["verdict"]["summary"]
    assert "back to the base (general speech" in details(report, "kept")
    assert report["test"] is None and not (run / "model").exists() and (run / "report.html").is_file()


def test_what_was_kept_is_measured_with_the_prompt_that_the_export_will_use(tune, swapped, data, tmp_path, monkeypatch):
    """Under another prompt, a model can keep all and still lose it for whoever uses the export."""

    def recording(model, asked, **options):
        prompts.add(asked.prompt)
        return WaveDecoder(model, asked, **options)

    prompts = set()
    monkeypatch.setattr(keeping, "WaveDecoder", recording)
    settings = BRIEF | {"sweep.prompts": Recipe().sweep.prompts}
    report = tune(tmp_path, settings, **swapped, guard=data["test"], specialize=True)
    assert report["settings"]["prompt"] != TRANSCRIBE and prompts == {report["settings"]["prompt"]}
    # The guard is asked with the default prompt, so it cannot stand for general speech here.
    assert "general speech" in measures(report)


@pytest.mark.parametrize("form", ["folder", "recording"])
def test_audio_with_no_labels_shows_the_loss_in_any_form(tune, swapped, general, tmp_path, form):
    keep, rng = general.parent / "audio", np.random.default_rng(0)
    if form == "recording":
        takes = [tones.speak([word], rng, 0.4) for word in 30 * list(tones.PITCHES)]
        write_audio(keep := tmp_path / "meeting.flac", end_to_end(takes, 0.1))
    report = tune(tmp_path / "run", **swapped, keep=keep, specialize=True)
    speech = measures(report)["general speech"]
    assert report["kept"]["model_labelled"] and speech["lost"] and speech["baseline"] < 40


def test_the_anchor_needs_no_labels(tune, anchored, general, tmp_path):
    rows = [{name: row[name] for name in ("audio_filepath", "lang")} for row in rows_of(general)]
    halves = [tmp_path / "first.json", tmp_path / "second.json"]
    write_json_lines(halves[0], rows[:40])
    write_json_lines(halves[1], rows[40:])
    assert tune(tmp_path / "run", keep=halves)["kept"]["model_labelled"]
    torch.testing.assert_close(last_weights(tmp_path / "run"), last_weights(anchored), atol=0, rtol=0)


@contextmanager
def stopped_after(steps):
    def stopping(trainer, loaded, updater, position):
        if position.step == steps:
            raise KeyboardInterrupt
        return step(trainer, loaded, updater, position)

    step = Trainer._step
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_step", stopping)
        yield


def test_a_stopped_run_resumes_to_the_same_weights_and_not_with_other_audio(tune, anchored, data, tmp_path):
    with stopped_after(9):
        tune(run := tmp_path / "run", {"train.save_seconds": 0})
    for other in (data["test"], None):
        with pytest.raises(EartuneError, match="different keep data"):
            tune(run, keep=other)
    report, whole = tune(run), read_json(anchored / "report.json")
    assert (report["curves"], report["kept"]) == (whole["curves"], whole["kept"])
    torch.testing.assert_close(last_weights(run), last_weights(anchored), atol=0, rtol=0)


@pytest.fixture(scope="module")
def alone(tune, tmp_path_factory):
    """Packs are smaller than a step, so the ranks have different numbers. A long row widens the base's windows."""
    folder = tmp_path_factory.mktemp("alone")
    write_audio(path := folder / "long.flac", tones.speak(["five", "six"], np.random.default_rng(0), 1.5))
    write_json_lines(folder / "long.json", [{"audio_filepath": str(path), "text": "five six", "lang": "en"}])
    settings = BRIEF | {"train.tokens_per_step": 130, "train.tokens_per_pack": 90, "train.save_seconds": 0}
    settings |= {"encoder.train": "full", "keep.null_space": 0.3}
    tune(folder / "run", **(job := {"settings": settings, "train": [tune.sets["train"], folder / "long.json"]}))
    return folder / "run", job


@pytest.mark.parametrize(("parallel", "resumes"), [("ddp", True), ("fsdp", False)])
def test_two_processes_give_the_anchored_weights_of_one(tune, alone, tmp_path, parallel, resumes):
    if resumes:
        with stopped_after(2):
            tune(tmp_path, **alone[1])
    report, expected = tune(tmp_path, **alone[1], devices=2, parallel=parallel), read_json(alone[0] / "report.json")
    assert report["timing"]["devices"] == 2 and report["kept"] == expected["kept"]
    losses = [torch.tensor(each["curves"]["loss"]) for each in (report, expected)]
    torch.testing.assert_close(*losses, atol=2e-4, rtol=0)
    # Adam magnifies the rounding of a gradient that is near zero, so a few weights may differ by more.
    found, whole = last_weights(tmp_path), last_weights(alone[0])
    assert max(float((found[name] - whole[name]).abs().mean()) for name in whole) < 2e-5


def test_keep_loses_the_rows_whose_audio_is_in_another_set(tune, general, data, tmp_path):
    sets = tune.sets | {"test": data["test"], "guard": data["dev"]}
    leaks = [
        {"audio_filepath": shutil.copy(rows_of(manifest)[0]["audio_filepath"], tmp_path / f"{index}.flac")}
        for index, manifest in enumerate(sets.values())
    ]
    write_json_lines(keep := tmp_path / "keep.json", [*leaks, *rows_of(general)[:12]])
    report = tune(tmp_path / "run", BRIEF, **sets, keep=keep, specialize=True)
    for line, name in enumerate(sets, 1):
        said = f"Left 1 row out of --keep, because their audio is in {name} (first: {keep}, line {line})"
        assert said in details(report, "audio_leaks")
    assert report["data"]["train"]["rows"] == 32
    # The guard is the better evidence, and is not measured twice.
    assert report["guard"] and "general speech" not in measures(report)
    with pytest.raises(EartuneError, match="all of this audio is in the run's other sets"):
        tune(tmp_path / "refused", keep=sets["train"])


def test_too_little_audio_to_keep_is_refused_and_leaves_the_folder_free(tune, general, tmp_path):
    write_json_lines(keep := tmp_path / "keep.json", rows_of(general)[:2])
    with pytest.raises(EartuneError, match="too little audio for --keep"):
        tune(tmp_path / "run", BRIEF, keep=keep)
    assert tune(tmp_path / "run", BRIEF, specialize=True)["kept"]


def test_one_language_in_several_spellings_is_not_measured_as_others(tune, general, tmp_path):
    spellings = cycle(["en", "EN", "en-US", "English"])
    write_json_lines(keep := tmp_path / "keep.json", [row | {"lang": next(spellings)} for row in rows_of(general)])
    tune(run := tmp_path / "run", BRIEF, keep=keep, specialize=True)
    assert "languages" not in {row["kind"] for row in Run(run).prediction_store("kept", "baseline").finished()}


def test_audio_only_in_languages_that_the_model_lacks_is_refused(tune, short_whisper, general, tmp_path):
    write_json_lines(keep := tmp_path / "keep.json", [row | {"lang": "hsb"} for row in rows_of(general)[:10]])
    with pytest.raises(EartuneError, match="language"):
        tune(tmp_path / "run", BRIEF, model=short_whisper, keep=keep)


@pytest.mark.parametrize("by_setting", [False, True])
def test_keeping_what_cannot_be_kept_is_a_usage_error(tune, job, short_whisper, tmp_path, by_setting):
    asked = {"settings": {"keep.enabled": True}, "keep": None} if by_setting else {}
    with pytest.raises(UsageError, match="a new connector has nothing to keep"):
        tune(tmp_path, **asked, model=None, encoder=job["encoder"], llm=job["llm"])
    with pytest.raises(UsageError, match="reads no prompts, so classification replaces its transcription"):
        tune(tmp_path, **asked, model=short_whisper, task="classification", target_field="text")


@pytest.mark.parametrize(
    ("settings", "changes", "cause"),
    [
        ({"keep.enabled": False}, {}, "would leave --keep unused"),
        ({"windows.timestamps": 0.5}, {}, "windows.timestamps is for Whisper"),
        ({}, {"task": "classification", "target_field": "text"}, "windows.joined is for running text"),
    ],
)
def test_settings_that_contradict_are_refused(tune, tmp_path, settings, changes, cause):
    with pytest.raises(EartuneError, match=cause):
        tune(tmp_path, settings, **changes)


def test_a_base_that_cannot_transcribe_english_is_not_held_to_the_built_in_audio(tune, tmp_path, monkeypatch, capsys):
    monkeypatch.delattr(keeping, "built_in")
    report = tune(tmp_path, BRIEF, keep=None)
    assert report["kept"] is None and not report["settings"]["recipe"]["keep"]["enabled"]
    assert "built-in general audio is not used" in capsys.readouterr().err


@pytest.fixture(scope="module")
def timed_whisper(short_whisper, tmp_path_factory):
    """As `short_whisper`, with the tokens for times."""
    config = read_json(short_whisper / "config.json")
    sizes = {"d_model": 48, "layers": 1, "attention_heads": 1, "ffn_dim": 96}
    shape = {"max_source_positions": 50, "pad_token_id": 0, "vocab_size": config["vocab_size"] + TICKS}
    return save_whisper(tmp_path_factory.mktemp("timed"), sizes, **shape)


@pytest.mark.parametrize(
    ("own", "specialize", "pinned"), [("en", False, None), ("en", True, "en"), ("hsb", False, "cs")]
)
def test_the_export_pins_its_language_only_if_specialized_or_borrowed(
    timed_whisper, general, tmp_path, monkeypatch, own, specialize, pinned
):
    # What a random base writes is nothing to be held to.
    monkeypatch.setattr(keeping, "judge", lambda *readings: [])
    sets = tones.write_sets(tmp_path, train=32, dev=8)
    for manifest in sets.values():
        write_json_lines(manifest, [row | {"lang": own} for row in rows_of(manifest)])
    write_json_lines(keep := tmp_path / "keep.json", rows_of(general)[:6])
    settings = {"encoder.train": "full", "llm.train": "full", "encoder.lr": 3e-3, "encoder.window": "padded"}
    settings = tones.QUICK | settings | {"train.evaluations": 1, "keep.weight": 0.01, "train.epochs": 10}
    options = {"language": "cs" if own == "hsb" else None, "specialize": specialize, "settings": settings}
    report = eartune.finetune(model=timed_whisper, **sets, keep=keep, **options, out=(run := tmp_path / "run"))
    windows = report["settings"]["recipe"]["windows"]
    assert report["verdict"]["exported"] and windows["timestamps"] and bool(windows["previous_text"]) == specialize
    assert read_json(run / "model/generation_config.json")["language"] == pinned
    assert report["settings"]["language"] == (pinned or own)
