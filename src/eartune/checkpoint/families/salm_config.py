"""A NeMo SALM's config.json, with NeMo's defaults. A setting that we would compute differently is refused."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt, ValidationError

from eartune.checkpoint.source import read_config
from eartune.core.errors import EartuneError


class _Section(BaseModel):
    # Where NeMo's default is not supported, leaving the key out is refused too.
    model_config = ConfigDict(validate_default=True)


class Preprocessor(_Section):
    sample_rate: Literal[16000] = 16000
    window_size: float | None = 0.02
    window_stride: float | None = 0.01
    n_window_size: PositiveInt | None = None
    n_window_stride: PositiveInt | None = None
    n_fft: PositiveInt | None = None
    features: PositiveInt = 64
    preemph: float | None = 0.97
    mag_power: float = 2.0
    normalize: Literal["per_feature", "NA"] | None = "per_feature"
    log: Literal[True] = True
    log_zero_guard_type: Literal["add"] = "add"
    log_zero_guard_value: float = 2**-24
    frame_splicing: Literal[1] = 1
    exact_pad: Literal[False] = False


class Conformer(_Section):
    feat_in: PositiveInt
    n_layers: PositiveInt
    d_model: PositiveInt
    n_heads: PositiveInt = 4
    ff_expansion_factor: PositiveInt = 4
    conv_kernel_size: PositiveInt = 31
    subsampling_factor: Literal[2, 4, 8, 16] = 4
    subsampling_conv_channels: int = -1
    xscaling: bool = True
    use_bias: bool = True
    dropout: float = 0.1
    dropout_pre_encoder: float = 0.1
    dropout_emb: float = 0.1
    dropout_att: float = 0.0
    subsampling: Literal["dw_striding"]
    self_attention_model: Literal["rel_pos"] = "rel_pos"
    att_context_size: tuple[Literal[-1], Literal[-1]] | None = None
    conv_norm_type: Literal["batch_norm"] = "batch_norm"
    conv_context_size: None = None
    conv_context_style: Literal["regular"] = "regular"
    causal_downsampling: Literal[False] = False
    untie_biases: Literal[True] = True
    reduction: None = None


class ModalityAdapter(_Section):
    kind: Annotated[Literal["IdentityConnector"], BeforeValidator(lambda path: str(path).rpartition(".")[2])] = Field(
        alias="_target_"
    )


class Perception(_Section):
    preprocessor: Preprocessor
    encoder: Conformer
    modality_adapter: ModalityAdapter


class StoredLoRA(_Section):
    """PEFT's dialect says `r` and `lora_alpha`, Automodel's `dim` and `alpha`."""

    rank: PositiveInt = Field(validation_alias=AliasChoices("r", "dim"))
    alpha: float = Field(validation_alias=AliasChoices("lora_alpha", "alpha"))
    use_rslora: bool = False
    use_dora: Literal[False] = False
    rank_pattern: dict[str, int] = Field({}, max_length=0)
    alpha_pattern: dict[str, float] = Field({}, max_length=0)

    @property
    def scale(self) -> float:
        return self.alpha / (self.rank**0.5 if self.use_rslora else self.rank)


class SALMConfig(_Section):
    perception: Perception
    prompt_format: Literal["qwen", "qwen3", "llama3"]
    audio_locator_tag: str = Field(min_length=1)
    lora: StoredLoRA | None = None
    encoder_chunk_size_seconds: Annotated[float, Field(ge=0.1)] | None = None

    @classmethod
    def read(cls, folder: Path) -> "SALMConfig":
        try:
            return cls.model_validate(read_config(folder / "config.json"))
        except ValidationError as error:
            problem = error.errors()[0]
            value = "missing" if problem["type"] == "missing" else repr(problem["input"])
            raise EartuneError(
                f"{'.'.join(map(str, problem['loc']))} is {value}, and eartune cannot build such a NeMo SALM. "
                f"{problem['msg']}. It takes those of the canary-qwen kind.",
                folder / "config.json",
            ) from None
