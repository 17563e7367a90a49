"""Compare how references are written with how a model writes. Training teaches style as surely as words."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import regex

from eartune.text.normalizers import compose

MARK = r"[\p{Terminal_Punctuation}¿¡]"
# A run such as "..." counts once, and "3.5" has none.
PUNCTUATION = rf"{MARK}+(?!\d)"

_SAMPLE_ROWS = 20_000
_MOST = 0.8
_SOME = 0.1
# Rows with punctuation or digits: one side has a habit that the other lacks when it is this many times as common.
_HABIT_RATIO = 5
_TAG = r"(<[^<>]*>|\[[^\[\]]*\])"


def audit_style(references: Sequence[str], outputs: Sequence[str] | None) -> dict[str, Any]:
    """Each side's habits, what training would change, and whether to pass the references through `fold_case`.

    `outputs` is None for a model with no style of its own. Capitals are folded for it too: its LLM learned from
    cased text, and spends more tokens on capitals.
    """
    corpus = _describe(references)
    model = None if outputs is None else _describe(outputs)
    in_capitals = corpus["case"] == "upper" or corpus["shouted"] >= _SOME
    fold = in_capitals and (model is None or model["case"] != "upper")
    findings = []
    if fold:
        findings.append(
            f"{corpus['capitals']:.0%} of the references are in capitals, which would teach the model to shout. "
            "Such rows are folded to lower case for training."
        )
    if model is not None:
        findings += _differences(corpus, model, fold)
    return {"references": corpus, "outputs": model, "findings": findings, "fold": fold}


def fold_case(text: str, language: str | None = None) -> str:
    """Lower a text that is in capitals. Any other text, and tags such as [NOISE], stay as they are.

    Sentence case would be a guess, and would teach that names in cased text are lower case. Plain lower case is a
    style that cased models already know, and it invents nothing.
    """
    if _case(text) != "upper":
        return text
    text = compose(text)
    dotless = "İ" in text or regex.match(r"(?i)(tr|tur|turkish|az|aze|azerbaijani)(?![a-z])", language or "")
    letters = str.maketrans("İI", "iı") if dotless else {}
    pieces = regex.split(_TAG, text)
    pieces[::2] = [piece.translate(letters).lower() for piece in pieces[::2]]
    return "".join(pieces)


def _case(text: str) -> str:
    # ß has no everyday capital, so it appears in text that is otherwise all capitals.
    letters = regex.sub(_TAG, "", text).replace("ß", "")
    if letters.isupper():
        # A Latin acronym does not give a Chinese sentence a case.
        return "upper" if 2 * sum(map(str.isupper, letters)) > sum(map(str.isalpha, letters)) else "caseless"
    return "lower" if letters.islower() else "caseless" if letters == letters.upper() else "cased"


def _describe(texts: Sequence[str]) -> dict[str, Any]:
    """The prevailing case, and the share of rows with each habit."""
    sample = [regex.sub(_TAG, "", text) for text in texts[:: len(texts) // _SAMPLE_ROWS + 1] if text.strip()]
    cases = [_case(text) for text in sample]
    counts = Counter(case for case in cases if case != "caseless")
    prevailing = [case for case, count in counts.items() if count >= _MOST * counts.total()]
    capitals = [text for text, case in zip(sample, cases, strict=True) if case == "upper"]

    def share(pattern: str, among: list[str] = sample) -> float:
        return sum(regex.search(pattern, text) is not None for text in among) / max(len(sample), 1)

    return {
        "case": "caseless" if counts.total() <= len(sample) / 2 else prevailing[0] if prevailing else "mixed",
        "capitals": len(capitals) / max(len(sample), 1),
        # Two whole words in a row, so that "OK" and spelled letters do not count.
        "shouted": share(r"\p{Lu}{2}\s+\p{Lu}{2}", capitals),
        "punctuation": share(PUNCTUATION),
        "digits": share(r"\d"),
    }


def _differences(corpus: dict[str, Any], model: dict[str, Any], fold: bool) -> list[str]:
    findings = []
    trained_case = "lower" if fold and corpus["case"] == "upper" else corpus["case"]
    if trained_case == "lower" and model["case"] in ("cased", "mixed"):
        findings.append("The model writes capitals and the training text has none, so it will learn to drop them.")
    for habit in ("punctuation", "digits"):
        rare, common = sorted((corpus[habit], model[habit]))
        if common >= _SOME and common >= _HABIT_RATIO * rare:
            effect = f"it will learn to write {'' if corpus[habit] > model[habit] else 'without '}{habit}"
            findings.append(
                f"{corpus[habit]:.0%} of the references and {model[habit]:.0%} of the model's outputs "
                f"have {habit}, so {effect}."
            )
    return findings
