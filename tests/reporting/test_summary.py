import re

from made_up_run import MEASURES, TEXTS, make_kept, make_kept_run, make_run

from eartune.exporters.model_card import write_model_card
from eartune.exporters.transformers import TransformersExporter
from eartune.reporting.summary import describe_run
from eartune.results.checks import make_check


def test_the_summary_gives_the_verdict_the_scores_and_every_caveat(tmp_path):
    _, report = make_run(tmp_path, synthetic=True)
    report["rival"] = {"model": "some/rival", "split": "test", "score": report["test"]["baseline"], "change": None}
    report["checks"].append(make_check("audio_leaks", "warning", "Two rows share a speaker."))
    lines = describe_run(report).splitlines()
    assert lines[0] == (
        "Better on synthetic speech, but general speech was not measured. "
        "On synthetic test speech, WER went from 56.9% to 1.7%."
    )
    assert lines[1:3] == [f"  - {caution}" for caution in report["verdict"]["cautions"]]
    assert re.fullmatch(r"Test +WER: baseline 56.9 \[.+\], tuned 1.7 \[.+\], synthetic speech", lines[4])
    assert "relative -97.0%" in lines[5] and '"door" in 1 of 1 mention, as "drawer"' in lines[6]
    assert any(line.endswith("some/rival on test, synthetic speech") for line in lines)
    assert "Warning: Audio leaks. Two rows share a speaker." in lines


def test_nothing_is_warned_of_twice(tmp_path):
    texts = [("one five two", "152", "one five two")] * 12 + TEXTS[:2]
    _, report = make_run(tmp_path, texts, splits=("dev", "test", "guard"))
    report["checks"].append(make_check("audio_leaks", "warning", "Two rows share a speaker."))
    text = describe_run(report, said=True)
    assert text.count("of the gain is formatting") == text.count("the interval is rough") == 1
    assert "Audio leaks" in text and "Two rows share" not in text


def test_each_measure_is_listed_once_under_what_became_of_it(tmp_path):
    kept = make_kept(["other languages"], unjudged=["punctuation"], specialized=True)
    text = describe_run(make_kept_run(tmp_path, kept)[1])
    title, lost, *held, unjudged = re.search(r"^Kept .*?(?=\n\n)", text, re.M | re.S)[0].splitlines()
    assert "built-in synthetic audio" in title and "What to do" not in text
    assert lost.strip() == "lost: other languages (CER 40.0% to 80.0%; needs at most 46.0%)"
    assert unjudged.strip() == "not judged: punctuation (136 to 3 marks)"
    assert [name for name, *_ in MEASURES if name not in "".join(held)] == ["other languages", "punctuation"]
    assert max(map(len, held)) <= 120
    assert "Kept" not in describe_run(make_run(tmp_path)[1])


def test_a_refusal_gives_the_loss_and_what_to_do_before_the_scores(tmp_path):
    opening = describe_run(make_kept_run(tmp_path, make_kept(["general speech"]))[1]).partition("Dev    WER")[0]
    for text in (
        "10.0% to 30.0%",
        "new --out",
        "--keep",
        "keep.weight=6",
        "--epochs 2",
        "llm.lr=5e-05",
        "--specialize",
    ):
        assert text in opening


def test_the_model_card_says_what_was_lost_and_what_was_not_judged(tmp_path):
    def card(report):
        write_model_card(report, [], tmp_path, TransformersExporter())
        return (tmp_path / "README.md").read_text("utf-8")

    kept = make_kept(["other languages"], unjudged=["punctuation"], specialized=True, model_labelled=True)
    verdict, table = card(make_kept_run(tmp_path, kept)[1]).split("## Kept")
    assert "specialized and lost ground on other languages.**" in verdict and "40.0% to 80.0%" in verdict
    assert "| other languages | CER | 40.0% | 80.0% | at most 46.0% | lost |" in table
    assert "| punctuation | marks | 136 | 3 | none | not judged |" in table
    assert "| timed segments | segments | 34 | 35 | at least 21 | kept |" in table
    assert "synthetic audio with model-labelled references" in table
    assert "## Kept" not in card(make_run(tmp_path)[1])
