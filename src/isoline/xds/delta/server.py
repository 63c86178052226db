"""Delta ADS over gRPC."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, NamedTuple
from urllib.parse import unquote

import grpc
from envoy.service.discovery.v3.discovery_pb2 import DeltaDiscoveryRequest, DeltaDiscoveryResponse

from isoline.identity import Ref
from isoline.model.sidecars import MESH
from isoline.render.bootstrap.bootstrap import GATEWAY_METADATA, GATEWAY_METADATA_PREFIX
from isoline.render.output import Kind, Updates, embed
from isoline.render.routes.nacks import reason_in
from isoline.render.tls.reloads import salted
from isoline.xds.delta.session import Request, Session
from isoline.xds.progress import RefusalReport
from isoline.xds.sidecars import SidecarLayers
from isoline.xds.snapshot import Snapshot
from isoline.xds.subscription import Response

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[Any, bytes]


class Permit(NamedTuple):
    """A stream's permission to receive one Gateway's configuration. By default it never ends."""

    gateway: Ref
    is_valid: Callable[[], bool] = lambda: True
    """Checked before each response."""
    expiry: Callable[[], Awaitable[object]] = asyncio.Future
    """Returns when the proxy's credentials are no longer valid."""


Authenticate = Callable[[Context, str], Awaitable[Permit | None]]
"""Takes a stream and the Gateway, as `namespace/name`, that it claims to serve."""

ADS_SERVICE = "envoy.service.discovery.v3.AggregatedDiscoveryService"
GRPC_OPTIONS = (
    ("grpc.max_receive_message_length", 256 << 20),  # A proxy that reconnects lists all that it holds.
    # To size the window, gRPC would follow almost every ACK with a ping.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 1 << 20),
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.min_ping_interval_without_data_ms", 1_000),
    ("grpc.http2.max_pings_without_data", 0),
)
"""For the gRPC server that carries this service."""

_TYPE_URL = DeltaDiscoveryResponse.TYPE_URL_FIELD_NUMBER
_NONCE = DeltaDiscoveryResponse.NONCE_FIELD_NUMBER
_REMOVED = DeltaDiscoveryResponse.REMOVED_RESOURCES_FIELD_NUMBER
_KINDS = {kind.value: kind for kind in Kind}
_TURNS_TO_READ = 2
"""Of the event loop. Envoy's messages come in pairs, and reading both first saves a busy server a flush."""


