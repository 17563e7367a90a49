"""Sentences made by filling the slots of templates."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from string import digits

from eartune.core.errors import EartuneError, suggest
from eartune.core.files import StrPath
from eartune.data.columns import plain
from eartune.data.templates import fill, slots
from eartune.synthesis.inputs import Sentence, Term, read_plain
from eartune.synthesis.sentences import SentenceSet
from eartune.text.spoken_words import is_english

# For terms that come with no templates. They say nothing about what kind of thing a term is.
_NEUTRAL_ENGLISH = (
    *("{term}.", "I asked about {term}.", "{term} is on the list.", "Do you know anything about {term}?"),
    *("We talked about {term} yesterday.", "Please add {term} to the notes.", "The next one is {term}."),
    *("Has {term} come up before?", "She mentioned {term} twice.", "{term} was the first thing he said."),
    *("Let me check {term} and call you back.", "No, I meant {term}.", "What happened with {term} last week?"),
    *("There is a question about {term}.", "Tell me more about {term}.", "I think {term} is the right one."),
)
_RANGE = re.compile(r"([0-9]{1,15})\.\.([0-9]{1,15})")
# Rounds in a row that may add nothing before the templates count as used up.
_PATIENCE = 8
_BATCH = 10_000


class Templates:
    """A slot is {term}, a class, a catalogue's column, a range like {1..99} or a choice like {mg|ml}.

    A name with a number after it, such as {drug2}, is filled from another entry.
    """

    def __init__(self, files: Sequence[StrPath], terms: Sequence[Term], language: str) -> None:
        self._having: dict[str, list[dict[str, str]]] = defaultdict(list)
        for values in map(_values, terms):
            for name in values:
                self._having[name].append(values)
        self._columns = {name for term in terms for name in term.columns}
        neutral = _NEUTRAL_ENGLISH if is_english(language) else ["{term}"]
        self._slots = {template: ["term"] for template in neutral} if terms and not files else {}
        for file in files:
            if not (lines := read_plain(file)):
                raise EartuneError("there is no template in this file.", file)
            for line, template in lines:
                self._slots[template] = [self._checked(slot, file, line) for slot in slots(template)]
        self.templates = list(self._slots)
        self._fitting = cache(lambda name, template: [row for row in self._having[name] if self._fits(row, template)])

    def add_to(self, sentences: SentenceSet, per_term: int, count: int, seed: int) -> None:
        """Add lines until each term is in `per_term` of them and there are `count` in all, or no new one is found."""
        rng = random.Random(seed)
        supplies = {key: self._sentences_with(sentences.entries[key], rng) for key in sentences.short_of(per_term)}
        # A template such as "{1..999} {term}s" makes new lines without end, in which the term is never found.
        most_lines = len(sentences.lines) + _PATIENCE * per_term * len(supplies)
        idle = 0.0
        while idle < _PATIENCE and len(sentences.lines) < most_lines and (short := sentences.short_of(per_term)):
            written = [sentence for key in short if (sentence := next(supplies[key], None))]
            idle = 0 if sentences.add(written) else idle + 1
        idle = 0.0
        while idle < _PATIENCE and self.templates and (missing := count - len(sentences.lines)) > 0:
            written = [self._fill(each, {}, rng) for each in rng.choices(self.templates, k=min(missing, _BATCH))]
            idle = 0 if sentences.add(written) else idle + min(1, missing / _PATIENCE)

    def _sentences_with(self, entries: list[Term], rng: random.Random) -> Iterator[Sentence]:
        """Every template that fits is used before any is used again."""
        fitting = [
            (template, values)
            for values in map(_values, entries)
            for template, names in self._slots.items()
            if any(values.get(plain(name)) == values["term"] for name in names) and self._fits(values, template)
        ]
        while fitting:
            rng.shuffle(fitting)
            for template, values in fitting:
                yield self._fill(template, values, rng)

    def _fits(self, entry: dict[str, str], template: str) -> bool:
        """An empty cell is not filled from another row, which would give a drug another's dose."""
        return all(name in entry for name in map(plain, self._slots[template]) if name in self._columns)

    def _fill(self, template: str, entry: dict[str, str], rng: random.Random) -> Sentence:
        filled = {}
        for slot in self._slots[template]:
            name = plain(slot)
            if span := _RANGE.fullmatch(name):
                width = len(span[1]) if span[1].startswith("0") else 1
                filled[slot] = f"{rng.randint(*sorted(map(int, span.groups()))):0{width}}"
            elif "|" in slot:
                filled[slot] = rng.choice(slot.split("|"))
            elif name not in self._having:
                name = name.rstrip(digits)
                drawn = [values[name] for values in rng.sample(self._having[name], min(len(self._having[name]), 4))]
                used = [*filled.values(), *entry.values()]
                filled[slot] = next((text for text in drawn if text not in used), drawn[0])
            else:
                # The columns that one sentence names belong together, so they come from one row where they can.
                if name not in entry:
                    rows = self._having[name]
                    entry = rng.choice(rows if entry else self._fitting(name, template) or rows) | entry
                filled[slot] = entry[name]
        return Sentence(" ".join(fill(template, filled).split()))

    def _checked(self, slot: str, file: StrPath, line: int) -> str:
        name = plain(slot)
        if not (_RANGE.fullmatch(name) or "|" in slot or {name, name.rstrip(digits)} & self._having.keys()):
            advice = suggest(name, self._having) if self._having else "Give --terms."
            raise EartuneError(f"nothing fills {{{slot}}}. {advice}", file, line)
        return slot


def _values(term: Term) -> dict[str, str]:
    return term.columns | {"term": term.text, plain(term.kind): term.text}
