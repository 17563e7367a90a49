"""Audio small enough to travel inside the page."""

import base64
import io
from dataclasses import dataclass
from pathlib import Path

import soundfile

from eartune.audio.decode import count_samples, cut, load_audio
from eartune.core.errors import EartuneError
from eartune.core.records import SAMPLE_RATE, AudioRef

# With the rest of the page, this still fits in an email.
AUDIO_BUDGET_BYTES = 6_000_000
LONGEST_CLIP_SECONDS = 30

# libsndfile's scale from 0 to 1; this is about 32 kbit/s.
_COMPRESSION = 0.85


@dataclass(frozen=True)
class Clip:
    """A data URI to play, a note on what is left out, or both."""

    source: str | None = None
    note: str | None = None


class AudioEmbedder:
    """Embeds clips until the budget is spent, so ask for the most important ones first."""

    def __init__(self) -> None:
        self._bytes_left = AUDIO_BUDGET_BYTES

    def embed(self, audio: AudioRef) -> Clip:
        if self._bytes_left > 0:
            clip = _encode(audio)
            self._bytes_left -= len(clip.source or "")
            if self._bytes_left >= 0:
                return clip
        return Clip(note="Audio left out to keep this file small.")


def _encode(audio: AudioRef) -> Clip:
    # The page gets passed around, so it names the file but not the folders above it.
    file = Path(audio.path)
    if not file.exists():
        return Clip(note=f"Audio missing: {file.name} has moved or been deleted.")
    try:
        length = count_samples(audio)
        kept = load_audio(cut(audio, 0, min(length, LONGEST_CLIP_SECONDS * SAMPLE_RATE)))
    except (EartuneError, OSError):
        return Clip(note=f"Audio unreadable: {file.name} has changed since the run.")
    # MP3 is the one compact format that every browser plays.
    mp3 = io.BytesIO()
    soundfile.write(mp3, kept, SAMPLE_RATE, format="MP3", bitrate_mode="CONSTANT", compression_level=_COMPRESSION)
    return Clip(
        source=f"data:audio/mpeg;base64,{base64.b64encode(mp3.getvalue()).decode()}",
        note=f"The first {LONGEST_CLIP_SECONDS} s only." if len(kept) < length else None,
    )
