"""Messages and progress bars. They go to stderr, which leaves stdout to results."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import TypeVar

T = TypeVar("T")

_SECONDS_BETWEEN_LOG_LINES = 30


@cache
def logger() -> logging.Logger:
    """The logger "eartune". A program may give it another level or other handlers."""
    own = logging.getLogger("eartune")
    own.setLevel(own.level or logging.INFO)
    if not own.handlers:
        own.addHandler(_Stderr())
        own.propagate = False
    return own


class _Stderr(logging.Handler):
    """Looks the stream up for each message, since a progress bar replaces it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def say(message: str) -> None:
    logger().info(message)


def warn(message: str) -> None:
    logger().warning(f"Warning: {message}")


@contextmanager
def each_warning_once() -> Iterator[None]:
    """For work that loads a model or reads a file more than once."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        known = record.levelno >= logging.WARNING and record.getMessage() in said
        said.add(record.getMessage())
        return not known

    logger().addFilter(is_new)
    try:
        yield
    finally:
        logger().removeFilter(is_new)


@contextmanager
def progress(label: str, total: int, done: float = 0) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar. In a log file the bar becomes an occasional line."""
    if sys.stderr.isatty() and logger().isEnabledFor(logging.INFO):
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(label, total=total, completed=int(done))
            yield lambda count: bar.advance(task, count)
        return
    started = logged = time.monotonic()
    done_before = done

    def advance(count: float) -> None:
        nonlocal done, logged
        done += count
        now = time.monotonic()
        if now - logged >= _SECONDS_BETWEEN_LOG_LINES and done > done_before:
            logged = now
            left = (now - started) * (total - done) / (done - done_before)
            say(f"{label}: {done:.0f}/{total}, about {timedelta(seconds=round(left))} left")

    yield advance


def track(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    with progress(label, total) as advance:
        for item in items:
            yield item
            advance(1)
