import json
import shutil

import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from eartune.core.errors import EartuneError
from eartune.data.check import check_source, load_checked


def row(number=0, **fields):
    return {"audio_filepath": f"clips/{number}.flac", "text": "yes", **fields}


def problems_of(path, target_field="text"):
    return {problem["line"]: problem["message"] for problem in check_source(path, target_field).summary["problems"]}


def test_one_pass_names_every_bad_file(tmp_path, clips, manifest, cli):
    speech = soundfile.read(clips[0])[0]
    (tmp_path / "empty.mp3").touch()
    soundfile.write(tmp_path / "header.wav", speech[:0], 16_000)
    soundfile.write(tmp_path / "nan.wav", np.append(speech, np.nan), 16_000, "FLOAT")
    soundfile.write(tmp_path / "short.wav", speech[:3200], 16_000)
    rows = [row(number % 4) for number in range(10)]
    for line, name in {2: "empty.mp3", 5: "header.wav", 7: "short.wav", 9: "nan.wav"}.items():
        rows[line - 1]["audio_filepath"] = name
    with pytest.raises(
        EartuneError, match=r"(?s)3 bad rows.*--skip-bad.*line 2.*0 bytes.*line 5.*no audio.*line 9.*NaN"
    ):
        load_checked(path := manifest(rows))
    checked = load_checked(path, skip_bad=True)
    assert (checked.summary["rows"], checked.summary["skipped_rows"], checked.samples[4]) == (7, 3, (3200,))
    result = cli("data", "check", path, "--json")
    assert (result.returncode, [problem["line"] for problem in json.loads(result.stdout)["problems"]]) == (1, [2, 5, 9])


def test_declared_durations_and_slices(clips, manifest):
    durations = [row(duration=seconds) for seconds in (3.06, 3000, 1)]
    slices = [row(offset=offset, duration=seconds) for offset, seconds in ((1, 1), (2, 1.005), (2, 5), (5, 1))]
    problems = problems_of(path := manifest(durations + slices))
    assert list(problems) == [2, 3, 6, 7]
    assert "probably in milliseconds" in problems[2]
    assert '"offset": 0' in problems[3]
    assert load_checked(path, skip_bad=True).samples == [(48_000,), (16_000,), (16_000,)]


def test_labels_and_prompts(clips, manifest):
    rows = [row(text=0), row(text=None), row(text=""), row(text="word " * 50), row(context="<audio> <audio>"), row(9)]
    problems = problems_of(path := manifest(rows))
    causes = {2: "label is missing", 4: "too long", 5: "2 <audio> marks", 6: "no such audio file"}
    assert {line: cause in problems[line] for line, cause in causes.items()} == dict.fromkeys(problems, True)
    assert list(problems_of(path, None)) == [5, 6]
    assert len(load_checked(path, skip_bad=True, transcripts=False).examples) == 3
    with pytest.raises(EartuneError, match="no row has the target field 'label'"):
        load_checked(path, target_field="label")


def test_markers_are_dropped_and_duplicates_counted(tmp_path, clips, manifest):
    shutil.copy(clips[0], tmp_path / "clips/copy.flac")
    markers = [row(1, text=text) for text in ("ignore_time_segment_in_scoring", "a <unk> b", "((maybe))")]
    summary = load_checked(manifest([row(id="a"), row("copy", id="a"), row(text="no"), *markers])).summary
    assert (summary["rows"], summary["marker_rows"], summary["duplicate_rows"]) == (3, 3, 2)
    assert [warning.rpartition(": ")[2] for warning in summary["warnings"]] == [
        "line 4-6.",
        "line 2.",
        "line 3.",
        "line 2.",
    ]


def test_slips_in_text_and_names_are_pointed_out(clips, manifest):
    control, spelling = load_checked(manifest([row(speaker="al"), row(1, speaker="Al.", text="a\0")])).summary[
        "warnings"
    ]
    assert control.endswith("character in the target: line 2.")
    assert "'al' is also written 'Al.'" in spelling


ODD_VALUES = st.sampled_from(
    [
        None,
        True,
        -1,
        0.5,
        1e300,
        "",
        "x",
        "1e999",
        "a" * 300,
        "MonoCut",
        [],
        [None],
        ["a", 1],
        {},
        {"path": 3},
        [{"a": 1}],
    ]
)
FIELDS = (
    "audio_filepath audios text offset duration end channel id speaker label context type shard_id messages _skipme"
)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(st.sampled_from(FIELDS.split()), ODD_VALUES, max_size=3))
def test_an_odd_row_is_taken_or_named_and_spares_the_others(clips, manifest, fields):
    summary = check_source(manifest([row(), row(1) | fields]), "text").summary
    assert summary["rows"] + summary["skipme_rows"] + len(summary["problems"]) == 2
    assert all(problem["line"] == 2 for problem in summary["problems"])


def test_hundreds_of_bad_lines_are_all_named_briefly(manifest):
    with pytest.raises(EartuneError, match="and lines 21-300") as error:
        load_checked(manifest([row(number) for number in range(300)]), skip_bad=True)
    assert str(error.value).count("\n") == 21


def test_the_profile_of_a_real_set(shared):
    summary = load_checked(shared / "data/an4/dev.json").summary
    rows = [json.loads(line) for line in (shared / "data/an4/dev.json").read_text().splitlines()]
    assert summary["seconds"] == pytest.approx(sum(row["duration"] for row in rows), abs=0.1)
    assert summary["speakers"] == len({row["speaker"] for row in rows})
    assert summary["groups"]["gender"]["female"] == sum(row["gender"] == "female" for row in rows)
    assert summary["problems"] == summary["warnings"] == []
