"""A model behind OpenAI's HTTP API."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Unpack

from eartune.checkpoint.info import ModelInfo
from eartune.checkpoint.source import locate
from eartune.core.errors import EartuneError, UsageError
from eartune.core.files import StrPath
from eartune.core.progress import say
from eartune.recipe.asking import as_trained, default_request
from eartune.recipe.load import Options, load_recipe, recipe_from_options
from eartune.runs.run import Run

# A transcript is made in pieces. Any other answer needs the whole clip in the model at once.
_MINUTES_IN_PIECES, _MINUTES_WHOLE = 30.0, 2.0


def serve(model: StrPath, *, ready: Callable[[dict[str, Any]], None] | None = None, **options: Any) -> dict[str, Any]:
    """Serve until interrupted, with the options of `serving`. `ready` is given the address once it answers."""
    with serving(model, **options) as server, suppress(KeyboardInterrupt):
        if ready:
            ready(server)
        while True:
            time.sleep(1)
    return server


@contextmanager
def serving(
    model: StrPath,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    base: StrPath | bool = True,
    max_upload_mb: float = 25,
    max_minutes: float | None = None,
    max_requests: int = 64,
    **options: Unpack[Options],
) -> Iterator[dict[str, Any]]:
    """Serve from other threads while the block runs. `base` is a model to compare with, or True for the run's own."""
    if not all(map(find_spec, ("prometheus_client", "python_multipart", "starlette", "uvicorn"))):
        raise EartuneError('the server needs more packages. In the clone, run: pip install ".[serve]"')
    from eartune.server.listening import KEY_VARIABLE, listen, reserve

    if not all(limit is None or 0 < limit < 1e6 for limit in (max_upload_mb, max_minutes, max_requests)):
        raise UsageError("--max-upload-mb, --max-minutes and --max-requests must be above 0 and below a million.")
    key = os.environ.get(KEY_VARIABLE, "").strip()
    with ExitStack() as stack:
        reserved = stack.enter_context(reserve(host, port, has_key=bool(key)))
        folder = locate(model)
        recipe, task = as_trained(recipe_from_options(options), ModelInfo.load(folder))
        if recipe.engine != "builtin":
            raise UsageError(
                "serve runs the built-in engine. For vLLM's own server, use `eartune export --format vllm`."
            )
        default = default_request(recipe, task)

        from eartune.evaluation.predict import Predictor
        from eartune.server.app import build_app
        from eartune.server.limiter import ServerLimits
        from eartune.server.served import BASE, ServedModel

        decoder = Predictor.load(folder, recipe, task).decoder
        minutes = max_minutes or (_MINUTES_IN_PIECES if decoder.limits.split_seconds else _MINUTES_WHOLE)
        limits = ServerLimits(round(max_upload_mb * 1e6), 60 * minutes, max_requests)
        name = _name(model, folder)
        decoders = {"tuned" if base and name == BASE else name: decoder}
        other = _base_of_run(folder) if base is True else locate(base) if base else None
        if other:
            # It is asked the same, but the length cap was measured in the tuned model's tokens.
            same = {key: getattr(recipe, key) for key in ("task", "target_field", "labels", "positive")}
            plain, _ = as_trained(load_recipe(None, same, options.get("settings")), ModelInfo.load(other))
            say("Loading the base as well, to compare with. --no-base saves its memory.")
            decoders[BASE] = Predictor.load(other, plain, task).decoder
        models = [ServedModel(name, task.name, default, each, limits.audio_seconds) for name, each in decoders.items()]
        for served in models:
            stack.enter_context(served.worker.running())
        url = stack.enter_context(listen(build_app(models, limits, key), reserved))
        yield {
            "url": url,
            "models": list(decoders),
            "task": task.name,
            "needs_key": bool(key),
            "limits": {"upload_mb": max_upload_mb, "minutes": minutes, "requests": max_requests},
        }


def _name(model: StrPath, folder: Path) -> str:
    """A Hub name, or the folder's own name, which tells clients nothing of where it is."""
    if not Path(model).expanduser().is_dir():
        return str(model)
    return (folder.parent if Run.of_model(folder) else folder).name


def _base_of_run(folder: Path) -> Path | None:
    reason = "only a run folder names its base."
    run = Run.of_model(folder)
    if run and len(run.bases()) > 1:
        reason = "this run joined an encoder to an LLM, which could not hear before it."
    elif run:
        try:
            return run.base_folders()[0]
        except EartuneError as error:
            reason = str(error)
    say(f"There is no base to compare with: {reason} --base MODEL adds one.")
    return None
