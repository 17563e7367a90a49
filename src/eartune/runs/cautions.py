"""What a run harmed or left unmeasured. The sentences go in the model card, so they hold no path or transcript."""

from collections.abc import Iterator
from typing import NamedTuple

from eartune.data.problems import count_of
from eartune.metrics.power import FEWEST_UNITS
from eartune.results import settling, wording
from eartune.results.report import Basis, KeptMeasure, Results, Rival
from eartune.results.types import Comparison, Outcome, Score
from eartune.runs.selection import damages, retention

_MOSTLY, _ALL = 0.5, 0.995
# A guard must at least rule out this share more errors, or one point if that is more.
_GRAVE_DAMAGE = 0.25
_MOST_NAMED = 3


class Caution(NamedTuple):
    """`clause` follows "but" or "and" in a headline. It is None where the headline's first words say it already."""

    clause: str | None
    sentence: str


def find_cautions(results: Results) -> list[Caution]:
    """For a model that was exported. The worst comes first: a proof that does not hold, then harm, then gaps."""
    harms = (_checks, _lost, _damage, _unsettled, _formatting, _behind, _text_on_silence)
    return [caution for finder in (*harms, _unproven, _unguarded, _specialized) for caution in finder(results)]


def refused_losses(results: Results) -> list[str]:
    """For a run in which every candidate lost something: what the best of them on dev lost."""
    lost = [wording.losses(results["kept"])]
    if (guard := results["guard"]) and _damages_guard(results):
        lost.insert(0, f"general speech (on the guard, {wording.movement(guard)})")
    return [f"The best of them lost ground on {each}." for each in lost if each]


def loss_clause(results: Results) -> str | None:
    """For the headline of a model that was exported though it lost something."""
    if not (kept := results["kept"]):
        return None
    names = retention(results["guard"], kept, _tolerance(results)).lost
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED - 1 :] = [f"{len(names) - _MOST_NAMED + 1} more"]
    subject = "it was specialized and" if kept["specialized"] else "it"
    return f"{subject} lost ground on {wording.in_a_list(names)}" if names else None


def kept_clause(results: Results) -> str | None:
    """For a headline with no caution's clause. Anything that has no limit was not shown to be kept."""
    if not (kept := results["kept"]) or not (results["guard"] or _judges_general_speech(results)):
        return None
    is_all = all(each["limit"] is not None for each in kept["measures"])
    return f"it kept {'what the base could do' if is_all else 'general speech'}"


def is_tolerated(results: Results) -> bool:
    """Whether the guard is significantly worse, but by no more than the run allowed."""
    return bool((guard := results["guard"]) and guard["verdict"] == "worse") and not _damages_guard(results)


def basis_of(results: Results) -> tuple[Basis, Comparison]:
    return ("test", results["test"]) if results["test"] else ("dev", results["dev"])


def leading_change(results: Results) -> Comparison | None:
    """What the verdict leads with. Anything beats an untrained connector, so there the rival is what counts."""
    if results["model"]["baseline_untrained"] and (rival := results["rival"]):
        return rival["change"]
    return basis_of(results)[1]


def against_rival(rival: Rival, tuned: Score) -> Outcome:
    return rival["change"]["verdict"] if rival["change"] else _unpaired(rival["score"], tuned)


def _unpaired(other: Score, tuned: Score) -> Outcome:
    low, high = tuned["interval"]
    if low <= other["value"] <= high:
        return "no measurable change"
    return "better" if (tuned["value"] > other["value"]) == tuned["higher_is_better"] else "worse"


def _tolerance(results: Results) -> float:
    return float(results["settings"]["recipe"].get("guard", {}).get("tolerance", 0))


def _damages_guard(results: Results) -> bool:
    return damages(results["guard"], _tolerance(results))


def _general_speech(results: Results) -> KeptMeasure | None:
    measures = results["kept"]["measures"] if results["kept"] else []
    return next((each for each in measures if each["name"] == "general speech"), None)


