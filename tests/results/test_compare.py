import numpy as np
import pytest

from eartune.core.errors import EartuneError
from eartune.results.compare import compare_rows
from eartune.results.score import score_rows
from eartune.tasks.registry import get_task

WORDS = ["red", "green", "blue", "pink", "teal", "gold", "lime", "rose", "plum", "sand"]


def system(errors, speakers=None):
    """Rows of ten words, with this many wrong in each."""
    return [
        {"id": f"u{row}", "text": " ".join(WORDS), "pred_text": " ".join(["x"] * wrong + WORDS[wrong:])}
        | ({} if speakers is None else {"speaker": int(speakers[row])})
        for row, wrong in enumerate(errors)
    ]


def compare(before, after, speakers=None):
    return compare_rows(get_task(), system(before, speakers), system(after, speakers))


def warned(result, words):
    return any(words in warning for warning in result["warnings"])


def test_a_broad_change_has_a_verdict_and_its_rows():
    before, after = [4, 3] * 30, [5] + [2] * 59
    change = compare(before, after)
    assert (change["verdict"], compare(after, before)["verdict"]) == ("better", "worse")
    assert (change["absolute"], change["relative"]) == pytest.approx((-14.5, -100 * 14.5 / 35))
    assert change["interval"][0] < -14.5 < change["interval"][1] < 0 < change["p_value"] < 0.001
    assert (change["warnings"], change["formatting_share"]) == ([], 0)
    (damaged,) = change["rows"]["damaged"]
    assert (damaged["index"], damaged["id"], damaged["baseline_value"], damaged["tuned_value"]) == (0, "u0", 40, 50)
    assert change["rows"]["worst"][0] == damaged
    assert [row["index"] for row in change["rows"]["improved"]] == list(range(2, 22, 2))


def test_identical_outputs_are_called_out():
    change = compare([1] * 40, [1] * 40)
    assert (change["verdict"], change["identical"], change["p_value"]) == ("no measurable change", True, 1)
    assert warned(change, "identical on every row")


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_a_handful_of_rows_proves_nothing(rows):
    change = compare([9] * rows, [0] * rows)
    assert change["verdict"] == "no measurable change"
    assert np.isfinite([*change["interval"], *change["tuned"]["interval"]]).all()
    assert change["tuned"]["interval"][1] > 5
    assert warned(change, "the interval is rough")


def test_a_change_that_a_few_rows_carry_is_named():
    change = compare([10, 10, 10] + [1] * 97, [0] * 8 + [1] * 92)
    assert warned(change, "A few rows carry the change") and warned(change, "'u0', 'u1', 'u2'")


@pytest.mark.parametrize(("count", "unit"), [(3, "row"), (10, "speaker")])
def test_one_lucky_speaker_is_not_a_better_model(count, unit):
    speakers = np.repeat(range(count), 30)
    before, after = [5] * len(speakers), np.where(speakers == 0, 0, 5)
    assert compare(before, after)["verdict"] == "better"
    change = compare(before, after, speakers)
    assert (change["verdict"], change["tuned"]["resampled"]["unit"]) == ("no measurable change", unit)
    assert warned(change, "only 3 speakers") == (count == 3)


def test_equal_systems_are_rarely_called_different_and_intervals_cover_the_truth():
    random, speakers = np.random.default_rng(0), np.repeat(range(10), 8)
    trials = [
        compare(*random.binomial(10, random.beta(2, 8, (2, 10))[:, speakers]), speakers=speakers) for _ in range(100)
    ]
    assert sum(change["verdict"] != "no measurable change" for change in trials) <= 8
    assert sum(low <= 20 <= high for low, high in (change["tuned"]["interval"] for change in trials)) >= 90


def test_spellings_of_one_speaker_do_not_count_as_more_speakers():
    rows = [row | {"speaker": name} for row, name in zip(system([1] * 4), ["Ann", "ann", "ANN ", "ann."], strict=True)]
    assert warned(score_rows(get_task(), rows), "only one speaker")


def test_rows_that_share_a_recording_are_resampled_together():
    rows = [row | {"audio_filepath": f"{index // 4}.wav"} for index, row in enumerate(system([1] * 40))]
    assert score_rows(get_task(), rows)["resampled"] == {"unit": "recording", "count": 10}


def test_a_gain_that_is_formatting_is_called_out():
    said = ["one five two", "green tea"] * 20
    before, after = (
        [{"text": text, "pred_text": output} for text, output in zip(said, outputs, strict=True)]
        for outputs in (["152.", "Green pea."] * 20, said)
    )
    change = compare_rows(get_task(), before, after)
    assert change["formatting_share"] == 0.75
    assert warned(change, "75% of the gain is formatting")


def test_rows_pair_by_id_then_audio_then_position():
    rows = [{"text": word, "pred_text": word} for word in WORDS]
    by_id = [row | {"id": row["text"]} for row in rows]
    here, there = (
        [
            row | {"id": f"{folder}{index}", "audio_filepath": f"{folder}a.wav", "offset": index}
            for index, row in enumerate(rows)
        ]
        for folder in ("/data/", "C:\\clips\\")
    )
    for baseline, tuned in ((by_id[::-1], by_id), (there[::-1], here), (rows, by_id)):
        assert compare_rows(get_task(), baseline, tuned)["identical"]
    for baseline, tuned, message in (
        (by_id[1:], by_id, "row 1: 'red' is not in the baseline"),
        (by_id, by_id[1:], "9 rows here and 10 in the baseline"),
        (rows[::-1], rows, "different references cannot be compared"),
    ):
        with pytest.raises(EartuneError, match=message):
            compare_rows(get_task(), baseline, tuned)


def test_files_saved_under_different_normalizers_are_scored_under_one_or_refused():
    tuned = [{"text": "Fifty turns.", "pred_text": "Fifty turns."}]
    task = get_task(normalizer="none")
    change = compare_rows(task, [{"text": "fifty turns", "pred_text": "fifty turns"}], tuned)
    assert (change["baseline"]["value"], change["baseline"]["signature"]) == (100, change["tuned"]["signature"])
    with pytest.raises(EartuneError, match="cannot be compared"):
        compare_rows(task, [{"text": "50 turns", "pred_text": "50 turns"}], tuned)
