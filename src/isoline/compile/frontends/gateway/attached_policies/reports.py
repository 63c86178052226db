"""The status of a RoutePolicy: of the policy itself, and on each Gateway where it has an effect."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from isoline.api.gateway.gateway import Gateway, ListenerSet
from isoline.api.gateway.grpcroute import GRPCRoute
from isoline.api.gateway.httproute import HTTPRoute
from isoline.api.isoline.policy_attachment import LISTENER_OWNERS
from isoline.api.isoline.route_policy import RoutePolicy
from isoline.api.kubernetes.core import Service
from isoline.api.references import references
from isoline.api.schema.spelling import hint, nearest
from isoline.compile.findings import (
    Findings,
    condition_of,
    errors,
    failed,
    is_under,
    resolved_refs,
    summary,
    syntax_findings,
    unsupported,
    warnings,
)
from isoline.compile.frontends.gateway.attached_policies.targets import PolicyTargets, Target, targets_of
from isoline.compile.frontends.gateway.listeners.listeners import Listener
from isoline.compile.frontends.gateway.routes.attachment import NO_GATEWAY
from isoline.compile.frontends.gateway.routes.route_policies import RoutePolicies
from isoline.compile.frontends.gateway.routes.routes import BuiltRoute
from isoline.compile.merge.merge import Merge
from isoline.compile.objects import Objects
from isoline.compile.policies.base import INVALID
from isoline.compile.policies.spec_fields import overruled_fields
from isoline.identity import Ref
from isoline.incremental import Table
from isoline.model.record import Origin
from isoline.model.reports import Condition, Finding, Parent, ParentReport, RoutePolicyReport
from isoline.model.sidecars import sidecars_for

_NOT_FOUND, _CONFLICTED = "TargetNotFound", "Conflicted"


@dataclass
class _Ancestor:
    """What the policy's targets under one ancestor add up to."""

    absent: list[Finding] = field(default_factory=list)
    overruled: list[Finding] = field(default_factory=list)
    has_effect: bool = False
    has_target: bool = False
    has_listeners: bool = False


