"""Routes are indexed by their parent Services. Nothing is made for a Service until a client asks."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from isoline.api.gateway.grpcroute import GRPCRoute
from isoline.compile.findings import condition_of, errors, resolved_refs, summary, unsupported, warnings
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.gateway.backends.policies import BackendPolicies
from isoline.compile.frontends.gateway.proxyless import names
from isoline.compile.frontends.gateway.proxyless.routes import (
    RankedRule,
    ServiceRoute,
    ServiceRoutes,
)
from isoline.compile.frontends.gateway.routes.reports import partially_invalid
from isoline.compile.frontends.gateway.routes.service_parents import ServiceParent
from isoline.identity import Ref, format_field
from isoline.model.matching.matches import Match
from isoline.model.record import Origin, Record
from isoline.model.reports import UNSUPPORTED, Condition, Finding, ParentReport, RouteReport, distinct
from isoline.model.sidecars import MESH
from isoline.model.tables import CallRule
from isoline.model.upstreams import Endpoint, Protocol

_Scope = tuple[Ref, str]
"""A Service, and the namespace of some of its routes."""

Shadowed = tuple[ServiceParent, Finding]


class _Claim(Record, frozen=True):
    parents: tuple[ServiceParent, ...]
    """The route's parents that name this Service."""
    rules: tuple[RankedRule, ...]
    accepted: bool

    def covers(self, port: int | None) -> bool:
        return any(each.port in (None, port) for each in self.parents)


class ProxylessFrontEnd:
    def __init__(self, inputs: Inputs, policies: BackendPolicies) -> None:
        graph = inputs.graph
        self._services, self._endpoints = inputs.resolvers.services, inputs.endpoints
        self._built = graph.map(inputs.objects.of(GRPCRoute), ServiceRoutes(inputs, policies).build)
        self._claims = graph.group(self._built, _by_scope)
        self._shadowed = graph.group(self._claims, _by_loser)

    def amend(self, ref: Ref, report: RouteReport) -> RouteReport:
        """Adds the Service parents to the report for Gateways and sidecars."""
        if ref.kind != GRPCRoute.kind or (built := self._built.get(ref)) is None:
            return report
        shadowed = [each for group in self._shadowed.members(ref) for each in group]
        return with_service_parents(report, built, sorted(shadowed, key=lambda each: str(each[1])))

    def rules(self, target: str, client_namespace: str) -> tuple[CallRule, ...]:
        parsed = names.read_target(target, client_namespace)
        if parsed is None:
            return (CallRule(Match(), ((names.NOT_A_SERVICE, 1),)),)
        service, port = parsed
        rules: list[CallRule] = []
        # The routes in a client's own namespace take the place of those that the Service's owner wrote.
        for namespace in dict.fromkeys((client_namespace, service.namespace)):
            claims = [claim for claim in self._claims.members((service, namespace)) if claim.covers(port)]
            rules += (each.rule for each, _ in _in_order(claims))
            if any(claim.accepted for claim in claims):
                return tuple(rules)
        return (*rules, CallRule(Match(), ((names.destination(service, port), 1),)))

    def endpoints(self, destination: str) -> tuple[Endpoint, ...]:
        if (named := names.read_destination(destination)) is None:
            return ()
        service, port = named
        target = self._services.resolve(Origin(service), service, port, Protocol.HTTP2)
        return () if isinstance(target, Finding) else self._endpoints.of(target.upstream)


def _by_scope(ref: Ref, built: ServiceRoute) -> Iterator[tuple[_Scope, _Claim]]:
    attached = [each for each in built.parents if not each.refusal]
    for service in {each.service for each in attached}:
        parents = tuple(each for each in attached if each.service == service)
        yield (service, ref.namespace), _Claim(parents, built.rules, accepted=not built.rejections)


def _in_order(claims: list[_Claim]) -> list[tuple[RankedRule, _Claim]]:
    return sorted(((rule, claim) for claim in claims for rule in claim.rules), key=lambda pair: pair[0].rank)


