"""synth.json: what a synthesis made, and where it fell short."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from eartune.data.formats.lines import Row
from eartune.data.problems import count_of
from eartune.synthesis.sentences import SentenceSet

_TERMS_NAMED = 5


def describe_terms(sentences: SentenceSet, rows: Sequence[Row], per_term: int) -> dict[str, Any]:
    times = Counter(key for row in rows for key in sentences.terms_in(row["text"]))
    return {
        "entries": sum(map(len, sentences.entries.values())),
        "unique": len(sentences.entries),
        "per_term": per_term,
        "short": {entries[0].text: times[key] for key, entries in sentences.entries.items() if times[key] < per_term},
    }


def shortfalls(summary: Mapping[str, Any], count: int) -> Iterator[str]:
    if summary["lines"] < count:
        yield f"only {summary['lines']:,} different lines of {count:,} were found. Give more to draw on."
    if unspeakable := summary["left_out"].get("unspeakable"):
        yield f"left out {count_of(unspeakable, 'made line')} for length, markup or another script."
    if short := list((summary["terms"] or {}).get("short", ())):
        yield (
            f"{count_of(len(short), 'term')} came fewer than {summary['terms']['per_term']} times, such as "
            f"{', '.join(short[:_TERMS_NAMED])}. synth.json lists them. Give more --templates that fit them."
        )
    if dropped := summary.get("dropped_rows"):
        yield f"no voice gave a usable clip for {count_of(dropped, 'row')}: see rejected.jsonl."
