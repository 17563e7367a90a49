"""Finds which convention a text follows, and where two texts conflict."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from eartune.text.conventions.convention import ASPECTS, Line
from eartune.text.normalizers import compose

_SAMPLE_ROWS = 20_000
_PREVAILING, _FEWEST_ROWS = 0.8, 3
# English has a hyphen in about one word of a hundred, so this many words with none show that they were taken out.
_WORDS_WITHOUT_HYPHEN = 1000


def count_styles(lines: Sequence[Line]) -> dict[str, dict[str, Any]]:
    """For each aspect: the prevailing style, or None, and how many rows show each style, with the shortest of them."""
    sample = [Line(compose(text), english) for text, english in lines[:: (len(lines) - 1) // _SAMPLE_ROWS + 1]]
    found = {}
    for name, aspect in ASPECTS.items():
        texts = [text for text, english in sample if english or not aspect.english_only]
        rows = {style: list(filter(each.pattern.search, texts)) for style, each in aspect.styles.items()}
        counts = {style: len(showing) for style, showing in rows.items()}
        enough = max(_FEWEST_ROWS, _PREVAILING * sum(counts.values()))
        prevailing = next((style for style in counts if counts[style] >= enough), None)
        if name == "hyphens" and not counts["kept"]:
            words = sum(len(text.split()) for text, english in sample if english)
            prevailing = "spaces" if words >= _WORDS_WITHOUT_HYPHEN else prevailing
        examples = {style: min(showing, key=len) for style, showing in rows.items() if showing}
        found[name] = {"style": prevailing, "rows": counts, "examples": examples}
    return found


def teachable_styles(source: Mapping[str, Any], name: str) -> list[str]:
    """The styles of an aspect that the source's labels can be put in. `source` is from `conventions_infer`."""
    found, aspect = source["aspects"][name], ASPECTS[name]
    has_lossy = found["rows"].get(aspect.lossy) and found["style"] in (None, aspect.lossy)
    return [style for style in aspect.styles if style != aspect.lossy or has_lossy]


def conflicts(source: Mapping[str, Any], target: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """The aspects in which the source would teach another style than the target's."""
    for name, wanted in target["convention"].items():
        own, found = source["convention"].get(name), source["aspects"][name]
        against = sum(count for style, count in found["rows"].items() if style != wanted)
        if own != wanted and (against or own):
            example = next((text for style, text in found["examples"].items() if style != wanted), None)
            conflict = {"aspect": name, "source": own or "mixed", "target": wanted, "rows": against}
            yield conflict | {"example": example, "fixable": wanted in teachable_styles(source, name)}
