"""A vLLM server for a loaded model: which weights to serve it, and how."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from eartune.decoding.backends.builtin import TorchBackend
from eartune.decoding.backends.remote import ServerBackend, usual_route
from eartune.decoding.backends.server import scratch_folder
from eartune.decoding.backends.vllm import connect
from eartune.exporters.ultravox.vllm_files import write_llm_alone, write_ultravox
from eartune.exporters.vllm import VllmExporter
from eartune.models.adapt.merge import changes
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.schema import Recipe


@contextmanager
def on_vllm(local: TorchBackend, recipe: Recipe) -> Iterator[ServerBackend]:
    """Without a URL, a server is started on the weights that the model has now."""
    route = usual_route(local.model, recipe)
    if recipe.vllm.url:
        yield ServerBackend(local, connect(recipe), recipe)
        return
    with scratch_folder() as scratch:
        folder = _weights_for(local.model, route, scratch)
        with VllmExporter().serve(folder, recipe, scratch, route) as server:
            yield ServerBackend(local, server, recipe.replace({"vllm.route": route}))


def _weights_for(model: SpeechLM, route: str, scratch: Path) -> Path:
    if route == "embeddings" and not model.spec.part_folders:
        write_llm_alone(model, scratch / "llm")
        return scratch / "llm"
    merged = model.sources[0]
    if len(model.sources) > 1 or changes(model):
        model.export(merged := scratch / "merged")
        model.info.save(merged)
    if not model.spec.part_folders:
        return merged
    if route == "embeddings":
        return merged / "llm"
    write_ultravox(merged, scratch / "ultravox")
    return scratch / "ultravox"
