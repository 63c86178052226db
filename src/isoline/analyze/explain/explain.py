"""Where a request goes, and why."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from msgspec.structs import replace

from isoline.analyze.explain import causes
from isoline.analyze.explain.causes import Cause
from isoline.analyze.explain.near_misses import NearMiss, near_misses
from isoline.analyze.simulate import features
from isoline.analyze.simulate.arrival import Rejection, arrive, remote_address
from isoline.analyze.simulate.checks import past_checks, token_of
from isoline.analyze.simulate.features import Feature
from isoline.analyze.simulate.matching import is_grpc, matches, passes, values_of
from isoline.analyze.simulate.requests import Request
from isoline.analyze.simulate.rewriting import forwarded, location
from isoline.analyze.simulate.routing import Candidate, Lookup, Refusal, Router, is_placeholder
from isoline.analyze.simulate.targets import Target, ready_endpoints, targets
from isoline.identity import Ref
from isoline.model.edge import Edge
from isoline.model.gateways import Chain, ClientAddress, PortKey, Stream
from isoline.model.matching.hostnames import ANY_HOST
from isoline.model.matching.matches import ValueMatch
from isoline.model.policies.address_filter import REFUSED_CLIENT_FIX
from isoline.model.policies.base import LocalReply, Policy
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding
from isoline.model.rules import AppliedPolicy, Forward, Redirect, Respond, Rule
from isoline.model.sidecars import service_hostname
from isoline.model.tables import Model
from isoline.model.token_claims import Claims
from isoline.model.upstreams import Endpoint, Upstream

NO_GATEWAY = Ref("Gateway", "", "")
_GRPC_STATUSES = {400: "INTERNAL", 401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "UNIMPLEMENTED"}
_GRPC_UNAVAILABLE = (429, 502, 503, 504)


class Circumstances(NamedTuple):
    """Implements `SimulatedRequest`."""

    model: Model
    gateway: Ref
    request: Request
    """As rules see it."""
    client: str
    """According to the trusted proxies."""
    tests_passwords: bool = False
    rule_forwards: bool = False
    token: Claims | None = None

    def values(self, name: str) -> list[str]:
        return values_of(name, self.request)

    def matches(self, test: ValueMatch) -> bool:
        return passes(test, self.values(test.name))

    def client_address(self, peer: bool) -> str:
        return self.request.client if peer else self.client

    def is_down(self, upstream: Upstream) -> bool:
        return not ready_endpoints(self.model, self.gateway, upstream)


class Outcome(Record, frozen=True, kw_only=True):
    """What happens to a share of such requests."""

    share: Fraction = Fraction(1)
    steps: tuple[Feature, ...] = ()
    """Protections and filters, in order, as far as the request gets."""
    policies: tuple[AppliedPolicy, ...] = ()
    """The RoutePolicies that cover it, outermost first."""
    status: int | None = None
    """Envoy's own answer."""
    location: str | None = None
    cause: Cause | None = None
    upstream: Upstream | None = None
    weight: int = 0
    endpoints: tuple[Endpoint, ...] = ()
    pooled: bool = False
    """The endpoints are those of several backends together."""
    sent: Request | None = None
    """The HTTP request as the backend gets it."""
    passed_through: bool = False
    """A sidecar leaves it to the Service."""


_PASSED = Outcome(passed_through=True)


class Explanation(Record, frozen=True, kw_only=True):
    request: Request
    arrived: Request | None = None
    """The request after Envoy has normalized it. None if it is never read as HTTP."""
    gateway: Ref | None = None
    listener: Origin | None = None
    chain: Chain | None = None
    hostname: str | None = None
    rule: Rule | Stream | None = None
    outcomes: tuple[Outcome, ...]
    near_misses: tuple[NearMiss, ...] = ()
    left_out: tuple[Finding, ...] = ()
    """The findings that keep other objects or rules that name the host from serving it."""

    @property
    def forwards(self) -> bool:
        return any(each.share and (each.endpoints or each.passed_through) for each in self.outcomes)

    @property
    def likeliest(self) -> Outcome:
        return max(self.outcomes, key=lambda each: each.share)

    @property
    def status(self) -> int | None:
        """Envoy's own answer. None if any share is forwarded, or there is no HTTP to answer in."""
        return None if self.forwards else self.likeliest.status

    @property
    def grpc_status(self) -> str | None:
        """A gRPC client gets this in place of `status`."""
        if self.status is None or not is_grpc(self.request):
            return None
        return (
            "UNAVAILABLE" if self.status in _GRPC_UNAVAILABLE else _GRPC_STATUSES.get(self.status, "UNKNOWN")
        )


