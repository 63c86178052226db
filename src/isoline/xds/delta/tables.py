"""The route tables to send to one Envoy, assembled from the hosts that it is ready for.

When Envoy NACKs a table, a bisector finds the routes at fault, and the table is sent with those replaced.
"""

from isoline.render.output import Part, PartKey, Resource, RouteTable
from isoline.render.routes import nacks
from isoline.xds.snapshot import NackedRoute, Snapshot
from isoline.xds.subscription import Nack, Subscription


class StagedTables:
    def __init__(self, snapshot: Snapshot, tables: Subscription, scopes: Subscription) -> None:
        self._snapshot, self._tables, self._scopes = snapshot, tables, scopes
        self.parts: dict[PartKey, Part] = {}
        self.by_table: dict[str, tuple[RouteTable, dict[str, Part]]] = {}
        self.scopes: dict[str, Resource] = {}
        self._assembled: dict[str, Resource] = {}
        self._bisectors: dict[str, NackBisector] = {}
        self._last_nacks: dict[str, Nack] = {}

    def set(self, key: PartKey, part: Part | None) -> None:
        old = self.parts.pop(key, None)
        self._tables.use(part, +1)  # Keep its clusters: a stalled Envoy may get the part much later.
        self._tables.use(old, -1)
        if old:
            del self.by_table[old.table.name][1][old.hostname]
            if old.scope:
                del self.scopes[old.scope.name]
        if part:
            self.parts[key] = part
            self.by_table.setdefault(part.table.name, (part.table, {}))[1][part.hostname] = part
            if part.scope:
                self.scopes[part.scope.name] = part.scope
        for each in filter(None, (old, part)):
            self._assembled.pop(each.table.name, None)
            self._tables.stale.add(each.table.name)
            if each.scope:
                self._scopes.stale.add(each.scope.name)

    def assembled(self, name: str) -> Resource | None:
        if name not in self._assembled and name in self.by_table:
            table, parts = self.by_table[name]
            self._assembled[name] = self._snapshot.assemble(table, parts)
        return self._assembled.get(name)

    def to_send(self, name: str) -> Resource | None:
        if bisector := self._bisectors.get(name):
            return bisector.probe
        return None if self.is_unfixable(name) else self.assembled(name)

    def is_unfixable(self, name: str) -> bool:
        """Whether Envoy NACKed the table as it is now, and bisection found no route to replace."""
        nack = self._last_nacks.get(name)
        return nack is not None and name not in self._bisectors and nack.resource == self.assembled(name)

    def unfixable_nacks(self) -> list[Nack]:
        return [nack for name, nack in self._last_nacks.items() if self.is_unfixable(name)]

    def on_nack(self, table: Resource, message: str) -> None:
        bisector = self._bisectors.get(table.name)
        if bisector is None:
            held = self._tables.held.get(table.name)
            good = frozenset(held.parts if held else ())
            suspects = {
                route: None for part in table.parts if part not in good for route in nacks.split(part.routes)
            }
            bisector = NackBisector(self.by_table[table.name][0], list(suspects))
            self._bisectors[table.name], self._last_nacks[table.name] = bisector, Nack(table, message)
        elif table == bisector.probe:
            bisector.answer(message)
        if bisector.probe is None:
            del self._bisectors[table.name]
            self._replace_routes(table.name, bisector.nacked_routes)

    def _replace_routes(self, name: str, nacked_routes: dict[bytes, NackedRoute]) -> None:
        replacements = {route: each.replacement for route, each in nacked_routes.items()}
        for part in list(self.by_table[name][1].values()):
            if any(route in part.routes for route in nacked_routes):
                key = (part.table.listener, part.hostname)
                self._snapshot.record_nacked_routes(key, nacked_routes)
                self.set(key, nacks.with_replacements(part, replacements))
        if nacked_routes and not self.is_unfixable(name):
            del self._last_nacks[name]  # If the same table comes back, it must be bisected again.


class NackBisector:
    """Send `probe`, which Envoy always NACKs, and pass the message to `answer`, until `probe` is None."""

    def __init__(self, table: RouteTable, suspects: list[bytes]) -> None:
        self.nacked_routes: dict[bytes, NackedRoute] = {}
        self.probe: Resource | None = None
        self._table = table
        self._groups = [suspects] if suspects else []
        self._replaced: bytes | None = None
        """A bad route whose replacement, which answers 500, is being probed: its match may be the fault."""
        self._next()

    def answer(self, nack: str) -> None:
        passed = nacks.probe_passed(nack)
        if (route := self._replaced) is not None:
            self._replaced = None
            if not passed:
                self.nacked_routes[route] = self.nacked_routes[route]._replace(
                    replacement=nacks.without_match(route)
                )
        elif len(group := self._groups.pop()) > 1 and not passed:
            self._groups += [group[: len(group) // 2], group[len(group) // 2 :]]
        elif not passed:
            self._replaced = group[0]
            self.nacked_routes[group[0]] = NackedRoute(nack, nacks.closed(group[0]))
        self._next()

    def _next(self) -> None:
        if self._replaced is not None:
            self.probe = nacks.probe(self._table, [self.nacked_routes[self._replaced].replacement])
        else:
            self.probe = nacks.probe(self._table, self._groups[-1]) if self._groups else None
