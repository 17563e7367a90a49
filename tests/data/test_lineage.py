"""Derived clips know their source, and a model knows what it trained on."""

import shutil

import numpy as np
import pytest
import soundfile
import soxr
import tones

import eartune
from eartune import EartuneError
from eartune.audio.decode import load_audio, write_audio
from eartune.audio.sketch import sketch
from eartune.audio.soundprint import soundprint
from eartune.core.files import read_json_lines, write_json_lines
from eartune.core.records import AudioRef, Example
from eartune.data.lineage import LINEAGE_FILE, Lineage
from eartune.data.read import read_examples
from eartune.recipe.schema import Recipe
from eartune.results.checks import Checks
from eartune.runs.splits import load_splits
from eartune.tasks.registry import get_task


def rows_of(manifest):
    return [example.row for example in read_examples(manifest)]


def written(path, rows):
    write_json_lines(path, rows)
    return path


def splits_of(train, bases=(), **held_out):
    splits = load_splits([train], held_out, get_task("asr"), Recipe(), checks := Checks(), bases)
    return splits, [check for check in checks if check["code"] == "audio_leaks"]


def lineage_of(examples):
    clips = [clip for example in examples for clip in example.audio]
    return Lineage.of(examples, {clip: sketch(soundprint(clip, query=True)) for clip in clips})


@pytest.fixture
def originals(tmp_path):
    """With no speakers. `take` tells the test which clip a row came from."""
    rows = rows_of(tones.write_set(tmp_path, "all", 20, seed=5))
    bare = [{"audio_filepath": row["audio_filepath"], "text": row["text"], "take": n} for n, row in enumerate(rows)]
    return written(tmp_path / "originals.json", bare)


@pytest.mark.parametrize("by", [None, "audio_filepath"])
def test_perturbed_clips_stay_with_their_source_in_a_split(by, originals, tmp_path):
    eartune.data_perturb(originals, tmp_path / "more.json")
    eartune.data_split(tmp_path / "more.json", tmp_path / "split", by=by)
    takes = [[row["take"] for row in rows_of(tmp_path / f"split/{name}.json")] for name in ("train", "dev", "test")]
    assert list(map(len, takes)) == [48, 6, 6] and [len(set(own)) for own in takes] == [16, 2, 2]


def test_copies_of_copies_stay_together_in_a_runs_own_dev_though_the_source_is_gone(originals, tmp_path):
    eartune.data_perturb(originals, tmp_path / "once.json", speeds=[0.9, 1.1])
    eartune.data_perturb(tmp_path / "once.json", tmp_path / "twice.json", speeds=[1.0, 1.2], snr=10)
    shutil.rmtree(tmp_path / "audio")
    splits, (check,) = splits_of(tmp_path / "twice.json")
    dev, train = ({example.row["take"] for example in side} for side in (splits.held_out["dev"], splits.train))
    assert (len(dev), len(train), len(splits.train), check["status"]) == (2, 18, 72, "passed")


def test_a_perturbed_twin_is_a_leak(originals, tmp_path):
    eartune.data_perturb(originals, train := tmp_path / "train.json", speeds=[0.9, 1.1])
    dev = written(tmp_path / "dev.json", rows_of(originals)[:3])
    assert eartune.data_leaks(train, dev)["leaked_test_rows"]["audio"] == 3
    splits, (check,) = splits_of(train, dev=dev)
    assert check["status"] == "warning" and "Left 6 rows out of training" in check["detail"]
    assert {example.row["take"] for example in splits.train} == set(range(3, 20))


def test_the_twins_of_a_clip_that_leaks_under_another_format_go_with_it(originals, tmp_path):
    eartune.data_perturb(originals, train := tmp_path / "train.json")
    write_audio(tmp_path / "copy.wav", load_audio(read_examples(originals)[0].audio[0]))
    splits, _ = splits_of(train, dev=written(tmp_path / "dev.json", [{"audio_filepath": "copy.wav", "text": "one"}]))
    assert len(splits.train) == 57


def test_a_column_of_the_same_name_is_refused_and_not_guessed_at(originals, tmp_path):
    rows = [row | {"derived_from": "tape 4"} for row in rows_of(originals)]
    with pytest.raises(EartuneError, match="line 1: derived_from is not as"):
        eartune.data_split(written(tmp_path / "own.json", rows), tmp_path / "split")


