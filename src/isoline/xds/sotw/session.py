"""One gRPC client's state-of-the-world ADS stream, without I/O.

The order is the same as for Envoy: endpoints and clusters go out at once, and a route table waits until its
clusters are warm. But a gRPC client fetches only the clusters that its table names. So it first gets its
current table again, "primed" with a route to the new clusters that no call can match. Without that step
grpc-go fails the calls that choose a cluster just before its balancer exists.

Nothing is ever removed. A cluster that routes no longer use stays unchanged until the client unsubscribes.
"""

from collections import Counter
from collections.abc import Callable, Collection
from typing import NamedTuple

from isoline.render.output import Kind, Resource
from isoline.render.proxyless.catalog import KINDS, Catalog, Key
from isoline.render.proxyless.resources import primed
from isoline.xds.subscription import Nack, Subscription, is_warm

PRIMING_TIMEOUT = 5.0
"""Seconds. A client that has not fetched the new clusters by then gets its table all the same."""

_WHOLE_KINDS = (Kind.LISTENER, Kind.CLUSTER)
"""For these types, a client treats a resource that a response leaves out as deleted."""


class SotwResponse(NamedTuple):
    kind: Kind
    nonce: str
    resources: list[Resource]


class SotwSession:
    def __init__(self, catalog: Catalog, namespace: str, wake: Callable[[], None]) -> None:
        self._catalog, self._namespace, self._wake = catalog, namespace, wake
        self._subscriptions = {kind: Subscription(kind, Counter()) for kind in KINDS}
        for subscription in self._subscriptions.values():
            subscription.opened, subscription.wildcard = True, False
        self._unanswered: dict[Kind, list[str]] = {kind: [] for kind in KINDS}
        self._priming_until: dict[str, float] = {}
        self._routed: set[str] = set()
        """The clusters that the client's desired route tables name."""
        self._leaving: set[str] = set()
        """Clusters that those tables no longer name, but that the client still subscribes to."""
        self._inherited: set[str] = set()
        """Endpoints that the client has from an earlier stream, and that no table has named yet."""

    @property
    def next_deadline(self) -> float | None:
        return None if self._unanswered[Kind.TABLE] else min(self._priming_until.values(), default=None)

    def receive(
        self, kind: Kind, names: Collection[str], nonce: str = "", error: str | None = None, version: str = ""
    ) -> Nack | None:
        """`names` is the whole subscription. A NACK is returned once it is narrowed to one resource."""
        subscription, unanswered, nack = self._subscriptions[kind], self._unanswered[kind], None
        if kind is Kind.ENDPOINTS:
            resumed = version and not subscription.answered and not subscription.subscribed
            self._inherited = set(names) if resumed else self._inherited.intersection(names)
        # A client may answer only the last of several responses.
        while nonce in unanswered:
            answered = unanswered.pop(0)
            nack = subscription.answer(answered, error if answered == nonce else None)
        added, dropped = set(names) - subscription.subscribed, subscription.subscribed - set(names)
        subscription.subscribe(added)
        subscription.unsubscribe(dropped)
        if kind is Kind.TABLE:
            self._priming_until = {
                name: at for name, at in self._priming_until.items() if name not in dropped
            }
        if added or dropped:
            keys = ([self._key(kind, name) for name in each] for each in (added, dropped))
            self._catalog.resubscribe(self._changed, *keys)
        return nack

    def close(self) -> None:
        for kind in KINDS:
            self.receive(kind, ())

    def flush(self, now: float) -> list[SotwResponse]:
        tables = self._subscriptions[Kind.TABLE]
        wanted = filter(None, (self._wanted(Kind.TABLE, name) for name in tables.subscribed))
        routed = {cluster for table in wanted for cluster in table.clusters}
        leaving = (self._leaving | self._routed) & (self._subscriptions[Kind.CLUSTER].subscribed - routed)
        for kind in Kind.CLUSTER, Kind.ENDPOINTS:
            # Their changes are no longer held back.
            self._subscriptions[kind].stale |= self._leaving - leaving
        self._subscriptions[Kind.ENDPOINTS].stale |= self._inherited & routed
        self._routed, self._leaving, self._inherited = routed, leaving, self._inherited - routed
        tables.stale.update(self._priming_until)
        return [
            *self._send(Kind.CLUSTER, lambda name: self._unless_leaving(Kind.CLUSTER, name)),
            *self._send(Kind.ENDPOINTS, lambda name: self._unless_leaving(Kind.ENDPOINTS, name)),
            *self._send(Kind.TABLE, lambda name: self._next_table(name, now)),
            *self._send(Kind.LISTENER, lambda name: self._wanted(Kind.LISTENER, name)),
        ]

    def _send(self, kind: Kind, wanted: Callable[[str], Resource | None]) -> list[SotwResponse]:
        subscription = self._subscriptions[kind]
        if self._unanswered[kind] or not (due := subscription.due(wanted)):
            return []
        subscription.stale -= due.keys()
        responses = []
        for response in subscription.send(due):
            self._unanswered[kind].append(response.nonce)
            whole = kind in _WHOLE_KINDS
            resources = map(wanted, sorted(subscription.subscribed)) if whole else response.changes.values()
            responses.append(SotwResponse(kind, response.nonce, list(filter(None, resources))))
        return responses

    def _unless_leaving(self, kind: Kind, name: str) -> Resource | None:
        """Freeze a cluster that the client is leaving: the same edit may delete its Service."""
        if kind is Kind.ENDPOINTS and name in self._inherited:
            return None
        held = self._subscriptions[kind].held.get(name)
        return held if held and name in self._leaving else self._wanted(kind, name)

    def _next_table(self, name: str, now: float) -> Resource | None:
        wanted, held = self._wanted(Kind.TABLE, name), self._subscriptions[Kind.TABLE].held.get(name)
        deadline = self._priming_until.pop(name, now + PRIMING_TIMEOUT)
        if wanted is None or held is None or wanted == held or deadline <= now:
            return wanted
        new = [cluster for cluster in wanted.clusters if cluster not in held.clusters]
        if not new and all(map(self._is_warm, wanted.clusters)):
            return wanted
        self._priming_until[name] = deadline
        return primed(held, new) if new else held

    def _is_warm(self, name: str) -> bool:
        cluster = self._wanted(Kind.CLUSTER, name)  # None until some client asks for it.
        return cluster is not None and is_warm(cluster, self._subscriptions)

    def _changed(self, key: Key) -> None:
        self._subscriptions[key.kind].stale.add(key.name)
        self._wake()

    def _wanted(self, kind: Kind, name: str) -> Resource | None:
        return self._catalog.resources.get(self._key(kind, name))

    def _key(self, kind: Kind, name: str) -> Key:
        return Key(kind, name, self._namespace if kind is Kind.TABLE else "")
