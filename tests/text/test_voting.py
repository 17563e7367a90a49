import pytest
from hypothesis import given
from hypothesis import strategies as st
from scored_outputs import needs_sctk, noisy_systems, scored
from voting import sctk_vote

from eartune.text.normalizers import get_normalizer
from eartune.text.voting import vote


def equal_vote(*texts):
    return vote(texts, [1] * len(texts), get_normalizer())


@pytest.mark.parametrize(
    ("texts", "voted"),
    [
        (["A cat sat down.", "The hat sat down.", "The cat sat, uh, town"], "The cat sat down."),
        (["no no no", "no no no", "no"], "no no no"),
        (["go go go go go go", "go home", "so home now"], "go home"),
        (["", "", "thank you"], ""),
        (["", "a b", "a c"], "a b"),
        (["你明天去北京", "我今天去北京", "我明天去南京"], "我明天去北京"),
    ],
)
def test_the_majority_wins_each_word_as_it_was_written(texts, voted):
    assert equal_vote(*texts) == voted


def test_weights_can_overrule_a_majority():
    assert vote(["a b", "a c", "a c"], [3, 1, 1], get_normalizer()) == "a b"


@given(st.lists(st.lists(st.sampled_from("abcd"), max_size=8).map(" ".join), min_size=2, max_size=5))
def test_a_vote_invents_no_word_and_keeps_what_all_agree_on(texts):
    first, *middle, last = equal_vote(*(f"start {text} end" for text in texts)).split()
    assert (first, last) == ("start", "end")
    assert set(middle) <= set(" ".join(texts).split())


@pytest.mark.parametrize("count", [3, 5])
@needs_sctk
def test_voting_beats_every_system_and_is_no_worse_than_sctks(count, tmp_path):
    references, systems = noisy_systems(200, count)
    ours = scored(references, list(map(equal_vote, *systems)))["value"]
    best = min(scored(references, outputs)["value"] for outputs in systems)
    assert ours <= scored(references, sctk_vote(systems, tmp_path))["value"] < best
