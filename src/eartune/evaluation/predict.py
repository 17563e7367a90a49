"""The one way to decode rows. It owns their requests, the precision, the back end and resumption."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from eartune.audio.decode import count_samples
from eartune.checkpoint.info import ModelInfo
from eartune.core.errors import EartuneError, UsageError
from eartune.core.progress import progress
from eartune.core.records import SAMPLE_RATE, TOKENS_PER_SECOND, TRANSCRIBE, Example, Prediction, Request
from eartune.decoding.backends.builtin import TorchBackend
from eartune.decoding.backends.remote import ServerBackend
from eartune.decoding.backends.server import Server
from eartune.decoding.decoder import Decoder
from eartune.decoding.generation import Limits, needed_rate
from eartune.decoding.label_scorer import LabelScorer
from eartune.decoding.labels import LabelDecoder
from eartune.decoding.parity import require_exact
from eartune.decoding.probe import Probe, is_probe, load_probe, probe_encoder
from eartune.evaluation.engine import uses_vllm
from eartune.evaluation.serving import on_vllm
from eartune.models.adapt.four_bit import full_precision, release_originals
from eartune.models.audio_encoder import AudioEncoder
from eartune.models.loading import load_model
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.asking import request_for, scores_labels
from eartune.recipe.schema import Recipe
from eartune.results.predictions import prediction_row
from eartune.results.store import PredictionStore
from eartune.tasks.task import Task

# A model copes with clips somewhat longer than any that it has trained on.
_BEYOND_TRAINING, _SHORTEST_PIECE_SECONDS = 1.25, 3.0
_MEASURED_ROWS = 2000

# Has several processes share the requests. It gets this process's predictor and decoder, the requests and the drafts.
Distribute = Callable[["Predictor", Decoder[Any], Sequence[Request], Mapping[str, str]], Iterator[Prediction]]


@dataclass
class Predictor:
    """A model, and how it is asked. One that trains in 4 bits is decoded with its original weights."""

    model: SpeechLM
    recipe: Recipe
    task: Task
    encoder: AudioEncoder | None = None
    probe: Probe | None = None
    # Whether to stay in this process, whatever `recipe.engine` says. A small sample is not worth starting a server.
    builtin: bool = False
    # A server to ask in place of the recipe's engine, whichever weights it holds.
    server: Server | None = None
    distribute: Distribute | None = None
    # For rows in a language that the model lacks, if it is not the recipe's language.
    stand_in: str | None = None

    def __post_init__(self) -> None:
        # The one that `open` gave last, whose settings a report records.
        self.decoder: Decoder[Any] = self.local_decoder()

    @classmethod
    def load(cls, folder: Path, recipe: Recipe, task: Task) -> "Predictor":
        """For the model or the probe in a folder. With `llm.quantize`, it decodes in 4 bits."""
        if is_probe(folder):
            labels = ModelInfo.load(folder).labels or []
            if not task.scores_labels or (recipe.positive and list(recipe.labels or ()) != labels):
                cause = f"this probe only chooses among {', '.join(labels[:10])}"
                raise UsageError(f"{cause}, so it cannot do this {task.name}.")
            probe = load_probe(folder, recipe)
            predictor = cls(probe.features.model, recipe, task, probe_encoder(probe.features.model), probe)
        else:
            predictor = cls(load_model(folder, recipe), recipe, task)
        release_originals(predictor.model)
        return predictor

    def request(self, example: Example) -> Request:
        request = self._with_stand_in(request_for(example, self.recipe))
        # A model that reads no prompts knows its task by the default one. A row's own would make Whisper translate.
        if self.task.transcribes and not self.model.processor.follows_prompts:
            return replace(request, prompt=TRANSCRIBE)
        return request

    def predict(
        self, examples: Sequence[Example], label: str, store: PredictionStore | None = None, drafts: Sequence[str] = ()
    ) -> list[dict[str, Any]]:
        """A prediction row for each example, in order. What the `store` has from an earlier call is not redone.

        `drafts` are earlier answers to the same examples. They may make it faster, and never change the result.
        """
        if store and (rows := store.finished()) is not None:
            return rows
        answers = self.answer(list(map(self.request, examples)), label, store, drafts)
        rows = [prediction_row(example, answer) for example, answer in zip(examples, answers, strict=True)]
        if store:
            store.finish(rows)
        return rows

    def answer(
        self, requests: Sequence[Request], label: str, store: PredictionStore | None = None, drafts: Sequence[str] = ()
    ) -> list[Prediction]:
        """As `predict`, for requests that are made already."""
        if len({request.id for request in requests}) < len(requests):
            requests = [replace(request, id=f"{request.id} ({index})") for index, request in enumerate(requests)]
        drafted = {request.id: draft for request, draft in zip(requests, drafts, strict=False)}
        recovery: AbstractContextManager[dict[str, Prediction]] = store.appending() if store else nullcontext({})
        with self.open() as decoder, recovery as done:
            missing = [request for request in requests if request.id not in done]
            answers = decoder.generate(missing, drafted)
            if self.distribute and not self._is_served:
                answers = self.distribute(self, decoder, missing, drafted)
            with progress(label, len(requests), len(done)) as advance:
                for answer in answers:
                    if store:
                        store.append(answer)
                    done[answer.id] = answer
                    advance(1)
        return [done[request.id] for request in requests]

    @contextmanager
    def open(self) -> Iterator[Decoder[Any]]:
        """For a caller that takes answers as they come. A server that was started for it is stopped on leaving."""
        with full_precision(self.model), ExitStack() as stack:
            self.decoder = local = self.local_decoder()
            if self.server:
                backend = ServerBackend(local.backend, self.server, self.recipe, checks_weights=False)
                self.decoder = Decoder(backend, local.processor, local.limits)
            elif self._is_served:
                self.decoder = Decoder(
                    stack.enter_context(on_vllm(local.backend, self.recipe)), local.processor, local.limits
                )
            yield self.decoder

    def local_decoder(self) -> Decoder[TorchBackend]:
        model, recipe = self.model, self.recipe
        backend, limits = TorchBackend(model, self.encoder, recipe.speed.decode_rows), self._limits()
        if self.probe or (recipe.labels and scores_labels(recipe, self.task)):
            return LabelDecoder(backend, limits, recipe, self.probe or LabelScorer(model, recipe.labels or ()))
        return Decoder(backend, model.processor, limits)

    def unfit(self, examples: Sequence[Example]) -> dict[int, str]:
        """Why the model cannot take some of the examples, by their positions."""
        decoder, problems = self.local_decoder(), {}
        for index, example in enumerate(examples):
            try:
                decoder.split(self.request(example))
            except EartuneError as error:
                problems[index] = error.message
        return problems

    def fitting(self, examples: Sequence[Example]) -> list[Example]:
        unfit = self.unfit(examples)
        return [example for index, example in enumerate(examples) if index not in unfit]

    def verify(self, requests: Sequence[Request], rows: int = 16, each: bool = True) -> dict[str, Any]:
        """Check on some requests that the built-in engine's optimizations do not change what the model writes."""
        with full_precision(self.model):
            return require_exact(self.local_decoder(), list(map(self._with_stand_in, requests)), rows, each)

    def with_room_for(self, examples: Sequence[Example]) -> "Predictor":
        """With a length cap that such references fit, counted in this model's own tokens."""
        sample = examples[:: len(examples) // _MEASURED_ROWS + 1]
        tokens = [len(self.model.processor.answer_ids(self.request(each), self.task.target(each))) for each in sample]
        seconds = [sum(map(count_samples, example.audio)) / SAMPLE_RATE for example in sample]
        rate = max(self._limits().tokens_per_second, needed_rate(np.array(tokens), np.array(seconds)))
        return replace(self, recipe=self.recipe.replace({"decode.tokens_per_second": rate}))

    @property
    def _is_served(self) -> bool:
        return bool(self.server) or (not self.builtin and uses_vllm(self.recipe, self.task))

    def _with_stand_in(self, request: Request) -> Request:
        return self.model.processor.with_stand_in(request, self.stand_in or self.recipe.language)

    def _limits(self) -> Limits:
        longest, trained = self.model.processor.window_seconds, self.model.info.longest_seconds
        if trained:
            longest = min(longest, max(_SHORTEST_PIECE_SECONDS, round(_BEYOND_TRAINING * trained, 2)))
        # Transcripts of pieces can be joined. Labels and answers cannot, so those tasks take a clip whole.
        split = longest if self.task.running_text else None
        return Limits(self.recipe.decode.tokens_per_second or TOKENS_PER_SECOND, split)
