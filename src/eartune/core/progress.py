"""Messages and progress bars. They go to stderr, which leaves stdout to results."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

T = TypeVar("T")

_SECONDS_BETWEEN_LOG_LINES = 30


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress(label: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar. In a log file the bar becomes an occasional line."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(label, total=total, completed=done)
            yield lambda count: bar.advance(task, count)
        return
    started = logged = time.monotonic()
    done_before = done

    def advance(count: int) -> None:
        nonlocal done, logged
        done += count
        now = time.monotonic()
        if now - logged >= _SECONDS_BETWEEN_LOG_LINES and done > done_before:
            logged = now
            left = (now - started) * (total - done) / (done - done_before)
            say(f"{label}: {done}/{total}, about {timedelta(seconds=round(left))} left")

    yield advance


def track(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    with progress(label, total) as advance:
        for item in items:
            yield item
            advance(1)
