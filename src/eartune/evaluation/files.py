"""Decodes a data set into a predictions file. Torch is imported only if there is something to decode."""

from pathlib import Path
from typing import Any, NotRequired, cast

from eartune.checkpoint.info import ModelInfo
from eartune.checkpoint.source import model_fingerprint, spare_models
from eartune.core.errors import UsageError
from eartune.core.files import StrPath
from eartune.core.fingerprint import data_fingerprint, fingerprint
from eartune.core.outputs import sole_writer, spare_inputs
from eartune.core.progress import say, warn
from eartune.core.stored import v1_eval_fingerprints
from eartune.data.lineage import Lineage
from eartune.data.write import audio_paths, claim_manifest
from eartune.evaluation.engine import identify_engine
from eartune.recipe.asking import as_trained, fit_to_data, request_for
from eartune.recipe.schema import Recipe, without_speed
from eartune.results.score import score_rows
from eartune.results.store import PredictionStore
from eartune.results.types import Score
from eartune.runs.splits import load_labelled


class Evaluation(Score):
    skipped_rows: int
    marker_rows: int
    trained_rows: int
    predictions: str
    prompt: str | None
    decoder: NotRequired[dict[str, Any]]
    verification: NotRequired[dict[str, Any]]


def evaluate(
    folder: Path, data: StrPath, out: Path, recipe: Recipe, overwrite: bool = False, verify: bool = False
) -> Evaluation:
    recipe, task = as_trained(recipe, ModelInfo.load(folder))
    # Whether a file that is there may be replaced is for the store to say.
    claim_manifest(out, True, data)
    spare_models([out], [folder])
    checked = load_labelled(data, recipe, task)
    spare_inputs([out], audio_paths(checked.examples))
    recipe, task = fit_to_data(recipe, task, checked.examples)
    extras: dict[str, Any] = {"decoder": vllm} if (vllm := identify_engine(recipe, task)) else {}
    made_from = model_fingerprint(folder), data_fingerprint(checked.examples)
    earlier = v1_eval_fingerprints(*made_from, recipe.changed(), vllm)
    store = PredictionStore(out, fingerprint(*made_from, prediction_settings(recipe), vllm), earlier, overwrite)
    with sole_writer(out):
        if (rows := store.finished()) is None or verify:
            from eartune.evaluation.predict import Predictor

            predictor = Predictor.load(folder, recipe, task)
            if verify and (vllm or predictor.probe):
                raise UsageError("--verify checks the built-in engine's decoding. For a server, use `eartune verify`.")
            if verify:
                extras["verification"] = predictor.verify([request_for(row, recipe) for row in checked.examples])
                say(extras["verification"]["summary"])
            if rows is None:
                rows = predictor.predict(checked.examples, "Decoding", store)
                extras |= {"decoder": predictor.decoder.settings} if vllm else {}
    left_out = {name: checked.summary[name] for name in ("skipped_rows", "marker_rows")}
    if trained := sum(Lineage.load(folder).trained_on(checked.examples)):
        warn(f"The model trained on the audio of {trained:,} of these {len(rows):,} rows, so the score flatters it.")
    extras["trained_rows"] = trained
    return cast(
        Evaluation, {**score_rows(task, rows), **left_out, "predictions": str(out), "prompt": recipe.prompt, **extras}
    )


def prediction_settings(recipe: Recipe) -> dict[str, Any]:
    """Those that change only the score or the speed are left out, so that other commands reuse the predictions."""
    return {
        name: value for name, value in without_speed(recipe.changed()).items() if name not in ("metric", "normalizer")
    }
