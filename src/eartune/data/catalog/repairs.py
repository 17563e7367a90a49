"""Targets that take more than a template. Each function gives fields to add, or None to leave the row out."""

from collections.abc import Callable

from eartune.data.formats.lines import Row

_STUTTER_EVENTS = {
    "Block": "block",
    "Interjection": "interjection",
    "Prolongation": "prolongation",
    "SoundRep": "sound repetition",
    "WordRep": "word repetition",
}
_MAJORITY_OF_THREE = 2


def _squad_answers(published: Row) -> Row:
    answers = list(dict.fromkeys(answer["text"] for answer in published["answers"] or ())) or ["unanswerable"]
    return {"text": answers[0], "answers": answers}


def _majority_emotion(published: Row) -> Row | None:
    emotion = published["major_emotion"]
    merged = ("happy", "excited") if emotion in ("happy", "excited") else (emotion,)
    return {} if sum(published.get(name) or 0 for name in merged) > 0.5 else None


def _stutter_votes(published: Row) -> Row | None:
    if max(published[flaw] for flaw in ("Music", "NoSpeech", "PoorAudioQuality", "Unsure")) >= _MAJORITY_OF_THREE:
        return None
    events = [event for column, event in _STUTTER_EVENTS.items() if published[column] >= _MAJORITY_OF_THREE]
    return {"text": ", ".join(events) or "none", "labels": events}


REPAIRS: dict[str, Callable[[Row], Row | None]] = {
    "squad_answers": _squad_answers,
    "majority_emotion": _majority_emotion,
    "stutter_votes": _stutter_votes,
}
