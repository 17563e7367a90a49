"""Write a 67 GB speech LLM that takes no disk: a real safetensors header, and a hole where the weights would be.

python benchmarks/sparse_checkpoint.py FOLDER && /usr/bin/time -v eartune inspect FOLDER
"""

import json
import math
import sys
from pathlib import Path

LAYERS, EXPERTS, WIDTH, EXPERT_WIDTH, VOCABULARY = 53, 128, 2048, 768, 151_936


def save_sparse(folder: Path) -> Path:
    """Each expert's matrices are stored apart, which makes the header as long as real ones get."""
    shapes = {f"thinker.{name}.weight": [VOCABULARY, WIDTH] for name in ("model.embed_tokens", "lm_head")}
    shapes["thinker.audio_tower.proj2.weight"] = [WIDTH, 1280]
    for layer in (f"thinker.model.layers.{index}" for index in range(LAYERS)):
        shapes |= {f"{layer}.input_layernorm.weight": [WIDTH], f"{layer}.mlp.gate.weight": [EXPERTS, WIDTH]}
        shapes |= {f"{layer}.self_attn.{name}_proj.weight": [WIDTH, WIDTH] for name in "qkvo"}
        for expert in (f"{layer}.mlp.experts.{index}" for index in range(EXPERTS)):
            shapes |= {f"{expert}.{name}_proj.weight": [EXPERT_WIDTH, WIDTH] for name in ("gate", "up")}
            shapes[f"{expert}.down_proj.weight"] = [WIDTH, EXPERT_WIDTH]
    header, size = {}, 0
    for name, shape in shapes.items():
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [size, size := size + 2 * math.prod(shape)]}
    text = json.dumps(header).encode()
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "model.safetensors").open("xb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(file.tell() + size)
    thinker = {"text_config": {"num_hidden_layers": LAYERS, "hidden_size": WIDTH}}
    (folder / "config.json").write_text(json.dumps({"model_type": "qwen3_omni_moe", "thinker_config": thinker}))
    return folder


if __name__ == "__main__":
    save_sparse(Path(sys.argv[1]))
