"""Any Whisper encoder joined to any causal LM by a connector."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import AutoModelForCausalLM, AutoTokenizer, WhisperFeatureExtractor, WhisperForConditionalGeneration
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from eartune.checkpoint.families.composed import COMPOSED_TYPE
from eartune.checkpoint.info import ModelInfo
from eartune.checkpoint.source import read_config
from eartune.core.errors import EartuneError
from eartune.core.files import write_json
from eartune.models import llama_cpp_window
from eartune.models.adapt.merge import merged_state, rewrite_checkpoint, stored_changes
from eartune.models.chat import ChatProcessor
from eartune.models.device import Compute
from eartune.models.layers.attention import accept_layouts
from eartune.models.layers.connectors import CONNECTORS
from eartune.models.layers.whisper_encoder import MEMORY_STRIDE, SAMPLES_PER_FRAME, WindowedEncoder, count_frames
from eartune.models.speech_lm import SpeechLM
from eartune.models.strict import load_companion, load_pretrained, load_tensors
from eartune.models.tensor_file import save_tensors
from eartune.recipe.schema import ConnectorKind, Recipe, Window


@dataclass(frozen=True)
class Architecture:
    window: Window
    connector: ConnectorKind
    frames_per_token: int

    def __post_init__(self) -> None:
        if self.window == "llama_cpp":
            llama_cpp_window.require_connector(self.connector, self.frames_per_token)

    @classmethod
    def chosen_by(cls, recipe: Recipe) -> "Architecture":
        window, connector = recipe.encoder.window or "memory", recipe.connector
        frames = llama_cpp_window.FRAMES_PER_TOKEN if window == "llama_cpp" else 8
        return cls(window, connector.kind or "stack", connector.frames_per_token or frames)


class Composed(SpeechLM):
    family = "composed"
    # Only embeddings keep its encoder's window.
    vllm_routes = ("embeddings", "audio")
    defaults: ClassVar[dict[str, Any]] = {"encoder.train": "frozen", "lora.targets": "attention"}

    def __init__(self, encoder: Path, llm: Path, architecture: Architecture, compute: Compute, info: ModelInfo) -> None:
        whisper = _load_encoder(encoder, compute.dtype)
        causal_lm = load_pretrained(AutoModelForCausalLM, llm, compute.dtype)
        accept_layouts(causal_lm)
        processor = ChatProcessor(load_companion(AutoTokenizer, llm), causal_lm, self._count_tokens)
        super().__init__(processor, compute, info, [encoder, llm])
        self.architecture, self._llm_folder = architecture, llm
        self.encoder = WindowedEncoder(whisper, load_companion(WhisperFeatureExtractor, encoder), architecture.window)
        widths = whisper.config.d_model, causal_lm.get_input_embeddings().embedding_dim
        self.connector = CONNECTORS[architecture.connector](*widths, architecture.frames_per_token)
        self.causal_lm = causal_lm
        self.untrained = True

    @classmethod
    def load(cls, folder: Path, compute: Compute, recipe: Recipe) -> SpeechLM:
        config = read_config(folder / "config.json")
        # The one change that a checkpoint allows: training on from it is the cheap way to a model for llama.cpp.
        window: Window = "llama_cpp" if recipe.encoder.window == "llama_cpp" else config["window"]
        architecture = Architecture(window, config["connector"], config["frames_per_token"])
        model = cls(folder / "encoder", folder / "llm", architecture, compute, ModelInfo.load(folder))
        load_tensors(model.connector, folder / "connector.safetensors")
        if model.encoder.memory is not None:
            load_tensors(model.encoder.memory, folder / "memory.safetensors")
        model.untrained, model.sources = False, (folder,)
        return model

    def architecture_settings(self) -> dict[str, Any]:
        return {
            "encoder.window": self.architecture.window,
            "connector.kind": self.architecture.connector,
            "connector.frames_per_token": self.architecture.frames_per_token,
        }

    def update_padding_memory(self, waves: Sequence[Tensor], step: int) -> None:
        # Once only: the connector learns on these features, and the model is always run with them.
        if step == 0 and self.untrained:
            self.encoder.remember(waves, MEMORY_STRIDE)

    def encode(self, waves: Sequence[Tensor]) -> list[Tensor]:
        if self.architecture.window == "llama_cpp":
            return [self.encoder.whole_windows(wave, llama_cpp_window.count_windows(len(wave))) for wave in waves]
        # A clip longer than the window is encoded whole, one window after another.
        windows = [wave.split(self.encoder.window_frames * SAMPLES_PER_FRAME) for wave in waves]
        encoded = iter(self.encoder([piece for pieces in windows for piece in pieces]))
        clips = []
        for wave, pieces in zip(waves, windows, strict=True):
            wanted = self._count_tokens(len(wave)) * self.architecture.frames_per_token
            frames = torch.cat([next(encoded) for _ in pieces])[:wanted]
            clips.append(F.pad(frames, (0, 0, 0, wanted - len(frames))))
        return clips

    def connect(self, clips: Sequence[Tensor]) -> Tensor:
        return self.connector(clips)

    def prompt_length_slack(self) -> set[int]:
        # For llama.cpp it has learnt prompts with and without a second window.
        window = llama_cpp_window.WINDOW_FRAMES // self.architecture.frames_per_token
        return {0, window, -window} if self.architecture.window == "llama_cpp" else {0}

    def export(self, folder: Path) -> None:
        base = self._llm_folder
        rewrite_checkpoint(base, folder / "llm", stored_changes(self.causal_lm, base), self.compute.dtype)
        self.encoder.feature_extractor.save_pretrained(folder / "encoder")
        config = self.encoder.whisper.config.to_dict() | {"architectures": [WhisperEncoder.__name__]}
        write_json(folder / "encoder/config.json", {key: config[key] for key in config if not key.startswith("_")})
        save_tensors(merged_state(self.encoder.whisper), folder / "encoder/model.safetensors")
        save_tensors(merged_state(self.connector), folder / "connector.safetensors")
        if self.encoder.memory is not None:
            save_tensors(merged_state(self.encoder.memory), folder / "memory.safetensors")
        write_json(folder / "config.json", {"model_type": COMPOSED_TYPE, **asdict(self.architecture)})

    def _count_tokens(self, samples: int) -> int:
        if self.architecture.window == "llama_cpp":
            samples = llama_cpp_window.count_windows(samples) * llama_cpp_window.WINDOW_SAMPLES
        return -(-count_frames(samples) // self.architecture.frames_per_token)


def _load_encoder(folder: Path, dtype: torch.dtype) -> Any:
    config = read_config(folder / "config.json")
    if config.get("model_type") != "whisper":
        cause = f"the encoder must be a Whisper model, such as openai/whisper-base; this is {config.get('model_type')}."
        raise EartuneError(cause, folder)
    if config.get("architectures") == [WhisperEncoder.__name__]:
        return load_pretrained(WhisperEncoder, folder, dtype)
    return load_pretrained(WhisperForConditionalGeneration, folder, dtype).model.encoder
