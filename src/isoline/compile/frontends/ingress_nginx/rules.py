"""Locations as the model's rules. Their policies are built by RoutePolicy's compilers."""

from collections.abc import Iterable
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
from isoline.model.rules import AppliedPolicy, Forward, Layer, Respond, Rule


class _Compiled(NamedTuple):
    effects: Effects
    error: Finding | None = None
    warnings: tuple[Finding, ...] = ()


class Specs:
    """Those of no Ingress are compiled once, and so is each combination of them."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs, self._gateway = inputs, inputs.default_gateway.ref
        self.of_defaults = inputs.graph.memo(self.compile)
        self.all_of_defaults = inputs.graph.memo(self._all_of_defaults)

    def compile(self, spec: Spec) -> _Compiled:
        inputs, origin, findings = self._inputs, spec.origin, Findings()
        context = Context(inputs.objects, inputs.references, inputs.resolvers, findings)
        effects = spec_effects(origin, spec.spec, context)
        effects = on_gateway(effects, origin, spec.spec, context, self._gateway)
        settings = shared(rule_settings(origin, spec.spec, findings))
        policies = with_own_buckets(effects.policies, origin)
        layer = Layer.DEFAULT if spec.is_default else Layer.ANNOTATION
        applied = AppliedPolicy(
            origin,
            layer,
            "",
            policies,
            settings,
            rewrites_path=bool(effects.path),
            hashes=bool(effects.hash_keys),
        )
        error = replace(findings.errors[0], origin=origin) if findings.errors else None
        warnings = tuple(replace(each, origin=origin) for each in findings.warnings)
        return _Compiled(replace(effects, policies=policies, applied=(applied,)), error, warnings)

    def _all_of_defaults(self, specs: tuple[Spec, ...]) -> _Compiled:
        return _together(map(self.compile, specs))


def _together(parts: Iterable[_Compiled]) -> _Compiled:
    effects = NO_EFFECTS
    for each in parts:
        if each.error:
            return each
        effects = effects.then(each.effects)
    return _Compiled(effects)


class Rules:
    """For one Ingress, whose locations mostly have the same specs. A policy's error raises PolicyError."""

    def __init__(self, source: Source, specs: Specs) -> None:
        self._source, self._specs = source, specs
        self._own: dict[Spec, _Compiled] = {}
        self._together: dict[tuple[Spec, ...], _Compiled] = {}

    def of(self, location: Location) -> Rule:
        effects = self._effects(location.specs)
        if message := incompatibility(effects.policies, None):
            raise PolicyError(location.origin, "IncompatibleFilters", message)
        action = effects.answer if isinstance(effects.answer, Respond) else location.action
        return Rule(
            location.origin,
            shared(location.match),
            _forward(action, effects) if isinstance(action, Forward) else action,
            location.rank,
            policies=effects.policies,
            leads_to_protected=self.has_access_controls(location.spared),
            applied=effects.applied,
        )

    def has_access_controls(self, specs: tuple[Spec, ...]) -> bool:
        return any(self._effects((each,)).policies.access_controls for each in specs)

    def _effects(self, specs: tuple[Spec, ...]) -> Effects:
        if (found := self._together.get(specs)) is None:
            is_shared = all(each.is_default for each in specs)
            found = self._specs.all_of_defaults(specs) if is_shared else _together(map(self._one, specs))
            self._together[specs] = found
        if found.error:
            raise PolicyError.of(found.error, found.error.reason)
        return found.effects

    def _one(self, spec: Spec) -> _Compiled:
        if spec.is_default:
            return self._specs.of_defaults(spec)
        if (compiled := self._own.get(spec)) is None:
            compiled = self._own[spec] = self._specs.compile(spec)
            self._source.findings.warnings += (
                compiled.warnings if spec.origin.ref == self._source.ingress.ref else ()
            )
        return compiled


def _forward(forward: Forward, effects: Effects) -> Forward:
    if tuning := dict(effects.tuning):
        backends = (
            replace(one, upstream=one.upstream and one.upstream.tuned(**tuning)) for one in forward.backends
        )
        forward = replace(forward, backends=tuple(backends))
    if effects.hash_keys:
        forward = replace(forward, handling=replace(forward.handling, hash_keys=effects.hash_keys))
    return replace(forward, path=shared(effects.path)) if effects.path else forward
