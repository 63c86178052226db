"""A stand-in for Envoy's side of delta xDS, whose messages arrive when a test says so."""

from collections import deque

from isoline.render.filters import filter_list
from isoline.render.names import COPY
from isoline.render.output import Kind
from isoline.xds.delta.session import Request

OPENING_ORDER = Kind.CLUSTER, Kind.ENDPOINTS, Kind.LISTENER, Kind.FILTER, Kind.SCOPE, Kind.TABLE
NAMED = Kind.ENDPOINTS, Kind.FILTER, Kind.TABLE


class DistantProxy:
    """Subscribes as Envoy does. Messages wait in a queue each way."""

    def __init__(self, objection):
        """`objection` gives the reason to refuse a resource, if any. The rest of its batch is taken."""
        self._objection = objection
        self.held = {kind: {} for kind in Kind}
        self.tables_of_scopes = {}
        self.started = False
        """Envoy opens no port until it has all that its first listeners need."""
        self._subscribed = {kind: set() for kind in NAMED}
        self.inbox, self.outbox = deque(), deque()

    def reconnect(self):
        self.inbox.clear()
        self.outbox.clear()
        for kind in OPENING_ORDER:
            versions = {name: each.version for name, each in self.held[kind].items()}
            self.outbox.append(Request(kind, sorted(self._subscribed.get(kind, ())), versions=versions))

    def take(self):
        kind, nonce, changes = self.inbox.popleft()
        error = None
        for name, resource in changes.items():
            if resource and (objection := self._objection(kind, resource)):
                error = objection
            elif resource is None and kind not in NAMED:
                self.held[kind].pop(name, None)
            elif resource and name in self._subscribed.get(kind, [name]):
                self.held[kind][name] = resource
        scoped = {self.tables_of_scopes[name] for name in self.held[Kind.SCOPE]}
        self._follow(Kind.ENDPOINTS, set(self.held[Kind.CLUSTER]))
        self._follow(Kind.FILTER, set(filter_list.LISTS) if self.held[Kind.LISTENER] else set())
        self._follow(Kind.TABLE, scoped)
        self.outbox.append(Request(kind, nonce=nonce, error=error))
        self.started |= bool(scoped and self.held[Kind.FILTER] and scoped <= self.held[Kind.TABLE].keys())

    def serves(self, key):
        port, hostname = key
        scope = f"{port}/{'*' if '*' in hostname else hostname}"
        if hostname.startswith(COPY):
            scope = hostname
        if port not in self.held[Kind.LISTENER] or scope not in self.held[Kind.SCOPE]:
            return None
        table = self.held[Kind.TABLE].get(self.tables_of_scopes[scope])
        return next((part for part in table.parts if part.hostname == hostname), None) if table else None

    def _follow(self, kind, names):
        added, dropped = names - self._subscribed[kind], self._subscribed[kind] - names
        self._subscribed[kind] = names
        for name in dropped:
            self.held[kind].pop(name, None)
        if added or dropped:
            self.outbox.append(Request(kind, sorted(added), sorted(dropped)))
