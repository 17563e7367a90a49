"""A composed model's files, for the runtimes that serve Ultravox's architecture: vLLM and llama.cpp."""

from collections.abc import ItemsView
from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from eartune.checkpoint.families.composed import COMPOSED
from eartune.checkpoint.families.registry import family_of
from eartune.checkpoint.info import ModelInfo
from eartune.checkpoint.source import read_config, weight_files
from eartune.core.errors import EartuneError
from eartune.exporters.ultravox.chat_template import serving_template
from eartune.models.chat import ChatProcessor
from eartune.models.strict import explained, load_companion, read_tensors

ENCODER, CONNECTOR = "encoder/model.safetensors", "connector.safetensors"


class ComposedFiles:
    """The settings and the tokenizer. Weights stay on disk until they are asked for."""

    def __init__(self, folder: Path, form: str, otherwise: str) -> None:
        """`otherwise` is the advice for a model of another family, which the format `form` cannot hold."""
        if (family := family_of(folder)) is not COMPOSED:
            cause = f"--format {form} holds a model made from --encoder and --llm, and this one is {family.name}."
            raise EartuneError(f"{cause} {otherwise}", folder)
        config = read_config(folder / "config.json")
        self.folder, self.info = folder.resolve(), ModelInfo.load(folder)
        self.window, self.connector = config["window"], config["connector"]
        self.frames_per_token: int = config["frames_per_token"]
        self.encoder_config = read_config(folder / "encoder/config.json")
        self.llm_files = weight_files(self.folder / "llm")
        self.llm_config = load_companion(AutoConfig, folder / "llm")
        self.tokenizer = load_companion(AutoTokenizer, folder / "llm")
        with explained(folder), torch.device("meta"):
            shell = AutoModelForCausalLM.from_config(self.llm_config, trust_remote_code=False)
        if (folder / "llm/generation_config.json").is_file():
            shell.generation_config = load_companion(GenerationConfig, folder / "llm")
        processor = ChatProcessor(self.tokenizer, shell, audio_tokens=lambda samples: 1)
        self.terminator, self.stop_ids = processor.terminator, processor.stop_ids
        self.chat_template = serving_template(processor.template, self.info)

    def tensors(self, file: str | Path) -> ItemsView[str, Tensor]:
        return read_tensors(self.folder / file).items()
