"""Predictions that reach the disk as they are made, so that decoding resumes where it stopped."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import orjson

from eartune.core.errors import EartuneError
from eartune.core.files import json_line, read_json, write_json, write_json_lines
from eartune.core.records import Prediction

FORMAT_VERSION = 1


class PredictionStore:
    """`out` appears only when it is whole. Beside it, a hidden stamp says what it was made from.

    `earlier` are the fingerprints that earlier releases gave the same work. With `overwrite`, what is there is not
    reused, whatever it was made from, unless it is this work's and unfinished.
    """

    def __init__(self, out: Path, fingerprint: str, earlier: Sequence[str] = (), overwrite: bool = False) -> None:
        self._out, self._overwrite = out, overwrite
        self._stamps = [{"format_version": FORMAT_VERSION, "fingerprint": each} for each in (fingerprint, *earlier)]
        self._partial, self._stamp_file = out.with_name(f"{out.name}.partial"), out.with_name(f".{out.name}.stamp")

    def finished(self) -> list[dict[str, Any]] | None:
        """The rows, if the same work was finished before. Other work's files are refused."""
        ours = self._stamp_file.is_file() and read_json(self._stamp_file) in self._stamps
        if not ours and not self._overwrite and (self._out.exists() or self._partial.exists()):
            raise EartuneError(
                "this exists, and was not made from the same model, data and settings. Choose another --out, or "
                "pass --overwrite.",
                self._out if self._out.exists() else self._partial,
            )
        if not ours:
            self._partial.unlink(missing_ok=True)
        elif not self._overwrite and self._out.exists() and not self._partial.exists():
            return load_predictions(self._out)
        return None

    @contextmanager
    def appending(self) -> Iterator[dict[str, Prediction]]:
        """Yield the predictions that were made before a stop, by id. `append` works inside."""
        done = self._recover()
        # The partial file comes first: while it is there, an older `out` cannot pass for this work's.
        write_json_lines(self._partial, map(asdict, done.values()))
        write_json(self._stamp_file, self._stamps[0])
        with self._partial.open("ab", buffering=0) as self._log:
            yield done

    def append(self, prediction: Prediction) -> None:
        self._log.write(json_line(asdict(prediction)))

    def finish(self, rows: Sequence[dict[str, Any]]) -> None:
        write_json_lines(self._out, rows)
        self._partial.unlink()

    def _recover(self) -> dict[str, Prediction]:
        done = {}
        for line in self._partial.read_bytes().splitlines() if self._partial.exists() else ():
            # A kill can cut the last line short.
            with suppress(orjson.JSONDecodeError):
                prediction = Prediction(**orjson.loads(line))
                done[prediction.id] = prediction
        return done


def load_predictions(path: Path) -> list[dict[str, Any]]:
    try:
        return [orjson.loads(line) for line in path.read_bytes().splitlines()]
    except orjson.JSONDecodeError:
        raise EartuneError("these predictions were changed after they were made. Delete the file.", path) from None
