"""Fit a probe on a run's data: for the `probe` verb, and to stand beside a fine-tune."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from eartune.core.errors import EartuneError
from eartune.core.files import write_json_lines
from eartune.core.progress import progress, track
from eartune.core.records import Example
from eartune.data.select import sample
from eartune.decoding.labels import Labels, encode_requests
from eartune.decoding.probe import Features, Kind, Probe
from eartune.models.audio_encoder import AudioEncoder
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.asking import request_for
from eartune.recipe.schema import Recipe
from eartune.results.predictions import prediction_row
from eartune.results.report import ProbeResult
from eartune.results.score import score_rows
from eartune.runs.splits import Splits
from eartune.tasks.task import Task
from eartune.training.logistic import fit_logistic

_PENALTIES = (1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)


@dataclass(frozen=True)
class ProbeFitter:
    model: SpeechLM
    splits: Splits
    task: Task
    recipe: Recipe
    train_encoder: AudioEncoder
    held_out_encoder: AudioEncoder

    def fit(self, kinds: Sequence[Kind], most_rows: int, predictions: Path) -> tuple[Probe, ProbeResult]:
        """The probe with the least loss on dev, and its figures. Test is encoded only once that is chosen."""
        train, dev = sample(self.splits.train, 0, most_rows), self.splits.held_out["dev"]
        names = sorted({self.task.target(example) for example in train})
        features, index = Features(self.model, names), {name: at for at, name in enumerate(names)}
        classes, expected = (
            torch.tensor([index.get(self.task.target(example), -1) for example in rows]) for rows in (train, dev)
        )
        if len(names) < 2 or expected.max() < 0:
            raise EartuneError("a probe needs two labels or more in train, and one of them in dev.", train[0].file)
        on_train, on_dev = self._extract(features, kinds, train, "train"), self._extract(features, kinds, dev, "dev")
        fits = ((kind, fit) for kind in kinds for fit in fit_logistic(on_train[kind], classes, len(names), _PENALTIES))
        known, tried = expected >= 0, track(fits, "Fitting the probe", len(kinds) * len(_PENALTIES))
        kind, best = min(tried, key=lambda each: each[1].loss(on_dev[each[0]][known], expected[known]))
        probe, labels = Probe(features, kind, best.weight, best.bias), Labels(names, self.recipe.positive)
        scores = {}
        for split, examples in self.splits.held_out.items():
            if split != "guard":
                found = on_dev if split == "dev" else self._extract(features, [kind], examples, split)
                answers = zip(examples, probe.log_probs(found[kind]).numpy(), strict=True)
                rows = [prediction_row(each, labels.prediction(each.id, own)) for each, own in answers]
                write_json_lines(predictions / f"{split}.probe.jsonl", rows)
                scores[split] = score_rows(self.task, rows)
        return probe, ProbeResult(
            features=kind, penalty=best.penalty, train_rows=len(train), dev=scores["dev"], test=scores.get("test")
        )

    def _extract(
        self, features: Features, kinds: Sequence[Kind], examples: Sequence[Example], split: str
    ) -> dict[Kind, Tensor]:
        processor, language = self.model.processor, self.recipe.language
        requests = [processor.with_stand_in(request_for(example, self.recipe), language) for example in examples]
        for example, request in zip(examples, requests, strict=True):
            row = processor.row(request, [self.splits.samples[clip] for clip in request.audio])
            if problem := processor.why_unfit(row):
                raise EartuneError(problem, example.file, example.line)
        found: dict[Kind, list[Tensor]] = {kind: [] for kind in kinds}
        with progress(f"Probing {split}", len(requests)) as advance:
            encoder = self.train_encoder if split == "train" else self.held_out_encoder
            for batch, clips in encode_requests(requests, encoder):
                for kind in kinds:
                    found[kind].append(features.of(kind, batch, clips))
                advance(len(batch))
        return {kind: torch.cat(parts) for kind, parts in found.items()}
