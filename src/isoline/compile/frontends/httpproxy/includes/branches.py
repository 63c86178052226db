"""A branch is the rules under one include of a root. Each is cached, so a change rebuilds only its own."""

from collections.abc import Iterable
from typing import NamedTuple

from isoline.compile.findings import Findings
from isoline.compile.frontends.httpproxy.conditions import Conditions
from isoline.compile.frontends.httpproxy.includes.inclusion import Walk
from isoline.compile.frontends.httpproxy.includes.limits import IncludeLimits
from isoline.compile.frontends.httpproxy.parsing import Include, ParsedProxy
from isoline.compile.frontends.httpproxy.rules import CandidateRule, HostSettings, RuleBuilder
from isoline.compile.resolve.resolvers import Resolvers
from isoline.identity import Ref
from isoline.incremental import Graph, Table
from isoline.model.record import Origin
from isoline.model.reports import Finding


class _Branch(NamedTuple):
    entries: tuple[CandidateRule, ...] = ()
    reached: tuple[Ref, ...] = ()
    errors: tuple[Finding, ...] = ()
    warnings: tuple[Finding, ...] = ()


class Branches:
    def __init__(
        self,
        graph: Graph,
        parsed_proxies: Table[Ref, ParsedProxy],
        limits: IncludeLimits,
        resolvers: Resolvers,
    ) -> None:
        self.parsed_proxies, self._limits, self._resolvers = parsed_proxies, limits, resolvers
        self._cached = graph.memo(self._build_without_position)

    def entries(
        self, host: HostSettings, includes: Iterable[Include], reached: set[Ref], findings: Findings
    ) -> list[CandidateRule]:
        """The rules of all branches, in the order written. Adds the objects that are served to `reached`."""
        entries: list[CandidateRule] = []
        built: set[tuple[Ref, Conditions]] = set()
        for include in includes:
            branch = self._cached((host, include.child, include.conditions))
            if branch is None or branch.errors:
                key = include.child, include.conditions
                if key in built and self._limits.refused(host.root, include.child):
                    continue  # Its fail-closed rules count against no limit, so add them only once.
                built.add(key)
            branch = branch or self._build(host, include)
            entries += branch.entries
            reached.update(branch.reached)
            findings.errors += branch.errors
            findings.warnings += branch.warnings
        return entries

    def _build_without_position(self, key: tuple[HostSettings, Ref, Conditions]) -> _Branch | None:
        """None if the include itself has an error, since reporting that needs its position in the list."""
        host, child, conditions = key
        unplaced = Origin(host.root, ("spec", "includes"))
        branch = self._build(host, Include(unplaced, child, conditions))
        origins = (*(each.origin for each in branch.errors), *(each.rule.origin for each in branch.entries))
        return (
            None
            if any(each.ref == host.root and each.field[:2] == unplaced.field for each in origins)
            else branch
        )

    def _build(self, host: HostSettings, include: Include) -> _Branch:
        findings = Findings()
        refused = self._limits.refused(host.root, include.child)
        walk = Walk(host.root, self.parsed_proxies, refused, host.protections.protects, findings)
        walk.follow(include)
        entries = tuple(RuleBuilder(host, self._resolvers, findings).entries(walk.found))
        errors, warnings = (tuple(dict.fromkeys(each)) for each in (findings.errors, findings.warnings))
        return _Branch(entries, tuple(walk.reached), errors, warnings)
