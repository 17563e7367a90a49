"""Decode a sample with each optimization on and off, and report where the hypotheses differ."""

import math
from collections.abc import Iterator, Sequence, Set
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor

from eartune.checkpoint.layer_names import is_routed_expert
from eartune.core.errors import EartuneError
from eartune.core.progress import track
from eartune.core.records import Request
from eartune.decoding.backends.builtin import TorchBackend
from eartune.decoding.decoder import Decoder
from eartune.decoding.drafts import START, as_characters
from eartune.decoding.generation import Generation
from eartune.decoding.rules import History, model_rules
from eartune.decoding.search import GreedySearch
from eartune.models.audio_encoder import AudioEncoder
from eartune.models.encoder_cache import EncoderCache
from eartune.models.layers.linear import fast_layers, plain_layers
from eartune.models.speech_lm import SpeechLM
from eartune.models.strict import quiet_transformers

BATCHING, ALL = "packing and batching", "all together"
PREFIX, DRAFTS, CACHE, GRAPHS, LAYERS = "shared prefix", "drafts", "encoder cache", "CUDA graphs", "fast linear layers"
_PIECES_OF_A_ROW = 2
# In bfloat16, rounding can route a token to other experts, which moves its logits by any amount.
_REROUTED_SHARE = 0.2
_ADVICE = {
    CACHE: "Set cache.gigabytes=0 and choose a new --out, since what was computed so far may be wrong.",
    GRAPHS: "Set cuda_graphs=false.",
}


def require_exact(
    decoder: Decoder[TorchBackend], requests: Sequence[Request], rows: int = 16, each: bool = True
) -> dict[str, Any]:
    """Check `rows` of the requests. Without `each`, the optimizations are tried singly only if together they fail."""
    backend, model = decoder.backend, decoder.backend.model.eval()
    spread = np.linspace(0, len(requests) - 1, min(rows, len(requests))).round().astype(int)
    pieces = [piece for index in spread for piece in decoder.split(requests[index])[:_PIECES_OF_A_ROW]]
    packs = not model.unpackable
    applies = {PREFIX: packs and model.shares_prefix, DRAFTS: packs, CACHE: True, GRAPHS: model.capturable}
    applies[LAYERS] = bool(fast_layers(model))
    in_use = [name for name in applies if applies[name]]
    with torch.no_grad(), TemporaryDirectory() as scratch:
        cached = backend.encoder
        if not cached.caches:
            cached = AudioEncoder(model, EncoderCache("scratch", math.inf, Path(scratch)))
        sample = _Sample(backend, pieces, cached)
        results = [sample.compare(ALL, sample.decode(set(in_use)), sample.native)]
        if each or not results[0]["passed"]:
            batched, names = sample.decode(set()), track(in_use, "Verifying optimizations", len(in_use))
            singly = [sample.compare(name, sample.decode({name}), batched) for name in names]
            results = [sample.compare(BATCHING, batched, sample.native), *singly, *results]
    if failed := next((result for result in results if not result["passed"]), None):
        first = next(difference for difference in failed["differences"] if not difference["tie"])
        advice = _ADVICE.get(failed["name"], "This is a fault in eartune: upgrade it, and report it if it stays.")
        raise EartuneError(
            f"an optimization that should be exact changes what this model writes: {failed['name']}. Row "
            f"{first['id']} gives {first['with']!r} with it and {first['without']!r} without. {advice}"
        )
    return {
        "rows": len(spread),
        "hypotheses": len(pieces),
        "precision": model.compute.precision,
        "passed": True,
        "summary": _summarize(results, len(pieces), model.compute.precision),
        "optimizations": results,
        "not_in_use": [name for name in applies if name not in in_use],
    }


def is_rounding(model: SpeechLM, written: Generation) -> bool:
    """Whether rounding explains every token in which an answer departs from the model's own forward."""
    gaps = shortfalls(model, written)
    routes = model.compute.dtype != torch.float32 and any(map(is_routed_expert, model.llm.state_dict()))
    return int(np.count_nonzero(~(gaps <= 1))) <= (math.ceil(_REROUTED_SHARE * len(gaps)) if routes else 0)


