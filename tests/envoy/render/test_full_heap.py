"""Transfers that stall give way when Envoy's heap fills, so that other teams are still served."""

import contextlib
import functools
import json
import socket

import pytest

from isoline.local import envoy
from isoline.render.bootstrap.bootstrap import Limits, bootstrap
from isoline.render.settings import ListenerSettings, Timeouts, UpstreamSettings
from tests.support import httpproxy as h
from tests.support.documents import backend, gateway, route, rule
from tests.support.generate_ingress import ON_THE_GATEWAY
from tests.support.live import Live, eventually

HEAP = 64 << 20
STALLED = 60
LARGE_BUFFERS = {
    "listener": ListenerSettings(buffer_bytes=1 << 20),
    "upstream": UpstreamSettings(buffer_bytes=1 << 20),
}
"""So that a few connections fill the heap."""
ENDLESS = b"Content-Length: 9000000000\r\n\r\n"
CHUNK = b"x" * (1 << 18)


def pour(connection, head):
    """Send until the other end stops taking it."""
    connection.settimeout(0.05)
    with contextlib.suppress(OSError):
        connection.sendall(head)
        while True:
            connection.sendall(CHUNK)


def upload(client, server, stack):
    pour(client, b"POST / HTTP/1.1\r\nHost: slow.org\r\n" + ENDLESS)


def download(client, server, stack):
    client.sendall(b"GET / HTTP/1.1\r\nHost: slow.org\r\n\r\n")
    with contextlib.suppress(TimeoutError):  # Envoy may refuse the last few.
        pour(stack.enter_context(server.accept()[0]), b"HTTP/1.1 200 OK\r\n" + ENDLESS)


@contextlib.contextmanager
def stalled(live, transfer, slow, count=STALLED):
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=count))
        server.settimeout(0.2)
        other = route("other", rule("other"), hostnames=["example.com"])
        live.become(gateway(), backend("slow", server.getsockname()[1]), slow, live.backends("other"), other)
        for _ in range(count):
            transfer(stack.enter_context(live.connect()), server, stack)
        yield


def stat(live, name):
    return int(live.admin(f"/stats?filter={name}$").rpartition(":")[2])


def slow_route(**fields):
    return route("slow", rule("slow", **fields), hostnames=["slow.org"])


@pytest.mark.parametrize(
    ("transfer", "slow", "timeouts"),
    [
        (upload, slow_route(), Timeouts()),
        (download, slow_route(), Timeouts()),
        (upload, slow_route(timeouts={"request": "0s"}), Timeouts()),
        (upload, h.root(h.to("slow", timeoutPolicy={"idle": "infinity"}), fqdn="slow.org"), Timeouts()),
        (upload, slow_route(), Timeouts(stream_idle=0)),
    ],
    ids=["upload", "download", "no request time-out", "no idle time-out", "none on the listener"],
)
def test_stalled_transfers_go_when_the_heap_fills(monkeypatch, transfer, slow, timeouts):
    monkeypatch.setattr(envoy, "bootstrap", functools.partial(bootstrap, limits=Limits(max_heap_bytes=HEAP)))
    with (
        Live(contour=ON_THE_GATEWAY, render=LARGE_BUFFERS | {"timeouts": timeouts}) as live,
        stalled(live, transfer, slow),
    ):
        eventually(lambda: stat(live, "tcp-80.downstream_rq_idle_timeout"), seconds=10, pause=0.1)
        eventually(lambda: live.get().fate == "other", seconds=10, pause=0.1)
        eventually(lambda: stat(live, "fixed_heap.pressure") < 96, seconds=10, pause=0.1)


@pytest.mark.parametrize("transfer", [upload, download])
def test_a_stalled_transfer_holds_little(transfer):
    def allocated():
        return int(json.loads(live.admin("/memory"))["allocated"])

    with Live() as live:
        with stalled(live, transfer, slow_route(), count=1):
            before = allocated()
        with stalled(live, transfer, slow_route()):
            assert (allocated() - before) / STALLED < 300 << 10
