"""Errors that a user can fix. The command line prints them as a sentence, without a traceback."""

import errno
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from os import PathLike
from typing import Any

# Control characters, and the bytes of a file's name that are not UTF-8.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


class EartuneError(Exception):
    """A problem in the input, or a failed check. The message gives the cause and the fix."""

    def __init__(self, message: str, file: str | PathLike[str] | None = None, line: int | None = None) -> None:
        self.message, self.file, self.line = message, file, line
        place = ", ".join(part for part in (file and printable(file), line and f"line {line}") if part)
        super().__init__(f"{place}: {message}" if place else message)


class UsageError(EartuneError):
    """Options that are missing, unknown or in conflict."""


class IncompleteError(EartuneError):
    """Some of a job's inputs were bad. `result` has what was made of the others."""

    def __init__(self, message: str, result: dict[str, Any]) -> None:
        super().__init__(message)
        self.result = result


@contextmanager
def located(file: str | PathLike[str], line: int | None = None) -> Iterator[None]:
    """Say where an error lies, for code that sees only a value."""
    try:
        yield
    except EartuneError as error:
        raise EartuneError(error.message, file, line) from None


def explain(error: OSError) -> EartuneError:
    """A refusal of the system's, as a sentence."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        fix = "Free some disk, then run the same command."
    else:
        fix = "Check the path and its permissions." if error.filename else ""
    return EartuneError(f"{error.strerror or error}. {fix}".strip(), error.filename and str(error.filename))


def printable(text: object) -> str:
    """With escapes for what would break a line or steer a terminal."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or all of them."""
    choices = sorted(known)
    nearest = get_close_matches(name, choices, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(choices)}."


def require_positive(**limits: float | None) -> None:
    for name, limit in limits.items():
        if limit is not None and not limit > 0:
            raise UsageError(f"--{name} must be above 0, not {limit:g}.")
