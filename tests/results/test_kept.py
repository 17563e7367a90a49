"""Each measure catches its own fault and no other, and none takes chance for one."""

import numpy as np
import pytest

from eartune.results.kept import Reading, judge

VOCABULARY = [first + second for first in ("ba", "ko", "mi", "tu", "re") for second in ("lan", "dor", "pex", "sum")]
# Rows, and the words in each.
SIZES = {"general": (20, 30), "languages": (12, 25), "long": (2, 200), "own_long": (2, 150), "non_speech": (8, 0)}


def readings(seed, wrong=0.1, **worse):
    """By a model that mishears this share of the words, or that named for a kind. The texts are always the same."""
    texts, rng, rows = np.random.default_rng(0), np.random.default_rng(seed), []
    for kind, (count, length) in SIZES.items():
        language = {"general": "en", "languages": "es"}.get(kind)
        for _ in range(count):
            said = texts.choice(VOCABULARY, length).tolist()
            heard = [word if rng.random() > worse.get(kind, wrong) else "whizzy" for word in said]
            written = " ".join(word + "." * (at % 10 == 9) for at, word in enumerate(heard))
            segments = None if language else length // 10
            rows.append(
                Reading(
                    kind=kind,
                    text=" ".join(said),
                    lang=language,
                    pred_text=written,
                    pred_lang=language,
                    segments=segments,
                )
            )
    return rows


def changed(kinds, change, count=None):
    rows = readings(1)
    for row in [row for row in rows if row["kind"] in kinds][:count]:
        row |= change(row)
    return rows


def lost(tuned, base=None, tolerance=0.15, model_labelled=False):
    return [each["name"] for each in judge(base or readings(1), tuned, tolerance, model_labelled) if each["lost"]]


FAULTS = {
    "general speech": lambda: readings(1, general=0.2),
    "other languages": lambda: readings(1, languages=0.25),
    "language detection": lambda: changed({"languages"}, lambda row: {"pred_lang": "en"}, 6),
    "punctuation": lambda: changed({"general"}, lambda row: {"pred_text": row["pred_text"].replace(".", "")}),
    "silence": lambda: changed({"non_speech"}, lambda row: {"pred_text": "Thank you."}, 3),
    "long recordings": lambda: readings(1, long=0.25),
    "dev clips joined": lambda: changed({"own_long"}, lambda row: {"pred_text": row["pred_text"][:300]}),
    "timed segments": lambda: changed({"long"}, lambda row: {"segments": row["segments"] // 3}),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught_by_its_measure_alone(name):
    assert lost(FAULTS[name]()) == [name]


def test_the_base_itself_has_every_measure_and_loses_none():
    measures = judge(readings(1), readings(1), 0.15, False)
    assert {each["name"] for each in measures} == FAULTS.keys()
    assert all(each["baseline"] == each["tuned"] and each["limit"] is not None for each in measures)
    assert not lost(readings(1)) and not lost(readings(2, wrong=0))


def test_as_many_errors_in_other_places_are_seldom_an_alarm():
    # No errors in common is the worst case, and there are four rates that may each raise the alarm.
    assert sum(bool(lost(readings(seed), readings(100 + seed))) for seed in range(2, 32)) <= 5


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("general", lambda row: {"pred_text": row["pred_text"] + " again" * 400}),
        ("languages", lambda row: {"pred_lang": "pt"}),
        ("non_speech", lambda row: {"pred_text": "you"}),
    ],
    ids=["a loop", "another language", "a word"],
)
def test_one_odd_clip_is_no_alarm(kind, change):
    assert not lost(changed({kind}, change, 1))


def test_marks_alone_on_silence_are_not_text():
    assert not lost(changed({"non_speech"}, lambda row: {"pred_text": "..."}))


def test_the_tolerance_and_labels_by_the_base_widen_the_limit():
    assert not lost(FAULTS["general speech"](), tolerance=2)
    perfect, slightly_off = readings(1, wrong=0), readings(1, wrong=0, general=0.02)
    assert lost(slightly_off, perfect) == ["general speech"] and not lost(slightly_off, perfect, model_labelled=True)


def test_what_the_base_could_not_do_cannot_be_lost():
    base, tuned = readings(1, general=0.85), readings(1, general=1)
    assert not lost(tuned, base) and judge(base, tuned, 0.15, False)[0]["limit"] is None
    plain = [row | {"pred_text": row["pred_text"].replace(".", ""), "pred_lang": None} for row in readings(1)]
    assert not {"punctuation", "language detection"} & {each["name"] for each in judge(plain, plain, 0.15, False)}


def test_clips_with_no_words_are_not_scored():
    empty = [row | {"text": ""} for row in readings(1) if row["kind"] == "general"]
    assert "general speech" not in {each["name"] for each in judge(empty, empty, 0.15, False)}
    assert judge([], [], 0.15, False) == []