def test_rows_that_the_base_trained_on_are_not_held_out_even_a_round_later(finished, data, tmp_path):
    first, new = rows_of(data["train"]), tones.write_set(tmp_path, "new", 16, seed=9)
    # Each label is another's, so that the second round has something to gain.
    swapped = dict(zip(tones.PITCHES, reversed(tones.PITCHES), strict=True))
    files = {"train": rows_of(new), "dev": rows_of(data["dev"])[:12] + first[:3], "test": rows_of(data["test"])[:8]}
    files["test"] += first[3:5]
    for name, rows in files.items():
        files[name] = written(tmp_path / f"{name}.json", [row | {"text": swapped[row["text"]]} for row in rows])
    report = eartune.finetune(model=finished, **files, out=tmp_path / "second", settings=tones.QUICK)
    details = [check["detail"] for check in report["checks"] if check["code"] == "audio_leaks"]
    assert [detail.partition(", because the base trained on")[0] for detail in details] == [
        "Left 3 rows out of dev",
        "Left 2 rows out of test",
    ]
    assert "line 13-15" in details[0] and (report["dev"]["tuned"]["rows"], report["test"]["tuned"]["rows"]) == (12, 8)
    heard = Lineage.load(tmp_path / "second/model")
    found = [sum(heard.trained_on(read_examples(rows))) for rows in (data["train"], new, data["dev"])]
    assert found == [96, 16, 0]


def test_dev_is_split_off_the_rows_that_are_new_to_the_base(finished, data, tmp_path):
    both = written(tmp_path / "both.json", rows_of(data["train"]) + rows_of(data["test"]))
    splits, (check,) = splits_of(both, [finished / "model"])
    assert len(splits.held_out["dev"]) == 12 and check["status"] == "passed"
    assert all("/test-" in example.audio[0].path for example in splits.held_out["dev"])
    with pytest.raises(EartuneError, match="none can be split off as dev"):
        splits_of(data["train"], [finished / "model"])
    with pytest.raises(EartuneError, match="so as test they can prove nothing"):
        splits_of(data["test"], [finished / "model"], dev=data["dev"], test=data["train"])


@pytest.mark.parametrize("form", ["transformers", "adapter", "average"])
def test_an_export_remembers_too_and_eval_says_so(form, finished, data, tmp_path, capsys):
    if form == "average":
        eartune.average(finished, tmp_path / "out", score=False)
    else:
        eartune.export(finished, tmp_path / "out", format=form)
    mixed = written(tmp_path / "mixed.json", rows_of(data["train"])[:2] + rows_of(data["test"])[:3])
    assert eartune.eval(tmp_path / "out", mixed, tmp_path / "p.jsonl")["trained_rows"] == 2
    assert "trained on the audio of 2 of these 5 rows" in capsys.readouterr().err
    assert len(read_json_lines(tmp_path / "p.jsonl")) == 5


def test_a_missing_or_damaged_record_never_passes(finished, data, tmp_path):
    model = shutil.copytree(finished / "model", tmp_path / "model")
    assert (model / LINEAGE_FILE).stat().st_size < 1500 + 200 * 96
    (model / LINEAGE_FILE).write_bytes((model / LINEAGE_FILE).read_bytes()[:5000])
    with pytest.raises(EartuneError, match="what the model trained on is damaged"):
        splits_of(data["test"], [model], dev=data["dev"])
    (model / LINEAGE_FILE).unlink()
    _, (check,) = splits_of(data["test"], [model], dev=data["dev"])
    assert check["status"] == "warning" and "no record of its rows" in check["detail"]


def test_only_the_trained_stretch_of_a_long_recording_is_known(tmp_path):
    write_audio(file := tmp_path / "long.flac", tones.speak(list(tones.PITCHES), np.random.default_rng(0), seconds=2))
    first, overlapping, next_to_it = (Example("", (AudioRef(str(file), start, 2.0),), {}) for start in (0, 1.7, 2))
    assert lineage_of([first]).trained_on([overlapping, next_to_it]) == [True, False]


@pytest.mark.parametrize("corpus", ["an4", "fsdd"])
def test_real_speech_is_known_in_another_format_and_other_takes_are_not(corpus, shared, tmp_path):
    examples = read_examples(shared / f"data/{corpus}/train.json")[:120]
    lineage, copies = lineage_of(examples[::2]), []
    for index, example in enumerate(examples[:40:2]):
        file = tmp_path / f"{index}.{'mp3' if index % 2 else 'wav'}"
        soundfile.write(file, 0.5 * soxr.resample(load_audio(example.audio[0]), 16_000, 44_100), 44_100)
        copies.append(Example("", (AudioRef(str(file)),), {}))
    assert sum(lineage.trained_on(copies)) == 20 and sum(lineage.trained_on(examples[1::2])) == 0
