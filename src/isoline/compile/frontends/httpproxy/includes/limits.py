"""How many routes includes may bring, so that a few small objects cannot fill Envoy's memory.

Sizes are counted before anything is built. Each is charged to a team: the first namespace on the way that is
not the root's, or else the root's own. One team's includes therefore never crowd out another's.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from isoline.api.contour.httpproxy import HTTPProxy
from isoline.compile.frontends.httpproxy.parsing import ParsedProxy
from isoline.compile.objects import Seniority, seniority
from isoline.identity import Ref
from isoline.incremental import Graph, Table

MAX_INCLUDED = 20_000
"""A team's routes and includes under one root. One that is included twice counts twice."""
MAX_REPEATED = 30_000
"""A team's repeated routes and includes, summed over all the roots of one namespace."""
FEW = 128
"""Up to this many under one root are exempt from the limits."""


class _Size(NamedTuple):
    """What one team has under one child of a root."""

    total: int
    objects: tuple[tuple[Ref, int], ...]
    """The size of each object, counted once."""


class _Usage(NamedTuple):
    seniority: Seniority
    children: tuple[tuple[Ref, _Size], ...]


def team_of(root_namespace: str, above: str, child: Ref) -> str:
    return child.namespace if above == root_namespace else above


class IncludeLimits:
    def __init__(
        self, graph: Graph, proxies: Table[Ref, HTTPProxy], parsed_proxies: Table[Ref, ParsedProxy]
    ) -> None:
        self._parsed = parsed_proxies
        self._sizes = graph.memo(self._measure)
        self._refusals = graph.group(graph.group(proxies, self._usages), _refusals)

    def refused(self, root: Ref, child: Ref) -> frozenset[str]:
        """The teams whose objects under this child of the root do not fit."""
        return frozenset(self._refusals.members((root, child)))

    def _measure(self, key: tuple[str, Ref]) -> tuple[tuple[str, _Size], ...]:
        root_namespace, first = key
        totals, objects = Counter[str](), defaultdict[str, dict[Ref, int]](dict)
        path: dict[Ref, None] = {}
        visits = [(root_namespace, iter((first,)))]
        while visits:
            above, children = visits[-1]
            if (ref := next(children, None)) is None:
                visits.pop()
                if path:
                    path.popitem()
            elif (
                (parsed := self._parsed.get(ref)) is None
                or parsed.is_root
                or ref in path
                or totals[team := team_of(root_namespace, above, ref)] > MAX_INCLUDED
            ):
                totals[above] += 1
            else:
                totals[above] += bool(path) and team != above
                totals[team] += 1 + len(parsed.routes)
                objects[team][ref] = 1 + len(parsed.routes)
                path[ref] = None
                visits.append((team, (each.child for each in parsed.includes)))
        return tuple((team, _Size(total, tuple(objects[team].items()))) for team, total in (+totals).items())

    def _usages(self, ref: Ref, proxy: HTTPProxy) -> Iterator[tuple[tuple[str, str], _Usage]]:
        if not (proxy.spec.virtualhost and proxy.spec.includes and (parsed := self._parsed.get(ref))):
            return
        teams: dict[str, list[tuple[Ref, _Size]]] = defaultdict(list)
        for child, times in Counter(each.child for each in parsed.includes).items():
            for team, size in self._sizes((ref.namespace, child)):
                teams[team].append((child, size._replace(total=size.total * times) if times > 1 else size))
        for team, children in teams.items():
            if sum(size.total for _, size in children) > FEW:
                yield (ref.namespace, team), _Usage(seniority(proxy), tuple(children))


def _refusals(key: tuple[str, str], roots: Mapping[Any, _Usage]) -> Iterator[tuple[tuple[Ref, Ref], str]]:
    """The oldest root goes first, and under one root the smallest include."""
    if sum(size.total for each in roots.values() for _, size in each.children) <= MAX_INCLUDED:
        return
    served: set[Ref] = set()
    repeats_left = MAX_REPEATED
    for root, usage in sorted(roots.items(), key=lambda pair: pair[1].seniority):
        room = MAX_INCLUDED
        for child, size in sorted(usage.children, key=lambda pair: (pair[1].total, pair[0])):
            repeats = size.total - sum(count for ref, count in size.objects if ref not in served)
            if MAX_INCLUDED - room + size.total <= FEW:
                repeats = 0
            if size.total > room or repeats > repeats_left:
                yield (root, child), key[1]
            else:
                room, repeats_left = room - size.total, repeats_left - repeats
                served.update(ref for ref, _ in size.objects)
