"""One decoding step for the running rows: computed afresh, or replayed from a CUDA graph."""

from collections.abc import Sequence

import torch
from torch import Tensor

from eartune.models.kv_cache import KVCache, Step
from eartune.models.speech_lm import SpeechLM

# A graph has one shape, so rows and positions are rounded up to these.
_FEWEST_ROWS, _POSITIONS_IN_SPAN = 32, 128


def choose(model: SpeechLM, hidden: Tensor, positions: Tensor) -> Tensor:
    return model.constrain(model.logits(hidden), positions).argmax(-1)


class Stepper:
    def __init__(self, model: SpeechLM, cache: KVCache) -> None:
        self._model, self._cache = model, cache

    def next_tokens(self, ids: Sequence[int], positions: Sequence[int], slots: Sequence[int]) -> list[int]:
        inputs = torch.tensor([ids, positions, slots], device=self._model.compute.device)
        return self._run(inputs, max(slots) + 1, max(positions) + 1).tolist()

    def _run(self, inputs: Tensor, rows: int, span: int) -> Tensor:
        ids, positions, slots = inputs
        with self._model.compute.autocast():
            hidden = self._model.advance(ids, positions, Step(self._cache, slots, positions, rows, span))
            return choose(self._model, hidden, positions)


class GraphStepper(Stepper):
    """A step on a GPU is mostly the launching of its kernels, which a replay skips."""

    def __init__(self, model: SpeechLM, cache: KVCache) -> None:
        super().__init__(model, cache)
        self._graphs: dict[tuple[int, int], tuple[torch.cuda.CUDAGraph, Tensor, Tensor]] = {}
        self._allocations = cache.allocations

    def next_tokens(self, ids: Sequence[int], positions: Sequence[int], slots: Sequence[int]) -> list[int]:
        rows = min(self._cache.slots, max(_FEWEST_ROWS, 1 << max(slots).bit_length()))
        span = (max(positions) // _POSITIONS_IN_SPAN + 1) * _POSITIONS_IN_SPAN
        # Idle slots run too, on a token at position 0 that their next prompt overwrites.
        wanted = torch.stack([torch.zeros(rows, dtype=torch.long)] * 2 + [torch.arange(rows)])
        wanted[:2, slots] = torch.tensor([ids, positions])
        if self._allocations != self._cache.allocations or (rows, span) not in self._graphs:
            self._record(wanted.to(self._model.compute.device), rows, span)
        graph, inputs, tokens = self._graphs[rows, span]
        inputs.copy_(wanted)
        graph.replay()
        return tokens.cpu()[slots].tolist()

    def _record(self, inputs: Tensor, rows: int, span: int) -> None:
        # This lets the cache grow now. Doing a step twice writes the same keys twice.
        self._run(inputs, rows, span)
        if self._allocations != self._cache.allocations:
            self._graphs, self._allocations = {}, self._cache.allocations
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(inputs.device)
        stream.wait_stream(torch.cuda.current_stream(inputs.device))
        # Not `torch.cuda.graph`, which empties the allocator's cache each time. Loader threads may go on meanwhile.
        with torch.cuda.stream(stream):
            pool = next((other.pool() for other, _, _ in self._graphs.values()), None)
            graph.capture_begin(pool=pool, capture_error_mode="thread_local")
            try:
                tokens = self._run(inputs, rows, span)
            finally:
                graph.capture_end()
        self._graphs[rows, span] = graph, inputs, tokens
