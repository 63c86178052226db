"""Servers that say who they are and show what they were sent, in whatever protocol arrives."""

import asyncio
import contextlib
import json
import re
import socket
import ssl
from collections.abc import Iterable
from typing import Any, NamedTuple, cast

import h2.config
import h2.connection
import h2.events
import h2.exceptions
from aiohttp import WSMsgType, web

_TLS_HANDSHAKE = b"\x16\x03"
_HTTP2_PREFACE = b"PRI * HTTP/2.0"
_REQUEST_LINE = re.compile(rb"[A-Z]+ \S+ HTTP/1\.")
_BODY_SHOWN = 4096


class Identity(NamedTuple):
    service: str
    namespace: str
    port: int

    def __str__(self) -> str:
        return f"{self.namespace}/{self.service}:{self.port}"

    def describe(self, method: str, path: str, headers: Iterable[tuple[str, str]], body: bytes) -> bytes:
        joined: dict[str, list[str]] = {}
        for name, value in headers:
            joined.setdefault(name.lower(), []).append(value)
        shown = {name: ",".join(values) for name, values in joined.items()}
        request = {"method": method, "path": path, "headers": shown, "body": body.decode(errors="replace")}
        return json.dumps(self._asdict() | request, indent=2).encode() + b"\n"


class DatagramEcho(asyncio.DatagramProtocol):
    def __init__(self, identity: Identity) -> None:
        self._identity = identity

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.DatagramTransport, transport)

    def datagram_received(self, data: bytes, addr: Any) -> None:
        self._transport.sendto(f"{self._identity} ".encode() + data, addr)


class Sniffer(asyncio.Protocol):
    """Hands a connection to the echo that suits its first bytes, after TLS if they begin a handshake."""

    def __init__(self, identity: Identity, tls: ssl.SSLContext | None) -> None:
        self._identity, self._tls = identity, tls

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if self._tls:
            self._transport.pause_reading()  # A handshake must stay unread for the TLS layer.
            self._peeking = asyncio.create_task(self._unwrap(self._tls))

    def data_received(self, data: bytes) -> None:
        echo: asyncio.Protocol
        if data.startswith(_HTTP2_PREFACE):
            echo = _Http2Echo(self._identity)
        elif _REQUEST_LINE.match(data):
            echo = web.Server(self._answer, access_log=None)()
        else:
            echo = _StreamEcho(self._identity)
        self._transport.set_protocol(echo)
        echo.connection_made(self._transport)
        echo.data_received(data)

    async def _unwrap(self, tls: ssl.SSLContext) -> None:
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        connection: socket.socket = self._transport.get_extra_info("socket").dup()
        self._transport.abort()  # The copy keeps the connection open.
        loop.add_reader(connection, readable.set)
        try:
            await readable.wait()
            loop.remove_reader(connection)
            secure = connection.recv(len(_TLS_HANDSHAKE), socket.MSG_PEEK) == _TLS_HANDSHAKE
            await loop.connect_accepted_socket(
                lambda: Sniffer(self._identity, None), connection, ssl=tls if secure else None
            )
        except OSError:
            connection.close()

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.headers.get("upgrade", "").lower() == "websocket":
            return await self._websocket(request)
        body = b""
        async for chunk in request.content.iter_any():
            body = (body + chunk)[:_BODY_SHOWN]
        description = self._identity.describe(request.method, request.raw_path, request.headers.items(), body)
        return web.Response(body=description, content_type="application/json")

    async def _websocket(self, request: web.BaseRequest) -> web.StreamResponse:
        stream = web.WebSocketResponse()
        await stream.prepare(request)
        async for message in stream:
            if message.type is WSMsgType.TEXT:
                await stream.send_str(f"{self._identity} {message.data}")
            elif message.type is WSMsgType.BINARY:
                await stream.send_bytes(message.data)
        return stream


class _StreamEcho(asyncio.Protocol):
    def __init__(self, identity: Identity) -> None:
        self._greeting = f"{identity} ".encode()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._transport.write(self._greeting + data)
        self._greeting = b""


class _Exchange:
    def __init__(self, headers: list[tuple[str, str]]) -> None:
        self.headers = headers
        self.grpc = dict(headers).get("content-type", "").startswith("application/grpc")
        self.body = b""
        self.unsent = b""
        self.ended = False


class _Http2Echo(asyncio.Protocol):
    """gRPC calls get their own messages back, with the Service's name in the response's metadata."""

    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        self._h2 = h2.connection.H2Connection(
            h2.config.H2Configuration(client_side=False, header_encoding="latin-1")
        )
        self._exchanges: dict[int, _Exchange] = {}

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._h2.initiate_connection()

    def data_received(self, data: bytes) -> None:
        try:
            events = self._h2.receive_data(data)
        except h2.exceptions.ProtocolError:
            self._transport.close()
            return
        for event in events:
            with contextlib.suppress(h2.exceptions.StreamClosedError):
                self._handle(event)
        for stream, exchange in list(self._exchanges.items()):
            self._send(stream, exchange)
        self._transport.write(self._h2.data_to_send())

    def _handle(self, event: h2.events.Event) -> None:
        match event:
            case h2.events.RequestReceived():
                exchange = self._exchanges[event.stream_id] = _Exchange(
                    cast(list[tuple[str, str]], event.headers)
                )
                content_type = "application/grpc" if exchange.grpc else "application/json"
                headers = {
                    ":status": "200",
                    "content-type": content_type,
                    "echo-service": str(self._identity),
                }
                self._h2.send_headers(event.stream_id, headers.items())
            case h2.events.DataReceived():
                exchange = self._exchanges[event.stream_id]
                exchange.body = (exchange.body + event.data)[:_BODY_SHOWN]
                exchange.unsent += event.data if exchange.grpc else b""
                self._h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            case h2.events.StreamEnded():
                exchange = self._exchanges[event.stream_id]
                exchange.ended = True
                if not exchange.grpc:
                    exchange.unsent = self._describe(exchange)
            case h2.events.StreamReset():
                self._exchanges.pop(event.stream_id, None)

    def _describe(self, exchange: _Exchange) -> bytes:
        pseudo = dict(exchange.headers)
        headers = [("host", pseudo[":authority"]), *(each for each in exchange.headers if each[0][0] != ":")]
        is_head = pseudo[":method"] == "HEAD"
        if is_head:
            return b""
        return self._identity.describe(pseudo[":method"], pseudo[":path"], headers, exchange.body)

    def _send(self, stream: int, exchange: _Exchange) -> None:
        while exchange.unsent:
            room = min(self._h2.local_flow_control_window(stream), self._h2.max_outbound_frame_size)
            if room <= 0:
                return
            self._h2.send_data(stream, exchange.unsent[:room])
            exchange.unsent = exchange.unsent[room:]
        if exchange.ended:
            del self._exchanges[stream]
            if exchange.grpc:
                self._h2.send_headers(stream, [("grpc-status", "0")], end_stream=True)
            else:
                self._h2.end_stream(stream)