def explain(
    model: Model,
    request: Request,
    gateway: Ref | None = None,
    edge: Edge | None = None,
    hostnames_of: causes.Hostnames = lambda _: (),
    others: Iterable[Ref] = (),
    service: Ref | None = None,
    tests_passwords: bool = False,
) -> Explanation:
    """`gateway` defaults to the first of `gateways_on_port`. `others` are other controllers' objects.

    If `gateway` stands for sidecars, `service` is the one whose address is dialled.
    A server must not test passwords: hashing would stall it, and let its visitors guess them.
    """
    gateway = gateway or next(iter(gateways_on_port(model, request)), NO_GATEWAY)
    key = PortKey(gateway, request.port, request.transport)
    router, port = Router(model), model.ports.get(key)
    source = port.client_address if port else ClientAddress()
    arrived = arrive(request, edge or Edge(), None if service else source)
    seen = arrived if isinstance(arrived, Request) else request
    dialled = service_hostname(service) if service else seen.hostname
    lookup = router.lookup(key, request.is_tls, request.server_name, dialled)
    if lookup.last.action is Refusal.PASSED_THROUGH and not lookup.hosts:
        left_out = causes.refused_on(model, service)
        return Explanation(request=request, gateway=gateway, outcomes=(_PASSED,), left_out=left_out)
    speaks_http = bool(lookup.chain and lookup.chain.http)
    termination = lookup.chain and lookup.chain.termination
    validation = termination and termination.client_validation
    handshake = (features.client_certificate(validation),) if validation else ()
    if service:
        hosts, left_out = dict(lookup.hosts), causes.refused_on(model, service)
    else:
        hosts = dict(router.hosts_over(key, seen.hostname))
        left_out = causes.left_out(model, seen.hostname, hosts.values(), hostnames_of, others)
    serving = key.gateway if port or service else None
    known = Explanation(request=request, gateway=serving, chain=lookup.chain, outcomes=(), left_out=left_out)

    if speaks_http and isinstance(arrived, Rejection):
        outcome = Outcome(status=arrived.status, location=arrived.location, cause=Cause(arrived.reason))
        return replace(known, outcomes=(outcome,))
    winner = next(each for each in lookup.candidates() if matches(each.match, seen))
    now = Circumstances(model, key.gateway, seen, remote_address(request, source), tests_passwords)
    outcomes = _Outcomes(now, router, key, lookup, winner, handshake).all()
    is_refused = False
    if winner.rule and winner.rule.is_listener_miss:  # No user wrote that rule.
        winner, is_refused = lookup.last, outcomes[0].status != Refusal.NOT_FOUND.status
    if (
        _serves_nothing(lookup)
        and not is_refused
        and (absence := causes.of_absence(seen.hostname, left_out, hostnames_of))
    ):
        outcomes = (replace(outcomes[0], cause=absence),)
    if isinstance(stream := winner.action, Stream):
        return replace(
            known, listener=stream.listener, hostname=winner.hostname, rule=stream, outcomes=outcomes
        )
    if not speaks_http:
        return replace(known, outcomes=outcomes)
    hostname, host = (
        (winner.hostname, winner.host) if winner.host else next(iter(hosts.items()), (None, None))
    )
    return replace(
        known,
        arrived=seen,
        listener=host.listener if host else None,
        hostname=hostname,
        rule=winner.rule,
        outcomes=outcomes,
        near_misses=tuple(near_misses(lookup, hosts, winner, seen)),
    )


def _serves_nothing(lookup: Lookup) -> bool:
    if isinstance(action := lookup.last.action, Stream):
        return is_placeholder(action.origin)
    return action in (Refusal.NOT_FOUND, Refusal.UNKNOWN_NAME) and not lookup.has_rules


def gateways_on_port(model: Model, request: Request) -> list[Ref]:
    wanted = request.port, request.transport
    return sorted(key.gateway for key, _ in model.ports.items() if (key.number, key.transport) == wanted)


def gateways_serving(model: Model, request: Request, gateways: list[Ref]) -> list[Ref]:
    """The Gateways with a route for the request's host, preferring those that match it by hostname."""
    router = Router(model)
    by_name, by_default = [], []
    for gateway in gateways:
        key = PortKey(gateway, request.port, request.transport)
        lookup = router.lookup(key, request.is_tls, request.server_name, request.hostname)
        routes = (each for each in lookup.candidates() if not isinstance(each.action, Refusal))
        names = {each.hostname for each in routes if not (each.rule and each.rule.is_listener_miss)}
        by_name += [gateway] * bool(names - {ANY_HOST})
        by_default += [gateway] * bool(names)
    return by_name or by_default


