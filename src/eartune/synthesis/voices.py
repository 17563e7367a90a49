"""Opens voices by their names."""

from collections.abc import Iterable
from functools import cache

from eartune.core.endpoint import Endpoint
from eartune.core.errors import EartuneError, UsageError
from eartune.synthesis.hosted import HostedVoice
from eartune.synthesis.kokoro import KokoroVoice
from eartune.synthesis.piper import PiperVoice
from eartune.synthesis.runtime import SeededSession
from eartune.synthesis.voice import UNSTATED, Voice, is_silent

DEFAULT_VOICES = ("en_US-ljspeech-medium", "en_US-john-medium")


def open_voices(names: Iterable[str], endpoint: Endpoint | None = None, licence: str | None = None) -> list[Voice]:
    """`licence` is for the voices that state none of their own."""
    open_session = cache(SeededSession)

    def open_voice(name: str) -> Voice:
        match name.partition(":"):
            case "kokoro", ":", rest:
                return KokoroVoice(rest, open_session)
            case "endpoint", ":", rest:
                return HostedVoice(rest, endpoint)
        return PiperVoice(name.removeprefix("piper:"))

    voices = [open_voice(name) for name in dict.fromkeys(names)]
    for voice in voices:
        if licence and voice.licence.startswith(UNSTATED):
            voice.licence = licence
    return voices


def check_voices(voices: Iterable[Voice]) -> None:
    """A wrong name, key or address should show before an LLM has been paid to write the text."""
    for voice in voices:
        if all(is_silent(voice.speak("1, 2, 3.", seed=attempt)) for attempt in range(3)):
            raise EartuneError(f"{voice.name} gave empty or silent audio three times. Check the voice or its server.")


def shared_language(voices: list[Voice], asked: str | None) -> str:
    """The language asked for, or else the voices' own. A voice would garble any language but its own."""
    language = asked or next((voice.language for voice in voices if voice.language), "en")
    for voice in voices:
        if voice.language not in (None, language.lower().replace("_", "-").partition("-")[0]):
            raise UsageError(
                f"{voice.name} speaks {voice.language}, and the language is {language}. Choose a --voice for it, such "
                "as de_DE-thorsten-medium for de."
            )
    return language
