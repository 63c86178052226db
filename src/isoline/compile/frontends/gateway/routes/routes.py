"""Routes of every kind: attached, built for each of their Gateways, and turned into claims."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from isoline.api.gateway.grpcroute import GRPCRoute
from isoline.api.gateway.httproute import HTTPRoute
from isoline.api.gateway.l4routes import TCPRoute, TLSRoute, UDPRoute
from isoline.api.isoline.route_policy import RoutePolicy
from isoline.compile.claims import FallThrough, HostSemantics, RuleClaim, StreamClaim
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.gateway.attached_policies.targets import (
    PolicyTargets,
    Target,
    by_target,
    in_order,
)
from isoline.compile.frontends.gateway.backends.backends import Backends
from isoline.compile.frontends.gateway.delegation.inheritance import (
    MAX_DELEGATED,
    TOO_MANY,
    DelegatingRule,
    delegated_size,
    inherited,
    on_host,
    one_closed_rule,
)
from isoline.compile.frontends.gateway.delegation.parents import ChildAttacher, ParentOnGateway, ParentRoute
from isoline.compile.frontends.gateway.foreign_policies import ForeignPolicies, PolicyTarget, by_policy
from isoline.compile.frontends.gateway.route_findings import RULES, RouteFindings
from isoline.compile.frontends.gateway.routes.attachment import (
    NO_GATEWAY,
    PARENT_ROUTE_KINDS,
    ROUTE_TYPES,
    Attached,
    Attacher,
    Attachment,
    Binding,
    Route,
    named_parents,
)
from isoline.compile.frontends.gateway.routes.http_rules import HttpRules
from isoline.compile.frontends.gateway.routes.route_policies import RoutePolicies
from isoline.compile.frontends.gateway.routes.sidecars import SidecarAttacher, for_sidecars
from isoline.compile.objects import seniority
from isoline.identity import Ref
from isoline.incremental import Index, Table
from isoline.model.gateways import HostKey, Stream
from isoline.model.record import Origin, Record, shared
from isoline.model.reports import Finding
from isoline.model.rules import Rule
from isoline.model.upstreams import Protocol, Share

_REPLACES_SERVICE = HostSemantics(fall_through=FallThrough.NEVER)


class Build(Record, frozen=True, kw_only=True):
    """A route, built for one of its parents."""

    attachment: Attachment | None
    """None for a route with no parent of ours, which is built only to be checked."""
    rules: tuple[Rule, ...] = ()
    stream: Stream | None = None
    passthrough_stream: Stream | None = None
    rejections: tuple[Finding, ...]
    """Why the route as a whole is not accepted."""
    invalid: tuple[Finding, ...]
    unresolved: tuple[Finding, ...]
    ignored: tuple[Finding, ...]
    warnings: tuple[Finding, ...]
    uses: tuple[tuple[Ref, bool], ...]
    parent_rules: tuple[DelegatingRule, ...] = ()
    delegated_size: int = 0

    @property
    def is_delegated(self) -> bool:
        return self.attachment is not None and self.attachment.parent.kind in PARENT_ROUTE_KINDS

    @property
    def is_for_sidecars(self) -> bool:
        return self.attachment is not None and self.attachment.service is not None

    @property
    def bindings(self) -> tuple[Binding, ...]:
        return self.attachment.bindings if self.attachment else ()


class BuiltRoute(Record, frozen=True):
    route: Route
    builds: tuple[Build, ...]


class Routes:
    def __init__(
        self,
        inputs: Inputs,
        attacher: Attacher,
        backends: Backends,
        policies: RoutePolicies,
        foreign: ForeignPolicies,
        targets: PolicyTargets,
    ) -> None:
        graph, claims = inputs.graph, inputs.claims
        self._backends, self._policies, self._targets = backends, policies, targets
        self._attached: Table[Ref, Attached] = Table(graph)
        for kind in ROUTE_TYPES:
            graph.map(inputs.objects.of(kind), attacher.attach, into=self._attached)
        self._policy_targets = graph.map(
            self._attached, lambda _, each: foreign.targeting(each.route) or None
        )
        self._targeting: Index[Ref, tuple[PolicyTarget | Target, ...]] = Index(graph)
        """By route: another product's policies and ours. In one index, since each read costs memory."""
        graph.group(self._policy_targets, lambda ref, each: [(ref, each)], into=self._targeting)
        graph.group(inputs.objects.of(RoutePolicy), by_target, into=self._targeting)
        self._child_attacher = ChildAttacher(graph.memo(self._as_parent), inputs.references)
        self._sidecars = SidecarAttacher(inputs)
        self.built = graph.map(self._attached, self._build_all)
        graph.group(self.built, _rule_claims, into=claims.rules)
        graph.group(self.built, _stream_claims, into=claims.streams)
        if inputs.settings.mesh:
            graph.group(self.built, _service_claims, into=claims.service_rules)
            graph.map(claims.service_rules, self._sidecars.cluster_ips, into=claims.cluster_ips)
        graph.group(self._policy_targets, self._policies_in_use, into=foreign.in_use)
        self.by_listener = graph.group(self.built, _by_listener)
        """By the listener's owner and name: the routes that it accepted."""
        self.users = graph.group(self.built, _by_used_object)
        """By policy or XBackend: each route's Gateways, and whether it takes effect there."""

    def _policies_in_use(
        self, ref: Ref, policy_targets: tuple[PolicyTarget, ...]
    ) -> Iterator[tuple[Ref, tuple[PolicyTarget, ...]]]:
        built = self.built.get(ref)
        if built and any(each.attachment and each.attachment.bindings for each in built.builds):
            names = (None, *(rule.name for rule in built.route.spec.rules))
            yield from by_policy(tuple(each for each in policy_targets if each.section in names))

    def _build_all(self, _: Ref, attached: Attached) -> BuiltRoute:
        route = attached.route
        builds = [self._build(route, each) for each in (*attached.attachments, *self._sidecars.attach(route))]
        room = MAX_DELEGATED
        for each, parent_rules in self._child_attacher.attach(route):
            builds.append(self._build(route, each, parent_rules, room))
            room -= builds[-1].delegated_size
        return BuiltRoute(route, tuple(builds or [self._build(route, None)]))

    def _as_parent(self, ref: Ref) -> ParentRoute | None:
        """Uses only the route's Gateway parents, so a child cannot delegate further and no cycle can form."""
        if (attached := self._attached.get(ref)) is None:
            return None
        route, on_gateways = attached.route, dict[Ref, ParentOnGateway]()
        for attachment in attached.attachments:
            build, gateway = self._build(route, attachment), attachment.gateway
            earlier = on_gateways.get(gateway, ParentOnGateway(gateway, (), ()))
            bindings = earlier.bindings + (() if build.rejections else build.bindings)
            on_gateways[gateway] = ParentOnGateway(gateway, bindings, build.parent_rules)
        names = tuple(rule.name for rule in route.spec.rules if rule.name)
        is_child = bool(named_parents(route, PARENT_ROUTE_KINDS))
        return ParentRoute(names, is_child, tuple(on_gateways.values()))

    def _build(
        self,
        route: Route,
        attachment: Attachment | None,
        within: Sequence[DelegatingRule] = (),
        room: int = 0,
    ) -> Build:
        gateway = attachment.gateway if attachment else NO_GATEWAY
        findings = RouteFindings(gateway=None if gateway == NO_GATEWAY else gateway)
        rejections = findings.read_schema_errors(route)
        policies = self._targeting.members(route.ref) if attachment and attachment.bindings else ()
        targeting = [each for some in policies for each in some]
        unenforced = [*_unenforced(route, targeting)] if targeting else []
        findings.errors += unenforced
        findings.protected = {finding.origin for finding in unenforced}
        rules: tuple[Rule, ...] = ()
        parent_rules: Sequence[DelegatingRule] = ()
        size = 0
        streams: dict[bool, Stream | None] = {}
        if isinstance(route, HTTPRoute | GRPCRoute):
            ours = in_order(each for each in targeting if isinstance(each, Target)) if targeting else ()
            attached = [self._targets.resolve(each, gateway) for each in ours]
            reader = HttpRules(route, self._backends, self._policies, findings, attached)
            rules, parent_rules = reader.build(all_invalid=bool(rejections)), reader.parent_rules
            if attachment and attachment.service:
                rules = tuple(for_sidecars(each, findings) for each in rules)
            if within and attachment:
                size = delegated_size(rules, within, attachment.bindings, route.spec.hostnames)
                if size > room:
                    rejections.append(Finding(Origin(route.ref, RULES), "UnsupportedValue", TOO_MANY))
                    rules, size = one_closed_rule(rules), 0
                rules, parent_rules = tuple(inherited(rules, within, findings)), ()
        else:
            modes = {binding.passthrough for binding in attachment.bindings} if attachment else set()
            streams = {
                mode: build_stream(route, self._backends, findings, mode) for mode in sorted(modes or {True})
            }
            if unenforced:  # The route keeps its connections and closes them, so no other route gets them.
                streams = dict.fromkeys(streams, Stream(unenforced[0].origin))
        if rejections:
            streams = {}  # Rules that fail closed are still served.
        elif attachment and attachment.refusal:
            rejections = [attachment.refusal]
        elif findings.are_all_invalid(route.spec.rules):
            rejections = findings.errors  # Rules that fail closed are still served.
        return Build(
            attachment=attachment,
            rules=rules,
            stream=streams.get(False),
            passthrough_stream=streams.get(True),
            rejections=tuple(rejections),
            invalid=tuple(findings.errors),
            unresolved=tuple(findings.unresolved),
            ignored=tuple(findings.ignored),
            warnings=tuple(findings.warnings),
            uses=tuple(findings.uses.items()),
            parent_rules=tuple(parent_rules),
            delegated_size=size,
        )


