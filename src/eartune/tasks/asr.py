"""Transcription."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import regex

from eartune.core.errors import EartuneError
from eartune.core.records import TRANSCRIBE, Example
from eartune.data.check import has_scoring_marker
from eartune.data.fields import structured
from eartune.metrics.entities import Entities, entity_recall
from eartune.metrics.errors import distance_rate, error_rate
from eartune.tasks.cells import as_list
from eartune.tasks.task import Measurement, Row, Task, as_text, for_each_row
from eartune.text.align import count_edits, count_edits_merging_compounds
from eartune.text.formatting import count_misheard
from eartune.text.normalizers import Normalizer, compose
from eartune.text.scripts import Unit, mixed_tokens, unit_for

_UNITS = {"wer": "word", "cer": "character", "mer": "mixed"}
_FORMATTING_SAMPLE_ROWS = 2000


class Transcription(Task):
    name = "asr"
    usual_fields = ("text",)
    metric_names = (*_UNITS, "entity_recall")
    running_text = transcribes = True
    published_gain = (
        "19% to 78% fewer errors: accented conversation (EdAcc) WER 18.4 to 15.0, code-switching (ASCEND) MER 18.1 to"
        " 11.0, a new language (FLEURS Swahili) WER 81.2 to 18.0"
    )
    default_normalizer = "default"
    acoustic = True

    def default_prompt(self, examples: Sequence[Example]) -> str:
        return TRANSCRIBE

    def parse(self, value: Any) -> str:
        return as_text(value)

    def measure(self, references: list[str], outputs: list[str], rows: Sequence[Row]) -> Measurement:
        normalize = self.normalize
        said, heard = list(map(normalize, references)), list(map(normalize, outputs))
        script = unit_for(said)
        name = self.metric if self.metric in _UNITS else next(name for name, unit in _UNITS.items() if unit == script)
        split = _splitter(name, script)
        count = count_edits_merging_compounds if normalize.merge_compounds and name != "cer" else count_edits

        def tally(pair: tuple[str, str]) -> tuple[int, ...]:
            tokens = split(pair[0])
            return (*count(tokens, split(pair[1])), len(tokens))

        counts = np.array(for_each_row(tally, zip(said, heard, strict=True)))
        errors, lengths = counts[:, :3].sum(axis=1), counts[:, 3]
        metrics = [error_rate(name, errors, lengths)]
        other = "wer" if name == "cer" else "cer"
        metrics.append(distance_rate(other, said, heard, _splitter(other, script)))
        totals = zip(("substitutions", "deletions", "insertions", "reference_length"), counts.sum(axis=0), strict=True)
        details: dict[str, Any] = {"unit": _UNITS[name], **{kind: int(total) for kind, total in totals}}
        if any(row.get("entities") for row in rows):
            recall, details["entities"] = entity_recall(for_each_row(entities_of, rows), heard, normalize)
            metrics.append(recall)
        settings = {"normalizer": normalize.signature, "unit": _UNITS[name]}
        warnings = _warnings(normalize, references, int(lengths.sum()))
        rates = 100 * errors / np.maximum(lengths, 1)
        return Measurement(metrics, name, rates, errors, settings, details, warnings, (said, heard))

    def formatting_share(self, references: list[str], before: list[str], after: list[str]) -> float | None:
        changed = [texts for texts in zip(references, before, after, strict=True) if texts[1] != texts[2]]
        sample = [list(map(self.normalize, texts)) for texts in changed[:: len(changed) // _FORMATTING_SAMPLE_ROWS + 1]]
        gain = heard_better = 0
        for texts in sample:
            said, old, new = map(mixed_tokens, texts)
            gain += sum(count_edits(said, old)) - sum(count_edits(said, new))
            heard_better += count_misheard(said, old) - count_misheard(said, new)
        return min(max(1 - heard_better / gain, 0.0), 1.0) if gain > 0 else None


def _splitter(name: str, script: Unit) -> Callable[[str], Sequence[str]]:
    if name == "cer":
        # A space is a character only where the script makes it part of the spelling.
        return str if script == "word" else lambda text: text.replace(" ", "")
    return str.split if name == "wer" else mixed_tokens


def entities_of(row: Row) -> Entities:
    """Read {class: [text]}, or a list of text, of [text, class] or of {"text", "type"}."""
    listed = structured(row.get("entities")) or []
    if isinstance(listed, dict):
        listed = [[text, kind] for kind, texts in listed.items() for text in as_list(texts)]
    pairs = []
    for entity in as_list(listed):
        match entity:
            case {"text": text}:
                kind = entity.get("type") or entity.get("label") or entity.get("class") or "entity"
            case [text, kind, *_]:
                pass
            case str(text):
                kind = "entity"
            case _:
                raise EartuneError(f'Cannot read the entity {entity!r:.60}. Write {{"text": ..., "type": ...}}.')
        pairs.append((as_text(text), as_text(kind)))
    return pairs


def _warnings(normalize: Normalizer, references: list[str], length: int) -> list[str]:
    warnings = []
    if not length:
        warnings.append("Every reference is empty, so the error rate is 100 for each inserted word.")
    if marked := sum(map(has_scoring_marker, references)):
        warnings.append(
            f"{marked} references hold a scoring marker, such as <unk>, and are scored as they stand. A model that "
            "learns to write the marker gains without hearing better, so remove those rows."
        )
    if normalize.strips_marks and any(regex.search(r"\p{M}", compose(text)) for text in references):
        warnings.append(
            f"The {normalize.name} normalizer deletes vowel signs and tone marks, which these references have, "
            "so it hides real errors. Use --normalizer default."
        )
    return warnings
