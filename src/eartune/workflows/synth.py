"""From text to synthetic training speech."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from eartune.checkpoint.families.registry import locate_speech_model
from eartune.core.endpoint import Endpoint
from eartune.core.errors import EartuneError, UsageError, suggest
from eartune.core.files import StrPath, listed, write_json, write_json_lines
from eartune.core.fingerprint import fingerprint
from eartune.core.outputs import WorkFolder
from eartune.core.progress import warn
from eartune.data.formats.lines import Row
from eartune.evaluation.files import evaluate
from eartune.recipe.schema import Recipe
from eartune.results.store import load_predictions
from eartune.synthesis import inputs
from eartune.synthesis.casting import Cast
from eartune.synthesis.drafting import Drafter
from eartune.synthesis.round_trip import RoundTrip
from eartune.synthesis.script import Script
from eartune.synthesis.summary import describe_speech, describe_terms, reasons, warnings_for
from eartune.synthesis.templates import Templates
from eartune.synthesis.variation import CLEAN, Variation
from eartune.synthesis.voices import DEFAULT_VOICES, open_voices, shared_language, try_out
from eartune.synthesis.writer import Writer

FORMAT_VERSION = 1
MOST_CLIPS = 1_000_000
DEFAULT_COUNT = 200

_REQUESTS_AT_ONCE = 4

Files = StrPath | Sequence[StrPath] | None


def synth(
    *,
    out: StrPath,
    texts: Files = None,
    terms: Files = None,
    templates: Files = None,
    llm: str | None = None,
    llm_url: str | None = None,
    examples: Files = None,
    topic: str | None = None,
    per_term: int = 8,
    count: int | None = None,
    exclude: Files = None,
    pronunciations: Files = None,
    columns: Mapping[str, str] | None = None,
    text_only: bool = False,
    voices: str | Sequence[str] | None = None,
    voice_url: str | None = None,
    voice_licence: str | None = None,
    api_key_env: str | None = None,
    language: str | None = None,
    takes: int = 1,
    clean: bool = False,
    speed: tuple[float, float] | None = None,
    pitch: tuple[float, float] | None = None,
    noise: float | None = None,
    reverb: float | None = None,
    telephone: float | None = None,
    round_trip: StrPath | None = None,
    workers: int | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Write OUT/manifest.json and its audio, and return the summary. The same call again resumes.

    The text is `texts`, then what `llm` writes, then filled `templates`, until each of the `terms` is in `per_term`
    lines and there are `count` lines. With `text_only`, it stops at OUT/texts.jsonl.
    """
    run, columns, names = Path(out), dict(columns or {}), listed(voices) or list(DEFAULT_VOICES)
    if not (texts or terms or templates or llm):
        raise UsageError("give --texts, --terms, --templates or --llm.")
    if bool(llm) != bool(examples or topic or (llm and terms)) or (llm_url and not llm):
        raise UsageError(
            "--llm needs --examples, --topic or --terms, and --examples, --topic and --llm-url need --llm."
        )
    if count is not None and not (terms or templates or llm):
        raise UsageError("--count is for lines that --templates or --llm make. To repeat --texts, use --takes.")
    if bool(voice_url) != any(name.startswith("endpoint:") for name in names):
        raise UsageError("--voice endpoint:MODEL:VOICE and --voice-url need each other.")
    for name in columns.keys() - set(inputs.FIELDS):
        raise UsageError(f"--column cannot fill {name!r}. {suggest(name, inputs.FIELDS)}")
    for name, number in {"per-term": per_term, "count": count, "takes": takes, "workers": workers}.items():
        if number is not None and not 1 <= number <= MOST_CLIPS:
            raise UsageError(f"--{name} takes a number from 1 to {MOST_CLIPS:,}.")
    chosen: dict[str, Any] = {"speed": speed, "pitch": pitch, "noise": noise, "reverb": reverb, "telephone": telephone}
    variation = replace(CLEAN if clean else Variation(), **{k: v for k, v in chosen.items() if v is not None})
    llm_endpoint, voice_endpoint = _endpoints(llm_url, voice_url, api_key_env)

    sentences = [each for file in listed(texts) for each in inputs.read_sentences(file, columns)]
    lexicon = [each for file in listed(terms) for each in inputs.read_terms(file, columns)]
    styles = [text for file in listed(examples) for text in inputs.read_held_out(file)]
    held_out = [text for file in listed(exclude) for text in inputs.read_held_out(file)]
    said = {k: v for file in listed(pronunciations) for k, v in inputs.read_pronunciations(file).items()}
    count = count or (0 if lexicon or not (templates or llm) else len(sentences) + DEFAULT_COUNT)
    _require_size(takes * max(count, len(sentences), per_term * len({term.text for term in lexicon})))
    recogniser = locate_speech_model(round_trip) if round_trip and not text_only else None
    speakers = [] if text_only else open_voices(names, voice_endpoint, voice_licence)
    # The examples often double as a dev set, so a line that copies one is left out too.
    script = Script(shared_language(speakers, language), lexicon, said, held_out + styles)
    filler = Templates(listed(templates), lexicon, script.language)
    script.add(sentences)

    # Addresses and paths are left out, so that a server or a file may move between restarts.
    made_from = {
        "texts": fingerprint([(each.text, each.spoken, each.fields) for each in sentences]),
        **{"terms": fingerprint(lexicon), "templates": fingerprint(filler.templates), "examples": fingerprint(styles)},
        **{"exclude": fingerprint(held_out), "pronunciations": fingerprint(said), "llm": llm, "topic": topic},
        **{"per-term": per_term, "count": count, "takes": takes, "seed": str(seed), "language": script.language},
        **{"voices": [voice.name for voice in speakers], "round-trip": round_trip and str(round_trip)},
        **asdict(variation),
    }
    folder = WorkFolder(run)
    with folder.hold():
        folder.require_inputs(made_from)
        # Whatever fails before `start` leaves the folder free for a corrected command.
        if not folder.started:
            try_out(speakers)
        if llm:
            drafter = Drafter(Writer(llm, llm_endpoint), styles, topic, run / ".replies.jsonl")
            drafter.write(script, per_term, count, seed)
        filler.write(script, per_term, count if templates or not llm else 0, seed)
        if not script.lines:
            raise EartuneError(f"no line is left to speak ({reasons(script.left_out)}). Give other text.")
        repeats = script.repeats(takes, per_term)
        _require_size(sum(repeats))
        folder.start(made_from)
        lines = ({"text": line.text, "spoken": line.spoken, **line.fields} for line in script.lines)
        write_json_lines(run / "texts.jsonl", lines)

        summary: dict[str, Any] = {"format_version": FORMAT_VERSION, "texts": str(run / "texts.jsonl")}
        summary |= {"lines": len(script.lines), "left_out": dict(+script.left_out), "llm": llm}
        covering = [line.text for line in script.lines]
        if speakers:
            cast = Cast(script, repeats, speakers, variation, seed)
            judge = partial(_round_trip, recogniser, RoundTrip(script), run) if recogniser else None
            rows, rejected = cast.perform(run, judge, workers or (_REQUESTS_AT_ONCE if voice_endpoint else None))
            _write_rows(run, rows, rejected)
            summary |= {"manifest": str(run / "manifest.json"), **describe_speech(rows, rejected, len(cast))}
            covering = [row["text"] for row in rows]
        summary["terms"] = describe_terms(script, covering, per_term)
        summary["warnings"] = warnings_for(summary, count)
        write_json(run / "synth.json", summary)
    for warning in summary["warnings"]:
        warn(warning)
    return summary