def _unenforced(route: Route, targeting: Sequence[PolicyTarget | Target]) -> Iterator[Finding]:
    """An error for each rule that is the target of another product's protection."""
    for policy_target in (each for each in targeting if isinstance(each, PolicyTarget)):
        for position, name in enumerate(rule.name for rule in route.spec.rules):
            if policy_target.protects and policy_target.section in (None, name):
                yield policy_target.finding(Origin(route.ref, (*RULES, position)))


def _served_hosts(built: BuiltRoute) -> Iterator[tuple[Build, Binding, HostKey, int]]:
    """Includes listeners with no certificate, since an HTTPProxy or an Ingress may bring one."""
    for build in built.builds:
        for binding in () if build.is_for_sidecars else build.bindings:
            for hostname, specificity in binding.hosts if binding.accepted else ():
                yield build, binding, HostKey(binding.port, hostname), specificity


def _rule_claims(_: Ref, built: BuiltRoute) -> Iterator[tuple[HostKey, tuple[RuleClaim, ...]]]:
    claims: dict[HostKey, dict[object, RuleClaim]] = defaultdict(dict)
    for build, binding, key, specificity in _served_hosts(built):
        rules, parent = build.rules, None
        if build.is_delegated and isinstance(built.route, HTTPRoute | GRPCRoute):
            rules, parent = on_host(rules, built.route.spec.hostnames, key.hostname), build.attachment
        if rules:
            age = None if build.is_delegated else seniority(built.route)
            claim = RuleClaim(binding.listener_hostname, specificity, rules, seniority=age)
            claims[key][binding.listener_hostname, parent] = claim
    return ((key, tuple(by_listener.values())) for key, by_listener in claims.items())


