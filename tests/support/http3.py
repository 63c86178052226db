"""An HTTP/3 client, on aioquic."""

import contextlib
import socket
import ssl
import time

from aioquic.h3.connection import H3_ALPN, H3Connection
from aioquic.h3.events import DataReceived, HeadersReceived
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.connection import QuicConnection
from aioquic.quic.events import ConnectionTerminated

from tests.support.client import TIMEOUT, Answer


class Http3(contextlib.AbstractContextManager):
    """One connection. `request` raises ConnectionError if the server closes it, or is silent."""

    def __init__(self, live, server_name, port=443, patience=TIMEOUT):
        self._server_name, self._server = server_name, (live.address, port + live.offset)
        self._patience = patience
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.connect(self._server)
        options = {"alpn_protocols": H3_ALPN, "server_name": server_name, "verify_mode": ssl.CERT_NONE}
        self._quic = QuicConnection(configuration=QuicConfiguration(**options))
        self._quic.connect(self._server, time.monotonic())
        self._http = H3Connection(self._quic)

    def __exit__(self, *_):
        self._quic.close()
        with self._socket, contextlib.suppress(ConnectionError):
            self._send()

    def request(self, host=None, path="/", method="GET", headers=(), body=None):
        fields = {
            ":method": method,
            ":scheme": "https",
            ":authority": host or self._server_name,
            ":path": path,
        }
        encoded = [(name.encode(), value.encode()) for name, value in (fields | dict(headers)).items()]
        stream, received, content = self._quic.get_next_available_stream_id(), {}, b""
        self._http.send_headers(stream, encoded, end_stream=body is None)
        if body is not None:
            self._http.send_data(stream, body, end_stream=True)
        for event in self._events():
            if isinstance(event, HeadersReceived):
                received |= {name.decode(): value.decode() for name, value in event.headers}
            elif isinstance(event, DataReceived):
                content += event.data
            if event.stream_ended:
                return Answer(int(received.pop(":status")), received, content)
        raise ConnectionError("no answer over QUIC")

    def _events(self):
        deadline = time.monotonic() + self._patience
        while (now := time.monotonic()) < deadline:
            self._send()
            self._socket.settimeout(max(min(self._quic.get_timer(), deadline) - now, 0.001))
            try:
                self._quic.receive_datagram(self._socket.recv(65536), self._server, time.monotonic())
            except TimeoutError:
                self._quic.handle_timer(time.monotonic())
            while event := self._quic.next_event():
                if isinstance(event, ConnectionTerminated):
                    raise ConnectionError(event.reason_phrase)
                yield from self._http.handle_event(event)

    def _send(self):
        for datagram, _ in self._quic.datagrams_to_send(time.monotonic()):
            self._socket.send(datagram)
