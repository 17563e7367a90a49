"""Sentences that an LLM writes, in the style of a few examples."""

import random
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import orjson

from eartune.core.errors import EartuneError
from eartune.core.files import json_line
from eartune.core.fingerprint import fingerprint
from eartune.core.progress import track
from eartune.synthesis.inputs import LIST_MARK, Sentence, Term, tidy
from eartune.synthesis.sentences import SentenceSet
from eartune.synthesis.writer import Writer
from eartune.text.spoken_words import is_english

_LINES_IN_REPLY = 5
_EXAMPLES_SHOWN = 4
_PROMPTS_AT_ONCE = 16
_TOKENS_FOR_A_LINE = 48
# An endpoint's requests cost money, so the asking ends even if the text falls short.
_ROUNDS = 3
_NOT_SPEECH = re.compile(r":$|^#|[`<>{}\[\]|]|(?i:\b(?:these|each|new|different|following) sentences?\b)")


class LlmSentences:
    """Replies are appended to `cache`, so that a run that was stopped does not ask for them again."""

    def __init__(self, writer: Writer, examples: Sequence[str], topic: str | None, cache: Path) -> None:
        self._writer, self._examples, self._topic, self._cache = writer, examples, topic, cache
        self._replies: dict[str, list[str]] = {}
        for line in cache.read_bytes().splitlines() if cache.is_file() else ():
            # A kill can cut a line short.
            with suppress(orjson.JSONDecodeError):
                self._replies |= orjson.loads(line)

    def add_to(self, sentences: SentenceSet, per_term: int, count: int, seed: int) -> None:
        """Add lines until each term is in `per_term` of them and there are `count` in all, or the rounds end."""
        rng = random.Random(seed)
        before = len(sentences.lines)
        is_needed = bool(sentences.short_of(per_term)) or count > before
        for _ in range(_ROUNDS):
            self._ask(sentences, {key: per_term - len(lines) for key, lines in sentences.lines_with.items()}, rng)
        for _ in range(_ROUNDS):
            self._ask(sentences, {None: count - len(sentences.lines)}, rng)
        if is_needed and len(sentences.lines) == before:
            self._cache.unlink()
            raise EartuneError(
                f"{self._writer.model} wrote no usable sentence: its replies were empty or never ended, repeated the "
                "examples or left the terms out. Choose another --llm, or use --templates."
            )

    def _ask(self, sentences: SentenceSet, wanted: dict[str | None, int], rng: random.Random) -> None:
        """`wanted` has a number of lines for each term, or for None, which is any subject."""
        asks = [(key, min(left, _LINES_IN_REPLY)) for key in wanted for left in range(wanted[key], 0, -_LINES_IN_REPLY)]
        starts = range(0, len(asks), _PROMPTS_AT_ONCE)
        for start in track(starts, "Writing", len(starts)):
            batch = asks[start : start + _PROMPTS_AT_ONCE]
            terms = [rng.choice(sentences.entries[key]) if key else None for key, _ in batch]
            replies = self._replies_to([self._prompt(term, sentences.language, rng) for term in terms], rng)
            written = []
            for (key, lines), reply in zip(batch, replies, strict=True):
                usable = [line for line in _spoken_lines(reply) if key is None or key in sentences.terms_in(line)]
                written += [Sentence(line, fields={"written_by": self._writer.model}) for line in usable[:lines]]
            sentences.add(written)

    def _replies_to(self, prompts: list[str], rng: random.Random) -> list[str]:
        seed, tokens = rng.getrandbits(24), _LINES_IN_REPLY * _TOKENS_FOR_A_LINE
        if (key := fingerprint(self._writer.model, prompts, seed, tokens)) not in self._replies:
            self._replies[key] = self._writer.write(prompts, seed, tokens)
            with self._cache.open("ab") as cache:
                cache.write(b"\n" + json_line({key: self._replies[key]}))
        return self._replies[key]

    def _prompt(self, term: Term | None, language: str, rng: random.Random) -> str:
        parts = []
        if shown := rng.sample(self._examples, min(_EXAMPLES_SHOWN, len(self._examples))):
            parts += ["These are things that people said:", *shown, ""]
        request = [f"Write {_LINES_IN_REPLY} new, different sentences that someone might say aloud."]
        if shown:
            request.append("Keep to the style, length, spelling and punctuation of those above.")
        if self._topic:
            request.append(f"The setting: {self._topic}.")
        if not is_english(language):
            request.append(f"Write in the language whose code is {language}.")
        request.append("Put one on each line, and write nothing else.")
        if term:
            request.append(f'Every sentence must contain "{term.text}" ({term.kind}), spelled exactly so.')
        return "\n".join([*parts, " ".join(request)])


def _spoken_lines(reply: str) -> list[str]:
    """The sentences of a reply, without its remarks and the marks of a list."""
    lines = (LIST_MARK.sub("", tidy(line)).replace("*", "") for line in reply.splitlines())
    return [re.sub(r'^["“]([^"“”]*)["”]$', r"\1", line) for line in lines if line and not _NOT_SPEECH.search(line)]
