import shutil
from pathlib import Path

import pytest
import tones

import eartune
from eartune.core.errors import EartuneError, UsageError
from eartune.core.files import write_json_lines
from eartune.reporting.terminal import describe_ensemble
from eartune.results.store import load_predictions


def test_one_model_votes_at_three_speeds_and_resumes(teacher, teacher_data, tmp_path):
    out = tmp_path / "vote.jsonl"
    result = eartune.ensemble(teacher, teacher_data["test"], out)
    alone = eartune.eval(teacher, teacher_data["test"], tmp_path / "alone.jsonl")
    assert [system["speed"] for system in result["systems"]] == [0.95, 1, 1.05]
    assert load_predictions(Path(result["best_single"]["file"])) == load_predictions(tmp_path / "alone.jsonl")
    assert result["change"]["baseline"]["value"] == alone["value"]
    assert result["change"]["tuned"]["value"] == eartune.score(out)["value"] < 30
    assert [row["audio_filepath"] for row in load_predictions(out)] == [
        str(teacher_data["test"].parent / row["audio_filepath"]) for row in load_predictions(teacher_data["test"])
    ]
    assert "the best single model" in (text := describe_ensemble(result)) and "costs 3 decodes" in text

    with pytest.raises(EartuneError, match="exists"):
        eartune.ensemble(teacher, teacher_data["test"], out)
    first, *_, last = (Path(system["file"]) for system in result["systems"])
    written = first.stat().st_mtime_ns
    last.unlink()
    assert eartune.ensemble(teacher, teacher_data["test"], out, overwrite=True)["score"] == result["score"]
    assert first.stat().st_mtime_ns == written and last.exists()


def test_audio_with_no_references_is_voted_on_and_not_scored(teacher, teacher_data, tmp_path):
    write_json_lines(
        tmp_path / "bare.json", [{"audio_filepath": str(teacher_data["test"].parent / "audio/test-0.flac")}]
    )
    result = eartune.ensemble(teacher, tmp_path / "bare.json", tmp_path / "vote.jsonl")
    assert result["score"] is result["change"] is None and "costs 3 decodes" in describe_ensemble(result)
    assert load_predictions(tmp_path / "vote.jsonl")[0]["pred_text"] in tones.PITCHES


def test_a_vote_that_cannot_work_is_refused(teacher, teacher_data, tmp_path):
    copy = shutil.copytree(teacher / "model", tmp_path / "copy")
    for models, options, message in [
        ([teacher], {"speeds": [1, 1.1]}, "give 2"),
        ([teacher], {"speeds": [1, 1.1, 9]}, "from 0.5 to 2"),
        ([teacher, copy], {}, "given twice"),
        ([teacher], {"normalizer": "englsh"}, "Did you mean"),
        ([teacher], {"settings": {"engine": "vllm"}}, "built-in engine"),
    ]:
        with pytest.raises(UsageError, match=message):
            eartune.ensemble(models, teacher_data["test"], tmp_path / "vote.jsonl", **options)
    with pytest.raises(EartuneError, match="a new file"):
        eartune.ensemble(teacher, teacher_data["test"], teacher_data["test"], overwrite=True)