class DiscoveryServer:
    def __init__(self, authenticate: Authenticate) -> None:
        self._authenticate = authenticate
        self._snapshots: dict[Ref, Snapshot] = {}
        self._sidecars = SidecarLayers()
        self._streams: dict[Ref, dict[Session, asyncio.Event]] = defaultdict(dict)
        self._permits: dict[Session, Permit] = {}
        self.change = 0
        """The number of the latest `publish`."""
        self._logged: dict[Session, set[RefusalReport]] = {}
        self.on_progress: Callable[[Ref], None] = lambda gateway: None
        """Called when an Envoy of that Gateway connects, disconnects or makes progress."""

    def add_to(self, server: grpc.aio.Server) -> None:
        handler: Any = grpc.stream_stream_rpc_method_handler(self._serve, DeltaDiscoveryRequest.FromString)
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(ADS_SERVICE, {"DeltaAggregatedResources": handler})]
        )

    def publish(self, updates: Updates) -> None:
        self.change += 1
        for gateway, update in self._sidecars.apply(updates, self._streams.keys()).items():
            self._snapshots.setdefault(gateway, Snapshot()).apply(update)
            streams = self._streams.get(gateway, {})
            for session, wake in streams.items():
                session.changed(update, self.change)
                wake.set()
            if not (update.exists or update.unaccepted or update.suspended or streams):
                del self._snapshots[gateway]

    def publish_new_clusters(self, updates: Updates) -> None:
        """Start on updates that `publish` will bring, or undo, later."""
        snapshots = ((gateway, self._snapshots[gateway]) for gateway in updates.keys() & self._streams.keys())
        early = {gateway: each.new_clusters(updates[gateway]) for gateway, each in snapshots if each.live}
        self.publish({gateway: update for gateway, update in early.items() if update.resources})

    def check_permits(self, gateway: Ref) -> None:
        """Disconnect the Envoys whose permit for this Gateway is no longer valid."""
        for session in self.sessions_of(gateway):
            self._check_permit(gateway, session)

    def sessions(self) -> dict[Ref, list[Session]]:
        """The connected proxies, by Gateway."""
        return {gateway: list(streams) for gateway, streams in self._streams.items()}

    def sessions_of(self, gateway: Ref) -> list[Session]:
        return list(self._streams.get(gateway, ()))

    async def _serve(self, requests: AsyncIterator[Any], context: Context) -> None:
        # Authenticate before reading the first message, which may be huge.
        headers = dict(tuple(context.invocation_metadata() or ()))
        claimed = next(
            (value for key, value in headers.items() if key.startswith(GATEWAY_METADATA_PREFIX)), ""
        )
        permit = await self._authenticate(context, str(claimed))
        if permit is None:
            await context.abort(grpc.StatusCode.PERMISSION_DENIED, "not a proxy of that Gateway")
        expiry = asyncio.ensure_future(permit.expiry())
        expiry.add_done_callback(lambda _: self.check_permits(permit.gateway))
        unexpired = permit._replace(is_valid=lambda: not expiry.done() and permit.is_valid())
        try:
            await self._run_stream(unexpired, requests, context, GATEWAY_METADATA not in headers)
            is_revoked = not unexpired.is_valid()
        finally:
            expiry.cancel()
        if is_revoked:
            # Envoy keeps its configuration, and connects again with the token that it has now.
            await context.abort(grpc.StatusCode.UNAVAILABLE, "this stream's token is no longer valid")

    async def _run_stream(
        self, permit: Permit, requests: AsyncIterator[Any], context: Context, is_of_other_release: bool
    ) -> None:
        first = await anext(requests, None)
        if first is None:
            return
        gateway = permit.gateway
        snapshot = self._snapshots.setdefault(gateway, Snapshot())
        if gateway.kind == MESH and not snapshot.live:
            snapshot.apply(self._sidecars.whole(gateway))
        node, address = first.node, _address_of(context.peer())
        session = Session(snapshot, node.id, address, is_of_other_release, node.locality.zone)
        wake = asyncio.Event()
        self._streams[gateway][session], self._permits[session] = wake, permit
        log.info("Envoy %s of %s connected", session.proxy, gateway)
        reading = asyncio.create_task(_read(first, requests, session, wake))
        reading.add_done_callback(lambda _: wake.set())
        try:
            while session in self._permits and not reading.done():
                await self._write(gateway, session, wake, context)
            if reading.done():
                reading.result()
        finally:
            reading.cancel()
            if session in self._permits:
                self._disconnect(gateway, session)

    def _check_permit(self, gateway: Ref, session: Session) -> bool:
        if session in self._permits and not self._permits[session].is_valid():
            self._disconnect(gateway, session)
        return session in self._permits

    async def _write(self, gateway: Ref, session: Session, wake: asyncio.Event, context: Context) -> None:
        loop, deadline = asyncio.get_running_loop(), session.next_deadline
        timer = None if deadline is None else loop.call_at(deadline, wake.set)
        try:
            await wake.wait()
        finally:
            if timer:
                timer.cancel()
        for _ in range(_TURNS_TO_READ if len(self._permits) > 1 else 0):
            await asyncio.sleep(0)
        wake.clear()
        responses = session.flush(loop.time())
        if responses:
            await asyncio.sleep(0)  # All streams flush, then all write: each runs faster from a warm cache.
        for response in responses:
            if self._check_permit(gateway, session):
                await context.write(_encode(response))
        if session in self._permits:
            self._log_refusals(gateway, session)
            self.on_progress(gateway)

    def _log_refusals(self, gateway: Ref, session: Session) -> None:
        refusals = set(session.refusals())
        for nack in refusals.difference(self._logged.get(session, ())):
            log.error("Envoy %s of %s refused %s", session.proxy, gateway, nack)
        self._logged[session] = refusals

    def _disconnect(self, gateway: Ref, session: Session) -> None:
        log.info("Envoy %s of %s disconnected", session.proxy, gateway)
        self._streams[gateway].pop(session).set()
        del self._permits[session]
        self._logged.pop(session, None)
        if not self._streams[gateway]:
            del self._streams[gateway]
            snapshot = self._snapshots[gateway]
            if gateway.kind == MESH or not (snapshot.suspended or snapshot.resources[Kind.LISTENER]):
                del self._snapshots[gateway]
        self.on_progress(gateway)


async def _read(first: Any, requests: AsyncIterator[Any], session: Session, wake: asyncio.Event) -> None:
    message = first
    while message is not None:
        if kind := _KINDS.get(message.type_url):
            request = Request(
                kind,
                subscribe=message.resource_names_subscribe,
                unsubscribe=message.resource_names_unsubscribe,
                versions=message.initial_resource_versions,
                nonce=message.response_nonce,
                error=reason_in(message.error_detail.message) if message.HasField("error_detail") else None,
            )
            session.receive(request)
            if not session.is_one_of_many(request):
                wake.set()
        message = await anext(requests, None)


def _address_of(peer: str) -> str:
    """gRPC spells a peer as `ipv4:192.0.2.1:1234` or `ipv6:%5B::1%5D:1234`."""
    return unquote(peer).partition(":")[2].rpartition(":")[0].strip("[]")


def _encode(response: Response) -> bytes:
    """A DeltaDiscoveryResponse."""
    fields = [embed(_TYPE_URL, response.kind.encode()), embed(_NONCE, response.nonce.encode())]
    is_secret = response.kind is Kind.SECRET
    for name, resource in response.changes.items():
        if resource is None:
            fields.append(embed(_REMOVED, name.encode()))
        else:
            fields.append(salted(resource).wire if is_secret else resource.wire)
    return b"".join(fields)
