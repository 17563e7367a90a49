"""Speaks a set of sentences into a manifest: which voice says each, and what happens to a clip that fails."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from eartune.core.errors import EartuneError
from eartune.core.files import write_json_lines
from eartune.core.fingerprint import fingerprint
from eartune.core.progress import track
from eartune.data.formats.lines import Row
from eartune.synthesis.inputs import Sentence
from eartune.synthesis.round_trip import Decode, RoundTrip
from eartune.synthesis.sentences import SentenceSet
from eartune.synthesis.utterances import SILENT, Utterance, synthesize
from eartune.synthesis.variation import Variation
from eartune.synthesis.voice import Voice

_CLIPS_IN_FOLDER = 1000
_ATTEMPTS = 3
_MOST_SILENT_IN_A_ROW = 10


def write_speech(
    folder: Path,
    sentences: SentenceSet,
    repeats: Sequence[int],
    voices: Sequence[Voice],
    variation: Variation,
    seed: int,
    decode: Decode | None,
    workers: int | None,
) -> tuple[list[Row], dict[str, Any]]:
    """Speak each sentence so many times. Return the manifest's rows, and what synth.json says of them."""

    def utterance(number: int, line: Sentence, turn: int, attempt: int) -> Utterance:
        """Another attempt has the next voice and other random numbers."""
        voice = voices[(turn + attempt) % len(voices)]
        own_seed = int(fingerprint(str(seed), line.text, number, attempt)[:15], 16)
        # The name follows the content, so a clip on disk can never be taken for another line's.
        name = f"{number // _CLIPS_IN_FOLDER:03}/{number:06}-{fingerprint(own_seed, line.spoken, voice.name)[:8]}"
        return Utterance(name, line, sentences.language, voice, variation, own_seed)

    pending = dict(enumerate(_turns(sentences, repeats)))
    kept: dict[int, Row] = {}
    rejected: list[Row] = []
    for attempt in range(_ATTEMPTS):
        rows = _speak([utterance(n, *each, attempt) for n, each in pending.items()], folder, workers, rejected)
        if decode and (clips := [row for row in rows if "rejected" not in row]):
            RoundTrip(sentences).reject_garbled(clips, folder, decode)
        kept |= {number: row for number, row in zip(pending, rows, strict=True) if "rejected" not in row}
        pending = {number: each for number, each in pending.items() if number not in kept}
        rejected += [row for row in rows if "rejected" in row]
    write_json_lines(folder / "rejected.jsonl", rejected)
    if not kept:
        raise EartuneError("every clip was rejected. This file gives the causes.", folder / "rejected.jsonl")
    rows = [kept[number] for number in sorted(kept)]
    write_json_lines(folder / "manifest.json", rows)
    by_voice = Counter((row["voice"], row["voice_licence"]) for row in rows)
    return rows, {
        "manifest": str(folder / "manifest.json"),
        "rows": len(rows),
        "seconds": round(sum(row["duration"] for row in rows), 2),
        "voices": [{"name": name, "licence": licence, "rows": count} for (name, licence), count in by_voice.items()],
        "rejected": dict(Counter(row["rejected"] for row in rejected)),
        "dropped_rows": len(pending),
    }


def _turns(sentences: SentenceSet, repeats: Sequence[int]) -> Iterator[tuple[Sentence, int]]:
    """Each row's sentence and voice number. Each term, and each repeated sentence, goes round all the voices."""
    turns: dict[str, int] = {}
    for line, times in zip(sentences.lines, repeats, strict=True):
        subject = next(iter(sentences.terms_in(line.text)), line.text)
        first = turns.get(subject, len(turns))
        turns[subject] = first + times
        yield from ((line, turn) for turn in range(first, first + times))


def _speak(utterances: list[Utterance], folder: Path, workers: int | None, rejected: list[Row]) -> list[Row]:
    # A line that was silent before is no sign of a broken voice, and retries put such lines next to each other.
    mute_lines = {row["text"] for row in rejected if row["rejected"] == SILENT}
    rows = []
    silent = 0
    for row in track(synthesize(utterances, folder, workers), "Speaking", len(utterances)):
        silent = silent + 1 if row.get("rejected") == SILENT and row["text"] not in mute_lines else 0
        if silent == _MOST_SILENT_IN_A_ROW:
            raise EartuneError(
                f"{silent} clips in a row came back empty or silent, the last from {row['voice']}. Check the voice or "
                "its server, and repeat the command to resume."
            )
        rows.append(row)
    return rows
