"""TensorBoard's event files. Not through `SummaryWriter`, whose thread meets a full disk with a traceback."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter


@contextmanager
def scalar_log(folder: Path | None, first_step: int) -> Iterator[Callable[[str, float, int], None]]:
    """Yield a function of a name, a value and a step. With no folder it records nothing."""
    if folder is None:
        yield lambda name, value, step: None
        return
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / f"events.out.tfevents.{time.time():.0f}.{os.getpid()}").open("ab") as file:

        def write(**fields: Any) -> None:
            RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())
            file.flush()

        write(file_version="brain.Event:2")
        # After a restart, TensorBoard then drops what was logged beyond the last checkpoint.
        write(step=first_step, session_log=SessionLog(status=SessionLog.START))
        yield lambda name, value, step: write(step=step, summary={"value": [{"tag": name, "simple_value": value}]})
