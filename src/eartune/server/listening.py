"""The socket, and uvicorn on it."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address

import uvicorn
from starlette.types import ASGIApp

from eartune.core.errors import EartuneError, UsageError
from eartune.core.progress import say

KEY_VARIABLE = "EARTUNE_API_KEY"


@contextmanager
def reserve(host: str, port: int, has_key: bool) -> Iterator[socket.socket]:
    """Take the address before a model spends minutes loading. Nothing can connect until `listen`."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError) as error:
        raise UsageError(f"--host {host!r} is not an address ({error}). Give one such as 127.0.0.1.") from None
    if not has_key and not ip_address(address[0]).is_loopback:
        raise UsageError(f"other machines can reach {host}, so it needs an API key. Put one in {KEY_VARIABLE}.")
    with socket.socket(family, kind, protocol) as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            reserved.bind(address)
        except OSError as error:
            raise _port_error(host, port, error) from None
        yield reserved


@contextmanager
def listen(app: ASGIApp, reserved: socket.socket) -> Iterator[str]:
    """Serve from another thread, and yield the URL. On leaving, requests that are open are answered first."""
    host, port = reserved.getsockname()[:2]
    try:
        reserved.listen()
    except OSError as error:
        # Another server may have bound the port too while both were loading.
        raise _port_error(host, port, error) from None
    # The access log would hold whatever a client puts in a URL.
    config = uvicorn.Config(app, lifespan="off", ws="none", log_config=None, access_log=False, server_header=False)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([reserved],), name="http", daemon=True)
    thread.start()
    try:
        while not server.started:
            thread.join(0.01)
            if not thread.is_alive():
                raise EartuneError("the server did not start. The lines above say why.")
        yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    finally:
        server.should_exit = True
        try:
            thread.join(1)
            if thread.is_alive():
                say("Stopping once the open requests are answered. Interrupt again to drop them.")
                thread.join()
        finally:
            server.force_exit = True


def _port_error(host: str, port: int, error: OSError) -> EartuneError:
    return EartuneError(f"cannot use port {port} of {host} ({error.strerror}). Change --port or --host.")
