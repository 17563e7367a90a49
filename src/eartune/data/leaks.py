"""Finds what a training set shares with a held-out set: recordings, wording and speakers."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from eartune.audio.sketch import Sketch
from eartune.core.records import AudioRef, Example
from eartune.data.shared_audio import Match, match_clips
from eartune.text.normalizers import get_normalizer
from eartune.text.scripts import mixed_tokens

LeakKind = Literal["audio", "text", "speaker"]

NGRAM_WORDS = 8


@dataclass(frozen=True, slots=True)
class Leak:
    """A held-out row and a training row that share something. Each index is the row's place in its list."""

    kind: LeakKind
    test_line: int
    train_line: int
    test_index: int
    train_index: int
    detail: str


def find_leaks(train: Sequence[Example], test: Sequence[Example], ngram: int = NGRAM_WORDS) -> list[Leak]:
    """Audio leaks name every row of either side that is in one. Text and speaker leaks name each test row once."""
    return find_audio_leaks(train, {"test": test})["test"] + find_metadata_leaks(train, test, ngram)


def find_metadata_leaks(train: Sequence[Example], test: Sequence[Example], ngram: int = NGRAM_WORDS) -> list[Leak]:
    return [*_text_leaks(train, test, ngram), *_speaker_leaks(train, test)]


def find_audio_leaks(
    train: Sequence[Example], held_out: Mapping[str, Sequence[Example]], sketches: dict[AudioRef, Sketch] | None = None
) -> dict[str, list[Leak]]:
    """The audio leaks into each named set. Train is decoded once, however many sets there are, and fills `sketches`."""
    matches: list[list[Match]] = [[] for _ in held_out]
    for match in match_clips(train, list(held_out.values()), sketches):
        matches[match.held_out_set].append(match)
    return {name: _row_leaks(train, test, found) for (name, test), found in zip(held_out.items(), matches, strict=True)}


def count_shared(dev: Sequence[Example], test: Sequence[Example]) -> int:
    """The test rows whose audio is in dev."""
    return len({leak.test_index for leak in find_audio_leaks(dev, {"test": test})["test"]}) if test else 0


def _row_leaks(train: Sequence[Example], test: Sequence[Example], matches: list[Match]) -> list[Leak]:
    train_rows = _rows_of({match.train for match in matches}, train)
    test_rows = _rows_of({match.held_out for match in matches}, test)
    details: dict[tuple[int, int], str] = {}
    named_train: set[AudioRef] = set()
    named_test: set[AudioRef] = set()
    for _, ours, theirs, detail in matches:
        pairs = [] if ours in named_train else [(test_rows[theirs][0], index) for index in train_rows[ours]]
        pairs += [] if theirs in named_test else [(index, train_rows[ours][0]) for index in test_rows[theirs]]
        details.update(dict.fromkeys(pairs, detail))
        named_train.add(ours)
        named_test.add(theirs)
    return [
        Leak("audio", test[theirs].line, train[ours].line, theirs, ours, detail)
        for (theirs, ours), detail in sorted(details.items())
    ]


def _rows_of(clips: set[AudioRef], examples: Sequence[Example]) -> dict[AudioRef, list[int]]:
    rows: dict[AudioRef, list[int]] = {clip: [] for clip in clips}
    for index, example in enumerate(examples):
        for clip in clips.intersection(example.audio):
            rows[clip].append(index)
    return rows


def _first_rows_with(
    wanted: set[Any], train: Sequence[Example], keys: Callable[[Example], Iterable[Hashable]]
) -> dict[Hashable, int]:
    """Only held-out keys are kept, so train can be any size."""
    first: dict[Hashable, int] = {}
    for index, example in enumerate(train):
        for key in wanted.intersection(keys(example)):
            first.setdefault(key, index)
    return first


def _text_leaks(train: Sequence[Example], test: Sequence[Example], ngram: int) -> Iterator[Leak]:
    normalize = get_normalizer()

    def phrases(example: Example) -> list[Hashable]:
        """The whole text, then each run of words."""
        words = mixed_tokens(normalize(example.text or ""))
        return [" ".join(words), *zip(*(words[start:] for start in range(min(ngram, len(words) + 1))), strict=False)]

    first = _first_rows_with({phrase for example in test for phrase in phrases(example)} - {""}, train, phrases)
    for index, example in enumerate(test):
        if shared := next((phrase for phrase in phrases(example) if phrase in first), None):
            detail = "same text" if isinstance(shared, str) else f"{ngram} tokens in a row"
            yield Leak("text", example.line, train[first[shared]].line, index, first[shared], detail)


def _speaker_leaks(train: Sequence[Example], test: Sequence[Example]) -> Iterator[Leak]:
    first = _first_rows_with({example.speaker for example in test} - {None}, train, lambda example: [example.speaker])
    for index, example in enumerate(test):
        if (shared := first.get(example.speaker)) is not None:
            yield Leak("speaker", example.line, train[shared].line, index, shared, f"speaker {example.speaker}")
