"""From text to synthetic training speech."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from eartune.checkpoint.families.registry import locate_speech_model
from eartune.core.endpoint import Endpoint
from eartune.core.errors import UsageError
from eartune.core.files import StrPath, listed, write_json, write_json_lines
from eartune.core.fingerprint import fingerprint
from eartune.core.outputs import WorkFolder
from eartune.core.progress import warn
from eartune.evaluation.files import evaluate
from eartune.recipe.schema import Recipe
from eartune.synthesis.inputs import Files, Inputs
from eartune.synthesis.llm_sentences import LlmSentences
from eartune.synthesis.sentences import MOST_CLIPS, SentenceSet, require_size
from eartune.synthesis.speech import write_speech
from eartune.synthesis.summary import describe_terms, shortfalls
from eartune.synthesis.templates import Templates
from eartune.synthesis.variation import CLEAN, Variation
from eartune.synthesis.voices import DEFAULT_VOICES, check_voices, open_voices, shared_language
from eartune.synthesis.writer import Writer

_FORMAT_VERSION = 1
_DEFAULT_COUNT = 200
_REQUESTS_AT_ONCE = 4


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
    names = listed(voices) or DEFAULT_VOICES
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
    for name, number in {"per-term": per_term, "count": count, "takes": takes, "workers": workers}.items():
        if number is not None and not 1 <= number <= MOST_CLIPS:
            raise UsageError(f"--{name} takes a number from 1 to {MOST_CLIPS:,}.")
    chosen: dict[str, Any] = {"speed": speed, "pitch": pitch, "noise": noise, "reverb": reverb, "telephone": telephone}
    variation = replace(CLEAN if clean else Variation(), **{k: v for k, v in chosen.items() if v is not None})
    llm_endpoint, voice_endpoint = (Endpoint(url, api_key_env) if url else None for url in (llm_url, voice_url))
    if api_key_env and len({urlsplit(url).netloc for url in (llm_url, voice_url) if url}) != 1:
        raise UsageError(
            "--api-key-env is for one server, in --llm-url or --voice-url. For two, write the text with --text-only, "
            "and then speak it with --texts."
        )

    inputs = Inputs(texts, terms, examples, exclude, pronunciations, columns or {})
    count = count or (len(inputs.sentences) + _DEFAULT_COUNT if (templates or llm) and not inputs.terms else 0)
    require_size(takes * max(count, len(inputs.sentences), per_term * len({term.text for term in inputs.terms})))
    recogniser = locate_speech_model(round_trip) if round_trip and not text_only else None
    speakers = [] if text_only else open_voices(names, voice_endpoint, voice_licence)
    sentences = SentenceSet(shared_language(speakers, language), inputs)
    filler = Templates(listed(templates), inputs.terms, sentences.language)

    # Addresses and paths are left out, so that a server or a file may move between restarts.
    made_from = {
        **inputs.fingerprints(),
        **{"templates": fingerprint(filler.templates), "llm": llm, "topic": topic},
        **{"per-term": per_term, "count": count, "takes": takes, "seed": str(seed), "language": sentences.language},
        **{"voices": [voice.name for voice in speakers], "round-trip": round_trip and str(round_trip)},
        **asdict(variation),
    }
    folder = Path(out)
    with (work := WorkFolder(folder)).hold():
        work.require_inputs(made_from)
        # Whatever fails before `start` leaves the folder free for a corrected command.
        if not work.started:
            check_voices(speakers)
        if llm:
            author = LlmSentences(Writer(llm, llm_endpoint), inputs.examples, topic, folder / ".replies.jsonl")
            author.add_to(sentences, per_term, count, seed)
        filler.add_to(sentences, per_term, count if templates or not llm else 0, seed)
        repeats = sentences.repeats(takes, per_term)
        work.start(made_from)
        rows = [{"text": line.text, "spoken": line.spoken, **line.fields} for line in sentences.lines]
        write_json_lines(folder / "texts.jsonl", rows)

        summary: dict[str, Any] = {"format_version": _FORMAT_VERSION, "texts": str(folder / "texts.jsonl")}
        summary |= {"lines": len(rows), "left_out": dict(+sentences.left_out), "llm": llm}
        if speakers:
            decode = partial(evaluate, recogniser, recipe=Recipe(task="asr")) if recogniser else None
            workers = workers or (_REQUESTS_AT_ONCE if voice_endpoint else None)
            rows, speech = write_speech(folder, sentences, repeats, speakers, variation, seed, decode, workers)
            summary |= speech
        summary["terms"] = describe_terms(sentences, rows, per_term) if inputs.terms else None
        summary["warnings"] = list(shortfalls(summary, count))
        write_json(folder / "synth.json", summary)
    for warning in summary["warnings"]:
        warn(warning)
    return summary
