from hypothesis import given
from hypothesis import strategies as st

from eartune.text.align import align_tokens, align_words, count_edits

words = st.lists(st.sampled_from(["a", "b", "cat", "dog"]), max_size=12)


@given(words, words)
def test_alignment_holds_both_texts_and_the_counted_edits(said, heard):
    steps = align_tokens(said, heard)
    assert [word for _, word, _ in steps if word] == said
    assert [word for _, _, word in steps if word] == heard
    kinds = [kind for kind, _, _ in steps]
    assert tuple(map(kinds.count, ("substitute", "delete", "insert"))) == count_edits(said, heard)


def test_alignment_follows_the_normalizer_and_the_script():
    assert align_words("Hi, Bo", "hi", "default") == [("equal", "hi", "hi"), ("delete", "bo", "")]
    assert align_words("明天", "今天", "default") == [("substitute", "明", "今"), ("equal", "天", "天")]
    assert align_words("white paper", "whitepaper", "leaderboard") == [("equal", "white paper", "whitepaper")]
