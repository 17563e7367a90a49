"""Which tokens an answer gets. A search holds no tensors, and does not know how a step is computed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from eartune.decoding.drafts import propose
from eartune.decoding.generation import Generation


class Search(Protocol):
    name: str

    def propose(self, generation: Generation, most: int) -> list[int]:
        """Up to `most` tokens that may come next, for the model to check in the same pass."""
        ...

    def accept(self, generation: Generation, proposed: Sequence[int], best: Sequence[int]) -> None:
        """`best` has the likeliest token in the place of each proposed one, and after the last."""
        ...


@dataclass
class GreedySearch:
    """With `drafts`, it proposes tokens from an earlier answer and from the answer's own repetitions."""

    drafts: bool = True
    name: str = "greedy"

    def propose(self, generation: Generation, most: int) -> list[int]:
        most = min(most, generation.cap - len(generation.tokens) - 1)
        return propose(generation.tokens, generation.draft, most) if self.drafts and most > 0 else []

    def accept(self, generation: Generation, proposed: Sequence[int], best: Sequence[int]) -> None:
        for token, expected in zip(best, [*proposed, None], strict=True):
            generation.append(token)
            if generation.finish_reason or token != expected:
                break
