"""Kaldi data folders: `wav.scp`, with `text`, `segments`, `utt2spk`, `utt2lang` and `spk2gender` where present."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from eartune.core.errors import EartuneError
from eartune.data.formats.lines import NumberedRows, Row, read_lines
from eartune.data.problems import count_of

# Those after the sixth repeat the others, or hold features.
KALDI_FILES = (
    *("wav.scp", "segments", "text", "utt2spk", "utt2lang", "spk2gender"),
    *("spk2utt", "utt2dur", "reco2dur", "utt2num_frames", "feats.scp", "cmvn.scp", "frame_shift"),
)


class Entry(NamedTuple):
    line: int
    value: str


def read_kaldi(folder: Path, warnings: list[str]) -> NumberedRows:
    """Rows are numbered by their line in `segments`, or else in `wav.scp`."""
    recordings, segments, texts, speakers, languages, genders = (
        read_entries(folder / name) for name in KALDI_FILES[:6]
    )
    utterances = segments or recordings
    if segments and (uncut := recordings.keys() - {"".join(entry.value.split()[:1]) for entry in segments.values()}):
        warnings.append(f"No segment is cut from {count_of(len(uncut), 'recording')} of wav.scp, such as {min(uncut)}.")
    for name, (line, value) in utterances.items():
        try:
            row = _segment(value, recordings, folder) if segments else {"audio_filepath": _audio_path(value, folder)}
        except EartuneError as error:
            yield line, error
            continue
        for field, entries in (("text", texts), ("speaker", speakers), ("lang", languages)):
            if name in entries:
                row[field] = entries[name].value
        if row.get("speaker") in genders:
            row["gender"] = genders[row["speaker"]].value
        yield line, {"id": name, **row}
    for name, (line, _) in texts.items():
        if name not in utterances:
            yield line, EartuneError(f"{name} has no audio. Add it to wav.scp or segments.", folder / "text")


def read_entries(file: Path) -> dict[str, Entry]:
    """Lines of a key and a value. A file that is absent has none."""
    entries: dict[str, Entry] = {}
    for number, line in enumerate(read_lines(file) if file.exists() else (), 1):
        if parts := line.strip().split(maxsplit=1):
            if parts[0] in entries:
                raise EartuneError(f"{parts[0]} is also on line {entries[parts[0]].line}. Remove one.", file, number)
            entries[parts[0]] = Entry(number, "".join(parts[1:]))
    return entries


def _segment(value: str, recordings: dict[str, Entry], folder: Path) -> Row:
    parts = value.split()
    if len(parts) not in (3, 4) or parts[0] not in recordings:
        raise EartuneError("a line of segments needs an utterance, a recording of wav.scp, a start and an end.")
    row: Row = {"audio_filepath": _audio_path(recordings[parts[0]].value, folder), "offset": parts[1]}
    if not re.fullmatch(r"-1(\.0*)?", parts[2]):
        row["end"] = parts[2]
    return row | ({"channel": parts[3]} if len(parts) == 4 else {})


def _audio_path(value: str, folder: Path) -> str:
    if value.endswith("|") or value.startswith("|"):
        raise EartuneError("wav.scp gives a pipe command, which is never run. Give the audio file's path instead.")
    if re.search(r"\.ark:\d+$", value):
        raise EartuneError("wav.scp points into an ark archive. Extract it with wav-copy, and give the files' paths.")
    # Kaldi starts a relative path at the recipe's root, which is usually two levels above `data/train`.
    places = [start / value for start in (folder, folder.resolve().parent.parent, Path.cwd())]
    return str(next(filter(os.path.isfile, places), places[0]).absolute())
