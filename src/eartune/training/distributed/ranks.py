"""The processes of one job, and what they say to each other. With one process, every call returns at once."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, nn
from torch import distributed as dist

from eartune.core.errors import EartuneError

# A process waits this long for the first one's own work, such as checking the data. A dead one is noticed at once.
_TIMEOUT = timedelta(days=7)
_BUCKET_ELEMENTS = 1 << 26


class LostRankError(EartuneError):
    """The cause lies in another process."""


class Ranks:
    """Rank 0 is the main process, which alone writes the run folder. Messages go over the CPU."""

    def __init__(self, sharded: bool = False) -> None:
        self.rank, self.size, self.sharded = 0, 1, sharded
        self._messages: Any = None

    @classmethod
    @contextmanager
    def init_process_group(cls, device: torch.device, sharded: bool, **where: Any) -> Iterator["Ranks"]:
        """`where` is for `init_process_group`, which otherwise reads the launcher's environment."""
        ranks = cls(sharded)
        with failures_explained():
            dist.init_process_group("nccl" if device.type == "cuda" else "gloo", **where)
        try:
            with failures_explained():
                ranks._messages = dist.new_group(backend="gloo", timeout=_TIMEOUT)
            ranks.rank, ranks.size = dist.get_rank(), dist.get_world_size()
            yield ranks
        finally:
            # The last reference closes the connections, which is how the others learn that this one has left.
            ranks._messages = None
            dist.destroy_process_group()

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def share[T](self, items: Sequence[T]) -> Sequence[T]:
        return items[self.rank :: self.size]

    def broadcast(self, value: Any = None) -> Any:
        box = [value]
        if self.size > 1:
            with failures_explained():
                dist.broadcast_object_list(box, 0, self._messages)
        return box[0]

    def all_gather[T](self, value: T) -> list[T]:
        values = [value] * self.size
        if self.size > 1:
            with failures_explained():
                dist.all_gather_object(values, value, self._messages)
        return values

    @torch.no_grad()
    def broadcast_tensors(self, tensors: Iterable[Tensor]) -> None:
        if self.size > 1:
            # The devices' link has a short timeout, so the waiting is done here.
            self.all_gather(None)
            with failures_explained():
                for tensor in tensors:
                    dist.broadcast(tensor.detach(), 0)

    def sum_gradients(self, parameters: Sequence[nn.Parameter]) -> None:
        if self.size == 1:
            return
        # A weight that no rank used keeps no gradient, so that the optimizer leaves it alone as in one process.
        used = self.all_gather([parameter.grad is not None for parameter in parameters])
        chosen = [parameter for parameter, *by_rank in zip(parameters, *used, strict=True) if any(by_rank)]
        for bucket in _buckets(chosen):
            flat = torch.cat(
                [(torch.zeros_like(each) if each.grad is None else each.grad).flatten() for each in bucket]
            )
            with failures_explained():
                dist.all_reduce(flat)
            for each, gradient in zip(bucket, flat.split([each.numel() for each in bucket]), strict=True):
                each.grad = gradient.view_as(each)


@contextmanager
def failures_explained() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        # Gloo reports a lost connection as a plain RuntimeError.
        if not isinstance(error, dist.DistError) and "gloo" not in str(error).lower():
            raise
        raise LostRankError(
            "another process of this job has stopped or cannot be reached, so this one stops too. Its own output has "
            f"the cause. Repeat the command to resume. ({str(error).splitlines()[0].rpartition('] ')[2][:120]})"
        ) from None


def _buckets(parameters: Sequence[nn.Parameter]) -> Iterator[list[nn.Parameter]]:
    bucket: list[nn.Parameter] = []
    elements = 0
    for parameter in parameters:
        bucket.append(parameter)
        if (elements := elements + parameter.numel()) >= _BUCKET_ELEMENTS or parameter is parameters[-1]:
            yield bucket
            bucket, elements = [], 0
