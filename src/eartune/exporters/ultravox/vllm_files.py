"""Models in layouts that stock vLLM loads: a composed one as Ultravox, and any model's LLM on its own."""

import shutil
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from eartune.checkpoint.source import read_config
from eartune.core.errors import EartuneError
from eartune.core.files import write_json
from eartune.exporters.ultravox.chat_template import AUDIO_TOKEN
from eartune.exporters.ultravox.remote_code import PROCESSOR_MAP, PROCESSOR_SOURCE
from eartune.exporters.ultravox.source import CONNECTOR, ENCODER, ComposedFiles
from eartune.models.adapt.merge import merged_state
from eartune.models.layers.whisper_encoder import TAIL_FRAMES
from eartune.models.speech_lm import SpeechLM
from eartune.models.strict import explained
from eartune.models.tensor_file import save_tensors, save_tokenizer


def write_ultravox(merged: Path, folder: Path) -> None:
    model = ComposedFiles(merged, "vllm", "vLLM loads the families that it knows from --format transformers.")
    if model.connector != "stack":
        raise EartuneError(
            f"vLLM has no {model.connector} connector. Train again with --set connector.kind=stack, or use this model "
            "with --engine vllm, which sends embeddings.",
            merged,
        )
    folder.mkdir(parents=True)
    audio_token = _write_tokenizer(model, folder)
    _write_processor(model, folder)
    audio_tensors = {f"audio_tower.{name}": tensor for name, tensor in model.tensors(ENCODER)}
    audio_tensors |= {f"multi_modal_projector.{name}": tensor for name, tensor in model.tensors(CONNECTOR)}
    save_tensors(audio_tensors, folder / "audio.safetensors")
    for file in model.llm_files:
        save_tensors({f"language_model.{name}": tensor for name, tensor in model.tensors(file)}, folder / file.name)
    llm_config = _without_code(read_config(merged / "llm/config.json"))
    config = {
        "architectures": ["UltravoxModel"],
        "model_type": "ultravox",
        "audio_config": _without_code(model.encoder_config),
        "text_config": llm_config,
        "audio_token_index": audio_token,
        "vocab_size": model.llm_config.vocab_size,
        "hidden_size": len(audio_tensors["multi_modal_projector.linear_1.weight"]),
        "stack_factor": model.frames_per_token,
        "projector_act": "swiglu",
        "projector_ln_mid": True,
    }
    write_json(folder / "config.json", config)
    # vLLM takes its defaults for a request from here, and would otherwise sample.
    write_json(folder / "generation_config.json", {"eos_token_id": sorted(model.stop_ids), "temperature": 0.0})


def write_llm_alone(model: SpeechLM, folder: Path) -> None:
    """The LLM as a text model with its changes merged in, to be given input embeddings."""
    with explained(model.sources[0]), torch.device("meta"):
        shell = AutoModelForCausalLM.from_config(model.llm.config.get_text_config(), trust_remote_code=False)
    state = {f"{shell.base_model_prefix}.{name}": tensor for name, tensor in merged_state(model.decoder).items()}
    head = model.llm.get_output_embeddings()
    shell.config.tie_word_embeddings = head.weight is model.decoder.get_input_embeddings().weight
    if not shell.config.tie_word_embeddings:
        state |= {f"lm_head.{name}": tensor for name, tensor in merged_state(head).items()}
    with explained(folder):
        shell.save_pretrained(folder, state_dict=state)
        model.processor.tokenizer.save_pretrained(folder)


def _write_tokenizer(model: ComposedFiles, folder: Path) -> int:
    """Returns the placeholder's id. vLLM never looks it up, so it needs no row of the embedding table."""
    tokenizer = model.tokenizer
    tokenizer.add_tokens([AUDIO_TOKEN], special_tokens=True)
    tokenizer.chat_template = model.chat_template
    save_tokenizer(tokenizer, folder)
    write_json(folder / "tokenizer_config.json", _without_code(read_config(folder / "tokenizer_config.json")))
    return tokenizer.convert_tokens_to_ids(AUDIO_TOKEN)


def _write_processor(model: ComposedFiles, folder: Path) -> None:
    whole_window = model.encoder_config["max_source_positions"]
    settings = {
        "format_version": 1,
        "auto_map": PROCESSOR_MAP,
        "frames_per_token": model.frames_per_token,
        "keeps_padding": model.window == "llama_cpp",
        # vLLM cannot attend to remembered padding, so a `memory` model gets the real padding that it stands for.
        "attended_padding_frames": TAIL_FRAMES if model.window == "true_length" else whole_window,
    }
    write_json(folder / "processor_config.json", settings)
    features = read_config(model.folder / "encoder/preprocessor_config.json")
    write_json(folder / "preprocessor_config.json", _without_code(features))
    shutil.copyfile(PROCESSOR_SOURCE, folder / PROCESSOR_SOURCE.name)


def _without_code(config: dict[str, Any]) -> dict[str, Any]:
    """vLLM is told to trust this folder, so it must name no other code. Nor does it name where the base lay."""
    dropped = ("auto_map", "processor_class", "_name_or_path", "name_or_path")
    return {key: value for key, value in config.items() if key not in dropped}
