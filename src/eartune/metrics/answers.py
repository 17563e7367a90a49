"""SQuAD's exact match and F1."""

import string
from collections import Counter
from collections.abc import Sequence

import regex

from eartune.text.normalizers import compose
from eartune.text.scripts import mixed_tokens

UNANSWERABLE = "unanswerable"


def answer_tokens(text: str) -> list[str]:
    """SQuAD's normalization, carried to other scripts. A refusal to answer has no tokens."""
    text = compose(text).lower().translate(str.maketrans("", "", string.punctuation))
    if not text.isascii() and regex.search(r"(?!\p{Latin})\p{L}", text):
        text = regex.sub(r"\p{P}", "", text)
    # SQuAD would turn the answer "A", a spelled letter or a choice, into no answer.
    tokens = mixed_tokens(regex.sub(r"\b(?:a|an|the)\b", " ", text)) or text.split()
    return [] if tokens == [UNANSWERABLE] else tokens


def grade_answer(answers: Sequence[str], output: str) -> tuple[float, float, bool]:
    """F1 and exact match against the nearest answer, and whether the question has an answer."""
    given = answer_tokens(output)
    accepted = [tokens for tokens in map(answer_tokens, answers) if tokens]
    if not accepted:
        return float(not given), float(not given), False
    f1 = max(2 * (Counter(tokens) & Counter(given)).total() / (len(tokens) + len(given)) for tokens in accepted)
    return f1, float(given in accepted), True
