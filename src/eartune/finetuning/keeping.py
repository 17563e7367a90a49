"""What a run does so that the model keeps what its base could do."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from eartune.audio.decode import load_audio
from eartune.core.errors import EartuneError, UsageError
from eartune.core.progress import say
from eartune.core.records import SAMPLE_RATE, TRANSCRIBE, Request
from eartune.data.general_audio import Spoken, first_seconds, from_rows
from eartune.decoding.waves import WaveDecoder
from eartune.evaluation.stand_in import StandIn, transcribe
from eartune.finetuning.anchoring import anchor_rows
from eartune.finetuning.inputs import RunInputs
from eartune.finetuning.style import gives_up_style
from eartune.models.adapt.four_bit import full_precision
from eartune.models.families.languages import language_code
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.resolved import Resolved
from eartune.recipe.schema import Recipe
from eartune.results.kept import Reading, judge
from eartune.results.report import Kept
from eartune.runs.run import Run
from eartune.synthesis.general_speech import built_in, known_clip
from eartune.text.align import align_words
from eartune.training.anchor import Anchor
from eartune.training.loop import Trainer
from eartune.training.null_space import main_directions
from eartune.training.schedule import Schedule
from eartune.training.windows import longest_window

# The anchor's audio is heard about this often, which saves asking the base about more. It is held in memory.
_TURNS, _FEWEST_SECONDS, _MOST_SECONDS = 2, 300, 3600


def has_something_to_keep(model: SpeechLM, inputs: RunInputs, recipe: Recipe) -> bool:
    """By default, a base that transcribes is kept so, unless the run's task replaces transcription."""
    task, given = inputs.task, bool(inputs.splits.keep)
    if (given or recipe.keep.enabled) and model.untrained:
        raise UsageError("a new connector has nothing to keep yet. Leave out --keep and keep.enabled.")
    if (given or recipe.keep.enabled) and not (task.running_text or model.processor.follows_prompts):
        cause = f"this model reads no prompts, so {task.name} replaces its transcription."
        raise UsageError(f"{cause} Leave out --keep and keep.enabled.")
    if given and recipe.keep.enabled is False:
        raise UsageError("keep.enabled=false would leave --keep unused. Leave one of them out.")
    if given or recipe.keep.enabled is not None:
        return given or bool(recipe.keep.enabled)
    if model.untrained or not task.running_text:
        return False
    if not (able := _transcribes(model, _request(model, recipe, False))):
        say("This base cannot transcribe a plain English sentence, so the built-in general audio is not used.")
    return able


def _transcribes(model: SpeechLM, asked: Request) -> bool:
    clip = known_clip()
    if model.processor.lacks_language("en") or clip.seconds > model.processor.window_seconds:
        return False
    with full_precision(model):
        ((text, _),) = transcribe(WaveDecoder(model, asked), [clip])
    steps = align_words(clip.text or "", text)
    return 2 * sum(kind == "equal" for kind, _, _ in steps) > len(steps)


def _request(model: SpeechLM, recipe: Recipe, as_tuned: bool) -> Request:
    """With `as_tuned`, general audio is asked for as the run's own is."""
    if as_tuned and model.processor.follows_prompts:
        return Request("", (), recipe.prompt or "", recipe.system_prompt)
    return Request("", (), TRANSCRIBE)


def anchor_seconds(recipe: Resolved, schedule: Schedule) -> float:
    """How much general audio the base is asked about, if there is so much."""
    wanted = recipe.keep.share * schedule.audio_seconds / _TURNS
    return min(max(wanted, _FEWEST_SECONDS), _MOST_SECONDS) if recipe.keep.anchors else 0.0


