"""The headline, its tone and its cautions, from real comparisons of made-up outputs."""

import re

import pytest
from made_up_run import MEASURES, TEXTS, make_kept, make_kept_run, make_run

from eartune.core.files import read_json, write_json
from eartune.results.checks import make_check
from eartune.results.compare import compare_rows
from eartune.runs.verdict import with_verdict
from eartune.tasks.registry import get_task

ALL = ("dev", "test", "guard")
RIGHT, WRONG = "open the red door now", "take us back to sleep"


def compared(texts, speakers=None, task="asr"):
    named = [{"speaker": name} for name in speakers] if speakers else [{}] * len(texts)
    sides = (
        [{"text": row[0], "pred_text": row[column], **name} for row, name in zip(texts, named, strict=True)]
        for column in (1, 2)
    )
    return compare_rows(get_task(task, target_field="text"), *sides)


def moved(fixed=0, broken=0, wrong=0, right=0):
    kinds = {(WRONG, RIGHT): fixed, (RIGHT, WRONG): broken, (WRONG, WRONG): wrong, (RIGHT, RIGHT): right}
    return [(RIGHT, *outputs) for outputs, count in kinds.items() for _ in range(count)]


@pytest.fixture
def judge(tmp_path):
    """The verdict on a run that is a clear gain with a sound guard, but for the changes."""
    report = make_run(tmp_path, splits=ALL)[1]

    def verdict(refusal=None, untrained=False, **changes):
        model = report["model"] | {"baseline_untrained": untrained}
        return with_verdict(report | {"model": model} | changes, refusal)["verdict"]

    return verdict


def said(verdict):
    return verdict["headline"], verdict["tone"]


def rival(texts, default=True):
    change = compared(texts)
    return {
        "model": "/home/me/whisper",
        "default": default,
        "split": "test",
        "score": change["baseline"],
        "change": change,
    }


def test_only_a_gain_with_no_harm_and_no_gap_is_good(judge):
    assert said(judge()) == ("Better", "good") and judge()["cautions"] == []
    assert said(judge(guard=compared(moved(wrong=10, right=90)))) == ("Better", "good")


@pytest.mark.parametrize(
    ("changes", "clause", "figures"),
    [
        ({"guard": moved(broken=10, wrong=5, right=35)}, "general speech got worse", "WER went from 10.0% to 30.0%"),
        ({"guard": moved(broken=3, wrong=5, right=42)}, "general speech may have got worse", "10.0% to 16.0%"),
        ({"guard": moved(2, 2, 2, 34)}, "the guard is too small to rule out damage", "With 40 rows"),
        ({"guard": moved(right=3)}, "the guard is too small to rule out damage", "With 3 rows"),
        ({"guard": None}, "general speech was not measured", "--guard, or --keep"),
        ({"test": None}, "there is no test set", "--test"),
        ({"test": [("one five two", "152", "one five two")] * 12}, "the gain is all formatting", "100%"),
        ({"test": [("one five two", "152", "one five two")] * 12 + moved(3)}, "the gain is mostly formatting", "71%"),
    ],
)
def test_harm_and_gaps_are_in_the_headline_with_their_figures_beside_it(judge, changes, clause, figures):
    verdict = judge(**{split: texts and compared(texts) for split, texts in changes.items()})
    assert (verdict["result"], *said(verdict)) == ("better", f"Better, but {clause}", "caution")
    (caution,) = verdict["cautions"]
    assert figures in caution


def test_harm_goes_before_a_gap_and_a_failed_check_before_both(judge):
    harmed = {"guard": compared(moved(broken=10, right=40)), "test": None}
    assert judge(**harmed)["headline"] == "Better, but general speech got worse"
    assert len(judge(**harmed)["cautions"]) == 2
    failed = judge(**harmed, checks=[make_check("optimizations", "failed", "On /home/me/a.wav.")])
    assert (
        failed["headline"] == "Better, but a check failed" and failed["cautions"][0] == "1 check failed: Optimizations."
    )


def test_a_model_that_hardly_listens_or_writes_more_for_silence_is_not_good(judge):
    found = {"findings": [], "listening": {"own_audio": 1.0, "shuffled_audio": 1.05}, "silence": {}}
    assert judge(diagnosis=found | {"cases": ["not listening"]})["headline"].endswith("hardly listens to its audio")
    found["silence"] = {"baseline": {"with_text": 0}, "tuned": {"with_text": 4, "clips": 4}}
    talkative = judge(diagnosis=found | {"cases": ["text on silence"]})
    assert talkative["cautions"] == ["It writes text for 4 of 4 silent clips, where the base did for 0."]


