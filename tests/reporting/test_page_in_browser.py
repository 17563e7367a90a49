import base64
import io
import shutil

import numpy as np
import pytest
import soundfile
import tones
from made_up_run import make_kept, make_kept_run, make_run
from playwright.sync_api import sync_playwright

import eartune
from eartune.core.files import read_json, write_json
from eartune.reporting.page import write_html
from eartune.runs.run import Run

MARKUP = '</dd>"><script>document.title="ran"</script><img src="leak.png">'

GREEN, AMBER, RED = "rgb(19, 119, 63)", "rgb(143, 90, 0)", "rgb(187, 45, 45)"
# No row has more errors than before, yet three commands now mean their opposite.
COMMANDS = [("start the zorvex", "start a sore vex", f"{verb} the zorvex") for verb in ["start"] * 2 + ["stop"] * 3]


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

    def open_page(run, report=None):
        if report:
            write_html(run, report)
        page.goto(run.page.as_uri())
        return page

    yield open_page
    assert [url for url in requests if not url.startswith("data:")] == [page.url.partition("#")[0]]
    assert not errors
    page.close()


def colour(page, selector):
    return page.locator(selector).evaluate("element => getComputedStyle(element).color")


def read_aloud(page):
    """The text in the browser's accessibility tree, which is what a screen reader is given."""
    found = page.context.new_cdp_session(page).send("Accessibility.getFullAXTree")["nodes"]
    nodes = {node["nodeId"]: node for node in found}

    def words(node):
        if node.get("role", {}).get("value") == "StaticText":
            return node["name"]["value"]
        return "".join(words(nodes[child]) for child in node.get("childIds", ()) if child in nodes)

    return words(found[0])


def test_the_verdict_comes_first_with_the_evidence_below(tmp_path, show):
    run, report = make_run(tmp_path)
    page = show(run, report)
    assert page.inner_text("h1") == "Better, but general speech was not measured"
    assert colour(page, "h1") == AMBER
    assert page.locator("h1").bounding_box()["y"] < page.locator("#scores").bounding_box()["y"]
    # 33 errors in 58 words, then 1.
    for figure in (
        "56.9%",
        "1.7%",
        "-55.2 points",
        "-97.0%",
        "{:.1f} to {:.1f}".format(*report["test"]["tuned"]["interval"]),
    ):
        assert figure in page.inner_text("#test")
    assert "lower is better" in page.inner_text(".hero")
    assert "--guard" in page.inner_text(".cautions") and page.inner_text("main").count("--guard") == 1
    assert "The reloaded model gives the same output." in page.inner_text("#checks")
    assert "Transcribe the audio." in page.inner_text("#setup")
    assert page.get_attribute("circle.selected", "cx") == "75.0%"
    assert "synthetic" not in page.inner_text("main")
    assert "untrained" not in page.inner_text("main").lower()


def test_a_real_run_that_damages_the_guard_leads_with_a_caution(finished, job, data, tmp_path, show):
    """The model is taught a new name for one tone, and the guard holds it to the old one."""
    sets = {
        name: tones.write_set(tmp_path, name, 48, 30 + seed, lambda text, rng: text.replace("one", "two"))
        for seed, name in enumerate(("train", "dev", "test"))
    }
    run = Run(tmp_path / "run")
    report = eartune.finetune(model=finished, **sets, guard=data["test"], out=run.folder, settings=job["settings"])
    assert (report["test"]["verdict"], report["guard"]["verdict"]) == ("better", "worse")
    page = show(run)
    for width, height in ((1280, 720), (360, 800)):
        page.set_viewport_size({"width": width, "height": height})
        assert page.inner_text("h1") == "Better, but general speech got worse"
        assert (colour(page, "h1"), colour(page, ".hero > :last-child .after b")) == (AMBER, RED)
        figures = [
            f"{report[split][side]['value']:.1f}%" for split in ("test", "guard") for side in ("baseline", "tuned")
        ]
        assert page.locator(".hero b").all_inner_texts() == figures
        assert figures[-1] in page.locator(".cautions li").first.inner_text()
        harm = page.locator(".cautions li").first.bounding_box()
        assert harm["y"] + harm["height"] < height
        assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator("#guard-lost td:visible").all_inner_texts()[:2] == ["one", "two"]
    assert page.locator("#guard-rows .damaged audio:visible").count() > 0


@pytest.mark.parametrize(
    ("texts", "headline", "expected"),
    [
        (("open the door", "open a drawer", "open the door"), "Better", GREEN),
        (("twenty one", "21", "twenty one"), "Better, but the gain is all formatting", AMBER),
        (("open the door", "open the door", "open a drawer"), "Worse, and general speech got worse", RED),
    ],
)
def test_the_headlines_colour_follows_its_words_and_nothing_is_said_twice(tmp_path, show, texts, headline, expected):
    page = show(*make_run(tmp_path, [texts] * 30, splits=("dev", "guard", "test")))
    assert (page.inner_text("h1"), colour(page, "h1")) == (headline, expected)
    assert page.inner_text("main").count("not better hearing") == ("formatting" in headline)


