"""Which of a file's columns fills which field of a manifest."""

import re
from collections.abc import Iterable, Mapping, Sequence

from eartune.core.errors import EartuneError, suggest

Columns = Mapping[str, str]

# Where a file has several of a field's names, the earliest wins.
_USUAL_NAMES = {
    "audio_filepath": "audio audios audio_path audio_file audio_file_path audio_filename wav wav_path wav_file "
    "wav_filename path file_path filepath file_name filename file source",
    "text": "transcript transcription sentence txt reference ref",
    "id": "utt_id utterance_id key",
    "speaker": "speaker_id client_id spk spk_id",
    "lang": "language locale",
    "context": "prompt",
    "system_prompt": "system",
    "offset": "start start_time",
    "end": "end_time",
    "duration": "",
    "channel": "",
    "label": "",
    "answers": "",
    "translation": "",
    "pred_text": "",
}
TIME_FIELDS = ("offset", "end")
_FIELD_OF_NAME = {name: field for field, others in _USUAL_NAMES.items() for name in (field, *others.split())}


def plain(name: str) -> str:
    """A column's name without its letter case or its choice of word separator."""
    return re.sub(r"[\s\-]+", "_", name.strip().lower())


def is_usual(name: str) -> bool:
    return plain(name) in _FIELD_OF_NAME


def by_field(chosen: Columns | None) -> dict[str, str]:
    """A user may call a field by any of its usual names: `Audio` is `audio_filepath`, and `start` is `offset`."""
    return {_FIELD_OF_NAME.get(plain(name), name): column for name, column in (chosen or {}).items()}


def find_column(names: Iterable[str], wanted: str) -> str | None:
    names = list(names)
    return wanted if wanted in names else next((name for name in names if plain(name) == plain(wanted)), None)


def match_columns(names: Iterable[str], chosen: Columns) -> dict[str, str]:
    """Map each field to the column that fills it. A field chosen as "" is filled by none."""
    free = list(names)
    matched = {field: name for field, wanted in chosen.items() if wanted and (name := find_column(free, wanted))}
    free = [name for name in free if name not in matched.values()]
    # A row that is complete for NeMo means here what it means there, where a `start` is metadata.
    is_nemo = "audio_filepath" in free and "duration" in free
    for field, others in _USUAL_NAMES.items():
        if field in chosen:
            continue
        usual = [field] if is_nemo and field in TIME_FIELDS else [field, *others.split()]
        # Only SLAM-LLM's `source` makes `target` a transcript. Elsewhere it is a class number.
        if field == "text" and plain(matched.get("audio_filepath", "")) == "source":
            usual.append("target")
        found = [name for wanted in usual if (name := find_column(free, wanted))]
        if field == "text" and len(found) > 1 and plain(found[0]) != "text":
            raise EartuneError(f"{' and '.join(found)} could each be the text. Choose with --column text={found[0]}.")
        if found:
            matched[field] = found[0]
    return matched


def new_names(names: Iterable[str], chosen: Columns) -> dict[str, str]:
    """The columns that change their name in a manifest. One that loses its field to another stays as metadata."""
    names = list(names)
    if is_spontaneous_speech(names):
        chosen = {"context": "", **chosen}
    matched = match_columns(names, chosen)
    refused = {name for field in chosen if not chosen[field] for name in _USUAL_NAMES.get(field, "").split()}
    displaced = {
        name: f"original_{name}"
        for name in names
        if (name in chosen or plain(name) in refused) and matched.get(name) != name
    }
    return displaced | {name: field for field, name in matched.items() if name != field}


def is_spontaneous_speech(names: Iterable[str]) -> bool:
    """Common Voice's Spontaneous Speech, whose `prompt` is a question to the speaker and not to a model."""
    return {"client_id", "prompt_id", "prompt"} <= set(map(plain, names))


def missing_column(field: str, names: Iterable[str]) -> str:
    return f"no column gives {field}. The columns are: {', '.join(names)}. Name one with --column {field}=COLUMN."


def require_chosen(names: Iterable[str], chosen: Columns) -> None:
    names = list(names)
    for field, wanted in chosen.items():
        if wanted and not find_column(names, wanted):
            raise EartuneError(f"--column {field}={wanted} names no column. {suggest(wanted, names)}")


def columns_where_found(names_by_file: Sequence[Sequence[str]], chosen: Columns) -> list[Columns]:
    """A choice applies to the files that have its column, and at least one must. The others keep the usual names."""
    require_chosen({name: None for names in names_by_file for name in names}, chosen)
    return [
        {field: wanted for field, wanted in chosen.items() if not wanted or find_column(names, wanted)}
        for names in names_by_file
    ]
