"""One Envoy's list of HTTP filters. Each comes before its routes, and goes after them."""

from collections.abc import Callable

from isoline.render.filters.filter_list import NAME, filters_of, narrowed
from isoline.render.output import Kind, Resource
from isoline.xds.snapshot import Snapshot
from isoline.xds.subscription import Subscription


class FilterList:
    def __init__(self, snapshot: Snapshot, filters: Subscription) -> None:
        self._snapshot, self._filters = snapshot, filters
        self._wanted: frozenset[str] = frozenset()
        self._held: Resource | None = None
        self._held_filters: set[str] = set()

    def update(self, may_be_used: Callable[[str], bool]) -> None:
        if (held := self._filters.held.get(NAME)) and held is not self._held:
            self._held, self._held_filters = held, filters_of(held)
        kept = filter(may_be_used, (self._wanted | self._held_filters) - self._snapshot.filters.keys())
        wanted = frozenset((*self._snapshot.filters, *kept))
        if wanted != self._wanted:
            self._wanted = wanted
            self._filters.stale.add(NAME)

    def resource(self) -> Resource | None:
        whole = self._snapshot.resources[Kind.FILTER].get(NAME)
        return narrowed(whole, self._wanted) if whole else None

    def has(self, name: str) -> bool:
        """Whether Envoy has ACKed this filter, and is not about to lose it."""
        if NAME not in self._filters.held or name not in self._held_filters:
            return False
        sent = self._filters.in_flight.get(NAME)
        chain = sent.changes[NAME] if sent else None
        return chain is None or name in filters_of(chain)
