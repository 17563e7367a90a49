"""Read a label out of a model's free text: leniently, but never by choosing between two."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from eartune.core.errors import UsageError, suggest
from eartune.text.normalizers import get_normalizer
from eartune.text.terms import Term, as_term

_DIGIT_NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_SAME_MEANING = (
    *((str(digit), name) for digit, name in enumerate(_DIGIT_NAMES)),
    ("anger", "angry"),
    ("boredom", "bored"),
    ("disgust", "disgusted"),
    ("excitement", "excited"),
    ("fear", "fearful", "afraid"),
    ("frustration", "frustrated"),
    ("happiness", "happy"),
    ("sadness", "sad"),
    ("surprise", "surprised"),
    ("true", "yes"),
    ("false", "no"),
)
_NEGATIONS = frozenset(("no", "not", "non", "never", "neither", "nor", "without", "isn't", "doesn't", "aren't"))
_BETWEEN_NEGATION_AND_LABEL = frozenset(("a", "an", "the", "any", "very", "really", "sound", "seem", "be"))


def phrase(text: str) -> Term:
    return as_term(get_normalizer("default")(text))


class LabelMatcher:
    """Case, punctuation and `_` for a space are forgiven. `synonyms` maps other wordings to labels."""

    def __init__(self, labels: Iterable[str], synonyms: Mapping[str, str] | None = None) -> None:
        self.labels = dict.fromkeys(labels)
        self._meanings: dict[Term, set[str]] = defaultdict(set)
        for label in self.labels:
            self._meanings[phrase(label)].add(label)
        for group in _SAME_MEANING:
            meant = set().union(*(self._meanings.get((word,), ()) for word in group))
            for word in group if meant else ():
                self._meanings.setdefault((word,), meant)
        for wording, label in (synonyms or {}).items():
            if label not in self.labels:
                raise UsageError(f"{wording!r} is a synonym of {label!r}, not a label. {suggest(label, self.labels)}")
            self._meanings[phrase(wording)] = {label}
        self._meanings.pop((), None)
        self._lengths = sorted({len(words) for words in self._meanings}, reverse=True)

    def match(self, text: str) -> str | None:
        """The one label that the text names, or None if it names none or several."""
        named = self.mentions(text)
        return named.pop() if len(named) == 1 else None

    def mentions(self, text: str) -> set[str]:
        """Every label that the text names without denying it. "alarm set" hides the label "alarm" inside it."""
        if text.strip() in self.labels:
            return {text.strip()}
        words, named, start, denied = phrase(text), set[str](), 0, False
        while start < len(words):
            spans = (words[start : start + length] for length in self._lengths)
            span = next((span for span in spans if span in self._meanings), None)
            if span and not denied:
                named |= self._meanings[span]
            word = words[start]
            denied = not span and (word in _NEGATIONS or (denied and word in _BETWEEN_NEGATION_AND_LABEL))
            start += len(span) if span else 1
        return named

    def lookalikes(self) -> list[list[str]]:
        """Labels that differ only in case or punctuation, which is more often a slip than two classes."""
        groups = defaultdict(list)
        for label in self.labels:
            groups[phrase(label) or (label,)].append(label)
        return [group for group in groups.values() if len(group) > 1]