def _by_loser(scope: _Scope, claims: Mapping[Ref, _Claim]) -> Iterator[tuple[Ref, tuple[Shadowed, ...]]]:
    """The rules that never get a call, because an earlier one has the same match."""
    earlier: dict[Match, list[tuple[Origin, _Claim]]] = defaultdict(list)
    shadowed: dict[Ref, list[Shadowed]] = defaultdict(list)
    for each, claim in _in_order(list(claims.values())):
        before = earlier[each.rule.match]
        for parent in claim.parents:
            if winner := next((origin for origin, other in before if other.covers(parent.port)), None):
                message = f"is shadowed on {scope[0]} by {winner.ref} {format_field(winner.field)}"
                shadowed[each.origin.ref].append((parent, Finding(each.origin, "Shadowed", message)))
        before.append((each.origin, claim))
    return ((route, tuple(found)) for route, found in shadowed.items())


def with_service_parents(
    report: RouteReport, built: ServiceRoute, shadowed: Sequence[Shadowed]
) -> RouteReport:
    if any(each.gateway.kind == MESH for each in report.parents):
        return _beside_sidecars(report, built, shadowed)
    parents = tuple(_parent_report(built, each, shadowed) for each in built.parents)
    refusals = (each.refusal for each in built.parents if each.refusal)
    findings = errors(built.rejections, refusals, built.invalid, built.unresolved)
    findings += warnings(built.ignored, (finding for _, finding in shadowed))
    return replace(report, parents=report.parents + parents, findings=distinct(report.findings + findings))


def _parent_report(built: ServiceRoute, parent: ServiceParent, shadowed: Sequence[Shadowed]) -> ParentReport:
    return ParentReport(parent.parent, parent.service, tuple(_conditions(built, parent, shadowed)))


def _beside_sidecars(report: RouteReport, built: ServiceRoute, shadowed: Sequence[Shadowed]) -> RouteReport:
    """A parent has one status entry. It is the sidecars', unless only gRPC clients accept the route."""
    parents, findings = {each.parent: each for each in report.parents}, report.findings
    for each in (each for each in built.parents if not each.refusal):
        entry, lost = parents[each.parent], (*built.rejections, *built.ignored)
        if not (accepted := entry.conditions[0]).status:
            if built.rejections:
                continue
            entry = _parent_report(built, each, shadowed)
            lost = (Finding(each.origin, accepted.reason, f"sidecars refuse the route: {accepted.message}"),)
            findings = tuple(warnings([one])[0] if one.origin == each.origin else one for one in findings)
        else:
            findings += warnings(lost)
        parents[each.parent] = _with_unsupported(entry, lost) if lost else entry
    return replace(report, parents=tuple(parents.values()), findings=distinct(findings))


def _with_unsupported(entry: ParentReport, lost: Sequence[Finding]) -> ParentReport:
    earlier = [each.message for each in entry.conditions if each.type == UNSUPPORTED]
    others = (each for each in entry.conditions if each.type != UNSUPPORTED)
    condition = Condition(UNSUPPORTED, True, "UnsupportedValue", summary([*earlier, *lost]))
    return replace(entry, conditions=(*others, condition))


def _conditions(built: ServiceRoute, parent: ServiceParent, lost: Sequence[Shadowed]) -> Iterator[Condition]:
    shadowed = [finding for each, finding in lost if each == parent]
    rejections = built.rejections or ((parent.refusal,) if parent.refusal else ())
    namespace = built.route.metadata.namespace
    scope = "" if namespace == parent.service.namespace else f" for the clients in namespace {namespace}"
    caveats = f", but {summary(shadowed)}" if shadowed else ""
    yield condition_of("Accepted", rejections, f"The route is accepted{scope}{caveats}")
    yield resolved_refs(built.unresolved)
    if built.invalid and not rejections:
        yield partially_invalid(built.route, built.invalid)
    yield from unsupported(built.route, built.ignored)