@torch.no_grad()
def shortfalls(model: SpeechLM, written: Generation) -> np.ndarray:
    """For each token of an answer, and for its end: how far the model's own forward puts it below its own choice.

    Up to 1 is a tie. Each is judged after the answer's own tokens, so a tie early on hides nothing that comes later.
    """
    row, tokens = written.row, [*written.tokens, model.processor.terminator]
    with plain_layers(model), model.compute.autocast():
        clips = AudioEncoder(model).encode_clips(written.request.audio)
        logits = model.native_logits([replace(row, target=tokens)], clips)[0, len(row.prompt) - 1 :].float()
    margins = _tie_margins(logits, model.compute.dtype)
    for rule in model_rules(model):
        logits = rule(logits, [History(row, tokens[:place]) for place in range(len(tokens))])
    chosen = logits[range(len(tokens)), tokens]
    chosen[-1] = logits[-1, list(written.stop_ids)].max()
    gaps = ((logits.amax(-1) - chosen) / margins).cpu().numpy()
    return gaps if written.finish_reason == "stop" else gaps[:-1]


def _tie_margins(logits: Tensor, dtype: torch.dtype) -> Tensor | float:
    """At each step, how many nats apart two tokens may be for rounding to pick either."""
    if dtype == torch.float32:
        return 1e-3
    best = logits.amax(-1)
    # With real weights, rounding reached 2.4% of the best logit's lead and 0.5 nats (benchmarks/rounding.py).
    measured = (0.06 * (best - logits.mean(-1))).clamp(max=1.2)
    # GPT-2's logits lie near -100, where neighbouring numbers are half a nat apart.
    return torch.maximum(measured, 3 * torch.finfo(dtype).eps * best.abs())


def _summarize(results: Sequence[dict[str, Any]], count: int, precision: str) -> str:
    changed = [f"{each['name']} changed {len(each['differences'])}" for each in results if each["differences"]]
    if not changed:
        return f"No optimization changed any of {count} hypotheses, and they equal those of the model's own generate."
    return f"Of {count} hypotheses, {', '.join(changed)}. Each was a tie between two tokens in {precision}."


class _Sample:
    """`native` is what the model's own `generate` writes for one row at a time, with no optimization."""

    def __init__(self, backend: TorchBackend, pieces: Sequence[Generation], cached: AudioEncoder) -> None:
        self._model, self._pieces, self._cached = backend.model, pieces, cached
        # One slot short, so that a slot is used twice.
        self._slots = min(
            backend.rows_for(max(len(each.row.prompt) + each.cap for each in pieces)), max(2, len(pieces) - 1)
        )
        with plain_layers(self._model):
            self.native = list(map(self._generate, pieces))

    def decode(self, switched_on: Set[str]) -> list[Generation]:
        """Packed and batched, with these optimizations and no others."""
        encoder = self._cached if CACHE in switched_on else AudioEncoder(self._model)
        backend = TorchBackend(self._model, encoder, self._slots, GreedySearch(drafts=DRAFTS in switched_on))
        pieces = [
            replace(each, tokens=[], draft=_draft(self.native[n].tokens, n)) for n, each in enumerate(self._pieces)
        ]
        with self._only(switched_on):
            if CACHE in switched_on:
                encoder.encode_clips(clip for each in pieces for clip in each.request.audio)
            list(backend.run(pieces))
        return pieces

    def compare(self, name: str, found: list[Generation], expected: list[Generation]) -> dict[str, Any]:
        text, differences = self._model.processor.text, []
        for on, off in zip(found, expected, strict=True):
            if on.tokens != off.tokens:
                tie = is_rounding(self._model, on)
                differences.append(
                    {"id": on.request.id, "with": text(on.tokens), "without": text(off.tokens), "tie": tie}
                )
        passed = all(each["tie"] for each in differences)
        return {"name": name, "passed": passed, "rate": len(differences) / len(found), "differences": differences}

    def _generate(self, generation: Generation) -> Generation:
        generation = replace(generation, tokens=[])
        clips = AudioEncoder(self._model).encode_clips(generation.request.audio)
        with quiet_transformers(), self._model.compute.autocast():
            generation.extend(self._model.native_generate([generation.row], clips, generation.cap)[0])
        return generation

    @contextmanager
    def _only(self, switched_on: Set[str]) -> Iterator[None]:
        model = self._model
        with ExitStack() as undo:
            for name, switch in ((PREFIX, "shares_prefix"), (GRAPHS, "capturable")):
                undo.callback(setattr, model, switch, getattr(model, switch))
                setattr(model, switch, name in switched_on)
            if LAYERS not in switched_on:
                undo.enter_context(plain_layers(model))
            yield


def _draft(tokens: list[int], number: int) -> str:
    """Every other one has a wrong token, which the search must refuse and then recover from."""
    cut = len(tokens) // 3
    return START + as_characters(tokens if number % 2 else [*tokens[:cut], 0, *tokens[cut + 1 :]])
