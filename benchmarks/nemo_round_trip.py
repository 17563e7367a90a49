"""Train a NeMo SALM with eartune, and check that NeMo loads the export and computes eartune's logits.

    python benchmarks/nemo_round_trip.py CHECKPOINT TRAIN_MANIFEST --nemo-python NEMO_VENV/bin/python

NeMo needs an environment of its own: pip install 'nemo_toolkit[speechlm2]==3.0.0'. This file runs in both.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

PROMPT, TOLERANCE = "Transcribe the following:", 1e-3
# The first has a LoRA on top of the checkpoint's own. The second overwrites weights that lie under one.
TRAININGS = {
    "lora": {"encoder.train": "lora", "llm.train": "lora"},
    "full": {"encoder.train": "full", "llm.train": "full"},
}


def train_and_export(checkpoint: Path, manifest: Path, settings: dict[str, Any], folder: Path) -> None:
    """Twenty steps on four clips. Leaves the export, and the logits before and after, in `folder`."""
    from eartune.audio.decode import load_audio
    from eartune.core.records import Request
    from eartune.data.check import load_checked
    from eartune.models.adapt.parts import adapt, trainable
    from eartune.models.audio_encoder import AudioEncoder, EncoderInput
    from eartune.models.loading import load_model
    from eartune.models.processor import AUDIO
    from eartune.recipe.schema import Recipe
    from eartune.training.backward import accumulate
    from eartune.training.batches import make_batch
    from eartune.training.defaults import resolve
    from eartune.training.examples import TrainExample, TrainSet

    recipe = Recipe.from_flat({"device": "cpu", "dtype": "float32", **settings})
    model, rows = load_model(checkpoint, recipe), load_checked(manifest).examples[:4]
    waves = [torch.from_numpy(load_audio(row.audio[0])) for row in rows]
    request = Request("row", (), PROMPT)
    examples = [TrainExample(request, row.text, (len(wave),), "") for row, wave in zip(rows, waves, strict=True)]
    train_set = TrainSet(model, examples, [len(examples)], [None], vary_speed=False)
    recipe = resolve(model, train_set, recipe, acoustic=True, transcribes=True)
    asked = model.processor.row(request, [len(waves[0])])

    @torch.no_grad()
    def logits() -> torch.Tensor:
        return model.eval().native_logits([asked], model.encode(waves[:1]))[0].contiguous()

    before = logits()
    adapt(model, recipe)
    optimizer = torch.optim.AdamW(trainable(model).values(), lr=1e-3)
    batch = make_batch(model, [example.tokens(model) for example in examples], list(map(EncoderInput, waves)))
    losses = []
    for _ in range(20):
        losses.append(float(accumulate(model, batch, AudioEncoder(model), recipe, 1.0).mean()))
        optimizer.step()
        optimizer.zero_grad()
    print(f"{folder.name}: training loss {losses[0]:.2f} to {losses[-1]:.2f}", file=sys.stderr)
    model.export(folder / "model")
    text_ids = torch.tensor([token for token in asked.prompt if token != AUDIO])
    save_file({"wave": waves[0], "ids": text_ids, "before": before, "after": logits()}, folder / "ours.safetensors")


@torch.no_grad()
def compare_in_nemo(folder: Path) -> dict[str, Any]:
    from nemo.collections.common.prompts import PromptFormatter
    from nemo.collections.speechlm2.models import SALM

    model, ours = SALM.from_pretrained(folder / "model", strict=True).eval(), load_file(folder / "ours.safetensors")
    turns = [{"role": "user", "content": f"{PROMPT} {model.audio_locator_tag}"}]
    formatter = PromptFormatter.resolve(model.cfg.prompt_format)(model.tokenizer)
    ids = formatter.encode_dialog(turns, enable_thinking=False)["input_ids"]
    at = ids.tolist().index(model.audio_locator_tag_id)
    wave = ours["wave"][None]
    audio, counts = model.perception(input_signal=wave, input_signal_length=torch.tensor([wave.shape[1]]))
    embeddings = torch.cat([model.embed_tokens(ids[:at]), audio[0, : counts[0]], model.embed_tokens(ids[at + 1 :])])
    logits = model(embeddings[None])["logits"][0]
    return {
        "same_prompt": torch.equal(torch.cat([ids[:at], ids[at + 1 :]]), ours["ids"]),
        "from_trained": float((logits - ours["after"]).abs().max()),
        "from_base": float((logits - ours["before"]).abs().max()),
    }


def main() -> None:
    if sys.argv[1:2] == ["--in-nemo"]:
        results = {folder.name: compare_in_nemo(folder) for folder in map(Path, sys.argv[2:])}
        print(json.dumps(results, indent=2))
        agree = [r["same_prompt"] and r["from_trained"] < TOLERANCE < r["from_base"] for r in results.values()]
        sys.exit(not all(agree))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--nemo-python", required=True)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, name) for name in TRAININGS]
        for folder in folders:
            train_and_export(options.checkpoint, options.manifest, TRAININGS[folder.name], folder)
        sys.exit(subprocess.run([options.nemo_python, __file__, "--in-nemo", *folders], check=False).returncode)


if __name__ == "__main__":
    main()
