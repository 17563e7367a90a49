"""A request for a server on this machine never goes to a proxy. Both stand-ins listen on loopback."""

import socket
import threading
from types import SimpleNamespace

import psutil
import pytest

from eartune.core.endpoint import Endpoint, _is_this_machine
from eartune.synthesis.writer import Writer


@pytest.fixture
def proxy(server, monkeypatch):
    with type(server)() as running:
        running.answer = lambda path, body: server.answer("/v1/chat/completions", body)
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        for name in ("http_proxy", "all_proxy", "no_proxy"):
            for spelling in (name, name.upper()):
                monkeypatch.setenv(spelling, "" if name == "no_proxy" else running.url.removesuffix("/v1"))
        yield running
        running.shutdown()


@pytest.fixture(autouse=True)
def hosts_file(monkeypatch):
    """No name is looked up for real."""
    hosts, real = {"localhost": "127.0.0.1", "gpu-box": "127.0.0.1", "far.invalid": "192.0.2.7"}, socket.getaddrinfo

    def resolve(host, port, family=0, type=0, proto=0, flags=0):
        return real(hosts.get(host, host), port, family, type, proto, flags | socket.AI_NUMERICHOST)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)


def ask(host, server):
    endpoint = Endpoint(f"http://{host}:{server.server_port}/v1", retries=0)
    assert Writer("llm", endpoint).write(["Hello."]) == ["Hello."]


@pytest.mark.parametrize("host", ["0.0.0.0", "127.0.0.1", "LOCALHOST", "127.1", "2130706433", "0", "gpu-box"])
def test_a_local_server_is_reached_directly(server, proxy, host):
    ask(host, server)
    assert (len(server.requests), len(proxy.requests)) == (1, 0)


def test_another_machine_is_reached_through_the_proxy(server, proxy):
    ask("far.invalid", server)
    assert (len(server.requests), len(proxy.requests)) == (0, 1)


def test_every_other_address_of_this_machine_is_local(monkeypatch):
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: {"eth0": [SimpleNamespace(address="192.0.2.1")]})
    local = ["::", "::1", "0:0:0:0:0:0:0:1", "::ffff:127.0.0.1", "127.8.8.8", "localhost.", "a.localhost", "192.0.2.1"]
    others = ["192.0.2.2", "2001:db8::1", "localhost.invalid", "notlocalhost", "127.0.0.1.invalid"]
    assert list(filter(_is_this_machine, local + others)) == local
