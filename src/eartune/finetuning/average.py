"""One model from the mean of a finished run's checkpoints."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from eartune.checkpoint.info import ModelInfo
from eartune.core.errors import EartuneError
from eartune.core.files import atomic
from eartune.data.lineage import copy_lineage
from eartune.data.read import read_examples
from eartune.evaluation.held_out import for_guard
from eartune.evaluation.predict import Predictor
from eartune.models.adapt.adapter import write_adapter
from eartune.models.adapt.averaging import blend
from eartune.models.adapt.parts import adapt
from eartune.models.loading import load_model, open_bases
from eartune.models.tensor_file import save_tensors
from eartune.recipe.asking import as_trained
from eartune.results.compare import compare_rows
from eartune.results.store import load_predictions
from eartune.runs.averaging import BASE_STEP, Weights, step_name
from eartune.runs.moved import relocated
from eartune.runs.run import Run


def write_mean(run: Run, weights: Weights, out: Path) -> None:
    """By way of an adapter, which knows how to put a run's tensors onto any family's base."""
    # Merging needs no accelerator, and the model may not fit one whole.
    recipe = run.recipe().replace({"device": "cpu", "llm.quantize": False})
    files = {run.checkpoint(step_name(step)): weight for step, weight in weights.items() if step != BASE_STEP}
    bases = run.base_folders()
    with atomic(out) as scratch, TemporaryDirectory(dir=scratch.parent) as temporary:
        work = Path(temporary)
        if BASE_STEP in weights:
            adapt(base := open_bases(bases, recipe), recipe)
            base.save_checkpoint(work / "base.safetensors")
            files[work / "base.safetensors"] = weights[BASE_STEP]
            base.release()
        save_tensors(dict(blend(files)), work / "mean.safetensors")
        write_adapter(work / "mean.safetensors", run.model, run.bases(), recipe, work / "adapter")
        model = load_model(work / "adapter", recipe.for_loading())
        model.export(scratch)
        model.info.save(scratch)
        copy_lineage(run.model, scratch)
        model.release()


def compare_with_run(run: Run, folder: Path) -> dict[str, Any]:
    """On the run's dev and guard. Its predictions are also its rows, so the data need not be named again."""
    files = {split: run.predictions_file(split, "tuned") for split in ("dev", "guard")}
    files = {split: file for split, file in files.items() if split == "dev" or file.is_file()}
    recipe, task = as_trained(run.recipe(), ModelInfo.load(folder))
    comparisons = {}
    try:
        predictor = Predictor(load_model(folder, recipe), recipe, task)
        for split, file in files.items():
            examples = [relocated(run, example) for example in read_examples(file)]
            asked = for_guard(predictor, examples, swept=bool(run.sweep())) if split == "guard" else predictor
            rows = asked.predict(examples, f"Decoding {split}")
            comparisons[split] = compare_rows(asked.task, load_predictions(file), rows)
    except EartuneError as error:
        return {"warnings": [f"The model was written but not scored, so use `eartune eval`. {error}"]}
    return comparisons
