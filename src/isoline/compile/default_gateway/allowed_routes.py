"""Which hosts of the default Gateway a namespace's HTTPProxies and Ingresses must leave to Gateway API."""

from collections.abc import Iterator, Mapping
from typing import Any

from isoline.compile.claims import Admission, Claims
from isoline.compile.default_gateway.wildcard_copies import Exclusions
from isoline.compile.objects import Objects
from isoline.compile.resolve.reference_grants import admits
from isoline.incremental import Graph, Index, Table
from isoline.model.gateways import Conflict, ConflictKind, PortKey
from isoline.model.matching.hostnames import ANY_HOST, broader
from isoline.model.record import Origin, shared

_Pair = tuple[str, Admission]
"""A wildcard, and an admission for a hostname under it."""


class AllowedRoutes:
    def __init__(self, graph: Graph, objects: Objects, claims: Claims) -> None:
        self._graph, self._objects = graph, objects
        self._admissions = graph.map(claims.admissions, _distinct)
        # Deduplicated first, so that one more hostname on a listener does not change the index.
        siblings = graph.map(graph.group(self._admissions, _with_narrowest_wildcard), lambda *_: True)
        pairs = graph.map(graph.group(siblings, _with_each_wildcard), lambda *_: True)
        self._by_wildcard = graph.group(pairs, lambda pair, _: [pair])
        self.wildcards: Index[str, Origin] = Index(graph)
        """By wildcard hostname: the HTTPProxies and Ingresses that serve it."""

    def refusing(self, namespace: str, hostname: str, plain: PortKey | None) -> Origin | None:
        """The listener whose `allowedRoutes` keeps the namespace from this hostname, if any."""
        if hostname == ANY_HOST:  # Only a route with no hostnames, on the same port, competes for `*`.
            admissions = (each for each in self._admissions.get(ANY_HOST) or () if each.port == plain)
        else:
            admissions = (each for each in self._matching(hostname))
        return next((each.listener for each in admissions if not self._admits(each, namespace)), None)

    def refuses_part(self, namespace: str, wildcard: str) -> bool:
        """Whether some listener keeps the namespace from a hostname under this wildcard."""
        return not all(self._admits(each, namespace) for each in self._by_wildcard.members(wildcard))

    def exclusions(self) -> Table[str, Exclusions]:
        """By listener or route hostname: the wildcards that match it but must have no effect on it."""
        self._wildcards = self._graph.map(self.wildcards, _first_of_each_namespace)
        return self._graph.map(self._admissions, self._excluded)

    def _excluded(self, hostname: str, _: object) -> Exclusions | None:
        wildcards = ((name, each) for name in broader(hostname) for each in self._wildcards.get(name) or ())
        conflicts = tuple(
            (name, Conflict(each, listener, ConflictKind.NOT_ALLOWED))
            for name, each in wildcards
            if (listener := self.refusing(each.ref.namespace, hostname, None))
        )
        return conflicts or None

    def _matching(self, hostname: str) -> Iterator[Admission]:
        """The admissions that decide for a hostname. On each port, only the narrowest listener counts."""
        taken: set[PortKey] = set()
        names = (each for each in (hostname, *broader(hostname)) if each != ANY_HOST)
        by_name = [self._admissions.get(name) or () for name in names]
        for admissions in by_name:
            yield from (each for each in admissions if not each.by_route and each.port not in taken)
            taken |= {each.port for each in admissions if not each.by_route}
        yield from (each for some in by_name for each in some if each.by_route and each.port not in taken)

    def _admits(self, admission: Admission, namespace: str) -> bool:
        return admits(self._objects, admission.namespaces, admission.listener.ref.namespace, namespace)


def _distinct(_: str, members: Mapping[Any, tuple[Admission, ...]]) -> tuple[Admission, ...]:
    by_listener = {each.listener: each for some in members.values() for each in some}
    ordered = sorted(by_listener, key=repr) if len(by_listener) > 1 else by_listener
    return shared(tuple([by_listener[each] for each in ordered]))


def _with_narrowest_wildcard(hostname: str, admissions: tuple[Admission, ...]) -> list[tuple[_Pair, bool]]:
    wildcard = next(broader(hostname), None)
    return [(shared((wildcard, each)), True) for each in admissions] if wildcard else []


def _with_each_wildcard(pair: _Pair, _: bool) -> Iterator[tuple[_Pair, bool]]:
    narrowest, admission = pair
    return (((wildcard, admission), True) for wildcard in (narrowest, *broader(narrowest)))


def _first_of_each_namespace(_: str, members: Mapping[Any, Origin]) -> tuple[Origin, ...]:
    """One object stands for its namespace, so that a hostname's cost does not grow with their number."""
    ordered = sorted(members.values(), key=lambda origin: origin.ref, reverse=True)
    return tuple({origin.ref.namespace: origin for origin in ordered}.values())
