"""Opens what eartune stored. Every upgrade from an earlier release's form is in this file, and nowhere else."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from eartune.core.errors import EartuneError
from eartune.core.files import read_json
from eartune.core.fingerprint import fingerprint

Kind = Literal["run", "report", "model", "adapter", "probe"]

FORMAT_VERSIONS: dict[Kind, int] = {"run": 2, "report": 1, "model": 1, "adapter": 1, "probe": 1}
# Tensors that a model's file may lack. Each then keeps its initial value, which is how such a model was trained.
LATER_TENSORS = {"memory.safetensors": ("stride",)}
# Settings that a run's recipe.yaml may lack, with the values that describe how it ran.
LATER_SETTINGS = {
    **dict.fromkeys(("connector.head_start", "data.balance_dev", "keep.enabled"), False),
    **dict.fromkeys((f"windows.{key}" for key in ("joined", "timestamps", "previous_text", "non_speech")), 0.0),
    "keep.null_space": 0.0,
}

# Format 1 put the package's version and all of these settings into fingerprints. The values are its defaults.
_V1_PACKAGE = "0.1.0"
_V1_SPEED = {
    **{"device": "auto", "cuda_graphs": True, "price_per_hour": None, "cache.gigabytes": 50.0, "decode.rows": None},
    **{"train.tokens_per_pack": None, "train.gradient_checkpointing": False, "train.save_seconds": 120.0},
}
# It derived these from the data before it stored them.
_V1_DERIVED = dict.fromkeys(("task", "target_field", "prompt", "system_prompt", "language"))
_V1_OTHERS = {
    **dict.fromkeys(("normalizer", "encoder.train", "encoder.window", "encoder.lr", "llm.train", "llm.lr")),
    **dict.fromkeys(f"connector.{key}" for key in ("kind", "frames_per_token", "align_epochs", "dropout", "jitter")),
    **dict.fromkeys(f"train.{key}" for key in ("epochs", "tokens_per_step", "warmup_steps", "evaluations")),
    **dict.fromkeys(("connector.lr", "lora.alpha", "lora.targets", "decode.tokens_per_second")),
    **dict.fromkeys(("augment.speed", "augment.noise", "augment.specaugment", "llm.quantize", "data.skip_bad"), False),
    **{"format_version": 1, "seed": 0, "dtype": "auto", "connector.train": True, "llm.top_layers": 4},
    **{"lora.rank": 32, "lora.dropout": 0.0, "train.weight_decay": 0.01, "train.max_grad_norm": 1.0},
    **{"data.columns": {}, "data.fold_case": True, "data.dev_fraction": 0.1, "guard.tolerance": 0.15},
}
_V1_SETTINGS: dict[str, Any] = {**_V1_SPEED, **_V1_DERIVED, **_V1_OTHERS}
# Of the other settings, it took only those that were not at their defaults. `eval` left these out in any case.
_V1_IGNORED = ("metric", "vllm.concurrency", "vllm.api_key_env")


def read_stored(path: Path, kind: Kind) -> Any:
    """The file's content in today's form. The file itself is not changed."""
    try:
        stored = read_json(path)
    except (OSError, ValueError) as error:
        raise EartuneError(f"this is not valid JSON ({error}). Restore it from a copy.", path) from None
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise EartuneError("this has no format_version, so eartune did not write it. Check the folder.", path)
    if version > FORMAT_VERSIONS[kind]:
        raise EartuneError(f"a newer eartune wrote this {kind} (format_version {version}). Upgrade eartune.", path)
    with fields_explained(path):
        if kind == "run":
            record = _run_from_v1(stored) if version == 1 else stored
            return record | {"fingerprint": record["fingerprint"], "inputs": dict(record["inputs"])}
        return _complete_report(stored) if kind == "report" else stored


@contextmanager
def fields_explained(path: Path) -> Iterator[None]:
    """For work on what was read from `path`."""
    try:
        yield
    except (KeyError, TypeError) as error:
        raise EartuneError(f"a field is missing or malformed ({error}). Restore it from a copy.", path) from None


def v1_eval_fingerprints(weights: str, data: str, changed: Mapping[str, Any], vllm: Mapping[str, Any]) -> list[str]:
    """What format 1 stamped the same predictions with: under these speed settings, or under the default ones.

    `changed` has the settings that are not at their defaults.
    """
    settings = _V1_SETTINGS | {name: value for name, value in changed.items() if name not in _V1_IGNORED}
    settings |= {"normalizer": None} | ({"vLLM": vllm} if vllm else {})
    return [fingerprint(weights, data, each, _V1_PACKAGE) for each in (settings, settings | _V1_SPEED)]


def _run_from_v1(stored: dict[str, Any]) -> dict[str, Any]:
    """It keeps its fingerprint, which its predictions are stamped with."""
    inputs = {name: value for name, value in stored["inputs"].items() if name != "eartune version"}
    settings = {}
    # `synth` keeps such a file too, with no recipe in it.
    if "base weights" in inputs:
        contents = ("base weights", "rival", "train data", "dev data", "test data", "guard data", "vLLM")
        unasked = {*contents, *_V1_SPEED, *_V1_DERIVED, "vllm.concurrency", "vllm.api_key_env", "vllm.python"}
        settings = {name: inputs[name] for name in inputs.keys() - unasked if inputs[name] != _V1_OTHERS.get(name)}
        inputs = {name: inputs[name] for name in contents if name in inputs}
    return {"bases": [], **stored, "format_version": 2, "inputs": inputs, "settings": settings}


def _complete_report(report: dict[str, Any]) -> dict[str, Any]:
    """Fields that were added within format 1."""
    for name in ("probe", "vocabulary", "diagnosis", "prompts", "plan", "kept"):
        report.setdefault(name, None)
    report["curves"].setdefault("blends", [])
    task, verdict = report["task"], report["verdict"]
    report.setdefault("task_traits", {"transcribes": task == "asr", "running_text": task in ("asr", "translation")})
    verdict.setdefault("refusal", None if verdict["exported"] else verdict["summary"].partition(", so no model")[0])
    if report["rival"]:
        report["rival"] = {"default": False, "change": None} | report["rival"]
    for check in report["checks"]:
        if check["detail"].endswith("so the test score is flattered."):
            check["code"] = "flattered_score"
        check.setdefault("code", re.sub(r"\W", "_", check["name"].lower()))
    for split in filter(None, report["data"].values()):
        for name in ("synthetic_share", "model_labelled_share"):
            split.setdefault(name, 0.0)
    return report
