import pytest

from eartune.text.formatting import count_misheard


@pytest.mark.parametrize(
    ("said", "heard", "misheard"),
    [
        ("one five two one seven", "15217", 0),
        ("one five two one seven", "15317", 1),
        ("j o h n", "john", 0),
        ("s m i t h", "smyth", 1),
        ("march third nineteen fifty", "march 3rd 1950", 0),
        ("the cat sat", "a cot sits", 3),
        ("in to the sea", "into the see", 1),
        ("the cat sat down", "cat sat down now", 2),
        ("मेरा दिल", "मेरी दाल", 2),
    ],
)
def test_formatting_is_told_from_mishearing(said, heard, misheard):
    assert count_misheard(said.split(), heard.split()) == misheard
