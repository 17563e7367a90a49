import re

from made_up_run import TEXTS, make_run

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
