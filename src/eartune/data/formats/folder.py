"""A folder of audio, with a text file beside each clip, LibriSpeech's `*.trans.txt`, or one subfolder a label."""

from collections import defaultdict
from pathlib import Path

from eartune.audio.decode import AUDIO_SUFFIXES
from eartune.core.errors import EartuneError
from eartune.data.formats.kaldi import read_entries
from eartune.data.formats.lines import NumberedRows, Row, read_lines
from eartune.data.formats.timed import refuse_timed, timed_suffix
from eartune.data.problems import count_of
from eartune.data.split_names import split_kind, split_name


def is_audio(file: Path) -> bool:
    return file.suffix.lower() in AUDIO_SUFFIXES


def split_folder(file: Path) -> str:
    """The first folder in the path that is named like a split, if there is one."""
    return next(filter(split_kind, file.parts[:-1]), "")


class AudioFolder:
    """`files` are relative to the folder. `splits` has the clips of each split, and `unread` the files of no use."""

    def __init__(self, folder: Path, files: list[Path]) -> None:
        self._folder, clips = folder, list(filter(is_audio, files))
        stems = {clip.with_suffix("") for clip in clips}
        timed = list(filter(timed_suffix, files))
        # Of several files beside a clip, the last is read. A timed one is there to be refused.
        texts = [*timed, *(file for suffix in (".lab", ".txt") for file in files if file.suffix.lower() == suffix)]
        self._beside = {stem: file for file in texts if (stem := file.with_suffix("")) in stems}
        lists = [file for file in files if file.name.endswith(".trans.txt")]
        self._listed = {
            file.parent / name: entry.value for file in lists for name, entry in read_entries(folder / file).items()
        }
        has_transcripts = bool(self._listed or self._beside)
        if timed and not has_transcripts:
            refuse_timed(folder / timed[0])
        self.splits = _by_split(clips, has_transcripts)
        self._labels = {} if has_transcripts else _labels(clips, "" not in self.splits)
        used = {*clips, *lists, *(file for stem, file in self._beside.items() if stem not in self._listed)}
        self.unread = [file for file in files if file not in used]
        lost = [stem for stem in self._listed if stem not in stems]
        self.warnings = (
            [f"There is no audio for {count_of(len(lost), 'transcript')}, such as {lost[0]}."] if lost else []
        )

    @property
    def has_labels(self) -> bool:
        return bool(self._labels)

    def rows(self, split: str) -> NumberedRows:
        """Rows are numbered from 1, in the order of their paths."""
        for number, clip in enumerate(self.splits[split], 1):
            try:
                yield number, {"audio_filepath": clip.as_posix(), **self._fields(clip)}
            except EartuneError as error:
                yield number, EartuneError(str(error))

    def _fields(self, clip: Path) -> Row:
        stem = clip.with_suffix("")
        if stem in self._listed:
            return {"text": self._listed[stem], "speaker": stem.name.partition("-")[0]}
        if stem in self._beside:
            refuse_timed(file := self._folder / self._beside[stem])
            refuse_timed(file, lines := list(read_lines(file)))
            return {"text": " ".join("".join(lines).split())}
        if not self._labels:
            return {}
        label = self._labels[clip]
        if label != label.encode(errors="replace").decode():
            raise EartuneError(f"the folder's name {label!r} is not UTF-8, so it cannot be a label. Rename it.")
        return {"label": label}


def _by_split(clips: list[Path], has_transcripts: bool) -> dict[str, list[Path]]:
    found = defaultdict(list)
    for clip in clips:
        found[split_name(split_folder(clip))].append(clip)
    kinds = set(map(split_kind, found))
    # Among folders such as dog and rain, one that is named train is a label.
    if kinds <= {None} or (len(kinds) == 2 and None in kinds and not has_transcripts and _labels(clips, False)):
        return {"": clips}
    return found


def _labels(clips: list[Path], within_splits: bool) -> dict[Path, str]:
    """Each clip's folder, if there are several and every clip lies just one folder deep."""
    labels = {}
    for clip in clips:
        folders = clip.parts[:-1]
        if within_splits and (split := split_folder(clip)):
            folders = folders[folders.index(split) + 1 :]
        if len(folders) != 1:
            return {}
        labels[clip] = folders[0]
    return labels if len(set(labels.values())) > 1 else {}
