"""Clients and backends that are old or unusual, and that other proxies serve."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import DataReceived, RequestReceived
from h2.settings import SettingCodes, Settings

from tests.support.client import TIMEOUT
from tests.support.documents import backend, gateway, route, rule
from tests.support.servers import HttpServer

APP = (gateway(), route("app", rule("app")))


@contextmanager
def one_connection(serve):
    """The port of a backend that hands its first connection to `serve`."""

    def accept():
        with listener.accept()[0] as connection:
            connection.settimeout(TIMEOUT)
            serve(connection)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as threads:
        listener.settimeout(TIMEOUT)
        served = threads.submit(accept)
        yield listener.getsockname()[1]
        served.result()


def test_http_10_without_a_host_reaches_only_routes_without_one(live):
    def status():
        with live.connect() as connection, connection.makefile("rb") as answer:
            connection.sendall(b"GET /health HTTP/1.0\r\n\r\n")
            return answer.readline().split()[1]

    live.become(APP, live.backends("app"))
    assert status() == b"200"
    live.put(route("app", rule("app"), hostnames=["example.com", "*.example.com"]))
    assert status() == b"404"


def test_chunks_outrank_the_length_in_a_response(live):
    def serve(connection):
        connection.recv(4096)
        head = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n"
        connection.sendall(head + b"5\r\nwhole\r\n0\r\n\r\n")

    with one_connection(serve) as port:
        live.become(APP, backend("app", port))
        answer = live.get()
    assert (answer.status, answer.body, answer.headers.get("content-length")) == (200, b"whole", None)


def test_a_websocket_reaches_a_backend_that_speaks_http2(live):
    def serve(connection):
        session = H2Connection(H2Configuration(client_side=False))
        session.local_settings = Settings(False, {SettingCodes.ENABLE_CONNECT_PROTOCOL: 1})
        session.initiate_connection()
        while data := connection.recv(4096):
            for event in session.receive_data(data):
                if isinstance(event, RequestReceived):
                    assert dict(event.headers)[b":protocol"] == b"websocket"
                    session.send_headers(event.stream_id, [(":status", "200")])
                elif isinstance(event, DataReceived):
                    session.send_data(event.stream_id, event.data.upper())
                    return connection.sendall(session.data_to_send())
            connection.sendall(session.data_to_send())
        return None

    with one_connection(serve) as port:
        live.become(APP, backend("app", port, appProtocol="kubernetes.io/h2c"))
        with live.connect() as client:
            client.sendall(
                b"GET / HTTP/1.1\r\nHost: example.com\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
            )
            assert client.recv(4096).startswith(b"HTTP/1.1 101")
            client.sendall(b"ping")
            assert client.recv(4096) == b"PING"


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="only Linux shows a socket's timer")
def test_an_idle_connection_to_a_backend_is_probed(live):
    def timers():
        rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
        return [row[5][:2] for row in rows if row[2] == f"0100007F:{server.port:04X}" and row[3] == "01"]

    with HttpServer("app") as server:
        live.become(APP, backend("app", server.port))
        assert live.get().fate == "app"
        assert timers() == ["02"]
