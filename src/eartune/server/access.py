"""Who may use the server."""

import hmac
from collections.abc import Collection
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from eartune.server.errors import ApiError


class Access:
    """With a key, whoever sends it, and anyone for the `public` paths. With none, programs on this machine."""

    def __init__(self, app: ASGIApp, key: str | None, public: Collection[str]) -> None:
        self._app, self._key, self._public = app, key, public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        if self._key:
            error = None if scope["path"] in self._public else _check_key(headers, self._key)
        else:
            error = _check_local(headers)
        await (error.response() if error else self._app)(scope, receive, send)


def _check_key(headers: Headers, key: str) -> ApiError | None:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and hmac.compare_digest(given.encode("latin-1").strip(), key.encode()):
        return None
    return ApiError(401, "invalid_api_key", "Send the server's API key in the header 'Authorization: Bearer KEY'.")


def _check_local(headers: Headers) -> ApiError | None:
    """A browser lets any site post to loopback, and a site can point its own name there. These headers give it away."""
    host = headers.get("host", "")
    try:
        name = urlsplit(f"//{host}").hostname or ""
        local = name == "localhost" or ip_address(name).is_loopback
    except ValueError:
        local = False
    if not local:
        return ApiError(403, "host_not_allowed", "A server with no API key is reached as localhost or 127.0.0.1 only.")
    if headers.get("origin", f"http://{host}") != f"http://{host}":
        return ApiError(403, "origin_not_allowed", "Pages from other sites may not use this server.")
    return None
