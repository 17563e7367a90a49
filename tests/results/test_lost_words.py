import pytest
from hypothesis import given
from hypothesis import strategies as st

from eartune.reporting.terminal import describe_change
from eartune.results.compare import compare_rows
from eartune.tasks.registry import get_task


def compared(texts, task="asr", **options):
    """Each text is a reference, the baseline's output and the tuned one."""
    sides = ([{"text": row[0], "pred_text": row[column]} for row in texts] for column in (1, 2))
    return compare_rows(get_task(task, target_field="text", **options), *sides)


def test_a_word_that_is_lost_counts_though_its_row_improves():
    lost, kept = (("Start the Zorvex.", "start a sore vex", f"{verb} the zorvex") for verb in ("Stop", "Start"))
    change = compared([kept, lost, lost, kept, lost])
    assert change["row_counts"] == {"worst": 3, "improved": 5, "damaged": 0}
    word = {"word": "start", "count": 3, "mentions": 5, "became": "stop", "rows": [1, 2, 4]}
    assert change["lost_words"] == {"count": 3, "rows": 3, "distinct": 1, "words": [word]}
    assert [row["index"] for row in change["rows"]["lost"]] == [1, 2, 4]
    assert 'lost 3 words that the baseline had right: "start" in 3 of 5 mentions, as "stop"' in describe_change(change)


@pytest.mark.parametrize(
    ("texts", "normalizer", "expected"),
    [
        (("do not go", "do not go", "do go"), None, {"not": ""}),
        (("go left", "go lift", "go loft"), None, {}),
        (("go left", "go left", "Go, left! Now."), None, {}),
        (("on then on", "on then off", "off then on"), None, {"on": "off"}),
        (("请打开灯", "请打开等", "请打关灯"), None, {"开": "关"}),
        (("a white paper is out", "a white paper is out", "a whitepaper is in"), "leaderboard", {"out": "in"}),
    ],
)
def test_only_words_that_were_right_and_are_now_scored_wrong_are_lost(texts, normalizer, expected):
    words = compared([texts], normalizer=normalizer)["lost_words"]["words"]
    assert {each["word"]: each["became"] for each in words} == expected


def test_a_word_that_is_mostly_lost_outranks_a_common_one_that_is_lost_more_often():
    texts = [("the cat", "the cat", "a cat")] * 12 + [("the dog",) * 3] * 100 + [("halt", "halt", "salt")] * 3
    change = compared(texts)
    assert [(each["word"], each["count"]) for each in change["lost_words"]["words"]] == [("halt", 3), ("the", 12)]
    assert (len(change["rows"]["damaged"]), change["row_counts"]["damaged"]) == (10, 15)


def test_answers_that_are_not_transcripts_lose_no_words():
    assert compared([("the red door", "the red door", "a red gate")], "qa")["lost_words"] is None


sentences = st.lists(st.sampled_from("abcd"), min_size=1, max_size=8).map(" ".join)


@given(st.lists(st.tuples(sentences, sentences, sentences), min_size=1, max_size=4))
def test_words_lost_less_words_won_is_the_change_in_words_missed(texts):
    change, reverse = compared(texts), compared([(said, new, old) for said, old, new in texts])
    old, new = (change[side]["substitutions"] + change[side]["deletions"] for side in ("baseline", "tuned"))
    assert change["lost_words"]["count"] - reverse["lost_words"]["count"] == new - old
