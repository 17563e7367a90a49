"""Held-out general audio, read as users will have a model read it. It stands in for all that a run does not test."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched

from eartune.audio.joining import MEAN_PAUSE, end_to_end
from eartune.audio.non_speech import non_speech
from eartune.audio.perturb import add_noise, change_speed
from eartune.core.records import SAMPLE_RATE
from eartune.data.blend import seeded
from eartune.data.general_audio import Spoken, first_seconds
from eartune.decoding.waves import WaveDecoder
from eartune.results.kept import Kind, Reading
from eartune.text.join import join_pieces

_JOINED_SECONDS, _LONG_SECONDS = 150, 90
_NON_SPEECH_SECONDS = (2, 5, 10, 30, 3, 8, 15, 5)
_CLIPS_AT_ONCE = 48


class StandIn:
    """Make it while `base` holds the base. `own` are clips of dev, and `longest` the seconds that a model takes."""

    def __init__(self, base: WaveDecoder, held_out: Iterable[Spoken], own: Iterable[Spoken], longest: float) -> None:
        clips = list(held_out)
        self.seconds = sum(clip.seconds for clip in clips)
        self.model_labelled = any(clip.text is None for clip in clips)
        clips = list(_labelled(base, clips))
        main = Counter(clip.language for clip in clips).most_common(1)[0][0]
        self._clips: list[tuple[Kind, Spoken]] = [
            ("general" if clip.language == main else "languages", clip) for clip in clips
        ]
        silent = [round(min(seconds, longest) * SAMPLE_RATE) for seconds in _NON_SPEECH_SECONDS]
        waves = [non_speech(count, seeded(0, 8, at)) for at, count in enumerate(silent)]
        self._recordings: list[tuple[Kind, Spoken]] = [("non_speech", Spoken(wave, main, "")) for wave in waves]
        sources: dict[Kind, Iterable[Spoken]] = {
            "long": [clip for clip in clips if clip.language == main],
            "own_long": own,
        }
        for kind, source in sources.items():
            # A model without timestamps is given as much as it takes at once, where it might stop early.
            joined = _joined(first_seconds(source, _JOINED_SECONDS), _LONG_SECONDS if base.timestamps else longest)
            self._recordings += [(kind, each) for each in joined]

    def size(self, window_seconds: float) -> tuple[float, int]:
        """The seconds of audio that one reading decodes, and about how many windows they take."""
        lengths = [clip.seconds for _, clip in self._clips + self._recordings]
        return sum(lengths), sum(math.ceil(length / window_seconds) for length in lengths)

    def read(self, decoder: WaveDecoder) -> list[Reading]:
        whole = self._clips if decoder.timestamps else self._clips + self._recordings
        readings = [
            Reading(kind=kind, text=clip.text or "", lang=clip.language, pred_text=text, pred_lang=heard, segments=None)
            for (kind, clip), (text, heard) in zip(whole, transcribe(decoder, [c for _, c in whole]), strict=True)
        ]
        if decoder.timestamps:
            waves, languages, texts = zip(*(clip for _, clip in self._recordings), strict=True)
            in_turn = decoder.read_in_turn(waves, languages, texts)
            for (kind, clip), segments in zip(self._recordings, in_turn, strict=True):
                text, count = join_pieces(segments), len(segments)
                readings.append(
                    Reading(kind=kind, text=clip.text or "", lang=None, pred_text=text, pred_lang=None, segments=count)
                )
        return readings


def transcribe(decoder: WaveDecoder, clips: Sequence[Spoken]) -> Iterator[tuple[str, str | None]]:
    """Each clip's text, and the language that the model takes it for, if it can say."""
    for some in batched(clips, _CLIPS_AT_ONCE):
        yield from decoder.transcribe(decoder.hear([clip.wave for clip in some]), some)


def _labelled(base: WaveDecoder, clips: Sequence[Spoken]) -> Iterator[Spoken]:
    """The base's reading stands for a missing text or language.

    Such a clip is then changed a little, so that the base's own errors on it show how much of a change is chance.
    """
    needs = [clip.text is None or (base.detects_language and not clip.language) for clip in clips]
    readings = transcribe(base, [clip for clip, needed in zip(clips, needs, strict=True) if needed])
    for at, (clip, needed) in enumerate(zip(clips, needs, strict=True)):
        text, language = next(readings) if needed else (None, None)
        if clip.text is None:
            clip = clip._replace(wave=add_noise(change_speed(clip.wave, 1.06), 25, seeded(0, 9, at)), text=text)
        yield clip._replace(language=clip.language or language)


def _joined(clips: Sequence[Spoken], seconds: float) -> Iterator[Spoken]:
    """Neighbours, up to this length."""
    groups: list[list[Spoken]] = []
    length = math.inf
    for clip in clips:
        if (length := length + MEAN_PAUSE + clip.seconds) > seconds:
            groups.append([])
            length = clip.seconds
        groups[-1].append(clip)
    for group in groups:
        text = join_pieces(clip.text or "" for clip in group)
        yield group[0]._replace(wave=end_to_end([clip.wave for clip in group]), text=text)
