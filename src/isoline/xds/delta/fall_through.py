"""One Envoy's list of HTTP filters. Each comes before its routes, and goes after them."""

from collections.abc import Callable

from isoline.render.filters.fall_through import NAME, narrowed
from isoline.render.output import Kind, Resource
from isoline.xds.snapshot import Snapshot
from isoline.xds.subscription import Subscription


class FallThroughFilters:
    def __init__(self, snapshot: Snapshot, filters: Subscription) -> None:
        self._snapshot, self._filters = snapshot, filters
        self._wanted: frozenset[str] = frozenset()
        self._inherited = False
        self._versions: dict[str, frozenset[str]] = {}
        """The filters in each version that this Envoy may have been sent."""

    def update(self, is_used: Callable[[str], bool], inherited: bool) -> None:
        """`inherited` says that Envoy has routes from an earlier stream, which we cannot read."""
        kept = filter(is_used, self._wanted - self._snapshot.filters.keys())
        wanted = frozenset((*self._snapshot.filters, *kept))
        if (wanted, inherited) != (self._wanted, self._inherited):
            self._wanted, self._inherited = wanted, inherited
            self._filters.stale.add(NAME)

    def resource(self) -> Resource | None:
        if (whole := self._snapshot.resources[Kind.FILTER].get(NAME)) is None:
            return None
        chain = narrowed(whole, self._wanted)
        held = self._filters.held.get(NAME)
        if self._inherited and held and held.version != chain.version:
            chain = whole  # Those routes may use any filter.
        self._versions[chain.version] = self._versions.get(chain.version, frozenset()) | self._wanted
        return chain

    def has(self, name: str) -> bool:
        """Whether Envoy has ACKed this filter, and is not about to lose it."""
        sent = self._filters.in_flight.get(NAME)
        chains = self._filters.held.get(NAME), *([sent.changes[NAME]] if sent else ())
        return all(chain and name in self._versions.get(chain.version, ()) for chain in chains)
