"""Builds a GRPCRoute for its Service parents."""

from collections import Counter
from collections.abc import Iterator

from isoline.api.gateway.grpcroute import GRPCBackendRef, GRPCRoute, GRPCRouteMatch, GRPCRouteRule
from isoline.api.kubernetes.core import Service
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.gateway.backends.policies import BackendPolicies
from isoline.compile.frontends.gateway.proxyless import names
from isoline.compile.frontends.gateway.proxyless.limits import unsupported_fields
from isoline.compile.frontends.gateway.route_findings import RULES, RouteFindings
from isoline.compile.frontends.gateway.routes.filters import may_be_protected
from isoline.compile.frontends.gateway.routes.matches import grpc_match
from isoline.compile.frontends.gateway.routes.service_parents import ServiceParent, attach_to_services
from isoline.compile.objects import seniority
from isoline.compile.resolve.reference_grants import kind_name
from isoline.identity import Ref
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding
from isoline.model.rules import Rank
from isoline.model.tables import CallRule
from isoline.model.upstreams import Protocol


class RankedRule(Record, frozen=True):
    origin: Origin
    rank: Rank
    rule: CallRule


class ServiceRoute(Record, frozen=True, kw_only=True):
    route: GRPCRoute
    parents: tuple[ServiceParent, ...]
    rules: tuple[RankedRule, ...]
    """If there are `rejections`, only the rules that fail closed."""
    rejections: tuple[Finding, ...]
    invalid: tuple[Finding, ...]
    unresolved: tuple[Finding, ...]
    ignored: tuple[Finding, ...]


class ServiceRoutes:
    def __init__(self, inputs: Inputs, policies: BackendPolicies) -> None:
        self._inputs, self._services, self._policies = inputs, inputs.resolvers.services, policies

    def build(self, ref: Ref, route: GRPCRoute) -> ServiceRoute | None:
        parents = tuple(attach_to_services(self._inputs, route))
        if not parents:
            return None
        findings = RouteFindings()
        rejections = findings.read_schema_errors(route) + unsupported_fields(route)
        rules = [
            rule
            for position in range(len(route.spec.rules))
            for rule in self._rules(route, position, findings, bool(rejections))
        ]
        if findings.are_all_invalid(route.spec.rules):
            rejections += findings.errors
        return ServiceRoute(
            route=route,
            parents=parents,
            rules=tuple(rules),
            rejections=tuple(rejections),
            invalid=tuple(findings.errors),
            unresolved=tuple(findings.unresolved),
            ignored=tuple(findings.ignored),
        )

    def _rules(
        self, route: GRPCRoute, position: int, findings: RouteFindings, rejected: bool
    ) -> Iterator[RankedRule]:
        origin, spec = Origin(route.ref, (*RULES, position)), route.spec.rules[position]
        calls = enumerate(spec.matches or [GRPCRouteMatch()])
        matches = [grpc_match(origin.at("matches", index), each, findings) for index, each in calls]
        invalid = findings.is_invalid(origin)
        shares = () if invalid else self._shares(origin, spec, findings)
        if invalid or rejected:
            if not may_be_protected(route, origin, spec):
                return
            shares = ((names.CLOSED, 1),)  # Dropping the rule would send its calls to a broader one.
        for index, (match, rank) in enumerate(matches):
            here = origin.at("matches", index) if len(matches) > 1 else origin
            yield RankedRule(here, (*rank, *seniority(route), position, index), CallRule(match, shares))

    def _shares(
        self, origin: Origin, spec: GRPCRouteRule, findings: RouteFindings
    ) -> tuple[tuple[str, int], ...]:
        weights: Counter[str] = Counter()
        for position, backend in enumerate(spec.backend_refs):
            destination = self._destination(origin.at("backendRefs", position), backend, findings)
            weights[destination] += backend.weight
        return tuple((+weights).items()) or ((names.NO_BACKEND, 1),)

    def _destination(self, origin: Origin, backend: GRPCBackendRef, findings: RouteFindings) -> str:
        """No ReferenceGrant is needed: the client could dial that Service itself."""
        if (backend.group, backend.kind) != (Service.group, Service.kind):
            kind = kind_name(backend.group, backend.kind)
            message = f"must name a Service for a Service parent, not {kind}"
            findings.unresolved.append(Finding(origin.at("kind"), "InvalidKind", message))
            return names.NO_BACKEND
        ref, port = backend.target(origin.ref), backend.port
        target = self._services.resolve(origin, ref, port or 0, Protocol.HTTP2)
        if isinstance(target, Finding):
            findings.unresolved.append(target)
        else:
            if policy := self._policies.tls_policy(ref, target.port_name, findings):
                message = f"{policy} binds proxies only; a gRPC client uses its own credentials"
                findings.ignore(origin, message)
            if traffic := self._policies.traffic_policy(ref, findings):
                findings.ignore(origin, f"{traffic.ref} binds proxies only, not gRPC clients")
        return names.destination(ref, port or 0)  # An invalid backend has no endpoints, so its calls fail.
