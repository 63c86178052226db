"""The progress of one replica's Envoys, in a form that can be sent to the leader.

Each replica numbers the batches that it compiles. Each object has a span of those change numbers, and an
Envoy serves the object unless one of its pending changes blocks that span. Change numbers differ between
replicas, so spans are keyed by the object's fingerprint, which is the same on all of them.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec

from isoline.compile.objects import Objects
from isoline.identity import Ref
from isoline.model.reports import Report
from isoline.model.sidecars import ALL_SIDECARS, MESH
from isoline.status.readiness import fingerprint, ready_targets
from isoline.xds.delta.server import DiscoveryServer
from isoline.xds.progress import PendingChange, RefusalReport, condensed

Span = tuple[int, int]
"""The object's first change that some Envoy may still lack, and its last change."""

_NEGLIGIBLE_SECONDS = 0.0005
_REST_PER_WORK = 19
_LONGEST_REST = 0.2


class ProxyProgress(NamedTuple):
    """The state of one connected Envoy."""

    name: str
    address: str
    may_take_traffic: bool
    pending: tuple[PendingChange, ...]
    refusals: tuple[RefusalReport, ...]

    def pending_for(self, span: Span) -> PendingChange | None:
        return next((change for change in self.pending if change.blocks(*span)), None)


class ProgressUpdate(msgspec.Struct):
    """What has changed on a replica. A span of None means that the object is gone."""

    spans: dict[int, Span | None]
    proxies: list[tuple[Ref, tuple[ProxyProgress, ...]]]


class RemoteReplica:
    def __init__(self) -> None:
        self.spans: dict[int, Span] = {}
        self.by_gateway: dict[Ref, tuple[ProxyProgress, ...]] = {}

    def proxies(self, gateway: Ref) -> tuple[ProxyProgress, ...]:
        return self.by_gateway.get(gateway, ())

    def gateways(self) -> Iterable[Ref]:
        return self.by_gateway

    def apply(self, update: ProgressUpdate) -> None:
        for key, span in update.spans.items():
            if span is None:
                self.spans.pop(key, None)
            else:
                self.spans[key] = span
        for gateway, proxies in update.proxies:
            if proxies:
                self.by_gateway[gateway] = proxies
            else:
                self.by_gateway.pop(gateway, None)


class LocalReplica:
    def __init__(self, xds: DiscoveryServer, objects: Objects) -> None:
        self.spans: dict[int, Span] = {}
        self.fingerprints: dict[Ref, int] = {}
        self.on_change: Callable[[Ref], None] = lambda gateway: None
        self._xds, self._objects = xds, objects
        self._proxies: dict[Ref, tuple[ProxyProgress, ...]] = {}
        self._unsent: tuple[set[int], set[Ref], asyncio.Event] | None = None
        xds.on_progress = self._changed

    def proxies(self, gateway: Ref) -> tuple[ProxyProgress, ...]:
        if gateway not in self._proxies and (sessions := self._xds.sessions_of(gateway)):
            self._proxies[gateway] = tuple(
                ProxyProgress(
                    each.proxy,
                    each.address,
                    each.may_take_traffic,
                    condensed(each.pending_changes()),
                    tuple(each.refusals()),
                )
                for each in sessions
            )
        return self._proxies.get(gateway, ())

    def gateways(self) -> Iterable[Ref]:
        return self._xds.sessions()

    def count_lagging(self) -> int:
        return sum(bool(each.pending) for gateway in self._xds.sessions() for each in self.proxies(gateway))

    def count_refused(self) -> int:
        proxies = ((gateway, each) for gateway in self._xds.sessions() for each in self.proxies(gateway))
        return len({(gateway, refusal) for gateway, each in proxies for refusal in each.refusals})

    def published(self, updated: Iterable[Ref], reports: Mapping[Ref, Report | None]) -> None:
        """Call this right after the xDS server has got the same batch."""
        gateways = set(updated)
        if ALL_SIDECARS in gateways:
            gateways.update(sidecar_namespaces(self))
        for gateway in gateways:
            self._proxies.pop(gateway, None)
        now = (self._xds.change, self._xds.change)
        for ref, report in reports.items():
            gateways.update(self._refingerprint(ref, report, now))
        for gateway in gateways:
            self._announce(gateway)

    async def updates(self) -> AsyncGenerator[ProgressUpdate]:
        """The whole state first, then each change. Supports one reader at a time."""
        unsent = fingerprints, gateways, wake = set(self.spans), set(self._xds.sessions()), asyncio.Event()
        self._unsent = unsent
        wake.set()
        try:
            while await wake.wait():
                wake.clear()
                started = time.thread_time()
                update = ProgressUpdate(
                    {key: self.spans.get(key) for key in fingerprints},
                    [(gateway, self.proxies(gateway)) for gateway in gateways],
                )
                fingerprints.clear()
                gateways.clear()
                work_seconds = time.thread_time() - started
                yield update
                await rest_after(work_seconds)
        finally:
            if self._unsent is unsent:
                self._unsent = None

    def _refingerprint(self, ref: Ref, report: Report | None, now: Span) -> set[Ref]:
        """Returns the Gateways whose readiness this may affect."""
        targets, old = ready_targets(report), self.fingerprints.get(ref)
        resource = self._objects.find(ref) if targets else None
        new = None
        if resource and report:
            new = fingerprint(ref, resource.metadata.uid, report.generation, targets)
        if new == old:
            return set()
        gateways = {gateway for each in targets for gateway in each.gateways}
        if old is not None:
            del self.fingerprints[ref]
            earlier = self.spans.pop(old)
            if any(each.pending_for(earlier) for gateway in gateways for each in serving(self, gateway)):
                now = (earlier[0], now[1])
        if new is not None:
            self.fingerprints[ref], self.spans[new] = new, now
        if self._unsent:
            self._unsent[0].update(key for key in (old, new) if key is not None)
        return gateways

    def _changed(self, gateway: Ref) -> None:
        self._proxies.pop(gateway, None)
        self._announce(gateway)

    def _announce(self, gateway: Ref) -> None:
        self.on_change(gateway)
        if self._unsent:
            _, gateways, wake = self._unsent
            gateways.add(gateway)
            wake.set()


Replica = LocalReplica | RemoteReplica


def sidecar_namespaces(replica: Replica) -> list[Ref]:
    return [each for each in replica.gateways() if each.kind == MESH]


def serving(replica: Replica, gateway: Ref) -> Iterator[ProxyProgress]:
    """Sidecars connect by namespace, and all of them serve the producer routes."""
    for each in sidecar_namespaces(replica) if gateway == ALL_SIDECARS else (gateway,):
        yield from replica.proxies(each)


async def rest_after(work_seconds: float) -> None:
    """Sleep in proportion to the work, so that xDS streams get their turn. One small change never waits."""
    if work_seconds > _NEGLIGIBLE_SECONDS:
        await asyncio.sleep(min(work_seconds * _REST_PER_WORK, _LONGEST_REST))
