"""The stream on which each follower reports the progress of its Envoys to the leader.

It shares the xDS port and certificate. A replica authenticates with a token that is derived from the
certificate authority's Secret.
"""

import asyncio
import hmac
import logging
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, suppress
from typing import Any

import grpc
import msgspec

from isoline.controller.envoys.credentials import ServerCertificate, bearer_token
from isoline.controller.readiness.progress import LocalReplica, ProgressUpdate, RemoteReplica
from isoline.identity import Ref
from isoline.trust.authority import SERVER_NAME
from isoline.xds.delta.server import Context

log = logging.getLogger(__name__)

_SERVICE, _METHOD = "isoline.v1.Replicas", "Report"
_RETRY_SECONDS = 0.5
_FAILURES_TO_WARN = 60
"""A leader that was killed keeps its Lease for a while, which is no cause for a warning."""
_CHANNEL_OPTIONS = (
    ("grpc.ssl_target_name_override", SERVER_NAME),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
)
_UPDATE = msgspec.msgpack.Decoder(ProgressUpdate)


async def identity_of(address: str, port: int) -> str:
    """A replica's name in the Lease, which also says where the others reach it.

    It is unique among running replicas, and stable across restarts, so a restarted leader keeps its Lease.
    """
    host = socket.gethostname()
    if address in ("", "0.0.0.0", "::"):
        try:  # The kubelet puts a pod's address in its hosts file.
            address = str((await asyncio.get_running_loop().getaddrinfo(host, None))[0][4][0])
        except OSError:
            address = host
    return f"{host}_[{address}]:{port}" if ":" in address else f"{host}_{address}:{port}"


def address_in(identity: str) -> str:
    return identity.rpartition("_")[2]


class Followers:
    """The leader's end."""

    def __init__(self, certificate: ServerCertificate) -> None:
        self.replicas: list[RemoteReplica] = []
        self.on_change: Callable[[Ref], None] = lambda gateway: None
        self._certificate = certificate

    def add_to(self, server: grpc.aio.Server) -> None:
        handler: Any = grpc.stream_stream_rpc_method_handler(self._listen)
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(_SERVICE, {_METHOD: handler})])

    async def authenticate(self, context: Context) -> None:
        """Abort the call unless it comes from another replica."""
        shown = bearer_token(context).encode()
        if not any(hmac.compare_digest(shown, each.encode()) for each in self._certificate.replica_tokens()):
            await context.abort(grpc.StatusCode.PERMISSION_DENIED, "not a replica of this controller")

    async def _listen(self, messages: AsyncIterator[bytes], context: Context) -> None:
        await self.authenticate(context)
        self.replicas.append(replica := RemoteReplica())
        try:
            await context.write(b"")  # Confirms the connection to the follower.
            async for message in messages:
                replica.apply(update := _UPDATE.decode(message))
                for gateway, _ in update.proxies:
                    self.on_change(gateway)
        except msgspec.DecodeError as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"the report cannot be read: {error}")
        finally:
            self.replicas.remove(replica)
            for gateway in replica.by_gateway:
                self.on_change(gateway)


class LeaderLink:
    """A follower's end."""

    def __init__(self, local: LocalReplica, certificate: ServerCertificate) -> None:
        self._local, self._certificate = local, certificate
        self.address = ""
        self._leader_changed = asyncio.Event()
        self._failures = 0

    def follow(self, leader: str) -> None:
        """`leader` is a host and a port, or empty while no other replica leads."""
        if leader != self.address:
            self.address = leader
            self._leader_changed.set()

    def channel_to(self, leader: str) -> grpc.aio.Channel:
        credentials = grpc.ssl_channel_credentials(self._certificate.trust_bundle().encode())
        return grpc.aio.secure_channel(leader, credentials, _CHANNEL_OPTIONS)

    def auth_metadata(self) -> tuple[tuple[str, str]]:
        """The gRPC metadata that authenticates this replica."""
        return (("authorization", f"Bearer {self._certificate.replica_tokens()[0]}"),)

    async def run(self) -> None:
        while True:
            self._leader_changed.clear()
            async with asyncio.TaskGroup() as tasks:
                reporting = tasks.create_task(self._report_for_ever(self.address))
                await self._leader_changed.wait()
                reporting.cancel()

    async def _report_for_ever(self, leader: str) -> None:
        self._failures = 0
        while leader:
            cause = await self._report(leader)
            self._failures += 1
            if self._failures == _FAILURES_TO_WARN:
                log.warning(
                    "Cannot report to the leader at %s, so this replica's proxies hold back readiness. "
                    "Check any NetworkPolicy: %s",
                    leader,
                    cause,
                )
            await asyncio.sleep(_RETRY_SECONDS)

    async def _report(self, leader: str) -> str:
        """Returns why the stream ended."""
        async with self.channel_to(leader) as channel:
            call: Any = channel.stream_stream(f"/{_SERVICE}/{_METHOD}")(metadata=self.auth_metadata())
            async with asyncio.TaskGroup() as tasks:
                sending = tasks.create_task(self._send(call))
                await call.code()
                sending.cancel()
            return str(await call.details())

    async def _send(self, call: Any) -> None:
        # However the call ends, its status says why.
        with suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
            await call.read()
            if self._failures >= _FAILURES_TO_WARN:
                log.info("The leader hears this replica again.")
            self._failures = 0
            async with aclosing(self._local.updates()) as stream:
                async for update in stream:
                    await call.write(msgspec.msgpack.encode(update))
