"""A run's result in a sentence or two."""

from eartune.results import wording
from eartune.results.report import Basis, DataSummary, Verdict
from eartune.results.types import Comparison, Outcome
from eartune.results.wording import qualified
from eartune.runs.selection import Candidate, damages


def make_verdict(
    chosen: Candidate,
    test: Comparison | None,
    data: DataSummary,
    refusal: str | None,
    untrained: bool,
    tolerance: float,
) -> Verdict:
    """`refusal` says why no model was exported, if none was."""
    basis: Basis = "test" if test else "dev"
    change, guard, synthetic = test or chosen.dev, chosen.guard, (data[basis] or data["dev"])["synthetic"]
    baseline = " (the baseline is an untrained connector)" if untrained else ""
    speech = f"synthetic {basis} speech" if synthetic else basis
    sentences = [f"On {speech}, {_movement(change)}{baseline}."]
    if refusal:
        sentences.insert(0, f"{refusal}, so no model was exported.")
    elif basis == "dev":
        sentences.append("Dev also chose the checkpoint, so give --test for an unbiased score.")
    if guard and damages(guard, tolerance):
        sentences.append(
            f"Every checkpoint that beat the base damages general speech: on the guard, {_movement(guard)}."
        )
    sentences += wording.training_mix(data["train"])
    if any(split and split["synthetic"] for split in (data["train"], data["dev"], data["test"], data["guard"])):
        sentences += wording.few_real_clips(data["dev"]["real_rows"])
    result: Outcome = "no measurable change" if refusal and change["verdict"] == "better" else change["verdict"]
    return {
        "result": result,
        "headline": qualified(result, synthetic),
        "basis": basis,
        "synthetic": synthetic,
        "exported": not refusal,
        "summary": " ".join(sentences),
    }


def _movement(change: Comparison) -> str:
    metric = change["tuned"]["metric"]
    before, after = (wording.figure(change[side]["value"], metric) for side in ("baseline", "tuned"))
    return f"{wording.metric_name(metric)} went from {before} to {after}"
