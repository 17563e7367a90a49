"""What trains in each part of a model."""

import re
from collections.abc import Sequence

from peft import LoraConfig, inject_adapter_in_model
from torch import nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from eartune.checkpoint.layer_names import Spared, may_train, takes_lora
from eartune.core.errors import EartuneError, suggest
from eartune.models.adapt.bitsandbytes import import_bitsandbytes
from eartune.models.layers.linear import LoRALinear
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.resolved import Resolved, ResolvedLoRA
from eartune.results.report import Part

_TARGET_GROUPS = {"all": re.compile(""), "attention": re.compile("attn|attention|mixer")}


def part_modes(recipe: Resolved) -> dict[str, str]:
    return {
        "encoder": recipe.encoder.train,
        "connector": "full" if recipe.connector.train else "frozen",
        "llm": recipe.llm.train,
    }


def adapt(model: SpeechLM, recipe: Resolved) -> None:
    """Freeze everything, then open what the recipe names. Trainable weights are float32."""
    model.requires_grad_(False)
    parts, modes = model.parts(), part_modes(recipe)
    if model.untrained and not recipe.connector.train:
        raise EartuneError("a new connector is random, so it must train. Leave connector.train on.")
    spared = model.spec.never_trained
    _add_lora([part for name, part in parts.items() if modes[name] == "lora"], recipe.lora, spared)
    for name, part in parts.items():
        if modes[name] in ("full", "top"):
            _open(part, part if modes[name] == "full" else layer_stack(part)[-recipe.llm.top_layers :], spared)
    if recipe.keep.null_space:
        # A bias, a gain or a convolution would move all speech at once.
        linear = {layer.weight for layer in parts["encoder"].modules() if isinstance(layer, nn.Linear)}
        for parameter in trainable(parts["encoder"]).values():
            parameter.requires_grad = parameter in linear
    if not trainable(model):
        raise EartuneError("every part is frozen. Set encoder.train, connector.train or llm.train.")
    for parameter in trainable(model).values():
        # An update is often smaller than the gap between two bfloat16 values.
        parameter.data = parameter.data.float()
    # The backward pass would otherwise keep every 4-bit matrix at its full size.
    if recipe.speed.gradient_checkpointing or recipe.llm.quantize:
        _checkpoint_activations(model)
    model.eval()


def trainable(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad}


def describe_parts(model: SpeechLM, recipe: Resolved) -> dict[str, Part]:
    return {
        name: {
            "mode": part_modes(recipe)[name],
            "parameters": sum(getattr(each, "original_size", each.numel()) for each in part.parameters()),
            "trained": sum(parameter.numel() for parameter in trainable(part).values()),
        }
        for name, part in model.parts().items()
    }


def lora_candidates(part: nn.Module, spared: Spared = None) -> list[str]:
    return [
        name
        for name, module in part.named_modules()
        if isinstance(module, nn.Linear | Conv1D) and takes_lora(name, spared)
    ]


def _add_lora(parts: Sequence[nn.Module], lora: ResolvedLoRA, spared: Spared) -> None:
    targets = lora.targets
    candidates = [lora_candidates(part, spared) for part in parts]
    every_name = [name for names in candidates for name in names]
    for target in targets if parts else ():
        if not any(_is_target(name, target) for name in every_name):
            known = {name.rpartition(".")[2] for name in every_name} | _TARGET_GROUPS.keys()
            raise EartuneError(f"lora.targets names {target!r}, which matches no layer. {suggest(target, known)}")
    import_bitsandbytes()
    for part, names in zip(parts, candidates, strict=True):
        chosen = [name for name in names if any(_is_target(name, target) for target in targets)]
        if not chosen:
            raise EartuneError(f"lora.targets matches nothing in {type(part).__name__}. Add a layer, or freeze it.")
        config = LoraConfig(
            r=lora.rank,
            lora_alpha=lora.alpha,
            lora_dropout=lora.dropout,
            target_modules="|".join(re.escape(f"part.{name}") for name in chosen),
            fan_in_fan_out=isinstance(part.get_submodule(chosen[0]), Conv1D),
        )
        config._register_custom_module({nn.Linear: LoRALinear})
        # Shown a model's config, PEFT takes a target such as up_proj to mean the routed experts too.
        inject_adapter_in_model(config, nn.ModuleDict({"part": part}))


def _is_target(name: str, target: str) -> bool:
    if target in _TARGET_GROUPS:
        return bool(_TARGET_GROUPS[target].search(name))
    return f".{name}".endswith(f".{target}")


def _open(part: nn.Module, within: nn.Module, spared: Spared) -> None:
    chosen = set(within.parameters())
    for name, parameter in part.named_parameters():
        if parameter not in chosen:
            continue
        if not parameter.is_floating_point():
            raise EartuneError("4-bit weights cannot train. With llm.quantize, set llm.train to lora or frozen.")
        parameter.requires_grad = may_train(name, spared)


def layer_stack(llm: nn.Module) -> nn.ModuleList:
    """The outermost stack of layers: experts are lists too, but deeper."""
    stacks = {name: module for name, module in llm.named_modules() if isinstance(module, nn.ModuleList)}
    return stacks[min(stacks, key=lambda name: (name.count("."), -len(stacks[name])))]


def _checkpoint_activations(model: SpeechLM) -> None:
    for module in model.modules():
        if isinstance(module, PreTrainedModel) and module.supports_gradient_checkpointing:
            # Transformers 5.17 has only the older name, and later versions warn about it.
            enable = getattr(module, "activation_checkpointing_enable", None) or module.gradient_checkpointing_enable
            enable({"use_reentrant": False})
            # That call makes the embeddings ask for gradients, which only the reentrant kind needs.
            module.disable_input_require_grads()
