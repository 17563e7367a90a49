"""A search and logit rules change which tokens come, with no change to the step."""

from dataclasses import replace

import pytest
import torch
from running import decoder_for, recipe_with, requests_of

from eartune.core.errors import EartuneError
from eartune.decoding.drafts import START, as_characters
from eartune.models.loading import load_model


def never_twice(logits, histories):
    for row, history in zip(logits, histories, strict=True):
        row[history.tokens] = -torch.inf
    return logits


def answer(decoder, request, draft=()):
    (generation,) = decoder.split(request)
    generation.draft = START + as_characters(draft)
    return next(decoder.backend.run([generation])).tokens


def test_a_rule_sees_each_tokens_history_even_within_a_draft(build, examples_of):
    model, (request,) = build()[0], requests_of(examples_of(2))
    free, ruled = (answer(decoder_for(model, rules=rules), request) for rules in ([], [never_twice]))
    assert len(set(free)) < len(free)
    assert len(set(ruled)) == len(ruled) > 8
    for draft in (free, ruled):
        assert answer(decoder_for(model, rules=[never_twice]), request, draft) == ruled


def test_a_padded_model_refuses_a_rule_that_it_would_ignore(build):
    model, _ = build()
    model.unpackable = "this test says so"
    with pytest.raises(EartuneError, match="no added rules: this test says so"):
        decoder_for(model, rules=[never_twice])


@pytest.mark.parametrize("unpackable", [None, "this test says so"])
def test_whisper_with_no_language_is_held_to_the_task_of_its_request(tiny_whisper, examples_of, unpackable):
    model, (request,) = load_model(tiny_whisper, recipe_with({"task": "translation"})), requests_of(examples_of(1))
    model.unpackable, processor = unpackable, model.processor
    for task, asked in {"transcribe": request, "translate": replace(request, prompt="Translate.")}.items():
        language, *opening = answer(decoder_for(model), asked)[:3]
        assert language in processor.language_tokens.values()
        assert opening == [processor.tasks[task], processor.no_timestamps]
