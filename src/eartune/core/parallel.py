"""Work in threads, a bounded distance ahead of its consumer."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def prefetch[T, R](work: Callable[[T], R], items: Iterable[T], ahead: int = 16) -> Iterator[R]:
    """`map` in order. At most `ahead` results wait in memory, however many items there are."""
    pool = ThreadPoolExecutor(min(ahead, os.cpu_count() or 1))
    waiting: deque[Future[R]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
