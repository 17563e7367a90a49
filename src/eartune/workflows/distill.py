"""Label unseen audio by a vote, and train one model on those labels beside real references."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from eartune.core.errors import EartuneError, UsageError
from eartune.core.files import StrPath, listed, read_json, write_json
from eartune.core.fingerprint import data_fingerprint
from eartune.core.progress import warn
from eartune.core.records import Example
from eartune.data.blend import parse_weighted
from eartune.data.check import load_checked
from eartune.data.lineage import Lineage
from eartune.data.write import write_manifest
from eartune.evaluation.ensemble import Ensemble
from eartune.evaluation.pseudo_labels import blended_sources, choose_labels, refuse_known_audio
from eartune.recipe.load import TrainingOptions, recipe_from_options
from eartune.recipe.schema import SPEED_SETTINGS, Recipe
from eartune.results.report import Report
from eartune.results.store import load_predictions
from eartune.runs.run import Run
from eartune.text.normalizers import get_normalizer
from eartune.workflows.finetune import finetune

FORMAT_VERSION = 1
MIN_AGREEMENT = 0.9


class Distilled(Report):
    labelling: dict[str, Any]


def distill(
    *,
    teachers: StrPath | Sequence[StrPath],
    unlabelled: StrPath,
    train: StrPath | Sequence[StrPath],
    dev: StrPath,
    out: StrPath,
    test: StrPath | None = None,
    guard: StrPath | None = None,
    keep: StrPath | Sequence[StrPath] | None = None,
    rival: StrPath | None = None,
    speeds: Sequence[float] = (),
    min_agreement: float = MIN_AGREEMENT,
    share: float | None = None,
    model: StrPath | None = None,
    encoder: StrPath | None = None,
    llm: StrPath | None = None,
    **options: Unpack[TrainingOptions],
) -> Distilled:
    """Label `unlabelled` into OUT/labels, then `finetune` into `out`, and return its report. The same call resumes.

    The student starts from the first teacher, unless it is named. `share` is the model-labelled rows' share of
    training, which by default goes by their number. `keep` and `specialize` are as for `finetune`.
    """
    if not 0 <= min_agreement <= 1 or not (share is None or 0 < share < 1):
        raise UsageError("--min-agreement must be from 0 to 1, and --share between them, such as 0.5.")
    if bool(encoder) != bool(llm) or (model and encoder):
        raise UsageError("name the student with --model, or with both --encoder and --llm, or not at all.")
    sources = [parse_weighted(str(each)) for each in listed(train)]
    if not sources:
        raise UsageError("give at least one --train: a student needs real references beside the model's labels.")
    recipe = recipe_from_options(options)
    if recipe.task not in (None, "asr") or recipe.target_field not in (None, "text"):
        raise UsageError("distill labels transcripts, in `text`. Leave task and target_field unset.")
    normalize, ensemble = get_normalizer(recipe.normalizer or "default"), Ensemble.of(teachers, speeds)

    def load(source: StrPath) -> list[Example]:
        """`finetune` says what is wrong with these."""
        return load_checked(source, skip_bad=recipe.data.skip_bad).examples

    run, labels = Run(Path(out)), Path(out, "labels")
    with run.hold(labels):
        if run.started and not labels.is_dir():
            raise EartuneError("this folder holds a run that was not distilled. Choose another --out.", run.folder)
        checked = load_checked(unlabelled, target_field=None, skip_bad=recipe.data.skip_bad)
        for warning in checked.summary["warnings"]:
            warn(f"{unlabelled}: {warning}")
        examples, real = checked.examples, [load(source) for source, _ in sources]
        held_out = {name: load(each) for name, each in {"dev": dev, "test": test, "guard": guard}.items() if each}
        # A mistake in these should not wait for the labelling.
        for source in listed(keep):
            load_checked(source, target_field=None, skip_bad=recipe.data.skip_bad)
        known = {"train": [example for rows in real for example in rows], **held_out}
        refuse_known_audio(examples, known, Lineage.load(*ensemble.models.values()))
        # The other settings are the student's.
        asked = Recipe.from_flat(
            {name: recipe.flat()[name] for name in ("prompt", "language", "dtype", *SPEED_SETTINGS)}
        )
        members = ensemble.decode(examples, asked, labels / "members")
        decodes = [load_predictions(Path(member["file"])) for member in members]
        kept, dropped = choose_labels(examples, decodes, normalize, min_agreement)
        labelling = {"rows": len(examples), "kept": len(kept), "dropped": dropped, "min_agreement": min_agreement}
        labelling |= {"members": members, "file": str(manifest := labels / "model_labelled.jsonl")}
        _save_labels(run, manifest, kept, labelling)

    report = finetune(
        train=blended_sources(sources, list(map(len, real)), manifest, len(kept), share),
        out=out,
        model=model or (None if encoder else next(iter(ensemble.models))),
        encoder=encoder,
        llm=llm,
        dev=dev,
        test=test,
        guard=guard,
        keep=keep,
        rival=rival,
        prepared=labels,
        **options | {"task": "asr"},
    )
    return {**report, "labelling": labelling}


def _save_labels(run: Run, manifest: Path, kept: list[Example], labelling: dict[str, Any]) -> None:
    record, digest = manifest.with_name("labelling.json"), data_fingerprint(kept)
    if run.started and not (record.is_file() and read_json(record).get("fingerprint") == digest):
        cause = "this folder holds a run that was trained on other labels, and is not overwritten."
        raise EartuneError(f"{cause} Choose another --out.", run.folder)
    write_manifest(manifest, kept)
    write_json(record, {"format_version": FORMAT_VERSION, "fingerprint": digest, **labelling})
