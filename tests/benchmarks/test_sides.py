"""The benchmark's sides do the same work, and its count of useful arithmetic is no more than was done."""

from dataclasses import replace
from types import SimpleNamespace

import plain_loop
import pytest
import speed
import torch
from sides import decoding, table, training, whisper
from sides.matmul import useful_flops
from sides.trials import TRIALS, Rival
from sides.work import Work, sample_rows
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from eartune.core.records import Request
from eartune.training.examples import Sample, TrainExample, TrainSet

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
    trained = TrainExample(Request(example.id, example.audio, plain_loop.PROMPT), example.text, (work.samples[0],), "")
    row, clips = trained.tokens(model), model.encode([torch.zeros(work.samples[0])])
    # torch's counter knows attention on a CPU only when it is spelled out.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model.native_logits([row], clips).sum().backward()
    useful = useful_flops(model, TrainSet(model, [trained], [1], [None], False), [Sample(0, 1.0, 0, 0)])
    # Of the two layers, the last is hardly needed.
    assert 0.35 < useful / counter.get_total_flops() < 0.7


def test_generate_gets_batches_of_like_length_and_its_answers_return_to_their_rows(data, tmp_path):
    work, batches = Work(*sample_rows(data["dev"], 7), (), "cpu", 1, 0.0, {}, tmp_path, batch_rows=3), []
    lengths = dict(zip((example.id for example in work.examples), work.samples, strict=True))
    echo = SimpleNamespace(
        collate=lambda rows, with_targets: [lengths[row.id] for row in rows],
        generate=lambda batch, limit: batches.append(batch) or [[length] for length in batch],
    )
    assert decoding.time_generate(echo, work)["answers"] == [[length] for length in work.samples]
    ordered = sorted(work.samples)
    assert batches == [ordered[:3], ordered[3:6], ordered[6:]] and ordered != work.samples


@pytest.fixture
def in_this_process(monkeypatch):
    monkeypatch.setattr(speed, "apart", lambda job, *arguments: job(*arguments))


def test_generate_is_timed_at_its_fastest_batch_size(data, tmp_path, in_this_process):
    work = Work(*sample_rows(data["dev"], 20), (), "cpu", 1, 0.0, {}, tmp_path)
    rival = Rival("decode", "`generate`", None, lambda work: {"seconds": 1 + abs(work.batch_rows - 9)})
    best = speed.at_its_best(rival, work)
    assert best.side(work) == {"seconds": 2}
    assert best.description.endswith("batches of 8 (the fastest of 4, 8, 16, 20)")


def test_an_approximate_window_is_named_and_the_exact_one_is_timed_too(finished, work_for, in_this_process):
    trial = next(trial for trial in TRIALS if trial.name == "decode")
    work, options = work_for(finished / "model"), SimpleNamespace(repeats=[("", 1)])
    approximate, exact = speed.compare(trial, trial.rivals, replace(work, settings={"dtype": "float32"}), options)
    assert "approximate `memory` window" in table.line(approximate) and "exact `padded` window" in table.line(exact)
    assert exact["agreement"].startswith("3 of 3") and exact["theirs"] == approximate["theirs"]
    assert [row["window"] for row in speed.compare(trial, trial.rivals, work, options)] == ["padded"]
