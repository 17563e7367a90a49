"""An empty text is a target like any other, and an answer may end before its first token."""

import pytest
import tones
import torch
from running import decoder_for, load, request_for, row_for, tone, transcripts
from tiny_families import BUILDERS

import eartune
from eartune.decoding.parity import require_exact
from eartune.results.store import load_predictions


def test_whisper_that_learns_to_write_nothing_is_exported(short_whisper, tmp_path):
    sets = {
        name: tones.write_set(tmp_path, name, size, size, lambda word, rng: "" if word == "one" else word)
        for name, size in {"train": 48, "dev": 8}.items()
    }
    settings = {"encoder.train": "full", "llm.train": "full", "encoder.lr": 3e-3, "encoder.window": "padded"}
    settings |= tones.QUICK | {"train.evaluations": 1}
    report = eartune.finetune(model=short_whisper, **sets, settings=settings, out=tmp_path / "run")
    assert report["verdict"]["exported"]
    rows = load_predictions(tmp_path / "run/predictions/dev.tuned.jsonl")
    assert [row["pred_text"] for row in rows if not row["text"]] == ["", ""]


@pytest.mark.parametrize("family", BUILDERS)
def test_every_family_learns_and_writes_an_empty_answer(checkpoint, family, tmp_path):
    model, wave = load(checkpoint(family)), tone(5000)
    target, terminator = row_for(model, wave, "").target, model.processor.terminator
    assert target[-1] == terminator and model.processor.text(target[:-1]) == ""

    def end_at_once(layer, inputs, logits):
        return logits.index_fill(-1, torch.tensor(terminator), 1e4)

    model.llm.get_output_embeddings().register_forward_hook(end_at_once)
    model.unsuppress_tokens({terminator}, {terminator})
    requests = [request_for(wave, tmp_path / "row.wav")]
    assert transcripts(model, requests) == [("", "stop")]
    assert require_exact(decoder_for(model), requests, each=False)["optimizations"][0]["differences"] == []
