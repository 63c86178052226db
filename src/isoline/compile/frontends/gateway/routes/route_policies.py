"""What each RoutePolicy does to the rules that name it, and to its targets.

Any error closes the rules that name it. On its targets, only an error in a protection does.
"""

from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from isoline.api.gateway.shared import LocalObjectReference
from isoline.api.isoline.route_policy import (
    RoutePolicy,
    RoutePolicySpec,
)
from isoline.compile.claims import Section
from isoline.compile.findings import Findings, schema_errors
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.gateway.route_findings import RouteFindings
from isoline.compile.policies.base import INVALID, Context
from isoline.compile.policies.effects import Effects
from isoline.compile.policies.header_entries import with_usable_headers
from isoline.compile.policies.rule_settings import rule_settings
from isoline.compile.policies.spec_effects import on_gateway, spec_effects
from isoline.compile.policies.spec_fields import protections, valid_exceptions, without_errors
from isoline.compile.resolve.reference_grants import kind_name
from isoline.identity import Ref
from isoline.model.record import Origin, shared
from isoline.model.reports import Finding
from isoline.model.rules import NO_SETTINGS, AppliedPolicy, Layer, RuleSettings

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
            effects = on_gateway(
                effects, Origin(ref, ("spec",)), usable.spec, self._context(findings), gateway
            )
        return usable._replace(effects=_CLOSED if findings.errors[before:] else effects)

    def _compile(self, ref: Ref, policy: RoutePolicy) -> _Compiled:
        origin, found = Origin(ref, ("spec",)), schema_errors(policy, INVALID)
        exceptions = valid_exceptions(policy, found)
        spec, of_headers = with_usable_headers(origin, policy.spec, found)
        found = [*found, *of_headers]
        all_errors = list(found)
        while (rest := without_errors(policy, spec, found)) is not None:
            findings = Findings()
            effects = spec_effects(origin, rest, self._context(findings))
            settings = rule_settings(origin, rest, findings)
            if not findings.errors:
                usable = Usable(rest, effects, settings, exceptions)
                return _Compiled(usable, tuple(all_errors), tuple(findings.warnings))
            spec, found = rest, [each for each in findings.errors if each not in all_errors]
            if not found:  # Dropping a field has not cured its error.
                break
            all_errors += found
        return _Compiled(Usable(None, exceptions=exceptions), tuple(all_errors), ())
