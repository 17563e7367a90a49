"""A run's data: checked, split, and with held-out audio kept out of training."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import cast

from eartune.audio.sketch import Sketch
from eartune.checkpoint.info import INFO_FILE
from eartune.core.errors import EartuneError
from eartune.core.files import StrPath
from eartune.core.progress import say, warn
from eartune.core.records import SAMPLE_RATE, AudioRef, Example
from eartune.data.blend import parse_weighted, seeded
from eartune.data.check import Checked, load_checked
from eartune.data.leaks import NGRAM_WORDS, count_shared, find_audio_leaks, find_metadata_leaks
from eartune.data.lineage import LINEAGE_FILE, Lineage, has_derived, origins
from eartune.data.mismatch import compare_sets
from eartune.data.origin import SYNTHETIC, describe_origin, is_marked
from eartune.data.problems import count_of, line_ranges
from eartune.data.read import UniqueNames
from eartune.data.scan import columns_by_source
from eartune.data.split import hold_out
from eartune.recipe.schema import Recipe
from eartune.results.checks import Checks
from eartune.results.report import DataSummary, Split, SplitSummary
from eartune.results.vocabulary import check_entities
from eartune.results.wording import few_real_clips
from eartune.tasks.registry import get_task
from eartune.tasks.task import Task

# More would only slow each evaluation down.
_MOST_ROWS_SPLIT_OFF = 2000


@dataclass
class Splits:
    """`train_sets` are blended by `weights`. `held_out` has "dev", and may have "test" and "guard"."""

    train_sets: list[list[Example]]
    weights: list[float | None]
    held_out: dict[Split, list[Example]]
    samples: dict[AudioRef, int]
    # What the base has trained on, and the sound of the training clips.
    inherited: Lineage = field(default_factory=Lineage.load)
    sketches: dict[AudioRef, Sketch] = field(default_factory=dict)
    # The user's general audio.
    keep: list[Example] = field(default_factory=list)

    @property
    def train(self) -> list[Example]:
        return [example for examples in self.train_sets for example in examples]

    def drop_from_train(self, examples: Iterable[Example], why: str) -> None:
        dropped = set(map(id, examples))
        for index, before in enumerate(self.train_sets):
            self.train_sets[index] = [example for example in before if id(example) not in dropped]
            if not self.train_sets[index]:
                raise EartuneError(f"no row is left to train on: every one {why}.", before[0].file)

    def lineage(self) -> Lineage:
        """Of a model that trains on these rows."""
        return self.inherited + Lineage.of(self.train, self.sketches)

    def describe(self) -> DataSummary:
        held_out = {split: self.summarize([examples], [None]) for split, examples in self.held_out.items()}
        train = self.summarize(self.train_sets, self.weights)
        return DataSummary(train=train, dev=held_out["dev"], test=held_out.get("test"), guard=held_out.get("guard"))

    def summarize(self, sets: Sequence[Sequence[Example]], weights: Sequence[float | None]) -> SplitSummary:
        examples = [example for own in sets for example in own]
        speakers = {example.speaker for example in examples} - {None}
        sizes = {"rows": len(examples), "seconds": sum(map(self.seconds, examples)), "speakers": len(speakers)}
        return cast(SplitSummary, sizes | describe_origin(sets, weights, self.seconds))

    def seconds(self, example: Example) -> float:
        return sum(self.samples[clip] for clip in example.audio) / SAMPLE_RATE


def task_of(split: str, task: Task) -> Task:
    """The guard is general speech to transcribe, whatever the run teaches."""
    return get_task("asr", normalizer=task.normalizer if task.transcribes else None) if split == "guard" else task


def load_labelled(source: StrPath, recipe: Recipe, task: Task, warnings: list[str] | None = None) -> Checked:
    """One set, read and checked for a task. Its warnings are added to `warnings`, or else said."""
    options = recipe.data
    checked = load_checked(
        source,
        target_field=task.target_field,
        columns=options.columns,
        skip_bad=options.skip_bad,
        transcripts=task.transcribes,
        folder_as_text=not task.running_text,
    )
    for note in checked.summary["notes"]:
        say(f"{source}: {note}")
    for warning in checked.summary["warnings"]:
        if warnings is None:
            warn(warning)
        else:
            warnings.append(f"{source}: {warning}")
    # A reference that the task cannot read should not wait for the decoding to be found.
    for example in checked.examples:
        task.example_reference(example)
    check_entities(task, checked.examples)
    return checked


def load_each(
    sources: Sequence[StrPath], recipe: Recipe, task: Task, warnings: list[str] | None = None
) -> list[Checked]:
    """The sets of one command. A chosen column applies to those that have it."""
    chosen = zip(sources, columns_by_source(sources, recipe.data.columns), strict=True)
    return [load_labelled(source, recipe.replace({"data.columns": own}), task, warnings) for source, own in chosen]


def load_splits(
    train: Sequence[StrPath],
    held_out: Mapping[Split, StrPath | None],
    task: Task,
    recipe: Recipe,
    checks: Checks,
    bases: Sequence[Path] = (),
    keep: Sequence[StrPath] = (),
) -> Splits:
    """`bases` are the models that the run starts from. What they trained on is not held out."""
    warnings: list[str] = []
    weighted = [parse_weighted(str(source)) for source in train]
    own = {split: source for split, source in held_out.items() if source is not None and split != "guard"}
    sets = load_each([*(source for source, _ in weighted), *own.values()], recipe, task, warnings)
    held: dict[Split, Checked] = dict(zip(own, sets[len(train) :], strict=True))
    if (guard := held_out.get("guard")) is not None:
        # The guard is another corpus, so the names of this one's columns do not apply to it.
        held["guard"] = load_labelled(guard, recipe.replace({"data.columns": {}}), task_of("guard", task), warnings)
        sets.append(held["guard"])
    splits = Splits(
        [checked.examples for checked in sets[: len(train)]],
        [weight for _, weight in weighted],
        {split: checked.examples for split, checked in held.items()},
        {clip: count for checked in sets for clip, count in checked.clip_lengths.items()},
    )
    for source in keep:
        general = load_checked(source, target_field=None, skip_bad=recipe.data.skip_bad)
        warnings += [f"{source}: {warning}" for warning in general.summary["warnings"]]
        splits.keep += general.examples
    checks.warn_or_pass("data", warnings, "Every row was read, and its audio decoded.")
    splits.inherited = Lineage.load(*bases)
    leaks = _leave_out_rows_of_base(splits, bases)
    if "dev" not in splits.held_out:
        _split_off_dev(splits, task, recipe, checks)
    leaks += _keep_held_out_audio_out(splits) + _keep_general_audio_apart(splits)
    passed = "No held-out recording is in train, under any name or format."
    checks.warn_or_pass("audio_leaks", leaks, passed + " Nor did the base train on one." * bool(splits.inherited))
    if shared := count_shared(splits.held_out["dev"], splits.held_out.get("test", [])):
        cause = f"The audio of {count_of(shared, 'test row')} is also in dev, which chose the model"
        checks.add("flattered_score", "warning", f"{cause}, so the test score is flattered.")
    _compare_with_train(splits, task, checks)
    return splits


def _leave_out_rows_of_base(splits: Splits, bases: Sequence[Path]) -> list[str]:
    """Training cannot be undone, so these leaks are taken out of the held-out side. Returns the warnings."""
    warnings = []
    if any((base / INFO_FILE).is_file() and not (base / LINEAGE_FILE).is_file() for base in bases):
        warnings.append("The base was tuned, and has no record of its rows. Make sure that none of them is held out.")
    for split, examples in splits.held_out.items():
        known = splits.inherited.trained_on(examples)
        if all(known):
            cause = f"the base model has trained on every row, so as {split} they can prove nothing."
            raise EartuneError(f"{cause} Give recordings that it has not heard.", examples[0].file)
        if leaked := list(compress(examples, known)):
            examples[:] = [example for example, is_known in zip(examples, known, strict=True) if not is_known]
            rows = count_of(len(leaked), "row")
            warnings.append(f"Left {rows} out of {split}, because the base trained on their audio {_places(leaked)}.")
    return warnings


def _split_off_dev(splits: Splits, task: Task, recipe: Recipe, checks: Checks) -> None:
    train, labels = splits.train, task.target_field if task.closed_labels else None
    pool = [example for example, known in zip(train, splits.inherited.trained_on(train), strict=True) if not known]
    if not pool:
        cause = "the base model has trained on every row, so none can be split off as dev."
        raise EartuneError(f"{cause} Give --dev, with recordings that it has not heard.", train[0].file)
    fraction = min(recipe.data.dev_fraction * (len(train) / len(pool)), _MOST_ROWS_SPLIT_OFF / len(pool))
    if len(pool) < len(train):
        # The rows that are new to the base are also the ones that it has most to learn from.
        fraction = min(fraction, 0.5)
    # Not the run's seed: runs that differ in their seed must be comparable on dev.
    _, dev, how = hold_out(pool, fraction, 0, labels, balance=recipe.data.balance_dev)
    splits.drop_from_train(dev, "was needed for dev, so give --dev")
    how += " Rows that the base trained on were not considered." * (len(pool) < len(train))
    names = UniqueNames()
    splits.held_out = {"dev": [replace(example, id=names.claim(example.id)) for example in dev], **splits.held_out}
    detail = f"No --dev was given, so one was split off the training data. {how}"
    if {example.speaker for example in dev} - {None, *(example.speaker for example in splits.train)}:
        say(detail)
        checks.add("dev_set", "passed", detail)
    else:
        checks.add("dev_set", "warning", detail)


def _keep_held_out_audio_out(splits: Splits) -> list[str]:
    train, warnings = splits.train, []
    held_out = {str(name): rows for name, rows in splits.held_out.items()}
    for split, leaks in find_audio_leaks(train, held_out, splits.sketches).items():
        leaked = [train[index] for index in sorted({leak.train_index for leak in leaks})]
        if leaked and has_derived(train):
            sources = set(map(origins, leaked))
            leaked = [example for example in train if origins(example) in sources]
        if leaked:
            splits.drop_from_train(leaked, f"has audio that is also in {split}. Give separate data")
            rows = count_of(len(leaked), "row")
            warnings.append(f"Left {rows} out of training, because their audio is in {split} {_places(leaked)}.")
    return warnings


def _keep_general_audio_apart(splits: Splits) -> list[str]:
    """Anchored on the run's own audio, a model would be held to the base's errors there, or would flatter the guard."""
    if not (keep := splits.keep):
        return []
    others = {"train": splits.train, **{str(name): rows for name, rows in splits.held_out.items()}}
    shared = {name: {leak.train_index for leak in leaks} for name, leaks in find_audio_leaks(keep, others).items()}
    splits.keep = [row for at, row in enumerate(keep) if not any(at in rows for rows in shared.values())]
    if not splits.keep:
        raise EartuneError("all of this audio is in the run's other sets too. Give --keep other audio.", keep[0].file)
    return [
        f"Left {count_of(len(rows), 'row')} out of --keep, because their audio is in {name} "
        f"{_places([keep[at] for at in sorted(rows)])}."
        for name, rows in shared.items()
        if rows
    ]


def _places(examples: Sequence[Example]) -> str:
    file = examples[0].file
    return f"(first: {file}, line {line_ranges([example.line for example in examples if example.file == file][:10])})"


def _compare_with_train(splits: Splits, task: Task, checks: Checks) -> None:
    train, warnings, notes, recited = splits.train, [], [], []
    for split in ("dev", "test"):
        if examples := splits.held_out.get(split):
            warnings += compare_sets(train, examples, task.target_field, task.closed_labels)
            leaks = find_metadata_leaks(train, examples)
            shared = Counter(leak.kind for leak in leaks)
            sentences = [examples[leak.test_index].text or "" for leak in leaks if leak.kind == "text"]
            if task.running_text and 2 * sum(len(text.split()) >= NGRAM_WORDS for text in sentences) > len(examples):
                recited.append(f"Most {split} rows repeat sentences of train, so new sentences may score worse.")
            notes.append(f"{shared['text']} of {len(examples)} {split} rows share wording with train.")
            if shared["speaker"]:
                rows = f"{shared['speaker']} of {len(examples)} {split} rows"
                warnings.append(f"{rows} have a speaker who is in train, so new voices may score worse.")
    warnings += few_real_clips(sum(not is_marked(example.row, SYNTHETIC) for example in splits.held_out["dev"]))
    checks.warn_or_pass("held_out_sets", warnings, "They match train in their metadata, and share no named speaker.")
    checks.warn_or_pass("shared_text", recited, f"{' '.join(notes)} That is normal in a closed vocabulary.")


def in_sample_order(examples: Sequence[Example], task: Task) -> list[Example]:
    """Always the same shuffle. One row of each label comes first, so that any sample from the front can be scored."""
    shuffled = [examples[index] for index in seeded(0).permutation(len(examples)).tolist()]
    firsts = {task.target(example): example for example in reversed(shuffled)} if task.closed_labels else {}
    leading = set(map(id, firsts.values()))
    return sorted(shuffled, key=lambda example: id(example) not in leading)
