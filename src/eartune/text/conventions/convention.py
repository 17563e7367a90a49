"""A convention is a style for each of some aspects."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from eartune.core.errors import UsageError, suggest
from eartune.text.conventions.numbers import NUMBERS, SEPARATORS
from eartune.text.conventions.spelling import CASE, HYPHENS, PUNCTUATION, SUFFIXES
from eartune.text.conventions.units import UNITS
from eartune.text.normalizers import compose

Convention = dict[str, str]

# In the order of writing: each may need what a later one removes, as a company's name needs its capital.
ASPECTS = {aspect.name: aspect for aspect in (NUMBERS, UNITS, SEPARATORS, SUFFIXES, HYPHENS, PUNCTUATION, CASE)}
_DRAWS_FOR_COPY = 4


class Line(NamedTuple):
    text: str
    english: bool = True


def validated(convention: Mapping[str, Any], more_aspects: Iterable[str] = ()) -> Convention:
    """In the order of writing. The names of `more_aspects` are checked too."""
    for name in [*convention, *more_aspects]:
        if name not in ASPECTS:
            raise UsageError(f"a convention has no aspect {name!r}. {suggest(name, ASPECTS)}")
    for name, style in convention.items():
        if not isinstance(style, str) or style not in ASPECTS[name].styles:
            raise UsageError(f"{name} has no style {style!r}. {suggest(str(style), ASPECTS[name].styles)}")
    return {name: convention[name] for name in ASPECTS if name in convention}


def styled_prompt(prompt: str, convention: Convention) -> str:
    wordings = [aspect.styles[convention[name]].wording for name, aspect in ASPECTS.items() if name in convention]
    return f"{prompt} Style: {'; '.join(wordings)}.".lstrip() if wordings else prompt


def render(line: Line, convention: Convention) -> tuple[str, Convention]:
    """The text in this convention as far as that is safe, and the convention that it then truly has.

    A prompt must never claim a style that its label lacks. So an aspect that cannot be wholly rewritten is left as it
    was and stated as it is, or not stated if the label mixes its styles.
    """
    text = compose(line.text)
    wanted = {name: style for name, style in convention.items() if line.english or not ASPECTS[name].english_only}
    if wanted.get("numbers") == "words" and "units" in wanted:
        # A number is put in words only when it stands alone.
        text = UNITS.styles["spaced"].write(text) if "joined" in UNITS.shown_by(text) else text
    for name, aspect in ASPECTS.items():
        if name in wanted and aspect.shown_by(rewritten := aspect.styles[wanted[name]].write(text)) <= {wanted[name]}:
            text = rewritten
    shown = {name: ASPECTS[name].shown_by(text) or {style} for name, style in wanted.items()}
    return text, {name: styles.pop() for name, styles in shown.items() if len(styles) == 1}


def render_versions(
    line: Line, target: Convention, choices: Mapping[str, list[str]], copies: int, rng: np.random.Generator
) -> list[tuple[str, Convention]]:
    """Up to `copies` different labels, the target's first. One that no convention changes comes once, under any."""
    text, stated = render(line, target)
    versions = {text: stated}
    for _ in range(_DRAWS_FOR_COPY * (copies - 1)):
        # A draw changes at least one aspect, or half of them would repeat the target.
        drawn = {name: styles[rng.integers(len(styles))] for name, styles in choices.items()}
        if drawn == target and (varied := [name for name, styles in choices.items() if len(styles) > 1]):
            name = varied[rng.integers(len(varied))]
            drawn[name] = choices[name][choices[name].index(target[name]) - 1]
        text, stated = render(line, drawn)
        versions.setdefault(text, stated)
        if len(versions) == copies:
            break
    return [(text, stated)] if len(versions) == 1 and rng.integers(2) else list(versions.items())


def followed(stated: Mapping[str, Any], reference: str, output: str) -> dict[str, bool]:
    """For each "aspect=style" that is stated and that the reference shows, whether the output has that style alone."""
    return {
        f"{name}={style}": ASPECTS[name].shown_by(output) == {style}
        for name, style in validated(stated).items()
        if style in ASPECTS[name].shown_by(reference)
    }
