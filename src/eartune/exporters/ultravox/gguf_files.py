"""A composed model as llama.cpp's two files: the LLM, and the encoder with its connector."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from torch import Tensor
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

from eartune.core.errors import EartuneError
from eartune.exporters.ultravox.gguf_vocabulary import add_vocabulary
from eartune.exporters.ultravox.source import CONNECTOR, ENCODER, ComposedFiles
from eartune.models.llama_cpp_window import require_connector

_ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "qwen2": gguf.MODEL_ARCH.QWEN2, "qwen3": gguf.MODEL_ARCH.QWEN3}
_CONNECTOR_NAMES = {
    "ln_pre.weight": "mm.a.norm_pre.weight",
    "linear_1.weight": "mm.a.mlp.1.weight",
    "ln_mid.weight": "mm.a.norm_mid.weight",
    "linear_2.weight": "mm.a.mlp.2.weight",
}


def write_gguf(merged: Path, llm_file: Path, audio_file: Path) -> None:
    model = ComposedFiles(merged, "gguf", "Export --format transformers, and use the runtime's own converter.")
    _require_expressible(model)
    llm_file.parent.mkdir(parents=True)
    write_llm(model, llm_file)
    write_audio_model(model, audio_file)


def _require_expressible(model: ComposedFiles) -> None:
    config = model.llm_config
    plain = config.model_type in _ARCHITECTURES and config.hidden_act == "silu"
    if not plain or getattr(config, "sliding_window", None) or _rope_type(config) not in ("default", "llama3"):
        raise EartuneError(
            f"eartune writes no GGUF of this {config.model_type} LLM. Train with an --llm of the Llama, Qwen2 or Qwen3 "
            "kind that has full attention and no YaRN.",
            model.folder,
        )
    require_connector(model.connector, model.frames_per_token)
    if model.window != "llama_cpp":
        raise EartuneError(
            "llama.cpp gives its LLM every clip's padding up to 30 s, which this model has never read, so it would "
            "answer badly. Train on from it: eartune finetune --model RUN --set encoder.window=llama_cpp",
            model.folder,
        )


def write_llm(model: ComposedFiles, file: Path) -> None:
    config = model.llm_config
    architecture = _ARCHITECTURES[config.model_type]
    head_width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    with closing(gguf.GGUFWriter(file, gguf.MODEL_ARCH_NAMES[architecture], use_temp_file=True)) as writer:
        writer.add_block_count(config.num_hidden_layers)
        writer.add_context_length(config.max_position_embeddings)
        writer.add_embedding_length(config.hidden_size)
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_head_count(config.num_attention_heads)
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_key_length(head_width)
        writer.add_value_length(head_width)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        writer.add_rope_dimension_count(head_width)
        writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
        add_vocabulary(writer, model)
        if _rope_type(config) == "llama3":
            unscaled = config.rope_parameters["rope_theta"] ** -(torch.arange(0, head_width, 2) / head_width)
            writer.add_tensor("rope_freqs.weight", (unscaled / ROPE_INIT_FUNCTIONS["llama3"](config)[0]).numpy())
        for name, tensor in (item for shard in model.llm_files for item in model.tensors(shard)):
            if name.endswith("inv_freq") or (name == "lm_head.weight" and config.tie_word_embeddings):
                continue
            if config.model_type == "llama" and (".q_proj." in name or ".k_proj." in name):
                # llama.cpp's Llama rotates neighbouring channels, and Transformers' rotates the two halves of a head.
                tensor = tensor.unflatten(0, (-1, 2, head_width // 2)).transpose(1, 2).flatten(0, 2)
            writer.add_tensor(_renamed(names, name, model), _as_stored(name, tensor, model))
        _finish(writer)


def write_audio_model(model: ComposedFiles, file: Path) -> None:
    config = model.encoder_config
    with closing(gguf.GGUFWriter(file, "clip", use_temp_file=True)) as writer:
        writer.add_type(gguf.GGUFType.MMPROJ)
        writer.add_clip_has_audio_encoder(True)
        writer.add_clip_projector_type(gguf.VisionProjectorType.ULTRAVOX)
        writer.add_audio_stack_factor(model.frames_per_token)
        writer.add_audio_projection_dim(model.llm_config.hidden_size)
        writer.add_audio_embedding_length(config["d_model"])
        writer.add_audio_feed_forward_length(config["encoder_ffn_dim"])
        writer.add_audio_block_count(config["encoder_layers"])
        writer.add_audio_head_count(config["encoder_attention_heads"])
        writer.add_audio_num_mel_bins(config["num_mel_bins"])
        writer.add_audio_attention_layernorm_eps(1e-5)
        for name, array in _audio_arrays(model):
            writer.add_tensor(name, array)
        _finish(writer)


def _audio_arrays(model: ComposedFiles) -> Iterable[tuple[str, np.ndarray]]:
    # The map numbers conv1 and conv2 as blocks, so it needs three however shallow the encoder is.
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, max(3, model.encoder_config["encoder_layers"]))
    for name, tensor in model.tensors(ENCODER):
        stored = _as_stored(name, tensor, model)
        # llama.cpp adds a convolution's bias as a column.
        is_column = name in ("conv1.bias", "conv2.bias")
        yield _renamed(names, f"audio_tower.{name}", model), stored[:, None] if is_column else stored
    for name, tensor in model.tensors(CONNECTOR):
        yield _CONNECTOR_NAMES[name], _as_stored(name, tensor, model)


def _rope_type(config: Any) -> str | None:
    return (getattr(config, "rope_parameters", None) or {}).get("rope_type")


def _renamed(names: gguf.TensorNameMap, name: str, model: ComposedFiles) -> str:
    if renamed := names.get_name(name, try_suffixes=(".weight", ".bias")):
        return renamed
    raise EartuneError(f"llama.cpp has no place for the tensor {name}. Use another base model.", model.folder)


def _as_stored(name: str, tensor: Tensor, model: ComposedFiles) -> np.ndarray:
    """Matrices in float16. What llama.cpp adds to activations or scales them by has to be float32."""
    stored = tensor.float() if tensor.ndim == 1 or "embed_positions" in name else tensor.half()
    if not stored.isfinite().all():
        raise EartuneError(f"{name} does not fit in float16, so this model cannot be a GGUF.", model.folder)
    return stored.contiguous().numpy()


def _finish(writer: gguf.GGUFWriter) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
