"""Limits on a request's body, as clients and backends see them."""

import socket

import pytest
from websockets.sync.client import connect

from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from tests.support.documents import backend, gateway, route, rule
from tests.support.policies import policy, ruled, uses

HEAD = b"POST / HTTP/1.1\r\nHost: example.com\r\nTransfer-Encoding: chunked\r\n\r\n"


def limit(size, name="policy"):
    return policy(name, requestBodyPolicy={"maxBytes": size})


def serve(live, size):
    web = route("web", ruled("app"), rule("app", prefix="/plain"))
    live.become(gateway(), live.backends("app"), web, limit(size))


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def read_until(connection, end):
    received = b""
    while end not in received and (more := connection.recv(65536)):
        received += more
    return received


@pytest.mark.parametrize(("size", "fate"), [(0, "app"), (100, "app"), (101, 413)])
def test_a_body_of_known_length(live, size, fate):
    serve(live, 100)
    assert live.get(method="POST", body=b"x" * size).fate == fate
    assert live.get(path="/plain", method="POST", body=b"x" * size).fate == "app"
    request = parse_request("example.com", headers=[f"Content-Length: {size}"])
    assert explain(live.model, request).status == (None if fate == "app" else fate)


@pytest.mark.parametrize(("last", "status"), [(40, b"200"), (41, b"413")])
def test_a_chunked_body(live, last, status):
    serve(live, 100)
    with live.connect() as client:
        client.sendall(HEAD + chunk(b"x" * 60) + chunk(b"x" * last) + chunk(b""))
        assert read_until(client, b"\r\n").split()[1] == status


def test_a_body_streams_and_is_broken_off_at_the_limit(live):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(20)
        raw = backend("raw", server.getsockname()[1])
        live.become(gateway(), raw, route("web", ruled("raw")), limit(10))
        with live.connect() as client:
            client.sendall(HEAD + chunk(b"early"))
            with server.accept()[0] as upstream:
                upstream.settimeout(20)
                assert b"early" in read_until(upstream, b"early")
                client.sendall(chunk(b"too late") + chunk(b""))
                assert read_until(client, b"\r\n").split()[1] == b"413"
                assert read_until(upstream, b"0\r\n\r\n").strip() == b""


def test_a_limit_may_pass_four_gibibytes(live):
    serve(live, 5 << 30)
    assert live.get(method="POST", body=b"x").fate == "app"
    assert live.get(method="POST", headers={"Content-Length": str((5 << 30) + 1)}).fate == 413


def test_a_websocket_is_not_counted(live):
    serve(live, 10)
    with connect("ws://example.com/", sock=live.connect()) as websocket:
        for _ in range(3):
            websocket.send("x" * 100)
            assert websocket.recv(20)


@pytest.mark.parametrize(("upgrade", "connection"), [("websocket", "keep-alive"), ("other", "upgrade")])
def test_an_upgrade_header_alone_lifts_no_limit(live, upgrade, connection):
    serve(live, 10)
    headers = {"Upgrade": upgrade, "Connection": connection}
    assert live.get(method="POST", headers=headers, body=b"x" * 11).fate == 413


def test_a_backend_that_does_not_accept_an_upgrade_gets_no_body(live):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(20)
        raw = backend("raw", server.getsockname()[1])
        live.become(gateway(), raw, route("web", ruled("raw")), limit(10))
        head = b"POST / HTTP/1.1\r\nHost: example.com\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n"
        with live.connect() as client:
            client.sendall(head + b"far too long a body")
            with server.accept()[0] as upstream:
                upstream.settimeout(20)
                received = read_until(upstream, b"\r\n\r\n")
                upstream.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
                assert b"body" not in received + read_until(upstream, b"body")


@pytest.mark.parametrize("sizes", [(10, 20), (20, 10)])
def test_the_smallest_limit_holds(live, sizes):
    web = route("web", ruled("app", by="a", filters=[uses("b")]))
    live.become(gateway(), live.backends("app"), web, *map(limit, sizes, "ab"))
    assert [live.get(method="POST", body=b"x" * size).fate for size in (10, 11)] == ["app", 413]
