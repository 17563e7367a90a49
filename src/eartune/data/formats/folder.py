"""A folder of audio, with a text file beside each clip, LibriSpeech's `*.trans.txt`, or one subfolder a label."""

from pathlib import Path

from eartune.audio.decode import AUDIO_SUFFIXES
from eartune.core.errors import EartuneError
from eartune.data.formats.kaldi import read_entries
from eartune.data.formats.lines import NumberedRows, Row, read_lines


def read_audio_folder(folder: Path, files: list[Path]) -> NumberedRows:
    """Rows are numbered from 1, in the order of their paths."""
    clips = [file for file in files if file.suffix.lower() in AUDIO_SUFFIXES]
    beside = {file.with_suffix(""): file for file in files if file.suffix.lower() in (".txt", ".lab")}
    listed = {
        file.with_name(name): entry.value
        for file in files
        if file.name.endswith(".trans.txt")
        for name, entry in read_entries(folder / file).items()
    }
    has_transcripts = bool(listed) or any(clip.with_suffix("") in beside for clip in clips)
    labels = {clip.parent for clip in clips}
    has_labels = not has_transcripts and len(labels) > 1 and all(len(label.parts) == 1 for label in labels)
    for number, clip in enumerate(clips, 1):
        row: Row = {"audio_filepath": clip.as_posix()}
        stem = clip.with_suffix("")
        try:
            if stem in listed:
                row |= {"text": listed[stem], "speaker": stem.name.partition("-")[0]}
            elif stem in beside:
                row["text"] = " ".join("".join(read_lines(folder / beside[stem])).split())
            elif has_labels:
                row["text"] = row["label"] = clip.parent.name
        except EartuneError as error:
            yield number, EartuneError(str(error))
        else:
            yield number, row
