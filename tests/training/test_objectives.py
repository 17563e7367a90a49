"""A second source of rows trains with an objective of its own."""

from dataclasses import replace

import pytest
import torch
from torch.nn import functional as F

from eartune.audio.decode import count_samples
from eartune.core.records import Request, Segment
from eartune.models.audio_encoder import AudioEncoder
from eartune.models.loading import load_model
from eartune.recipe.schema import Recipe
from eartune.runs.run import Run
from eartune.training.backward import supervised_states
from eartune.training.batches import make_batch
from eartune.training.examples import LABELLED, TrainExample, TrainSet
from eartune.training.loop import Trainer
from eartune.training.objectives.cross_entropy import cross_entropy
from eartune.training.objectives.objective import Loss

SETTINGS = {"train.epochs": 24, "train.tokens_per_step": 400, "train.warmup_steps": 0, "connector.align_epochs": 0}
SETTINGS |= {"llm.lr": 1e-2, "connector.lr": 3e-3, "train.evaluations": 1}


def as_examples(rows, source):
    return [
        TrainExample(Request(row.id, row.audio, "Go."), row.text, (count_samples(row.audio[0]),), row.id, source)
        for row in rows
    ]


def logits_of(model, batch):
    states, head = supervised_states(model, batch, AudioEncoder(model).encode(batch.fetched))
    return head(states)


def towards_the_base(model, batch):
    with model.reference():
        teacher = logits_of(model, batch).log_softmax(-1)

    def loss(logits, chunk, weight):
        student = logits.log_softmax(-1)
        divergence = F.kl_div(student, teacher[chunk], log_target=True, reduction="none").sum(-1)
        return Loss(divergence, weight * (student.exp() - teacher[chunk].exp()))

    return loss


def test_cross_entropy_has_autograds_values_and_gradient(build, examples_of):
    model, _ = build()
    batch = make_batch(model, [each.tokens(model) for each in as_examples(examples_of(0.5, 0.8), LABELLED)], [])
    logits = torch.randn(len(batch.labels), 400, requires_grad=True)
    expected = F.cross_entropy(logits[1:], batch.labels[1:], reduction="none")
    (0.3 * expected.sum()).backward()
    values, gradient = cross_entropy(model, batch)(logits.detach()[1:], slice(1, None), 0.3)
    torch.testing.assert_close(values, expected.detach())
    torch.testing.assert_close(gradient, logits.grad[1:])


def test_rows_that_train_towards_the_base_stay_nearer_to_it(build, examples_of, tmp_path):
    rows = examples_of(0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
    kept, drift = as_examples(rows[3:], "kept"), {}
    for name, objective in {"labels": cross_entropy, "base": towards_the_base}.items():
        model, recipe = build(SETTINGS)
        for key, parameter in model.named_parameters():
            if "lora_B" in key:
                parameter.data.zero_()
        model.save_reference(tmp_path / f"{name}.safetensors")
        sizes = []

        def counted(model, batch, objective=objective, sizes=sizes):
            sizes.append((batch.source, len(batch.rows)))
            return objective(model, batch)

        train_set = TrainSet(model, as_examples(rows[:3], LABELLED) + kept, [6], [None], vary_speed=False)
        trainer = Trainer(model, train_set, AudioEncoder(model), recipe, objectives={"kept": counted})
        trainer.train(Run(tmp_path / name), lambda step: {})
        assert sizes == [("kept", 3)] * 24
        fetched = [AudioEncoder(model).fetch(each.request.audio[0]) for each in kept]
        batch = make_batch(model.eval(), [each.tokens(model) for each in kept], fetched)
        with torch.no_grad():
            drift[name] = float(towards_the_base(model, batch)(logits_of(model, batch), slice(None), 1).values.mean())
    assert 0 < drift["base"] < drift["labels"] / 2


@pytest.mark.parametrize("speed", [1.0, 0.9])
def test_a_timed_target_is_what_whispers_own_tokenizer_reads_back(published, speed):
    model = load_model(published["whisper"], Recipe())
    segments = (Segment(start=0.18, end=1.8, text="Good morning."), Segment(start=2.7, end=3.6, text="Sit down."))
    example = TrainExample(Request("", (), "", language="en"), "", (64_000,), "", segments=segments)
    row, tokenizer = example.tokens(model, speed), model.processor.tokenizer
    assert tokenizer.decode(row.prompt) == "<|startoftranscript|><|en|><|transcribe|>"
    offsets = tokenizer.decode(row.target, output_offsets=True)["offsets"]
    assert [each["text"] for each in offsets] == [" Good morning.", " Sit down."]
    times = [time for each in offsets for time in each["timestamp"]]
    assert times == pytest.approx([time / speed for time in (0.18, 1.8, 2.7, 3.6)])


def test_a_family_without_timestamps_learns_a_timed_targets_text(build):
    model, _ = build()
    plain = TrainExample(Request("", (), "Go."), "one two", (16_000,), "")
    timed = replace(plain, segments=(Segment(start=0, end=0.5, text="one"), Segment(start=0.5, end=1, text="two")))
    assert timed.tokens(model) == plain.tokens(model)
