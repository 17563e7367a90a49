"""Drafts, guesses and a live feed change when tokens are computed, and never which."""

import pytest
from eartune.engines import jobs as jobs_module
from eartune.tasks.requests import make_request
from random_models import save_llm
from transformers import Lfm2Config, MistralConfig

from eartune.core.records import TRANSCRIBE
from eartune.decoding.backends.batcher import Batcher
from eartune.decoding.backends.builtin import BuiltinEngine
from eartune.decoding.drafts import START, as_characters, guess
from eartune.decoding.generation import Limits
from eartune.models.loading import load_model
from eartune.recipe.load import load_recipe


@pytest.fixture
def steps(monkeypatch):
    real, taken = Batcher.step, []
    monkeypatch.setattr(Batcher, "step", lambda batcher: taken.append(1) or real(batcher))
    return taken


@pytest.fixture
def requests(examples_of):
    return [make_request(example, TRANSCRIBE) for example in examples_of(0.5, 3, 1, 2, 0.7)]


def tokens_of(model, requests, drafts=None):
    engine = BuiltinEngine(model, Limits(8, None), rows=3)
    engine.guesses = drafts is not None
    jobs = [engine.jobs_for(request)[0] for request in requests]
    for job, draft in zip(jobs, drafts or (), strict=False):
        job.draft = START + as_characters(draft)
    list(engine.run(jobs))
    return [(job.tokens, job.finish_reason) for job in jobs]


def test_a_guess_continues_the_draft_or_a_loop():
    draft = START + as_characters([1, 2, 3, 4, 5, 6])
    assert guess([], draft, 3) == [1, 2, 3]
    assert guess([1, 9], draft, 3) == []
    assert guess([1, 9, 3], draft, 9) == [4, 5]
    assert guess([7, 8, 7, 8], "", 5) == []
    assert guess([7, 8, 7, 8, 7, 8], "", 5) == [7, 8, 7, 8, 7]


@pytest.mark.parametrize("kind", ["composed", "sliding window", "whisper"])
def test_no_draft_changes_an_answer_and_a_near_one_saves_steps(kind, build, tiny_whisper, requests, steps, tmp_path):
    if kind == "whisper":
        model = load_model(tiny_whisper, load_recipe(None, {"dtype": "float32"}))
    else:
        model, _ = (
            build() if kind == "composed" else build(llm=save_llm(tmp_path / "l", MistralConfig, sliding_window=9))
        )
    model.capturable = False
    expected, plain_steps = tokens_of(model, requests), len(steps)
    right = [tokens for tokens, _ in expected]
    steps.clear()
    assert tokens_of(model, requests, [[*each[:5], 0, *each[7:], 1, 2] for each in right]) == expected
    assert len(steps) < plain_steps / 2
    for drafts in (right, right[::-1], [each[:4] for each in right], [[3] * 600] * 5, []):
        assert tokens_of(model, requests, drafts) == expected


def test_text_drafts_serve_a_trained_models_long_clips(finished, examples_of, steps):
    model = load_model(finished / "model", load_recipe(None, {"dtype": "float32", "cuda_graphs": False}))
    requests = [make_request(example, TRANSCRIBE) for example in examples_of(0.3, 0.7, 1.2, 0.4, 0.8, 4)]
    engine = BuiltinEngine(model, Limits(4, 1.5))
    assert len(engine.jobs_for(requests[-1])) > 1
    expected = {answer.id: answer for answer in engine.generate(requests)}
    drafts = {name: answer.text for name, answer in expected.items()}
    assert {answer.id: answer for answer in engine.generate(requests, drafts)} == expected
    steps.clear()
    list(engine.generate(requests[:-1], drafts))
    assert not steps


def test_whisper_without_a_language_and_padded_models_take_drafts(build, tiny_whisper, requests, tmp_path):
    padded, _ = build(llm=save_llm(tmp_path / "llm", Lfm2Config, layer_types=["conv", "full_attention"]))
    for model in (padded, load_model(tiny_whisper, load_recipe(None, {"dtype": "float32"}))):
        engine = BuiltinEngine(model, Limits(0, None))
        assert list(engine.generate(requests[:1], {"0": "one <|im_end|> two"})) == list(engine.generate(requests[:1]))


def test_a_cancelled_job_frees_its_slot_for_one_that_came_later(build, requests):
    engine = BuiltinEngine(build()[0], Limits(0, None))
    first, second, alone = (engine.jobs_for(requests[index])[0] for index in (0, 1, 1))
    waiting = [(job, [engine.audio_encoder.fetch(job.audio[0])]) for job in (second, first)]
    for job in engine.stream(lambda idle: waiting.pop() if waiting else None, rows=1):
        job.cancelled = job is first and len(job.tokens) == 3
    list(engine.run([alone]))
    assert (len(first.tokens), first.finish_reason) == (3, None)
    assert second.tokens == alone.tokens


def test_pauses_are_found_once_for_each_content(build, examples_of, monkeypatch):
    real, searches = jobs_module.split_at_pauses, []
    monkeypatch.setattr(jobs_module, "split_at_pauses", lambda *given: searches.append(1) or real(*given))
    engine, request = BuiltinEngine(build()[0], Limits(0, 1)), make_request(examples_of(3)[0], TRANSCRIBE)
    pieces = len(engine.jobs_for(request))
    assert (len(engine.jobs_for(request)), len(searches)) == (pieces, 1)
    examples_of(9)
    assert len(engine.jobs_for(request)) > pieces
