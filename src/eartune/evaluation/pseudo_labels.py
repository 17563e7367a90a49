"""Model-labelled rows for distillation: which to trust, and how to blend them with real references."""

from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

from eartune.core.errors import EartuneError
from eartune.core.progress import say
from eartune.core.records import Example
from eartune.data.blend import blend_counts
from eartune.data.leaks import find_audio_leaks
from eartune.data.lineage import Lineage
from eartune.data.origin import MODEL_LABELLED
from eartune.data.problems import bad_rows_error, count_of
from eartune.results.predictions import without_answer
from eartune.results.voting import vote_row
from eartune.text.normalizers import Normalizer
from eartune.text.voting import agreement

_PARTS = 10**9


def refuse_known_audio(examples: list[Example], known: dict[str, list[Example]], teachers: Lineage) -> None:
    """Teachers have learned train by heart, so their labels add nothing. Held-out audio would spoil the proof."""
    found = {
        examples[leak.train_index].line: f"its audio is in {name} (line {leak.test_line}: {leak.detail})."
        for name, leaks in find_audio_leaks(examples, known).items()
        for leak in leaks
    }
    trained = compress(examples, teachers.trained_on(examples))
    found = dict.fromkeys((example.line for example in trained), "a teacher trained on its audio.") | found
    if found:
        fix = "A student learns only from audio that is in none of the other sets, so remove them."
        raise bad_rows_error(sorted(found.items()), examples[0].file, fix)


def choose_labels(
    examples: list[Example], decodes: list[list[dict[str, Any]]], normalize: Normalizer, min_agreement: float
) -> tuple[list[Example], dict[str, int]]:
    """The rows whose vote can be trusted, and how many were left out for each reason."""
    kept, dropped = [], dict.fromkeys(("empty", "cut_off", "disputed"), 0)
    for example, *answers in zip(examples, *decodes, strict=True):
        voted = vote_row(answers, [1.0] * len(answers), normalize)
        text = voted["pred_text"].strip()
        agreed = agreement(text, [answer["pred_text"] for answer in answers], normalize)
        if not normalize(text):
            dropped["empty"] += 1
        elif voted["finish_reason"] == "length":
            dropped["cut_off"] += 1
        elif agreed < min_agreement:
            dropped["disputed"] += 1
        else:
            # A reference that came with the audio may follow another convention, so it is only kept as a note.
            row = {"original_text" if name == "text" else name: value for name, value in example.row.items()}
            row = without_answer(row) | {"text": text, MODEL_LABELLED: True, "agreement": round(agreed, 4)}
            kept.append(replace(example, row=row))
    left_out = ", ".join(f"{count:,} {why.replace('_', ' ')}" for why, count in dropped.items())
    if not kept:
        fix = "Lower --min-agreement, or use better teachers."
        raise EartuneError(f"no label was kept ({left_out}). {fix}", examples[0].file)
    say(f"Kept {len(kept):,} of {count_of(len(examples), 'model-labelled row')}. Left out: {left_out}.")
    return kept, dropped


def blended_sources(
    sources: list[tuple[str, float | None]], sizes: list[int], manifest: Path, kept: int, share: float | None
) -> list[str]:
    """The user's weights divide the real references' part among their sets."""
    weights = [weight for _, weight in sources]
    if share is None and not any(weights):
        return [*(source for source, _ in sources), str(manifest)]
    share = share or kept / (kept + sum(sizes))
    parts = blend_counts(sizes, weights, _PARTS)
    real = [f"{source}:{(1 - share) * part / _PARTS}" for (source, _), part in zip(sources, parts, strict=True)]
    return [*real, f"{manifest}:{share}"]
