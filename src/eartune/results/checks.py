"""The record of what was checked. Logic reads a check's `code`, and people read its `name`."""

from typing import Literal, TypedDict

from eartune.core.progress import logger

Status = Literal["passed", "warning", "failed"]
DataCode = Literal[
    "data", "dev_set", "audio_leaks", "flattered_score", "held_out_sets", "shared_text", "length", "size"
]
SetupCode = Literal["loading", "fast_path", "prompts", "language", "case", "style"]
TrainingCode = Literal["finite_loss", "selection", "outputs_differ", "guard", "4_bit_training", "training_window"]
ResultCode = Literal["kept", "listening", "optimizations", "export", "rival", "probe"]
CheckCode = DataCode | SetupCode | TrainingCode | ResultCode | Literal["arithmetic", "gpu", "disk"]

_NAMES = {"held_out_sets": "Held-out sets", "4_bit_training": "4-bit training", "gpu": "GPU"}


class Check(TypedDict):
    code: CheckCode
    name: str
    status: Status
    detail: str


def make_check(code: CheckCode, status: Status, detail: str) -> Check:
    return Check(code=code, name=_NAMES.get(code, code.replace("_", " ").capitalize()), status=status, detail=detail)


class Checks(list[Check]):
    """Says each problem as it is found."""

    def add(self, code: CheckCode, status: Status, detail: str) -> None:
        if status != "passed":
            logger().warning(f"{status.capitalize()}: {detail}")
        self.append(make_check(code, status, detail))

    def warn_or_pass(self, code: CheckCode, warnings: list[str], otherwise: str) -> None:
        for warning in warnings:
            self.add(code, "warning", warning)
        if not warnings:
            self.add(code, "passed", otherwise)
