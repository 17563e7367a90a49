"""Decode with several models, or at several speeds, and vote."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from eartune.checkpoint.source import spare_models
from eartune.core.errors import UsageError
from eartune.core.files import StrPath
from eartune.core.outputs import sole_writer, spare_inputs
from eartune.core.progress import warn
from eartune.data.check import load_checked
from eartune.data.write import audio_paths, claim_manifest
from eartune.evaluation.ensemble import Ensemble
from eartune.recipe.load import Options, recipe_from_options
from eartune.results.compare import compare_files
from eartune.results.voting import vote_files
from eartune.tasks.registry import get_task


def ensemble(
    models: StrPath | Sequence[StrPath],
    data: StrPath,
    out: StrPath,
    *,
    speeds: Sequence[float] = (),
    overwrite: bool = False,
    **options: Unpack[Options],
) -> dict[str, Any]:
    """Write the vote to `out`, and each member's predictions into a folder beside it. The same call again resumes.

    With references, the result compares the vote with the best single decode at normal speed.
    """
    claim_manifest(out := Path(out), overwrite, data)
    asked = recipe_from_options(options)
    if asked.engine != "builtin" or asked.task not in (None, "asr"):
        raise UsageError("ensemble transcribes with the built-in engine. Run `eval` for each model, and then `rover`.")
    task = get_task("asr", target_field=asked.target_field, normalizer=asked.normalizer)
    members = Ensemble.of(models, speeds)
    checked = load_checked(
        data, target_field=asked.target_field, columns=asked.data.columns, skip_bad=asked.data.skip_bad
    )
    spare_models([out], members.models.values())
    spare_inputs([out], audio_paths(checked.examples))
    for warning in checked.summary["warnings"]:
        warn(warning)
    if any(task.target_field in example.row for example in checked.examples):
        for example in checked.examples:
            task.example_reference(example)

    folder = out.with_name(f"{out.stem}_members")
    with sole_writer(out):
        decodes = members.decode(checked.examples, asked, folder)
        vote = vote_files([each["file"] for each in decodes], out, task, [1.0] * len(decodes))
    vote["systems"] = systems = [each | system for each, system in zip(decodes, vote["systems"], strict=True)]
    singles = [system for system in systems if system["speed"] == 1] or systems
    best = min(singles, key=lambda system: system["score"]["value"]) if vote["score"] else None
    cost = {"decodes": len(systems), "seconds": sum(system["seconds"] for system in systems)}
    return vote | {
        "best_single": best,
        "change": best and compare_files(task, best["file"], out),
        "cost": cost | {"single_seconds": (best or singles[0])["seconds"]},
    }