class Keeper:
    """Make it while the model is still the base. With `guarded`, a guard measures general speech."""

    def __init__(self, model: SpeechLM, inputs: RunInputs, recipe: Resolved, guarded: bool = False) -> None:
        self._model, self._inputs, self._recipe, self._guarded = model, inputs, recipe, guarded
        self._asked = _request(model, recipe, inputs.task.transcribes)
        self._longest = longest_window(model)
        given, seconds = inputs.splits.keep, self._longest / SAMPLE_RATE
        self._audio = from_rows(given, seconds) if given else built_in()
        if not (held_out := list(self._known(self._audio.held_out))):
            cause = "the model has none of this audio's languages."
            raise EartuneError(f"{cause} Give --keep audio that it can transcribe.", given[0].file if given else None)
        with full_precision(model):
            self.stand_in = StandIn(self._decoder(), held_out, self._own_clips(), seconds)
        self._readings: dict[str, list[Reading]] = {}

    def anchor(self, trainer: Trainer) -> Anchor | None:
        settings, schedule = self._recipe.keep, trainer.schedule
        if not settings.anchors:
            return None
        seconds = anchor_seconds(self._recipe, schedule)
        clips = first_seconds(self._known(self._audio.anchor), seconds, "Preparing the anchor")
        rows = anchor_rows(self._decoder(training=True), clips, self._longest, self._recipe.seed)
        tokens_per_step = settings.share * schedule.tokens / len(schedule)
        share = settings.null_space
        held = main_directions(self._model, [each.audio for each in rows], share) if share else None
        return Anchor(self._model, rows, tokens_per_step, settings.weight, self._recipe.seed, held)

    def read(self, run: Run, name: str) -> None:
        """`name` says which weights the model holds now."""
        if name not in self._readings:
            store = run.prediction_store("kept", name)
            if (rows := store.finished()) is None:
                say(f"Measuring what was kept ({name})")
                with store.appending(), full_precision(self._model):
                    rows = list(map(dict, self.stand_in.read(self._decoder())))
                store.finish(rows)
            self._readings[name] = rows  # type: ignore[assignment]

    def compare(self, name: str) -> Kept:
        recipe, stand_in = self._recipe, self.stand_in
        measures = judge(
            self._readings["baseline"], self._readings[name], recipe.guard.tolerance, stand_in.model_labelled
        )
        if self._guarded:
            measures = [each for each in measures if each["name"] != "general speech"]
        for each in measures:
            if each["name"] == "punctuation" and gives_up_style(recipe, self._inputs.task):
                each.update({"limit": None, "lost": False})
        return Kept(
            source="keep" if self._inputs.splits.keep else "built-in",
            synthetic=self._audio.synthetic,
            model_labelled=stand_in.model_labelled,
            seconds=stand_in.seconds,
            specialized=recipe.keep.specialize,
            measures=measures,
        )

    def _decoder(self, training: bool = False) -> WaveDecoder:
        rate = max(self._audio.tokens_per_second, self._recipe.decode.tokens_per_second or 0)
        return WaveDecoder(self._model, self._asked, training=training, tokens_per_second=rate)

    def _known(self, clips: Iterable[Spoken]) -> Iterator[Spoken]:
        """Those in languages that the model has, under its own codes."""
        processor = self._model.processor
        for clip in clips:
            if not (code := clip.language and language_code(clip.language)):
                yield clip._replace(language=None)
            elif not processor.lacks_language(code):
                yield clip._replace(language=processor.language_code(code) if processor.timestamps else code)

    def _own_clips(self) -> Iterator[Spoken]:
        """Dev's clips in its first language. Only transcripts can be compared when they are joined."""
        inputs, run_language = self._inputs, self._recipe.language
        rows = [
            row
            for row in (inputs.splits.held_out["dev"] if inputs.task.transcribes else ())
            if row.prompt is None and len(row.audio) == 1 and inputs.splits.samples[row.audio[0]] <= self._longest
        ]
        asked = (replace(self._asked, language=row.language or run_language) for row in rows)
        languages = [self._model.processor.with_stand_in(each, run_language).language for each in asked]
        for row, language in zip(rows, languages, strict=True):
            if language == languages[0]:
                yield Spoken(load_audio(row.audio[0]), language, inputs.task.target(row))
