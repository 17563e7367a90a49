import numpy as np
import pytest

from eartune.core.errors import EartuneError
from eartune.core.records import SAMPLE_RATE
from eartune.data.general_audio import Spoken, first_seconds, from_rows


def test_each_clip_either_anchors_or_is_held_out_and_always_the_same(examples_of):
    examples = examples_of(*np.arange(0.3, 0.9, 0.03))
    first, again = (
        [[len(clip.wave) for clip in part] for part in (audio.anchor, audio.held_out)]
        for audio in (from_rows(examples, 1), from_rows(examples, 1))
    )
    anchor, held_out = first
    assert first == again and len(anchor) > len(held_out) > 0
    assert len({*anchor, *held_out}) == len(anchor) + len(held_out) == len(examples)


def test_a_long_clip_is_cut_whole_into_pieces_that_do_not_claim_its_text(examples_of):
    short, long = examples_of(0.5, 12)
    audio = from_rows([short, long], 2)
    clips = [*audio.anchor, *audio.held_out]
    assert [clip.text for clip in clips if clip.text] == [short.text] and not audio.synthetic
    assert max(len(clip.wave) for clip in clips) <= 2 * SAMPLE_RATE
    assert sum(len(clip.wave) for clip in clips) == 12.5 * SAMPLE_RATE


def test_too_few_clips_to_hold_any_out_are_refused(examples_of):
    with pytest.raises(EartuneError, match="too little audio"):
        from_rows(examples_of(0.5, 0.5), 30)


def test_no_more_is_read_than_is_asked_for():
    clips = iter([Spoken(np.zeros(SAMPLE_RATE), None, str(index)) for index in range(5)])
    assert len(first_seconds(clips, 2.5)) == 3 and next(clips).text == "3"
    assert len(first_seconds(clips, 60)) == 1
