"""A row's language, which may be a code, a locale or a name, in the forms that prompts use."""

from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE


def language_code(language: str) -> str:
    name = language.strip().lower()
    return TO_LANGUAGE_CODE.get(name, name.replace("_", "-").partition("-")[0])


def language_name(language: str) -> str:
    """In English. A language that is not listed keeps the user's word for it."""
    return LANGUAGES.get(language_code(language), language.strip()).title()
