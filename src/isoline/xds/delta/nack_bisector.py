"""Finds by bisection the routes for which Envoy NACKed a route table."""

from typing import NamedTuple

from isoline.render.output import Resource, RouteTable
from isoline.render.routes import nacks


class NackedRoute(NamedTuple):
    message: str
    replacement: bytes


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
