"""How much audio llama.cpp shows its LLM: whole 30 s windows, with all of their padding."""

import math
import zlib

from eartune.core.errors import EartuneError
from eartune.core.records import SAMPLE_RATE

WINDOW_SAMPLES, WINDOW_FRAMES = 30 * SAMPLE_RATE, 1500
FRAMES_PER_TOKEN = 10
# On Whisper's scale. llama.cpp keeps every band's power above 2^-24, which raises the padding of a quiet clip.
QUIETEST_MEL = (math.log10(2**-24) + 4) / 4


def count_windows(samples: int) -> int:
    """Some builds give a short clip a second, silent window. Half of all lengths get one here, to teach both."""
    return max(-(-samples // WINDOW_SAMPLES), 1 + zlib.crc32(str(samples).encode()) % 2)


def require_connector(kind: str, frames_per_token: int) -> None:
    """llama.cpp has one of the connectors. It rounds a window's tokens in two ways, and aborts if they disagree."""
    fixes = [] if kind == "stack" else ["--set connector.kind=stack"]
    if WINDOW_FRAMES % frames_per_token:
        fixes.append(f"--set connector.frames_per_token={FRAMES_PER_TOKEN}")
    if fixes:
        raise EartuneError(
            f"llama.cpp runs only a stack connector whose frames_per_token divides {WINDOW_FRAMES}, and this is {kind} "
            f"at {frames_per_token}. Train from --encoder and --llm with --set encoder.window=llama_cpp "
            f"{' '.join(fixes)}."
        )
