"""One decoding step for the running rows: computed afresh, or replayed from a CUDA graph."""

from collections.abc import Sequence

import torch
from torch import Tensor

from eartune.models.layers.kv_cache import KVCache, Step
from eartune.models.layers.linear import ROW_MULTIPLE
from eartune.models.speech_lm import SpeechLM

# A graph has one shape, so rows and positions are rounded up to these.
_FEWEST_ROWS, _POSITIONS_IN_SPAN = 32, 128


class Stepper:
    takes_drafts = True

    def __init__(self, model: SpeechLM, cache: KVCache) -> None:
        self._model, self._cache = model, cache

    def step(self, ids: Sequence[int], positions: Sequence[int], slots: Sequence[int], places: Sequence[int]) -> Tensor:
        """The last hidden state of each of `ids`, and perhaps some filler. `places` numbers a slot's tokens from 0."""
        inputs = torch.tensor([ids, positions, slots, places], device=self._model.compute.device)
        if inputs.is_cpu and len(ids) > 2:
            # The last token is done again until the products have their fastest shape.
            inputs = torch.cat([inputs, inputs[:, -1:].expand(-1, -len(ids) % ROW_MULTIPLE)], 1)
        return self._run(inputs, max(slots) + 1, max(positions) + 1, max(places) + 1)

    def _run(self, inputs: Tensor, rows: int, span: int, width: int = 1) -> Tensor:
        ids, positions, slots, places = inputs
        step = Step(self._cache, slots, positions, rows, span, places, width)
        with self._model.compute.autocast():
            return self._model.decode_step(ids, positions, step)


class GraphStepper(Stepper):
    """A step on a GPU is mostly the launching of its kernels, which a replay skips."""

    takes_drafts = False

    def __init__(self, model: SpeechLM, cache: KVCache) -> None:
        super().__init__(model, cache)
        self._graphs: dict[tuple[int, int], tuple[torch.cuda.CUDAGraph, Tensor, Tensor]] = {}
        self._allocations = cache.allocations

    def step(self, ids: Sequence[int], positions: Sequence[int], slots: Sequence[int], places: Sequence[int]) -> Tensor:
        rows = min(self._cache.slots, max(_FEWEST_ROWS, 1 << max(slots).bit_length()))
        span = (max(positions) // _POSITIONS_IN_SPAN + 1) * _POSITIONS_IN_SPAN
        # Idle slots run too, on a token at position 0 that their next prompt overwrites.
        wanted = torch.zeros(4, rows, dtype=torch.long)
        wanted[2] = torch.arange(rows)
        wanted[:2, list(slots)] = torch.tensor([ids, positions])
        if self._allocations != self._cache.allocations or (rows, span) not in self._graphs:
            self._record(wanted.to(self._model.compute.device), rows, span)
        graph, inputs, hidden = self._graphs[rows, span]
        inputs.copy_(wanted)
        graph.replay()
        return hidden[list(slots)]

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
                hidden = self._run(inputs, rows, span)
            finally:
                graph.capture_end()
        self._graphs[rows, span] = graph, inputs, hidden
