"""Follows a root's includes, depth first and without recursion, since there is no limit on depth."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from isoline.api.contour.httpproxy import Route
from isoline.compile.findings import Findings
from isoline.compile.frontends.httpproxy.conditions import BAD_INCLUDE_PATH, NO_CONDITIONS, Conditions
from isoline.compile.frontends.httpproxy.includes.limits import FEW, MOST_INCLUDED, MOST_REPEATED, team_of
from isoline.compile.frontends.httpproxy.parts import Include, Part
from isoline.compile.frontends.httpproxy.routes import Draft
from isoline.compile.frontends.httpproxy.tcp import Handover
from isoline.compile.regexes import literal_start
from isoline.identity import Ref
from isoline.incremental import Table
from isoline.model.gateways import Stream
from isoline.model.matching.matches import PathKind
from isoline.model.record import Origin

_TOO_MANY = (
    f"is refused: namespace {{}} would have over {MOST_INCLUDED} routes and includes under one root, "
    f"or over {MOST_REPEATED} repeats of them under the roots of one namespace"
)
_LONGEST_PREFIX, _MOST_TESTS = 4096, 64
_CYCLE_SHOWN = 8


class Reached(NamedTuple):
    inherited: Conditions
    route: Draft


class Gap(NamedTuple):
    """The requests of an include that leads nowhere."""

    conditions: Conditions
    origin: Origin


def final_stream(
    root: Ref, tcp: Stream | Handover | None, parts: Table[Ref, Part], reached: set[Ref], findings: Findings
) -> Stream | None:
    """Where a root's `tcpproxy` leads. It adds to `reached` the objects on the way."""
    path = {root: None}
    while isinstance(tcp, Handover):
        child = _child(tcp, parts, "TCPProxyIncludeError", findings)
        if child is None:
            return None
        if tcp.child in path:
            findings.fail(tcp.origin, "TCPProxyIncludeError/IncludeCreatesCycle", _cycle(path, tcp.child))
            return None
        if child.tcp is None:
            message = f"{tcp.child} has no tcpproxy that can be used"
            findings.warn(tcp.origin, "TCPProxyIncludeError/NothingDefined", message)
        path[tcp.child] = None
        reached.add(tcp.child)
        tcp = child.tcp
    return tcp


class _Visit(NamedTuple):
    part: Part
    conditions: Conditions
    team: str
    includes: Iterator[Include]