def test_a_guard_is_no_gap_for_a_model_that_gives_labels(tmp_path):
    _, report = make_run(tmp_path, [("a", "b", "a"), ("b", "a", "b")] * 6, "classification")
    assert said(report["verdict"]) == ("Better", "good")


def test_scores_on_synthetic_speech_or_a_models_labels_are_never_good(tmp_path):
    assert said(make_run(tmp_path, splits=ALL, synthetic=True)[1]["verdict"]) == (
        "Better on synthetic speech",
        "caution",
    )
    labelled = make_run(tmp_path, splits=ALL, model_labelled=True)[1]["verdict"]
    assert said(labelled) == ("Better, but a model wrote the references", "caution")


def test_a_small_test_says_so_and_how_many_rows_would_settle_it(judge):
    verdict = judge(test=compared(moved(fixed=8, broken=3, wrong=6, right=23)))
    assert said(verdict) == ("Looks better, but the test is too small to tell", "caution")
    assert verdict["result"] == "no measurable change" and "35.0% to 22.5%" in verdict["summary"]
    # The textbook size for McNemar's test, at 90% power, is about 180.
    assert (
        150 <= int(re.fullmatch(r"With 40 rows, .* About (\d+) rows would settle .*", verdict["cautions"][0])[1]) <= 210
    )
    assert judge(test=compared(moved(3, 8, 6, 23)))["headline"] == "Looks worse, and the test is too small to tell"
    assert judge(test=compared(moved(fixed=4)))["headline"] == "Looks better, but the test is too small to tell"


def test_where_speakers_are_resampled_it_asks_for_more_speakers(judge):
    texts = moved(fixed=8, broken=3, wrong=6, right=23)
    assert " speakers would settle" in judge(test=compared(texts, [f"s{n % 10}" for n in range(40)]))["cautions"][0]
    one_voice = judge(test=compared(moved(fixed=20, right=20), "a" * 20 + "b" * 20))
    assert one_voice["headline"] == "Looks better, but that rests on one speaker"


def test_no_measurable_change_means_that_the_test_could_have_shown_one(judge):
    assert said(judge(test=compared(moved(5, 5, 200, 400)))) == ("No measurable change", "neutral")
    assert said(judge(test=compared(moved(broken=12)))) == ("Worse", "bad")


@pytest.mark.parametrize("texts", [moved(fixed=12), moved(5, 5, 200, 400), moved(broken=12)])
def test_a_run_that_exported_nothing_has_a_headline_of_its_own(judge, texts):
    refused = judge("The tuned model ignores its audio", dev=compared(texts), test=None)
    assert said(refused) == ("No model exported", "bad") and not refused["exported"] and refused["result"] != "better"
    assert refused["summary"].startswith("The tuned model ignores its audio. On dev")


def test_against_an_untrained_connector_the_rival_leads(judge):
    behind = judge(untrained=True, guard=None, rival=rival([(said, said, WRONG) for said, *_ in TEXTS]))
    assert said(behind) == ("Worse than its encoder's own Whisper", "bad")
    assert "against 0.0% for Whisper" in behind["summary"] and "--model" in behind["cautions"][0]
    assert "/home/me" not in str(behind)
    assert said(judge(untrained=True, guard=None, rival=rival(TEXTS))) == (
        "Better than its encoder's own Whisper",
        "good",
    )
    assert said(judge(untrained=True, guard=None)) == ("Better than an untrained connector", "caution")
    digits = rival([("one five two", "152", "one five two")] * 12)
    assert judge(untrained=True, rival=digits)["headline"].endswith("Whisper, but the gain is all formatting")


def test_a_trained_base_leads_and_a_rival_that_is_ahead_is_a_caution(judge):
    assert said(judge(rival=rival(moved(broken=12), default=False))) == ("Better, but behind the rival", "caution")


def test_a_report_of_an_earlier_release_is_judged_when_it_is_opened(tmp_path):
    run, _ = make_run(tmp_path, splits=ALL)
    stored = read_json(run.report_file) | {"guard": compared(moved(broken=10, right=40))}
    assert "tone" not in stored["verdict"]
    write_json(run.report_file, stored)
    assert said(run.report()["verdict"]) == ("Better, but general speech got worse", "caution")

    detail = "The audio of 2 test rows is also in dev, which chose the model, so the test score is flattered."
    stored["checks"].append({"name": "Audio leaks", "status": "warning", "detail": detail})
    stored["rival"] = {"model": "some/rival", "split": "test", "score": stored["test"]["tuned"] | {"value": 70.0}}
    write_json(run.report_file, stored)
    assert run.report()["verdict"]["headline"] == "Better, but the score is flattered"

    stored["verdict"] |= {"exported": False, "summary": "No checkpoint beat the base on dev, so no model was exported."}
    write_json(run.report_file, stored)
    assert run.report()["verdict"]["refusal"] == "No checkpoint beat the base on dev"


