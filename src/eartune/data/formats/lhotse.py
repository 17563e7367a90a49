"""Lhotse cuts. A cut becomes one row, with the text of its supervisions in order."""

from pathlib import Path

from eartune.audio.files import SLACK_SECONDS
from eartune.core.errors import EartuneError
from eartune.data.formats.lines import Row

CUT_TYPES = ("MonoCut", "MultiCut", "MixedCut", "PaddingCut", "Cut")
_SAVE_FIRST = "Write its audio to a file first, with CutSet.save_audios."


def flatten_cut(cut: Row, folder: Path) -> Row:
    try:
        return {"id": cut["id"], **_audio(cut, folder), **_labels(cut)}
    except (KeyError, TypeError, AttributeError, ValueError, OSError) as error:
        raise EartuneError(f"this is not a complete Lhotse cut ({error!r}). Write it again with Lhotse.") from None


def _audio(cut: Row, folder: Path) -> Row:
    recording = cut.get("recording")
    if not recording:
        raise EartuneError(f"this {cut['type']} has no recording of its own. {_SAVE_FIRST}")
    if changes := [step["name"] for step in recording.get("transforms") or () if step["name"] != "Resample"]:
        raise EartuneError(f"the cut's audio is changed as it loads ({', '.join(changes)}). {_SAVE_FIRST}")
    channels = cut["channel"] if isinstance(cut["channel"], list) else [cut["channel"]]
    source = next((source for source in recording["sources"] if set(channels) <= set(source["channels"])), None)
    if source is None or len(channels) not in (1, len(source["channels"])):
        raise EartuneError(f"the cut takes neither one channel nor all those of one file. {_SAVE_FIRST}")
    if source["type"] != "file":
        raise EartuneError(f"the cut's audio is a {source['type']}, which is never run or fetched. {_SAVE_FIRST}")
    path = source["source"]
    # Lhotse starts a relative path at the working directory.
    if not path.startswith("/") and not (folder / path).exists() and Path(path).exists():
        path = str(Path(path).absolute())
    row = {"audio_filepath": path, "offset": cut["start"], "duration": cut["duration"]}
    return row | ({"channel": source["channels"].index(channels[0])} if len(channels) < len(source["channels"]) else {})


def _labels(cut: Row) -> Row:
    supervisions = sorted(cut.get("supervisions") or (), key=lambda supervision: supervision["start"])
    row: Row = {}
    for supervision in supervisions:
        start = supervision["start"]
        if start < -SLACK_SECONDS or start + supervision["duration"] > cut["duration"] + SLACK_SECONDS:
            raise EartuneError("a supervision has words from outside the cut. Use CutSet.trim_to_supervisions.")
        row |= supervision.get("custom") or {}
    if texts := [supervision["text"] for supervision in supervisions if supervision.get("text") is not None]:
        row["text"] = " ".join(texts)
    for field in ("speaker", "language", "gender"):
        values = {supervision.get(field) for supervision in supervisions}
        if len(values) == 1 and None not in values:
            row[field] = values.pop()
    custom = row | (cut.get("custom") or {})
    return {key: value for key, value in custom.items() if key not in ("id", "audio_filepath", "offset", "duration")}
