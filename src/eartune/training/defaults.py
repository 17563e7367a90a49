"""Settings derived from the task, the model and the data. They never depend on the machine, so quality does not."""

import numpy as np

from eartune.core.errors import EartuneError
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.resolved import Resolved, ResolvedWindows
from eartune.recipe.schema import Recipe
from eartune.training.examples import TrainSet
from eartune.training.schedule import Schedule
from eartune.training.windows import plan_windows

_LARGEST_STEP_TOKENS = 32_768
_MOST_EPOCHS = 20
WINDOW_SHARES = {
    "windows.joined": 0.5,
    "windows.timestamps": 0.5,
    "windows.previous_text": 0.3,
    "windows.non_speech": 0.03,
}
_STEPS, _STEPS_AFTER_HEAD_START = 200, 60
# With more rows, a connector does better free than held to a linear classifier.
_MOST_HEAD_START_ROWS, _LEAST_ROWS_AN_ANSWER = 5000, 4


def resolve(model: SpeechLM, train_set: TrainSet, recipe: Recipe, acoustic: bool, transcribes: bool) -> Resolved:
    """Fill in whatever the user left open."""
    recipe = choose_schedule(model, train_set, choose_parts(model, recipe, acoustic, transcribes))
    # A restart on another machine must not change the precision.
    return Resolved.from_flat(recipe.flat() | {"dtype": model.compute.precision})


def choose_windows(model: SpeechLM, recipe: Recipe, running_text: bool) -> Recipe:
    """A model that transcribes already is trained as it is used. Labels and answers cannot be joined."""
    unfit = [] if model.timestamps else ["windows.timestamps", "windows.previous_text"]
    for name in unfit if running_text else WINDOW_SHARES:
        if recipe.flat()[name]:
            raise EartuneError(f"{name} is for {'Whisper' if running_text else 'running text'}. Leave it unset.")
    shares = {name: share for name, share in WINDOW_SHARES.items() if name not in unfit}
    if recipe.keep.anchors:
        # The anchor keeps the use of previous text. On labelled windows too, it adds time and gains nothing.
        shares["windows.previous_text"] = 0.0
    return recipe.with_defaults(shares) if running_text and recipe.keep.enabled else recipe


def choose_parts(model: SpeechLM, recipe: Recipe, acoustic: bool, transcribes: bool) -> Recipe:
    """What trains and how fast. The encoder trains when the answer lies in the sound, and not in what follows it."""
    recipe = recipe.with_defaults(model.architecture_settings()).with_defaults(model.defaults)
    recipe = recipe.with_defaults(
        {
            "keep.enabled": False,
            **dict.fromkeys(WINDOW_SHARES, 0.0),
            "encoder.train": "full" if acoustic else "frozen",
            "llm.train": "lora",
            "lora.targets": "all",
            "lora.alpha": 2 * recipe.lora.rank,
            "connector.dropout": 0.1 if model.untrained else 0.0,
            "connector.jitter": (recipe.connector.frames_per_token or 0) // 2 if model.untrained else 0,
            "connector.lr": 3e-4 if model.untrained else 1e-4,
        }
    )
    if not (model.untrained and transcribes):
        if recipe.connector.align_epochs:
            raise EartuneError("connector.align_epochs is for a new connector that will transcribe. Leave it unset.")
        recipe = recipe.with_defaults({"connector.align_epochs": 0})
    is_new_stack = model.untrained and recipe.connector.train and recipe.connector.kind == "stack"
    if not (is_new_stack and acoustic and not transcribes):
        recipe = _without_head_start(recipe, "a new stack connector that will learn labels or numbers")
    can_hold = recipe.keep.anchors and recipe.encoder.train == "full"
    if recipe.keep.null_space and not can_hold:
        raise EartuneError("keep.null_space is for an anchored run with encoder.train=full. Leave it unset.")
    recipe = recipe.with_defaults({"keep.null_space": model.default_null_space * can_hold})
    # A wide layer sums more inputs, so each weight must move less for the same change in its output.
    width = model.llm.config.get_text_config().hidden_size
    # Half the rate gains about as much, and does far less damage to other speech.
    pace = 0.5 if recipe.keep.gates else 1
    # A step that leaves the main directions alone changes far less, and so may be longer.
    held_pace = 4 if recipe.keep.null_space else 1
    full, lora = pace * min(1e-4, 0.04 / width), pace * min(6e-4, 0.4 / width)
    return recipe.with_defaults(
        {
            # A training encoder has no cache, so each evaluation pays for it again.
            "train.evaluations": 4 if recipe.encoder.train == "frozen" else 2 if recipe.keep.gates else 3,
            "encoder.lr": round(lora if recipe.encoder.train == "lora" else full * held_pace, 7),
            "llm.lr": round(lora if recipe.llm.train == "lora" else full, 7),
        }
    )


def choose_schedule(model: SpeechLM, train_set: TrainSet, recipe: Recipe) -> Recipe:
    if _has_few_answers(model, train_set):
        recipe = recipe.with_defaults({"connector.head_start": len(train_set.examples) <= _MOST_HEAD_START_ROWS})
    else:
        recipe = _without_head_start(recipe, f"a few answers with {_LEAST_ROWS_AN_ANSWER} rows each, one to a clip")
    hours, costs = train_set.seconds.sum() / 3600, train_set.costs[:, 0]
    # A small training set is sized for enough updates, a large one for throughput.
    per_step = int(np.clip(costs.sum() / 100, 8 * costs.mean(), _LARGEST_STEP_TOKENS))
    recipe = recipe.with_defaults({"train.tokens_per_step": train_set.prefix_length + per_step})
    assert recipe.train.tokens_per_step
    windows = plan_windows(model, train_set, ResolvedWindows(**recipe.windows.model_dump()))
    steps_in_epoch = len(Schedule(train_set, 1, recipe.train.tokens_per_step, recipe.seed, windows))
    steps, fewest = (_STEPS_AFTER_HEAD_START, 1) if recipe.connector.head_start else (_STEPS, 3 if hours < 100 else 1)
    epochs = recipe.train.epochs or int(np.clip(round(steps / steps_in_epoch), fewest, _MOST_EPOCHS))
    return recipe.with_defaults(
        {
            "train.epochs": epochs,
            "train.warmup_steps": round(0.05 * epochs * steps_in_epoch),
            "connector.align_epochs": max(4, 2 * epochs),
        }
    )


def _has_few_answers(model: SpeechLM, train_set: TrainSet) -> bool:
    """Whether the audio alone decides among them. Each takes one of the connector's hidden units."""
    answers = {example.target for example in train_set.examples}
    pairs = {(example.request.audio, example.target) for example in train_set.examples}
    width = model.llm.config.get_text_config().hidden_size
    most = min(width // 2, len(train_set.examples) // _LEAST_ROWS_AN_ANSWER)
    # A few clips may be labelled twice by mistake. Many are being asked different questions.
    return 2 <= len(answers) <= most and len(pairs) <= 1.05 * len({audio for audio, _ in pairs})


def _without_head_start(recipe: Recipe, needs: str) -> Recipe:
    if recipe.connector.head_start:
        raise EartuneError(f"connector.head_start is for {needs}. Leave it unset.")
    return recipe.with_defaults({"connector.head_start": False})
