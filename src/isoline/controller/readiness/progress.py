"""How far the proxies of one replica are, in a form that can be sent to the leader.

Each replica numbers the batches that it compiles. An object has a span of those numbers, and a proxy
serves the object unless one of its lags holds back that span. The numbers mean nothing to another
replica, so spans are filed under the objects' stamps, which all replicas work out alike.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from typing import NamedTuple, Protocol

import msgspec

from isoline.compile.objects import Objects
from isoline.identity import Ref
from isoline.model.reports import Report
from isoline.status.readiness import stamp, subjects_of
from isoline.xds.delta.server import DiscoveryServer
from isoline.xds.progress import Lag, Refused, condensed

Span = tuple[int, int]
"""From the object's first change that some proxy may lack, to its last."""

_NEGLIGIBLE_SECONDS = 0.001
_REST_PER_WORK = 4
_LONGEST_REST = 0.2


class Standing(NamedTuple):
    """Of one connected proxy."""

    name: str
    address: str
    may_take_traffic: bool
    lags: tuple[Lag, ...]
    refusals: tuple[Refused, ...]

    def lag_on(self, span: Span) -> Lag | None:
        return next((lag for lag in self.lags if lag.holds_back(*span)), None)


class News(msgspec.Struct):
    """What has changed on a replica. A span of None is gone."""

    spans: dict[int, Span | None]
    proxies: list[tuple[Ref, tuple[Standing, ...]]]


class Replica(Protocol):
    spans: dict[int, Span]

    def proxies(self, gateway: Ref) -> tuple[Standing, ...]: ...


class RemoteReplica:
    def __init__(self) -> None:
        self.spans: dict[int, Span] = {}
        self.by_gateway: dict[Ref, tuple[Standing, ...]] = {}

    def proxies(self, gateway: Ref) -> tuple[Standing, ...]:
        return self.by_gateway.get(gateway, ())

    def hear(self, news: News) -> None:
        for key, span in news.spans.items():
            if span is None:
                self.spans.pop(key, None)
            else:
                self.spans[key] = span
        for gateway, proxies in news.proxies:
            if proxies:
                self.by_gateway[gateway] = proxies
            else:
                self.by_gateway.pop(gateway, None)


class LocalReplica:
    def __init__(self, xds: DiscoveryServer, objects: Objects) -> None:
        self.spans: dict[int, Span] = {}
        self.stamps: dict[Ref, int] = {}
        self.on_change: Callable[[Ref], None] = lambda gateway: None
        self._xds, self._objects = xds, objects
        self._proxies: dict[Ref, tuple[Standing, ...]] = {}
        self._untold: tuple[set[int], set[Ref], asyncio.Event] | None = None
        xds.on_progress = self._moved

    def proxies(self, gateway: Ref) -> tuple[Standing, ...]:
        if gateway not in self._proxies and (sessions := self._xds.sessions_of(gateway)):
            self._proxies[gateway] = tuple(
                Standing(
                    each.proxy,
                    each.address,
                    each.may_take_traffic,
                    condensed(each.lagging()),
                    tuple(each.refusals()),
                )
                for each in sessions
            )
        return self._proxies.get(gateway, ())

    def count_lagging(self) -> int:
        return sum(bool(each.lags) for gateway in self._xds.sessions() for each in self.proxies(gateway))

    def count_refused(self) -> int:
        proxies = ((gateway, each) for gateway in self._xds.sessions() for each in self.proxies(gateway))
        return len({(gateway, refused) for gateway, each in proxies for refused in each.refusals})

    def published(self, updated: Iterable[Ref], reports: Mapping[Ref, Report | None]) -> None:
        """Call this right after the xDS server has got the same batch."""
        gateways = set(updated)
        for gateway in gateways:
            self._proxies.pop(gateway, None)
        now = (self._xds.change, self._xds.change)
        for ref, report in reports.items():
            gateways.update(self._restamp(ref, report, now))
        for gateway in gateways:
            self._announce(gateway)

    async def news(self) -> AsyncGenerator[News]:
        """Everything at first, then what changes. For one reader at a time."""
        untold = stamps, gateways, wake = set(self.spans), set(self._xds.sessions()), asyncio.Event()
        self._untold = untold
        wake.set()
        try:
            while await wake.wait():
                wake.clear()
                started = time.thread_time()
                news = News(
                    {key: self.spans.get(key) for key in stamps},
                    [(gateway, self.proxies(gateway)) for gateway in gateways],
                )
                stamps.clear()
                gateways.clear()
                work_seconds = time.thread_time() - started
                yield news
                await rest_after(work_seconds)
        finally:
            if self._untold is untold:
                self._untold = None

    def _restamp(self, ref: Ref, report: Report | None, now: Span) -> set[Ref]:
        """Returns the Gateways that this is news for."""
        subjects, old = subjects_of(report), self.stamps.get(ref)
        resource = self._objects.find(ref) if subjects else None
        new = stamp(ref, resource.metadata.uid, report.generation, subjects) if resource and report else None
        if new == old:
            return set()
        gateways = {gateway for each in subjects for gateway in each.gateways}
        if old is not None:
            del self.stamps[ref]
            earlier = self.spans.pop(old)
            if any(each.lag_on(earlier) for gateway in gateways for each in self.proxies(gateway)):
                now = (earlier[0], now[1])
        if new is not None:
            self.stamps[ref], self.spans[new] = new, now
        if self._untold:
            self._untold[0].update(key for key in (old, new) if key is not None)
        return gateways

    def _moved(self, gateway: Ref) -> None:
        self._proxies.pop(gateway, None)
        self._announce(gateway)

    def _announce(self, gateway: Ref) -> None:
        self.on_change(gateway)
        if self._untold:
            _, gateways, wake = self._untold
            gateways.add(gateway)
            wake.set()


async def rest_after(work_seconds: float) -> None:
    """Keeps readiness from crowding out the xDS streams. A lone change is too little work to cause a wait."""
    if work_seconds > _NEGLIGIBLE_SECONDS:
        await asyncio.sleep(min(work_seconds * _REST_PER_WORK, _LONGEST_REST))
