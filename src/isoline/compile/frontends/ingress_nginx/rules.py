"""Locations as the model's rules. Their policies are built by RoutePolicy's compilers."""

from typing import NamedTuple

from msgspec.structs import replace

from isoline.compile.findings import Findings, PolicyError
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.ingress_nginx.locations import Location, Source, Spec
from isoline.compile.policies.base import Context
from isoline.compile.policies.effects import NO_EFFECTS, Effects, incompatibility
from isoline.compile.policies.local_rate_limit import with_own_buckets
from isoline.compile.policies.rule_settings import rule_settings
from isoline.compile.policies.spec_effects import on_gateway, spec_effects
from isoline.model.record import shared
from isoline.model.reports import Finding
from isoline.model.rules import AppliedPolicy, Forward, Layer, Rule


class _Compiled(NamedTuple):
    effects: Effects
    error: Finding | None
    warnings: tuple[Finding, ...]


class Specs:
    def __init__(self, inputs: Inputs) -> None:
        self._inputs, self._gateway = inputs, inputs.default_gateway.ref
        self.of_defaults = inputs.graph.memo(self.compile)
        """For the specs that all Ingresses share."""

    def compile(self, spec: Spec) -> _Compiled:
        inputs, origin, findings = self._inputs, spec.origin, Findings()
        context = Context(inputs.objects, inputs.references, inputs.resolvers, findings)
        effects = spec_effects(origin, spec.spec, context)
        effects = on_gateway(effects, origin, spec.spec, context, self._gateway)
        settings = rule_settings(origin, spec.spec, findings)
        policies = with_own_buckets(effects.policies, origin)
        applied = AppliedPolicy(origin, Layer.RULE, "", policies, settings)
        error = replace(findings.errors[0], origin=origin) if findings.errors else None
        warnings = tuple(replace(each, origin=origin) for each in findings.warnings)
        return _Compiled(replace(effects, policies=policies, applied=(applied,)), error, warnings)


class Rules:
    """For one Ingress, whose locations mostly have the same specs."""

    def __init__(self, source: Source, specs: Specs) -> None:
        self._source, self._specs = source, specs
        self._compiled: dict[Spec, _Compiled] = {}
        self._together: dict[tuple[Spec, ...], Effects] = {}

    def of(self, location: Location) -> Rule:
        """Raises PolicyError if a policy cannot be built."""
        effects = self._together.get(location.specs) or self._effects(location)
        action = effects.answer or location.action
        if isinstance(action, Forward):
            action = _forward(action, effects)
        return Rule(
            location.origin,
            shared(location.match),
            action,
            location.rank,
            policies=effects.policies,
            edge_features=effects.edge_features,
            applied=effects.applied,
        )

    def _effects(self, location: Location) -> Effects:
        effects = NO_EFFECTS
        for spec in location.specs:
            effects = effects.then(self._one(spec))
        if message := incompatibility(effects.policies, None):
            raise PolicyError(location.origin, "IncompatibleFilters", message)
        effects = self._together[location.specs] = shared(effects)
        return effects

    def _one(self, spec: Spec) -> Effects:
        if (compiled := self._compiled.get(spec)) is None:
            is_own = spec.origin.ref == self._source.ingress.ref
            compiled = self._compiled[spec] = (self._specs.compile if is_own else self._specs.of_defaults)(
                spec
            )
            self._source.findings.warnings += compiled.warnings if is_own else ()
        if compiled.error:
            raise PolicyError.of(compiled.error, compiled.error.reason)
        return compiled.effects


def _forward(forward: Forward, effects: Effects) -> Forward:
    if tuning := dict(effects.tuning):
        backends = (
            replace(one, upstream=one.upstream and one.upstream.tuned(**tuning)) for one in forward.backends
        )
        forward = replace(forward, backends=tuple(backends))
    if effects.hash_keys:
        forward = replace(forward, handling=replace(forward.handling, hash_keys=effects.hash_keys))
    return forward
