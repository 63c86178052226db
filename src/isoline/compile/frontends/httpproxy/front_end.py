"""HTTPProxy's stages, in order.

Each object is read alone into a `Part`. Each include of a root is followed through those, and built into
a branch of rules. A `Root` joins its branches into a claim on its host, and has a verdict on every object
that it reaches. An object's report adds those verdicts, and what it lost in the merge, to its own faults.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from isoline.api.contour.httpproxy import HTTPProxy, VirtualHost
from isoline.compile.claims import Claims, HostPolicy
from isoline.compile.default_gateway.attachment import HostClaim
from isoline.compile.default_gateway.classes import DEFAULT_CLASS, class_of
from isoline.compile.fail_closed import closed
from isoline.compile.findings import Findings, syntax_findings
from isoline.compile.frontends.httpproxy.host_protections import global_policy
from isoline.compile.frontends.httpproxy.includes.branches import Branches
from isoline.compile.frontends.httpproxy.includes.limits import IncludeLimits
from isoline.compile.frontends.httpproxy.parts import Part, part_of
from isoline.compile.frontends.httpproxy.roots import Root
from isoline.compile.frontends.httpproxy.schema import Mistakes
from isoline.compile.intended_names import meant_hostnames
from isoline.compile.objects import Objects, Seniority, seniority
from isoline.compile.resolve.shared import Shared
from isoline.compile.settings import CompileSettings
from isoline.compile.validity import validity
from isoline.identity import Ref
from isoline.incremental import Graph, Index, Table
from isoline.model.gateways import Conflict, ConflictKind, PortKey
from isoline.model.matching.hostnames import ANY_HOST
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding, HTTPProxyReport, Report

_FQDN = ("spec", "virtualhost", "fqdn")
_ERROR_TYPES = {
    ConflictKind.MATCH: "RouteError",
    ConflictKind.CALLS: "RouteError",
    ConflictKind.NOT_ALLOWED: "ListenerError",
}
_Bid = tuple[bool, Seniority]


class _Verdict(Record, frozen=True):
    """What one root has to say of one object that it reaches."""

    errors: tuple[Finding, ...] = ()
    warnings: tuple[Finding, ...] = ()


_FINE = _Verdict()


class _Tree(Record, frozen=True):
    claims: tuple[HostClaim, ...]
    verdicts: tuple[tuple[Ref, _Verdict], ...]


class HTTPProxyFrontEnd:
    def __init__(
        self, graph: Graph, objects: Objects, shared: Shared, settings: CompileSettings, claims: Claims
    ) -> None:
        self._graph, self._shared, self._settings = graph, shared, settings
        self._proxies = objects.of(HTTPProxy)
        self._parts = graph.map(self._proxies, self._part)
        self._holders = graph.map(graph.group(self._proxies, self._bid), _oldest)
        self._branches = Branches(
            graph, self._parts, IncludeLimits(graph, self._proxies, self._parts), shared
        )
        trees = graph.map(self._proxies, self._tree)
        self._verdicts = graph.group(trees, lambda _, tree: tree.verdicts)
        shared.gateway.attach(trees, lambda tree: tree.claims)
        if shared.gateway.active and shared.settings.global_authorization:
            claims.port_policy = graph.memo(self._port_policy)

    def report(self, conflicts: Index[Ref, tuple[Conflict, ...]], reports: Table[Ref, Report]) -> None:
        """The stage that comes after the merge."""
        self._conflicts = conflicts
        self._graph.map(self._proxies, self._report, into=reports)

    def _is_ours(self, proxy: HTTPProxy) -> bool:
        name = class_of(proxy.metadata, proxy.spec.ingress_class_name)
        names = (None, DEFAULT_CLASS, *self._shared.settings.class_names)
        return self._shared.gateway.active and (self._settings.all_classes or name in names)

    def _part(self, _: Ref, proxy: HTTPProxy) -> Part | None:
        return part_of(proxy, self._shared) if self._is_ours(proxy) else None

    def _bid(self, ref: Ref, proxy: HTTPProxy) -> Iterator[tuple[str, _Bid]]:
        if (host := proxy.spec.virtualhost) and self._is_ours(proxy) and not self._ban(ref, host.fqdn):
            yield host.fqdn, (self._shared.gateway.refuses_part(ref.namespace, host.fqdn), seniority(proxy))

    def _tree(self, ref: Ref, proxy: HTTPProxy) -> _Tree | None:
        host = proxy.spec.virtualhost
        if host is None or (part := self._parts.get(ref)) is None:
            return None
        if Mistakes.of(proxy).at(Origin(ref, _FQDN)) or not host.fqdn:
            return _Tree(tuple(self._closed_under_meant_names(proxy, host, part)), ())
        if refusal := self._ban(ref, host.fqdn) or self._duplicate(ref, host.fqdn):
            return _Tree((), ((ref, _Verdict((refusal,))),))
        root = Root(proxy, host, self._branches, self._shared)
        claim = replace(root.claim(part), wants_tls=host.tls is not None)
        return _Tree((claim,), _by_object(root.reached, root.findings))

    def _closed_under_meant_names(
        self, proxy: HTTPProxy, host: VirtualHost, part: Part
    ) -> Iterator[HostClaim]:
        """Its protected routes must not fall to a wildcard. A valid root keeps the name, though."""
        for name in meant_hostnames([host.fqdn])[:1]:
            if name == ANY_HOST or self._ban(proxy.ref, name) or self._holders.get(name):
                continue
            named = replace(host, fqdn=name)
            others = tuple(each for each in proxy.problems if each.field != _FQDN)
            claim = Root(replace(proxy, problems=others), named, self._branches, self._shared).claim(part)
            plain, secure = (
                tuple(closed(each) for each in rules if each.is_protected)
                for rules in (claim.plain, claim.secure)
            )
            if plain or secure:
                yield HostClaim(claim.origin, claim.api, claim.seniority, name, plain, secure)

    def _ban(self, ref: Ref, fqdn: str) -> Finding | None:
        """Why no root in that namespace may have the name."""
        namespaces = self._shared.settings.root_namespaces
        if namespaces and ref.namespace not in namespaces:
            message = f"is not allowed in the namespace {ref.namespace}; see rootNamespaces"
            return Finding(
                Origin(ref, _FQDN[:2]), "RootNamespaceError/RootProxyNotAllowedInNamespace", message
            )
        if refusal := self._shared.gateway.refusal(ref.namespace, fqdn):
            return Finding(Origin(ref, _FQDN), "ListenerError/NotAllowedByListeners", refusal)
        return None

    def _duplicate(self, ref: Ref, fqdn: str) -> Finding | None:
        if (holder := self._holders.get(fqdn)) != ref:
            message = f"{fqdn} is served by {holder}, which goes first"
            return Finding(Origin(ref, _FQDN), "VirtualHostError/DuplicateVhost", message)
        return None

    def _port_policy(self, port: PortKey) -> HostPolicy | None:
        return (
            global_policy(port.gateway, self._shared) if port == self._shared.gateway.ports().plain else None
        )

    def _report(self, ref: Ref, proxy: HTTPProxy) -> Report | None:
        if (part := self._parts.get(ref)) is None:
            syntax = syntax_findings(proxy)
            return Report(generation=proxy.metadata.generation, findings=syntax) if syntax else None
        verdicts = list(self._verdicts.members(ref))
        findings = Findings(
            [*part.errors, *_in_order(finding for each in verdicts for finding in each.errors)],
            [*part.warnings, *_in_order(finding for each in verdicts for finding in each.warnings)],
        )
        conflicts = [each for some in self._conflicts.members(ref) for each in some]
        findings.warnings += _in_order(_overruled(each) for each in conflicts if not each.is_error)
        findings.errors += _in_order(
            Finding(each.loser, "RouteError/Refused", each.message) for each in conflicts if each.is_error
        )
        if orphaned := not (part.is_root or verdicts):
            findings.errors.insert(
                0, Finding(Origin(ref), "Orphaned/Orphaned", "no root that is served includes it")
            )
        report = validity(HTTPProxyReport, proxy, self._shared.gateway.ref, findings)
        return replace(report, orphaned=orphaned)


def _oldest(_: str, bids: Mapping[Any, _Bid]) -> Ref:
    oldest: Ref = min(bids, key=bids.__getitem__)
    return oldest


def _by_object(reached: set[Ref], findings: Findings) -> tuple[tuple[Ref, _Verdict], ...]:
    found: dict[Ref, Findings] = {}
    for finding in dict.fromkeys(findings.errors):
        found.setdefault(finding.origin.ref, Findings()).errors.append(finding)
    for finding in dict.fromkeys(findings.warnings):
        found.setdefault(finding.origin.ref, Findings()).warnings.append(finding)
    verdicts = {ref: _Verdict(tuple(each.errors), tuple(each.warnings)) for ref, each in found.items()}
    return tuple(sorted((dict.fromkeys(reached, _FINE) | verdicts).items()))


def _overruled(conflict: Conflict) -> Finding:
    return Finding(
        conflict.loser, f"{_ERROR_TYPES.get(conflict.kind, 'TLSError')}/Overruled", conflict.message
    )


def _in_order(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(set(findings), key=lambda finding: (str(finding), finding.reason))
