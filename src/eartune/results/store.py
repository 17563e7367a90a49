"""Predictions that reach the disk as they are made, so that decoding resumes where it stopped."""

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from eartune.core.errors import EartuneError
from eartune.core.files import json_line, parse_json, read_json, read_json_lines, write_json, write_json_lines
from eartune.core.fingerprint import file_fingerprint
from eartune.core.outputs import files_error
from eartune.core.records import Prediction

FORMAT_VERSION = 1


class PredictionLog:
    """A file of answers, in the order in which they came."""

    def __init__(self, file: Path) -> None:
        self.file = file

    def recover(self) -> dict[str, Prediction]:
        done = {}
        for line in self.file.read_bytes().splitlines() if self.file.exists() else ():
            # A stop can cut a line short.
            with suppress(ValueError, TypeError):
                prediction = Prediction(**parse_json(line))
                done[prediction.id] = prediction
        return done

    @contextmanager
    def appending(self) -> Iterator[dict[str, Prediction]]:
        """Yield the predictions that were made before a stop, by id. `append` works inside."""
        done = self.recover()
        write_json_lines(self.file, map(asdict, done.values()))
        with self.file.open("ab") as self._open:
            yield done

    def append(self, prediction: Prediction) -> None:
        self._open.write(json_line(asdict(prediction)))
        self._open.flush()

    def forget(self, ids: Container[str]) -> None:
        if others := [asdict(prediction) for prediction in self.recover().values() if prediction.id not in ids]:
            write_json_lines(self.file, others)
        else:
            self.file.unlink(missing_ok=True)


class PredictionStore(PredictionLog):
    """`out` appears only when it is whole. Beside it, a hidden stamp says what it was made from.

    `earlier` are the fingerprints that earlier releases gave the same work. With `overwrite`, what is there is not
    reused, whatever it was made from, unless it is this work's and unfinished.
    """

    def __init__(self, out: Path, fingerprint: str, earlier: Sequence[str] = (), overwrite: bool = False) -> None:
        super().__init__(out.with_name(f"{out.name}.partial"))
        self._out, self._overwrite, self._stamp_file = out, overwrite, out.with_name(f".{out.name}.stamp")
        self._fingerprint, self._earlier = fingerprint, earlier

    def finished(self) -> list[dict[str, Any]] | None:
        """The rows, if the same work was finished before. Other work's files are refused."""
        stamp = self._stamp()
        ours = stamp.get("fingerprint") in (self._fingerprint, *self._earlier)
        if ours and self.file.exists():
            return None
        if ours and self._out.exists() and not self._overwrite:
            # Another command may have written the file since.
            content = file_fingerprint(self._out)
            if stamp.get("content", content) == content:
                return load_predictions(self._out)
        # An empty log is all that a stop before the stamp leaves.
        others = [self._out] * self._out.exists() + [self.file] * (self.file.exists() and self.file.stat().st_size > 0)
        if others and not self._overwrite:
            why = ", made with another model, data or settings, or changed since"
            raise files_error(others, "Choose another --out, or pass --overwrite.", why)
        if not ours:
            self.file.unlink(missing_ok=True)
        return None

    @contextmanager
    def appending(self) -> Iterator[dict[str, Prediction]]:
        # The log comes first: while it is there, an older `out` cannot pass for this work's.
        with super().appending() as done:
            if self._out.exists():
                # As private as the file that it is for.
                self.file.chmod(self._out.stat().st_mode | 0o600)
            self._write_stamp()
            yield done

    def finish(self, rows: Sequence[dict[str, Any]]) -> None:
        write_json_lines(self._out, rows)
        self._write_stamp(content=file_fingerprint(self._out))
        self.file.unlink()

    def _stamp(self) -> dict[str, Any]:
        try:
            return dict(read_json(self._stamp_file))
        except (FileNotFoundError, ValueError, TypeError):
            return {}

    def _write_stamp(self, **more: str) -> None:
        write_json(self._stamp_file, {"format_version": FORMAT_VERSION, "fingerprint": self._fingerprint, **more})


def load_predictions(path: Path) -> list[dict[str, Any]]:
    try:
        return read_json_lines(path)
    except ValueError:
        raise EartuneError("these predictions were changed after they were made. Delete the file.", path) from None
