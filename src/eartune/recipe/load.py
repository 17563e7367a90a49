"""Recipes from YAML files and `--set` overrides."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError

from eartune.core.errors import EartuneError, UsageError, suggest
from eartune.core.files import StrPath, atomic
from eartune.recipe.schema import Recipe

_MAX_RECIPE_BYTES = 1 << 20
_SETTING_OF_OPTION = {
    "epochs": "train.epochs",
    "specialize": "keep.specialize",
    "phrasings": "train.phrasings",
    "columns": "data.columns",
    "skip_bad": "data.skip_bad",
    "api_key_env": "vllm.api_key_env",
}


class Options(TypedDict, total=False):
    """A verb's keyword arguments that are settings, named as on the command line. `settings` is `--set`."""

    task: str | None
    target_field: str | None
    prompt: str | None
    language: str | None
    normalizer: str | None
    columns: Mapping[str, str] | None
    skip_bad: bool
    engine: str | None
    settings: Mapping[str, Any] | None


class TrainingOptions(Options, total=False):
    phrasings: Sequence[str] | None
    epochs: int | None
    specialize: bool
    seed: int | None
    recipe: StrPath | None


def load_recipe(file: StrPath | None = None, *overrides: Mapping[str, Any] | None) -> Recipe:
    """The file's settings with each set of overrides on top. An override of None changes nothing."""
    known = Recipe().flat()
    flat: dict[str, Any] = {}
    places: dict[str, tuple[StrPath | None, int | None]] = {}
    for name, value, line in _read_settings(Path(file), known) if file else ():
        if name in flat:
            raise EartuneError(f"{name} is set twice. Remove one.", file, line)
        flat[name], places[name] = value, (file, line)
    for name, value in (item for layer in overrides for item in (layer or {}).items()):
        if value is not None:
            flat[name.lower()], places[name.lower()] = value, (None, None)
    for name in flat:
        if name not in known:
            raise EartuneError(f"there is no setting {name!r}. {suggest(name, known)}", *places[name])
    try:
        return Recipe.from_flat({name: value for name, value in flat.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        name = ".".join(map(str, problem["loc"][:2])).removeprefix("speed.")
        # The error may be about one item of a list.
        name = name if name in places else name.partition(".")[0]
        message = f"{name} cannot be {problem['input']!r:.100}. {problem['msg']}."
        raise EartuneError(message, *places.get(name, (file, None))) from None


def recipe_from_options(options: Mapping[str, Any], **more: Any) -> Recipe:
    """The options, and `more` settings, override the recipe's file. `settings` overrides them all."""
    if unknown := options.keys() - TrainingOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    if options.get("engine") not in (None, "builtin", "vllm"):
        raise UsageError(f"there is no engine {options['engine']!r}. Use --engine builtin or --engine vllm.")
    # An option that was left out does not undo the file's setting.
    given = {
        name: value for name, value in {**options, **more}.items() if value is not False and value not in ({}, [], ())
    }
    file, settings = given.pop("recipe", None), given.pop("settings", None)
    return load_recipe(file, {_SETTING_OF_OPTION.get(name, name): value for name, value in given.items()}, settings)


def save_recipe(recipe: Recipe, path: Path) -> None:
    with atomic(path) as scratch:
        YAML().dump(recipe.nested(), scratch)


def _read_settings(path: Path, known: Mapping[str, Any]) -> Iterator[tuple[str, Any, int]]:
    if path.stat().st_size > _MAX_RECIPE_BYTES:
        raise EartuneError("this is over 1 MB, too large for a recipe. Check the path given to --recipe.", path)
    try:
        document = YAML().load(path)
    except RecursionError:
        raise EartuneError("cannot read the recipe: its lists or mappings are nested too deeply.", path) from None
    # A value that only looks like a date or a number, such as 2025-13-01, fails with Python's own errors.
    except (YAMLError, ValueError, TypeError, LookupError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        advice = "Save it as UTF-8 YAML, with plain spaces: no tabs, and no no-break spaces from a web page."
        raise EartuneError(f"cannot read the recipe: {cause}. {advice}", path, mark and mark.line + 1) from None
    if not isinstance(document, Mapping | None):
        raise EartuneError("a recipe is a mapping of settings, such as 'lora: {rank: 16}'.", path, 1)

    sections = {name.partition(".")[0] for name in known if "." in name}
    for name, value, line in _entries(document):
        if name in sections and isinstance(value, Mapping | None):
            yield from ((f"{name}.{key}", item, item_line) for key, item, item_line in _entries(value))
        else:
            yield name, value, line


def _entries(mapping: Any) -> Iterator[tuple[str, Any, int]]:
    for key, value in (mapping or {}).items():
        # A key merged in from an anchor has no line of its own.
        line = (mapping.lc.data or {}).get(key, [mapping.lc.line])[0]
        yield str(key).lower(), value, line + 1
