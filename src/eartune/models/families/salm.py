"""NeMo SALM checkpoints of the canary-qwen kind: a FastConformer, a linear projection and an LLM, in one file."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoConfig, AutoTokenizer, ParakeetEncoder

from eartune.checkpoint.families.nemo import LLM_FOLDER, llm_folder, nemo_name, place_of, tokenizer_folder
from eartune.checkpoint.families.salm_config import SALMConfig, StoredLoRA
from eartune.checkpoint.info import ModelInfo
from eartune.checkpoint.layer_names import lora_factor
from eartune.checkpoint.source import read_config, weight_files
from eartune.core.errors import EartuneError
from eartune.core.files import write_json
from eartune.models.adapt.merge import WeightDelta, changes, lora_updates, rewrite_checkpoint, stored_changes
from eartune.models.device import Compute
from eartune.models.families.salm_encoder import FastConformer, MelFeatures, parakeet_config
from eartune.models.families.salm_prompt import SALMProcessor
from eartune.models.layers.attention import accept_layouts
from eartune.models.speech_lm import SpeechLM
from eartune.models.strict import (
    Spelling,
    load_companion,
    load_pretrained,
    load_state,
    read_tensors,
    refuse_mismatch,
)
from eartune.models.tensor_file import save_tokenizer
from eartune.recipe.schema import Recipe


class SALM(SpeechLM):
    """The checkpoint's own LoRA is merged on loading, so a new one may have any rank and any targets."""

    family = "salm"
    # vLLM has NeMo's models only through a plugin.
    vllm_routes = ("embeddings",)

    def __init__(self, folder: Path, compute: Compute, recipe: Recipe) -> None:
        config, llm_files = SALMConfig.read(folder), llm_folder(folder)
        llm_config = load_companion(AutoConfig, llm_files)
        if type(llm_config) not in MODEL_FOR_CAUSAL_LM_MAPPING:
            raise EartuneError(f"{llm_config.model_type} is not a causal language model. Check pretrained_llm.", folder)
        weights, perception = _Weights(folder, config, compute.dtype), config.perception
        causal_lm = weights.build("llm", MODEL_FOR_CAUSAL_LM_MAPPING[type(llm_config)], llm_config)
        accept_layouts(causal_lm)
        encoder = FastConformer(
            weights.fill("features", MelFeatures(perception.preprocessor)),
            weights.build("encoder", ParakeetEncoder, parakeet_config(perception.encoder)),
            config.encoder_chunk_size_seconds,
        )
        tokenizer = load_companion(AutoTokenizer, tokenizer_folder(folder))
        processor = SALMProcessor(config, tokenizer, causal_lm, encoder.count_tokens)
        super().__init__(processor, compute, ModelInfo.load(folder), [folder])
        projection = nn.Linear(perception.encoder.d_model, causal_lm.get_input_embeddings().embedding_dim)
        self.encoder, self.connector, self.causal_lm = encoder, weights.fill("connector", projection), causal_lm
        self._folder, self._llm_files = folder, llm_files
        self._stored_names, self._stored_lora = weights.names, weights.lora

    def encode(self, waves: Sequence[Tensor]) -> list[Tensor]:
        return self.encoder(waves)

    def connect(self, clips: Sequence[Tensor]) -> Tensor:
        return self.connector(torch.cat(list(clips)).float())

    def export(self, folder: Path) -> None:
        names = self._stored_names
        in_llm = stored_changes(self.causal_lm, self._folder, names["llm"].keys())
        in_llm = {name: change.less(self._stored_lora.get(name)) for name, change in in_llm.items()}
        found = {"llm": in_llm, "encoder": changes(self.encoder.parakeet), "connector": changes(self.connector)}
        changed = {names[module][name]: change for module in found for name, change in found[module].items()}
        rewrite_checkpoint(self._folder, folder, changed, self.compute.dtype)
        self._make_self_contained(folder)

    def _make_self_contained(self, folder: Path) -> None:
        """NeMo, too, prefers a tokenizer and an LLM config that lie beside the weights to those that are named."""
        (folder / LLM_FOLDER).mkdir(exist_ok=True)
        shutil.copyfile(self._llm_files / "config.json", folder / LLM_FOLDER / "config.json")
        if not (folder / "tokenizer_config.json").is_file():
            save_tokenizer(self.processor.tokenizer, folder)
        config = read_config(folder / "config.json")
        config.pop("tokenizer_path", None)
        named = str(config.get("pretrained_llm"))
        if Path(named).is_absolute() or (self._folder / named).is_dir() or Path(named).is_dir():
            config["pretrained_llm"] = LLM_FOLDER
        write_json(folder / "config.json", config)


class _Weights:
    """The checkpoint's tensors by module, under Transformers' names. Errors use the stored names."""

    def __init__(self, folder: Path, config: SALMConfig, dtype: torch.dtype) -> None:
        self._folder, self._dtype = folder, dtype
        modules = ("", "features", "encoder", "connector", "llm")
        self._tensors: dict[str, dict[str, Tensor]] = {module: {} for module in modules}
        self.names: dict[str, dict[str, str]] = {module: {} for module in modules}
        for stored, tensor in read_tensors(*weight_files(folder)).items():
            module, name = place_of(stored)
            self._tensors[module][name], self.names[module][name] = tensor, stored
        refuse_mismatch(folder, [], self.names[""].values(), [])
        # With no `lora` in the config, a LoRA's matrices are refused as unused.
        self.lora = self._merge_lora(config.lora) if config.lora else {}

    def build(self, module: str, model_class: Any, config: Any) -> Any:
        given = {"config": config, "state_dict": self._tensors.pop(module)}
        return load_pretrained(model_class, self._folder, self._dtype, spell=self._spelling(module), **given)

    def fill(self, module: str, target: Any) -> Any:
        load_state(target, self._tensors.pop(module), self._folder, self._spelling(module))
        return target

    def _merge_lora(self, lora: StoredLoRA) -> Mapping[str, WeightDelta]:
        llm = self._tensors["llm"]
        factors = {name: llm.pop(name) for name in list(llm) if lora_factor(name)}
        updates = lora_updates(factors, lora.scale, self._folder)
        other_rank = [name for name, matrix in factors.items() if matrix.shape[int("lora_B" in name)] != lora.rank]
        refuse_mismatch(self._folder, updates.keys() - llm.keys(), [], other_rank, self._spelling("llm"))
        for name, update in updates.items():
            if update.tensor().shape != llm[name].shape:
                refuse_mismatch(self._folder, [], [], [self.names["llm"][name]])
            llm[name] = update.applied_to(llm[name]).to(self._dtype)
        return updates

    def _spelling(self, module: str) -> Spelling:
        return lambda name: self.names[module].get(name) or nemo_name(module, name)
