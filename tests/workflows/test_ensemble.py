import shutil
from pathlib import Path

import pytest
import soundfile
import tones

import eartune
from eartune.core.errors import EartuneError, UsageError
from eartune.core.files import write_json_lines
from eartune.core.records import Example
from eartune.evaluation.pseudo_labels import choose_labels
from eartune.reporting.terminal import describe_ensemble
from eartune.results.store import load_predictions
from eartune.text.normalizers import get_normalizer


def test_one_model_votes_at_three_speeds_and_resumes(teacher, sets, tmp_path):
    out = tmp_path / "vote.jsonl"
    result = eartune.ensemble(teacher, sets["test"], out)
    alone = eartune.eval(teacher, sets["test"], tmp_path / "alone.jsonl")
    assert [system["speed"] for system in result["systems"]] == [0.95, 1, 1.05]
    assert load_predictions(Path(result["best_single"]["file"])) == load_predictions(tmp_path / "alone.jsonl")
    assert result["change"]["baseline"]["value"] == alone["value"]
    assert result["change"]["tuned"]["value"] == eartune.score(out)["value"] < 30
    assert [row["audio_filepath"] for row in load_predictions(out)] == [
        str(sets["test"].parent / row["audio_filepath"]) for row in load_predictions(sets["test"])
    ]
    assert "the best single model" in (text := describe_ensemble(result)) and "costs 3 decodes" in text

    with pytest.raises(EartuneError, match="exists"):
        eartune.ensemble(teacher, sets["test"], out)
    first, *_, last = (Path(system["file"]) for system in result["systems"])
    written = first.stat().st_mtime_ns
    last.unlink()
    assert eartune.ensemble(teacher, sets["test"], out, overwrite=True)["score"] == result["score"]
    assert first.stat().st_mtime_ns == written and last.exists()


def test_audio_with_no_references_is_voted_on_and_not_scored(teacher, sets, tmp_path):
    write_json_lines(tmp_path / "bare.json", [{"audio_filepath": str(sets["test"].parent / "audio/test-0.flac")}])
    result = eartune.ensemble(teacher, tmp_path / "bare.json", tmp_path / "vote.jsonl")
    assert result["score"] is result["change"] is None and "costs 3 decodes" in describe_ensemble(result)
    assert load_predictions(tmp_path / "vote.jsonl")[0]["pred_text"] in tones.PITCHES


def test_a_vote_that_cannot_work_is_refused(teacher, sets, tmp_path):
    copy = shutil.copytree(teacher / "model", tmp_path / "copy")
    for models, options, message in [
        ([teacher], {"speeds": [1, 1.1]}, "give 2"),
        ([teacher], {"speeds": [1, 1.1, 9]}, "from 0.5 to 2"),
        ([teacher, copy], {}, "given twice"),
        ([teacher], {"normalizer": "englsh"}, "Did you mean"),
        ([teacher], {"settings": {"engine": "vllm"}}, "built-in engine"),
    ]:
        with pytest.raises(UsageError, match=message):
            eartune.ensemble(models, sets["test"], tmp_path / "vote.jsonl", **options)
    with pytest.raises(EartuneError, match="a new file"):
        eartune.ensemble(teacher, sets["test"], sets["test"], overwrite=True)


def test_labels_are_kept_by_agreement():
    answers = {
        "sure": ["Open the door.", "open the door", "open the door"],
        "nearly": ["a b c d e", "a b c d e", "a b c d x"],
        "disputed": ["yes", "yes", "no"],
        "empty": ["", ".", ""],
        "loop": ["la la la"] * 3,
    }
    examples = [Example(name, (), {"text": "old", "pred_text": "stale"}) for name in answers]
    ends = {name: "length" if name == "loop" else "stop" for name in answers}
    decodes = [[{"pred_text": answers[name][at], "finish_reason": ends[name]} for name in answers] for at in range(3)]
    kept, dropped = choose_labels(examples, decodes, get_normalizer(), 0.9)
    assert dropped == {"empty": 1, "cut_off": 1, "disputed": 1}
    assert kept[1].row == {"original_text": "old", "text": "a b c d e", "model_labelled": True, "agreement": 0.9333}
    with pytest.raises(EartuneError, match="no label was kept"):
        choose_labels(examples[2:], [rows[2:] for rows in decodes], get_normalizer(), 0.9)


@pytest.mark.parametrize("split", ["train", "dev", "test"])
def test_known_audio_is_refused_under_another_name_and_format(teacher, sets, tmp_path, split):
    shutil.copyfile(sets["unseen"].parent / "audio/unseen-0.flac", tmp_path / "new.flac")
    soundfile.write(tmp_path / "copy.wav", *soundfile.read(sets[split].parent / f"audio/{split}-2.flac"))
    write_json_lines(tmp_path / "extra.json", [{"audio_filepath": name} for name in ("new.flac", "copy.wav")])
    labelled = {name: sets[name] for name in ("train", "dev", "test")}
    with pytest.raises(EartuneError, match=rf"1 bad row[^$]*line 2: its audio is in {split} \(line 3"):
        eartune.distill(teachers=teacher, unlabelled=tmp_path / "extra.json", **labelled, out=tmp_path / "run")
    assert not (tmp_path / "run/labels").exists()


def test_a_student_learns_from_marked_labels_beside_real_ones(teacher, sets, tiny_whisper, tiny_llm, tmp_path):
    truth = load_predictions(sets["unseen"])
    bare = [{"audio_filepath": str(sets["unseen"].parent / row["audio_filepath"]), "lang": "en"} for row in truth]
    write_json_lines(tmp_path / "bare.json", bare)
    job = {"teachers": teacher, "unlabelled": tmp_path / "bare.json", "train": sets["train"], "dev": sets["dev"]}
    job |= {"encoder": tiny_whisper, "llm": tiny_llm, "share": 0.5, "out": tmp_path / "run", "settings": tones.QUICK}
    report = eartune.distill(**job)
    labels = load_predictions(manifest := Path(report["labelling"]["file"]))
    said = {Path(row["audio_filepath"]).name: row["text"] for row in truth}
    assert sum(row["text"] == said[Path(row["audio_filepath"]).name] for row in labels) >= 18
    assert all(row["model_labelled"] for row in labels) and report["dev"]["tuned"]["value"] < 30
    assert report["data"]["train"]["model_labelled_share"] == pytest.approx(0.5, abs=0.05)
    assert "was model-labelled" in report["verdict"]["summary"]
    assert eartune.distill(**job) == report

    write_json_lines(tmp_path / "bare.json", bare[:8])
    with pytest.raises(EartuneError, match="trained on other labels"):
        eartune.distill(**job)
    assert load_predictions(manifest) == labels
    with pytest.raises(EartuneError, match="not distilled"):
        eartune.distill(**job | {"out": teacher})
