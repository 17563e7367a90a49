from collections import Counter

import numpy as np
import pytest
import tones
from hypothesis import given, settings
from hypothesis import strategies as st

from eartune.core.errors import EartuneError
from eartune.core.records import AudioRef, Example
from eartune.data.split import hold_out, hold_out_shares
from eartune.recipe.schema import Recipe
from eartune.results.checks import Checks
from eartune.runs.splits import load_splits
from eartune.tasks.registry import get_task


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


def test_many_small_labels_keep_the_total():
    examples = examples_of([{"label": f"word{index % 200}"} for index in range(1000)])
    splits, _ = hold_out_shares(examples, {"test": 0.1, "dev": 0.1}, 0, "label")
    assert [len(splits[name]) for name in ("train", "dev", "test")] == [800, 100, 100]
    assert set(Counter(example.row["label"] for example in splits["train"]).values()) == {4}


@pytest.mark.parametrize(("balance", "rows"), [(True, 6), (False, 1)])
def test_a_runs_own_dev_has_its_share_unless_the_run_began_without_that(balance, rows, tmp_path):
    numbers = iter(range(60))
    file = tones.write_set(tmp_path, "train", 60, 0, lambda word, rng: f"label {next(numbers) % 15}")
    file.write_text(file.read_text().replace('"speaker"', '"note"'))
    recipe = Recipe.from_flat({"data.balance_dev": balance})
    assert (
        len(load_splits([file], {}, get_task("classification", target_field="text"), recipe, Checks()).held_out["dev"])
        == rows
    )


@settings(max_examples=200)
@given(st.integers(1, 300), st.integers(2, 12), st.integers(0, 400), st.floats(0.03, 0.4), st.integers(0, 999))
def test_shares_and_groups_hold_for_any_number_of_labels_and_speakers(labels, takes, speakers, fraction, seed):
    rng = np.random.default_rng(seed)
    rows = [{"label": f"l{label}"} for label in range(labels) for _ in range(rng.integers(2, takes + 1))]
    examples = examples_of([row | ({"speaker": int(rng.integers(speakers))} if speakers else {}) for row in rows])
    kept, held, how = hold_out(examples, fraction, seed, "label")
    assert sorted(kept + held, key=lambda example: int(example.id)) == examples
    assert len({example.row["label"] for example in kept}) == labels
    target, largest = fraction * len(examples), 1
    if "by speaker" in how:
        assert not {example.speaker for example in kept} & {example.speaker for example in held}
        largest = max(Counter(example.speaker for example in examples).values())
    else:
        counts, held_counts = (Counter(example.row["label"] for example in side) for side in (examples, held))
        assert all(abs(held_counts[label] - fraction * count) <= 1 for label, count in counts.items())
    slack = max(0.05 * target, largest)
    assert len(held) <= target + slack
    if len(held) < target - slack:
        # Only where any further speaker would take the last of a label out of train.
        for speaker in {example.speaker for example in kept}:
            assert len({example.row["label"] for example in kept if example.speaker != speaker}) < labels
        assert "by speaker" in how
