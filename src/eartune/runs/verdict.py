"""What happened in a run, in a few words. It follows from the rest of the report, so every stored run gets today's."""

from eartune.results import settling, wording
from eartune.results.remedies import advise
from eartune.results.report import Report, Results, Tone, Verdict
from eartune.results.types import Outcome
from eartune.runs.cautions import (
    Caution,
    against_rival,
    basis_of,
    find_cautions,
    kept_clause,
    leading_change,
    loss_clause,
    refused_losses,
)

_TONES: dict[Outcome, Tone] = {"better": "good", "no measurable change": "neutral", "worse": "bad"}
_REFUSED: tuple[str, Tone] = ("No model exported", "bad")


def with_verdict(results: Results, refusal: str | None) -> Report:
    """And with the advice that goes with it. `refusal` says why no model was exported, if none was."""
    basis, change = basis_of(results)
    cautions = [] if refusal else find_cautions(results)
    headline, tone = _REFUSED if refusal else _headline(results, cautions)
    verdict = Verdict(
        result="no measurable change" if refusal and change["verdict"] == "better" else change["verdict"],
        headline=headline,
        tone=tone,
        cautions=refused_losses(results) if refusal == wording.NOTHING_KEPT else [each.sentence for each in cautions],
        basis=basis,
        synthetic=wording.is_synthetic(results, basis),
        exported=not refusal,
        refusal=refusal,
        summary=" ".join(([f"{refusal}."] if refusal else []) + _sentences(results)),
    )
    return {**results, "verdict": verdict, "diagnosis": results["diagnosis"] and advise(results["diagnosis"], results)}


def _headline(results: Results, cautions: list[Caution]) -> tuple[str, Tone]:
    basis, change = basis_of(results)
    outcome, other, paired = change["verdict"], None, leading_change(results)
    if results["model"]["baseline_untrained"]:
        other = "an untrained connector"
        if rival := results["rival"]:
            outcome, other = against_rival(rival, change["tuned"]), wording.rival_name(rival)
    if outcome != "no measurable change":
        words: str = outcome
    elif paired and (leaning := settling.leaning(paired)):
        words = f"looks {leaning}"
    else:
        words = "no measurable difference" if other else outcome
    against = f" {'from' if words.startswith('no') else 'than'} {other}" if other else ""
    headline = wording.qualified(words + against, wording.is_synthetic(results, basis))
    if clause := next((caution.clause for caution in cautions if caution.clause), None):
        headline += f", {'but' if words.endswith('better') else 'and'} {clause}"
        # A proof that does not hold comes first, but must not hide a loss.
        if (lost := loss_clause(results)) not in (None, clause):
            headline += f", and {lost}"
    elif outcome == "better" and (kept := kept_clause(results)):
        headline += f", and {kept}"
    return headline, "caution" if cautions and outcome != "worse" else _TONES[outcome]


def _sentences(results: Results) -> list[str]:
    basis, change = basis_of(results)
    speech = f"synthetic {basis} speech" if wording.is_synthetic(results, basis) else basis
    untrained, rival, tuned = results["model"]["baseline_untrained"], results["rival"], change["tuned"]
    if untrained and rival:
        ours, theirs, start = map(wording.amount, (tuned, rival["score"], change["baseline"]))
        name = "Whisper" if rival["default"] else "the rival"
        figures = f"{wording.metric_name(tuned['metric'])} is {ours}, against {theirs} for {name}"
        outcome = f"On {speech}, {figures}. The untrained connector scored {start}."
    else:
        outcome = f"On {speech}, {wording.movement(change)}{' (the baseline is an untrained connector)' * untrained}."
    kept = [wording.kept_basis(results["kept"], bool(results["guard"]))] if results["kept"] else []
    return [outcome, *kept, *wording.training_mix(results["data"]["train"])]