def _service_claims(_: Ref, built: BuiltRoute) -> Iterable[tuple[HostKey, RuleClaim]]:
    claims = {
        HostKey(binding.port, hostname): RuleClaim(
            None, 0, build.rules, HostSemantics() if build.rejections else _REPLACES_SERVICE
        )
        for build in built.builds
        if build.is_for_sidecars and (build.rules or not build.rejections)
        for binding in build.bindings
        for hostname, _ in binding.hosts
    }
    return claims.items()


def _stream_claims(_: Ref, built: BuiltRoute) -> Iterator[tuple[HostKey, tuple[StreamClaim, ...]]]:
    claims: dict[HostKey, dict[str, StreamClaim]] = defaultdict(dict)
    for build, binding, key, specificity in _served_hosts(built):
        stream = build.passthrough_stream if binding.passthrough else build.stream
        if stream and binding.serving:
            hostname, age = binding.listener_hostname, seniority(built.route)
            claims[key][hostname] = StreamClaim(hostname, (-specificity, *age), stream, age)
    return ((key, tuple(by_listener.values())) for key, by_listener in claims.items())


def _by_listener(_: Ref, built: BuiltRoute) -> Iterator[tuple[tuple[Ref, str], bool]]:
    for build in built.builds:
        for binding in (
            () if build.rejections or build.is_delegated or build.is_for_sidecars else build.bindings
        ):
            yield shared((binding.origin.ref, binding.listener)), True


def _by_used_object(_: Ref, built: BuiltRoute) -> Iterator[tuple[Ref, frozenset[tuple[Ref, bool]]]]:
    uses: dict[Ref, set[tuple[Ref, bool]]] = defaultdict(set)
    for build in built.builds:
        # Sidecars need no grant, so a stranger could fill the policy's `status.ancestors` with Services.
        if build.attachment and not (build.rejections or build.is_for_sidecars):
            for used, takes_effect in build.uses:
                uses[used].add((build.attachment.gateway, takes_effect))
    return ((used, frozenset(gateways)) for used, gateways in uses.items())


def build_stream(
    route: TLSRoute | TCPRoute | UDPRoute, backends: Backends, findings: RouteFindings, passthrough: bool
) -> Stream | None:
    """Old versions allow several rules. Nothing tells them apart, so their backends are pooled."""
    protocol = Protocol.UDP if isinstance(route, UDPRoute) else Protocol.TCP
    rules = Origin(route.ref, RULES)
    references = [
        (rules.at(i, "backendRefs", j), reference)
        for i, rule in enumerate(route.spec.rules)
        if not findings.is_invalid(rules.at(i))
        for j, reference in enumerate(rule.backend_refs)
    ]
    shares = []
    for origin, reference in references:
        upstream = backends.resolve(origin, reference, protocol, findings, passthrough)
        by_dns = upstream and upstream.address and upstream.address.needs_dns
        if by_dns and protocol is Protocol.UDP and len(references) > 1:
            message = "a DNS name must be a UDPRoute's only backend"
            findings.unresolved.append(Finding(origin, "UnsupportedProtocol", message))
            upstream = None
        if reference.weight:
            shares.append(Share(upstream, reference.weight))
    return Stream(rules.at(0), tuple(shares)) if references else None
