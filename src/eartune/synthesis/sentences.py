"""The sentences to be spoken: each once, none from held-out data, with a count of how often each term is said."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import regex

from eartune.core.errors import EartuneError, UsageError
from eartune.core.records import Example
from eartune.data.leaks import find_metadata_leaks
from eartune.synthesis.inputs import Inputs, Sentence, Term
from eartune.synthesis.utterances import LONGEST_SECONDS
from eartune.text.normalizers import get_normalizer
from eartune.text.phrases import Phrases
from eartune.text.spoken import spoken_form
from eartune.text.spoken_words import is_english
from eartune.text.terms import TermFinder, as_term

MOST_CLIPS = 1_000_000

# About what a slow voice says in `LONGEST_SECONDS`.
_MOST_CHARACTERS = 350
_MARKUP = regex.compile(r"\p{Cc}|\p{Emoji_Presentation}|</?[a-z]+ ?/?>|&[a-z]+;|\*\*")


class SentenceSet:
    def __init__(self, language: str, inputs: Inputs) -> None:
        self.language = language
        self.lines: list[Sentence] = []
        self.left_out: Counter[str] = Counter()
        # A catalogue may list one name in many rows. It is one term.
        self.entries: dict[str, list[Term]] = defaultdict(list)
        for term in inputs.terms:
            self.entries[_key(term.text)].append(term)
        self.lines_with: dict[str, list[int]] = {key: [] for key in self.entries}
        self._terms = TermFinder(map(as_term, self.entries))
        pronunciations = {term.text: term.spoken for term in inputs.terms if term.spoken} | inputs.pronunciations
        self._pronounced = Phrases(pronunciations.items())
        # The written forms that a recogniser is not expected to know.
        self.rare_words = [*(entries[0].text for entries in self.entries.values()), *pronunciations]
        # The examples often double as a dev set, so a line that copies one is left out too.
        held_out = [*inputs.exclude, *inputs.examples]
        self._held_out = [_as_example(form) for text in held_out for form in {text, self.say(text)}]
        self._seen: set[str] = set()
        self.add(inputs.sentences)

    def say(self, text: str) -> str:
        return spoken_form(text, self.language, self._pronounced)

    def terms_in(self, text: str) -> list[str]:
        """As keys of `entries`. They are found as the score finds them."""
        return [" ".join(term) for term in self._terms.count(get_normalizer()(text))]

    def add(self, sentences: Sequence[Sentence]) -> int:
        """Return how many were new and usable. A line of the user's own that cannot be spoken is an error."""
        fresh = []
        for sentence in sentences:
            if not any(map(str.isalnum, sentence.text)):
                self.left_out["no_words"] += 1
                continue
            if (key := _key(sentence.text)) in self._seen:
                self.left_out["duplicate"] += 1
                continue
            self._seen.add(key)
            spoken = sentence.spoken or sentence.text
            spoken = spoken if len(spoken) > _MOST_CHARACTERS else self.say(spoken)
            if not (problem := self._problem(sentence.text, spoken)):
                fresh.append(replace(sentence, spoken=spoken))
            elif sentence.file:
                raise EartuneError(problem, sentence.file, sentence.line)
            else:
                self.left_out["unspeakable"] += 1
        # Both forms are compared, since "15 mg" and "fifteen milligrams" are one sentence to the ear.
        forms = [_as_example(form) for line in fresh for form in (line.text, line.spoken)] if self._held_out else []
        overlapping = {leak.test_index // 2 for leak in find_metadata_leaks(self._held_out, forms)}
        self.left_out["held_out"] += len(overlapping)
        for index, sentence in enumerate(fresh):
            if index not in overlapping:
                self._keep(sentence)
        return len(fresh) - len(overlapping)

    def short_of(self, times: int) -> list[str]:
        return [key for key, lines in self.lines_with.items() if len(lines) < times]

    def repeats(self, takes: int, per_term: int) -> list[int]:
        """How often to speak each line. A term with too few different lines has them spoken more often."""
        if not self.lines:
            raise EartuneError(f"no line is left to speak ({reasons(self.left_out)}). Give other text.")
        counts = [takes] * len(self.lines)
        for lines in filter(None, self.lines_with.values()):
            for extra in range(per_term - sum(counts[line] for line in lines)):
                counts[lines[extra % len(lines)]] += 1
        require_size(sum(counts))
        return counts

    def _problem(self, text: str, spoken: str) -> str | None:
        if markup := _MARKUP.search(text):
            return f"{markup[0]!r} is not speech, and a model would learn to write it. Remove it."
        if len(spoken) > _MOST_CHARACTERS:
            return (
                f"said aloud, this line has over {_MOST_CHARACTERS} characters, too many for a clip of "
                f"{LONGEST_SECONDS} s. Put each sentence on its own line."
            )
        # Greek letters are common in technical English, and voices know their names.
        if is_english(self.language) and (foreign := regex.search(r"(?V1)[\p{L}--[\p{Latin}\p{Greek}µʼ]]+", spoken)):
            return f"an English voice cannot say {foreign[0]!r}. Set --language and --voice, or give a pronunciation."
        return None

    def _keep(self, sentence: Sentence) -> None:
        keys = self.terms_in(sentence.text)
        for key in keys:
            self.lines_with[key].append(len(self.lines))
        found = [{"text": self.entries[key][0].text, "type": self.entries[key][0].kind} for key in keys]
        self.lines.append(replace(sentence, fields=({"entities": found} if found else {}) | sentence.fields))


def require_size(clips: int) -> None:
    if clips > MOST_CLIPS:
        raise UsageError(f"this makes {clips:,} clips, and one folder takes {MOST_CLIPS:,}. Split the text or terms.")


def reasons(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in counts.items() if count)


def _key(text: str) -> str:
    return " ".join(as_term(get_normalizer()(text)))


def _as_example(text: str) -> Example:
    return Example("", (), {"text": text})
