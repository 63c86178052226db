"""One of an Envoy's lists of HTTP filters. Each comes before its routes, and goes after them."""

from collections.abc import Callable

from isoline.render.filters.filter_list import listed_in, narrowed
from isoline.render.output import Kind, Resource
from isoline.xds.snapshot import Snapshot
from isoline.xds.subscription import Subscription


class FilterList:
    def __init__(self, name: str, snapshot: Snapshot, filters: Subscription) -> None:
        self._name, self._snapshot, self._filters = name, snapshot, filters
        self._wanted: frozenset[str] = frozenset()
        self._held: Resource | None = None
        self._held_filters: set[str] = set()

    def update(self, may_be_used: Callable[[str], bool]) -> None:
        if (held := self._filters.held.get(self._name)) and held is not self._held:
            self._held, self._held_filters = held, listed_in(held)
        used = self._snapshot.filters[self._name].keys()
        wanted = frozenset((*used, *filter(may_be_used, (self._wanted | self._held_filters) - used)))
        if wanted != self._wanted:
            self._wanted = wanted
            self._filters.stale.add(self._name)

    def resource(self) -> Resource | None:
        whole = self._snapshot.resources[Kind.FILTER].get(self._name)
        return narrowed(whole, self._wanted) if whole else None

    def has(self, name: str) -> bool:
        """Whether Envoy has ACKed this filter, and is not about to lose it."""
        if self._name not in self._filters.held or name not in self._held_filters:
            return False
        sent = self._filters.in_flight.get(self._name)
        chain = sent.changes[self._name] if sent else None
        return chain is None or name in listed_in(chain)
