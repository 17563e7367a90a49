"""Whether a runtime answers as the model that was tuned, and not as its base."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from rapidfuzz.distance.Indel import normalized_similarity
from transformers import AutoModelForCausalLM

from eartune.core.errors import EartuneError
from eartune.core.records import Example
from eartune.decoding.backends.remote import ServerBackend
from eartune.decoding.backends.server import Server
from eartune.evaluation.predict import Predictor
from eartune.models.loading import load_model
from eartune.models.speech_lm import SpeechLM
from eartune.models.strict import load_pretrained
from eartune.results.predictions import without_answer
from eartune.results.score import score_rows
from eartune.tasks.task import Row

# The base is decoded, this many rows at a time, until it has differed from the tuned model on as many.
_TELLING_ROWS = 8
_LEAST_LIKENESS = 0.5


def verify_server(
    tuned: Predictor,
    server: AbstractContextManager[Server],
    examples: Sequence[Example],
    base_folders: Callable[[], list[Path]],
    min_agreement: float,
) -> dict[str, Any]:
    """`tuned` is used up."""
    with server as running:
        remote = replace(tuned, server=running)
        served = remote.predict(examples, "Decoding on the target")
    own = tuned.predict(examples, "Decoding here")
    warnings, likeness = _prompt_warnings(remote.decoder.backend, tuned.model), None
    if base := _open_base(base_folders, tuned, warnings):
        likeness = _compare_with_base(replace(tuned, model=base), examples, own, served)
    differences = [
        {"id": each.id, "reference": each.text, "builtin": here["pred_text"], "served": there["pred_text"]}
        for each, here, there in zip(examples, own, served, strict=True)
        if here["pred_text"] != there["pred_text"]
    ]
    agreement = 100 * (1 - len(differences) / len(examples))
    verdict = _verdict(agreement >= min_agreement, likeness)
    # A server gives no label scores, so both sides are scored by their text alone.
    scores = {
        name: score_rows(tuned.task, [without_answer(row) | {"pred_text": row["pred_text"]} for row in rows])
        for name, rows in {"builtin": own, "served": served}.items()
    }
    outcome = {"verdict": verdict, "passed": verdict == "same", "rows": len(examples), "agreement": agreement}
    outcome |= {"min_agreement": min_agreement, **scores, "base": likeness, "decoder": remote.decoder.settings}
    return outcome | {"differences": differences, "warnings": warnings}


def _prompt_warnings(backend: ServerBackend, model: SpeechLM) -> list[str]:
    odd = {extra: count for extra, count in backend.prompt_surplus.items() if extra not in model.prompt_length_slack()}
    if not odd:
        return []
    return [
        f"{sum(odd.values())} of the target's prompts are not as long as the model's own, most often by "
        f"{max(odd, key=odd.__getitem__):+} tokens. Its chat template or its padding of audio differs."
    ]


def _open_base(base_folders: Callable[[], list[Path]], predictor: Predictor, warnings: list[str]) -> SpeechLM | None:
    """What a server would hold if the tuning had been lost."""
    tuned = predictor.model
    try:
        bases = base_folders()
    except EartuneError as error:
        warnings.append(f"The target was not compared with the base. {error.message.split('. ')[0]}. Pass --base.")
        return None
    if not bases:
        warnings.append("The target was not compared with the base, which this model does not record. Pass --base.")
        return None
    if len(bases) == 2:
        # An untrained connector is never served. What can be lost is the LLM's tuning.
        untuned = load_pretrained(AutoModelForCausalLM, bases[1], tuned.compute.dtype).state_dict()
        if all(tensor.cpu().equal(untuned[name]) for name, tensor in tuned.llm.state_dict().items()):
            return None
        tuned.llm.load_state_dict(untuned)
        return tuned
    tuned.release()
    base = load_model(bases[0], predictor.recipe)
    base.info = tuned.info
    return base


def _compare_with_base(
    base: Predictor, examples: Sequence[Example], own: Sequence[Row], served: Sequence[Row]
) -> dict[str, int]:
    """Only rows on which the base and the tuned model disagree can tell which of them the target holds."""
    telling = like_base = 0
    for start in range(0, len(examples), _TELLING_ROWS):
        decoded = base.predict(examples[start : start + _TELLING_ROWS], "Decoding with the base")
        for rows in zip(decoded, own[start:], served[start:], strict=False):
            base_text, tuned_text, served_text = (row["pred_text"] for row in rows)
            if base_text != tuned_text:
                telling += 1
                likeness = normalized_similarity(served_text, base_text)
                like_base += likeness > max(_LEAST_LIKENESS, normalized_similarity(served_text, tuned_text))
        if telling >= _TELLING_ROWS:
            break
    return {"telling_rows": telling, "served_like_base": like_base}


def _verdict(agrees: bool, likeness: dict[str, int] | None) -> str:
    if likeness and 2 * likeness["served_like_base"] > likeness["telling_rows"]:
        return "base"
    if not agrees:
        return "different"
    return "inconclusive" if likeness and not likeness["telling_rows"] else "same"
