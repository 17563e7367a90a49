"""A few batches before the real run: they size the packs to the free memory, and fail early."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from eartune.core.errors import EartuneError
from eartune.models.adapt.parts import trainable
from eartune.models.audio_encoder import AudioEncoder
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.resolved import Resolved
from eartune.training.backward import accumulate, enter_training, supervised_states
from eartune.training.batches import Batch, load_batch
from eartune.training.examples import Sample, TrainSet
from eartune.training.schedule import into_packs
from eartune.training.windows import longest_window

# The rest of the free memory is for the backward pass's own tensors, the logits and fragmentation.
_SHARE_FOR_ACTIVATIONS = 0.6
# A step grows with the training set. Beyond this a CPU gains nothing from a larger pack, so its memory need not grow.
_CPU_PACK_TOKENS = 1024
_WINDOW_TEXT_TOKENS = 128


def fit_pack_size(model: SpeechLM, train_set: TrainSet, recipe: Resolved) -> int:
    """The tokens that a pack may hold."""
    trial, costs = _Trial(model, train_set, recipe), train_set.costs.max(axis=1)
    by_cost = np.argsort(-costs, kind="stable").tolist()
    longest = train_set.prefix_length + int(costs[by_cost[0]])
    if recipe.windows.joined or recipe.keep.anchors:
        # A whole window must fit too. The trial stands in for it with as many tokens of rows.
        longest = max(longest, model.processor.audio_tokens(longest_window(model)) + _WINDOW_TEXT_TOKENS)
    trained_bytes = sum(parameter.nbytes for parameter in trainable(model).values())
    # A gradient and two moments for each trained weight.
    room = _SHARE_FOR_ACTIVATIONS * (model.compute.free_bytes() - 3 * trained_bytes)
    try:
        fitting = int(room / trial.bytes_per_token(by_cost[len(by_cost) // 2]))
        chosen = recipe.speed.tokens_per_pack
        usual = min(fitting, _CPU_PACK_TOKENS) if model.compute.device.type == "cpu" else fitting
        budget = max(longest, min(recipe.train.tokens_per_step, chosen or usual))
        # Without a GPU, running out of memory kills the process, so the estimate has to decide.
        if room <= 0 or (budget * _SHARE_FOR_ACTIVATIONS > fitting and model.compute.device.type != "cuda"):
            raise torch.OutOfMemoryError
        while not trial.survives(by_cost, budget, ballast=2 * trained_bytes):
            if chosen or budget == longest:
                raise torch.OutOfMemoryError
            budget = max(longest, budget // 2)
        return budget
    except torch.OutOfMemoryError:
        raise EartuneError(
            f"training does not fit in memory. The longest row has {longest} tokens "
            f"({train_set.examples[by_cost[0]].place}). Set train.gradient_checkpointing=true or encoder.train=frozen, "
            "lower train.tokens_per_pack if you set it, or split the longest rows."
        ) from None
    finally:
        model.zero_grad()
        model.eval()


class _Trial:
    def __init__(self, model: SpeechLM, train_set: TrainSet, recipe: Resolved) -> None:
        self._model, self._train_set, self._recipe = model, train_set, recipe
        self._encoder = AudioEncoder(model, training=True)

    def bytes_per_token(self, example: int) -> float:
        """Measured as what a second copy of a row adds to the tensors kept for the backward pass."""
        sample = self._sample(example)
        return max(1.0, (self._saved_bytes([sample, sample]) - self._saved_bytes([sample])) / sample.cost)

    def survives(self, examples: Sequence[int], budget: int, ballast: int) -> bool:
        """Run the worst pack, with memory set aside for the optimizer."""
        try:
            held = torch.zeros(ballast, dtype=torch.uint8, device=self._model.compute.device)
            accumulate(self._model, self._load(self._first_pack(examples, budget)), self._encoder, self._recipe, 1.0)
            del held
        except torch.OutOfMemoryError:
            return False
        return True

    def _saved_bytes(self, samples: Sequence[Sample]) -> int:
        storages: dict[int, torch.UntypedStorage] = {}

        def note(tensor: Tensor) -> Tensor:
            storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
            return tensor.detach()

        batch = self._load(samples)
        enter_training(self._model)
        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            states, _ = supervised_states(self._model, batch, self._encoder.encode(batch.fetched))
        # A model that cannot be packed computes logits, and their gradient, at every position.
        logits = 0 if batch.pack else 3 * states[0].nbytes * sum(len(row.inputs) for row in batch.rows)
        return logits + sum(storage.nbytes() for storage in storages.values())

    def _first_pack(self, examples: Sequence[int], budget: int) -> list[Sample]:
        samples = [self._sample(example) for example in examples[:budget]]
        return into_packs(samples, budget - self._train_set.prefix_length, bool(self._model.unpackable))[0]

    def _sample(self, example: int) -> Sample:
        slowest = int(self._train_set.costs[example].argmax())
        return Sample(example, self._train_set.speeds[slowest], int(self._train_set.costs[example, slowest]), 0)

    def _load(self, samples: Sequence[Sample]) -> Batch:
        return load_batch(self._model, self._train_set.examples, samples, self._encoder, self._recipe)
