"""Whisper tiny on real speech."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
import torch
from running import load
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from eartune.audio.decode import load_audio
from eartune.audio.joining import end_to_end
from eartune.core.records import SAMPLE_RATE, TRANSCRIBE, Request
from eartune.data.general_audio import Spoken, first_seconds
from eartune.data.read import read_examples
from eartune.decoding.backends.builtin import TorchBackend
from eartune.decoding.waves import WaveDecoder
from eartune.finetuning.keeping import _transcribes
from eartune.models.scoring import Question
from eartune.synthesis.general_speech import known_clip

ASKED = Request("", (), TRANSCRIBE)


@pytest.fixture(scope="module")
def decoder(published):
    return WaveDecoder(load(published["whisper"]), ASKED)


def test_a_long_recording_is_read_as_transformers_reads_it(decoder, published, shared, monkeypatch):
    examples = read_examples(shared / "data/librispeech/test.json")
    clips = first_seconds((Spoken(load_audio(each.audio[0]), "en", None) for each in examples), 38)
    speech = end_to_end([clip.wave for clip in clips])
    # Transformers fills a short window's features with zeros, and not with silence, so two windows must be whole.
    wave = np.pad(speech, (0, 60 * SAMPLE_RATE - len(speech)))
    theirs, prompts = WhisperForConditionalGeneration.from_pretrained(published["whisper"], dtype=torch.float32), []
    processor = WhisperProcessor.from_pretrained(published["whisper"])
    inputs = processor(
        wave,
        sampling_rate=SAMPLE_RATE,
        truncation=False,
        padding="longest",
        return_attention_mask=True,
        return_tensors="pt",
    )
    theirs.model.decoder.register_forward_pre_hook(
        lambda module, _, named: prompts.append(named["input_ids"][0].tolist()), with_kwargs=True
    )
    options = {"return_timestamps": True, "return_segments": True, "condition_on_prev_tokens": True, "temperature": 0.0}
    (segments,) = theirs.generate(**inputs, language="en", task="transcribe", **options)["segments"]

    rows, write = [], decoder.write
    monkeypatch.setattr(decoder, "write", lambda own, *rest: rows.extend(own) or write(own, *rest))
    (found,) = decoder.read_in_turn([wave], ["en"], [" ".join(each.row["text"].lower() for each in examples[:5])])
    spoken = [each["tokens"] for each in segments if each["start"] * SAMPLE_RATE < len(speech)]
    assert found[: len(spoken)] == [processor.decode(tokens, skip_special_tokens=True).strip() for tokens in spoken]
    assert segments[len(spoken) - 1]["end"] > 35
    assert len(rows) > 1 and rows[1].context > 20
    assert [row.prompt for row in rows[:2]] == [prompt for prompt in prompts if len(prompt) > 1][:2]


def test_silence_has_no_segments(decoder):
    assert decoder.read_in_turn([np.zeros(5 * SAMPLE_RATE, np.float32), np.zeros(0, np.float32)], ["en", None]) == [
        [],
        [],
    ]


def test_whisper_passes_the_probe_for_the_built_in_audio_and_a_random_model_does_not(decoder, tiny_whisper):
    assert _transcribes(decoder.model, ASKED) and not _transcribes(load(tiny_whisper), ASKED)


def test_a_clip_is_read_in_the_language_given_while_the_model_names_its_own(decoder):
    clip = known_clip()
    heard = decoder.hear([clip.wave]) * 3
    asked = [clip._replace(text="A wrong draft."), clip._replace(language=None), clip._replace(language="zh")]
    texts, languages = zip(*decoder.transcribe(heard, asked), strict=True)
    told = decoder.write([decoder.row(heard[0], language) for language in ("en", "en", "zh")], heard)
    assert texts == tuple(decoder.model.processor.text(each.tokens) for each in told) and texts[0] != texts[2]
    assert list(languages) == decoder.languages(heard) == ["en"] * 3


def test_clips_of_any_length_are_decoded_through_the_memory_as_training_scores_them(published, shared, monkeypatch):
    model = load(published["whisper"])
    waves = [load_audio(each.audio[0]) for each in read_examples(shared / "data/librispeech/test.json")[:4]]
    model.update_padding_memory([torch.from_numpy(waves[0])], step=0)
    decoder = WaveDecoder(model, ASKED, training=True)
    # A whole window comes first and last. Slots are used again by longer and shorter clips, and stragglers move down.
    whole = np.resize(waves[0][: 2 * SAMPLE_RATE], 30 * SAMPLE_RATE)
    cuts = [waves[at % 4][: seconds * SAMPLE_RATE] for at, seconds in enumerate([1, 5, 1, 2, 6, 1, 3])]
    clips = decoder.hear([whole, *cuts, whole])
    monkeypatch.setattr(TorchBackend, "rows_for", lambda self, positions: 4)
    monkeypatch.setattr(
        TorchBackend,
        "_take",
        lambda self, feed, rows, _, idle, real=TorchBackend._take: real(self, feed, rows, 1, idle),
    )
    answers = [replace(decoder._generation(decoder.row(clip, "en")), cap=3) for clip in clips]
    answers[2].cap = 16
    states = defaultdict(list)

    def note(logits, histories):
        for own, history in zip(logits, histories, strict=True):
            states[id(history.row)].append((history.tokens, own.log_softmax(-1)))
        return logits

    decoder._decode(answers, clips, [note])
    for answer, clip in zip(answers, clips, strict=True):
        (score,) = model.score([Question(answer.row, [clip.encoded], [answer.tokens])])
        decoded = {
            len(before): odds for before, odds in states[id(answer.row)] if before == answer.tokens[: len(before)]
        }
        found = [decoded[at][token] for at, token in enumerate(answer.tokens)]
        np.testing.assert_allclose(found, score.log_probs, atol=2e-3)
