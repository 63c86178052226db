"""Backends and authorization servers that do what a test tells them, and clients for gRPC and streams."""

import contextlib
import http.server
import itertools
import json
import secrets
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import grpc
from envoy.service.auth.v3.external_auth_pb2 import CheckRequest, CheckResponse

from tests.support.client import TIMEOUT


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes
    peer_certificate: bytes | None = None
    context: dict = field(default_factory=dict)
    text: str = ""
    """The last two are of an authorization check: its context, and a body that came as text."""


@dataclass
class Reply:
    status: int = 200
    headers: dict = field(default_factory=dict)
    body: bytes = b""


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        backend, secure = self.server, isinstance(self.connection, ssl.SSLSocket)
        request = Request(
            self.command,
            self.path,
            {name.lower(): ",".join(self.headers.get_all(name)) for name in self.headers},
            self.rfile.read(int(self.headers.get("content-length", 0))),
            self.connection.getpeercert(binary_form=True) if secure else None,
        )
        backend.requests.append(request)
        reply = backend.behaviour(request)
        if reply is None:
            self.close_connection = True
            return
        body = reply.body or json.dumps({"service": backend.name}).encode()
        self.send_response(reply.status)
        for name, value in {**reply.headers, "content-length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = answer  # noqa: N815

    def log_message(self, *_):
        pass


class HttpServer(http.server.ThreadingHTTPServer):
    """Records its `requests`. `behaviour` maps each to a Reply, or to None to hang up."""

    request_queue_size = 64

    def __init__(
        self, name, behaviour=lambda _: Reply(), certificate=None, clients=None, address="127.0.0.1"
    ):
        self.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        super().__init__((address, 0), _Handler)
        self.name, self.behaviour, self.port = name, behaviour, self.server_address[1]
        self.requests, self.server_names = [], []
        if certificate:
            context = certificate.load_into(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
            context.sni_callback = lambda _socket, name, _context: self.server_names.append(name)
            if clients:
                context.verify_mode = ssl.CERT_REQUIRED
                context.load_verify_locations(cadata=clients.pem)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_bind(self):
        http.server.socketserver.TCPServer.server_bind(self)  # Without a reverse lookup.

    def handle_error(self, *_):
        """Refused handshakes and abandoned requests are what some tests are about."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class GrpcServer:
    """On a free port of loopback."""

    def __init__(self, handlers, threads=2, certificate=None, address="127.0.0.1"):
        self._server = grpc.server(ThreadPoolExecutor(threads), handlers)
        if certificate:
            pair = certificate.key_pem.encode(), certificate.pem.encode()
            self.port = self._server.add_secure_port(f"{address}:0", grpc.ssl_server_credentials([pair]))
        else:
            self.port = self._server.add_insecure_port(f"{address}:0")
        self._server.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._server.stop(None).wait()


class GrpcAuthServer(GrpcServer):
    """Speaks Envoy's ext_authz protocol, with a `behaviour` as for HttpServer: only 200 allows."""

    def __init__(self, behaviour, certificate=None):
        self.behaviour, self.requests = behaviour, []
        check = grpc.unary_unary_rpc_method_handler(
            self._check, CheckRequest.FromString, CheckResponse.SerializeToString
        )
        handler = grpc.method_handlers_generic_handler(
            "envoy.service.auth.v3.Authorization", {"Check": check}
        )
        super().__init__([handler], certificate=certificate)

    def _check(self, message, context):
        seen = message.attributes.request.http
        request = Request(seen.method, seen.path, dict(seen.headers), seen.raw_body, text=seen.body)
        request.context = dict(message.attributes.context_extensions)
        self.requests.append(request)
        reply = self.behaviour(request)
        if reply is None:
            context.abort(grpc.StatusCode.INTERNAL, "broken")
        headers = [{"header": {"key": name, "value": value}} for name, value in reply.headers.items()]
        if reply.status == 200:
            return CheckResponse(status={"code": 0}, ok_response={"headers": headers})
        denial = {"status": {"code": reply.status}, "headers": headers}
        return CheckResponse(status={"code": 7}, denied_response=denial)


@contextlib.contextmanager
def refusing_port():
    """A loopback port that is taken, and on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def grpc_channel(live, host="example.com", port=80, credentials=None):
    options = [
        ("grpc.default_authority", host),
        ("grpc.enable_http_proxy", 0),
        ("grpc.use_local_subchannel_pool", 1),
    ]
    target = f"{live.address}:{port + live.offset}"
    return (
        grpc.secure_channel(target, credentials, options)
        if credentials
        else grpc.insecure_channel(target, options)
    )


def grpc_fate(channel, method, **metadata):
    """The name of the echo that answered, or else the name of the status."""
    try:
        _, call = channel.unary_unary(method).with_call(b"ping", TIMEOUT, tuple(metadata.items()))
    except grpc.RpcError as error:
        return error.code().name
    return _echo_name(dict(call.initial_metadata())["echo-service"])


def stream_fate(connection):
    """The name of the echo behind a fresh TCP or TLS connection or any UDP socket; None if it is closed."""
    try:
        connection.sendall(b"ping")
        return _echo_name(connection.recv(1024).decode()) or None
    except (ConnectionError, ssl.SSLEOFError):
        return None


def udp_flow(live, port):
    flow = socket.socket(type=socket.SOCK_DGRAM)
    flow.settimeout(TIMEOUT)
    flow.connect((live.address, port + live.offset))
    return flow


def _echo_name(greeting):
    return greeting.partition("/")[2].partition(":")[0]


def _unused_ports():
    """Below the range that the kernel hands out, so that no connection takes one before Envoy binds it."""
    ports = range(20_000, 32_000)
    for port in itertools.islice(itertools.cycle(ports), secrets.randbelow(len(ports)), None):
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        yield port


_PORTS = _unused_ports()


def free_ports(*numbers):
    """A different one for each of these."""
    return {number: next(_PORTS) for number in numbers}
