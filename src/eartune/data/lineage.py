"""Where audio came from: the recording behind a derived clip, and the clips that a model has trained on.

Neither holds any audio or path. A recording is named by a digest of its file.
"""

import math
import re
import shutil
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path

import numpy as np

from eartune.audio.sketch import CODES, Sketch, SketchIndex
from eartune.audio.soundprint import soundprint
from eartune.core.errors import EartuneError, located
from eartune.core.fingerprint import file_fingerprint
from eartune.core.records import AudioRef, Example
from eartune.data.clips import distinct_clips, map_clips
from eartune.data.overlap import overlaps

DERIVED_FROM = "derived_from"
LINEAGE_FILE = "eartune_lineage.npz"

_FORMAT_VERSION = 1
_SECONDS = r"[0-9]{1,13}(?:\.[0-9]{1,30})?(?:e-[0-9]{1,3})?"
_ORIGIN = re.compile(rf"([0-9a-f]{{32}}):({_SECONDS}):({_SECONDS})?:([0-9]{{1,4}})?")
_SPAN = np.dtype([("recording", "S32"), ("offset", "f8"), ("duration", "f8"), ("channel", "i2")])


def origins(example: Example) -> tuple[AudioRef, ...]:
    """The stretches of original recordings that a row's audio is, or was made from. Each `path` is a digest."""
    with located(example.file, example.line):
        if stated := str(example.row.get(DERIVED_FROM) or "").split():
            return tuple(map(_parse_origin, stated))
        try:
            return tuple(clip._replace(path=file_fingerprint(clip.path)) for clip in example.audio)
        except OSError as error:
            raise EartuneError(f"{error.filename} cannot be read ({error.strerror}).") from None


def describe_origins(example: Example) -> str:
    """For the field `derived_from`. It is text, so that it survives a trip through a table."""
    return " ".join(":".join("" if part is None else str(part) for part in origin) for origin in origins(example))


def has_derived(*sets: Iterable[Example]) -> bool:
    return any(DERIVED_FROM in example.row for examples in sets for example in examples)


def _parse_origin(written: str) -> AudioRef:
    if not (found := _ORIGIN.fullmatch(written)):
        raise EartuneError(f"{DERIVED_FROM} is not as `eartune data perturb` writes it. Rename that column.")
    digest, offset, duration, channel = found.groups()
    return AudioRef(digest, float(offset), float(duration) if duration else None, int(channel) if channel else None)


@dataclass(frozen=True)
class Lineage:
    """What a model and the models before it trained on: stretches of files, and sketches of the clips' sound."""

    spans: np.ndarray
    steps: np.ndarray
    codes: np.ndarray

    @classmethod
    def of(cls, examples: Sequence[Example], sketches: Mapping[AudioRef, Sketch]) -> "Lineage":
        spans = [
            (digest, offset, duration or math.nan, -1 if channel is None else channel)
            for digest, offset, duration, channel in dict.fromkeys(o for each in examples for o in origins(each))
        ]
        own = [sketches[clip] for clip in distinct_clips(examples)]
        codes = np.array([each.codes for each in own], "<u4").reshape(-1, CODES)
        return cls(np.array(spans, _SPAN), np.array([each.step for each in own], "<i4"), codes)

    @classmethod
    def load(cls, *folders: Path) -> "Lineage":
        """Of these models together. A published one has none."""
        lineage = cls.of([], {})
        for file in (folder / LINEAGE_FILE for folder in folders if (folder / LINEAGE_FILE).is_file()):
            try:
                with np.load(file, allow_pickle=False) as stored:
                    if stored["format_version"] > _FORMAT_VERSION:
                        raise EartuneError("a newer eartune wrote this file. Upgrade eartune.", file)
                    lineage += cls(*(stored[each.name] for each in fields(cls)))
            except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
                fix = "Restore it from a copy, or delete it to go on without that check for leaks."
                raise EartuneError(f"this record of what the model trained on is damaged. {fix}", file) from None
        return lineage

    def save(self, folder: Path) -> None:
        np.savez(folder / LINEAGE_FILE, format_version=_FORMAT_VERSION, **vars(self))

    def __add__(self, other: "Lineage") -> "Lineage":
        return Lineage(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def __len__(self) -> int:
        return len(self.codes)

    def trained_on(self, examples: Sequence[Example]) -> list[bool]:
        """For each row, whether the model trained on its audio, on a copy, or on a clip with the same origin."""
        if not len(self):
            return [False] * len(examples)
        own = list(map(origins, examples))
        wanted = np.array([origin.path for each in own for origin in each], _SPAN["recording"])
        spans = [
            AudioRef(digest.decode(), offset, None if math.isnan(duration) else duration, None if side < 0 else side)
            for digest, offset, duration, side in self.spans[np.isin(self.spans["recording"], wanted)].tolist()
        ]
        shared = {origin for origin, _ in overlaps([origin for each in own for origin in each], spans)}
        known = [not shared.isdisjoint(each) for each in own]
        others = distinct_clips([example for example, is_known in zip(examples, known, strict=True) if not is_known])
        index = SketchIndex(self.steps, self.codes)
        sounds = map_clips(partial(soundprint, query=True, stride=1), others, "Comparing with what the model knows")
        heard = {clip for clip, sound in sounds if not isinstance(sound, EartuneError) and index.holds(sound)}
        return [is_known or not heard.isdisjoint(each.audio) for each, is_known in zip(examples, known, strict=True)]


def copy_lineage(model: Path, folder: Path) -> None:
    if (model / LINEAGE_FILE).is_file():
        shutil.copyfile(model / LINEAGE_FILE, folder / LINEAGE_FILE)
