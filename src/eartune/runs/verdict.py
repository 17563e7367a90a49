"""What happened in a run, in a few words. It follows from the rest of the report, so every stored run gets today's."""

from eartune.results import settling, wording
from eartune.results.report import Report, Results, Tone, Verdict
from eartune.results.types import Comparison, Outcome
from eartune.runs.cautions import Caution, against_rival, basis_of, find_cautions

_TONES: dict[Outcome, Tone] = {"better": "good", "no measurable change": "neutral", "worse": "bad"}
_REFUSED: tuple[str, Tone] = ("No model exported", "bad")


def with_verdict(results: Results, refusal: str | None) -> Report:
    """`refusal` says why no model was exported, if none was."""
    basis, change = basis_of(results)
    cautions = [] if refusal else find_cautions(results)
    headline, tone = _REFUSED if refusal else _headline(results, cautions)
    verdict = Verdict(
        result="no measurable change" if refusal and change["verdict"] == "better" else change["verdict"],
        headline=headline,
        tone=tone,
        cautions=[caution.sentence for caution in cautions],
        basis=basis,
        synthetic=wording.is_synthetic(results, basis),
        exported=not refusal,
        refusal=refusal,
        summary=" ".join(([f"{refusal}."] if refusal else []) + _sentences(results)),
    )
    return {**results, "verdict": verdict}


def _headline(results: Results, cautions: list[Caution]) -> tuple[str, Tone]:
    basis, change = basis_of(results)
    outcome, other = change["verdict"], None
    paired: Comparison | None = change
    if results["model"]["baseline_untrained"]:
        other = "an untrained connector"
        # Anything beats an untrained connector, so the rival is what counts.
        if rival := results["rival"]:
            outcome, other, paired = against_rival(rival, change["tuned"]), wording.rival_name(rival), rival["change"]
    if outcome != "no measurable change":
        words, joint = outcome + (f" than {other}" if other else ""), "but" if outcome == "better" else "and"
    elif paired and (leaning := settling.leaning(paired)):
        words, joint = f"looks {leaning}" + (f" than {other}" if other else ""), "but"
    else:
        words, joint = f"no measurable difference from {other}" if other else outcome, "and"
    headline = wording.qualified(words, wording.is_synthetic(results, basis))
    if clause := next((caution.clause for caution in cautions if caution.clause), None):
        headline += f", {joint} {clause}"
    return headline, "caution" if cautions and outcome != "worse" else _TONES[outcome]


def _sentences(results: Results) -> list[str]:
    basis, change = basis_of(results)
    speech = f"synthetic {basis} speech" if wording.is_synthetic(results, basis) else basis
    untrained, rival, tuned = results["model"]["baseline_untrained"], results["rival"], change["tuned"]
    if untrained and rival:
        ours, theirs, start = map(wording.amount, (tuned, rival["score"], change["baseline"]))
        figures = f"{wording.metric_name(tuned['metric'])} is {ours}, against {theirs} for {wording.rival_name(rival)}"
        outcome = f"On {speech}, {figures}. The untrained connector scored {start}."
    else:
        outcome = f"On {speech}, {wording.movement(change)}{' (the baseline is an untrained connector)' * untrained}."
    return [outcome, *wording.training_mix(results["data"]["train"])]
