"""A random NeMo SALM checkpoint under NeMo's own tensor names, written without NeMo or eartune."""

import json
from pathlib import Path
from typing import Any

import torch
from random_models import save_llm
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import Qwen3Config
from transformers.audio_utils import mel_filter_bank

WIDTH, HEADS, LAYERS, MELS, CHANNELS, LLM_WIDTH, RANK = 32, 2, 3, 32, 8, 64, 4
_LORA_SETTINGS = {"peft": {"r": RANK, "lora_alpha": 8}, "automodel": {"dim": RANK, "alpha": 8}}


def save_salm(folder: Path, dialect: str = "peft", dtype: torch.dtype = torch.float32, **settings: Any) -> Path:
    """`dialect` is that of the unmerged LoRA. Both dialects hold the same model."""
    backbone = save_llm(folder / "llm_backbone", Qwen3Config, head_dim=16, tie_word_embeddings=True, pad_token_id=None)
    tensors = _llm(load_file(backbone / "model.safetensors"), dialect) | _perception()
    stored = {name: (t.to(dtype) if t.is_floating_point() else t).contiguous() for name, t in tensors.items()}
    save_file(stored, folder / "model.safetensors", {"format": "pt"})
    (backbone / "model.safetensors").unlink()
    for file in [*backbone.glob("tokenizer*"), *backbone.glob("*.jinja")]:
        file.rename(folder / file.name)
    asr = "nemo.collections.asr.modules"
    encoder = {"feat_in": MELS, "n_layers": LAYERS, "d_model": WIDTH, "n_heads": HEADS, "conv_kernel_size": 9}
    encoder |= {"subsampling": "dw_striding", "subsampling_factor": 8, "subsampling_conv_channels": CHANNELS}
    identity = "nemo.collections.speechlm2.modules.perception.IdentityConnector"
    config = {
        "audio_locator_tag": "<|audioplaceholder|>",
        "prompt_format": "qwen",
        "pretrained_llm": "llm_backbone",
        "pretrained_asr": "random",
        "prevent_freeze_params": [],
        "lora": _LORA_SETTINGS[dialect] | {"target_modules": ["k_proj", "v_proj"]},
        "perception": {
            "output_dim": LLM_WIDTH,
            "preprocessor": {"_target_": f"{asr}.AudioToMelSpectrogramPreprocessor", "features": MELS, "n_fft": 512},
            "encoder": {"_target_": f"{asr}.ConformerEncoder", **encoder},
            "modality_adapter": {"_target_": identity, "d_model": WIDTH},
        },
    }
    (folder / "config.json").write_text(json.dumps(config | settings))
    return folder


def _llm(plain: dict[str, Tensor], dialect: str) -> dict[str, Tensor]:
    peft = dialect == "peft"
    prefix, base, adapter = ("llm.base_model.model.", ".base_layer", ".default") if peft else ("llm.", "", "")
    # Under a frozen output layer, only a large gain lets a tiny model become sure of a token.
    plain["model.norm.weight"] = 3 * plain["model.norm.weight"]
    tensors = {}
    for name, tensor in plain.items():
        layer = prefix + name.removesuffix(".weight")
        if layer.endswith(("k_proj", "v_proj")):
            tensors[f"{layer}{base}.weight"] = tensor
            tensors[f"{layer}.lora_A{adapter}.weight"] = 0.1 * torch.randn(RANK, tensor.shape[1])
            tensors[f"{layer}.lora_B{adapter}.weight"] = 0.1 * torch.randn(len(tensor), RANK)
        else:
            tensors["embed_tokens.weight" if peft and "embed_tokens" in name else prefix + name] = tensor
    return tensors


def _perception() -> dict[str, Tensor]:
    layers: dict[str, tuple[int, ...]] = {f"encoder.pre_encode.conv.{at}": (CHANNELS, 1, 3, 3) for at in (0, 2, 5)}
    layers |= {f"encoder.pre_encode.conv.{at}": (CHANNELS, CHANNELS, 1, 1) for at in (3, 6)}
    layers |= {"encoder.pre_encode.out": (WIDTH, CHANNELS * MELS // 8), "proj": (LLM_WIDTH, WIDTH)}
    filters = mel_filter_bank(257, MELS, 0, 8000, 16000, norm="slaney", mel_scale="slaney")
    tensors = {
        "preprocessor.featurizer.fb": torch.from_numpy(filters).T[None],
        "preprocessor.featurizer.window": torch.hann_window(320, periodic=False),
    }
    for block in (f"encoder.layers.{index}" for index in range(LAYERS)):
        layers |= {f"{block}.self_attn.linear_{name}": (WIDTH, WIDTH) for name in ("q", "k", "v", "out")}
        layers |= {f"{block}.feed_forward{half}.linear1": (4 * WIDTH, WIDTH) for half in (1, 2)}
        layers |= {f"{block}.feed_forward{half}.linear2": (WIDTH, 4 * WIDTH) for half in (1, 2)}
        layers |= {f"{block}.conv.pointwise_conv{at}": ((3 - at) * WIDTH, WIDTH, 1) for at in (1, 2)}
        layers[f"{block}.conv.depthwise_conv"] = (WIDTH, 1, 9)
        for norm in ("feed_forward1", "feed_forward2", "self_att", "conv", "out"):
            layers[f"{block}.norm_{norm}"] = layers[f"{block}.conv.batch_norm"] = (WIDTH,)
        tensors |= {f"{block}.self_attn.pos_bias_{name}": 0.1 * torch.randn(HEADS, WIDTH // HEADS) for name in "uv"}
        tensors[f"{block}.self_attn.linear_pos.weight"] = 0.1 * torch.randn(WIDTH, WIDTH)
        tensors[f"{block}.conv.batch_norm.running_mean"] = 0.1 * torch.randn(WIDTH)
        tensors[f"{block}.conv.batch_norm.running_var"] = 0.5 + torch.rand(WIDTH)
        tensors[f"{block}.conv.batch_norm.num_batches_tracked"] = torch.tensor(7)
    for name, shape in layers.items():
        noise = torch.randn(shape)
        tensors[f"{name}.weight"] = 1 + 0.1 * noise if len(shape) == 1 else noise / noise[0].numel() ** 0.5
        tensors[f"{name}.bias"] = 0.02 * torch.randn(shape[0])
    return {f"perception.{name}": tensor for name, tensor in tensors.items()}
