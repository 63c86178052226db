"""Follows a root's includes, depth first and without recursion, since there is no limit on depth."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from isoline.api.contour.httpproxy import Route
from isoline.compile.findings import Findings
from isoline.compile.frontends.httpproxy.conditions import BAD_INCLUDE_PATH, NO_CONDITIONS, Conditions
from isoline.compile.frontends.httpproxy.includes.limits import FEW, MAX_INCLUDED, MAX_REPEATED, team_of
from isoline.compile.frontends.httpproxy.parsing import Include, ParsedProxy
from isoline.compile.frontends.httpproxy.routes import ParsedRoute
from isoline.compile.frontends.httpproxy.services import TCPInclude
from isoline.compile.regexes import literal_start
from isoline.identity import Ref
from isoline.incremental import Table
from isoline.model.gateways import Stream
from isoline.model.matching.matches import PathKind
from isoline.model.record import Origin

_TOO_MANY = (
    f"is refused: namespace {{}} would have over {MAX_INCLUDED} routes and includes under one root, "
    f"or over {MAX_REPEATED} repeats of them under the roots of one namespace"
)
_LONGEST_PREFIX, _MAX_TESTS = 4096, 64
_CYCLE_SHOWN = 8


class IncludedRoute(NamedTuple):
    inherited: Conditions
    route: ParsedRoute


class BrokenInclude(NamedTuple):
    """An include whose child is missing or unusable. Envoy answers its requests with an error."""

    conditions: Conditions
    origin: Origin


def final_stream(
    root: Ref,
    tcp: Stream | TCPInclude | None,
    parsed_proxies: Table[Ref, ParsedProxy],
    reached: set[Ref],
    findings: Findings,
) -> Stream | None:
    """Where a root's `tcpproxy` leads. Adds the included objects to `reached`."""
    path = {root: None}
    while isinstance(tcp, TCPInclude):
        child = _child(tcp, parsed_proxies, "TCPProxyIncludeError", findings)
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
    parsed: ParsedProxy
    conditions: Conditions
    team: str
    includes: Iterator[Include]


