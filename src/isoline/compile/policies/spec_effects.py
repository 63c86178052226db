"""What a RoutePolicy's spec does to a rule. Errors go to the context's findings."""

from msgspec.structs import astuple, replace

from isoline.api.gateway.shared import seconds
from isoline.api.isoline.route_policy import (
    CompatibilityPolicy,
    OutlierDetectionPolicy,
    RoutePolicySpec,
)
from isoline.compile.findings import Findings, PolicyError
from isoline.compile.policies.answers import direct_response
from isoline.compile.policies.balancing import health_check, request_balancing, slow_start
from isoline.compile.policies.base import INVALID, Context, policy_compilers
from isoline.compile.policies.effects import Effects
from isoline.compile.policies.redirects import path_rewrite, policy_redirect
from isoline.identity import Ref
from isoline.model.policies.base import Policies, Policy
from isoline.model.record import Origin
from isoline.model.upstreams import Limits, OutlierDetection


def spec_effects(origin: Origin, spec: RoutePolicySpec, context: Context) -> Effects:
    findings = context.findings
    policies: list[Policy | None] = []
    for compiler in policy_compilers():
        with findings.catching():
            policies += compiler.compile(origin, spec, context)
    effects = Effects(policies=Policies(policies))
    for part in (_routing, _endpoints):
        with findings.catching():
            effects = effects.then(part(origin, spec, findings))
    return effects


def on_gateway(
    effects: Effects, origin: Origin, spec: RoutePolicySpec, context: Context, gateway: Ref
) -> Effects:
    """With the spec's policies that depend on the Gateway."""
    for bind in filter(None, (each.for_gateway for each in policy_compilers())):
        with context.findings.catching():
            if policies := Policies(bind(origin, spec, context, gateway)):
                effects = effects.then(Effects(policies=policies))
    return effects


def _routing(origin: Origin, spec: RoutePolicySpec, _: Findings) -> Effects:
    """The fields that change a rule's action or matches, rather than add a filter."""
    response, delegation = spec.direct_response_policy, spec.delegation_policy
    compatibility = spec.compatibility_policy or CompatibilityPolicy()
    redirect = policy_redirect(origin, spec)
    return Effects(
        path=None if redirect else path_rewrite(origin, spec.path_rewrite_policy),
        answer=redirect
        or (direct_response(origin.at("directResponsePolicy"), response) if response else None),
        reflection=bool(spec.grpc_policy and spec.grpc_policy.reflection),
        children=delegation.allowed_routes.namespaces if delegation else None,
        edge_features=compatibility.edge_features,
        websockets=not compatibility.refuse_websockets,
        backend_protocol=compatibility.backend_protocol,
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
