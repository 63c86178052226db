from collections import Counter
from typing import NamedTuple

from isoline.render.filters.filter_list import LISTS, list_of
from isoline.render.output import Kind, Part, PartKey, Resource, RouteTable, Update, Warming, assemble
from isoline.render.routes.nacks import with_replacements
from isoline.render.runtime import NO_LIMITS


class NackedRoute(NamedTuple):
    message: str
    replacement: bytes


class Snapshot:
    """The desired configuration of every Envoy of one Gateway."""

    def __init__(self) -> None:
        self.resources: dict[Kind, dict[str, Resource]] = {kind: {} for kind in Kind}
        self.resources[Kind.RUNTIME][NO_LIMITS.name] = NO_LIMITS
        self.parts: dict[PartKey, Part] = {}
        self.filters: dict[str, Counter[str]] = {name: Counter() for name in LISTS}
        """For each list of HTTP filters, how many parts use each filter."""
        self.nacked_routes: dict[PartKey, dict[bytes, NackedRoute]] = {}
        """By host, the routes that an Envoy has NACKed. No Envoy is sent them again."""
        self.earlier_secrets: dict[str, Resource] = {}
        """The previous version of each secret, which is sent again if Envoy NACKs the new one."""
        self._tables: dict[str, tuple[RouteTable, dict[str, Part], Resource]] = {}
        """The route tables that were last assembled from current parts."""
        self.live = False
        """False until the Gateway is known and compiled. Meanwhile Envoys keep their routing."""
        self.suspended = False
        """The Gateway exists but is not compiled."""

    def apply(self, update: Update) -> None:
        for (kind, name), resource in update.resources.items():
            if resource is None:
                self.resources[kind].pop(name, None)
                if kind is Kind.SECRET:
                    self.earlier_secrets.pop(name, None)
            else:
                self.resources[kind][name] = resource
        for key, part in update.parts.items():
            if old := self.parts.pop(key, None):
                self._count_filters(old, -1)
                self._tables.pop(old.table.name, None)
            if part:
                self.parts[key] = part
                self._count_filters(part, +1)
            self.record_nacked_routes(key, self.nacked_routes.pop(key, {}))
        self.live, self.suspended = not update.suspended, update.suspended

    def _count_filters(self, part: Part, change: int) -> None:
        for name in part.clusters:
            if listed := list_of(name):
                counts = self.filters[listed]
                counts[name] += change
                if not counts[name]:
                    del counts[name]

    def assemble(self, table: RouteTable, parts: dict[str, Part]) -> Resource:
        """Envoys that are ready for the same hosts share one table, which is assembled once."""
        known = self._tables.get(table.name)
        if known and known[:2] == (table, parts):
            return known[2]
        assembled = assemble(table, parts.values())
        if parts and all(self.parts.get((table.listener, host)) is part for host, part in parts.items()):
            self._tables[table.name] = table, dict(parts), assembled
        return assembled

    def new_clusters(self, update: Update) -> Update:
        """The clusters and endpoints that the update adds for its hosts, if they contact nobody to warm."""
        added: dict[tuple[Kind, str], Resource | None] = {}
        for name in {name for part in update.parts.values() if part for name in part.clusters}:
            cluster = update.resources.get((Kind.CLUSTER, name))
            if cluster and cluster.warming is Warming.ENDPOINTS and name not in self.resources[Kind.CLUSTER]:
                keys = (Kind.CLUSTER, name), (Kind.ENDPOINTS, name)
                added |= {key: update.resources[key] for key in keys if key in update.resources}
        return Update(added)

    def record_nacked_routes(self, key: PartKey, nacked_routes: dict[bytes, NackedRoute]) -> None:
        """Remember the NACKed routes that the host still has."""
        part = self.parts.get(key)
        if current := {route: each for route, each in nacked_routes.items() if part and route in part.routes}:
            self.nacked_routes.setdefault(key, {}).update(current)

    def acceptable_part(self, key: PartKey) -> Part | None:
        if key not in self.nacked_routes:
            return self.parts.get(key)
        replacements = {route: nacked.replacement for route, nacked in self.nacked_routes[key].items()}
        return with_replacements(self.parts[key], replacements)
