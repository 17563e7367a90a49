"""The built-in back end: torch, in this process."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from eartune.core.errors import EartuneError
from eartune.core.parallel import prefetch
from eartune.decoding.backends.batcher import Batcher
from eartune.decoding.generation import Generation
from eartune.decoding.rules import LogitRule, model_rules
from eartune.decoding.search import GreedySearch, Search
from eartune.models.audio_encoder import AudioEncoder, EncoderInput
from eartune.models.speech_lm import SpeechLM

_PADDED_ROWS = 16

Ready = tuple[Generation, list[EncoderInput]]
# Gives the next generation, or None if there is none now. It is told whether the back end is idle: then it may wait
# for one, and None ends the decoding.
Feed = Callable[[bool], Ready | None]


class TorchBackend:
    """A model that cannot be packed runs its own greedy `generate`, which takes no other search or rules."""

    def __init__(
        self,
        model: SpeechLM,
        encoder: AudioEncoder | None = None,
        rows: int | None = None,
        search: Search | None = None,
        rules: Sequence[LogitRule] = (),
    ) -> None:
        if model.unpackable and (rules or (search and search.name != GreedySearch.name)):
            raise EartuneError(f"this model decodes only greedily, with no added rules: {model.unpackable}.")
        self.model, self.encoder = model, encoder or AudioEncoder(model)
        self._search, self._rules = search or GreedySearch(), [*rules, *model_rules(model)]
        on_cpu = model.compute.device.type == "cpu"
        self._rows = rows or (_PADDED_ROWS if model.unpackable else 64 if on_cpu else 256)
        self._prefill_tokens = 1024 if on_cpu else 16384

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "engine": "builtin",
            "search": self._search.name,
            "batching": "padded" if self.model.unpackable else "continuous",
            "precision": self.model.compute.precision,
        }

    def run(self, generations: Sequence[Generation]) -> Iterator[Generation]:
        """The longest start first, so that none runs on alone at the end."""
        ordered = sorted(generations, key=lambda each: -sum(each.row.samples))
        rows = min(len(ordered), self.rows_for(max(len(each.row.prompt) + each.cap for each in ordered)))
        queue = prefetch(lambda each: (each, list(map(self.encoder.fetch, each.request.audio))), ordered, ahead=rows)
        return (each for each in self.stream(lambda _idle: next(queue, None), rows) if each.finish_reason)

    def stream(self, feed: Feed, rows: int) -> Iterator[Generation]:
        """Decode up to `rows` generations at once, and yield one each time that it grows or finishes."""
        self.model.eval()
        return self._run_padded(feed, rows) if self.model.unpackable else self._run_continuous(feed, rows)

    def rows_for(self, positions: int) -> int:
        """How many generations to decode at once, if prompt and answer take this many positions."""
        config, compute = self.model.llm.config.get_text_config(), self.model.compute
        # As if no heads shared their keys, which errs on the safe side.
        position_bytes = 2 * config.num_hidden_layers * config.hidden_size * compute.dtype.itemsize
        row_bytes = (positions + self.model.extra_positions) * position_bytes
        return min(self._rows, max(1, compute.free_bytes() // (2 * row_bytes)))

    def _run_continuous(self, feed: Feed, rows: int) -> Iterator[Generation]:
        batcher = Batcher(self.model, rows, self._search, self._rules)
        while True:
            batcher.drop_cancelled()
            # Prompts are read several at a time: one alone would cost as much as a whole step.
            room = batcher.free_slots if batcher.free_slots > rows // 8 else 0
            if batch := self._take(feed, room, self._prefill_tokens, idle=not batcher.running):
                yield from batcher.admit([generation for generation, _ in batch], self._encode(batch))
            elif batcher.running:
                yield from batcher.step()
            else:
                return

    def _run_padded(self, feed: Feed, rows: int) -> Iterator[Generation]:
        while batch := self._take(feed, rows, math.inf, idle=True):
            generations, clips = [generation for generation, _ in batch], self._encode(batch)
            cap = max(each.cap for each in generations)
            with torch.inference_mode(), self.model.compute.autocast():
                answers = self.model.native_generate([each.row for each in generations], clips, cap)
            for generation, tokens in zip(generations, answers, strict=True):
                generation.extend(tokens)
            yield from generations

    def _take(self, feed: Feed, rows: int, tokens: float, idle: bool) -> list[Ready]:
        batch: list[Ready] = []
        while len(batch) < rows and tokens > 0 and (ready := feed(idle and not batch)):
            if not (each := ready[0]).cancelled:
                batch.append(ready)
                drafted = min(len(each.draft), each.cap)
                tokens -= self.model.processor.cost(each.row) + drafted + self.model.extra_positions // 8
        return batch

    @torch.no_grad()
    def _encode(self, batch: Sequence[Ready]) -> list[torch.Tensor]:
        return self.encoder.encode([clip for _, fetched in batch for clip in fetched])
