"""Messages and progress bars. They go to stderr, which leaves stdout to results."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache

from eartune.core.errors import printable, printable_lines

_SECONDS_BETWEEN_LOG_LINES = 30
# Seconds timed, and the share of the work that they cover. A long job need not wait for a tenth.
_ENOUGH_TO_ESTIMATE = ((10, 0.1), (120, 0.0))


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
        print(printable_lines(self.format(record)), file=sys.stderr, flush=True)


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


def roughly(seconds: float) -> str:
    """An estimate, with no more digits than it deserves."""
    if seconds < 55:
        return f"about {max(10, round(seconds, -1)):.0f} s"
    return f"about {seconds / 60:.0f} min" if seconds < 90 * 60 else f"about {seconds / 3600:.1f} h"


class Pace:
    """Time left, from the rate since the first piece of work ended. That piece pays for warming up."""

    def __init__(self, total: float, done: float) -> None:
        self.total, self.done = total, done
        self._first: tuple[float, float] | None = None

    def advance(self, count: float, now: float) -> str | None:
        """Returns the time left, once enough has been timed to tell."""
        self.done += count
        started, before = self._first = self._first or (now, self.done)
        seconds, timed, rest = now - started, self.done - before, self.total - self.done
        share = timed / max(self.total - before, 1)
        if not timed or not any(seconds >= least and share >= part for least, part in _ENOUGH_TO_ESTIMATE):
            return None
        return f"{roughly(seconds * rest / timed)} left"


@contextmanager
def progress(label: str, total: int, done: float = 0) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar. In a log file the bar becomes an occasional line."""
    pace = Pace(total, done)
    if sys.stderr.isatty() and logger().isEnabledFor(logging.INFO):
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import BarColumn, MofNCompleteColumn, Progress

        columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), "{task.fields[left]}")
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(escape(printable(label)), total=total, completed=int(done), left="")
            yield lambda count: bar.update(task, advance=count, left=pace.advance(count, time.monotonic()) or "")
        return
    logged = time.monotonic()

    def advance(count: float) -> None:
        nonlocal logged
        left = pace.advance(count, now := time.monotonic())
        if now - logged >= _SECONDS_BETWEEN_LOG_LINES:
            logged = now
            say(f"{label}: {pace.done:.0f}/{total}" + (f", {left}" if left else ""))

    yield advance


def track[T](items: Iterable[T], label: str, total: int) -> Iterator[T]:
    with progress(label, total) as advance:
        for item in items:
            yield item
            advance(1)
