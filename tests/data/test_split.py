from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eartune.core.errors import EartuneError
from eartune.core.records import AudioRef, Example
from eartune.data.split import hold_out


def examples_of(rows):
    return [
        Example(str(index), (AudioRef(row.get("file", f"/{index}"), index),), row) for index, row in enumerate(rows)
    ]


@given(st.lists(st.integers(0, 6), min_size=2).filter(lambda s: len(set(s)) > 1), st.floats(0.01, 0.99), st.integers())
def test_speakers_are_never_on_both_sides(speakers, fraction, seed):
    examples = examples_of([{"speaker": speaker} for speaker in speakers])
    kept, held, how = hold_out(examples, fraction, seed)
    assert kept and held and "by speaker" in how
    assert sorted(kept + held, key=lambda example: int(example.id)) == examples
    assert not {example.speaker for example in kept} & {example.speaker for example in held}


def test_the_share_is_near_the_asked_one_and_follows_the_seed(an4):
    first, again, other = (hold_out(an4, 0.1, seed)[1] for seed in (0, 0, 1))
    assert first == again != other
    assert len(first) == pytest.approx(84, abs=7)


def test_stratified_rows_keep_proportions_and_rare_labels():
    examples = examples_of([{"label": label} for label in "a" * 80 + "b" * 20 + "c"])
    _, held, how = hold_out(examples, 0.6, 0, "label")
    assert Counter(example.row["label"] for example in held) == {"a": 48, "b": 12}
    assert "Speakers could not be kept apart" in how


def test_one_speaker_is_split_by_recording():
    kept, held, _ = hold_out(examples_of([{"speaker": "al", "file": f"/{index % 5}"} for index in range(50)]), 0.2, 0)
    assert (len({example.audio[0].path for example in kept}), len(held)) == (4, 10)
    with pytest.raises(EartuneError, match="only one clip"):
        hold_out(examples_of([{}]), 0.2, 0)
