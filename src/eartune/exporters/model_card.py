"""The README that goes with a model. It is built from named fields alone, so no path or transcript can get into it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from eartune.checkpoint.base_ref import BaseRef
from eartune.core.files import atomic
from eartune.core.hub import download_file
from eartune.exporters.exporter import Exporter
from eartune.results import wording
from eartune.results.report import SPLITS, DataSummary, Kept, Report, RunSettings, SplitSummary, Verdict
from eartune.results.types import Comparison, Score
from eartune.tasks.registry import TASKS

CARD_NAME = "README.md"

_LICENCE_NAME = re.compile(r"[\w.+ -]{1,80}")
_ASKING_A_SERVER = (
    "Send each clip to `/v1/chat/completions` as `input_audio`, at temperature 0. A request with no text gets the "
    "prompt below. The scores are those of eartune's own engine: `eartune verify` compares a server with it."
)


def write_model_card(report: Report, bases: Sequence[BaseRef], folder: Path, exporter: Exporter) -> None:
    from huggingface_hub import ModelCardData

    licences = [_licence(base) for base in bases]
    is_transcript = TASKS[report["task"]].transcribes
    metadata = ModelCardData(
        pipeline_tag="automatic-speech-recognition" if is_transcript else "audio-text-to-text",
        base_model=[base.name for base in bases if base.revision] or None,
        language=report["settings"]["language"],
        # The Hub takes one licence, and several bases may leave more than one in force.
        license=licences[0] if len(set(licences)) == 1 else None,
        tags=["eartune"],
    )
    sections = [
        f"---\n{metadata.to_yaml()}\n---",
        f"# A speech model tuned for {'transcription' if is_transcript else report['task']}",
        f"Made with eartune {report['eartune']}. Family: {report['model']['family']}.",
        _verdict(report["verdict"]),
        f"## Use\n\n{_fenced(exporter.command)}" + (f"\n\n{_ASKING_A_SERVER}" if exporter.is_served else ""),
        _prompts(report["settings"]),
        *(
            f"The base has no language `{own}`, so those rows ran as `{used}`. Ask this model for `{used}`."
            for own, used in report["settings"].get("stand_in_languages", {}).items()
        ),
        _bases(bases, licences),
        _data(report["data"]),
        _scores(report),
        *([_kept(report["kept"], bool(report["guard"]))] if report["kept"] else []),
    ]
    with atomic(folder / CARD_NAME) as scratch:
        scratch.write_text("\n\n".join(sections) + "\n", encoding="utf-8")


def _verdict(verdict: Verdict) -> str:
    cautions = "\n".join(f"- {caution}" for caution in verdict["cautions"])
    return f"## Verdict\n\n**{verdict['headline']}.** {verdict['summary']}\n\n{cautions}".rstrip()


def _prompts(settings: RunSettings) -> str:
    prompt, system = settings["prompt"], settings["recipe"].get("system_prompt")
    if prompt is None:
        return "## Prompt\n\nThis model takes no prompt."
    return f"## Prompt\n\n{_fenced(prompt)}" + (f"\n\nSystem prompt:\n\n{_fenced(system)}" if system else "")


def _bases(bases: Sequence[BaseRef], licences: Sequence[str | None]) -> str:
    rows = [
        [
            f"{base.name} at `{base.revision[:12]}`" if base.revision else "a local model",
            f"`{base.fingerprint}`",
            licence or "not stated with the files: ask its makers",
        ]
        for base, licence in zip(bases, licences, strict=True)
    ]
    terms = "The bases' licences apply to this model, and so do the terms of the data that it was tuned on."
    return f"## Base and licence\n\n{_table(['base', 'fingerprint', 'licence'], rows)}\n\n{terms}"


def _data(data: DataSummary) -> str:
    def row(name: str, split: SplitSummary) -> list[str]:
        sizes = f"{split['rows']:,}", f"{split['seconds'] / 3600:.2f}", str(split["speakers"] or "not named")
        return [name, *sizes, "yes" if split["synthetic"] else "no"]

    rows = [row("train", data["train"]), *(row(name, split) for name in SPLITS if (split := data[name]))]
    table = _table(["set", "rows", "hours", "speakers", "synthetic speech"], rows)
    return f"## Data\n\n{table}"


def _scores(report: Report) -> str:
    def figure(score: Score) -> str:
        return f"{wording.figure(score['value'], score['metric'])} ({wording.span(score['interval'], score['metric'])})"

    def row(name: str, change: Comparison) -> list[str]:
        metric = wording.metric_name(change["tuned"]["metric"])
        return [name, metric, figure(change["baseline"]), figure(change["tuned"]), change["verdict"]]

    rows = [row(split, change) for split in SPLITS if (change := report[split])]
    table = _table(["set", "metric", wording.baseline_name(report), "tuned", "verdict"], rows)
    notes = "In brackets: 95% intervals. Dev chose the checkpoint. The score's signature:"
    return "\n\n".join(["## Scores", table, notes, _fenced(report["dev"]["tuned"]["signature"])])


def _kept(kept: Kept, guarded: bool) -> str:
    rows = [
        [each["name"], wording.metric_name(each["metric"]), *wording.kept_figures(each), wording.kept_outcome(each)]
        for each in kept["measures"]
    ]
    notes = [
        f"Measured on {wording.kept_audio(kept)}.",
        guarded and "For general speech, see the guard's score.",
        kept["specialized"] and "This model was specialized, so the limits did not choose it.",
        any(each["limit"] is None for each in kept["measures"]) and wording.NOT_JUDGED,
    ]
    table = _table(["measure", "metric", "base", "tuned", "limit", "result"], rows)
    return f"## Kept\n\n{table}\n\n{' '.join(note for note in notes if note)}"


def _licence(base: BaseRef) -> str | None:
    """As the base's own card states it."""
    from huggingface_hub.repocard import metadata_load
    from yaml import YAMLError

    with suppress(OSError, ValueError, YAMLError):
        stated = metadata_load(_card_of(base)) or {}
        name = stated.get("license_name") or stated.get("license")
        return name if isinstance(name, str) and _LICENCE_NAME.fullmatch(name) else None
    return None


def _card_of(base: BaseRef) -> Path:
    if not base.revision:
        return Path(base.name) / CARD_NAME
    from huggingface_hub import try_to_load_from_cache

    # The Hub is asked only where the base itself came from it.
    is_cached = isinstance(try_to_load_from_cache(base.name, "config.json", revision=base.revision), str)
    return download_file(base.name, CARD_NAME, revision=base.revision, local_files_only=not is_cached)


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
