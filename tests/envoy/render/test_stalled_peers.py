"""Connections that stay open and silent must not keep other requests from being served."""

import contextlib
import resource
import socket
import threading

import pytest

from isoline.render import clusters
from tests.support.documents import backend, backend_ref, gateway, route, rule
from tests.support.features import filter_
from tests.support.httpproxy import root, service, to
from tests.support.live import Live, eventually
from tests.support.servers import HttpServer

UPLOAD = b"x" * 30_000_000
MIRRORED = route("app", rule("app", filters=[filter_("RequestMirror", backendRef=backend_ref("mirror"))]))
HANDSHAKE = (
    b"GET / HTTP/1.1\r\nHost: example.com\r\nConnection: upgrade\r\nUpgrade: websocket\r\n"
    b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n"
)


def test_idle_websockets_leave_room_for_other_requests():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        live = stack.enter_context(Live())
        live.become(gateway(), live.backends("app"), route("app", rule("app")))
        for _ in range(1100):
            connection = stack.enter_context(live.connect())
            connection.sendall(HANDSHAKE)
            assert connection.recv(1024).startswith(b"HTTP/1.1 101")
        assert live.get().fate == "app"


@pytest.mark.parametrize(
    ("site", "port"),
    [
        (MIRRORED, {}),
        (MIRRORED, {"appProtocol": "kubernetes.io/h2c"}),
        (root(to(["app", service("mirror", mirror=True)])), {}),
    ],
    ids=["HTTP/1.1", "HTTP/2", "HTTPProxy"],
)
def test_a_mirror_that_stops_reading_is_given_up(live, site, port):
    with HttpServer("app") as app, socket.create_server(("127.0.0.1", 0)) as frozen:
        live.become(
            gateway(), backend("app", app.port), backend("mirror", frozen.getsockname()[1], **port), site
        )
        assert live.get(method="POST", body=UPLOAD).fate == "app"
        assert [len(each.body) for each in app.requests] == [len(UPLOAD)]


def test_a_mirror_that_reads_gets_a_large_upload_whole(live):
    with HttpServer("app") as app, HttpServer("mirror") as mirror:
        live.become(gateway(), backend("app", app.port), backend("mirror", mirror.port), MIRRORED)
        assert live.get(method="POST", body=UPLOAD).fate == "app"
        assert len(eventually(lambda: mirror.requests)[0].body) == len(UPLOAD)


def test_a_mirror_that_reads_slowly_is_given_up_in_the_end(monkeypatch):
    monkeypatch.setattr(clusters, "_LONGEST_COPY", 1)
    over = threading.Event()

    def trickle():
        with slow.accept()[0] as connection, contextlib.suppress(ConnectionError):
            while not over.wait(0.1):
                connection.recv(65536)

    with Live() as live, HttpServer("app") as app, socket.create_server(("127.0.0.1", 0)) as slow:
        threading.Thread(target=trickle, daemon=True).start()
        live.become(gateway(), backend("app", app.port), backend("mirror", slow.getsockname()[1]), MIRRORED)
        fate = live.get(method="POST", body=UPLOAD).fate
        over.set()
    assert fate == "app"