@dataclass
class _Outcomes:
    _now: Circumstances
    _router: Router
    _key: PortKey
    _lookup: Lookup
    _winner: Candidate
    _handshake: tuple[Feature, ...]

    def all(self) -> tuple[Outcome, ...]:
        action, now = self._winner.action, self._now
        if action is Refusal.PASSED_THROUGH:
            return (_PASSED,)
        if isinstance(action, Refusal):
            cause = causes.of_refusal(
                action, self._router, self._key, self._lookup, self._winner, now.request
            )
            return (Outcome(steps=self._handshake, status=action.status, cause=cause),)
        if isinstance(action, Stream):
            lists = (features.of_policy(each, action.applied) for each in action.address_filters)
            steps = (*lists, *self._handshake)
            if not _admits(action, now.request.client):
                reason = f"the address filter keeps out {now.request.client}, so the connection is closed"
                cause = Cause(reason, REFUSED_CLIENT_FIX)
                return (Outcome(steps=steps, policies=action.applied, cause=cause),)
            backends = targets(now.model, now.gateway, action.shares)
            return tuple(replace(self._to(each, action, steps), policies=action.applied) for each in backends)
        outcomes = [
            replace(each, share=each.share * share, policies=rule.applied)
            for share, rule in self._winner.shares()
            for each in self._of_rule(rule)
        ]
        return tuple(_reweighted(outcomes) if len(action) > 1 else outcomes)

    def _of_rule(self, rule: Rule) -> Iterator[Outcome]:
        now, steps = self._now, self._handshake
        for feature in features.filters(rule, rule.applied):
            steps += (feature,)
            if isinstance(feature.value, Policy) and (reply := local_reply(feature.value, rule, now)):
                yield Outcome(steps=steps, status=reply.status, cause=Cause(reply.reason, reply.fix))
                return
        request = past_checks(now.request, rule)
        changes = features.header_changes(rule, None)
        own_answer = (*steps, *(features.with_source(each, rule.applied) for each in changes))
        match rule.action:
            case Redirect(status) as redirect:
                target = location(redirect, rule.match, request, self._winner.known_hostname)
                yield Outcome(steps=own_answer, status=status, location=target)
            case Respond(status) if rule.is_listener_miss:
                miss = Refusal.NOT_FOUND
                cause = causes.of_refusal(miss, self._router, self._key, self._lookup, self._winner, request)
                yield Outcome(steps=own_answer, status=status, cause=cause)
            case Respond(status):
                cause = causes.of_answer(now.model, rule, self._winner, status)
                yield Outcome(steps=own_answer, status=status, cause=cause)
            case Forward(backends) as forward:
                for each in targets(now.model, now.gateway, backends):
                    yield self._forwarded(request, each, rule, forward, steps)

    def _forwarded(
        self, request: Request, target: Target, rule: Rule, forward: Forward, steps: tuple[Feature, ...]
    ) -> Outcome:
        if target.backend.upstream is None:
            return replace(self._to(target, rule, steps), status=503 if rule.match.grpc_only else 500)
        sent = forwarded(request, rule, forward, target.backend)
        own = (
            *features.rewrites(request, sent),
            *features.header_changes(rule, target.backend),
            *features.forwarding(forward),
        )
        steps += tuple(features.with_source(each, rule.applied) for each in own)
        return replace(self._to(target, rule, steps), status=None if target.endpoints else 503, sent=sent)

    def _to(self, target: Target, owner: Rule | Stream, steps: tuple[Feature, ...]) -> Outcome:
        upstream = target.backend.upstream
        fails = target.share and not target.endpoints
        return Outcome(
            share=target.share,
            steps=(*steps, features.connection(upstream)) if upstream else steps,
            cause=causes.of_backend(self._now.model, owner, upstream) if fails else None,
            upstream=upstream,
            weight=target.backend.weight,
            endpoints=target.endpoints,
            pooled=target.pooled,
        )


def _admits(stream: Stream, client: str) -> bool:
    """No header is read, so `Peer` and `Remote` both see this address."""
    lists = stream.address_filters
    return all(each.allow == any(network.contains(client) for network in each.networks) for each in lists)


def _reweighted(outcomes: list[Outcome]) -> list[Outcome]:
    """Backends with filters of their own are separate rules in the model, so their weights are gone."""
    shares = [each.share.limit_denominator(1000) or each.share for each in outcomes]
    scale = math.lcm(*(share.denominator for share in shares))
    return [replace(each, weight=int(share * scale)) for each, share in zip(outcomes, shares, strict=True)]


def local_reply(policy: Policy, rule: Rule, now: Circumstances) -> LocalReply | None:
    """The answer, if the policy is sure to give one itself."""
    now = now._replace(
        request=past_checks(now.request, rule, policy), token=token_of(now.request, rule, policy)
    )
    return policy.local_reply(now._replace(rule_forwards=isinstance(rule.action, Forward)))
