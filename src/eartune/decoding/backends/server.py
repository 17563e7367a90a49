"""A server that answers for one model: found at a URL, or started here and always stopped."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from eartune.core.endpoint import Endpoint
from eartune.core.errors import EartuneError
from eartune.core.files import cache_folder
from eartune.core.progress import say

# Requests at once, for a server that is not vLLM.
SLOTS = 2
_HOST = "127.0.0.1"
_MOST_MINUTES_TO_START = 30
_LOG_LINES_SHOWN, _LOG_BYTES_READ = 12, 1 << 16


@dataclass(frozen=True)
class Server:
    """`name` is what the server calls the model, and `owner` is how it names itself, such as vllm or llamacpp."""

    endpoint: Endpoint
    name: str
    owner: str | None

    @property
    def is_vllm(self) -> bool:
        return self.owner == "vllm"

    def read_page(self, path: str) -> str:
        """A page outside the OpenAI API, such as /metrics. It is empty if the server does not give it."""
        url = self.endpoint.url.removesuffix("/v1") + path
        with suppress(EartuneError):
            return self.endpoint.call(lambda client: client.get(url, cast_to=str))
        return ""


def find_server(url: str, key_env: str | None = None, name: str | None = None) -> Server:
    owners = _list_models(Endpoint(url, key_env, retries=1))
    if name not in owners and (name or len(owners) != 1):
        # With an adapter loaded, the first model listed is the base.
        raise EartuneError(
            f"{url} serves {', '.join(map(ascii, owners)) or 'no model'}. Name the one to use with "
            "--set vllm.served_name=NAME."
        )
    name = name or next(iter(owners))
    return Server(Endpoint(url, key_env), name, owners[name])


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """For weights to serve. Not the system's temporary folder, which may be in memory."""
    cache_folder().mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="serving-", dir=cache_folder(), ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextmanager
def start_server(
    title: str, command: Callable[[str], list[str]], variables: Mapping[str, str | None], scratch: Path
) -> Iterator[Server]:
    """Run `command(model name)` on a loopback port. A variable of None is unset. `scratch` goes with the server."""
    # No other server that takes the port first can know this name, so none is ever sent audio.
    name = f"eartune-{secrets.token_hex(8)}"
    with socket.create_server((_HOST, 0)) as placeholder:
        port = placeholder.getsockname()[1]
    watchdog = [sys.executable, "-P", str(Path(__file__).with_name("watchdog.py")), str(scratch)]
    environment = {key: value for key, value in {**os.environ, **variables}.items() if value is not None}
    say(f"Starting {title} on {_HOST}:{port}.")
    with (
        tempfile.TemporaryFile("a+b") as log,
        subprocess.Popen(
            [*watchdog, *command(name), "--host", _HOST, "--port", str(port)],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=environment,
        ) as process,
    ):
        try:
            yield _wait_until_ready(title, f"http://{_HOST}:{port}/v1", name, process)
        except EartuneError:
            if process.poll() is None:
                raise
            raise EartuneError(f"{title} stopped. The end of its log:\n{_last_lines(log)}") from None


def _wait_until_ready(title: str, url: str, name: str, process: subprocess.Popen[bytes]) -> Server:
    impatient, deadline = Endpoint(url, retries=0, timeout=5), time.monotonic() + 60 * _MOST_MINUTES_TO_START
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(EartuneError):
            if name in (owners := _list_models(impatient)):
                return Server(Endpoint(url), name, owners[name])
        time.sleep(0.5)
    raise EartuneError(
        f"{title} did not start in {_MOST_MINUTES_TO_START} minutes. Start it yourself, and give its URL."
    )


def _list_models(endpoint: Endpoint) -> dict[str, str | None]:
    return endpoint.call(lambda client: {model.id: model.owned_by for model in client.models.list().data})


def _last_lines(log: IO[bytes]) -> str:
    """A worker's error comes before the server's own, longer complaint that the worker is gone."""
    log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_BYTES_READ))
    lines = [line for line in log.read().decode(errors="replace").splitlines() if line.strip()]
    causes = [line for line in lines[:-_LOG_LINES_SHOWN] if "Error: " in line]
    return "\n".join(causes[:2] + lines[-_LOG_LINES_SHOWN:])
