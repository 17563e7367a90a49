"""A reasoning model's thoughts never become sentences or prompts."""

from pathlib import Path

import pytest
import torch

import eartune
from eartune import EartuneError
from eartune.core.endpoint import Endpoint
from eartune.results.store import load_predictions
from eartune.synthesis.writer import Writer

THOUGHTS, ANSWER = "The user wants talk of cars.\nI could mention the tyres.\n", "Check the oil."
MARKS = [
    ("<think>\n", "</think>"),
    ("", "</think>"),
    ("<thinking>", "</thinking>\n<answer>"),
    ("[THINK]", "[/THINK]"),
    ("<seed:think>", "</seed:think>"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("analysis", "assistantfinal"),
    ("Here is my thought process:\n", "Here is my response:"),
]


def reply(content, finish_reason="stop", **fields):
    return 200, {"choices": [{"message": {"content": content, **fields}, "finish_reason": finish_reason}]}, {}


@pytest.fixture
def sentences(server, tmp_path):
    def run():
        options = {"llm": "m", "llm_url": server.url, "topic": "cars", "count": 1, "text_only": True}
        return [line["text"] for line in load_predictions(Path(eartune.synth(**options, out=tmp_path)["texts"]))]

    return run


@pytest.mark.parametrize(("opening", "closing"), MARKS)
def test_thoughts_that_were_cut_off_are_given_room_to_end(server, sentences, opening, closing):
    server.planned = [reply(opening + THOUGHTS, "length"), reply(opening + THOUGHTS + closing + ANSWER)]
    assert sentences() == [ANSWER]
    first, second = (body["max_completion_tokens"] for body in server.bodies("completions"))
    assert second > first + 2000


@pytest.mark.parametrize(
    "planned",
    [
        [reply(None, "length", reasoning_content=THOUGHTS), reply(ANSWER, reasoning=THOUGHTS)],
        [reply([{"type": "thinking", "thinking": [{"text": THOUGHTS}]}, {"type": "text", "text": ANSWER}])],
        [reply(THOUGHTS, "length"), (400, {"error": {"message": "the context is too short"}}, {}), reply(ANSWER)],
        [reply(f"<think>{THOUGHTS}"), reply(ANSWER)],
    ],
    ids=["in a field", "in a part", "no room for them", "cut off and called whole"],
)
def test_thoughts_in_other_forms_are_left_out(server, sentences, planned):
    server.planned = planned
    assert sentences() == [ANSWER]


def test_a_model_that_never_stops_thinking_is_an_error(server, sentences):
    server.write, server.finish_reason = lambda prompt: THOUGHTS, "length"
    with pytest.raises(EartuneError, match="never ended"):
        sentences()


def test_thoughts_are_not_proposed_as_prompts(server, finished, data):
    server.write = lambda prompt: f"{THOUGHTS}</think>Write down the number."
    found = eartune.prompts(finished, data["dev"], built_in=False, llm="m", llm_url=server.url, rounds=1)
    assert [each["prompt"] for each in found["candidates"] if each["source"] == "proposed"] == [
        "Write down the number."
    ]


@pytest.mark.parametrize(
    ("opened", "written", "kept"),
    [
        ("<think>\n", THOUGHTS, ""),
        ("", f"[THINK]{THOUGHTS}[/THINK]{ANSWER}<|im_end|>", ANSWER),
        ("<think></think>", f"{ANSWER}\nAnd the", ANSWER),
    ],
)
def test_a_local_model_may_think_in_its_template_or_in_special_tokens(tiny_llm, opened, written, kept):
    writer = Writer(str(tiny_llm), device="cpu")
    tokenizer, llm = writer._local
    tokenizer.add_special_tokens({"additional_special_tokens": ["[THINK]", "[/THINK]"]})
    tokenizer.chat_template += opened
    llm.generate = lambda input_ids, **_: torch.cat([input_ids, torch.tensor([tokenizer.encode(written)])], 1)
    assert writer.write(["Cars."]) == [kept]


def test_an_answer_with_no_thoughts_is_asked_for_once(server):
    server.write = lambda prompt: "I think so.\nThat was my thought."
    assert Writer("m", Endpoint(server.url)).write(["Well?"]) == ["I think so.\nThat was my thought."]
    assert len(server.requests) == 1
