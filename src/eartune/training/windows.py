"""Rows as a model meets them in a long recording: joined, cut off, timed, after other text, or with nobody speaking.

A model that trains on short clips alone learns to stop after one sentence, and forgets its timestamps.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eartune.audio.decode import load_audio
from eartune.audio.joining import join_in_turn, mix
from eartune.audio.non_speech import non_speech
from eartune.audio.perturb import change_speed
from eartune.audio.phrases import span_of_sound
from eartune.core.records import SAMPLE_RATE
from eartune.models.processor import Processor
from eartune.models.speech_lm import SpeechLM
from eartune.models.token_row import TokenRow
from eartune.recipe.resolved import ResolvedWindows
from eartune.text.join import join_pieces
from eartune.training.examples import Sample, TrainExample, TrainSet, Window

# Of a model's positions. Whisper's runtimes leave half of them to previous text.
_TEXT_SHARE = 0.45
# A longer row would teach segments too long for a subtitle.
_LONGEST_SEGMENT = 15 * SAMPLE_RATE
_MOST_PREVIOUS_ROWS = 12
_SHORTEST_NON_SPEECH = SAMPLE_RATE


def longest_window(model: SpeechLM) -> int:
    """In samples. A composed model is never given more than it has trained on."""
    return int(SAMPLE_RATE * min(model.processor.window_seconds, model.info.longest_seconds or np.inf))


class WindowPlanner:
    """Works on counts alone."""

    def __init__(self, model: SpeechLM, train_set: TrainSet, shares: ResolvedWindows) -> None:
        processor, self._shares, self._longest = model.processor, shares, longest_window(model)
        self._text_lengths = train_set.target_lengths.tolist()
        self._lengths = [sum(example.clip_lengths) for example in train_set.examples]
        self._tokens_per_sample = processor.audio_tokens(self._longest) / self._longest
        # A row with several clips stays as it is, and others join only rows that are asked in the same way.
        kinds: dict[object, int] = {}
        self._kinds = [
            kinds.setdefault(replace(each.request, id="", audio=()), len(kinds)) if len(each.clip_lengths) == 1 else -1
            for each in train_set.examples
        ]
        whole = processor.row(train_set.examples[0].request, [self._longest])
        self._text_room = _TEXT_SHARE * (processor.max_positions - len(whole.prompt))
        self._overhead = processor.cost(whole) - processor.audio_tokens(self._longest) - train_set.prefix_length

    def plan(self, samples: Sequence[Sample], budget: int, rng: np.random.Generator) -> list[Sample]:
        """An epoch's rows, each exactly once, in a new order. A joined window costs about `budget` at most."""
        planned, by_kind = [], defaultdict(list)
        for sample in samples:
            by_kind[self._kinds[sample.example]].append(sample)
        planned += by_kind.pop(-1, [])
        for own in by_kind.values():
            joins = rng.random(len(own)) < self._shares.joined
            pool = [sample for sample, joined in zip(own, joins, strict=True) if joined]
            windows = list(self._join(pool, budget, rng))
            windows += [self._alone(sample) for sample, joined in zip(own, joins, strict=True) if not joined]
            planned += [self._dressed(window, own, rng) for window in windows]
        for _ in range(rng.binomial(len(planned), self._shares.non_speech)):
            sample = samples[int(rng.integers(len(samples)))]
            length = self._lengths[sample.example] if rng.random() < 0.8 else rng.integers(self._longest)
            silent = Window((), [], int(min(self._longest, max(_SHORTEST_NON_SPEECH, length))))
            planned.append(self._dressed(sample._replace(window=silent), [sample], rng))
        return [planned[index] for index in rng.permutation(len(planned))]

    def _alone(self, sample: Sample) -> Sample:
        return sample._replace(window=Window((sample,), [0], self._length(sample)))

    def _join(self, pool: list[Sample], budget: int, rng: np.random.Generator) -> Iterator[Sample]:
        # With two timestamps for each row.
        texts = np.cumsum([0, *(self._text_lengths[sample.example] + 2 for sample in pool)])
        lengths = list(map(self._length, pool))
        ends = np.cumsum([0, *lengths])

        def fits(clips: range) -> bool:
            text, audio = texts[clips.stop] - texts[clips.start], ends[clips.stop - 1] - ends[clips.start]
            return text <= self._text_room and self._cost(audio, text) <= budget

        for joined in join_in_turn(lengths, self._longest, rng, fits):
            rows = tuple(pool[index] for index in joined.clips)
            yield rows[0]._replace(window=Window(rows, joined.starts, joined.samples, joined.cut_off))

    def _dressed(self, sample: Sample, alike: Sequence[Sample], rng: np.random.Generator) -> Sample:
        """With or without timestamps, and after the text of some rows that are `alike`."""
        window = sample.window
        assert window
        text = sum(self._text_lengths[row.example] for row in window.whole_rows)
        can_time = text <= self._text_room and all(self._length(row) <= _LONGEST_SEGMENT for row in window.rows)
        # Only timestamps can say that speech is cut off, and runtimes cut it off in every window.
        timed = can_time and rng.random() < self._shares.timestamps ** (0.25 if window.cut_off else 1)
        if window.cut_off and not timed:
            end = window.starts[-2] + self._length(window.rows[-2])
            window = Window(window.whole_rows, window.starts[:-1], end)
        previous: list[int] = []
        if rng.random() < self._shares.previous_text:
            drawn = rng.integers(len(alike), size=rng.integers(1, _MOST_PREVIOUS_ROWS + 1))
            heard = {row.example for row in window.rows}
            previous = [alike[index].example for index in drawn if alike[index].example not in heard]
        if len(window.rows) == 1 and window.starts == [0] and not (timed or previous):
            return sample._replace(window=None)
        text += 2 * timed * len(window.rows) + min(sum(self._text_lengths[at] for at in previous), int(self._text_room))
        window = window._replace(timed=timed, previous=tuple(previous))
        return sample._replace(window=window, cost=self._cost(window.samples, text))

    def _length(self, sample: Sample) -> int:
        return round(self._lengths[sample.example] / sample.speed)

    def _cost(self, samples: int, text: int) -> int:
        return int(self._overhead + samples * self._tokens_per_sample + text)


