"""Continuous batching: a row that finishes frees its slot for the next one."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from eartune.decoding.backends.stepper import GraphStepper, Stepper
from eartune.decoding.generation import Generation
from eartune.decoding.rules import History, LogitRule
from eartune.decoding.search import Search
from eartune.models.layers.kv_cache import KVCache, Prefill
from eartune.models.pack import build_pack
from eartune.models.speech_lm import SpeechLM

# Attention in a step gives every row as many places as the widest. Rows times places stay within this.
_PLACES_IN_STEP = 256
# How many tokens of a draft are read with its prompt: at first, and at the least.
_FIRST_LOOKAHEAD, _LEAST_LOOKAHEAD = 32, 4
_LOGITS_AT_ONCE = 256


class Batcher:
    def __init__(self, model: SpeechLM, slots: int, search: Search, rules: Sequence[LogitRule]) -> None:
        self._model, self._cache, self._search, self._rules = model, KVCache(slots), search, rules
        self._stepper = (GraphStepper if model.capturable else Stepper)(model, self._cache)
        self._lookahead = _FIRST_LOOKAHEAD
        # The lowest free slot is used first, which keeps the live part of the cache short.
        self._free = list(range(slots))
        self.running: dict[int, Generation] = {}

    @property
    def free_slots(self) -> int:
        return len(self._free)

    @torch.inference_mode()
    def admit(self, generations: Sequence[Generation], clips: Sequence[Tensor]) -> list[Generation]:
        """Read the prompts, and the openings of their drafts, as one pack. Some generations may finish at once."""
        model = self._model
        slots = [heapq.heappop(self._free) for _ in generations]
        self.running.update(zip(slots, generations, strict=True))
        proposed = {slot: self._search.propose(self.running[slot], self._lookahead) for slot in slots}
        rows = [replace(self.running[slot].row, target=[*proposed[slot], model.processor.terminator]) for slot in slots]
        pack = build_pack(rows, model.shares_prefix, model.compute.device).rounded_up()
        answers = [place[len(row.prompt) - 1 :] for row, place in zip(rows, pack.places, strict=True)]
        with model.compute.autocast():
            hidden = model.forward_packed(pack, clips, Prefill(self._cache, pack, slots))
        self._advance(proposed, hidden[torch.as_tensor(np.concatenate(answers), device=hidden.device)])
        # What follows a wrong token is wasted work, so drafts that go wrong early are read less far.
        if kept := [len(each.tokens) for each, slot in zip(generations, slots, strict=True) if proposed[slot]]:
            self._lookahead = max(_LEAST_LOOKAHEAD, 2 * sum(kept) // len(kept))
        return list(generations)

    @torch.inference_mode()
    def step(self) -> list[Generation]:
        """Add a token to every running generation, and one more for each right draft token. Returns them all."""
        if max(self.running) >= 2 * len(self.running):
            self._compact()
        generations = list(self.running.values())
        most = _PLACES_IN_STEP // (max(self.running) + 1) - 1 if self._stepper.takes_drafts else 0
        proposed = {slot: self._search.propose(each, most) for slot, each in self.running.items()}
        tokens = [
            (token, len(each.row.prompt) + len(each.tokens) - 1 + place, slot, place)
            for slot, each in self.running.items()
            for place, token in enumerate([each.tokens[-1], *proposed[slot]])
        ]
        self._advance(proposed, self._stepper.step(*zip(*tokens, strict=True)))
        return generations

    def drop_cancelled(self) -> None:
        for slot in [slot for slot, generation in self.running.items() if generation.cancelled]:
            self._release(slot)

    def _advance(self, proposed: Mapping[int, list[int]], hidden: Tensor) -> None:
        """The keys of a wrong draft token stay in the cache, unseen until they are overwritten."""
        histories = [
            History(self.running[slot].row, self.running[slot].tokens + own[:count])
            for slot, own in proposed.items()
            for count in range(len(own) + 1)
        ]
        best = iter(self._best_tokens(hidden, histories))
        for slot, own in proposed.items():
            self._search.accept(self.running[slot], own, list(islice(best, len(own) + 1)))
            if self.running[slot].finish_reason:
                self._release(slot)

    def _best_tokens(self, hidden: Tensor, histories: Sequence[History]) -> list[int]:
        best = []
        for start in range(0, len(histories), _LOGITS_AT_ONCE):
            own = histories[start : start + _LOGITS_AT_ONCE]
            with self._model.compute.autocast():
                logits = self._model.logits(hidden[start : start + _LOGITS_AT_ONCE])[: len(own)]
            for rule in self._rules:
                logits = rule(logits, own)
            best.append(logits.max(-1).indices)
        return torch.cat(best).tolist()

    def _release(self, slot: int) -> None:
        heapq.heappush(self._free, slot)
        del self.running[slot]

    def _compact(self) -> None:
        """Attention reads every slot up to the highest in use, so stragglers move down."""
        count = len(self.running)
        sources, targets = [slot for slot in self.running if slot >= count], [s for s in self._free if s < count]
        self._cache.move(sources, targets)
        self.running.update({target: self.running.pop(source) for source, target in zip(sources, targets, strict=True)})
        self._free = list(range(count, self._cache.slots))
