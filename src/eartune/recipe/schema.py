"""The settings as they were asked for. None means "derive it from the task, the data and the model"."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import orjson
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeInt, PositiveInt

Window = Literal["memory", "padded", "true_length", "llama_cpp"]
ConnectorKind = Literal["stack", "cnn", "concat_mlp"]


def _comma_separated(value: Any) -> Any:
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value


def _one_or_several(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _switch_as_mode(value: Any) -> Any:
    word = str(value).lower()
    return {"true": "full", "yes": "full", "false": "frozen", "no": "frozen"}.get(word, value and word)


Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Names = Annotated[tuple[str, ...], BeforeValidator(_comma_separated), Field(min_length=1)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class Encoder(Section):
    train: Annotated[Literal["frozen", "lora", "full"] | None, BeforeValidator(_switch_as_mode)] = None
    window: Window | None = None
    lr: Positive | None = None


class Connector(Section):
    train: bool = True
    kind: ConnectorKind | None = None
    frames_per_token: Annotated[int, Field(ge=1, le=16)] | None = None
    align_epochs: NonNegativeInt | None = None
    head_start: bool | None = None
    dropout: Share | None = None
    jitter: NonNegativeInt | None = None
    lr: Positive | None = None


class LLM(Section):
    train: Annotated[Literal["frozen", "lora", "top", "full"] | None, BeforeValidator(_switch_as_mode)] = None
    top_layers: PositiveInt = 4
    quantize: bool = False
    lr: Positive | None = None


class LoRA(Section):
    rank: PositiveInt = 32
    alpha: Positive | None = None
    dropout: Share = 0.0
    targets: Names | None = None


class Train(Section):
    epochs: PositiveInt | None = None
    tokens_per_step: PositiveInt | None = None
    warmup_steps: NonNegativeInt | None = None
    evaluations: PositiveInt | None = None
    weight_decay: NonNegative = 0.01
    max_grad_norm: Positive = 1.0
    phrasings: Annotated[tuple[str, ...], BeforeValidator(_one_or_several)] = ()


class Windows(Section):
    """The shares of rows that are joined, and of windows that have timestamps, previous text, or no speech."""

    joined: Fraction | None = None
    timestamps: Fraction | None = None
    previous_text: Fraction | None = None
    non_speech: Fraction | None = None


class Keep(Section):
    enabled: bool | None = None
    specialize: bool = False
    weight: NonNegative = 2.0
    share: Annotated[float, Field(gt=0, le=4)] = 0.35
    null_space: Annotated[float, Field(ge=0, le=0.5)] | None = None

    @property
    def gates(self) -> bool:
        return bool(self.enabled) and not self.specialize

    @property
    def anchors(self) -> bool:
        return self.gates and self.weight > 0


class Augment(Section):
    speed: bool = False
    noise: bool = False
    specaugment: bool = False


class Decode(Section):
    tokens_per_second: Positive | None = None
    max_scored_labels: NonNegativeInt = 256
    window_seconds: Annotated[float, Field(ge=0.2)] | None = None
    window_pooling: Literal["mean", "max"] = "mean"


class VLLM(Section):
    url: str | None = None
    served_name: str | None = None
    args: str = ""
    route: Literal["audio", "embeddings"] | None = None


class Data(Section):
    columns: dict[str, str] = {}
    skip_bad: bool = False
    fold_case: bool = True
    as_written: bool = False
    dev_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.1
    balance_dev: bool = True


class Sweep(Section):
    prompts: NonNegativeInt = 4
    rows: PositiveInt = 256


class Guard(Section):
    tolerance: NonNegative = 0.15


class Speed(Section):
    """Settings that change how fast or where the work is done, and not its result. No fingerprint holds them.

    The aliases are the names that users give.
    """

    device: str = "auto"
    cuda_graphs: bool = True
    price_per_hour: NonNegative | None = None
    tokens_per_pack: Annotated[PositiveInt | None, Field(alias="train.tokens_per_pack")] = None
    gradient_checkpointing: Annotated[bool, Field(alias="train.gradient_checkpointing")] = False
    save_seconds: Annotated[NonNegative, Field(alias="train.save_seconds")] = 120.0
    cache_gigabytes: Annotated[NonNegative, Field(alias="cache.gigabytes")] = 50.0
    decode_rows: Annotated[PositiveInt | None, Field(alias="decode.rows")] = None
    vllm_python: Annotated[str | None, Field(alias="vllm.python")] = None
    vllm_api_key_env: Annotated[str | None, Field(alias="vllm.api_key_env")] = None
    vllm_concurrency: Annotated[int, Field(alias="vllm.concurrency", ge=1, le=512)] = 32


SPEED_SETTINGS = frozenset(field.alias or name for name, field in Speed.model_fields.items())


class Recipe(Section):
    format_version: Literal[1] = 1
    task: str | None = None
    target_field: str | None = None
    prompt: str | None = None
    system_prompt: str | None = None
    language: str | None = None
    normalizer: str | None = None
    metric: str | None = None
    labels: Names | None = None
    positive: str | None = None
    probe: bool = True
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    engine: Literal["builtin", "vllm"] = "builtin"
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    encoder: Encoder = Encoder()
    connector: Connector = Connector()
    llm: LLM = LLM()
    lora: LoRA = LoRA()
    train: Train = Train()
    windows: Windows = Windows()
    keep: Keep = Keep()
    augment: Augment = Augment()
    decode: Decode = Decode()
    vllm: VLLM = VLLM()
    data: Data = Data()
    sweep: Sweep = Sweep()
    guard: Guard = Guard()
    speed: Speed = Speed()

    def flat(self, only_given: bool = False) -> dict[str, Any]:
        """The settings under the dotted names that users give them."""
        flat: dict[str, Any] = {}
        for name, value in self.model_dump(by_alias=True, exclude_unset=only_given).items():
            prefix = "" if name == "speed" else f"{name}."
            flat |= {prefix + key: item for key, item in value.items()} if isinstance(value, dict) else {name: value}
        return flat

    def nested(self) -> dict[str, Any]:
        """The settings as a recipe file has them."""
        return _nest(orjson.loads(orjson.dumps(self.flat())))

    def changed(self) -> dict[str, Any]:
        """The settings that are not at their defaults."""
        defaults = Recipe().flat()
        return {name: value for name, value in self.flat().items() if value != defaults[name]}

    @classmethod
    def from_flat(cls, flat: Mapping[str, Any]) -> Self:
        speed = {name: value for name, value in flat.items() if name in SPEED_SETTINGS}
        return cls.model_validate(_nest(without_speed(flat)) | {"speed": speed})

    def replace(self, settings: Mapping[str, Any]) -> Self:
        return self.from_flat(self.flat(only_given=True) | dict(settings))

    def with_defaults(self, defaults: Mapping[str, Any]) -> Self:
        """Fill in the settings that are still open. What the user chose is never replaced."""
        flat = self.flat()
        return self.replace({name: value for name, value in defaults.items() if flat[name] is None})

    def for_loading(self) -> "Recipe":
        """What it takes to load another model, or this one's export, on the same device in the same way."""
        flat = self.flat()
        return Recipe.from_flat({name: flat[name] for name in ("task", "dtype", "llm.quantize", *SPEED_SETTINGS)})


def without_speed(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in SPEED_SETTINGS}


def _nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for name, value in flat.items():
        section, _, key = name.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[key] = value
    return nested
