"""The record of what a run checked."""

from typing import Literal

from eartune.core.progress import say

Status = Literal["passed", "warning", "failed"]


class Checks(list[dict[str, str]]):
    def add(self, name: str, status: Status, detail: str) -> None:
        if status != "passed":
            say(f"{status.capitalize()}: {detail}")
        self.append({"name": name, "status": status, "detail": detail})

    def warn_or_pass(self, name: str, warnings: list[str], otherwise: str) -> None:
        for warning in warnings:
            self.add(name, "warning", warning)
        if not warnings:
            self.add(name, "passed", otherwise)
