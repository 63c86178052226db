"""Echo servers for absent backends, and self-signed certificates for absent Secrets."""

import asyncio
import contextlib
import datetime
import functools
import resource
import socket
import ssl
import tempfile
from typing import Any, Self

from isoline.identity import Ref
from isoline.local.echo import DatagramEcho, Identity, Sniffer
from isoline.model.certificates.self_signed import self_signed
from isoline.model.gateways import KeyPair
from isoline.model.upstreams import Endpoint, Protocol

_LOOPBACK = "127.0.0.1"


class OfflineStandIns:
    """For the commands that send no traffic."""

    def __init__(self) -> None:
        self._key_pair = functools.cache(_self_signed)

    def key_pair(self, secret: Ref) -> KeyPair:
        return self._key_pair(secret)

    def endpoint(self, service: Ref, port: int, protocol: Protocol) -> Endpoint:
        return Endpoint(_LOOPBACK, port)


class LocalStandIns(OfflineStandIns):
    """Each port of each Service gets a socket of its own, which is how an echo knows its name."""

    def __init__(self) -> None:
        super().__init__()
        self._endpoints: dict[tuple[Ref, int, bool], Endpoint] = {}
        self._opening: list[asyncio.Task[Any]] = []
        self._open = contextlib.ExitStack()

    async def __aenter__(self) -> Self:
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self._tls = _server_context(_self_signed(Ref("Secret", "", "echo")))
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*self._opening)
        self._open.close()

    def endpoint(self, service: Ref, port: int, protocol: Protocol) -> Endpoint:
        key = (service, port, protocol is Protocol.UDP)
        if key not in self._endpoints:
            listening = socket.socket(type=socket.SOCK_DGRAM if key[2] else socket.SOCK_STREAM)
            listening.bind((_LOOPBACK, 0))
            if listening.type == socket.SOCK_STREAM:
                listening.listen()
            identity = Identity(service.name, service.namespace, port)
            self._opening.append(asyncio.create_task(self._serve(listening, identity)))
            self._endpoints[key] = Endpoint(_LOOPBACK, listening.getsockname()[1])
        return self._endpoints[key]

    async def _serve(self, listening: socket.socket, identity: Identity) -> None:
        loop = asyncio.get_running_loop()
        if listening.type == socket.SOCK_DGRAM:
            transport, _ = await loop.create_datagram_endpoint(lambda: DatagramEcho(identity), sock=listening)
            self._open.callback(transport.close)
        else:
            server = await loop.create_server(
                lambda: Sniffer(identity, self._tls), sock=listening, backlog=1024
            )
            self._open.callback(server.close)


def _self_signed(secret: Ref) -> KeyPair:
    now = datetime.datetime.now(datetime.UTC)
    start, end = now - datetime.timedelta(hours=1), now + datetime.timedelta(days=30)
    return self_signed(f"isoline stand-in for {secret.name}", start, end, "localhost")


def _server_context(pair: KeyPair) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile() as file:  # The standard library loads keys only from files.
        file.write(pair.chain + pair.key)
        file.flush()
        context.load_cert_chain(file.name)
    return context
