"""Which RoutePolicies attach to each Gateway, ListenerSet, listener, route and rule."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from isoline.api.contour.shared import CONTOUR_HTTPS
from isoline.api.gateway.gateway import Gateway
from isoline.api.isoline.policy_attachment import TARGET_KINDS
from isoline.api.isoline.route_policy import RoutePolicy
from isoline.compile.claims import AttachedPolicy, Section, grouped
from isoline.compile.findings import Findings
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.gateway.listeners.listeners import Listener
from isoline.compile.frontends.gateway.routes.route_policies import RoutePolicies
from isoline.compile.objects import Seniority, seniority
from isoline.compile.policies.effects import Effects, RulePolicy
from isoline.compile.policies.local_rate_limit import with_own_buckets
from isoline.identity import Ref
from isoline.incremental import Table
from isoline.model.gateways import PortKey
from isoline.model.record import Origin, Record
from isoline.model.rules import AppliedPolicy, Layer
from isoline.model.upstreams import Limits, OutlierDetection

_LAYERS = {"Gateway": Layer.GATEWAY, "ListenerSet": Layer.LISTENER_SET}


class Target(Record, frozen=True):
    """One entry of a policy's `targetRefs`."""

    origin: Origin
    seniority: Seniority
    ref: Ref
    section: str | None

    @property
    def layer(self) -> Layer:
        if self.ref.kind in _LAYERS:
            return Layer.LISTENER if self.section else _LAYERS[self.ref.kind]
        return Layer.RULE if self.section else Layer.ROUTE

    def __str__(self) -> str:
        return f"{self.ref} ({self.section})" if self.section else str(self.ref)


def targets_of(policy: RoutePolicy) -> list[Target]:
    """Of two equal entries, the first counts."""
    found: dict[Section, Target] = {}
    for position, each in enumerate(policy.spec.target_refs):
        if each.kind in TARGET_KINDS:
            origin, ref = Origin(policy.ref, ("spec", "targetRefs", position)), policy.ref
            target = Target(
                origin, seniority(policy), Ref(each.kind, ref.namespace, each.name), each.section_name
            )
            found.setdefault((target.ref, target.section), target)
    return list(found.values())


def by_target(_: Ref, policy: RoutePolicy) -> Iterable[tuple[Ref, tuple[Target, ...]]]:
    return grouped((each.ref, each) for each in targets_of(policy))


def in_order(targets: Iterable[Target]) -> list[Target]:
    """For one object: its own, then its sections'. The oldest policy of a layer wins, so it goes last."""
    return sorted(targets, key=lambda each: (not each.section, each.seniority), reverse=True)


class PolicyTargets:
    def __init__(self, inputs: Inputs, listeners: Table[Ref, tuple[Listener, ...]], policies: RoutePolicies):
        graph, self._policies = inputs.graph, policies
        self._by_target = graph.group(inputs.objects.of(RoutePolicy), by_target)
        graph.group(self._by_target, self._of_gateway, into=inputs.claims.attached)
        graph.group(listeners, self._of_listeners, into=inputs.claims.attached)

    def on(self, ref: Ref) -> list[Target]:
        return in_order(each for some in self._by_target.members(ref) for each in some)

    def resolve(self, target: Target, gateway: Ref | None) -> RulePolicy:
        """What the policy does on one target, which has buckets of its own."""
        policy = self._policies.attached(target.origin.ref, gateway, Findings())
        effects, origin = policy.effects, Origin(target.origin.ref, ("spec",))
        filters = with_own_buckets(effects.policies, ("target", target.ref, target.section))
        applied = AppliedPolicy(origin, target.layer, str(target), filters, policy.settings, effects.closed)
        return RulePolicy(
            AttachedPolicy(applied, policy.exceptions),
            replace(effects, policies=filters),
            target.section,
            policy.protects,
        )

    def _of_gateway(
        self, ref: Ref, _: Mapping[Any, object]
    ) -> Iterator[tuple[Ref, tuple[AttachedPolicy, ...]]]:
        """The Gateway need not exist, since built-in listeners may take its place."""
        if ref.kind == Gateway.kind:
            yield ref, tuple(self._for_hosts(each, ref) for each in self.on(ref) if not each.section)

    def _of_listeners(
        self, owner: Ref, listeners: tuple[Listener, ...]
    ) -> Iterator[tuple[Origin | PortKey, tuple[AttachedPolicy, ...]]]:
        if not listeners:
            return
        gateway = listeners[0].port.gateway
        inherited = [each for each in self.on(gateway) if not each.section] if owner != gateway else []
        resolved = [(each.section, self._for_hosts(each, gateway)) for each in inherited + self.on(owner)]
        by_port: dict[PortKey, tuple[AttachedPolicy, ...]] = {}
        for listener in listeners if resolved else ():
            own = (each for section, each in resolved if section in (None, listener.name))
            attached = tuple(replace(each, applied=each.on([(owner, listener.name)])) for each in own)
            yield listener.origin, attached
            if listener.protocol == CONTOUR_HTTPS:  # Its hosts bring their own listeners.
                by_port[listener.port] = by_port.get(listener.port, ()) + attached
        yield from by_port.items()

    def _for_hosts(self, target: Target, gateway: Ref) -> AttachedPolicy:
        policy = self.resolve(target, gateway)
        applied = policy.attached.applied
        if added := _as_settings(policy.effects):
            applied = replace(applied, settings=replace(applied.settings, **added))
        return replace(policy.attached, applied=applied)


def _as_settings(effects: Effects) -> dict[str, object]:
    """What a route's policy does while the rule is built, a Gateway's must leave to the merge."""
    tuning = {name: each for name, each in effects.tuning if isinstance(each, Limits | OutlierDetection)}
    return {**tuning, "answer": effects.answer} if effects.answer else {**tuning}
