"""The official client against a real server, on a tiny model that has learned four tones."""

import base64
import itertools
import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
import tones
import torch
from audio_leaks import encode
from openai.types.audio import Transcription, TranscriptionTextDeltaEvent, TranscriptionTextDoneEvent
from openai.types.chat import ChatCompletion, ChatCompletionChunk

import eartune
from eartune.checkpoint.base_ref import BaseRef
from eartune.core.files import write_json
from eartune.decoding.decoder import Decoder
from eartune.models import loading
from eartune.models.speech_lm import SpeechLM
from eartune.results.store import load_predictions


def sound(audio):
    return {"type": "input_audio", "input_audio": {"data": base64.b64encode(audio).decode(), "format": "wav"}}


def chat(server, *parts, before=(), **options):
    messages = [*before, {"role": "user", "content": list(parts)}]
    return server.client.chat.completions.create(model=server.models[0], messages=messages, **options)


def as_typed(kind, reply):
    """The client builds its objects without checking them."""
    return kind.model_validate(reply.to_dict())


def test_every_answer_is_the_one_that_eval_gave(server, finished, data):
    rows = load_predictions(finished / "predictions/test.tuned.jsonl")
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(
            lambda row: server.transcribe((data["test"].parent / row["audio_filepath"]).read_bytes()), rows
        )
        assert [as_typed(Transcription, reply).text for reply in replies] == [row["pred_text"] for row in rows]
    assert {row["pred_text"] for row in rows} == set(tones.PITCHES)


@pytest.mark.parametrize("suffix", ["mp3", "m4a", "webm", "opus", "ogg", "aiff"])
def test_the_content_decides_the_format(server, tmp_path, suffix):
    file = encode(tmp_path / f"a.{suffix}", tones.speak(["two"], np.random.default_rng(0)), 48_000, 96_000)
    assert server.transcribe(file.read_bytes(), response_format="text") == "two\n"


def test_segments_and_subtitles_have_the_times_of_the_sounds(server, say):
    audio = say(1.5, "three", 4, "one", 1.5, "four", 0.2)
    verbose = server.transcribe(audio, response_format="verbose_json", timestamp_granularities=["segment"])
    assert (verbose.duration, verbose.language) == (8.7, "english")
    times = [(segment.start, segment.end) for segment in verbose.segments]
    assert np.allclose(times, [(1.5, 2), (6, 6.5), (8, 8.5)], atol=0.04)
    texts = [segment.text for segment in verbose.segments]
    assert verbose.text == " ".join(texts) and len(set(texts)) == 3
    srt = server.transcribe(audio, response_format="srt")
    assert srt.startswith(f"1\n00:00:01,480 --> 00:00:02,480\n{texts[0]}\n\n2\n00:00:05,980 --> ")
    assert server.transcribe(audio, response_format="vtt").startswith("WEBVTT\n\n00:00:01.480 --> 00:00:02.480\n")
    assert server.transcribe(say(2), response_format="verbose_json").segments == []


def test_a_long_recording_streams_in_order(server, finished, say, tmp_path):
    audio = say(*[word for word in tones.PITCHES for _ in range(28)])
    *deltas, done = server.transcribe(audio, stream=True)
    text = "".join(as_typed(TranscriptionTextDeltaEvent, event).delta for event in deltas)
    assert text == as_typed(TranscriptionTextDoneEvent, done).text == server.transcribe(audio).text
    (tmp_path / "a.wav").write_bytes(audio)
    assert text == eartune.transcribe(finished, tmp_path / "a.wav")["transcripts"][0]["text"]
    assert len(deltas) > 16 and len(set(text.split())) > 2


def test_characters_that_span_tokens_stream_whole(server, say, monkeypatch):
    def spell(model, logits, positions):
        # The pause lets the server see each token alone.
        time.sleep(0.02)
        token = [*model.processor.tokenize("žluť 北京"), model.processor.terminator][next(steps)]
        return torch.zeros_like(logits).index_fill_(1, positions.new_tensor([token]), 1)

    steps = itertools.count()
    monkeypatch.setattr(SpeechLM, "mask_logits", spell)
    *deltas, done = server.transcribe(say("one"), stream=True)
    assert "".join(event.delta for event in deltas) == done.text == "žluť 北京"


def test_chat_takes_audio_and_streams(server, say):
    reply = as_typed(ChatCompletion, chat(server, sound(say("two")), temperature=0))
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == ("two", "stop")
    stream = chat(server, sound(say("two")), stream=True, stream_options={"include_usage": True})
    *chunks, last = (as_typed(ChatCompletionChunk, chunk) for chunk in stream)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "two"
    assert (chunks[-1].choices[0].finish_reason, last.usage) == ("stop", reply.usage)
    cut = chat(server, sound(say(*["two"] * 20)), max_completion_tokens=2)
    assert (cut.choices[0].finish_reason, cut.usage.completion_tokens) == ("length", 2)


