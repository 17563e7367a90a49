"""For each case that `diagnose` names: what can help this model and run, cheapest first, and what cannot."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from eartune.results import wording
from eartune.results.report import Diagnosis, Results

# A remedy that does not apply is left as the false condition that guards it.
_Remedies = list[str | bool | None]
_BLEND = "--train mine.json:0.7 --train general.json:0.3"


class Way(NamedTuple):
    """A change to the run's command. `option` is the short of it."""

    option: str
    sentence: str


@dataclass(frozen=True)
class _Run:
    """What a remedy may depend on."""

    results: Results

    def setting(self, name: str) -> Any:
        section, _, key = name.rpartition(".")
        recipe = self.results["settings"]["recipe"]
        return (recipe.get(section, {}) if section else recipe).get(key)

    def unset(self, **wanted: str) -> list[str]:
        """As options, those of the settings that the run did not have. A keyword's first `_` is a dot."""
        names = {keyword.replace("_", ".", 1): value for keyword, value in wanted.items()}
        return [f"--set {name}={value}" for name, value in names.items() if not self._has(name, value)]

    def _has(self, name: str, value: str) -> bool:
        return self.setting(name) in (value, [value]) or (value == "true" and self.setting(name) is True)

    @property
    def reads_prompts(self) -> bool:
        return self.results["settings"]["prompt"] is not None

    @property
    def transcribes(self) -> bool:
        return self.results["task_traits"]["transcribes"]

    @property
    def is_new(self) -> bool:
        return self.results["model"]["baseline_untrained"]

    @property
    def has_lora(self) -> bool:
        return any(part["mode"] == "lora" for part in self.results["model"]["parts"].values())

    @property
    def rates(self) -> list[str]:
        return [f"{name}.lr" for name, part in self.results["model"]["parts"].items() if part["trained"]]

    def tried(self, blend: str) -> bool:
        return any(blend in each["name"] for each in self.results["curves"]["blends"])


def advise(diagnosis: Diagnosis, results: Results) -> Diagnosis:
    """Add what the run lost, the remedies that apply to the run, and the summary of it all."""
    findings = [each for each in diagnosis["findings"] if each["case"] != "forgetting"]
    forgotten = [f"It lost ground on {lost}."] if (lost := wording.losses(results["kept"])) else []
    if (guard := results["guard"]) and guard["verdict"] == "worse" and not results["model"]["baseline_untrained"]:
        forgotten.insert(0, f"On the guard, {wording.movement(guard)}.")
    if forgotten:
        findings.append({"case": "forgetting", "evidence": " ".join(forgotten), "status": "warning"})
    for index, finding in enumerate(findings):
        can, cannot = (list(filter(None, texts)) for texts in _REMEDIES[finding["case"]](_Run(results)))
        findings[index] = finding | {"can_work": can, "cannot_work": cannot}
    cases, notes = ([each["case"] for each in findings if each["status"] == status] for status in ("warning", "note"))
    sentences = [f"Found: {', '.join(cases)}."] if cases else []
    if notes:
        sentences.append(f"Seen, though not shown to cost anything on dev: {', '.join(notes)}.")
    summary = " ".join(sentences) or "No known fault was found."
    return {**diagnosis, "summary": summary, "cases": cases, "findings": findings}


def ways_past_the_gate(results: Results) -> list[Way]:
    """For a run that exported nothing because every candidate lost something."""
    accept = Way("--specialize", "If only your own task matters, accept the loss with --specialize.")
    return [*_ways_to_keep(_Run(results)), accept]


def _ways_to_keep(run: _Run) -> list[Way]:
    """For a run that was held to its base, and not firmly enough."""
    more = " more" if (kept := run.results["kept"]) and kept["source"] == "keep" else ""
    weight = f"--set keep.weight={2 * run.setting('keep.weight') or 1:g}"
    rates = " ".join(f"--set {name}={run.setting(name) / 2:g}" for name in run.rates if run.setting(name))
    ways = [
        Way("--keep AUDIO", f"Give --keep{more} audio like what must be kept. It needs no labels."),
        Way(weight, f"Hold the model closer to its base: {weight}."),
    ]
    if (epochs := run.setting("train.epochs") or 1) > 1:
        fewer = f"--epochs {epochs // 2}"
        return [*ways, Way(fewer, f"Train less, with {fewer}, or at lower learning rates: {rates}.")]
    return [*ways, Way(rates, f"Train at lower learning rates: {rates}.")]


def _not_listening(run: _Run) -> tuple[_Remedies, _Remedies]:
    return [
        "Listen to a few training rows: each row's audio and text must belong together. `eartune data check` finds "
        "silent clips and texts too long for their audio.",
        run.reads_prompts and "See that no prompt gives the answer away.",
        run.is_new and "Give the new connector more time with --epochs, or adapt a published model with --model.",
        *(f"If the answer lies in the sound and not in the words, {each}." for each in run.unset(encoder_train="full")),
    ], [
        "Averaging or voting: they rearrange answers that do not depend on the audio.",
        run.setting("llm.train") == "lora" and "A larger lora.rank: it helps the model to guess from the text.",
    ]


def _loops(run: _Run) -> tuple[_Remedies, _Remedies]:
    return [
        "Read the rows. If they are right but cut short, raise decode.tokens_per_second. If they repeat, lower it, "
        "which limits what a loop costs.",
        "Train on clips as long as those that loop, and on some with long pauses.",
        run.is_new and "Train for more --epochs: a new model learns last when to stop.",
        run.transcribes and "Vote with `eartune ensemble`, since models seldom loop on the same row.",
    ], ["Dropping those rows from dev or test: the score improves and the model does not."]