def _endpoints(llm_url: str | None, voice_url: str | None, key_env: str | None) -> list[Endpoint | None]:
    endpoints = [Endpoint(url, key_env) if url else None for url in (llm_url, voice_url)]
    if key_env and len({urlsplit(endpoint.url).netloc for endpoint in endpoints if endpoint}) != 1:
        raise UsageError(
            "--api-key-env is for one server, in --llm-url or --voice-url. For two, write the text with --text-only, "
            "and then speak it with --texts."
        )
    return endpoints


def _require_size(clips: int) -> None:
    if clips > MOST_CLIPS:
        raise UsageError(f"this makes {clips:,} clips, and one folder takes {MOST_CLIPS:,}. Split the text or terms.")


def _write_rows(run: Path, rows: list[Row], rejected: list[Row]) -> None:
    write_json_lines(run / "rejected.jsonl", rejected)
    if not rows:
        raise EartuneError("every clip was rejected. This file gives the causes.", run / "rejected.jsonl")
    write_json_lines(run / "manifest.json", rows)


def _round_trip(recogniser: Path, check: RoundTrip, run: Path, rows: list[Row]) -> list[str | None]:
    """For each row, what was heard if that shows it to be garbled. The decoding resumes."""
    stem = run / "round_trip" / fingerprint([row["id"] for row in rows])[:12]
    clips = [
        {"audio_filepath": f"../{row['audio_filepath']}", "text": row["text"], "lang": row["lang"]} for row in rows
    ]
    write_json_lines(stem.with_suffix(".json"), clips)
    evaluate(recogniser, stem.with_suffix(".json"), stem.with_suffix(".heard.jsonl"), Recipe(task="asr"))
    heard = [row["pred_text"] for row in load_predictions(stem.with_suffix(".heard.jsonl"))]
    return [text if check.is_garbled(row["spoken"], text) else None for row, text in zip(rows, heard, strict=True)]