def _judges_general_speech(results: Results) -> bool:
    return (measure := _general_speech(results)) is not None and measure["limit"] is not None


def _checks(results: Results) -> Iterator[Caution]:
    if failed := list(dict.fromkeys(check["name"] for check in results["checks"] if check["status"] == "failed")):
        yield Caution("a check failed", f"{count_of(len(failed), 'check')} failed: {', '.join(failed)}.")
    if any(check["code"] == "flattered_score" for check in results["checks"]):
        sentence = "Some of the scored audio also trained or chose the model, which flatters the score."
        yield Caution("the score is flattered", sentence)
    if (
        (diagnosis := results["diagnosis"])
        and "not listening" in diagnosis["cases"]
        and (heard := diagnosis["listening"])
    ):
        losses = f"{heard['own_audio']:.3f} with the right audio and {heard['shuffled_audio']:.3f} with another row's"
        yield Caution("it hardly listens to its audio", f"The audio hardly matters to it: dev loss is {losses}.")


def _lost(results: Results) -> Iterator[Caution]:
    if (kept := results["kept"]) and (lost := wording.losses(kept)):
        subject = "This model was specialized, and" if kept["specialized"] else "This model"
        yield Caution(loss_clause(results), f"{subject} lost ground on {lost}.")


def _damage(results: Results) -> Iterator[Caution]:
    if not (guard := results["guard"]) or results["model"]["baseline_untrained"]:
        return
    moved = f"on the guard, {wording.movement(guard)}"
    if is_tolerated(results):
        allowed = f"by no more than the {_tolerance(results):.0%} that guard.tolerance allows"
        yield Caution("general speech got worse, within its limit", f"General speech got worse, {allowed}: {moved}.")
    elif guard["verdict"] == "worse":
        clause = loss_clause(results) or "general speech got worse"
        yield Caution(clause, f"This model damages general speech: {moved}.")
    elif settling.leaning(guard) == "worse":
        sentence = f"General speech may have got worse: {moved}, though its rows cannot rule out chance."
        yield Caution("general speech may have got worse", sentence)


def _unsettled(results: Results) -> Iterator[Caution]:
    if not (change := leading_change(results)):
        return
    basis, _ = basis_of(results)
    name, score = "the test" if basis == "test" else "dev", change["tuned"]
    too_small = f"{name} is too small to tell"
    opening = f"With {count_of(score['rows'], 'row')}, {too_small}"
    if score["resampled"]["count"] < FEWEST_UNITS:
        yield Caution(too_small, f"{opening}: any change takes {FEWEST_UNITS} to show, and a modest one hundreds.")
    elif settling.rests_on_one_speaker(change):
        sentence = "The change vanishes when one speaker is left out. Rows from more speakers would settle it."
        yield Caution("that rests on one speaker", sentence)
    elif settling.is_too_small(change):
        (size, rows, units), unit, metric = settling.to_settle(change), score["resampled"]["unit"], score["metric"]
        needed = count_of(rows, "row") + ("" if unit == "row" else f" from {count_of(units, unit)}")
        doubt = f"the change may be anything from {wording.span(change['interval'], metric, '+')}"
        yield Caution(
            too_small, f"{opening}: {doubt}. About {needed} would settle a change of {wording.figure(size, metric)}."
        )


def _formatting(results: Results) -> Iterator[Caution]:
    if (results["model"]["baseline_untrained"] and not results["rival"]) or not (change := leading_change(results)):
        return
    if (share := change["formatting_share"]) is not None and share >= _MOSTLY:
        clause = f"the gain is {'all' if share >= _ALL else 'mostly'} formatting"
        yield Caution(clause, wording.formatting_gain(share))


