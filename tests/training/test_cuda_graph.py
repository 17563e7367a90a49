"""CUDA graphs change the speed and nothing else."""

import pytest
import torch

import eartune
from eartune.models.self_check import can_capture
from eartune.results.store import load_predictions
from eartune.training.cuda_graph import GraphedDecoder

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.usefixtures("exact_float32")
def test_replayed_steps_equal_launched_ones(job, tmp_path, monkeypatch):
    real, replays = GraphedDecoder.forward_packed, []
    monkeypatch.setattr(GraphedDecoder, "forward_packed", lambda *arguments: replays.append(1) or real(*arguments))
    reports = {}
    for graphs in (False, True):
        assert not replays
        settings = job["settings"] | {"cuda_graphs": graphs}
        reports[graphs] = eartune.finetune(**job | {"settings": settings}, out=tmp_path / str(graphs))
    launched, replayed = ([loss for _, loss in reports[graphs]["curves"]["loss"]] for graphs in (False, True))
    assert len(replays) == len(replayed)
    assert replayed[:15] == pytest.approx(launched[:15], rel=1e-2)
    for name in ("dev.baseline", "test.tuned"):
        assert load_predictions(tmp_path / f"True/predictions/{name}.jsonl") == load_predictions(
            tmp_path / f"False/predictions/{name}.jsonl"
        )


def test_a_model_that_waits_for_the_gpu_is_not_recorded(build):
    model, _ = build()
    assert model.capturable
    model.decoder.norm.register_forward_hook(lambda module, inputs, output: output * (output.sum().item() * 0 + 1))
    assert not can_capture(model)
