from collections.abc import Sequence
from typing import Any

from eartune.core.errors import UsageError
from eartune.core.files import StrPath
from eartune.core.records import Example
from eartune.data.check import load_checked
from eartune.data.columns import Columns
from eartune.data.perturb import at_speed
from eartune.data.write import audio_folder_of, claim_manifest, save_manifest

DEFAULT_SPEEDS = (0.9, 1.0, 1.1)


def data_perturb(
    source: StrPath,
    out: StrPath,
    *,
    speeds: Sequence[float] = DEFAULT_SPEEDS,
    snr: float | None = None,
    seed: int = 0,
    columns: Columns | None = None,
    skip_bad: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write each row once for each speed, with white noise at `snr` decibels if that is given."""
    if not speeds or not all(0.5 <= speed <= 2 for speed in speeds) or not -20 <= (snr or 0) <= 100:
        raise UsageError("--speed must be from 0.5 to 2, and --snr from -20 to 100.")
    claim_manifest(out, overwrite)
    checked = load_checked(source, target_field=None, columns=columns, skip_bad=skip_bad)
    copies: list[Example] = []
    for speed in dict.fromkeys(speeds):
        copies += at_speed(checked.examples, speed, audio_folder_of(out), snr, seed)
    return save_manifest(out, copies) | {"warnings": checked.summary["warnings"]}
