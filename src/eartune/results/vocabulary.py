"""Entity recall, split by whether training had the term. It tells a small lexicon from too little training."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from eartune.core.errors import located
from eartune.core.files import write_json_lines
from eartune.core.records import Example
from eartune.metrics.entities import Entities, Mention, by_class, find_mentions, recall_of
from eartune.tasks.asr import entities_of
from eartune.tasks.task import Row, Task, output_of
from eartune.text.terms import Term, TermFinder, as_term

_TERMS_SHOWN = 30


def check_entities(task: Task, examples: Sequence[Example]) -> None:
    """Read every row's entities, so that a bad one is found before training and not after it."""
    for example in examples if task.transcribes else ():
        with located(example.file, example.line):
            entities_of(example.row)


def describe_vocabulary(
    folder: Path, task: Task, train: Sequence[Example], decoded: Mapping[str, tuple[Sequence[Row], Sequence[Row]]]
) -> dict[str, Any] | None:
    """The report's section, from each split's baseline and tuned rows. The missed terms are written into `folder`.

    A split that lists no entities of its own is searched for those that the training rows list.
    """
    if not task.transcribes:
        return None
    normalize = task.normalize
    pairs = {pair: None for example in train for pair in entities_of(example.row)}
    taught = {as_term(normalize(text)): (text, kind) for text, kind in pairs}
    listed = {split: [entities_of(row) for row in tuned] for split, (_, tuned) in decoded.items()}
    borrowed = [split for split, entities in listed.items() if not any(entities)]
    finder = TermFinder(taught)
    for split in borrowed:
        references = (normalize(task.reference(row)) for row in decoded[split][1])
        listed[split] = [[taught[term] for term in finder.count(text).elements()] for text in references]
    spelling = {as_term(normalize(text)): text for rows in listed.values() for row in rows for text, _ in row}
    if not any(spelling):
        return None
    finder = TermFinder(spelling)
    seen = {term for example in train for term in finder.count(normalize(task.target(example)))}

    def mentions(entities: list[Entities], rows: Sequence[Row]) -> list[Mention]:
        return find_mentions(entities, [normalize(output_of(row)) for row in rows], normalize)

    sections = {}
    for split, (baseline, tuned) in decoded.items():
        if after := mentions(listed[split], tuned):
            missed, file = _missed(after, spelling, seen), f"missed_terms.{split}.jsonl"
            if missed:
                write_json_lines(folder / file, missed)
            sections[split] = {
                "terms_from": "train" if split in borrowed else split,
                "classes": _recall_table(mentions(listed[split], baseline), after, seen),
                "missed_terms": len(missed),
                "most_missed": missed[:_TERMS_SHOWN],
                "file": file if missed else None,
            }
    return sections


def _recall_table(before: list[Mention], after: list[Mention], seen: set[Term]) -> list[dict[str, Any]]:
    table, baselines = [], by_class(before)
    for kind, tuned in by_class(after).items():
        for in_training in (True, False):
            old, new = (
                [each for each in side if (each.term in seen) == in_training] for side in (baselines[kind], tuned)
            )
            if new:
                group = {"class": kind, "seen": in_training, "terms": len({each.term for each in new})}
                table.append({**group, "baseline": recall_of(old), "tuned": recall_of(new)})
    return table


def _missed(mentions: list[Mention], spelling: dict[Term, str], seen: set[Term]) -> list[dict[str, Any]]:
    """Rows that `synth --terms` reads, with the most missed first."""
    misses: Counter[tuple[Term, str]] = Counter()
    for mention in mentions:
        misses[mention.term, mention.kind] += mention.total - mention.found
    return [
        {"term": spelling[term], "class": kind, "missed": count, "seen": term in seen}
        for (term, kind), count in (+misses).most_common()
    ]
