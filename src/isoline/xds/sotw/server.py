"""State-of-the-world ADS for gRPC clients, on a port of its own. Callers prove nothing, so it has limits."""

import asyncio
import contextlib
import hashlib
import logging
import time
from collections.abc import AsyncIterator
from typing import Any

import grpc
from envoy.service.discovery.v3.discovery_pb2 import DiscoveryRequest, DiscoveryResponse

from isoline.render.proxyless.bootstrap import NAMESPACE_METADATA
from isoline.render.proxyless.catalog import KINDS, Catalog
from isoline.xds.delta.server import ADS_SERVICE, GRPC_OPTIONS, Context
from isoline.xds.sotw.session import SotwSession, State

log = logging.getLogger(__name__)

MOST_NAMES = 2048
"""Of one kind, on one stream."""
LONGEST_NAME = 300

_KINDS = {kind.value: kind for kind in KINDS}
_OPTIONS = dict(GRPC_OPTIONS) | {"grpc.max_receive_message_length": 1 << 20, "grpc.so_reuseport": 0}


class CannotListenError(Exception):
    pass


class _TooMuchError(Exception):
    pass


class _Patience:
    """One stream's clock. It stands still while the client's message waits for the compiler."""

    def __init__(self, compiling: asyncio.Lock) -> None:
        self._compiling, self._lost = compiling, 0.0
        self._stopped_at: float | None = None

    def now(self) -> float:
        return (self._stopped_at or time.monotonic()) - self._lost

    def seconds_until(self, deadline: float | None) -> float | None:
        return None if deadline is None or self._stopped_at else deadline - self.now()

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        self._stopped_at = stopped_at = time.monotonic()
        async with self._compiling:
            self._lost, self._stopped_at = self._lost + time.monotonic() - stopped_at, None
            yield


@contextlib.asynccontextmanager
async def serve_clients(
    catalog: Catalog, address: str, port: int, compiling: asyncio.Lock | None = None
) -> AsyncIterator[int]:
    """Yields the port. Enter it only after the first compile, or clients would lose their endpoints.

    A compile that pauses must hold `compiling`, or a client would be told that what it asks for is absent.
    """
    lock = compiling or asyncio.Lock()

    async def serve(requests: AsyncIterator[Any], context: Context) -> None:
        try:
            await _converse(catalog, _Patience(lock), requests, context)
        except _TooMuchError as error:
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, str(error))

    handler: Any = grpc.stream_stream_rpc_method_handler(serve, DiscoveryRequest.FromString)
    handlers = grpc.method_handlers_generic_handler(ADS_SERVICE, {"StreamAggregatedResources": handler})
    server = grpc.aio.server(handlers=[handlers], options=list(_OPTIONS.items()))
    target = f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
    try:
        bound = server.add_insecure_port(target)
    except RuntimeError:
        raise CannotListenError(f"cannot listen for gRPC clients on {target}. Set proxyless.port") from None
    await server.start()
    try:
        yield bound
    finally:
        await server.stop(grace=None)  # Clients keep what they have, and dial again.


async def _converse(
    catalog: Catalog, patience: _Patience, requests: AsyncIterator[Any], context: Context
) -> None:
    first = await anext(requests, None)
    if first is None:
        return None
    stated, wake = first.node.metadata.fields.get(NAMESPACE_METADATA), asyncio.Event()
    session = SotwSession(catalog, stated.string_value[:LONGEST_NAME] if stated else "", wake.set)
    reading = asyncio.create_task(_read(first, requests, session, patience, wake, context.peer()))
    reading.add_done_callback(lambda _: wake.set())
    try:
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(patience.seconds_until(session.next_deadline)):
                    await wake.wait()
            wake.clear()
            ended = reading.done()
            for state in session.flush(patience.now()):
                await context.write(_encode(state))
            if ended:
                return reading.result()
    finally:
        reading.cancel()
        session.close()


async def _read(
    message: Any,
    requests: AsyncIterator[Any],
    session: SotwSession,
    patience: _Patience,
    wake: asyncio.Event,
    peer: str,
) -> None:
    while message is not None:
        names = message.resource_names
        if len(names) > MOST_NAMES or any(len(name) > LONGEST_NAME for name in names):
            raise _TooMuchError(f"ask for at most {MOST_NAMES} names of at most {LONGEST_NAME} characters")
        if kind := _KINDS.get(message.type_url):
            error = message.error_detail.message[:1024] if message.HasField("error_detail") else None
            async with patience.turn():
                refusal = session.receive(kind, names, message.response_nonce, error, message.version_info)
            if refusal:
                what = f"{kind.name.lower()} {refusal.resource.name!r}"
                log.warning("The gRPC client at %s refused %s: %r", peer, what, refusal.message)
            wake.set()
        message = await anext(requests, None)


def _encode(state: State) -> bytes:
    version = hashlib.sha256("".join(each.version for each in state.resources).encode()).hexdigest()[:16]
    head = DiscoveryResponse(type_url=state.kind, nonce=state.nonce, version_info=version)
    return b"".join([head.SerializeToString(), *(each.wire for each in state.resources)])
