import base64
import io
import shutil

import numpy as np
import pytest
import soundfile
from made_up_run import make_run
from playwright.sync_api import sync_playwright

from eartune.reporting.page import write_html

MARKUP = '</dd>"><script>document.title="ran"</script><img src="leak.png">'


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def show(browser):
    """Open a run's page. Every test also proves that the page fetched nothing and broke no rule of its own policy."""
    page = browser.new_page()
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)

    def open_page(run, report):
        write_html(run, report)
        page.goto(run.page.as_uri())
        return page

    yield open_page
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert not errors
    page.close()


def test_the_verdict_comes_first_with_the_evidence_below(tmp_path, show):
    run, report = make_run(tmp_path)
    page = show(run, report)
    assert page.inner_text("h1") == "Better"
    assert page.locator("h1").bounding_box()["y"] < page.locator("#scores").bounding_box()["y"]
    # 33 errors in 58 words, then 1.
    for figure in ("56.9", "1.7", "-55.2", "-97.0%", "{:.1f} to {:.1f}".format(*report["test"]["tuned"]["interval"])):
        assert figure in page.inner_text("#test")
    assert "not measured" in page.inner_text("#guard")
    assert "The reloaded model gives the same output." in page.inner_text("#checks")
    assert "Transcribe the audio." in page.inner_text("#setup")
    assert page.get_attribute("circle.selected", "cx") == "75.0%"
    assert "synthetic" not in page.inner_text("main")
    assert "untrained" not in page.inner_text("main").lower()


def test_tabs_show_each_group_with_its_word_errors(tmp_path, show):
    page = show(*make_run(tmp_path))
    baseline = page.locator(".row:visible .baseline").first
    assert [baseline.locator(tag).count() > 0 for tag in ("del", "mark", "ins")] == [True] * 3
    page.click("label[for=test-damaged]")
    assert page.locator(".row:visible .tuned mark").all_inner_texts() == ["drawer door"]


