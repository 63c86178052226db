"""What each RoutePolicy does to the rules that name it, and its status. Any error makes it unusable."""

from functools import partial
from typing import NamedTuple

from msgspec.structs import astuple, replace

from isoline.api.gateway.shared import LocalObjectReference, seconds
from isoline.api.isoline.route_policy import (
    CompatibilityPolicy,
    OutlierDetectionPolicy,
    RoutePolicy,
    RoutePolicySpec,
)
from isoline.api.references import references
from isoline.compile.findings import (
    Findings,
    PolicyError,
    condition_of,
    errors,
    is_under,
    resolved_refs,
    schema_errors,
    summary,
    syntax_findings,
    unsupported,
    warnings,
)
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.gateway.route_findings import RouteFindings
from isoline.compile.frontends.gateway.routes.effects import NO_EFFECTS, Effects
from isoline.compile.policies.answers import direct_response
from isoline.compile.policies.balancing import health_check, request_balancing, slow_start
from isoline.compile.policies.base import INVALID, Context, policy_compilers
from isoline.compile.resolve.reference_grants import kind_name
from isoline.identity import Ref
from isoline.model.policies.base import Policies, Policy
from isoline.model.record import Origin
from isoline.model.reports import ConditionsReport, Finding
from isoline.model.upstreams import Limits, OutlierDetection

_CLOSED = Effects(closed=True)


class _Compiled(NamedTuple):
    effects: Effects
    spec: RoutePolicySpec | None
    """None if the spec does not match its schema."""
    errors: tuple[Finding, ...]
    warnings: tuple[Finding, ...]


class RoutePolicies:
    def __init__(self, inputs: Inputs) -> None:
        self._context = partial(Context, inputs.objects, inputs.references, inputs.resolvers)
        self._compiled = inputs.graph.map(inputs.objects.of(RoutePolicy), self._compile)

    def resolve(self, origin: Origin, reference: LocalObjectReference, findings: RouteFindings) -> Effects:
        if (reference.group, reference.kind) != (RoutePolicy.group, RoutePolicy.kind):
            message = f"{kind_name(reference.group, reference.kind)} is not a known filter, so requests fail"
            findings.unresolved.append(Finding(origin, "InvalidKind", message))
            return _CLOSED
        ref, origin = Ref(RoutePolicy.kind, origin.ref.namespace, reference.name), origin.at("name")
        if (compiled := self._compiled.get(ref)) is None:
            findings.unresolved.append(Finding(origin, "PolicyNotFound", f"{ref} does not exist", ref))
            return _CLOSED
        effects, own = compiled.effects, Findings(list(compiled.errors))
        if compiled.spec and findings.gateway:
            for bind in filter(None, (each.for_gateway for each in policy_compilers())):
                with own.catching():
                    bound = bind(Origin(ref, ("spec",)), compiled.spec, self._context(own), findings.gateway)
                    if policies := Policies(bound):
                        effects = effects.then(Effects(policies=policies))
        findings.warnings += (Finding(origin, "InvalidPolicy", f"{ref} {each}") for each in own.warnings)
        if own.errors:
            message = f"{ref} cannot be used, so requests fail: {own.errors[0]}"
            findings.unresolved.append(Finding(origin, "InvalidPolicy", message))
            return _CLOSED
        return effects

    def report(self, ref: Ref, policy: RoutePolicy) -> ConditionsReport | None:
        if (compiled := self._compiled.get(ref)) is None:
            return None
        # The shared compilers give HTTPProxy's `Type/Reason`, but a condition's reason is one word.
        invalid = [replace(each, reason=each.code) for each in compiled.errors]
        unresolved = [each for each in invalid if each.code != INVALID and _is_in_a_reference(each, policy)]
        caveats = f", but {summary(compiled.warnings)}" if compiled.warnings else ""
        findings = syntax_findings(policy) + errors(invalid) + warnings(compiled.warnings)
        rejections = [replace(each, reason=INVALID) for each in invalid]
        accepted = condition_of("Accepted", rejections, f"The policy is accepted{caveats}")
        return ConditionsReport(
            generation=policy.metadata.generation,
            findings=tuple({(each.origin, each.message): each for each in findings}.values()),
            conditions=(accepted, resolved_refs(unresolved), *unsupported(policy)),
        )

    def _compile(self, ref: Ref, policy: RoutePolicy) -> _Compiled:
        findings = Findings(schema_errors(policy, INVALID))
        if findings.errors:
            return _Compiled(NO_EFFECTS, None, tuple(findings.errors), ())
        origin, spec = Origin(ref, ("spec",)), policy.spec
        policies: list[Policy | None] = []
        for compiler in policy_compilers():
            with findings.catching():
                policies += compiler.compile(origin, spec, self._context(findings))
        effects = Effects(policies=Policies(policies))
        for part in (_routing, _endpoints):
            with findings.catching():
                effects = effects.then(part(origin, spec, findings))
        return _Compiled(effects, spec, tuple(findings.errors), tuple(findings.warnings))


def _is_in_a_reference(finding: Finding, policy: RoutePolicy) -> bool:
    return any(is_under(finding.origin.field, each.field) for each in references(policy))


def _routing(origin: Origin, spec: RoutePolicySpec, _: Findings) -> Effects:
    """The fields that change a rule's action or matches, rather than add a filter."""
    response, delegation = spec.direct_response_policy, spec.delegation_policy
    compatibility = spec.compatibility_policy or CompatibilityPolicy()
    return Effects(
        answer=direct_response(origin.at("directResponsePolicy"), response) if response else None,
        reflection=bool(spec.grpc_policy and spec.grpc_policy.reflection),
        children=delegation.allowed_routes.namespaces if delegation else None,
        edge_features=compatibility.edge_features,
        websockets=not compatibility.refuse_websockets,
    )


def _endpoints(origin: Origin, spec: RoutePolicySpec, findings: Findings) -> Effects:
    """The cluster's settings. Unset ones are left out, so that a backend's policy can add to its rule's."""
    balancing, keys = request_balancing(origin, spec.load_balancer_policy, findings)
    checked, breakers = spec.health_check_policy, spec.circuit_breaker_policy
    check = health_check(origin.at("healthCheckPolicy"), checked)
    if check and checked:
        check = replace(check, port=checked.port, grpc_service=checked.grpc.service if checked.grpc else None)
    settings = {
        "balancing": spec.load_balancer_policy and balancing,
        "slow_start": slow_start(origin.at("slowStartPolicy"), spec.slow_start_policy, balancing),
        "health_check": check,
        "outlier_detection": _outlier_detection(origin, spec.outlier_detection_policy),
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
            raise PolicyError(origin.at("outlierDetectionPolicy", field), INVALID, "must be more than 0")
    interval, shortest, longest = (seconds(text) or 0 for text in times.values())
    failures, percent = policy.consecutive_server_errors, policy.max_ejection_percent
    return OutlierDetection(failures, interval, shortest, max(shortest, longest), percent)
