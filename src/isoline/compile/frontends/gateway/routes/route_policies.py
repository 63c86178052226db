"""What each RoutePolicy does to the rules that name it, and to its targets.

Any error closes the rules that name it. On its targets, only an error in a protection does.
"""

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
from isoline.compile.claims import Section
from isoline.compile.findings import Findings, PolicyError, schema_errors
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.gateway.route_findings import RouteFindings
from isoline.compile.frontends.gateway.routes.effects import Effects
from isoline.compile.policies.answers import direct_response
from isoline.compile.policies.balancing import health_check, request_balancing, slow_start
from isoline.compile.policies.base import INVALID, Context, policy_compilers
from isoline.compile.policies.header_entries import with_usable_headers
from isoline.compile.policies.rule_settings import rule_settings
from isoline.compile.policies.spec_fields import protections, valid_exceptions, without_errors
from isoline.compile.resolve.reference_grants import kind_name
from isoline.identity import Ref
from isoline.model.policies.base import Policies, Policy
from isoline.model.record import Origin, shared
from isoline.model.reports import Finding
from isoline.model.rules import NO_SETTINGS, AppliedPolicy, Layer, RuleSettings
from isoline.model.upstreams import Limits, OutlierDetection

_CLOSED = Effects(closed=True)


class Usable(NamedTuple):
    """A policy without the settings that have errors."""

    spec: RoutePolicySpec | None
    """None if a protection has an error."""
    effects: Effects = _CLOSED
    settings: RuleSettings = NO_SETTINGS
    exceptions: frozenset[Section] = frozenset()

    @property
    def protects(self) -> bool:
        return self.spec is None or bool(protections(self.spec))


class _Compiled(NamedTuple):
    usable: Usable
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
        own = Findings(list(compiled.errors))
        _, effects, settings, _ = self._on(ref, compiled.usable, findings.gateway, own)
        findings.warnings += (Finding(origin, "InvalidPolicy", f"{ref} {each}") for each in own.warnings)
        if own.errors:
            message = f"{ref} cannot be used, so requests fail: {own.errors[0]}"
            findings.unresolved.append(Finding(origin, "InvalidPolicy", message))
            return _CLOSED
        applied = AppliedPolicy(Origin(ref, ("spec",)), Layer.RULE, "", effects.policies, settings)
        return replace(effects, applied=shared((applied,)))

    def attached(self, ref: Ref, gateway: Ref | None, findings: Findings) -> Usable:
        """What the policy does to its targets on a Gateway. `findings` gains only what is due to that."""
        compiled = self._compiled.get(ref)
        return self._on(ref, compiled.usable, gateway, findings) if compiled else Usable(None)

    def usable_spec(self, ref: Ref) -> RoutePolicySpec | None:
        compiled = self._compiled.get(ref)
        return compiled.usable.spec if compiled else None

    def findings(self, ref: Ref) -> Findings:
        compiled = self._compiled.get(ref)
        return Findings(list(compiled.errors), list(compiled.warnings)) if compiled else Findings()

    def _on(self, ref: Ref, usable: Usable, gateway: Ref | None, findings: Findings) -> Usable:
        effects, before = usable.effects, len(findings.errors)
        if usable.spec and gateway:
            for bind in filter(None, (each.for_gateway for each in policy_compilers())):
                with findings.catching():
                    bound = bind(Origin(ref, ("spec",)), usable.spec, self._context(findings), gateway)
                    if policies := Policies(bound):
                        effects = effects.then(Effects(policies=policies))
        return usable._replace(effects=_CLOSED if findings.errors[before:] else effects)

    def _compile(self, ref: Ref, policy: RoutePolicy) -> _Compiled:
        origin, found = Origin(ref, ("spec",)), schema_errors(policy, INVALID)
        exceptions = valid_exceptions(policy, found)
        spec, of_headers = with_usable_headers(origin, policy.spec, found)
        all_errors = [*found, *of_headers]
        while (rest := without_errors(policy, spec, found)) is not None:
            findings = Findings()
            effects = self._effects(origin, rest, findings)
            settings = rule_settings(origin, rest, findings)
            if not findings.errors:
                usable = Usable(rest, effects, settings, exceptions)
                return _Compiled(usable, tuple(all_errors), tuple(findings.warnings))
            spec, found = rest, [each for each in findings.errors if each not in all_errors]
            if not found:  # Dropping a field has not cured its error.
                break
            all_errors += found
        return _Compiled(Usable(None, exceptions=exceptions), tuple(all_errors), ())

    def _effects(self, origin: Origin, spec: RoutePolicySpec, findings: Findings) -> Effects:
        policies: list[Policy | None] = []
        for compiler in policy_compilers():
            with findings.catching():
                policies += compiler.compile(origin, spec, self._context(findings))
        effects = Effects(policies=Policies(policies))
        for part in (_routing, _endpoints):
            with findings.catching():
                effects = effects.then(part(origin, spec, findings))
        return effects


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
