import pytest
from hypothesis import given
from hypothesis import strategies as st
from voting import sctk_vote

import eartune
from eartune.core.errors import EartuneError
from eartune.data.rows import read_rows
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
def test_voting_beats_every_system_and_is_no_worse_than_sctks(sctk, count, noisy_systems, scored, tmp_path):
    references, systems = noisy_systems(200, count)
    ours = scored(references, list(map(equal_vote, *systems)))["value"]
    best = min(scored(references, outputs)["value"] for outputs in systems)
    assert ours <= scored(references, sctk_vote(systems, tmp_path))["value"] < best


@pytest.fixture
def files(saved):
    outputs = ["x b c", "a y c", "a b z"]
    rows = [
        [{"id": 1, "text": "a b c", "pred_text": text}, {"id": 2, "text": "d", "pred_text": "d"}] for text in outputs
    ]
    return [saved(f"{index}.jsonl", each[:: -1 if index else 1]) for index, each in enumerate(rows)]


def test_rover_pairs_rows_writes_the_vote_and_scores_each_system(files, tmp_path):
    result = eartune.rover(files, out=tmp_path / "vote.jsonl")
    assert [row["pred_text"] for _, row in read_rows(tmp_path / "vote.jsonl")] == ["a b c", "d"]
    assert [system["score"]["value"] for system in result["systems"]] == [25, 25, 25]
    assert (result["score"]["value"], result["warnings"]) == (0, [])


def test_rover_needs_no_references(saved, tmp_path):
    files = [saved(f"{text}.jsonl", [{"pred_text": text}]) for text in ("x b c", "a y c", "a b z")]
    assert eartune.rover(files, out=tmp_path / "vote.jsonl")["score"] is None
    assert next(read_rows(tmp_path / "vote.jsonl"))[1]["pred_text"] == "a b c"


def test_votes_that_cannot_work_get_a_note(files, tmp_path):
    def notes(chosen, **options):
        return " ".join(eartune.rover(chosen, out=tmp_path / "vote.jsonl", overwrite=True, **options)["warnings"])

    assert "three or more" in notes(files[:2])
    assert "half of the weight" in notes(files, weights=[5, 1, 1])
    assert "identical outputs" in notes([files[0], *files])


def test_rover_overwrites_nothing_and_checks_its_weights(files, saved, tmp_path):
    kept = saved("kept.jsonl", [{"mine": 1}])
    before = kept.read_bytes(), files[0].read_bytes()
    for options, message in (
        ({"out": kept}, "--overwrite"),
        ({"out": files[0], "overwrite": True}, "one of the files that vote"),
        ({"out": tmp_path, "overwrite": True}, "is a folder"),
        ({"out": tmp_path / "new", "weights": [1, 1]}, "one positive --weight for each"),
        ({"out": tmp_path / "new", "weights": [1, 1, float("nan")]}, "one positive --weight for each"),
    ):
        with pytest.raises(EartuneError, match=message):
            eartune.rover(files, **options)
    assert (kept.read_bytes(), files[0].read_bytes()) == before
