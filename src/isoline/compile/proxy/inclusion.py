"""Follows a root's includes, depth first and without recursion, since there is no limit on depth."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from isoline.compile.policies.faults import Remarks
from isoline.compile.proxy.conditions import BAD_INCLUDE_PATH, NO_CONDITIONS, Conditions
from isoline.compile.proxy.parts import Include, Part
from isoline.compile.proxy.routes import Draft
from isoline.compile.proxy.tcp import Handover
from isoline.identity import Ref
from isoline.incremental import Table
from isoline.model.proxy import Stream
from isoline.model.record import Origin

MOST_INCLUDED = 20_000
"""Routes and includes under one root, each counted once for every way that leads to it."""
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
    root: Ref, tcp: Stream | Handover | None, parts: Table[Ref, Part], reached: set[Ref], remarks: Remarks
) -> Stream | None:
    """Where a root's `tcpproxy` leads. It adds to `reached` the objects on the way."""
    path = {root: None}
    while isinstance(tcp, Handover):
        child = _child(tcp, parts, "TCPProxyIncludeError", remarks)
        if child is None:
            return None
        if tcp.child in path:
            remarks.fail(tcp.origin, "TCPProxyIncludeError/IncludeCreatesCycle", _cycle(path, tcp.child))
            return None
        if child.tcp is None:
            message = f"{tcp.child} has no tcpproxy that can be used"
            remarks.warn(tcp.origin, "TCPProxyIncludeError/NothingDefined", message)
        path[tcp.child] = None
        reached.add(tcp.child)
        tcp = child.tcp
    return tcp


class _Visit(NamedTuple):
    part: Part
    conditions: Conditions
    includes: Iterator[Include]


class Walk:
    """All that lies under one include of a root."""

    def __init__(self, root: Ref, parts: Table[Ref, Part], remarks: Remarks) -> None:
        self._parts, self._remarks = parts, remarks
        self._path: dict[Ref, None] = {root: None}
        self._visits: list[_Visit] = []
        self.found: list[Reached | Gap] = []
        self.reached: dict[Ref, None] = {}
        self.size = 0

    def follow(self, first: Include) -> bool:
        """Whether it fits."""
        self._enter(NO_CONDITIONS, first)
        while self._visits and self.size <= MOST_INCLUDED:
            visit = self._visits[-1]
            if include := next(visit.includes, None):
                self._enter(visit.conditions, include)
            else:
                self.found += (Reached(visit.conditions, route) for route in visit.part.routes)
                self._visits.pop()
                self._path.popitem()
        return self.size <= MOST_INCLUDED

    def _enter(self, inherited: Conditions, include: Include) -> None:
        self.size += 1
        conditions = inherited.then(include.conditions)
        if len(conditions.path) > _LONGEST_PREFIX or len(conditions.headers + conditions.query) > _MOST_TESTS:
            message = (
                f"add up to a prefix of over {_LONGEST_PREFIX} characters, or over {_MOST_TESTS} other tests"
            )
            self._remarks.fail(include.origin.at("conditions"), BAD_INCLUDE_PATH, message)
            return
        # A skipped include has its error already.
        remarks = self._remarks if conditions.served else Remarks()
        child = _child(include, self._parts, "IncludeError", remarks)
        if child and conditions.served:
            self.reached[include.child] = None
        if child is None or not child.is_readable:
            self.found += (gaps := gap(inherited, include))
            if child is None or gaps:
                return
            conditions = replace(conditions, whole=False)  # Only its protected routes count.
        if include.child in self._path:
            here = Origin(include.child, ("spec", "includes"))
            remarks.fail(here, "IncludeError/IncludeCreatesCycle", _cycle(self._path, include.child))
        else:
            self.size += len(child.routes)
            self._path[include.child] = None
            self._visits.append(_Visit(child, conditions, iter(child.includes)))


def _child(
    include: Include | Handover, parts: Table[Ref, Part], error_type: str, remarks: Remarks
) -> Part | None:
    ref, here = include.child, include.origin.at("name")
    child = parts.get(ref)
    if child is None:
        remarks.fail(
            here, f"{error_type}/IncludeNotFound", f"{ref} does not exist, or is of another class", ref
        )
    elif child.is_root:
        remarks.fail(here, f"{error_type}/RootIncludesRoot", f"{ref} is a root, and so cannot be included")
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
