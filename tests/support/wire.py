"""Sends the analysis' requests to a real Envoy, and puts its answers and the predictions in one form."""

import contextlib
import http.client
import os
from typing import NamedTuple

import h2.config
import h2.connection
import h2.events

from isoline.analyze.explain.explain import Explanation
from isoline.analyze.simulate.arrival import GENERATED, OWN_ADDRESS
from isoline.analyze.simulate.matching import is_grpc
from isoline.model.gateways import Stream
from isoline.model.policies.error_pages import ErrorPages
from isoline.model.upstreams import Protocol
from tests.support.client import Answer
from tests.support.http3 import Http3
from tests.support.random_sites import PAGE, echo_name

REQUESTS = int(os.environ.get("ISOLINE_TEST_REQUESTS", "3000"))
"""For each differential test."""

_GRPC_CODES = {
    "UNKNOWN": 2,
    "PERMISSION_DENIED": 7,
    "UNIMPLEMENTED": 12,
    "INTERNAL": 13,
    "UNAVAILABLE": 14,
    "UNAUTHENTICATED": 16,
}
_FRAMING = ("content-length", "transfer-encoding")
_HANDSHAKE = {"sec-websocket-key": "dGhlIHNhbXBsZSBub25jZQ==", "sec-websocket-version": "13"}


class Observed(NamedTuple):
    """All empty for a connection that fails."""

    status: int | str | None = None
    location: str | None = None
    backend: str | None = None
    path: str | None = None
    headers: dict | None = None
    page: bytes | None = None


class Wire(contextlib.AbstractContextManager):
    """Keeps a connection for each server name, so it must not outlive a configuration."""

    def __init__(self, live, http2=False):
        self._live, self._http2, self._connections = live, http2, {}

    def __exit__(self, *_):
        for connection in self._connections.values():
            connection.socket.close()

    def send(self, request):
        protocol = _Http2 if self._http2 and not request.values("upgrade") else _Http1
        key, connection = (request.port, request.server_name, protocol), None
        try:
            connection = self._connections.pop(key, None) or protocol(
                self._live.connect(request.port, tls=request.is_tls, sni=request.server_name or None)
            )
            answer, stays_open = connection.exchange(request)
            observed = _observed(request, answer)
            if stays_open and observed.status != 400:
                self._connections[key], connection = connection, None
            return observed
        except TimeoutError:
            raise
        except OSError:
            return Observed()
        finally:
            if connection:
                connection.socket.close()


class _Http1:
    def __init__(self, socket):
        self.socket = socket

    def exchange(self, request):
        handshake = _HANDSHAKE.items() if request.values("upgrade") == ["websocket"] else ()
        empty = () if request.values("content-length") else [("content-length", "0")]
        headers = [("host", request.authority), *request.headers, *handshake, *empty]
        lines = [f"{request.method} {request.target} HTTP/1.1", *map(": ".join, headers)]
        self.socket.sendall("\r\n".join([*lines, "", ""]).encode(errors="surrogateescape") + _body(request))
        with http.client.HTTPResponse(self.socket) as response:
            response.begin()
            body = b"" if response.status == 101 else response.read()
        received = {name.lower(): value for name, value in response.getheaders()}
        return Answer(response.status, received, body), not (response.will_close or handshake)


class _Http2:
    def __init__(self, socket):
        self.socket = socket
        self._h2 = h2.connection.H2Connection(h2.config.H2Configuration(header_encoding="latin-1"))
        self._h2.initiate_connection()

    def exchange(self, request):
        pseudo = {":method": request.method, ":scheme": request.scheme, ":authority": request.authority}
        headers = [*pseudo.items(), (":path", request.target), *request.headers]
        stream, sent = self._h2.get_next_available_stream_id(), _body(request)
        self._h2.send_headers(stream, headers, end_stream=not sent)
        if sent:
            self._h2.send_data(stream, sent, end_stream=True)
        received, body = {}, b""
        while True:
            self.socket.sendall(self._h2.data_to_send())
            if not (data := self.socket.recv(65536)):
                raise ConnectionResetError
            for event in self._h2.receive_data(data):
                match event:
                    case h2.events.ResponseReceived():
                        received = dict(event.headers)
                    case h2.events.DataReceived():
                        body += event.data
                        self._h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
                    case h2.events.StreamEnded():
                        return Answer(int(received[":status"]), received, body), True
                    case h2.events.StreamReset() | h2.events.ConnectionTerminated():
                        raise ConnectionResetError


def over_http3(live, request):
    with Http3(live, request.server_name) as connection:
        parts = request.authority, request.target, request.method, request.headers, _body(request) or None
        return _observed(request, connection.request(*parts))


def _body(request):
    return b"x" * int(next(iter(request.values("content-length")), 0))


def predictions(explanation):
    """One for each outcome that can happen."""
    return [_prediction(explanation, outcome) for outcome in explanation.outcomes if outcome.share]


def _prediction(explanation, outcome):
    request = explanation.request
    if outcome.status:
        code = _GRPC_CODES.get(Explanation(request=request, outcomes=(outcome,)).grpc_status)
        if code:
            return Observed(f"gRPC {code}", outcome.location)
        return Observed(outcome.status, outcome.location, page=_page(outcome))
    if not outcome.endpoints:
        return Observed()
    backend = echo_name(f"{outcome.upstream.service.namespace}/{outcome.upstream.service.name}")
    if isinstance(explanation.rule, Stream):
        return Observed(backend=backend)
    if is_grpc(request) and outcome.upstream.protocol is Protocol.HTTP2:
        return Observed(backend=backend)  # The echo then shows nothing of the request.
    sent = outcome.sent
    names = (name for name, _ in sent.headers if name not in _FRAMING)
    headers = {"host": sent.authority} | {name: ",".join(sent.values(name)) for name in names}
    return Observed(None, None, backend, sent.target, headers)


def _page(outcome):
    steps = (each.value for each in outcome.steps if each.name == ErrorPages.label)
    pages = (page for each in steps for page in each.pages)
    return next((each.source.text for each in pages if outcome.status in each.statuses), None)


def agrees(observed, predicted, request):
    if predicted.backend and request.values("upgrade") == ["websocket"]:
        return observed.status == 101 or observed.backend == predicted.backend
    if predicted.backend and predicted.path is None:
        return observed.backend == predicted.backend
    return observed == predicted


def _observed(request, answer):
    if answer.body.startswith(b'{\n  "service"'):
        seen = answer.seen
        return Observed(None, None, seen["service"], seen["path"], _steady(seen["headers"], request))
    if echo := answer.headers.get("echo-service"):
        return Observed(backend=echo.partition("/")[2].partition(":")[0])
    code = answer.headers.get("grpc-status")
    page = answer.body if answer.body.startswith(PAGE.encode()) else None
    return Observed(f"gRPC {code}" if code else answer.status, answer.headers.get("location"), page=page)


def _steady(headers, request):
    """With what differs each time as `explain` shows it."""
    headers = {name: value for name, value in headers.items() if name not in _FRAMING}
    generated = {"x-request-start"} | ({"x-request-id"} - {name for name, _ in request.headers})
    headers |= dict.fromkeys(generated & headers.keys(), GENERATED)
    moved = "x-original-forwarded-for"  # Under ingress-nginx's defaults.
    if hops := headers.get(name := moved if moved in headers else "x-forwarded-for"):
        headers[name] = ",".join([*hops.split(",")[:-1], OWN_ADDRESS])
    return headers
