"""One gRPC stream on a TLS connection of its own, with as little HTTP/2 as a client needs.

A hundred of grpcio's clients in one process take more CPU than the server that they are meant to measure.
"""

import socket
import ssl
import struct

import hpack

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _GOAWAY, _WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
_ACK, _END_STREAM, _END_HEADERS = 1, 1, 4
_INITIAL_WINDOW_SIZE = 4
_FIRST_WINDOW, _LARGEST_WINDOW, _LARGEST_FRAME = 65_535, 2**31 - 1, 16_384
_CONNECTION, _STREAM = 0, 1
_HEAD = struct.Struct(">IBI")


def _frame(kind, flags, stream, payload=b""):
    return _HEAD.pack(len(payload) << 8 | kind, flags, stream) + payload


class GrpcStream:
    """It can receive 2 GB in all."""

    def __init__(self, address, server_name, authority_pem, method, metadata):
        tls = ssl.create_default_context(cadata=authority_pem)
        tls.set_alpn_protocols(["h2"])
        plain = socket.create_connection(address)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = tls.wrap_socket(plain, server_hostname=server_name)
        headers = [(":method", "POST"), (":scheme", "https"), (":path", method), (":authority", server_name)]
        headers += [("content-type", "application/grpc"), ("te", "trailers"), *metadata]
        self.socket.sendall(
            _PREFACE
            + _frame(_SETTINGS, 0, _CONNECTION, struct.pack(">HI", _INITIAL_WINDOW_SIZE, _LARGEST_WINDOW))
            + _frame(_WINDOW_UPDATE, 0, _CONNECTION, (_LARGEST_WINDOW - _FIRST_WINDOW).to_bytes(4))
            + _frame(_HEADERS, _END_HEADERS, _STREAM, hpack.Encoder().encode(headers))
        )
        self.socket.setblocking(False)
        self._frames, self._messages, self._unsent, self._replies = (bytearray() for _ in range(4))
        self._windows, self._initial_window = [_FIRST_WINDOW, _FIRST_WINDOW], _FIRST_WINDOW

    def read(self):
        """The messages that have arrived. Call it when the socket is readable, and then call `write`."""
        try:
            chunk = self.socket.recv(_LARGEST_FRAME)  # No TLS record is larger, so none is left half read.
        except ssl.SSLWantReadError:
            return []
        if not chunk:
            raise ConnectionError("the server closed the connection")
        frames = self._frames
        frames += chunk
        while len(frames) >= _HEAD.size:
            size_and_kind, flags, stream = _HEAD.unpack_from(frames)
            if len(frames) < (end := _HEAD.size + (size_and_kind >> 8)):
                break
            self._take(size_and_kind & 0xFF, flags, stream, frames[_HEAD.size : end])
            del frames[:end]
        messages, whole = self._messages, []
        while len(messages) >= (end := 5 + int.from_bytes(messages[1:5])):
            whole.append(bytes(messages[5:end]))
            del messages[:end]
        return whole

    def write(self, messages):
        for message in messages:
            self._unsent += len(message).to_bytes(5) + message
        output, self._replies = self._replies, bytearray()
        while (size := min(len(self._unsent), _LARGEST_FRAME, *self._windows)) > 0:
            output += _frame(_DATA, 0, _STREAM, self._unsent[:size])
            del self._unsent[:size]
            self._windows = [window - size for window in self._windows]
        if len(output) > _LARGEST_FRAME:  # It may not fit in the socket's buffer.
            self.socket.setblocking(True)
            self.socket.sendall(output)
            self.socket.setblocking(False)
        elif output:
            self.socket.sendall(output)

    def _take(self, kind, flags, stream, payload):
        if kind == _DATA:
            self._messages += payload
        elif kind == _WINDOW_UPDATE:
            self._windows[stream] += int.from_bytes(payload)
        elif kind == _PING and not flags & _ACK:
            self._replies += _frame(_PING, _ACK, _CONNECTION, payload)
        elif kind == _SETTINGS and not flags & _ACK:
            window = dict(struct.iter_unpack(">HI", payload)).get(_INITIAL_WINDOW_SIZE, self._initial_window)
            self._windows[_STREAM] += window - self._initial_window
            self._initial_window = window
            self._replies += _frame(_SETTINGS, _ACK, _CONNECTION)
        elif kind in (_RESET, _GOAWAY) or (kind == _HEADERS and flags & _END_STREAM):
            raise ConnectionError("the server ended the stream")
