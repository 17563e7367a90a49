"""Has a recogniser transcribe each clip, and rejects those that the voice garbled."""

from collections.abc import Callable
from pathlib import Path

import regex
from rapidfuzz.distance import Levenshtein

from eartune.core.files import write_json_lines
from eartune.core.fingerprint import fingerprint
from eartune.data.formats.lines import Row
from eartune.results.store import load_predictions
from eartune.synthesis.sentences import SentenceSet
from eartune.text.normalizers import get_normalizer
from eartune.text.phrases import Phrases

# Turns a manifest into a predictions file, and resumes it.
Decode = Callable[[Path, Path], object]

# Counted in letters, a misspelt word costs little, and a lost or invented one costs its whole length.
_MOST_WRONG_SHARE, _FREE_ERRORS = 0.3, 2


class RoundTrip:
    """The recogniser cannot spell the rare terms yet, so any word of about a term's length may stand in its place."""

    def __init__(self, sentences: SentenceSet) -> None:
        self._say = sentences.say
        self._rare = Phrases((sentences.say(word), True) for word in sentences.rare_words)

    def reject_garbled(self, rows: list[Row], folder: Path, decode: Decode) -> None:
        """Marks the rows in place, with what was heard."""
        stem = folder / "round_trip" / fingerprint([row["id"] for row in rows])[:12]
        manifest, predictions = stem.with_suffix(".json"), stem.with_suffix(".heard.jsonl")
        clips = ({"audio_filepath": f"../{r['audio_filepath']}", "text": r["text"], "lang": r["lang"]} for r in rows)
        write_json_lines(manifest, clips)
        decode(manifest, predictions)
        for row, heard in zip(rows, load_predictions(predictions), strict=True):
            if self.is_garbled(row["spoken"], heard["pred_text"]):
                row |= {"rejected": "garbled", "heard": heard["pred_text"]}

    def is_garbled(self, spoken: str, heard: str) -> bool:
        pieces, done = [], 0
        for start, end, _ in self._rare.find(spoken):
            pieces += [_letters(spoken[done:start]), _letters(spoken[start:end])]
            done = end
        pieces.append(_letters(spoken[done:]))
        allowed = _FREE_ERRORS + _MOST_WRONG_SHARE * len("".join(pieces[::2]))
        # "152" may be the recogniser's way to write "one five two".
        readings = {heard, self._say(heard), self._say(regex.sub(r"(?<=\d)[-,.]?(?=\d)", " ", heard))}
        return min(_errors(pieces, _letters(reading)) for reading in readings) > allowed


def _errors(pieces: list[str], heard: str) -> float:
    """Every second piece is a rare term. What was heard for one may have from about half to about twice its length."""
    said = "".join(pieces)
    owners = [number for number, piece in enumerate(pieces) for _ in piece]
    errors = 0
    lengths = {number: len(pieces[number]) for number in range(1, len(pieces), 2)}
    for edit in Levenshtein.editops(said, heard):
        kind, place = edit.tag, edit.src_pos
        touching = owners[max(0, place - (kind == "insert")) : place + 1]
        if (term := next((owner for owner in touching if owner in lengths), None)) is None:
            errors += 1
        else:
            lengths[term] += (kind == "insert") - (kind == "delete")
    plausible = all(0.4 * len(pieces[term]) <= size <= 2 * len(pieces[term]) + 4 for term, size in lengths.items())
    return errors if plausible else float("inf")


def _letters(text: str) -> str:
    return get_normalizer()(text).replace(" ", "")
