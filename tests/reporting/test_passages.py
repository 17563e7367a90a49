import pytest

from eartune.reporting.passages import passages

WORDS = [f"w{index}" for index in range(3000)]


def shown(group, baseline, tuned, normalizer="default", lost=()):
    """Each output is the reference with the words at some places replaced."""
    texts = ({}, baseline, tuned)
    written = (" ".join(changed.get(place, word) for place, word in enumerate(WORDS)) for changed in texts)
    return passages(dict(zip(("reference", "baseline", "tuned"), written, strict=True)), group, normalizer, lost)


def text_of(phrases):
    return " ".join(phrase.heard for phrase in phrases).split()


@pytest.mark.parametrize(("group", "side", "word"), [("improved", "baseline", "old"), ("damaged", "tuned", "new")])
def test_a_long_row_shows_where_the_models_differ_before_the_errors_that_they_share(group, side, word):
    shared = dict.fromkeys(range(0, 2000, 20), "both")
    found = shown(group, shared | {2500: "old"}, shared | {2900: "new"})
    assert word in text_of(found[side]) and "both" not in text_of(found[side])
    assert {len(text_of(phrases)) for phrases in found.values()} == {11}
    # Nothing is left out uncounted.
    assert sum(phrase.left_out for phrase in found[side]) == len(WORDS) - 11
    assert sum(phrase.errors for phrase in found[side]) == len(shared)


def test_a_lost_word_is_shown_however_many_errors_come_before_it():
    found = shown("lost", {}, dict.fromkeys(range(0, 2000, 20), "noise") | {2990: "stop"}, lost=["w2990"])
    assert ("w2990", "stop") in [(phrase.said, phrase.heard) for phrase in found["tuned"]]
    assert len(text_of(found["tuned"])) < 120


def test_a_long_translation_is_excerpted_too_but_not_marked():
    found = shown("damaged", {}, {2990: "Nein!"}, normalizer=None)
    assert "Nein!" in text_of(found["tuned"]) and len(text_of(found["tuned"])) == 11
    assert {phrase.operation for phrase in found["tuned"]} == {"plain"}


def test_a_script_without_spaces_is_excerpted_by_character():
    said = "请打开灯" * 500
    found = passages({"reference": f"{said}好", "baseline": "", "tuned": f"{said}吗"}, "worst", "default", ())
    assert [(phrase.heard, phrase.left_out) for phrase in found["tuned"]] == [("", 1995), ("灯请打开灯", 0), ("吗", 0)]
