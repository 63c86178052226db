"""What each RoutePolicy does to the rules that name it, and its status. Any error makes it unusable."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import astuple, replace

from isoline.api.contour.extension import ExtensionService
from isoline.api.contour.security import AuthorizationServer, RateLimitPolicy
from isoline.api.gateway.shared import LocalObjectReference, seconds
from isoline.api.isoline.route_policy import (
    CompatibilityPolicy,
    GRPCPolicy,
    OutlierDetectionPolicy,
    RoutePolicy,
    RoutePolicySpec,
)
from isoline.api.schema.resource import ProblemKind
from isoline.compile.findings import (
    Findings,
    PolicyError,
    errors,
    problem_finding,
    resolved_refs,
    summary,
    syntax_findings,
    unsupported,
    verdict,
    warnings,
)
from isoline.compile.frontends.gateway.route_findings import RouteFindings
from isoline.compile.frontends.gateway.routes.effects import Effects
from isoline.compile.objects import Objects
from isoline.compile.policies import rate_limits
from isoline.compile.policies.address_filter import address_filters
from isoline.compile.policies.answers import direct_response
from isoline.compile.policies.balancing import health_check, request_balancing, slow_start
from isoline.compile.policies.cors import cors
from isoline.compile.policies.external_services import authorization_server, global_limit, jwt_authn
from isoline.compile.policies.headers import cookie_changes
from isoline.compile.policies.transcoding import Transcodings
from isoline.compile.resolve.reference_grants import References, kind_name
from isoline.compile.resolve.shared import Shared
from isoline.identity import Ref
from isoline.incremental import Graph
from isoline.model.policies import Authorization, JwtAuthn, Policies
from isoline.model.record import Origin
from isoline.model.reports import ConditionsReport, Finding
from isoline.model.upstreams import Limits, OutlierDetection

_CLOSED = Effects(closed=True)
_INVALID = "Invalid"
_REFERENCE_FIELDS = frozenset({"extensionRef", "secretName", "caSecret", "descriptorSet"})


class _Judged(NamedTuple):
    effects: Effects
    descriptors: rate_limits.Descriptors | None
    """What they count against depends on the Gateway."""
    errors: tuple[Finding, ...]
    warnings: tuple[Finding, ...]


class RoutePolicies:
    def __init__(self, graph: Graph, objects: Objects, references: References, shared: Shared) -> None:
        self._references, self._shared = references, shared
        self._transcodings = Transcodings(graph, objects)
        self._judged = graph.map(objects.of(RoutePolicy), self._judge)

    def resolve(self, origin: Origin, reference: LocalObjectReference, findings: RouteFindings) -> Effects:
        if (reference.group, reference.kind) != (RoutePolicy.group, RoutePolicy.kind):
            message = f"{kind_name(reference.group, reference.kind)} is not a known filter, so requests fail"
            findings.unresolved.append(Finding(origin, "InvalidKind", message))
            return _CLOSED
        ref, origin = Ref(RoutePolicy.kind, origin.ref.namespace, reference.name), origin.at("name")
        if (judged := self._judged.get(ref)) is None:
            findings.unresolved.append(Finding(origin, "PolicyNotFound", f"{ref} does not exist", ref))
            return _CLOSED
        effects, own = judged.effects, Findings(list(judged.errors))
        if judged.descriptors and findings.gateway:
            with own.catching():
                here = Origin(ref, ("spec", "rateLimitPolicy", "global"))
                if self._shared.rate_limit_service(findings.gateway) is None:
                    raise PolicyError(here, _INVALID, f"{findings.gateway} has no rate-limit service")
                limit = global_limit(here, judged.descriptors, findings.gateway, self._shared, own)
                effects = replace(effects, policies=replace(effects.policies, global_limit=limit))
        findings.warnings += (Finding(origin, "InvalidPolicy", f"{ref} {each}") for each in own.warnings)
        if own.errors:
            message = f"{ref} cannot be used, so requests fail: {own.errors[0]}"
            findings.unresolved.append(Finding(origin, "InvalidPolicy", message))
            return _CLOSED
        return effects

    def report(self, ref: Ref, policy: RoutePolicy) -> ConditionsReport | None:
        if (judged := self._judged.get(ref)) is None:
            return None
        # A condition's reason is one word, where HTTPProxy's have a type before them.
        invalid = [replace(each, reason=each.reason.rpartition("/")[2]) for each in judged.errors]
        unresolved = [each for each in invalid if each.reason != _INVALID and _is_reference(each)]
        caveats = f", but {summary(judged.warnings)}" if judged.warnings else ""
        findings = syntax_findings(policy) + errors(invalid) + warnings(judged.warnings)
        return ConditionsReport(
            generation=policy.metadata.generation,
            findings=tuple({(each.origin, each.message): each for each in findings}.values()),
            conditions=(
                verdict(
                    "Accepted",
                    [replace(each, reason=_INVALID) for each in invalid],
                    f"The policy is accepted{caveats}",
                ),
                resolved_refs(unresolved),
                *unsupported(policy),
            ),
        )

    def _judge(self, ref: Ref, policy: RoutePolicy) -> _Judged:
        # Even an unknown field spoils it, since that may be a protection with a slip in its name.
        problems = (each for each in policy.problems if each.kind is not ProblemKind.DUPLICATE_KEY)
        findings = Findings([problem_finding(policy, each, _INVALID) for each in problems])
        origin, spec = Origin(ref, ("spec",)), policy.spec
        effects, descriptors = Effects(), None
        if not findings.errors:
            for part in (self._protections, _answers, _endpoints, self._extras):
                with findings.catching():
                    effects = effects.then(part(origin, spec, findings))
            with findings.catching():
                wanted = (spec.rate_limit_policy or RateLimitPolicy()).global_
                descriptors = rate_limits.descriptors(origin.at("rateLimitPolicy", "global"), wanted)
        return _Judged(effects, descriptors, tuple(findings.errors), tuple(findings.warnings))

    def _protections(self, origin: Origin, spec: RoutePolicySpec, findings: Findings) -> Effects:
        limit = (spec.rate_limit_policy or RateLimitPolicy()).local
        policies = Policies(
            address_filters(origin, spec.ip_allow_policy, spec.ip_deny_policy),
            tuple(self._jwt_authns(origin, spec)),
            rate_limits.local_limits(origin.at("rateLimitPolicy", "local"), limit, findings),
        )
        checks = tuple(self._authorizations(origin.at("authorization"), spec.authorization))
        return Effects(authorizations=checks, policies=policies)

    def _jwt_authns(self, origin: Origin, spec: RoutePolicySpec) -> Iterator[JwtAuthn]:
        providers, policy = spec.jwt_providers, spec.jwt_verification_policy
        here, required = origin.at("jwtVerificationPolicy"), policy.require if policy else ""
        if policy and policy.disabled:
            if required:
                raise PolicyError(here, _INVALID, "cannot have both require and disabled")
            return
        chosen = [
            position
            for position, each in enumerate(providers)
            if (each.name == required if required else each.default or len(providers) == 1)
        ]
        if len(chosen) == 1:
            yield jwt_authn(origin.at("jwtProviders", chosen[0]), providers[chosen[0]], self._shared)
        elif required:
            raise PolicyError(here.at("require"), _INVALID, "must name exactly one of jwtProviders")
        elif providers:
            message = "must have exactly one default, unless jwtVerificationPolicy requires one"
            raise PolicyError(origin.at("jwtProviders"), _INVALID, message)

    def _authorizations(self, origin: Origin, spec: AuthorizationServer | None) -> Iterator[Authorization]:
        if spec is None or (spec.auth_policy and spec.auth_policy.disabled):
            return
        named = spec.extension_ref
        server = Ref(ExtensionService.kind, named.namespace or origin.ref.namespace, named.name)
        if refusal := self._references.refusal(origin.at("extensionRef"), server):
            raise PolicyError.of(refusal, refusal.reason)
        yield authorization_server(origin, spec, self._shared)

    def _extras(self, origin: Origin, spec: RoutePolicySpec, _: Findings) -> Effects:
        grpc, delegation = spec.grpc_policy or GRPCPolicy(), spec.delegation_policy
        transcoding = self._transcodings.of(origin.at("grpcPolicy", "transcoding"), grpc.transcoding)
        compatibility = spec.compatibility_policy or CompatibilityPolicy()
        return Effects(
            policies=Policies(grpc_web=grpc.web, transcoding=transcoding),
            reflection=grpc.reflection,
            children=delegation.allowed_routes.namespaces if delegation else None,
            edge_features=compatibility.edge_features,
            websockets=not compatibility.refuse_websockets,
        )


def _is_reference(finding: Finding) -> bool:
    return not _REFERENCE_FIELDS.isdisjoint(finding.origin.field)


def _answers(origin: Origin, spec: RoutePolicySpec, findings: Findings) -> Effects:
    response = spec.direct_response_policy
    return Effects(
        answer=direct_response(origin.at("directResponsePolicy"), response) if response else None,
        cors=cors(origin.at("corsPolicy"), spec.cors_policy, findings),
        policies=Policies(
            cookies=cookie_changes(origin.at("cookieRewritePolicies"), spec.cookie_rewrite_policies)
        ),
    )


def _endpoints(origin: Origin, spec: RoutePolicySpec, findings: Findings) -> Effects:
    """Only what is set, so that a backend's policy can add to its rule's."""
    balancing, keys = request_balancing(origin.at("loadBalancerPolicy"), spec.load_balancer_policy, findings)
    checked, breakers = spec.health_check_policy, spec.circuit_breaker_policy
    check = health_check(origin.at("healthCheckPolicy"), checked)
    if check and checked:
        check = replace(check, port=checked.port, grpc_service=checked.grpc.service if checked.grpc else None)
    settings = {
        "balancing": spec.load_balancer_policy and balancing,
        "slow_start": slow_start(origin.at("slowStartPolicy"), spec.slow_start_policy, balancing),
        "health_check": check,
        "outlier_detection": _outlier_detection(
            origin.at("outlierDetectionPolicy"), spec.outlier_detection_policy
        ),
        "limits": breakers and Limits(*astuple(breakers)),
    }
    return Effects(tuning=tuple(each for each in settings.items() if each[1]), hash_keys=keys)


def _outlier_detection(origin: Origin, policy: OutlierDetectionPolicy | None) -> OutlierDetection | None:
    if policy is None:
        return None
    times = {
        "interval": policy.interval,
        "baseEjectionTime": policy.base_ejection_time,
        "maxEjectionTime": policy.max_ejection_time,
    }
    for field, text in times.items():
        if not seconds(text):
            raise PolicyError(origin.at(field), _INVALID, "must be more than 0")
    interval, shortest, longest = (seconds(text) or 0 for text in times.values())
    return OutlierDetection(
        policy.consecutive_server_errors,
        interval,
        shortest,
        max(shortest, longest),
        policy.max_ejection_percent,
    )