@pytest.fixture
def keeping(tmp_path):
    """The verdict on a clear gain that has no guard, and that measured what it kept."""
    return lambda kept, **changes: make_kept_run(tmp_path, kept, **changes)[1]["verdict"]


def test_a_run_that_kept_everything_is_good_and_says_on_what_that_was_measured(keeping):
    verdict = keeping(make_kept())
    assert said(verdict) == ("Better, and it kept what the base could do", "good") and not verdict["cautions"]
    assert re.search("8.5 min of built-in synthetic audio: --guard .* real proof", verdict["summary"])
    own = {"source": "keep", "synthetic": False}
    unlabelled = keeping(make_kept(**own, model_labelled=True))["summary"]
    assert "--keep audio with model-labelled references" in unlabelled and "--guard" in unlabelled
    assert not re.search("synthetic|model-labelled|--guard", keeping(make_kept(**own))["summary"])
    guarded = keeping(make_kept(without=["general speech"]), guard=compared(moved(wrong=10, right=90)))
    assert said(guarded) == said(verdict) and "--guard" not in guarded["summary"]
    assert "kept" not in keeping(make_kept(), test=compared(moved(broken=12)))["headline"]


@pytest.mark.parametrize(
    ("kept", "headline", "tone"),
    [
        (make_kept(unjudged=["punctuation"]), "Better, and it kept general speech", "good"),
        (make_kept(unjudged=["general speech"]), "Better, but general speech could not be judged", "caution"),
        (make_kept(without=["general speech"]), "Better, but general speech was not measured", "caution"),
        (make_kept(rows=2), "Better, but too little general speech was measured", "caution"),
    ],
)
def test_what_was_not_judged_is_never_said_to_be_kept(keeping, kept, headline, tone):
    assert said(keeping(kept)) == (headline, tone)


def test_a_specialized_run_says_so_and_what_it_lost(keeping):
    assert said(keeping(make_kept(specialized=True))) == ("Better, but it was specialized", "caution")
    kept = make_kept(["other languages", "punctuation"], specialized=True)
    verdict, loss = keeping(kept), "it was specialized and lost ground on other languages and punctuation"
    assert said(verdict) == (f"Better, but {loss}", "caution") and verdict["exported"]
    (caution,) = verdict["cautions"]
    assert "CER 40.0% to 80.0%; needs at most 46.0%" in caution and "136 to 3 marks; needs at least 109" in caution
    failed = keeping(kept, checks=[make_check("optimizations", "failed", "")])
    assert failed["headline"] == f"Better, but a check failed, and {loss}"
    everything = keeping(make_kept([name for name, *_ in MEASURES], specialized=True))
    assert everything["headline"].endswith("general speech, other languages and 6 more")
    assert all(name in everything["cautions"][0] for name, *_ in MEASURES)
    guarded = keeping(make_kept(without=["general speech"], specialized=True), guard=compared(moved(0, 10, 5, 35)))
    assert guarded["headline"] == "Better, but it was specialized and lost ground on general speech"


def test_a_guard_that_is_worse_within_its_tolerance_is_neither_kept_nor_damaged(keeping):
    guard = compared(moved(broken=12, wrong=100, right=100))
    verdict = keeping(make_kept(without=["general speech"]), guard=guard)
    assert guard["verdict"] == "worse"
    assert said(verdict) == ("Better, but general speech got worse, within its limit", "caution")
    (caution,) = verdict["cautions"]
    assert "20%" in caution and "47.2% to 52.8%" in caution and "damages" not in caution


def test_a_refusal_says_what_the_best_candidate_lost(keeping):
    verdict = keeping(make_kept(["silence"], without=["general speech"]), guard=compared(moved(0, 10, 5, 35)))
    assert said(verdict) == ("No model exported", "bad")
    on_guard, on_silence = verdict["cautions"]
    assert "WER went from 10.0% to 30.0%" in on_guard and "1 to 7 clips with text; needs at most 2" in on_silence
