import re

from made_up_run import make_run

from eartune.reporting.summary import describe_run
from eartune.results.checks import make_check


def test_the_summary_gives_the_verdict_the_scores_and_every_caveat(tmp_path):
    _, report = make_run(tmp_path, synthetic=True)
    report["model"]["baseline_untrained"] = True
    report["rival"] = {"model": "some/rival", "split": "test", "score": report["test"]["baseline"]}
    report["checks"].append(make_check("audio_leaks", "warning", "Two rows share a speaker."))
    lines = describe_run(report).splitlines()
    assert lines[0] == "Better on synthetic speech. It changed."
    assert re.fullmatch(r"Test +WER: untrained baseline 56.9 \[.+\], tuned 1.7 \[.+\], synthetic speech", lines[2])
    assert "relative -97.0%" in lines[3]
    assert "Guard  not measured" in lines
    assert any(line.endswith("some/rival on test, synthetic speech") for line in lines)
    assert "Warning: Audio leaks. Two rows share a speaker." in lines