def _wrong_script(run: _Run) -> tuple[_Remedies, _Remedies]:
    language, told_language = run.results["settings"]["language"], run.results["model"]["family"] != "composed"
    return [
        "See that the training references are in the script that dev expects.",
        told_language and not language and "See that each row has its `lang`, or name the language with --language.",
        told_language and language and f"See that {language!r} is the language that is spoken, or change --language.",
        run.reads_prompts and "Name the language and its script in the prompt. `eartune prompts` tries such prompts.",
    ], [
        run.results["settings"]["normalizer"] and "Another --normalizer: none transliterates.",
        "More epochs, if the training references are themselves in the other script.",
    ]


def _style_mismatch(run: _Run) -> tuple[_Remedies, _Remedies]:
    settings = run.results["settings"]
    may_be_english = (settings["language"] or "en").lower().startswith("en")
    keeps_numbers = run.transcribes and may_be_english and settings["normalizer"] not in ("english", "leaderboard")
    can_restyle = run.transcribes and bool(run.setting("keep.enabled")) and settings["normalizer"] != "none"
    as_written = bool(run.setting("data.as_written"))
    restyled = "labels with no capitals or punctuation take the base's"
    return [
        "If train and dev differ in case, punctuation or numbers, write both in one convention.",
        can_restyle and as_written and f"To keep the base's style, leave out data.as_written: then {restyled}.",
        can_restyle
        and not as_written
        and f"To learn your own style, --set data.as_written=true. Otherwise {restyled}.",
        not (run.is_new or can_restyle) and f"To keep the base's style, blend in a corpus that has it: {_BLEND}.",
        run.transcribes
        and run.reads_prompts
        and "To serve several conventions, state each in the prompt with `eartune conventions`.",
        keeps_numbers and "If the style does not matter to you, score English with --normalizer english.",
        settings["normalizer"] == "none" and "If case and punctuation do not matter to you, use --normalizer default.",
    ], ["More epochs, capacity or rows of the same kind: each teaches the training style more firmly."]


def _memorising(run: _Run) -> tuple[_Remedies, _Remedies]:
    # They change the voice and the sound, which may be the very thing that a label is about.
    keeps_answer = run.results["task_traits"]["running_text"]
    augment = " ".join(run.unset(augment_speed="true", augment_noise="true", augment_specaugment="true"))
    return [
        augment and f"Vary the audio{'' if keeps_answer else ', where that leaves the answer true'}: {augment}.",
        "Add recordings that the model has not heard, above all from new speakers.",
        "Read the worst dev rows, and any training rows that `eartune eval` gets wrong: a reference may be at fault.",
        run.transcribes and "Train with several values of --seed, and vote with `eartune ensemble`.",
        run.transcribes and "Label unheard audio with that vote, and train one model on it with `eartune distill`.",
    ], [
        f"More epochs{' or a larger lora.rank' * run.has_lora}: the model fits its training rows far better already.",
        run.tried("average") and "Averaging its best checkpoints: the run has tried that.",
    ]


def _underfitting(run: _Run) -> tuple[_Remedies, _Remedies]:
    more = run.unset(encoder_train="full") + [*run.unset(lora_targets="all"), "a larger lora.rank"] * run.has_lora
    return [
        f"Train for more --epochs, or raise {' and '.join(run.rates)}.",
        bool(more) and f"Open more of the model: {', or '.join(more)}.",
        "Listen to the worst training rows. No model fits references that are wrong.",
        "Adapt a published model with --model." if run.is_new else "Start from a larger model.",
    ], [
        "Augmentation, dropout and train.weight_decay: they make the training rows harder still.",
        "Averaging or voting: every member has the same gaps.",
    ]


def _text_on_silence(run: _Run) -> tuple[_Remedies, _Remedies]:
    field = run.setting("target_field") or "text"
    return [
        f'Add clips of your own silence and background noise to train, with "{field}": "". Put some in dev too.',
        "Cut silence out before decoding.",
    ], ["More speech: only rows with an empty answer teach a model to write nothing."]


def _forgetting(run: _Run) -> tuple[_Remedies, _Remedies]:
    kept = run.results["kept"]
    blend = run.transcribes and f"Blend general speech into training: {_BLEND}."
    cannot: _Remedies = ["More epochs or rows of the same kind: each moves the model further from its base."]
    if kept and not kept["specialized"]:
        # The run has searched the way back to the base, and may have no model to move or to use.
        return [*(way.sentence for way in _ways_to_keep(run)), blend], cannot
    can_average = not run.tried("base")
    can_keep = not kept and (run.results["task_traits"]["running_text"] or run.reads_prompts)
    return [
        can_average and "Move the model towards its base with `eartune average RUN --base-weight 0.5 --out DIR`.",
        bool(kept) and "Train again without --specialize, which holds the model to its base.",
        can_keep
        and "Train again with --keep and general audio, which holds the model to its base and needs no labels.",
        blend,
        "Train for fewer --epochs, or at lower learning rates.",
        "Keep the base for general speech, and use this model only for what it was tuned on.",
    ], cannot


_REMEDIES: dict[str, Callable[[_Run], tuple[_Remedies, _Remedies]]] = {
    "not listening": _not_listening,
    "loops": _loops,
    "wrong script": _wrong_script,
    "style mismatch": _style_mismatch,
    "memorising": _memorising,
    "underfitting": _underfitting,
    "text on silence": _text_on_silence,
    "forgetting": _forgetting,
}
