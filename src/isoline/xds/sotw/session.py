"""One gRPC client's state-of-the-world ADS stream, without I/O.

The order is the delta server's, kept with the same ledgers: endpoints and clusters go out at once, and a
table waits until its clusters are warm. But a client fetches only the clusters that its table names. So
it first gets the table that it has, primed with a route to the new clusters that no call can match.
Without that step grpc-go fails the calls that choose a cluster just before its balancer exists.

Nothing is ever withdrawn. A cluster that the client is leaving stays as it was until it unsubscribes.
"""

from collections import Counter
from collections.abc import Callable, Collection
from typing import NamedTuple

from isoline.render.output import Kind, Resource
from isoline.render.proxyless.catalog import KINDS, Catalog, Key
from isoline.render.proxyless.resources import primed
from isoline.xds.ledger import Ledger, Nack, is_warm

PRIMING_PATIENCE = 5.0
"""Seconds. A client that has not fetched the new clusters by then gets its table all the same."""

_WHOLE_KINDS = (Kind.LISTENER, Kind.CLUSTER)
"""Of these, what a response leaves out counts as deleted."""


class State(NamedTuple):
    kind: Kind
    nonce: str
    resources: list[Resource]


class SotwSession:
    def __init__(self, catalog: Catalog, namespace: str, wake: Callable[[], None]) -> None:
        self._catalog, self._namespace, self._wake = catalog, namespace, wake
        self._ledgers = {kind: Ledger(kind, Counter()) for kind in KINDS}
        for ledger in self._ledgers.values():
            ledger.opened, ledger.wildcard = True, False
        self._unanswered: dict[Kind, list[str]] = {kind: [] for kind in KINDS}
        self._priming_until: dict[str, float] = {}
        self._named: set[str] = set()
        """The clusters of the tables that this client should come to hold."""
        self._left: set[str] = set()
        """Those that were among them, and that it still subscribes to."""
        self._inherited: set[str] = set()
        """Endpoints that it brought from an earlier stream, and that no table here has named yet."""

    @property
    def next_deadline(self) -> float | None:
        return None if self._unanswered[Kind.TABLE] else min(self._priming_until.values(), default=None)

    def receive(
        self, kind: Kind, names: Collection[str], nonce: str = "", error: str | None = None, version: str = ""
    ) -> Nack | None:
        """`names` is the whole subscription. Returns a refusal once it is pinned on one resource."""
        if kind is Kind.ENDPOINTS:
            resumed = version and not self._ledgers[kind].answered and not self._ledgers[kind].subscribed
            self._inherited = set(names) if resumed else self._inherited.intersection(names)
        ledger, unanswered, refusal = self._ledgers[kind], self._unanswered[kind], None
        # Of several responses a client may answer just the last.
        while nonce in unanswered:
            answered = unanswered.pop(0)
            refusal = ledger.answer(answered, error if answered == nonce else None)
        added, dropped = set(names) - ledger.subscribed, ledger.subscribed - set(names)
        ledger.subscribe(added)
        ledger.unsubscribe(dropped)
        if kind is Kind.TABLE:
            self._priming_until = {
                name: at for name, at in self._priming_until.items() if name not in dropped
            }
        if added or dropped:
            keys = ([self._key(kind, name) for name in each] for each in (added, dropped))
            self._catalog.follow(self._changed, *keys)
        return refusal

    def close(self) -> None:
        for kind in KINDS:
            self.receive(kind, ())

    def flush(self, now: float) -> list[State]:
        tables = self._ledgers[Kind.TABLE]
        wanted = filter(None, (self._wanted(Kind.TABLE, name) for name in tables.subscribed))
        named = {cluster for table in wanted for cluster in table.clusters}
        left = (self._left | self._named) & (self._ledgers[Kind.CLUSTER].subscribed - named)
        for kind in Kind.CLUSTER, Kind.ENDPOINTS:
            self._ledgers[kind].stale |= self._left - left  # Their changes are no longer held back.
        self._ledgers[Kind.ENDPOINTS].stale |= self._inherited & named
        self._named, self._left, self._inherited = named, left, self._inherited - named
        tables.stale.update(self._priming_until)
        return [
            *self._send(Kind.CLUSTER, lambda name: self._unless_left(Kind.CLUSTER, name)),
            *self._send(Kind.ENDPOINTS, lambda name: self._unless_left(Kind.ENDPOINTS, name)),
            *self._send(Kind.TABLE, lambda name: self._next_table(name, now)),
            *self._send(Kind.LISTENER, lambda name: self._wanted(Kind.LISTENER, name)),
        ]

    def _send(self, kind: Kind, wanted: Callable[[str], Resource | None]) -> list[State]:
        ledger = self._ledgers[kind]
        if self._unanswered[kind] or not (due := ledger.due(wanted)):
            return []
        ledger.stale -= due.keys()
        states = []
        for response in ledger.send(due):
            self._unanswered[kind].append(response.nonce)
            whole = kind in _WHOLE_KINDS
            resources = map(wanted, sorted(ledger.subscribed)) if whole else response.changes.values()
            states.append(State(kind, response.nonce, list(filter(None, resources))))
        return states

    def _unless_left(self, kind: Kind, name: str) -> Resource | None:
        """The edit that moves a route may also delete the Service that calls still go to."""
        if kind is Kind.ENDPOINTS and name in self._inherited:
            return None
        held = self._ledgers[kind].held.get(name)
        return held if held and name in self._left else self._wanted(kind, name)

    def _next_table(self, name: str, now: float) -> Resource | None:
        wanted, held = self._wanted(Kind.TABLE, name), self._ledgers[Kind.TABLE].held.get(name)
        deadline = self._priming_until.pop(name, now + PRIMING_PATIENCE)
        if wanted is None or held is None or wanted == held or deadline <= now:
            return wanted
        new = [cluster for cluster in wanted.clusters if cluster not in held.clusters]
        if not new and all(map(self._is_warm, wanted.clusters)):
            return wanted
        self._priming_until[name] = deadline
        return primed(held, new) if new else held

    def _is_warm(self, name: str) -> bool:
        cluster = self._wanted(Kind.CLUSTER, name)  # None until some client asks for it.
        return cluster is not None and is_warm(cluster, self._ledgers)

    def _changed(self, key: Key) -> None:
        self._ledgers[key.kind].stale.add(key.name)
        self._wake()

    def _wanted(self, kind: Kind, name: str) -> Resource | None:
        return self._catalog.resources.get(self._key(kind, name))

    def _key(self, kind: Kind, name: str) -> Key:
        return Key(kind, name, self._namespace if kind is Kind.TABLE else "")
