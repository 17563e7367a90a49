"""A row's language, which may be a code, a locale or a name, in the forms that prompts use."""

from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache

import langcodes
from langcodes.data_dicts import LANGUAGE_ALPHA3, MACROLANGUAGES
from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

# Distances in Unicode's CLDR. Bokmål is 1 from Norwegian, and dialects are up to 14 from their standard language.
# Beyond that lie the second languages of its speakers, such as English for Irish.
_SAME, _RELATED = 1, 14

TWO_LETTER_CODES = frozenset(code for code in LANGUAGE_ALPHA3 if len(code) == 2)


@lru_cache(maxsize=1024)
def language_code(language: str) -> str | None:
    """The ISO 639 code, of two letters where there is one. None if the word stands for no language."""
    name = language.strip().lower()
    code = TO_LANGUAGE_CODE.get(name, name.replace("_", "-").partition("-")[0])
    if not langcodes.tag_is_valid(code):
        # The search also takes the first words of a longer name, which would be a guess.
        with suppress(LookupError):
            if (found := langcodes.find(name, "en")).display_name().lower() == name:
                return language_code(str(found))
        return None
    code = langcodes.get(code).prefer_macrolanguage().language or "und"
    return "tl" if code == "fil" else code


def find_language(language: str, known: Collection[str], distance: int = _SAME) -> str | None:
    """A model's own code for the language, such as Whisper's `jw` for `jv`."""
    if not (code := language_code(language)) or code in known:
        return code
    return _closest(code, tuple(sorted(known)), distance)


def language_name(language: str) -> str:
    """In English. A language that has no name keeps the user's word for it."""
    if code := find_language(language, LANGUAGES):
        return str(LANGUAGES[code]).title()
    name = langcodes.get(language_code(language) or "und").display_name()
    return language.strip().title() if name.startswith("Unknown") else name


def no_such_language(model: str, language: str, known: Collection[str]) -> str:
    """The cause and the fix, for a language that a model lacks."""
    if not (code := language_code(language)):
        return f"{model} has no language {language!r}, which is no language's code or name. Write one such as en."
    macrolanguage = MACROLANGUAGES.get(code, code)
    related = find_language(language, known, _RELATED) or find_language(macrolanguage, known)
    choice = f"{related} ({language_name(related)})" if related else "the nearest language that it has"
    return f"{model} has no language {language!r} ({language_name(language)}). Set --language to {choice}."


@lru_cache(maxsize=1024)
def _closest(code: str, known: tuple[str, ...], distance: int) -> str | None:
    return langcodes.closest_supported_match(code, known, distance)