def plan_windows(model: SpeechLM, train_set: TrainSet, shares: ResolvedWindows) -> WindowPlanner | None:
    return WindowPlanner(model, train_set, shares) if any(shares.model_dump().values()) else None


class Rendered(NamedTuple):
    row: TokenRow
    wave: np.ndarray


def render(
    processor: Processor, examples: Sequence[TrainExample], sample: Sample, rng: np.random.Generator
) -> Rendered:
    window = sample.window
    assert window
    request, times = examples[sample.example].request, processor.timestamps
    waves = [change_speed(load_audio(examples[row.example].request.audio[0]), row.speed) for row in window.rows]
    wave = mix(waves, window.starts, window.samples) if waves else non_speech(window.samples, rng)
    texts = [examples[row.example].target for row in window.whole_rows]
    row = processor.row(request, [window.samples], join_pieces(texts))
    if not times:
        return Rendered(row, wave)
    if window.timed:
        spans = [np.add(span_of_sound(own), at / SAMPLE_RATE) for own, at in zip(waves, window.starts, strict=True)]
        segments = [
            (start, processor.answer_ids(request, text)[:-1], end)
            for text, (start, end) in zip(texts, spans, strict=False)
            if text
        ]
        is_cut = window.cut_off and spans[-1][0] * SAMPLE_RATE < window.samples
        row = replace(times.timed(row), target=times.write(segments, spans[-1][0] if is_cut else None))
    row = times.after(_previous_text(processor, [examples[index] for index in window.previous], window.timed), row)
    # The language stays in the prompt. Taught, it would be heard in other languages too.
    return Rendered(row, wave)


def _previous_text(processor: Processor, examples: Sequence[TrainExample], timed: bool) -> list[int]:
    """Runtimes pass on what the model wrote, timestamps included."""
    times, start = processor.timestamps, 0.0
    tokens: list[int] = []
    for example in examples:
        text = processor.answer_ids(example.request, example.target)[:-1]
        seconds = example.clip_lengths[0] / SAMPLE_RATE
        start = start if start + seconds <= processor.window_seconds else 0.0
        tokens += [times.token(start), *text, times.token(start + seconds)] if times and timed and text else text
        start += seconds
    return tokens
