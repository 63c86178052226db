"""The rules of an HTTPRoute or a GRPCRoute."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from isoline.api.gateway.grpcroute import GRPCBackendRef, GRPCRoute, GRPCRouteMatch, GRPCRouteRule
from isoline.api.gateway.httproute import HTTPBackendRef, HTTPRoute, HTTPRouteMatch, HTTPRouteRule
from isoline.api.gateway.shared import seconds
from isoline.compile.frontends.gateway.backends.backends import Backends
from isoline.compile.frontends.gateway.delegation.inheritance import DelegatingRule
from isoline.compile.frontends.gateway.route_findings import RouteFindings
from isoline.compile.frontends.gateway.routes.filters import FilterReader, may_be_protected
from isoline.compile.frontends.gateway.routes.matches import REFLECTION, grpc_match, http_match
from isoline.compile.frontends.gateway.routes.route_policies import RoutePolicies
from isoline.compile.objects import seniority
from isoline.compile.policies import sessions
from isoline.compile.policies.effects import (
    NO_EFFECTS,
    Effects,
    RulePolicy,
    incompatibility,
    under_policies,
)
from isoline.compile.policies.local_rate_limit import with_own_buckets
from isoline.model.matching.matches import Match, PathKind
from isoline.model.record import Origin, shared
from isoline.model.rules import (
    NO_SETTINGS,
    WHOLE,
    AppliedPolicy,
    Backend,
    Forward,
    Handling,
    Layer,
    ParentMatch,
    Rank,
    Redirect,
    Respond,
    Retry,
    Rule,
    closed_answer,
)
from isoline.model.upstreams import Protocol, Upstream

RuleSpec = HTTPRouteRule | GRPCRouteRule

_SESSION_MOVES = "differ in protocol, TLS or filters, so a session can move between them"


class _BackendRef(NamedTuple):
    """One backendRef, with the rule's filters and then its own."""

    upstream: Upstream | None
    weight: int
    effects: Effects