class Walk:
    """Collects the routes under one include of a root, except those of the `refused` teams."""

    def __init__(
        self,
        root: Ref,
        parsed_proxies: Table[Ref, ParsedProxy],
        refused: frozenset[str],
        protects: Callable[[Route], bool],
        findings: Findings,
    ) -> None:
        self._parsed, self._refused = parsed_proxies, refused
        self._protects, self._findings = protects, findings
        self._root_namespace = root.namespace
        self._path: dict[Ref, None] = {root: None}
        self._visits: list[_Visit] = []
        self._sizes = Counter[str]()
        self._closed: set[tuple[Ref, Conditions]] = set()
        self.found: list[IncludedRoute | BrokenInclude] = []
        self.reached: dict[Ref, None] = {}

    def follow(self, first: Include) -> None:
        self._enter(NO_CONDITIONS, self._root_namespace, first)
        while self._visits:
            visit = self._visits[-1]
            if include := next(visit.includes, None):
                self._enter(visit.conditions, visit.team, include)
            else:
                self.found += (IncludedRoute(visit.conditions, route) for route in visit.parsed.routes)
                self._visits.pop()
                self._path.popitem()

    def _enter(self, inherited: Conditions, above: str, include: Include) -> None:
        conditions = inherited.then(include.conditions)
        if len(conditions.path) > _LONGEST_PREFIX or len(conditions.headers + conditions.query) > _MAX_TESTS:
            message = (
                f"add up to a prefix of over {_LONGEST_PREFIX} characters, or over {_MAX_TESTS} other tests"
            )
            self._findings.fail(include.origin.at("conditions"), BAD_INCLUDE_PATH, message)
            return
        # A skipped include has its error already.
        findings = self._findings if conditions.served else Findings()
        child = _child(include, self._parsed, "IncludeError", findings)
        team = team_of(self._root_namespace, above, include.child)
        # The webhook's dry run refreshes only some counts, so the walk needs its own bound.
        if child and (team in self._refused or self._sizes[team] > MAX_INCLUDED):
            findings.fail(include.origin, "IncludeError/TooManyRoutes", _TOO_MANY.format(team))
            self.found += self._fail_closed(inherited, include)
            return
        if child and conditions.served:
            self.reached[include.child] = None
        if child is None or not child.is_valid:
            self.found += (broken := _broken(inherited, include))
            if child is None or broken:
                return
            conditions = replace(conditions, complete=False)  # Only its protected routes count.
        if include.child in self._path:
            here = Origin(include.child, ("spec", "includes"))
            findings.fail(here, "IncludeError/IncludeCreatesCycle", _cycle(self._path, include.child))
        else:
            self._sizes[team] += 1 + len(child.routes)
            self._path[include.child] = None
            self._visits.append(_Visit(child, conditions, team, iter(child.includes)))

    def _fail_closed(
        self, inherited: Conditions, refused: Include
    ) -> Sequence[IncludedRoute | BrokenInclude]:
        """A few rules that match all requests of the protected routes under an include over the limit."""
        if _narrows(refused) and (broken := _broken(inherited, refused)):
            return broken
        conditions = replace(inherited.then(refused.conditions), complete=False)
        if (refused.child, conditions) in self._closed:
            return ()
        self._closed.add((refused.child, conditions))
        found: list[IncludedRoute | BrokenInclude] = []
        paths, seen, waiting = list[Conditions](), {refused.child}, [refused.child]
        while waiting:
            if (parsed := self._parsed.get(waiting.pop())) is None or parsed.is_root:
                continue
            for route in parsed.routes:
                if self._protects(route.spec):
                    found.append(IncludedRoute(conditions, route))
                    paths.append(route.conditions)
            for each in parsed.includes:
                if _narrows(each):
                    found.append(BrokenInclude(conditions.then(each.conditions), each.origin))
                    paths.append(each.conditions)
                elif each.child not in seen:
                    seen.add(each.child)
                    waiting.append(each.child)
        if len(found) <= FEW:
            return found
        starts = [literal_start(each.path) if each.kind is PathKind.REGEX else each.path for each in paths]
        start = os.path.commonprefix(starts)  # noqa: RUF071
        # `lost` ranks it above a route with exactly this prefix, as the routes that it replaces were.
        return [BrokenInclude(conditions.then(Conditions(path=start, lost=1)), refused.origin)]


def _narrows(include: Include) -> bool:
    conditions = include.conditions
    return bool(conditions.path.strip("/") or conditions.headers or conditions.query)


def _child(
    include: Include | TCPInclude,
    parsed_proxies: Table[Ref, ParsedProxy],
    error_type: str,
    findings: Findings,
) -> ParsedProxy | None:
    ref, here = include.child, include.origin.at("name")
    child = parsed_proxies.get(ref)
    if child is None:
        message = f"{ref} does not exist, or is of another class"
        findings.fail(here, f"{error_type}/IncludeNotFound", message, ref)
    elif child.is_root:
        findings.fail(here, f"{error_type}/RootIncludesRoot", f"{ref} is a root, and so cannot be included")
        return None
    return child


def _broken(inherited: Conditions, include: Include) -> list[BrokenInclude]:
    """Empty for an include that is skipped or has no conditions: it has no requests of its own."""
    if include.conditions == NO_CONDITIONS or not (inherited.served and include.conditions.served):
        return []
    return [BrokenInclude(inherited.then(include.conditions), include.origin)]


def _cycle(path: dict[Ref, None], again: Ref) -> str:
    names = [f"{again.namespace}/{again.name}"]
    for ref in reversed(path):
        names.append(f"{ref.namespace}/{ref.name}" if len(names) < _CYCLE_SHOWN else "...")
        if ref == again or names[-1] == "...":
            break
    return f"form a cycle, whose last step is skipped: {' -> '.join(reversed(names))}"
