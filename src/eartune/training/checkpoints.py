"""What a run saves: the candidates' trained tensors, and one state to resume from. All are safetensors."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

import orjson
import torch
from safetensors import safe_open
from torch import Tensor

from eartune.models.adapt.averaging import load_blend
from eartune.models.speech_lm import SpeechLM
from eartune.models.strict import explained, refuse_mismatch
from eartune.runs.averaging import step_name
from eartune.runs.run import Run

_OPTIMIZER = "optimizer/"

# The optimizer's tensors for each of its parameters, by number.
Moments = dict[int, dict[str, Tensor]]


@dataclass
class Position:
    """How far training has come. The step decides the learning rate, the data and every random number."""

    step: int = 0
    seconds: float = 0.0
    losses: list[tuple[int, float]] = field(default_factory=list)
    skipped: list[int] = field(default_factory=list)


class Checkpoints:
    def __init__(self, run: Run, model: SpeechLM) -> None:
        self._run, self._model = run, model

    def save(self, name: str) -> None:
        self._model.save_checkpoint(self._run.checkpoint(name))

    def load_candidate(self, weights: Mapping[int, float]) -> None:
        """Load the weighted mean of the checkpoints at these steps. Training must be over."""
        files = {self._run.checkpoint(step_name(step)): weight for step, weight in weights.items()}
        load_blend(self._model.checkpoint_tensors(), files)

    def save_state(self, moments: Moments, position: Position) -> None:
        named = {f"{_OPTIMIZER}{index}/{name}": each for index in moments for name, each in moments[index].items()}
        file = self._run.checkpoint("resume")
        self._model.save_checkpoint(file, named, position=orjson.dumps(asdict(position)).decode())

    @torch.no_grad()
    def load_state(self) -> tuple[Moments, Position] | None:
        """Every tensor in it is whole, so any number of ranks can resume from it."""
        if not (file := self._run.checkpoint("resume")).is_file():
            return None
        weights, moments = self._model.checkpoint_tensors(), Moments()
        with explained(file), safe_open(file, "pt") as stored:
            keys = stored.keys()
            names = {name for name in keys if not name.startswith(_OPTIMIZER)}
            refuse_mismatch(file, weights.keys() - names, names - weights.keys(), [])
            for key in keys:
                if key in weights:
                    weights[key].copy_(stored.get_tensor(key))
                else:
                    _, index, name = key.split("/")
                    moments.setdefault(int(index), {})[name] = stored.get_tensor(key).clone()
            return moments, Position(**orjson.loads(stored.metadata()["position"]))
