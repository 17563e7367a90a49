"""Runs a job on many clips in threads."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from eartune.core.cache import CacheError
from eartune.core.errors import EartuneError
from eartune.core.parallel import prefetch
from eartune.core.progress import track
from eartune.core.records import AudioRef, Example

# Handing a short clip to a thread costs about as much as decoding it.
_CLIPS_IN_TASK = 8


def distinct_clips(examples: Sequence[Example]) -> list[AudioRef]:
    return list({clip: None for example in examples for clip in example.audio})


def map_clips[T](
    job: Callable[[AudioRef], T], clips: Sequence[AudioRef], label: str
) -> Iterator[tuple[AudioRef, T | EartuneError]]:
    """Yield each clip with its result, or with the reason that it cannot be read."""

    def attempt(clip: AudioRef) -> tuple[AudioRef, T | EartuneError]:
        try:
            return clip, job(clip)
        except EartuneError as error:
            # A new error has no traceback, which would keep the clip's samples alive.
            return clip, EartuneError(error.message, error.file)
        except CacheError:
            # The cache is at fault, and not this clip.
            raise
        except OSError as error:
            return clip, EartuneError(f"the file cannot be read ({error.strerror}).", clip.path)

    tasks = (clips[first : first + _CLIPS_IN_TASK] for first in range(0, len(clips), _CLIPS_IN_TASK))
    return track(chain.from_iterable(prefetch(lambda task: list(map(attempt, task)), tasks)), label, len(clips))
