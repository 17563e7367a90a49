"""Decode a sample with each optimization on and off, and report where the hypotheses differ."""

import math
from collections.abc import Iterator, Sequence, Set
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from os.path import commonprefix
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor

from eartune.core.errors import EartuneError
from eartune.core.progress import track
from eartune.core.records import Request
from eartune.decoding.backends.builtin import TorchBackend
from eartune.decoding.decoder import Decoder
from eartune.decoding.drafts import START, as_characters
from eartune.decoding.generation import Generation
from eartune.decoding.search import GreedySearch
from eartune.models.audio_encoder import AudioEncoder
from eartune.models.encoder_cache import EncoderCache
from eartune.models.layers.linear import fast_layers, plain_layers
from eartune.models.scoring import Question
from eartune.models.strict import quiet_transformers

BATCHING, ALL = "packing and batching", "all together"
PREFIX, DRAFTS, CACHE, GRAPHS, LAYERS = "shared prefix", "drafts", "encoder cache", "CUDA graphs", "fast linear layers"
# Two tokens whose logits are this close are tied, and rounding may pick either.
_TIES = {torch.float32: 1e-3, torch.bfloat16: 1.0}
_PIECES_OF_A_ROW = 2
_ADVICE = {CACHE: "Delete eartune's cache folder, or set cache.gigabytes=0.", GRAPHS: "Set cuda_graphs=false."}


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
            self._alone = [AudioEncoder(self._model).encode_clips(each.request.audio) for each in pieces]
            self.native = list(map(self._generate, pieces, self._alone))

    def decode(self, switched_on: Set[str]) -> list[list[int]]:
        """Packed and batched, with these optimizations and no others."""
        encoder = self._cached if CACHE in switched_on else AudioEncoder(self._model)
        backend = TorchBackend(self._model, encoder, self._slots, GreedySearch(drafts=DRAFTS in switched_on))
        pieces = [replace(each, tokens=[], draft=_draft(self.native[n], n)) for n, each in enumerate(self._pieces)]
        with self._only(switched_on):
            if CACHE in switched_on:
                encoder.encode_clips(clip for each in pieces for clip in each.request.audio)
            list(backend.run(pieces))
        return [each.tokens for each in pieces]

    def compare(self, name: str, found: list[list[int]], expected: list[list[int]]) -> dict[str, Any]:
        text, differences = self._model.processor.text, []
        for index, (on, off) in enumerate(zip(found, expected, strict=True)):
            if on != off:
                tie = self._margin(index, on, off) < _TIES[self._model.compute.dtype]
                differences.append(
                    {"id": self._pieces[index].request.id, "with": text(on), "without": text(off), "tie": tie}
                )
        passed = all(each["tie"] for each in differences)
        return {"name": name, "passed": passed, "rate": len(differences) / len(found), "differences": differences}

    def _generate(self, generation: Generation, clips: list[Tensor]) -> list[int]:
        generation = replace(generation, tokens=[])
        with quiet_transformers(), self._model.compute.autocast():
            generation.extend(self._model.native_generate([generation.row], clips, generation.cap)[0])
        return generation.tokens

    def _margin(self, index: int, on: list[int], off: list[int]) -> float:
        """How far apart the model's own forward puts the two choices at which the hypotheses part."""
        model, agreed = self._model, commonprefix([on, off])  # noqa: RUF071 - these are tokens, not paths
        question = Question(self._pieces[index].row, self._alone[index], [[*agreed, model.processor.terminator]])
        with plain_layers(model):
            (score,) = model.score([question], native=True, distributions=True)
        assert score.distributions is not None
        logits = score.distributions[-1]
        first, second = (logits[own[len(agreed) :][:1] or list(model.processor.stop_ids)].max() for own in (on, off))
        return abs(float(first - second))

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
