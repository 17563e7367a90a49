"""Drafts, replayed steps and a live feed change when tokens are computed, and never which."""

from types import SimpleNamespace

import pytest
from random_models import save_llm
from running import decoder_for, requests_of
from transformers import Lfm2Config, MistralConfig

from eartune.decoding import generation as generation_module
from eartune.decoding.backends.batcher import Batcher
from eartune.decoding.backends.stepper import GraphStepper
from eartune.decoding.drafts import START, as_characters, propose
from eartune.decoding.generation import Limits
from eartune.decoding.search import GreedySearch
from eartune.models.loading import load_model
from eartune.recipe.load import load_recipe


@pytest.fixture
def steps(monkeypatch):
    real, taken = Batcher.step, []
    monkeypatch.setattr(Batcher, "step", lambda batcher: taken.append(1) or real(batcher))
    return taken


@pytest.fixture
def requests(examples_of):
    return requests_of(examples_of(0.5, 3, 1, 2, 0.7))


def tokens_of(model, requests, drafts=None):
    decoder = decoder_for(model, Limits(8, None), rows=3, search=GreedySearch(drafts=drafts is not None))
    generations = [decoder.split(request)[0] for request in requests]
    for each, draft in zip(generations, drafts or (), strict=False):
        each.draft = START + as_characters(draft)
    list(decoder.backend.run(generations))
    return [(each.tokens, each.finish_reason) for each in generations]


def test_a_proposal_continues_the_draft_or_a_loop():
    draft = START + as_characters([1, 2, 3, 4, 5, 6])
    assert propose([], draft, 3) == [1, 2, 3]
    assert propose([1, 9], draft, 3) == []
    assert propose([1, 9, 3], draft, 9) == [4, 5]
    assert propose([7, 8, 7, 8], "", 5) == []
    assert propose([7, 8, 7, 8, 7, 8], "", 5) == [7, 8, 7, 8, 7]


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
    requests = requests_of(examples_of(0.3, 0.7, 1.2, 0.4, 0.8, 4))
    decoder = decoder_for(model, Limits(4, 1.5))
    assert len(decoder.split(requests[-1])) > 1
    expected = {answer.id: answer for answer in decoder.generate(requests)}
    drafts = {name: answer.text for name, answer in expected.items()}
    assert {answer.id: answer for answer in decoder.generate(requests, drafts)} == expected
    steps.clear()
    list(decoder.generate(requests[:-1], drafts))
    assert not steps


def test_whisper_without_a_language_and_padded_models_take_drafts(build, tiny_whisper, requests, tmp_path):
    padded, _ = build(llm=save_llm(tmp_path / "llm", Lfm2Config, layer_types=["conv", "full_attention"]))
    for model in (padded, load_model(tiny_whisper, load_recipe(None, {"dtype": "float32"}))):
        decoder = decoder_for(model, Limits(0, None))
        assert list(decoder.generate(requests[:1], {"0": "one <|im_end|> two"})) == list(decoder.generate(requests[:1]))


def test_a_cancelled_generation_frees_its_slot_for_one_that_came_later(build, requests):
    decoder = decoder_for(build()[0], Limits(0, None))
    first, second, alone = (decoder.split(requests[index])[0] for index in (0, 1, 1))
    waiting = [(each, [decoder.backend.encoder.fetch(each.request.audio[0])]) for each in (second, first)]
    for each in decoder.backend.stream(lambda idle: waiting.pop() if waiting else None, rows=1):
        each.cancelled = each is first and len(each.tokens) == 3
    list(decoder.backend.run([alone]))
    assert (len(first.tokens), first.finish_reason) == (3, None)
    assert second.tokens == alone.tokens


def test_pauses_are_found_once_for_each_content(build, examples_of, monkeypatch):
    real, searches = generation_module.cut_for_transcript, []
    monkeypatch.setattr(generation_module, "cut_for_transcript", lambda *given: searches.append(1) or real(*given))
    decoder, request = decoder_for(build()[0], Limits(0, 1)), requests_of(examples_of(3))[0]
    pieces = len(decoder.split(request))
    assert (len(decoder.split(request)), len(searches)) == (pieces, 1)
    examples_of(9)
    assert len(decoder.split(request)) > pieces


def test_steps_of_a_graphs_fixed_shape_give_the_same_tokens(build, requests, monkeypatch):
    """The recording itself needs a GPU. This one computes afresh, from the same inputs into the same output."""

    def record(stepper, inputs, rows, span):
        hidden = stepper._run(inputs, rows, span)
        graph = SimpleNamespace(replay=lambda: hidden.copy_(stepper._run(inputs, rows, span)))
        stepper._graphs[rows, span], stepper._allocations = (graph, inputs, hidden), stepper._cache.allocations
        shapes.add((rows, span))

    model, shapes = build()[0], set()
    model.capturable = False
    expected = tokens_of(model, requests)
    monkeypatch.setattr(GraphStepper, "_record", record)
    model.capturable = True
    assert tokens_of(model, requests) == expected
    assert tokens_of(model, requests, [tokens[:5] for tokens, _ in expected]) == expected
    assert shapes
