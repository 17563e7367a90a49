import pytest

from eartune.core.errors import UsageError
from eartune.text.labels import LabelMatcher

LABELS = ["anger", "sadness", "alarm", "alarm_set", "male", "female", "7", "007", "C", "C#", "not sure", "高兴"]


@pytest.mark.parametrize(
    ("output", "label"),
    [
        (" Anger. ", "anger"),
        ("The speaker sounds angry.", "anger"),
        ("furious", "anger"),
        ("Alarm set", "alarm_set"),
        ("female", "female"),
        ("Seven.", "7"),
        ("007", "007"),
        ("c#", "C#"),
        ("I'm not sure", "not sure"),
        ("他很高兴。", "高兴"),
        ("not angry but sad", "sadness"),
        ("not very angry", None),
        ("anger or sadness", None),
        ("danger", None),
        ("", None),
    ],
)
def test_matching_is_lenient_but_never_guesses(output, label):
    assert LabelMatcher(LABELS, {"furious": "anger"}).match(output) == label


def test_labels_that_look_alike_match_only_exactly():
    matcher = LabelMatcher(["CM", "Cm", "happy", "happiness"])
    assert [matcher.match(text) for text in ("Cm", "cm", "Happy!")] == ["Cm", None, "happy"]
    assert matcher.lookalikes() == [["CM", "Cm"]]


def test_a_synonym_must_name_a_label():
    with pytest.raises(UsageError, match="Did you mean 'anger'"):
        LabelMatcher(LABELS, {"furious": "angr"})
