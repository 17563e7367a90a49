import io
import json
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import soundfile


def hum(seconds=0.5, pitch=440, rate=24_000):
    """A WAV file, in place of speech."""
    file = io.BytesIO()
    soundfile.write(file, 0.3 * np.sin(2 * np.pi * pitch * np.arange(int(seconds * rate)) / rate), rate, format="WAV")
    return file.getvalue()


class Server(ThreadingHTTPServer):
    """The speech and chat routes of the OpenAI API. `planned` replies come first: (status, body, headers)."""

    hum = staticmethod(hum)

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.planned = [], []
        self.speak = lambda body: hum(pitch=400 + zlib.crc32(body["input"].encode()) % 1000)
        self.write = lambda prompt: "Hello."
        self.finish_reason = "stop"
        self.voices = {"voices": ["endpoint:tts:ann", "endpoint:tts:bob"], "voice_url": self.url}

    def bodies(self, route):
        return [body for path, _, body in self.requests if path.endswith(route)]

    def answer(self, path, body):
        if self.planned:
            return self.planned.pop(0)
        if path == "/v1/audio/speech":
            return 200, self.speak(body), {"Content-Type": "audio/wav"}
        if path == "/v1/chat/completions":
            message = {"role": "assistant", "content": self.write(body["messages"][0]["content"])}
            return 200, {"choices": [{"message": message, "finish_reason": self.finish_reason}]}, {}
        return 404, {"error": {"message": "no such route"}}, {}

    def handle_error(self, request, client_address):
        """A client that timed out or was killed has hung up."""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers, body))
        status, reply, headers = self.server.answer(self.path, body)
        reply = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(reply), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with Server() as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def file(tmp_path):
    def write(name, *lines):
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return tmp_path / name

    return write
