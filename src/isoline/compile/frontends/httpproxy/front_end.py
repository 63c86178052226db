"""HTTPProxy's stages, in order.

Each object is parsed alone into a `ParsedProxy`. Each include of a root is followed and built into a branch
of rules. A `Root` joins its branches into a claim on its host, with findings for every object that it
includes. An object's report has its own findings, those from each root, and the conflicts that it lost.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any, ClassVar

from msgspec.structs import replace

from isoline.api.contour.httpproxy import HTTPProxy, VirtualHost
from isoline.api.schema.resource import Resource
from isoline.compile.claims import grouped
from isoline.compile.default_gateway.attachment import DEFAULT_CLASS, HostClaim, class_of
from isoline.compile.fail_closed import closed, meant_hostnames
from isoline.compile.findings import Findings, affected, syntax_report, validity
from isoline.compile.front_end import Inputs, Kinds, Reporters, Target
from isoline.compile.frontends.httpproxy.parsing import ParsedProxy, parse_proxy
from isoline.compile.frontends.httpproxy.protections import global_layer
from isoline.compile.frontends.httpproxy.roots import Branches, Root
from isoline.compile.frontends.httpproxy.schema_errors import SchemaErrors
from isoline.compile.merge.merge import Merge
from isoline.compile.objects import Objects, Seniority, seniority
from isoline.identity import Ref
from isoline.model.gateways import Conflict, ConflictKind
from isoline.model.matching.hostnames import ANY_HOST
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding, HTTPProxyReport, Report, Severity

_FQDN = ("spec", "virtualhost", "fqdn")
_ERROR_TYPES = {
    ConflictKind.MATCH: "RouteError",
    ConflictKind.CALLS: "RouteError",
    ConflictKind.NOT_ALLOWED: "ListenerError",
}
_Priority = tuple[bool, Seniority]


class _Tree(Record, frozen=True):
    claims: tuple[HostClaim, ...]
    root_findings: tuple[tuple[Ref, tuple[Finding, ...]], ...]
    """What the root found in itself, and in each object that it includes."""


class HTTPProxyFrontEnd:
    kinds: ClassVar[Kinds] = (HTTPProxy,)

    def __init__(self, inputs: Inputs) -> None:
        graph, self._gateway, self._settings = inputs.graph, inputs.default_gateway, inputs.settings
        self._backends, self._proxies = inputs.backends, inputs.objects.of(HTTPProxy)
        self._parsed = graph.map(self._proxies, self._parse)
        self._root_by_fqdn = graph.map(graph.group(self._proxies, self._fqdn_claim), _oldest)
        self._root = partial(Root, inputs, Branches(inputs, self._parsed))
        trees = graph.map(self._proxies, self._tree)
        self._root_findings = graph.group(trees, lambda _, tree: tree.root_findings)
        self._gateway.attach(trees, lambda tree: tree.claims)
        if self._gateway.active and self._settings.contour.global_authorization:
            self._gateway.add_layer(lambda: global_layer(inputs.resolvers))

    def after_merge(self, merge: Merge) -> Reporters:
        self._conflicts, self._uncovered = merge.conflicts, merge.uncovered
        return {self._proxies: self._report}

    @staticmethod
    def targets(resource: Resource, objects: Objects, default_gateway: Ref) -> list[Target]:
        assert isinstance(resource, HTTPProxy)
        if (host := resource.spec.virtualhost) is None:
            return []  # The roots that include it have failed too.
        return [Target(default_gateway, [] if resource.spec.tcpproxy else [host.fqdn])]

    def _is_ours(self, proxy: HTTPProxy) -> bool:
        name = class_of(proxy.metadata, proxy.spec.ingress_class_name)
        names = (None, DEFAULT_CLASS, *self._settings.contour.class_names)
        return self._gateway.active and (self._settings.all_classes or name in names)

    def _parse(self, _: Ref, proxy: HTTPProxy) -> ParsedProxy | None:
        return parse_proxy(proxy, self._backends) if self._is_ours(proxy) else None

    def _fqdn_claim(self, ref: Ref, proxy: HTTPProxy) -> Iterator[tuple[str, _Priority]]:
        host = proxy.spec.virtualhost
        if host and self._is_ours(proxy) and not self._not_allowed(ref, host.fqdn):
            yield host.fqdn, (self._gateway.refuses_part(ref.namespace, host.fqdn), seniority(proxy))

    def _tree(self, ref: Ref, proxy: HTTPProxy) -> _Tree | None:
        host = proxy.spec.virtualhost
        if host is None or (parsed := self._parsed.get(ref)) is None:
            return None
        if SchemaErrors.of(proxy).at(Origin(ref, _FQDN)) or not host.fqdn:
            return _Tree(tuple(self._closed_under_meant_names(proxy, host, parsed)), ())
        if refusal := self._not_allowed(ref, host.fqdn) or self._duplicate(ref, host.fqdn):
            return _Tree((), ((ref, (refusal,)),))
        root = self._root(proxy, host)
        claim = replace(root.claim(parsed), wants_tls=host.tls is not None)
        return _Tree((claim,), _by_object(root.reached, root.findings))

    def _closed_under_meant_names(
        self, proxy: HTTPProxy, host: VirtualHost, parsed: ParsedProxy
    ) -> Iterator[HostClaim]:
        """For an invalid fqdn: fails the protected routes closed on the likely name, so that no wildcard
        host gets their requests. A valid root for that name takes precedence."""
        for name in meant_hostnames([host.fqdn])[:1]:
            if name == ANY_HOST or self._not_allowed(proxy.ref, name) or self._root_by_fqdn.get(name):
                continue
            named = replace(host, fqdn=name)
            others = tuple(each for each in proxy.problems if each.field != _FQDN)
            claim = self._root(replace(proxy, problems=others), named).claim(parsed)
            plain, secure = (
                tuple(closed(each) for each in rules if each.is_protected)
                for rules in (claim.plain, claim.secure)
            )
            if plain or secure:
                yield HostClaim(claim.origin, claim.semantics, claim.seniority, name, plain, secure)

    def _not_allowed(self, ref: Ref, fqdn: str) -> Finding | None:
        """An error if roots in the namespace of `ref` may not use `fqdn`."""
        namespaces = self._settings.contour.root_namespaces
        if namespaces and ref.namespace not in namespaces:
            message = f"is not allowed in the namespace {ref.namespace}; see rootNamespaces"
            reason = "RootNamespaceError/RootProxyNotAllowedInNamespace"
            return Finding(Origin(ref, _FQDN[:2]), reason, message)
        if refusal := self._gateway.refusal(ref.namespace, fqdn):
            return Finding(Origin(ref, _FQDN), "ListenerError/NotAllowedByListeners", refusal)
        return None

    def _duplicate(self, ref: Ref, fqdn: str) -> Finding | None:
        if (winner := self._root_by_fqdn.get(fqdn)) != ref:
            message = f"{fqdn} is served by {winner}, which goes first"
            return Finding(Origin(ref, _FQDN), "VirtualHostError/DuplicateVhost", message)
        return None

    def _report(self, ref: Ref, proxy: HTTPProxy) -> Report | None:
        if (parsed := self._parsed.get(ref)) is None:
            return syntax_report(ref, proxy)
        root_findings = list(self._root_findings.members(ref))
        findings = Findings([*parsed.errors], [*parsed.warnings])
        for finding in _in_order(finding for each in root_findings for finding in each):
            (findings.errors if finding.severity is Severity.ERROR else findings.warnings).append(finding)
        conflicts = [each for some in self._conflicts.members(ref) for each in some]
        lost = (each for each in conflicts if each.kind is not ConflictKind.ATTACHED_POLICY)
        findings.warnings += _in_order(_overruled(each) for each in lost if not each.is_error)
        findings.errors += _in_order(
            Finding(each.loser, "RouteError/Refused", each.message) for each in conflicts if each.is_error
        )
        if others := {each for some in self._uncovered.members(ref) for each in some}:
            findings.warnings.append(_not_covering(ref, others))
        if orphaned := not (parsed.is_root or root_findings):
            message = "no root that is served includes it"
            findings.errors.insert(0, Finding(Origin(ref), "Orphaned/Orphaned", message))
        report = validity(HTTPProxyReport, proxy, self._gateway.ref, findings)
        return replace(report, orphaned=orphaned, others=report.others + affected(conflicts))


def _oldest(_: str, priorities: Mapping[Any, _Priority]) -> Ref:
    oldest: Ref = min(priorities, key=priorities.__getitem__)
    return oldest


def _by_object(reached: set[Ref], findings: Findings) -> tuple[tuple[Ref, tuple[Finding, ...]], ...]:
    found = grouped((each.origin.ref, each) for each in dict.fromkeys(findings.errors + findings.warnings))
    return tuple(sorted({**dict.fromkeys(reached, ()), **dict(found)}.items()))


def _overruled(conflict: Conflict) -> Finding:
    error_type = _ERROR_TYPES.get(conflict.kind, "TLSError")
    return Finding(conflict.loser, f"{error_type}/Overruled", conflict.message)


def _not_covering(root: Ref, others: set[Ref]) -> Finding:
    more = f", and {len(others) - 1} more" if len(others) > 1 else ""
    message = f"its protections leave out rules of another namespace on this host: {min(others)}{more}"
    return Finding(Origin(root, _FQDN[:2]), "VirtualHostError/Overruled", message)


def _in_order(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(set(findings), key=lambda finding: (str(finding), finding.reason))
