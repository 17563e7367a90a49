"""Rows of tones, each with silence around it, in windows for Whisper's own tokenizer."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import tones
import torch
from adapting import adapted
from running import load

from eartune.audio.decode import write_audio
from eartune.core.records import SAMPLE_RATE, TRANSCRIBE, AudioRef, Request
from eartune.models.audio_encoder import AudioEncoder
from eartune.recipe.resolved import ResolvedWindows
from eartune.training.backward import accumulate
from eartune.training.batches import load_batch
from eartune.training.examples import TrainExample, TrainSet
from eartune.training.schedule import Schedule
from eartune.training.windows import plan_windows, render

SHARES = ResolvedWindows(joined=0.7, timestamps=0.5, previous_text=0.5, non_speech=0.1)
# The silence before and after each row's sound, and how far from the sound its times may be.
MARGIN, NEAR = 0.5, 0.2


@pytest.fixture(scope="module")
def whisper(published):
    return load(published["whisper"])


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """Among them: two languages, a row that fills a window, one that nearly fills the decoder, and one with no text."""
    folder, rng, made = tmp_path_factory.mktemp("rows"), np.random.default_rng(0), []
    for index, seconds in enumerate([28.9, 17, *rng.uniform(0.4, 6, 38)]):
        wave = np.pad(tones.speak(["two"], rng, round(seconds, 1)), int(MARGIN * SAMPLE_RATE))
        write_audio(path := folder / f"{index}.wav", wave)
        request = Request(str(index), (AudioRef(str(path)),), TRANSCRIBE, language="es" if index % 4 == 3 else "en")
        text = "" if index == 2 else f"Row {index}" + " go" * {4: 438, 5: 150, 6: 150}.get(index, index % 5) + "."
        made.append(TrainExample(request, text, (len(wave),), ""))
    return made


def epochs(model, examples, count=4, shares=SHARES, budget=4000, seed=0):
    train_set = TrainSet(model, examples, [len(examples)], [None], vary_speed=True)
    schedule = Schedule(train_set, count, budget, seed, plan_windows(model, train_set, shares))
    return [[sample for step in schedule.epoch(epoch) for sample in step] for epoch in range(count)]


def rendered(model, examples, planned):
    samples = [sample for epoch in planned for sample in epoch if sample.window]
    return [(each.window, *render(model.processor, examples, each, np.random.default_rng(0))) for each in samples]


@pytest.fixture(scope="module")
def windows(whisper, examples):
    return rendered(whisper, examples, epochs(whisper, examples, 8))


def answer(whisper, row):
    """Without any choice of language before it."""
    times = whisper.processor.timestamps
    return [token for token in row.target if not times.terminator < token < times.zero]


@pytest.mark.parametrize("budget", [100, 4000])
@pytest.mark.parametrize("share", [0.3, 1.0])
def test_each_row_is_taught_once_an_epoch_among_rows_asked_as_it_is(whisper, examples, share, budget):
    shares = ResolvedWindows(**dict.fromkeys(SHARES.model_dump(), share))
    planned = epochs(whisper, examples, 20, shares, budget)
    for epoch in planned:
        assert Counter(row.example for sample in epoch for row in sample.rows) == Counter(range(len(examples)))
        for sample in (each for each in epoch if each.window):
            heard, previous = {row.example for row in sample.window.rows}, set(sample.window.previous)
            assert len({examples[at].request.language for at in {sample.example, *heard, *previous}}) == 1
            assert not heard & previous
    assert (
        planned[:2] == epochs(whisper, examples, 2, shares, budget) != epochs(whisper, examples, 2, shares, budget, 1)
    )


def test_with_no_shares_rows_stay_as_they_are(whisper, examples):
    (epoch,) = epochs(whisper, examples, 1, ResolvedWindows(**dict.fromkeys(SHARES.model_dump(), 0)))
    assert len(epoch) == len(examples) and not any(sample.window for sample in epoch)


def test_every_window_fits_the_model_and_reads_back_as_its_rows(whisper, examples, windows):
    processor = whisper.processor
    kinds = Counter((len(window.rows) > 1, window.timed, bool(row.context)) for window, row, _ in windows)
    assert len(kinds) == 8
    for window, row, wave in windows:
        assert not processor.why_unfit(row) and row.samples == (len(wave),)
        said = " ".join(examples[each.example].target for each in window.whole_rows)
        assert processor.tokenizer.decode(row.target, skip_special_tokens=True).split() == said.split()
        whole = processor.tokenizer.decode(row.prompt + row.target)
        previous, asked = re.fullmatch(r"(?:<\|startofprev\|>(.+))?(<\|startoftranscript\|>.*)", whole).groups("")
        assert " ".join(["", *filter(None, (examples[at].target for at in window.previous))]).endswith(previous)
        assert re.match(r"<\|startoftranscript\|><\|e[ns]\|><\|transcribe\|>", asked)
        assert ("<|notimestamps|>" in asked) != window.timed and asked.endswith("<|endoftext|>")


def test_times_lie_near_the_sound_of_each_row(whisper, examples, windows):
    checked = 0
    for window, row, wave in (each for each in windows if each[0].timed):
        found = whisper.processor.tokenizer.decode(answer(whisper, row), output_offsets=True)["offsets"]
        spoken = [
            pair for pair in zip(window.whole_rows, window.starts, strict=False) if examples[pair[0].example].target
        ]
        assert [each["text"].strip() for each in found] == [examples[own.example].target for own, _ in spoken]
        for index, (segment, (own, at)) in enumerate(zip(found, spoken, strict=True)):
            length = examples[own.example].clip_lengths[0] / SAMPLE_RATE
            start, end = at / SAMPLE_RATE + np.array([MARGIN, length - MARGIN]) / own.speed
            assert wave[int(start * SAMPLE_RATE) : int(end * SAMPLE_RATE)].std() > 0.05
            # Runtimes let no window's first segment start after a second.
            assert segment["timestamp"] == pytest.approx((start if index else min(start, 1), end), abs=NEAR)
            checked += 1
    assert checked > 50


def test_a_timed_target_is_one_that_decoding_allows(whisper, windows):
    times = whisper.processor.timestamps
    for target in [answer(whisper, row) for window, row, _ in windows if window.timed and len(row.target) < 90][:25]:
        logits = torch.zeros(len(target), times.zero + 1501)
        logits[range(len(target)), target] = 30
        assert times.mask(logits, [target[:at] for at in range(len(target))]).argmax(-1).tolist() == target


def test_speech_that_is_cut_off_gets_a_start_and_no_text_so_a_runtime_goes_back_for_it(whisper, windows):
    times, cut = whisper.processor.timestamps, 0
    for window, row, _ in (each for each in windows if each[0].rows):
        assert window.timed or not window.cut_off
        sound_starts = window.starts[-1] / SAMPLE_RATE + MARGIN / window.rows[-1].speed
        tokens = answer(whisper, row)[:-1]
        if window.cut_off and sound_starts < 30 and times.words(tokens):
            assert (tokens[-1] - times.zero) / 50 == pytest.approx(sound_starts, abs=NEAR)
            assert times.read(tokens)[1] <= sound_starts
            cut += 1
        elif window.timed and not window.cut_off:
            assert times.read(tokens)[1] is None
    assert cut > 3


def test_where_nobody_speaks_the_target_has_no_words(whisper, windows):
    times = whisper.processor.timestamps
    found = {(window.timed, *row.target) for window, row, _ in windows if not window.rows}
    assert found == {(False, times.terminator), (True, times.zero, times.terminator)}


def test_a_speech_llm_joins_only_single_clips_with_one_prompt_within_the_length_that_it_knows(build, examples):
    model, _ = build()
    model.info = replace(model.info, longest_seconds=12)

    def asked(index, example):
        clips = 2 if index % 5 == 0 else 1
        request = replace(
            example.request, audio=clips * example.request.audio, prompt=f"Say {index % 2}.", language=None
        )
        return replace(example, request=request, clip_lengths=clips * example.clip_lengths)

    own = [asked(*pair) for pair in enumerate(examples[7:])]
    planned = epochs(model, own, 3, ResolvedWindows(joined=1, timestamps=0, previous_text=0, non_speech=0.5), 400)
    assert all(sorted(row.example for each in epoch for row in each.rows) == [*range(len(own))] for epoch in planned)
    found = rendered(model, own, planned)
    assert max(len(window.rows) for window, _, _ in found) > 1
    for window, row, wave in found:
        rows = [own[each.example] for each in window.rows]
        assert len({each.request.prompt for each in rows}) <= 1 and all(len(each.clip_lengths) == 1 for each in rows)
        assert len(wave) <= 12 * SAMPLE_RATE and not window.cut_off and not model.processor.why_unfit(row)
        assert model.processor.text(row.target[:-1]) == " ".join(each.target for each in rows)


def test_noise_in_the_place_of_a_row_with_two_clips_is_trained_on(tiny_whisper, tiny_llm, examples):
    model, recipe = adapted(tiny_whisper, tiny_llm)
    one = examples[7]
    own = [replace(one, request=replace(one.request, audio=2 * one.request.audio), clip_lengths=2 * one.clip_lengths)]
    (epoch,) = epochs(model, own, 1, ResolvedWindows(joined=0, timestamps=0, previous_text=0, non_speech=1))
    batch = load_batch(model, own, epoch, encoder := AudioEncoder(model), recipe)
    assert len(batch.fetched) == 3 and accumulate(model, batch, encoder, recipe, 1.0).isfinite().all()