class Walk:
    """All that lies under one include of a root, but for the objects of the `refused` teams."""

    def __init__(
        self,
        root: Ref,
        parts: Table[Ref, Part],
        refused: frozenset[str],
        guards: Callable[[Route], bool],
        findings: Findings,
    ) -> None:
        self._parts, self._refused, self._guards, self._findings = parts, refused, guards, findings
        self._home = root.namespace
        self._path: dict[Ref, None] = {root: None}
        self._visits: list[_Visit] = []
        self._sizes = Counter[str]()
        self._closed: set[tuple[Ref, Conditions]] = set()
        self.found: list[Reached | Gap] = []
        self.reached: dict[Ref, None] = {}

    def follow(self, first: Include) -> None:
        self._enter(NO_CONDITIONS, self._home, first)
        while self._visits:
            visit = self._visits[-1]
            if include := next(visit.includes, None):
                self._enter(visit.conditions, visit.team, include)
            else:
                self.found += (Reached(visit.conditions, route) for route in visit.part.routes)
                self._visits.pop()
                self._path.popitem()

    def _enter(self, inherited: Conditions, above: str, include: Include) -> None:
        conditions = inherited.then(include.conditions)
        if len(conditions.path) > _LONGEST_PREFIX or len(conditions.headers + conditions.query) > _MOST_TESTS:
            message = (
                f"add up to a prefix of over {_LONGEST_PREFIX} characters, or over {_MOST_TESTS} other tests"
            )
            self._findings.fail(include.origin.at("conditions"), BAD_INCLUDE_PATH, message)
            return
        # A skipped include has its error already.
        findings = self._findings if conditions.served else Findings()
        child = _child(include, self._parts, "IncludeError", findings)
        team = team_of(self._home, above, include.child)
        # A trial refreshes only some of the counts, so the walk has a bound of its own.
        if child and (team in self._refused or self._sizes[team] > MOST_INCLUDED):
            findings.fail(include.origin, "IncludeError/TooManyRoutes", _TOO_MANY.format(team))
            self.found += self._in_place_of(inherited, include)
            return
        if child and conditions.served:
            self.reached[include.child] = None
        if child is None or not child.is_readable:
            self.found += (gaps := gap(inherited, include))
            if child is None or gaps:
                return
            conditions = replace(conditions, whole=False)  # Only its protected routes count.
        if include.child in self._path:
            here = Origin(include.child, ("spec", "includes"))
            findings.fail(here, "IncludeError/IncludeCreatesCycle", _cycle(self._path, include.child))
        else:
            self._sizes[team] += 1 + len(child.routes)
            self._path[include.child] = None
            self._visits.append(_Visit(child, conditions, team, iter(child.includes)))

    def _in_place_of(self, inherited: Conditions, refused: Include) -> Sequence[Reached | Gap]:
        """A few rules that take all the requests of the protected routes under a refused include."""
        if _narrows(refused) and (gaps := gap(inherited, refused)):
            return gaps
        conditions = replace(inherited.then(refused.conditions), whole=False)
        if (refused.child, conditions) in self._closed:
            return ()
        self._closed.add((refused.child, conditions))
        found: list[Reached | Gap] = []
        paths, seen, waiting = list[Conditions](), {refused.child}, [refused.child]
        while waiting:
            if (part := self._parts.get(waiting.pop())) is None or part.is_root:
                continue
            for route in part.routes:
                if self._guards(route.spec):
                    found.append(Reached(conditions, route))
                    paths.append(route.conditions)
            for each in part.includes:
                if _narrows(each):
                    found.append(Gap(conditions.then(each.conditions), each.origin))
                    paths.append(each.conditions)
                elif each.child not in seen:
                    seen.add(each.child)
                    waiting.append(each.child)
        if len(found) <= FEW:
            return found
        starts = [literal_start(each.path) if each.kind is PathKind.REGEX else each.path for each in paths]
        start = os.path.commonprefix(starts)  # noqa: RUF071
        # It goes before a route with this very prefix, which is broader than those that it stands for.
        return [Gap(conditions.then(Conditions(path=start, lost=1)), refused.origin)]


def _narrows(include: Include) -> bool:
    conditions = include.conditions
    return bool(conditions.path.strip("/") or conditions.headers or conditions.query)


def _child(
    include: Include | Handover, parts: Table[Ref, Part], error_type: str, findings: Findings
) -> Part | None:
    ref, here = include.child, include.origin.at("name")
    child = parts.get(ref)
    if child is None:
        findings.fail(
            here, f"{error_type}/IncludeNotFound", f"{ref} does not exist, or is of another class", ref
        )
    elif child.is_root:
        findings.fail(here, f"{error_type}/RootIncludesRoot", f"{ref} is a root, and so cannot be included")
        return None
    return child


def gap(inherited: Conditions, include: Include) -> list[Gap]:
    """An include that is skipped, or has no conditions, has no requests of its own."""
    if include.conditions == NO_CONDITIONS or not (inherited.served and include.conditions.served):
        return []
    return [Gap(inherited.then(include.conditions), include.origin)]


def _cycle(path: dict[Ref, None], again: Ref) -> str:
    names = [f"{again.namespace}/{again.name}"]
    for ref in reversed(path):
        names.append(f"{ref.namespace}/{ref.name}" if len(names) < _CYCLE_SHOWN else "...")
        if ref == again or names[-1] == "...":
            break
    return f"form a cycle, whose last step is skipped: {' -> '.join(reversed(names))}"
