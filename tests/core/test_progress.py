import pytest

from eartune.core.progress import Pace, each_warning_once, roughly, say, warn


def test_time_left_waits_for_enough_work_and_leaves_out_the_warm_up():
    pace = Pace(total=101, done=0)
    # The first step ends after ten minutes, and each later one takes 3 s.
    said = [pace.advance(1, 600 + 3 * step) for step in range(21)]
    assert said[:10] == [None] * 10 and said[20] == "about 4 min left"


def test_a_burst_of_answers_gives_no_estimate_and_a_long_job_need_not_wait_for_a_tenth():
    burst, long = Pace(100, 0), Pace(100_000, 64_000)
    assert not any(burst.advance(1, 40 + row / 1000) for row in range(64))
    assert [long.advance(1, second) for second in range(121)][-2:] == [None, "about 10.0 h left"]


@pytest.mark.parametrize(("seconds", "text"), [(0.2, "10 s"), (43, "40 s"), (58, "1 min"), (1234, "21 min")])
def test_an_estimate_is_rounded(seconds, text):
    assert roughly(seconds) == f"about {text}"


def test_a_warning_is_said_once_in_a_piece_of_work_and_again_in_the_next(capsys):
    for _ in range(2):
        with each_warning_once():
            for speak in (warn, say, warn, say):
                speak("the same")
    assert capsys.readouterr().err.splitlines() == ["Warning: the same", "the same", "the same"] * 2
