"""The one way to reach an OpenAI-compatible server."""

import os
import re
import socket
from collections.abc import Callable
from ipaddress import ip_address
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import psutil

from eartune.core.errors import EartuneError

if TYPE_CHECKING:
    import openai


RETRIES = 5
TIMEOUT_SECONDS = 300.0

_LONGEST_QUOTE = 300
_REFUSED_KEY = "Put its key in an environment variable, and name that variable with --api-key-env."
_ADVICE = {
    401: _REFUSED_KEY,
    403: _REFUSED_KEY,
    404: "Check the model's name and the URL, which usually ends in /v1.",
    429: "Its rate limit or quota is used up. Repeat the command later.",
}


class Endpoint:
    """A server at a URL such as http://localhost:8000/v1. Several threads may share one.

    It is sent a key only if `key_env` names the environment variable that holds one. `OPENAI_API_KEY` and the client's
    other variables are meant for another host, so they are not used unasked.
    """

    def __init__(
        self, url: str, key_env: str | None = None, retries: int = RETRIES, timeout: float = TIMEOUT_SECONDS
    ) -> None:
        is_local = _is_this_machine(_host_of(url))
        self.url, self._retries = url.rstrip("/"), retries
        self._key = _read_key(key_env) if key_env else None
        if self._key and not is_local and urlsplit(url).scheme != "https":
            raise EartuneError(f"the key would travel to {self.url} unencrypted. Use https, or a tunnel to localhost.")

        import openai

        ambient = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")]
        headers: dict[str, Any] = dict.fromkeys(
            filter(None, [*ambient, "OpenAI-Organization", "OpenAI-Project"]), openai.omit
        )
        # The client insists on some key, and servers that need none ignore it.
        key = self._key or "none"
        self._client = openai.OpenAI(
            base_url=self.url,
            api_key=key,
            max_retries=retries,
            timeout=openai.Timeout(timeout, connect=5.0),
            default_headers={**headers, "Authorization": f"Bearer {key}"},
            # A redirect, or a proxy for a local server, would show the request to a host that the user did not name.
            http_client=openai.DefaultHttpxClient(follow_redirects=False, trust_env=not is_local),
        )

    def call[R](self, request: Callable[["openai.OpenAI"], R]) -> R:
        """Make a request with the client, which retries timeouts, 408, 409, 429 and 5xx and obeys Retry-After.

        Pick the reply apart inside `request` too, so that one of the wrong shape is explained.
        """
        import openai

        try:
            return request(self._client)
        except openai.APIStatusError as error:
            status = error.status_code
            said = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
            advice = "Give the URL that it redirects to." if status < 400 else _ADVICE.get(status, "See its log.")
            problem = f"answered {status} ({self._quote(said)}). {advice}"
        except openai.APITimeoutError:
            problem = f"timed out {self._retries + 1} times. Check that the server is running and not overloaded."
        except openai.APIConnectionError as error:
            problem = f"cannot be reached ({self._quote(error.__cause__)}). Check the URL and that the server runs."
        except (openai.APIError, AttributeError, LookupError, TypeError, ValueError) as error:
            problem = f"sent an empty reply, or not the OpenAI API's ({self._quote(error)}). Check the URL and model."
        # Raised out here, because the client's error holds the request and so the key.
        raise EartuneError(f"{self.url} {problem}")

    def hide_key(self, text: str) -> str:
        """Servers may repeat the key in what they send."""
        return text.replace(self._key, "[key]") if self._key else text

    def _quote(self, said: object) -> str:
        printable = "".join(each if each.isprintable() else " " for each in self.hide_key(str(said or "no reason")))
        return " ".join(printable.split())[:_LONGEST_QUOTE]


def _host_of(url: str) -> str:
    """A refused URL is not repeated, since it may hold a key."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not re.search(r"[@?#\s]", url):
            return parts.hostname
    except ValueError:
        pass
    raise EartuneError(
        "an endpoint's URL looks like http://localhost:8000/v1, with no password or query. For a key, name its "
        "environment variable with --api-key-env."
    )


def _is_this_machine(host: str) -> bool:
    """The resolver knows every spelling, such as 127.1 or a name in the hosts file."""
    if f".{host.rstrip('.')}".endswith(".localhost"):
        return True
    try:
        found = [ip_address(each[4][0]) for each in socket.getaddrinfo(host, None)]
    except (OSError, UnicodeError):
        return False
    own = {each.address for interface in psutil.net_if_addrs().values() for each in interface}
    plain = (getattr(each, "ipv4_mapped", None) or each for each in found)
    return all(each.is_loopback or each.is_unspecified or str(each) in own for each in plain)


def _read_key(variable: str) -> str:
    """A wrong name is not repeated, since it may be the key itself."""
    key = os.environ.get(variable, "").strip()
    if not key:
        raise EartuneError("--api-key-env takes the name of an environment variable, and that one is unset or empty.")
    if not re.fullmatch(r"[!-~]+", key):
        raise EartuneError(f"the key in {variable} holds spaces or characters beyond ASCII. Copy it again.")
    return key