@dataclass
class RoutePolicyReporter:
    _objects: Objects
    _policies: RoutePolicies
    _targets: PolicyTargets
    _listeners: Table[Ref, tuple[Listener, ...]]
    _routes: Table[Ref, BuiltRoute]
    _merge: Merge

    def report(self, ref: Ref, policy: RoutePolicy) -> RoutePolicyReport:
        own = self._policies.findings(ref)
        ancestors = {gateway: _Ancestor(has_effect=True) for gateway in self._merge.named_on.members(ref)}
        for target in targets_of(policy):
            self._add(target, policy, ancestors)
        absent = [each for ancestor in ancestors.values() for each in ancestor.absent]
        # The shared compilers give HTTPProxy's `Type/Reason`, but a condition's reason is one word.
        findings = syntax_findings(policy) + errors(replace(each, reason=each.code) for each in own.errors)
        # A missing object may be in files that were not given, but a missing section is a mistake.
        findings += errors(each for each in absent if not each.missing)
        findings += warnings(own.warnings, (each for each in absent if each.missing))
        reports, closes_listeners = [], False
        for ancestor, state in sorted(ancestors.items()):
            gateway = ancestor if ancestor.kind == Gateway.kind else NO_GATEWAY
            if ancestor.kind == Service.kind:
                gateway = sidecars_for(ancestor, ref.namespace)
            here = Findings(list(own.errors), list(own.warnings))
            closes = state.has_target and self._policies.attached(ref, gateway, here).effects.closed
            closes_listeners |= closes and state.has_listeners
            findings += errors(here.errors[len(own.errors) :]) + warnings(state.overruled)
            parent = Parent(ancestor.kind, ancestor.name, ancestor.namespace)
            reports.append(ParentReport(parent, gateway, _conditions(policy, here, state, closes)))
        whole = _Ancestor(absent, has_effect=True, has_target=bool(policy.spec.target_refs))
        return RoutePolicyReport(
            generation=policy.metadata.generation,
            findings=tuple({(each.origin, each.message): each for each in findings}.values()),
            conditions=_conditions(policy, own, whole, self._policies.usable_spec(ref) is None),
            ancestors=tuple(reports),
            closes_listeners=closes_listeners,
        )

    def _add(self, target: Target, policy: RoutePolicy, ancestors: dict[Ref, _Ancestor]) -> None:
        gateways, absence = self._gateways(target.ref), self._absence(target)
        if absence:
            for ancestor in gateways or ([target.ref] if absence.missing else []):
                ancestors.setdefault(ancestor, _Ancestor()).absent.append(absence)
            return
        overruled, has_effect = self._overruled(target, policy)
        for gateway in gateways:
            state = ancestors.setdefault(gateway, _Ancestor())
            state.overruled += overruled
            state.has_effect |= has_effect
            state.has_target = True
            state.has_listeners |= target.ref.kind in LISTENER_OWNERS

    def _gateways(self, target: Ref) -> set[Ref]:
        """Those of ours that the target is, or is attached to."""
        if target.kind == Gateway.kind and self._merge.model.proxies.get(target):
            return {target}
        if target.kind in LISTENER_OWNERS:
            return {each.port.gateway for each in self._listeners.get(target) or ()}
        built = self._routes.get(target)
        attachments = (build.attachment for build in (built.builds if built else ()))
        return {each.ancestor for each in attachments if each and each.bindings}

    def _absence(self, target: Target) -> Finding | None:
        found, sections, what = self._objects.find(target.ref), list[str](), "listener"
        if isinstance(found, Gateway | ListenerSet):
            sections = [each.name for each in found.spec.listeners]
        elif isinstance(found, HTTPRoute | GRPCRoute):
            sections, what = [each.name for each in found.spec.rules if each.name], "rule"
        elif not self._merge.model.proxies.get(target.ref):  # Nor do built-in listeners take its place.
            return Finding(target.origin.at("name"), _NOT_FOUND, f"{target.ref} does not exist", target.ref)
        if target.section is None or target.section in sections:
            return None
        message = f"{target.ref} has no {what} {target.section}{hint(nearest(target.section, sections))}"
        return Finding(target.origin.at("sectionName"), _NOT_FOUND, message)

    def _overruled(self, target: Target, policy: RoutePolicy) -> tuple[list[Finding], bool]:
        """The settings that older policies have on this target, and whether anything else is left."""
        older = [
            (each.origin.ref, usable)
            for each in reversed(self._targets.on(target.ref))
            if each.section == target.section and each.seniority < target.seniority
            if (usable := self._policies.usable_spec(each.origin.ref))
        ]
        lost, has_effect = overruled_fields(self._policies.usable_spec(policy.ref), older)
        findings = [
            Finding(Origin(policy.ref, ("spec", *path)), _CONFLICTED, f"the older {winner} wins on {target}")
            for path, winner in lost
        ]
        return findings, has_effect


def _conditions(
    policy: RoutePolicy, findings: Findings, state: _Ancestor, closes: bool
) -> tuple[Condition, ...]:
    invalid = [replace(each, reason=each.code) for each in findings.errors]
    unresolved = [each for each in invalid if each.code != INVALID and _is_in_a_reference(each, policy)]
    rejections: Sequence[Finding] = [replace(each, reason=INVALID) for each in invalid]
    if rejections and state.has_target:
        effect = "what it covers is closed" if closes else "the rest of the policy applies"
        rejections = [*rejections, Finding(Origin(policy.ref), INVALID, effect)]
    rejections = [*rejections, *state.absent, *(() if state.has_effect else state.overruled)]
    caveats = [*findings.warnings, *state.overruled]
    accepted = f"The policy is accepted{f', but {summary(caveats)}' if caveats else ''}"
    return (
        condition_of("Accepted", rejections, accepted),
        resolved_refs(unresolved),
        *_conflicted(state.overruled),
        *unsupported(policy),
    )


def _conflicted(overruled: Sequence[Finding]) -> Iterator[Condition]:
    if overruled:
        yield failed(_CONFLICTED, overruled, status=True)


def _is_in_a_reference(finding: Finding, policy: RoutePolicy) -> bool:
    dependencies = (each for each in references(policy) if each.field[1] != "targetRefs")
    return any(is_under(finding.origin.field, each.field) for each in dependencies)
