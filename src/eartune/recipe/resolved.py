"""The settings that a run trains with. They are a recipe's, with none left open."""

from typing import Literal

from eartune.recipe.schema import LLM, Connector, Encoder, Keep, LoRA, Recipe, Train, Windows


class ResolvedEncoder(Encoder):
    train: Literal["frozen", "lora", "full"]
    lr: float


class ResolvedConnector(Connector):
    align_epochs: int
    head_start: bool
    dropout: float
    jitter: int
    lr: float


class ResolvedLLM(LLM):
    train: Literal["frozen", "lora", "top", "full"]
    lr: float


class ResolvedLoRA(LoRA):
    alpha: float
    targets: tuple[str, ...]


class ResolvedTrain(Train):
    epochs: int
    tokens_per_step: int
    warmup_steps: int
    evaluations: int


class ResolvedWindows(Windows):
    joined: float
    timestamps: float
    previous_text: float
    non_speech: float


class ResolvedKeep(Keep):
    enabled: bool
    null_space: float


class Resolved(Recipe):
    """Making one from settings with a gap fails. A None that is left means "none", as for `system_prompt`."""

    dtype: Literal["float32", "bfloat16"]
    encoder: ResolvedEncoder
    connector: ResolvedConnector
    llm: ResolvedLLM
    lora: ResolvedLoRA
    train: ResolvedTrain
    windows: ResolvedWindows
    keep: ResolvedKeep
