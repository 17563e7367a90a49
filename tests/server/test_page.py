import base64
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from eartune.models.families.whisper import WhisperProcessor

MARKUP = '<img src="leak.png" onerror="document.title=1"> two'
DROP = """data => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([Uint8Array.from(atob(data), c => c.charCodeAt(0))], "<b>call</b>.wav"));
    document.querySelector("#drop").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
# A microphone that hums. The recorder and its WebM are the browser's own.
MICROPHONE = """navigator.mediaDevices.getUserMedia = async () => {
    const context = window.room = new AudioContext(), hum = new OscillatorNode(context, { frequency: 900 });
    const microphone = hum.connect(context.createMediaStreamDestination());
    hum.start();
    return microphone.stream;
}"""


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
    base, tuned = (page.locator(side).bounding_box() for side in ("#base", "#tuned"))
    assert base["y"] == tuned["y"] and base["x"] < tuned["x"]


def test_recording_a_broken_file_and_no_base(server, open_page):
    page = open_page(server)
    expect(page.locator("#base p")).to_contain_text("no base model")
    page.set_input_files("#file", {"name": "a.wav", "mimeType": "audio/wav", "buffer": b"hello"})
    expect(page.locator("#tuned .error")).to_contain_text("not audio")
    page.evaluate(f"() => {{ {MICROPHONE} }}")
    page.click("#record")
    expect(page.locator("#record")).to_have_text("Stop")
    while page.evaluate("room.currentTime") < 0.6:
        page.wait_for_timeout(50)
    with page.expect_response("**/transcriptions") as reply:
        page.click("#record")
    assert reply.value.json()["usage"]["seconds"] > 0.1
    expect(page.locator("#tuned p")).to_have_text(reply.value.json()["text"])
