"""Whether a runtime answers as the model that was tuned, and not as its base."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Unpack

from eartune.checkpoint.adapter_layout import is_adapter, read_adapter
from eartune.checkpoint.info import ModelInfo
from eartune.checkpoint.source import locate
from eartune.core.errors import EartuneError, UsageError
from eartune.core.files import StrPath
from eartune.data.blend import seeded
from eartune.decoding.backends.server import Server, find_server, scratch_folder
from eartune.exporters.registry import EXPORTERS
from eartune.recipe.asking import as_trained, fit_to_data
from eartune.recipe.load import Options, recipe_from_options
from eartune.recipe.schema import Recipe
from eartune.runs.run import Run
from eartune.runs.splits import load_labelled


def verify(
    model: StrPath,
    target: StrPath,
    data: StrPath,
    *,
    base: StrPath | None = None,
    rows: int = 200,
    min_agreement: float = 98.0,
    api_key_env: str | None = None,
    **options: Unpack[Options],
) -> dict[str, Any]:
    """Decode up to `rows` clips here and on `target`: a server's URL, or an export, whose runtime is then started.

    The "verdict" is "same", "different", "base" or "inconclusive", and "passed" is true for the first alone.
    """
    if rows < 1 or not 0 <= min_agreement <= 100:
        raise UsageError("--rows takes a number from 1, and --min-agreement a percentage from 0 to 100.")
    recipe = recipe_from_options(options, api_key_env=api_key_env)
    recipe, scorer = as_trained(recipe, ModelInfo.load(folder := locate(model)))
    start, given_base = _find_target(str(target), recipe), [locate(base)] if base else []
    everything = load_labelled(data, recipe, scorer).examples
    recipe, scorer = fit_to_data(recipe, scorer, everything)
    examples = [everything[index] for index in seeded(0).permutation(len(everything))[:rows]]

    from eartune.evaluation.predict import Predictor
    from eartune.evaluation.verification import verify_server
    from eartune.models.loading import load_model

    tuned = Predictor(load_model(folder, recipe), recipe, scorer, builtin=True)
    with scratch_folder() as scratch:
        return verify_server(tuned, start(scratch), examples, lambda: given_base or _bases_of(folder), min_agreement)


def _find_target(target: str, recipe: Recipe) -> Callable[[Path], AbstractContextManager[Server]]:
    """Before the model loads, so that a wrong target fails at once."""
    if "://" in target:
        server = find_server(target, recipe.speed.vllm_api_key_env, recipe.vllm.served_name)
        return lambda scratch: nullcontext(server)
    folder = Path(target).expanduser().resolve()
    if not (exporter := next((each for each in EXPORTERS.values() if each.can_serve(folder, recipe)), None)):
        raise EartuneError(
            "this is not an export that vLLM or llama.cpp loads. Give one made with --format vllm, gguf or "
            "transformers, or a URL such as http://localhost:8000/v1.",
            target,
        )
    return lambda scratch: exporter.serve(folder, recipe, scratch)


def _bases_of(folder: Path) -> list[Path]:
    run = Run.of_model(folder)
    bases = read_adapter(folder).bases if is_adapter(folder) else run.bases() if run else []
    return [base.find(folder) for base in bases]