def _behind(results: Results) -> Iterator[Caution]:
    basis, change = basis_of(results)
    tuned = change["tuned"]

    def sentence(name: str, other: Score) -> str:
        ours, theirs = wording.amount(tuned), wording.amount(other)
        return f"It is behind {name}: {wording.metric_name(tuned['metric'])} {ours} against {theirs} on {basis}."

    if (rival := results["rival"]) and against_rival(rival, tuned) == "worse":
        name = wording.rival_name(rival)
        # An untrained baseline makes the rival the headline's subject.
        clause = None if results["model"]["baseline_untrained"] else f"behind {name}"
        advice = " Try tuning that Whisper, with --model." if rival["default"] else ""
        yield Caution(clause, sentence(name, rival["score"]) + advice)
    if results["probe"] and (probe := results["probe"][basis]) and _unpaired(probe, tuned) == "worse":
        yield Caution("behind a linear probe", sentence("a linear probe on the base's encoder", probe))


def _text_on_silence(results: Results) -> Iterator[Caution]:
    if not (diagnosis := results["diagnosis"]) or results["model"]["baseline_untrained"]:
        return
    before, after = (diagnosis["silence"].get(side) for side in ("baseline", "tuned"))
    if "text on silence" in diagnosis["cases"] and before and after and after["with_text"] > before["with_text"]:
        clips = f"{after['with_text']} of {after['clips']} silent clips"
        sentence = f"It writes text for {clips}, where the base did for {before['with_text']}."
        yield Caution("it writes more text for silence", sentence)


def _unproven(results: Results) -> Iterator[Caution]:
    basis, change = basis_of(results)
    score = change["tuned"]
    if basis == "dev":
        sentence = "There is no test set. Dev also chose the checkpoint, which flatters its score: give --test."
        yield Caution("there is no test set", sentence)
    if labelled := score.get("model_labelled_rows"):
        rows = f"{labelled:,} of {score['rows']:,} {basis} references"
        yield Caution("a model wrote the references", f"{rows} are model-labelled, so they show agreement only.")
    if wording.is_synthetic(results, basis):
        yield Caution(None, f"The {basis} speech is synthetic, which does not show how it does on real recordings.")
    if results["model"]["baseline_untrained"] and not results["rival"] and not results["probe"]:
        yield Caution(None, "No existing model was compared, so this shows only that training worked: give --rival.")


def _unguarded(results: Results) -> Iterator[Caution]:
    """An untrained connector has nothing to lose, and a model for labels or answers is not used to transcribe."""
    if results["model"]["baseline_untrained"] or not (results["task_traits"]["running_text"] or results["kept"]):
        return
    if not (guard := results["guard"]):
        if not (measure := _general_speech(results)):
            sentence = "Tuning can damage general speech, and that was not measured"
            advice = "give --guard" if results["kept"] else "give --guard, or --keep, which needs no labels"
            yield Caution("general speech was not measured", f"{sentence}: {advice}.")
        elif measure["limit"] is None:
            errors = f"{wording.metric_name(measure['metric'])} {wording.kept_figures(measure)[0]}"
            sentence = f"The base gets too much of the general audio wrong ({errors}) for damage to show"
            advice = "give --guard or --keep with speech that it can transcribe"
            yield Caution("general speech could not be judged", f"{sentence}: {advice}.")
        elif measure["rows"] < FEWEST_UNITS:
            sentence = f"General speech was measured on only {count_of(measure['rows'], 'clip')}"
            yield Caution("too little general speech was measured", f"{sentence}: give --keep more audio, or --guard.")
    elif guard["verdict"] == "no measurable change" and settling.leaning(guard) != "worse":
        unseen = guard["interval"][1] > max(1, _GRAVE_DAMAGE * guard["baseline"]["value"])
        if unseen or guard["tuned"]["resampled"]["count"] < FEWEST_UNITS:
            rows = count_of(guard["tuned"]["rows"], "row")
            sentence = f"With {rows}, the guard is too small to rule out damage: its {wording.movement(guard)}."
            yield Caution("the guard is too small to rule out damage", sentence)


def _specialized(results: Results) -> Iterator[Caution]:
    """Where a measure was lost, `_lost` has said it."""
    if (kept := results["kept"]) and kept["specialized"] and not wording.losses(kept):
        sentence = "This model was specialized: nothing held it to its base, so it may have lost what was not measured."
        yield Caution("it was specialized", sentence)
