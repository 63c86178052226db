"""State-of-the-world ADS for gRPC clients, on its own port. Clients are anonymous, so it has limits."""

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
from isoline.xds.sotw.session import SotwResponse, SotwSession

log = logging.getLogger(__name__)

MAX_NAMES = 2048
"""For each resource type on one stream."""
LONGEST_NAME = 300

_KINDS = {kind.value: kind for kind in KINDS}
_OPTIONS = dict(GRPC_OPTIONS) | {"grpc.max_receive_message_length": 1 << 20, "grpc.so_reuseport": 0}


class CannotListenError(Exception):
    pass


class _LimitError(Exception):
    pass


class _StreamClock:
    """Stops while the client's request waits for a compile, so that priming does not time out."""

    def __init__(self, compiling: asyncio.Lock) -> None:
        self._compiling, self._paused_seconds = compiling, 0.0
        self._stopped_at: float | None = None

    def now(self) -> float:
        return (self._stopped_at or time.monotonic()) - self._paused_seconds

    def seconds_until(self, deadline: float | None) -> float | None:
        return None if deadline is None or self._stopped_at else deadline - self.now()

    @contextlib.asynccontextmanager
    async def paused_for_compile(self) -> AsyncIterator[None]:
        self._stopped_at = stopped_at = time.monotonic()
        async with self._compiling:
            self._paused_seconds += time.monotonic() - stopped_at
            self._stopped_at = None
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
            await _run_stream(catalog, _StreamClock(lock), requests, context)
        except _LimitError as error:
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


async def _run_stream(
    catalog: Catalog, clock: _StreamClock, requests: AsyncIterator[Any], context: Context
) -> None:
    first = await anext(requests, None)
    if first is None:
        return None
    stated, wake = first.node.metadata.fields.get(NAMESPACE_METADATA), asyncio.Event()
    session = SotwSession(catalog, stated.string_value[:LONGEST_NAME] if stated else "", wake.set)
    reading = asyncio.create_task(_read(first, requests, session, clock, wake, context.peer()))
    reading.add_done_callback(lambda _: wake.set())
    try:
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(clock.seconds_until(session.next_deadline)):
                    await wake.wait()
            wake.clear()
            ended = reading.done()
            for response in session.flush(clock.now()):
                await context.write(_encode(response))
            if ended:
                return reading.result()
    finally:
        reading.cancel()
        session.close()


async def _read(
    message: Any,
    requests: AsyncIterator[Any],
    session: SotwSession,
    clock: _StreamClock,
    wake: asyncio.Event,
    peer: str,
) -> None:
    while message is not None:
        names = message.resource_names
        if len(names) > MAX_NAMES or any(len(name) > LONGEST_NAME for name in names):
            raise _LimitError(f"ask for at most {MAX_NAMES} names of at most {LONGEST_NAME} characters")
        if kind := _KINDS.get(message.type_url):
            error = message.error_detail.message[:1024] if message.HasField("error_detail") else None
            async with clock.paused_for_compile():
                nack = session.receive(kind, names, message.response_nonce, error, message.version_info)
            if nack:
                what = f"{kind.name.lower()} {nack.resource.name!r}"
                log.warning("The gRPC client at %s refused %s: %r", peer, what, nack.message)
            wake.set()
        message = await anext(requests, None)


def _encode(response: SotwResponse) -> bytes:
    version = hashlib.sha256("".join(each.version for each in response.resources).encode()).hexdigest()[:16]
    head = DiscoveryResponse(type_url=response.kind, nonce=response.nonce, version_info=version)
    return b"".join([head.SerializeToString(), *(each.wire for each in response.resources)])
