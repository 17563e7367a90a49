import base64
import random
import re
import shutil
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright
from rapidfuzz.distance import LCSseq

from eartune.models.families.whisper import WhisperProcessor
from eartune.workflows.serve import serving

MARKUP = '<img src="leak.png" onerror="document.title=1"> two'
DROP = """data => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([Uint8Array.from(atob(data), c => c.charCodeAt(0))], "<b>call</b>.wav"));
    document.querySelector("#drop").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
# A microphone that hums. The recorder and its WebM are the browser's own.
MICROPHONE = """navigator.mediaDevices.getUserMedia = async () => {
    await new Promise(asked => requestAnimationFrame(() => requestAnimationFrame(asked)));
    const context = window.room = new AudioContext(), hum = new OscillatorNode(context, { frequency: 900 });
    const microphone = hum.connect(context.createMediaStreamDestination());
    hum.start();
    return microphone.stream;
}"""

MARKS = """async texts => (await import("./marks.js")).marked(texts)?.map((fragment, side) => {
    if (fragment.textContent !== texts[side]) throw new Error("The text changed.");
    return Array.from(fragment.querySelectorAll("mark"), mark => mark.textContent);
})"""


def choose(page, audio):
    page.set_input_files("#file", {"name": "a.wav", "mimeType": "audio/wav", "buffer": audio})


def unlock(page, key):
    page.fill("#key", key)
    page.press("#key", "Enter")


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def open_page(browser):
    """Every test also proves that the page asked nothing of any other server, and that its script never failed."""
    page, requests, errors, servers = browser.new_page(), [], [], []
    page.set_default_timeout(300_000)
    expect.set_options(timeout=300_000)
    page.on("request", lambda request: requests.append(request.url.removeprefix("blob:")))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: "Security Policy" in message.text and errors.append(message.text))
    yield lambda server: servers.append(server.url) or (page.goto(server.url) and page)
    page.close()
    assert not errors and all(url.startswith((*servers, "data:")) and "leak" not in url for url in requests)


def test_a_dropped_clip_shows_base_and_tuned_as_text(start, open_page, finished, tiny_whisper, say, monkeypatch):
    monkeypatch.setenv("EARTUNE_API_KEY", "sesame")
    page = open_page(start(finished, base=tiny_whisper))
    monkeypatch.setattr(WhisperProcessor, "text", lambda self, ids: MARKUP)
    for key, problem in (("wrong", "That is not this server's key."), ("sesame", "")):
        page.fill("#key", key)
        page.click("text=Unlock")
        expect(page.locator("#problem")).to_have_text(problem)
    page.wait_for_selector("#drop")
    page.evaluate(DROP, base64.b64encode(say("two")).decode())
    page.wait_for_selector("#base mark")
    assert [page.inner_text(name) for name in ("#base p", "#tuned p", "figcaption")] == [
        MARKUP,
        "two",
        "<b>call</b>.wav",
    ]
    assert page.locator("#tuned mark, img, b").count() == 0
    assert page.is_enabled("#prompt") and "base model is a Whisper" in page.inner_text("#heeded")
    base, tuned = (page.locator(side).bounding_box() for side in ("#base", "#tuned"))
    assert base["y"] == tuned["y"] and base["x"] < tuned["x"]


def test_recording_a_broken_file_and_no_base(server, open_page):
    page = open_page(server)
    expect(page.locator("#base p")).to_contain_text("no base model")
    choose(page, b"hello")
    expect(page.locator("#tuned .error")).to_contain_text("not audio")
    page.evaluate(f"() => {{ {MICROPHONE} }}")
    page.press("#record", "Enter")
    expect(page.locator("#record")).to_have_text("Stop")
    assert page.evaluate("document.activeElement.id") == "record"
    while page.evaluate("room.currentTime") < 0.6:
        page.wait_for_timeout(50)
    with page.expect_response("**/transcriptions") as reply:
        page.keyboard.press("Enter")
    assert reply.value.json()["usage"]["seconds"] > 0.1
    expect(page.locator("#tuned p")).to_have_text(reply.value.json()["text"])


def test_the_key_form_outlives_a_curly_quote_a_network_cut_and_a_restart(open_page, finished, say, monkeypatch):
    monkeypatch.setenv("EARTUNE_API_KEY", "sesame")
    with serving(finished, port=0) as first:
        page = open_page(SimpleNamespace(**first))
        problem = page.locator("#problem")
        unlock(page, "“sesame”")
        expect(problem).to_contain_text("not this server's key. It holds a curly quote")
        page.context.set_offline(True)
        unlock(page, "sesame")
        expect(problem).to_contain_text("Cannot reach the server")
        page.context.set_offline(False)
        unlock(page, "sesame")
        expect(page.locator("#record")).to_be_focused()
    choose(page, say("two"))
    expect(problem).to_contain_text("Cannot reach the server")
    monkeypatch.setenv("EARTUNE_API_KEY", "sésame’s")
    with serving(finished, port=urlsplit(first["url"]).port):
        page.click("#retry")
        expect(page.locator("#key")).to_be_focused()
        unlock(page, "sésame’s")
        expect(page.locator("#tuned p")).to_have_text("two")
        assert not any(map(page.is_visible, ("#unlock", "#retry", "#problem")))


def test_a_proxys_error_page_and_a_cut_upload_are_explained(server, open_page, say):
    page = open_page(server)
    page.wait_for_selector("#drop")
    page.route("**/transcriptions", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"), times=1)
    choose(page, say("two"))
    expect(page.locator("#tuned .error")).to_contain_text("(status 502) is not eartune's")
    page.route("**/transcriptions", lambda route: route.abort(), times=1)
    page.click("#again")
    expect(page.locator("#tuned .error")).to_have_text(re.compile("^Cannot reach the server"))
    page.click("#again")
    expect(page.locator("#tuned p")).to_have_text("two")


def test_the_limits_are_shown_and_a_file_over_them_is_not_sent(server, open_page, say):
    page, sent = open_page(server), []
    page.on("request", lambda request: sent.append(request.method))
    expect(page.locator("#limits")).to_have_text("Up to 2 MB and 60 s")
    choose(page, say("two"))
    expect(page.locator("#tuned p")).to_have_text("two")
    choose(page, bytes(2_500_000))
    expect(page.locator("#problem")).to_contain_text("2.5 MB, over this server's limit of 2 MB")
    assert sent.count("POST") == 1 and not page.inner_text("#tuned p")


def test_whisper_has_no_prompt_to_fill_in(start, open_page, tiny_whisper):
    page = open_page(start(tiny_whisper))
    expect(page.locator("#heeded")).to_contain_text("Whisper takes no prompt")
    assert page.is_disabled("#prompt")


def test_whatever_is_read_aloud_is_marked_but_not_case_or_punctuation(server, open_page):
    page = open_page(server)
    for texts, marks in {
        ("It costs $50.", "it costs €50"): [["$"], ["€"]],
        ("up 5% to -3", "up 5 to 3"): [["%", "-"], []],
        ("We’re at the café, part-time!", "we're at the cafe\u0301 part time"): [[], []],
        ("猫と犬", "鳥と犬"): [["猫"], ["鳥"]],
    }.items():
        assert page.evaluate(MARKS, list(texts)) == marks


def test_the_fewest_words_are_marked_in_texts_of_any_length(server, open_page):
    page, rng = open_page(server), random.Random(0)
    for size in (*range(1, 20), 6000):
        a, b = (rng.choices(["one", "two", "three", "four"], k=size + rng.randrange(4)) for _ in range(2))
        marks, shared = page.evaluate(MARKS, [" ".join(a), " ".join(b)]), LCSseq.similarity(a, b)
        assert [len(a) - len(marks[0]), len(b) - len(marks[1])] == [shared, shared]
    # A table for these would take 5 GB.
    assert page.evaluate(MARKS, [f"{'go ' * 25_000}{word}{' on' * 25_000}" for word in "ab"]) == [["a"], ["b"]]


def test_texts_that_differ_over_too_many_words_say_why_they_have_no_marks(server, open_page, say):
    page, models = open_page(server), [each.to_dict() for each in server.client.models.list()]
    page.wait_for_selector("#drop")
    texts = ["yes " * 31_000, "no " * 31_000]
    page.route("**/models", lambda route: route.fulfill(json={"data": models * 2}))
    page.route("**/transcriptions", lambda route: route.fulfill(json={"text": texts.pop()}))
    choose(page, say("two"))
    expect(page.locator("#marks")).to_contain_text("differ over more than 30,000 words")
    assert page.locator("mark").count() == 0 and len(page.inner_text("#tuned p").split()) == 31_000