def test_lost_words_are_counted_and_linked_to_their_rows(tmp_path, show):
    page = show(*make_run(tmp_path, COMMANDS))
    assert page.get_attribute("#verdict a:has-text('lost 3 words')", "href") == "#test-lost"
    assert page.locator("#test-lost td").all_inner_texts() == ["start", "stop", "3 of 5", "3 4 5"]
    assert "No row got worse" not in page.text_content("#rows")
    # Dev's rows lie in a card that is closed.
    for link in ("#dev a", "#dev-lost td a:has-text('4')"):
        page.click(link)
    row = page.locator(".row:target:visible")
    assert row.locator(".tuned").inner_text() == "stop start the zorvex" and "Row 4:" in row.inner_text()
    assert row.locator("audio").count() == 1 and 0 <= row.bounding_box()["y"] < page.viewport_size["height"]


def test_a_tab_says_how_many_rows_it_leaves_out_on_a_phone_too(tmp_path, show):
    page = show(*make_run(tmp_path, [("go", "go", "no")] * 15 + [("go", "no", "go")] * 2))
    page.set_viewport_size({"width": 360, "height": 700})
    labels = [label.split() for label in page.locator("#test-rows label").all_inner_texts()]
    assert list(map(" ".join, labels)) == ["Most improved 2", "Most damaged 10 of 15", "Worst 10 of 15"]


def test_a_report_from_before_lost_words_were_counted_claims_nothing_of_them(tmp_path, show):
    run, _ = make_run(tmp_path, COMMANDS)
    stored = read_json(run.report_file)
    for change in (stored["dev"], stored["test"]):
        del change["lost_words"], change["row_counts"], change["rows"]["lost"]
    write_json(run.report_file, stored)
    page = show(run, run.report())
    assert "lost" not in page.inner_text("main") and page.locator(".row:visible").count() == 5


def test_printing_shows_every_tab_and_every_closed_card(tmp_path, show):
    page = show(*make_run(tmp_path))
    hidden = "[...document.querySelectorAll('.row, label, .recipe')].filter(each => !each.checkVisibility()).length"
    assert page.evaluate(hidden) > 10
    page.emulate_media(media="print")
    assert page.evaluate(hidden) == 0
    tops = [each.bounding_box()["y"] for each in page.locator("#test-rows .tabs > :is(label, ol)").all()]
    assert tops == sorted(set(tops))


def test_a_screen_reader_is_told_what_each_mark_means(tmp_path, show):
    heard = read_aloud(show(*make_run(tmp_path, [("start the red fan", "start red fan now", "stop the red fan")])))
    assert "(wrong: stop , expected: start) the red fan" in heard
    assert "start (missed: the) red fan (added: now)" in heard
    assert "→" not in heard


def test_an_error_at_the_end_of_a_long_row_is_in_view_without_scrolling(tmp_path, show):
    said = " ".join(f"word{index}" for index in range(2000))
    page = show(*make_run(tmp_path, [(f"{said} start", f"{said} stop", f"{said} start")]))
    page.set_viewport_size({"width": 360, "height": 700})
    output = page.locator(".row:visible .baseline")
    assert output.inner_text() == "[1,995 more words] word1995 word1996 word1997 word1998 word1999 stop start"
    assert output.evaluate("text => text.scrollHeight <= text.clientHeight")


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
    report["rival"] |= {"default": False, "change": report["test"]}
    page = show(run, report)
    assert page.inner_text("h1") == "Better on synthetic speech"
    assert "the rival" in page.inner_text(".hero .before")
    for place in (".hero", "#test", "#dev", "#guard", "#curves", "#rows"):
        assert "synthetic speech" in page.inner_text(place)
    for place in ("#test", "#dev", "#rows"):
        assert "untrained baseline" in page.inner_text(place).lower()
    assert "some/rival" in page.inner_text("#test") and "Against the rival\n-55.2" in page.inner_text("#test")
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
    assert "[2,979 more words]" in outputs.first.inner_text()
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


def test_a_run_that_kept_everything_is_green_and_links_to_the_measures(tmp_path, show):
    page = show(*make_kept_run(tmp_path, make_kept()))
    assert colour(page, "h1") == GREEN and page.inner_text("a[href='#kept']") == "kept 8 of 8 measures"
    assert page.locator("#kept td .tag").all_inner_texts() == ["kept"] * 8
    assert "synthetic" in page.inner_text("#kept") and not page.locator(".ways").count()


def test_a_refusal_shows_what_was_lost_and_what_to_do_at_any_width(tmp_path, show):
    page = show(*make_kept_run(tmp_path, make_kept(["other languages"], unjudged=["punctuation"])))
    assert "40.0% to 80.0%" in page.inner_text(".cautions") and "--specialize" in page.inner_text("#verdict .ways")
    assert page.inner_text("a[href='#kept']") == "lost 1 of 7 measures" and colour(page, "#kept .tag.bad") == RED
    rows = [" ".join(row.split()) for row in page.locator("#kept tr").all_inner_texts()]
    assert {"Other languages CER 40.0% 80.0% at most 46.0% lost", "Punctuation marks 136 3 none not judged"} < set(rows)
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        table, card = (page.locator(f"#kept {each}").bounding_box() for each in ("table", ".card"))
        assert table["x"] + table["width"] < card["x"] + card["width"] <= width
