"""What a layer's name says about how it may train. `inspect` applies the same rules."""

import re

# A little data unbalances routing, and has no labels for a side branch. Whisper's positions are fixed sinusoids.
NEVER_TRAINED = re.compile(r"(^|\.)(router|gate|experts|diarization_model|embed_positions)(\.|$)")
_OUTPUT_LAYER = re.compile(r"(^|\.)(lm_head|proj_out|embed_out)$")
_ROUTED_EXPERT = re.compile(r"(^|\.)experts\.(?!.*bias$)")
_LORA_FACTOR = re.compile(r"(.+)\.lora_([AB])(?:\.default)?\.weight")

# A family's `never_trained` pattern.
Spared = str | None


def may_train(name: str, spared: Spared = None) -> bool:
    return not NEVER_TRAINED.search(name) and not (spared and re.search(spared, name))


def takes_lora(linear_layer: str, spared: Spared = None) -> bool:
    return may_train(linear_layer, spared) and not _OUTPUT_LAYER.search(linear_layer)


def is_routed_expert(tensor: str) -> bool:
    return bool(_ROUTED_EXPERT.search(tensor))


def lora_factor(tensor: str) -> tuple[str, str] | None:
    """For one of a LoRA's two matrices: the weight that it updates, and "A" or "B"."""
    found = _LORA_FACTOR.fullmatch(tensor)
    return (f"{found[1]}.weight", found[2]) if found else None


def unwrapped(tensor: str) -> str:
    """The name that a tensor had before LoRA or 4-bit storage was put around it."""
    return re.sub(r"parametrizations\.(\w+)\.original$", r"\1", tensor.replace(".base_layer.", "."))