def test_the_audio_plays_and_is_the_rows_own_slice(tmp_path, show):
    audio = show(*make_run(tmp_path)).locator("audio").first
    played = audio.evaluate("async audio => { audio.muted = true; await audio.play(); return audio.duration }")
    assert played == pytest.approx(2, abs=0.2)
    samples, rate = soundfile.read(io.BytesIO(base64.b64decode(audio.get_attribute("src").split(",")[1])))
    loudness = np.abs(np.fft.rfft(samples[: rate // 2], rate))
    assert loudness.argmax() == pytest.approx(440, abs=3)


@pytest.mark.parametrize("task", ["asr", "translation"])
def test_markup_in_any_text_stays_text(tmp_path, show, task):
    run, report = make_run(tmp_path, [(MARKUP, MARKUP + " x", "y " + MARKUP)] * 3, task, context=MARKUP)
    report["settings"] |= {"prompt": MARKUP, "recipe": {MARKUP: [MARKUP]}}
    report["verdict"]["summary"] = report["model"]["base"] = report["checks"][0]["detail"] = MARKUP
    page = show(run, report)
    assert page.locator("script, img").count() == 0
    for place in ("#verdict", "#checks", "#setup", ".reference"):
        assert MARKUP in page.locator(place).first.text_content()
    assert "<script>" in page.locator(".id").first.text_content()
    assert "<script>" in page.locator("dd.tuned").first.text_content()


def test_the_policy_stops_a_script_that_got_past_escaping(tmp_path, browser):
    run, report = make_run(tmp_path)
    write_html(run, report)
    file = run.page
    file.write_text(file.read_text("utf-8").replace("<main>", f"<main>{MARKUP}"), "utf-8")
    page = browser.new_page()
    page.goto(file.as_uri())
    assert page.locator("script").count() == 1
    assert page.title() != "ran"
    page.close()


def test_synthetic_speech_an_untrained_baseline_and_a_rival_are_labelled(tmp_path, show):
    run, report = make_run(tmp_path, splits=("guard", "dev", "test"), synthetic=True)
    report["model"]["baseline_untrained"] = True
    report["rival"] = {"model": "some/rival", "split": "test", "score": report["test"]["baseline"]}
    page = show(run, report)
    assert page.inner_text("h1") == "Better on synthetic speech"
    for place in (".hero", "#test", "#dev", "#guard", "#curves", "#rows"):
        assert "synthetic speech" in page.inner_text(place)
    for place in (".hero", "#test", "#dev", "#rows"):
        assert "untrained baseline" in page.inner_text(place).lower()
    assert "some/rival" in page.inner_text("#test")
    assert "some/rival" not in page.inner_text("#dev")


def test_loops_and_right_to_left_text_fit_a_phone_in_the_dark(tmp_path, show):
    texts = [("افتح الباب الآن", "", "افتح الشباك"), ("stop", "", "stop " * 3000), ("go", "", "o" * 3000)]
    page = show(*make_run(tmp_path, texts, finish_reason="length"))
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 360, "height": 700})
    page.click("label[for=test-worst]")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    outputs = page.locator(".row:visible .tuned")
    assert max(output.bounding_box()["height"] for output in outputs.all()) < 200
    assert outputs.filter(has_text="الشباك").evaluate("text => getComputedStyle(text).direction") == "rtl"
    assert "and 2,600 more words" in outputs.first.inner_text()
    assert "hit the length cap" in page.locator(".row:visible").first.inner_text()


def test_other_tasks_show_answers_as_they_are(tmp_path, show):
    page = show(*make_run(tmp_path, [("happy", "Sad.", "happy"), ("sad", "happy", "sad")] * 6, "classification"))
    assert page.locator("mark, ins, del").count() == 0
    assert "Sad." in page.locator(".row:visible .baseline").all_inner_texts()
    assert "higher is better" in page.inner_text("#test")


def test_the_confusion_matrix_has_references_down_and_outputs_across(tmp_path, show):
    texts = [("cat", "dog", "cat")] * 3 + [("dog", "hm", "cat"), ("dog", "dog", "dog"), (MARKUP, "dog", MARKUP)]
    page = show(*make_run(tmp_path, texts, "classification"))
    assert page.locator("#answers .tuned tr:nth-child(4) td").all_inner_texts() == ["0", "1", "1"]
    assert page.locator("#answers .baseline tr:first-child th").last.inner_text() == "(unparsed)"
    assert page.locator("img, script").count() == 0


def test_many_labels_give_the_commonest_mistakes_instead(tmp_path, show):
    texts = [(f"kind{index}", "kind0", f"kind{index}") for index in (*range(20), 7)]
    page = show(*make_run(tmp_path, texts, "classification"))
    assert page.locator("#answers .baseline tr:nth-child(2) td").all_inner_texts() == ["kind7", "kind0", "2"]
    assert "No row is wrong" in page.inner_text("#answers .tuned")


def test_a_perfect_detectors_curve_runs_through_the_corner(tmp_path, show):
    page = show(*make_run(tmp_path, [("yes", "no", "yes"), ("no", "no", "no")] * 4, "detection"))
    assert "0.0,100.0" in page.get_attribute("polyline.tuned", "points").split()
    assert "0.0,100.0" not in page.get_attribute("polyline.baseline", "points").split()


def test_a_wild_output_lies_on_the_edge_of_the_scatter_plot(tmp_path, show):
    page = show(
        *make_run(tmp_path, [("1990", "1", "1990"), ("2000", "1", "1e30"), ("2010", "1", "2005")], "regression")
    )
    dots = [(dot.get_attribute("cx"), dot.get_attribute("cy")) for dot in page.locator(".tuned .dot").all()]
    assert dots == [("0.0%", "100.0%"), ("50.0%", "0.0%"), ("100.0%", "25.0%")]