class HttpRules:
    def __init__(
        self,
        route: HTTPRoute | GRPCRoute,
        backends: Backends,
        policies: RoutePolicies,
        findings: RouteFindings,
        attached: Sequence[RulePolicy] = (),
    ) -> None:
        self._attached = attached
        self._route, self._backends, self._findings = route, backends, findings
        self._grpc = isinstance(route, GRPCRoute)
        self._protocol = Protocol.HTTP2 if self._grpc else Protocol.HTTP1
        self._filters = FilterReader(backends, policies, self._protocol, findings)
        self.parent_rules: list[DelegatingRule] = []
        """The rules built so far that delegate to child routes."""

    def build(self, all_invalid: bool) -> tuple[Rule, ...]:
        specs: Sequence[RuleSpec] = self._route.spec.rules
        return tuple(rule for i, spec in enumerate(specs) for rule in self._rules(i, spec, all_invalid))

    def _rules(self, position: int, spec: RuleSpec, invalid: bool) -> Iterator[Rule]:
        origin = Origin(self._route.ref, shared(("spec", "rules", position)))
        matches = self._matches(origin, spec)
        name = None if self._findings.is_invalid(origin.at("name")) else spec.name
        attached = [each for each in self._attached if each.section in (None, spec.name)]
        effects, of_filters, action_rules = NO_EFFECTS, NO_EFFECTS, []
        if not self._findings.is_invalid(origin):
            effects = of_filters = _with_buckets(
                self._filters.read(origin, spec.filters), origin, spec, matches
            )
            if attached:
                effects = under_policies(attached, [(origin.ref, name)], of_filters)
            action_rules = self._action_rules(origin, spec, effects, matches)
        if invalid or self._findings.is_invalid(origin):
            protected = origin in self._findings.protected or any(
                each.protects and not each.attached.on([(origin.ref, name)]).excepted for each in attached
            )
            if not (protected or may_be_protected(self._route, origin, spec)):
                return
            # Dropping the rule would send its requests to a broader one.
            effects, action_rules = NO_EFFECTS, [self._closed(origin, spec)]
        origins = [origin.at("matches", i) for i in range(len(matches))] if len(matches) > 1 else [origin]
        if effects.reflection:
            matches += REFLECTION
            origins += [origin.at("filters")] * len(REFLECTION)
        ranked = [
            (at, match, (*rank, *seniority(self._route), position, index))
            for index, (at, (match, rank)) in enumerate(zip(origins, matches, strict=True))
        ]
        if effects.children and not effects.closed:
            own = ranked[: len(spec.matches) or 1]
            parents = tuple((ParentMatch(at, match, name), rank) for at, match, rank in own)
            self.parent_rules.append(
                DelegatingRule(name, effects.children, of_filters, parents, tuple(attached))
            )
        for (at, match, rank), action_rule in itertools.product(ranked, action_rules):
            yield replace(
                action_rule, origin=at, match=shared(match), rank=(*rank, action_rule.up_to), name=name
            )

    def _matches(self, origin: Origin, spec: RuleSpec) -> list[tuple[Match, Rank]]:
        if isinstance(spec, GRPCRouteRule):
            calls = enumerate(spec.matches or [GRPCRouteMatch()])
            return [grpc_match(origin.at("matches", i), each, self._findings) for i, each in calls]
        requests = enumerate(spec.matches or [HTTPRouteMatch()])
        return [http_match(origin.at("matches", i), each, self._findings) for i, each in requests]

    def _action_rules(
        self, origin: Origin, spec: RuleSpec, effects: Effects, matches: list[tuple[Match, Rank]]
    ) -> list[Rule]:
        """Rules with no match yet: one, or one for each backend if the backends need different actions."""
        references: Sequence[HTTPBackendRef | GRPCBackendRef] = spec.backend_refs
        backend_refs = []
        for position, reference in enumerate(references):
            here = origin.at("backendRefs", position)
            own = _with_buckets(self._filters.read(here, reference.filters), origin, spec, matches)
            backend_refs.append(self._backend_ref(here, reference, effects, own))
        self._check_combination(
            origin, [effects, *(backend_ref.effects for backend_ref in backend_refs)], matches
        )

        if len(backend_refs) < 2 or len({_shared_part(each.effects) for each in backend_refs}) < 2:
            return [
                self._action_rule(
                    origin, spec, backend_refs[0].effects if backend_refs else effects, backend_refs
                )
            ]
        return list(self._split(origin, spec, backend_refs)) or [self._closed(origin, spec)]

    def _backend_ref(
        self, origin: Origin, reference: HTTPBackendRef | GRPCBackendRef, of_rule: Effects, own: Effects
    ) -> _BackendRef:
        if own.reflection or own.children:
            message = "delegation and reflection are ignored here: name the policy in the rule's filters"
            self._findings.ignore(origin.at("filters"), message)
            own = replace(own, reflection=False, children=None)
        effects = of_rule.then(own.at(Layer.BACKEND) if own.applied else own)
        protocol = Protocol.HTTP2 if effects.needs_grpc else self._protocol
        upstream = self._backends.resolve(
            origin, reference, protocol, self._findings, asked=effects.backend_protocol
        )
        if upstream and effects.tuning:
            upstream = self._backends.tuned(origin, upstream, dict(effects.tuning), self._findings)
        return _BackendRef(upstream, reference.weight, effects)

    def _split(self, origin: Origin, spec: RuleSpec, backend_refs: list[_BackendRef]) -> Iterator[Rule]:
        if spec.session_persistence:
            self._findings.ignore(origin.at("backendRefs"), _SESSION_MOVES)
        backend_refs = [backend_ref for backend_ref in backend_refs if backend_ref.weight]
        total = sum(backend_ref.weight for backend_ref in backend_refs)
        limits = [
            weight * WHOLE // total for weight in itertools.accumulate(each.weight for each in backend_refs)
        ]
        for backend_ref, (low, high) in zip(backend_refs, itertools.pairwise([0, *limits]), strict=True):
            # Envoy samples mirrors with the same random number, which here lies between `low` and `high`.
            mirrors = tuple(
                each if each.share == WHOLE else replace(each, share=low + each.share * (high - low) // WHOLE)
                for each in backend_ref.effects.mirrors
            )
            effects = replace(backend_ref.effects, mirrors=mirrors)
            yield replace(
                self._action_rule(origin, spec, effects, [backend_ref._replace(effects=effects)]), up_to=high
            )

    def _check_combination(
        self, origin: Origin, all_effects: list[Effects], matches: list[tuple[Match, Rank]]
    ) -> None:
        errors = (incompatibility(each.policies, each.path) for each in all_effects)
        if message := next(filter(None, errors), None):
            self._findings.reject(origin.at("filters"), message, "IncompatibleFilters")
        # The CRD's own rule misses the case of several backends.
        changes = [
            each.answer.path if isinstance(each.answer, Redirect) else each.path for each in all_effects
        ]
        if any(change and not change.whole for change in changes) and any(
            match.path_kind is not PathKind.SEGMENTS for match, _ in matches
        ):
            self._findings.reject(
                origin.at("matches"), "must be of type PathPrefix when a filter has ReplacePrefixMatch"
            )

    def _closed(self, origin: Origin, spec: RuleSpec) -> Rule:
        answer = closed_answer(self._grpc)
        if isinstance(spec, GRPCRouteRule):
            found = (
                self._backends.resolve(origin, each, Protocol.HTTP2, RouteFindings())
                for each in spec.backend_refs
            )
            answer = replace(answer, services=tuple((each.service, each.port) for each in found if each))
        return Rule(origin, Match(), answer, ())

    def _action_rule(
        self, origin: Origin, spec: RuleSpec, effects: Effects, backend_refs: list[_BackendRef]
    ) -> Rule:
        if effects.closed:
            return replace(self._closed(origin, spec), applied=effects.applied)
        if alike := all(backend_ref.effects == effects for backend_ref in backend_refs):
            backends = tuple(
                Backend(backend_ref.upstream, backend_ref.weight) for backend_ref in backend_refs
            )
        else:
            backends = tuple(
                Backend(upstream, weight, own.request_headers, own.response_headers, own.host)
                for upstream, weight, own in backend_refs
            )
        applied = effects.applied
        if not alike:  # A policy that only some backends name is not the rule's.
            lists = [backend_ref.effects.applied for backend_ref in backend_refs]
            applied = tuple(
                one for one in applied if _shapes_route(one) or all(one in each for each in lists)
            )
        redirect = effects.partial_redirect
        answer = None if redirect else effects.answer
        if not (answer or backend_refs) and (effects.children or redirect):
            answer = Respond(404)
        common = effects if alike or answer else NO_EFFECTS
        forward = Forward(backends, common.host, effects.path, effects.mirrors)
        if effects.hash_keys or not effects.websockets:
            forward = replace(forward, handling=Handling(effects.websockets, hash_keys=effects.hash_keys))
        return Rule(
            origin,
            Match(),
            answer or self._forward(origin, spec, forward),
            rank=(),
            request_headers=common.request_headers,
            response_headers=common.response_headers,
            policies=effects.policies,
            delegates=bool(effects.children),
            edge_features=effects.edge_features,
            applied=applied,
            redirect=redirect,
        )

    def _forward(self, origin: Origin, spec: RuleSpec, forward: Forward) -> Forward:
        if isinstance(spec, HTTPRouteRule) and (timeouts := spec.timeouts):
            forward = replace(
                forward, timeout=seconds(timeouts.request), try_timeout=seconds(timeouts.backend_request)
            )
        if isinstance(spec, HTTPRouteRule) and (retry := spec.retry):
            forward = replace(forward, retry=Retry(retry.attempts, retry.codes, seconds(retry.backoff)))
        return self._with_session(origin, spec, forward)

    def _with_session(self, origin: Origin, spec: RuleSpec, forward: Forward) -> Forward:
        upstreams = (backend.upstream for backend in forward.backends if backend.upstream)
        of_policies = (self._backends.session_persistence(upstream, self._findings) for upstream in upstreams)
        persistence = spec.session_persistence or next(filter(None, of_policies), None)
        if persistence is None:
            return forward
        if spec.session_persistence:
            self._findings.ignored += sessions.unsupported_fields(
                origin.at("sessionPersistence"), persistence
            )
        pooled = sessions.pooled(origin, forward.backends)
        if pooled is None:
            self._findings.ignore(origin.at("backendRefs"), _SESSION_MOVES)
        identity = f"{origin.ref}/{spec.name or spec.matches}"
        return replace(
            forward, backends=pooled or forward.backends, session=sessions.session(persistence, identity)
        )


def _with_buckets(
    effects: Effects, rule: Origin, spec: RuleSpec, matches: list[tuple[Match, Rank]]
) -> Effects:
    """The limits that a rule's filters name are the rule's own."""
    if not effects.policies:
        return effects
    identity = rule.ref, spec.name or sorted({repr(match) for match, _ in matches})
    return replace(effects, policies=with_own_buckets(effects.policies, identity))


def _shapes_route(applied: AppliedPolicy) -> bool:
    return bool(applied.policies) or applied.settings != NO_SETTINGS


def _shared_part(effects: Effects) -> object:
    """What Envoy cannot vary between the backends of one route."""
    settings = tuple(each.settings for each in effects.applied if each.settings != NO_SETTINGS)
    if effects.answer:
        return replace(effects, applied=()), settings
    return replace(
        effects,
        request_headers=NO_EFFECTS.request_headers,
        response_headers=NO_EFFECTS.response_headers,
        host=None,
        tuning=(),
        backend_protocol=None,
        applied=(),
    ), settings
