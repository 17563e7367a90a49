"""The adapter for speech LLMs that Transformers has. A family's own file holds only how it differs."""

import shutil
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eartune.checkpoint.info import ModelInfo
from eartune.models.adapt.merge import WeightDelta, rewrite_checkpoint, stored_changes
from eartune.models.device import Compute
from eartune.models.families.upstream_processor import SHORTEST, UpstreamProcessor, upstream_class
from eartune.models.layers.attention import accept_layouts
from eartune.models.processor import AUDIO
from eartune.models.speech_lm import SpeechLM
from eartune.models.strict import explained, load_pretrained
from eartune.models.token_row import TokenRow
from eartune.recipe.schema import Recipe


class UpstreamModel(SpeechLM):
    upstream_name: ClassVar[str]
    processor_class: ClassVar[type[UpstreamProcessor]]
    encoder_name: ClassVar[str] = "audio_tower"
    connector_name: ClassVar[str | None] = "multi_modal_projector"
    # Stored tensors that are left unloaded on purpose, beside those that the Transformers class itself names.
    unloaded: ClassVar[str | None] = None
    # Whether padding leaves a clip's encoding as it is alone. If not, clips are encoded one by one.
    masks_padding: ClassVar[bool] = True
    # Files that an export would leave behind, and that the model does not load without.
    copied: ClassVar[tuple[str, ...]] = ()
    processor: UpstreamProcessor

    def __init__(self, folder: Path, compute: Compute, recipe: Recipe) -> None:
        whole = self.load_weights(folder, compute.dtype)
        super().__init__(self.processor_class(folder, whole), compute, ModelInfo.load(folder), [folder])
        self.whole = whole
        accept_layouts(self.decoder)

    @abstractmethod
    def run_encoder(self, features: Tensor, mask: Any) -> Tensor:
        """The frames of a batch's clips, end to end and without padding."""

    @classmethod
    def load_config(cls, folder: Path) -> Any:
        return upstream_class(cls.upstream_name).config_class.from_pretrained(folder)

    @classmethod
    def load_weights(cls, folder: Path, dtype: torch.dtype, **options: Any) -> Any:
        with explained(folder):
            config = cls.load_config(folder)
        return load_pretrained(upstream_class(cls.upstream_name), folder, dtype, cls.unloaded, config=config, **options)

    def parts(self) -> dict[str, nn.Module]:
        connector = {"connector": self.connector} if self.connector_name else {}
        llm = nn.ModuleDict({"model": self.decoder, "lm_head": self.whole.lm_head})
        return {"encoder": self.encoder, **connector, "llm": llm}

    @property
    def llm(self) -> Any:
        return self.whole

    @property
    def encoder(self) -> Any:
        return getattr(self.whole.model, self.encoder_name)

    @property
    def connector(self) -> Any:
        return getattr(self.whole.model, self.connector_name) if self.connector_name else nn.Identity()

    @property
    def decoder(self) -> Any:
        return self.whole.model.language_model

    def encode(self, waves: Sequence[Tensor]) -> list[Tensor]:
        # One at a time: a spectrogram's floor and last frames would depend on its neighbours.
        with self.compute.autocast(enabled=False):
            padded = [F.pad(wave, (0, max(0, SHORTEST - len(wave)))).cpu().numpy() for wave in waves]
            inputs = [self._placed(self.processor.features(wave)) for wave in padded]
        if not self.masks_padding:
            return [self._encode_together([clip]) for clip in inputs]
        return list(self._encode_together(inputs).split([self.processor.audio_tokens(len(wave)) for wave in waves]))

    def connect(self, clips: Sequence[Tensor]) -> Tensor:
        return self.connector(torch.cat(list(clips)))

    def native_logits(self, rows: Sequence[TokenRow], clips: Sequence[Tensor]) -> Tensor:
        with self._native_inputs(rows, clips, "right") as inputs:
            return self.whole(**inputs, use_cache=False).logits

    def native_generate(self, rows: Sequence[TokenRow], clips: Sequence[Tensor], limit: int) -> list[list[int]]:
        with self._native_inputs(rows, clips, "left") as inputs:
            return self.whole.generate(**inputs, **self.greedy(limit))[:, inputs["input_ids"].shape[1] :].tolist()

    def upstream_forward(self, wave: Tensor, language: str) -> tuple[list[int], Tensor]:
        with explained(self.sources[0]):
            inputs = self._placed(self.processor.upstream_inputs(wave.cpu().numpy(), language))
            logits = self.whole(**inputs, use_cache=False).logits[0]
        ids = [AUDIO if token == self.processor.audio_id else token for token in inputs["input_ids"][0].tolist()]
        return ids, logits

    def export(self, folder: Path) -> None:
        base = self.sources[0]
        rewrite_checkpoint(base, folder, self.exported_changes(), self.compute.dtype)
        for name in self.copied:
            if (base / name).is_file():
                shutil.copyfile(base / name, folder / name)

    def exported_changes(self) -> dict[str, WeightDelta]:
        return stored_changes(self.whole, self.sources[0])

    def _placed(self, inputs: Any) -> dict[str, Tensor]:
        device, dtype = self.compute.device, self.encoder.dtype
        return {name: t.to(device, dtype if t.is_floating_point() else t.dtype) for name, t in inputs.items()}

    def _encode_together(self, clips: Sequence[dict[str, Tensor]]) -> Tensor:
        batch = {name: _pad_and_join([clip[name] for clip in clips]) for name in clips[0]}
        return self.run_encoder(batch.pop("input_features"), next(iter(batch.values()), None))

    @contextmanager
    def _native_inputs(self, rows: Sequence[TokenRow], clips: Sequence[Tensor], side: str) -> Iterator[dict[str, Any]]:
        """Token ids for the model's own forward, which does everything but encode: the clips may be cached.

        Input embeddings would not do, since some models take positions or per-layer inputs from the ids.
        """
        ids, mask = self.padded_ids(rows, side)
        is_audio = ids == AUDIO

        def insert_audio(decoder: nn.Module, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
            hook.remove()
            text = kwargs["inputs_embeds"]
            audio = self.connect(clips).to(text.dtype)
            return args, kwargs | {"inputs_embeds": text.index_put((is_audio,), audio)}

        with self.decoder.register_forward_pre_hook(insert_audio, with_kwargs=True) as hook:
            yield {"input_ids": ids.masked_fill(is_audio, self.processor.audio_id), "attention_mask": mask}


def unpadded(frames: Tensor, counts: Tensor) -> Tensor:
    """The first `counts` frames of each row of [rows, frames, width], end to end."""
    return frames[torch.arange(frames.shape[1], device=frames.device) < counts[:, None]]


def _pad_and_join(tensors: Sequence[Tensor]) -> Tensor:
    axes = range(tensors[0].ndim - 1, 0, -1)
    longest = {axis: max(tensor.shape[axis] for tensor in tensors) for axis in axes}
    return torch.cat([F.pad(t, [n for axis in axes for n in (0, longest[axis] - t.shape[axis])]) for t in tensors])
