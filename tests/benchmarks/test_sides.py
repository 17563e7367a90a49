"""The benchmark's sides do the same work, and its count of useful arithmetic is no more than was done."""

import plain_loop
import pytest
import torch
from eartune.tasks.requests import make_request
from sides import decoding, table, training, whisper
from sides.matmul import useful_flops
from sides.work import Work, sample_rows
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from eartune.training.examples import TrainExample, TrainSet
from eartune.training.schedule import Sample

EXACT = {"dtype": "float32", "encoder.window": "padded"}


@pytest.fixture
def work_for(data, tmp_path):
    return lambda *model: Work(*sample_rows(data["dev"], 3), model, "cpu", 1, 0.0, EXACT, tmp_path)


def test_both_sides_train_the_same_weights_from_the_same_loss(work_for, tiny_whisper, tiny_llm):
    composed, alone = work_for(tiny_whisper, tiny_llm), work_for(tiny_whisper)
    pairs = [
        (training.by_plain_loop(composed, bucketed=True), training.by_eartune(composed)),
        (whisper.by_seq2seq_trainer(alone), training.by_eartune(alone, whisper.WHOLE)),
    ]
    for theirs, ours in pairs:
        assert theirs["first_loss"] == pytest.approx(ours["first_loss"], rel=1e-4)
        assert table.agreement(theirs, ours).startswith("the same")
    assert table.agreement(pairs[0][0], pairs[1][1]).startswith("NOT ALIKE")


def test_both_sides_write_the_same_tokens(work_for, tiny_whisper):
    theirs, ours = whisper.by_generate(work_for(tiny_whisper)), decoding.by_eartune(work_for(tiny_whisper))
    assert table.agreement(theirs, ours).startswith("3 of 3")
    ours["answers"][1].append(0)
    assert table.agreement(theirs, ours).startswith("2 of 3")


def test_useful_arithmetic_is_less_than_that_of_one_unpadded_row(build, work_for):
    work, (model, _) = work_for(), build({"device": "cpu", "encoder.train": "frozen"})
    example = work.examples[0]
    lesson = TrainExample(make_request(example, plain_loop.PROMPT), example.text, (work.samples[0],), "")
    row, clips = lesson.tokens(model), model.encode([torch.zeros(work.samples[0])])
    # torch's counter knows attention on a CPU only when it is spelled out.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model.native_logits([row], clips).sum().backward()
    useful = useful_flops(model, TrainSet(model, [lesson], [1], [None], False), [Sample(0, 1.0, 0, 0)])
    # Of the two layers, the last is hardly needed.
    assert 0.35 < useful / counter.get_total_flops() < 0.7
