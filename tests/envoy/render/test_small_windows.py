"""HTTP/2's small windows cost no request its retry, its transcoding or its answer."""

import contextlib
import json
import socket
import threading

import h2.config
import h2.connection
import h2.events
import pytest

from tests.support.client import TIMEOUT
from tests.support.documents import backend, gateway, route, rule
from tests.support.httpproxy import extension
from tests.support.library import Library, config_map, transcoding
from tests.support.policies import policy, ruled
from tests.support.servers import GrpcAuthServer, HttpServer, Reply

LARGE = "x" * 500_000
FRAME = 1 << 14


def post(live, path, body):
    """The status of the answer, over HTTP/2."""
    client = h2.connection.H2Connection()
    client.initiate_connection()
    head = {":method": "POST", ":scheme": "http", ":authority": "example.com", ":path": path}
    client.send_headers(1, [*head.items(), ("content-length", str(len(body)))])
    with live.connect() as connection:
        while True:
            while size := min(len(body), client.local_flow_control_window(1), FRAME):
                client.send_data(1, body[:size], end_stream=size == len(body))
                body = body[size:]
            connection.sendall(client.data_to_send())
            received = connection.recv(1 << 16)
            assert received
            for event in client.receive_data(received):
                if isinstance(event, h2.events.ResponseReceived):
                    return int(dict(event.headers)[b":status"])


@pytest.mark.parametrize("hostnames", [[], ["example.com"]], ids=str)
def test_a_body_larger_than_the_window_is_retried(live, hostnames):
    statuses = iter([503, 200])
    with HttpServer("app", lambda _: Reply(next(statuses))) as server:
        site = route("app", rule("app", retry={"codes": [503]}), hostnames=hostnames)
        live.become(gateway(), backend("app", server.port), site)
        assert post(live, "/", LARGE.encode()) == 200
    assert [len(each.body) for each in server.requests] == [len(LARGE)] * 2


def test_an_authorization_server_gets_the_start_of_a_body_larger_than_the_window(live):
    asked = {"maxRequestBytes": 200_000, "allowPartialMessage": True}
    checked = policy(authorization={"extensionRef": {"name": "auth"}, "withRequestBody": asked})
    with HttpServer("app") as server, GrpcAuthServer(lambda _: Reply()) as auth:
        site = backend("app", server.port), extension("auth", auth.port), route("app", ruled("app"))
        live.become(gateway(), checked, site)
        assert live.get(method="POST", body=LARGE.encode()).status == 200
        assert post(live, "/", LARGE.encode()) == 200


def test_a_message_larger_than_the_window_is_transcoded(live):
    with Library() as library:
        rest = policy(grpcPolicy=transcoding()), config_map(), route("rest", ruled("library"))
        live.become(gateway(), backend("library", library.port), rest)
        assert post(live, "/v1/books", json.dumps({"title": LARGE}).encode()) == 200


def flood(connection, stalled):
    """As an HTTP/2 backend whose answers to /endless fill every window. Sets `stalled` when all are full."""
    server, endless = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False)), []
    server.initiate_connection()
    waiting = []
    connection.settimeout(0.3)
    with connection, contextlib.suppress(ConnectionError):
        while True:
            try:
                if not (received := connection.recv(1 << 16)):
                    return
            except TimeoutError:
                stalled.set()
                continue
            for event in server.receive_data(received):
                if isinstance(event, h2.events.RequestReceived):
                    server.send_headers(event.stream_id, [(":status", "200")])
                    (endless if (b":path", b"/endless") in event.headers else waiting).append(event.stream_id)
                elif isinstance(event, h2.events.StreamReset):
                    return
            while waiting and server.outbound_flow_control_window >= FRAME:
                server.send_data(waiting.pop(), b"x" * FRAME, end_stream=True)
            for stream in endless:
                while size := min(server.local_flow_control_window(stream), FRAME):
                    server.send_data(stream, b"x" * size)
            connection.sendall(server.data_to_send())


def test_clients_that_stop_reading_hold_up_no_other_request_to_their_backend(live):
    client, stalled = h2.connection.H2Connection(), threading.Event()
    client.initiate_connection()
    head = {":method": "GET", ":scheme": "http", ":authority": "example.com"}

    def ask(path):
        stream = client.get_next_available_stream_id()
        client.send_headers(stream, [*head.items(), (":path", path)], end_stream=True)
        connection.sendall(client.data_to_send())
        return stream

    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(TIMEOUT)
        app = backend("app", server.getsockname()[1], appProtocol="kubernetes.io/h2c")
        live.become(gateway(), app, route("app", rule("app")))
        # One connection, so that one of Envoy's workers has them all. Only its streams' windows stay shut.
        with live.connect() as connection:
            client.increment_flow_control_window(1 << 30)
            for _ in range(80):
                ask("/endless")
            threading.Thread(target=flood, args=(server.accept()[0], stalled), daemon=True).start()
            connection.settimeout(0.1)
            while not stalled.is_set():
                with contextlib.suppress(TimeoutError):
                    client.receive_data(connection.recv(1 << 20))
            connection.settimeout(TIMEOUT)
            last = ask("/short")
            while not any(
                isinstance(event, h2.events.StreamEnded) and event.stream_id == last
                for event in client.receive_data(connection.recv(1 << 20))
            ):
                pass
