"""Words that the baseline had right and the tuned model has not. A row can lose one and still have fewer errors."""

from collections import Counter, defaultdict
from itertools import chain

from rapidfuzz.distance import Levenshtein

from eartune.results.score import Graded
from eartune.results.types import LostWord, LostWords
from eartune.text.align import align_tokens_merging_compounds
from eartune.text.scripts import mixed_tokens

_WORDS_SHOWN = 8
_ROWS_FOR_A_WORD = 3


def find_lost_words(baseline: Graded, tuned: Graded) -> LostWords | None:
    """None unless the outputs are transcripts."""
    if not (baseline.measurement.normalized and tuned.measurement.normalized):
        return None
    (_, before), (references, after) = baseline.measurement.normalized, tuned.measurement.normalized
    misses = _compound_misses if tuned.task.normalize.merge_compounds else _misses
    # For each word, the row of every loss and what stands in its place.
    losses: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for index, (reference, old, new) in enumerate(zip(references, before, after, strict=True)):
        if new in (reference, old):
            continue
        said = mixed_tokens(reference)
        missed_before = misses(said, mixed_tokens(old))
        for place, heard in misses(said, mixed_tokens(new)).items():
            if place not in missed_before:
                losses[said[place]].append((index, heard))

    mentions = Counter(chain.from_iterable(map(mixed_tokens, references))) if losses else Counter()
    # The count times its share of the mentions. By count alone, "the" would hide a command that is mostly lost.
    ranked = sorted(losses, key=lambda word: -(len(losses[word]) ** 2) / mentions[word])
    return {
        "count": sum(map(len, losses.values())),
        "rows": len({index for found in losses.values() for index, _ in found}),
        "distinct": len(losses),
        "words": [_describe(word, losses[word], mentions[word]) for word in ranked[:_WORDS_SHOWN]],
    }


def _misses(said: list[str], heard: list[str]) -> dict[int, str]:
    """What the output has at each place of the reference that it gets wrong. Far quicker than a whole alignment."""
    return {
        place: heard[other] if kind == "replace" else ""
        for kind, place, other, *_ in Levenshtein.editops(said, heard).as_list()
        if kind != "insert"
    }


def _compound_misses(said: list[str], heard: list[str]) -> dict[int, str]:
    """As `_misses`, where "white paper" matches "whitepaper"."""
    steps = align_tokens_merging_compounds(said, heard)
    places = ((operation, written) for operation, words, written in steps for _ in words.split())
    return {place: written for place, (operation, written) in enumerate(places) if operation != "equal"}


def _describe(word: str, losses: list[tuple[int, str]], mentions: int) -> LostWord:
    rows, replacements = zip(*losses, strict=True)
    return {
        "word": word,
        "count": len(losses),
        "mentions": mentions,
        "became": Counter(replacements).most_common(1)[0][0],
        "rows": list(dict.fromkeys(rows))[:_ROWS_FOR_A_WORD],
    }