def test_the_models_info_gives_the_prompt_and_a_request_may_replace_it(start, finished, tmp_path, say, monkeypatch):
    model = shutil.copytree(finished / "model", tmp_path / "tones")
    card = json.loads((model / "eartune.json").read_text())
    write_json(model / "eartune.json", card | {"prompt": "Which tone?", "system_prompt": "Be brief."})
    server, asked, real = start(model), [], Decoder.split
    monkeypatch.setattr(Decoder, "split", lambda self, request: asked.append(request) or real(self, request))
    clip, words = sound(say("one")), {"type": "text", "text": "Name it."}
    server.transcribe(say("one"))
    server.transcribe(say("one"), prompt="Name it.", language="cs")
    chat(server, clip)
    chat(server, clip, words, before=[{"role": "developer", "content": "Be long."}])
    chat(server, clip, words, clip)
    assert [(request.prompt, request.system_prompt, request.language) for request in asked] == [
        ("Which tone?", "Be brief.", "en"),
        ("Name it.", "Be brief.", "cs"),
        ("Which tone?", "Be brief.", "en"),
        ("Name it.", "Be long.", "en"),
        ("<audio>\nName it.\n<audio>", "Be brief.", "en"),
    ]
    assert [model.id for model in server.client.models.list()] == ["tones"]


@pytest.mark.parametrize(
    ("options", "param"),
    [
        ({"response_format": "diarized_json"}, "response_format"),
        ({"response_format": "verbose_json", "timestamp_granularities": ["word"]}, "timestamp_granularities.0"),
        ({"response_format": "srt", "stream": True}, "response_format"),
        ({"include": ["logprobs"]}, "include"),
        ({"prompt": "qz" * 400}, "prompt"),
        ({"prompt": "x" * 30_000}, "prompt"),
    ],
)
def test_what_a_transcription_cannot_give_is_refused_by_name(server, say, options, param):
    with pytest.raises(openai.BadRequestError) as caught:
        server.transcribe(say("one"), **options)
    assert (caught.value.param, caught.value.type) == (param, "invalid_request_error")


def test_what_a_chat_cannot_give_is_refused(server, say):
    clip = sound(say("one"))
    for parts, options, message in [
        ([{"type": "text", "text": "Hello"}], {}, "input_audio"),
        ([clip] * 9, {}, "1 to 8"),
        ([clip], {"before": [{"role": "assistant", "content": "Hello"}]}, "no conversation"),
        ([clip], {"n": 2}, "'n'"),
        ([clip], {"stop": "."}, "no 'stop'"),
        ([{"type": "audio_url", "audio_url": {"url": f"{server.url}/health"}}], {}, "audio_url"),
        ([{"type": "input_audio", "input_audio": {"data": f"{server.url}/health"}}], {}, "base64"),
    ]:
        with pytest.raises(openai.BadRequestError, match=message):
            chat(server, *parts, **options)
    with pytest.raises(openai.APIStatusError, match="too long to hear together"):
        chat(server, *[sound(say(*["one"] * 40))] * 2)
    with pytest.raises(openai.NotFoundError, match="no base model"):
        server.transcribe(say("one"), model="base")


def test_a_runs_base_is_served_beside_it_and_whisper_works(start, finished, tiny_whisper, tmp_path, say):
    shutil.copytree(finished / "model", tmp_path / "run/model")
    bases = {"bases": [BaseRef.of(tiny_whisper)]}
    write_json(tmp_path / "run/run.json", json.loads((finished / "run.json").read_text()) | bases)
    (tmp_path / "a.wav").write_bytes(say("two"))
    server = start(tmp_path / "run")
    assert [model.id for model in server.client.models.list()] == ["run", "base"]
    [alone] = eartune.transcribe(tiny_whisper, tmp_path / "a.wav", language="en")["transcripts"]
    assert server.transcribe(say("two"), model="base").text == alone["text"] != "two"
    assert server.transcribe(say("two"), model="run").text == "two"
    with pytest.raises(openai.BadRequestError, match="Whisper has no language 'xx'"):
        server.transcribe(say("two"), model="base", language="xx")


def test_a_model_that_runs_in_padded_batches(start, finished, say, monkeypatch):
    monkeypatch.setattr(loading, "why_unpackable", lambda model: "this test says so")
    server = start(finished)
    with ThreadPoolExecutor(4) as pool:
        texts = pool.map(lambda word: list(server.transcribe(say(word), stream=True))[-1].text, tones.PITCHES)
        assert list(texts) == list(tones.PITCHES)


def test_a_probe_answers_with_its_own_labels_and_scores(start, finished, data, tmp_path, say):
    rows = [json.loads(line) for line in data["dev"].read_text().splitlines()]
    high = {"one": "low", "two": "low", "three": "high", "four": "high"}
    labelled = [
        {**r, "audio_filepath": str(data["dev"].parent / r["audio_filepath"]), "label": high[r["text"]]} for r in rows
    ]
    (tmp_path / "train.json").write_text("".join(f"{json.dumps(row)}\n" for row in labelled))
    eartune.probe(finished, tmp_path / "train.json", tmp_path / "probe", task="classification", features="pooled")
    server = start(tmp_path / "probe")
    with ThreadPoolExecutor(4) as pool:
        choices = list(pool.map(lambda word: chat(server, sound(say(word))).choices[0], high))
    assert [choice.message.content for choice in choices] == list(high.values())
    assert [max(choice.scores, key=choice.scores.get) for choice in choices] == list(high.values())
    with pytest.raises(openai.BadRequestError, match="no subtitles"):
        server.transcribe(say("one"), response_format="srt")
