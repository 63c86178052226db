"""A listener's `filters`, as a layer of policies for every request that the listener takes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from isoline.api.gateway.filters import ListenerFilter
from isoline.api.gateway.gateway import Gateway, ListenerSet
from isoline.compile.claims import PolicyLayer
from isoline.compile.findings import blockers
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.gateway.backends.backends import Backends
from isoline.compile.frontends.gateway.listeners.listeners import Listener, is_in_filters
from isoline.compile.frontends.gateway.route_findings import RouteFindings
from isoline.compile.frontends.gateway.routes.filters import FilterReader
from isoline.compile.frontends.gateway.routes.route_policies import RoutePolicies
from isoline.compile.policies.effects import NO_EFFECTS, Effects, incompatibility
from isoline.compile.policies.local_rate_limit import with_own_buckets
from isoline.identity import Ref
from isoline.incremental import Index, Table
from isoline.model.gateways import HostKey
from isoline.model.policies.authorization import Authorization
from isoline.model.policies.base import NO_POLICIES, Policies, Role
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding
from isoline.model.rules import AppliedPolicy, Layer
from isoline.model.upstreams import Protocol

_INVALID, _ORDER, _REFERENCE = (
    "InvalidListenerFilter",
    "InvalidListenerFilterOrder",
    "InvalidListenerFilterRef",
)


class Filters(Record, frozen=True):
    """The filters of one listener."""

    host: HostKey
    policies: Policies = NO_POLICIES
    rejections: tuple[Finding, ...] = ()
    unresolved: tuple[Finding, ...] = ()
    warnings: tuple[Finding, ...] = ()
    uses: tuple[tuple[Ref, bool], ...] = ()
    applied: tuple[AppliedPolicy, ...] = ()

    @property
    def errors(self) -> tuple[Finding, ...]:
        """Any of these closes the listener."""
        return self.rejections + self.unresolved


class ListenerFilters:
    def __init__(
        self,
        inputs: Inputs,
        listeners: Table[Ref, tuple[Listener, ...]],
        backends: Backends,
        policies: RoutePolicies,
        users: Index[Ref, frozenset[tuple[Ref, bool]]],
    ) -> None:
        graph, self._objects = inputs.graph, inputs.objects
        self._backends, self._policies = backends, policies
        self._by_owner = graph.map(listeners, self._of_owner)
        graph.group(self._by_owner, _layers, into=inputs.claims.listener_layers)
        graph.group(self._by_owner, _by_used_object, into=users)

    def of(self, listener: Listener) -> Filters | None:
        return (self._by_owner.get(listener.origin.ref) or {}).get(listener.origin)

    def _of_owner(self, ref: Ref, listeners: tuple[Listener, ...]) -> dict[Origin, Filters] | None:
        owner = self._objects.find(ref)
        if not isinstance(owner, Gateway | ListenerSet):
            return None
        malformed = blockers(owner, _INVALID)
        found = {}
        for each, spec in zip(listeners, owner.spec.listeners, strict=False):
            if errors := tuple(one for one in malformed if is_in_filters(one, each.origin)):
                found[each.origin] = Filters(HostKey(each.port, each.hostname), rejections=errors)
            elif spec.filters and spec.filters.requests and not each.conflict:
                found[each.origin] = self._build(each, spec.filters.requests)
        return found or None

    def _build(self, listener: Listener, specs: Sequence[ListenerFilter]) -> Filters:
        origin = listener.origin.at("filters", "requests")
        findings = RouteFindings(gateway=listener.port.gateway)
        reader = FilterReader(self._backends, self._policies, Protocol.HTTP1, findings)
        policies, applied = NO_POLICIES, list[AppliedPolicy]()
        for position, spec in enumerate(specs):
            effects = reader.read_listener_filter(origin.at(position), spec)
            applied += effects.at(Layer.LISTENER).applied
            others = replace(effects, policies=NO_POLICIES, closed=False, applied=())
            if effects.needs_grpc or others != NO_EFFECTS:
                message = "names a RoutePolicy that changes a rule's action or its backends"
                findings.reject(origin.at(position), message)
            if disorder := _misplaced(policies, effects):
                findings.reject(origin.at(position), disorder, _ORDER)
            policies = policies.then(effects.policies)
        if clash := incompatibility(policies, None):
            findings.reject(origin, clash)
        if servers := policies.of(Authorization):
            first = replace(servers[0], reroutes=True, of_listener=True)
            policies = policies.replacing(Authorization, (first, *servers[1:]))
        return Filters(
            HostKey(listener.port, listener.hostname),
            with_own_buckets(policies, (origin.ref, listener.name)),
            tuple(
                each if each.reason == _ORDER else replace(each, reason=_INVALID) for each in findings.errors
            ),
            tuple(
                each if each.reason == "RefNotPermitted" else replace(each, reason=_REFERENCE)
                for each in findings.unresolved
            ),
            (*findings.warnings, *findings.ignored),
            tuple(findings.uses.items()),
            tuple(applied),
        )


def _misplaced(earlier: Policies, effects: Effects) -> str | None:
    """Why a filter cannot run after the earlier ones. Envoy's order of filters is fixed."""
    before, own = (
        [each for each in policies if each.role is not Role.SETTING]
        for policies in (earlier, effects.policies)
    )
    if before and own and own[0].order < before[-1].order:
        return f"its {own[0].label} must come before the {before[-1].label} of an earlier filter"
    later_servers = (*earlier.of(Authorization), *effects.policies.of(Authorization))[1:]
    if any(each.grpc or each.response_headers or each.response_patterns for each in later_servers):
        # Routes would match on the client's own copies of this server's headers.
        return "only the first authorization may change the request: others must use HTTP and copy no header"
    return None


def _layers(_: Ref, by_listener: dict[Origin, Filters]) -> Iterator[tuple[HostKey, PolicyLayer]]:
    for origin, each in by_listener.items():
        if (each.policies or each.applied) and not each.errors:
            yield each.host, PolicyLayer(origin, each.policies, applied=each.applied)


def _by_used_object(
    _: Ref, by_listener: dict[Origin, Filters]
) -> Iterator[tuple[Ref, frozenset[tuple[Ref, bool]]]]:
    uses: dict[Ref, set[tuple[Ref, bool]]] = defaultdict(set)
    for each in by_listener.values():
        for used, takes_effect in each.uses:
            uses[used].add((each.host.port.gateway, takes_effect))
    return ((used, frozenset(gateways)) for used, gateways in uses.items())
