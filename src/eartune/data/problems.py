"""Tells a user about many bad rows at once."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from eartune.core.errors import EartuneError

_EXPLAINED_IN_FULL = 20


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def line_ranges(lines: Iterable[int]) -> str:
    """Rising line numbers as "3, 7-9"."""
    runs = ([line for _, line in run] for _, run in groupby(enumerate(lines), lambda item: item[1] - item[0]))
    return ", ".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)


def list_problems(problems: Sequence[tuple[int, str]]) -> list[str]:
    """The first few with their causes, and the line numbers of all the rest."""
    listed = [f"  line {line}: {message}" for line, message in problems[:_EXPLAINED_IN_FULL]]
    if rest := problems[_EXPLAINED_IN_FULL:]:
        listed.append(f"  and lines {line_ranges(line for line, _ in rest)} (`data check --json` gives each cause)")
    return listed


def bad_rows_error(problems: Sequence[tuple[int, str]], file: str, fix: str) -> EartuneError:
    return EartuneError("\n".join([f"{count_of(len(problems), 'bad row')}. {fix}", *list_problems(problems)]), file)
