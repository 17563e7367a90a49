from types import SimpleNamespace

import pytest
import torch
from transformers.generation import WhisperTimeStampLogitsProcessor

from eartune.models.timestamps import TICKS, Timestamps
from eartune.models.token_row import TokenRow

TIMES = Timestamps(no_timestamps=29, terminator=20, max_positions=24)
ZERO = TIMES.zero


def test_the_mask_is_transformers_at_every_token_of_random_answers():
    config = SimpleNamespace(
        no_timestamps_token_id=29, eos_token_id=20, bos_token_id=20, max_initial_timestamp_index=50
    )
    theirs, rng, rows = WhisperTimeStampLogitsProcessor(config, 1), torch.Generator().manual_seed(0), 32
    written = torch.zeros(rows, 1, dtype=torch.long)
    for _ in range(24):
        logits = torch.randn(rows, ZERO + TICKS, generator=rng)
        # So that words win about as often as times do.
        logits[:, :ZERO] += 5.5
        before, found = logits.clone(), TIMES.mask(logits, written[:, 1:].tolist())
        assert torch.equal(logits, before) and torch.equal(found, theirs(written, logits))
        written = torch.cat([written, torch.multinomial(found.softmax(-1), 1, generator=rng)], 1)
    assert 0.1 < (written >= ZERO).float().mean() < 0.9


@pytest.mark.parametrize(
    ("cut_off", "last", "resume"), [(None, [], None), (4.0, [ZERO + 200], 3.0), (99, [ZERO + TICKS - 1], 3.0)]
)
def test_segments_are_read_as_they_were_written(cut_off, last, resume):
    target = TIMES.write([(0.2, [1, 2], 1.0), (1.5, [3], 3.0)], cut_off)
    segments = [[ZERO + 10, 1, 2, ZERO + 50], [ZERO + 75, 3, ZERO + 150]]
    assert target == [*segments[0], *segments[1], *last, TIMES.terminator]
    assert TIMES.read(target[:-1]) == (segments, resume)


def test_a_late_first_segment_starts_as_late_as_runtimes_allow():
    assert TIMES.write([(5.0, [1], 6.0)], None) == [ZERO + 50, 1, ZERO + 300, TIMES.terminator]


def test_an_unfinished_segment_is_read_again_unless_it_is_the_only_one():
    assert TIMES.read([ZERO, 1, ZERO + 50, ZERO + 60, 2]) == ([[ZERO, 1, ZERO + 50]], 1.0)
    assert TIMES.read([ZERO, 1, 2]) == ([[ZERO, 1, 2]], None)
    assert TIMES.read([]) == ([[]], None)


@pytest.mark.parametrize("length", range(0, 23, 3))
def test_previous_text_takes_only_the_room_that_there_is(length):
    row, previous = TokenRow([21, 22], (1,), [1] * length), list(range(15))
    after = TIMES.after(previous, row)
    assert len(after.inputs) <= TIMES.max_positions and after.context <= TIMES.max_positions // 2
    assert after.prompt[after.context :] == row.prompt and after.target == row.target
    assert after.prompt[: after.context] in ([], [TIMES.start_of_previous, *previous[1 - after.context :]])
    assert bool(after.context) == (length < 21) and TIMES.after([], row) == row
    assert after.from_start().prompt[-1] == 21 and after.from_start().target == [22, *row.target]
