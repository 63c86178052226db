"""Merges the rules that all APIs have for one host."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from isoline.compile.claims import SHARED_RANK, Api, Claims, RuleClaim, Socket
from isoline.compile.fail_closed import closed
from isoline.compile.merge.grpc_bypasses import protects_calls, without_bypasses
from isoline.compile.merge.grpc_translation import with_grpc_entries
from isoline.compile.merge.host_policies import with_host_policy
from isoline.compile.merge.listeners import ResolvedListener, ResolvedListeners
from isoline.compile.merge.regex_limits import within_regex_limits
from isoline.incremental import Graph, Table
from isoline.model.gateways import Conflict, ConflictKind, Host, HostKey, PortKey
from isoline.model.matching.hostnames import ANY_HOST, broader, is_wildcard
from isoline.model.matching.matches import Match, PathKind
from isoline.model.record import Origin
from isoline.model.routes import refuses_hidden_dots
from isoline.model.rules import WHOLE, Forward, Respond, RouteKind, Rule, closed_answer

Members = Mapping[Any, tuple[RuleClaim, ...]]


class Hosts:
    def __init__(
        self,
        graph: Graph,
        claims: Claims,
        resolved_listeners: ResolvedListeners,
        sockets: Table[PortKey, Socket],
    ) -> None:
        self._claims, self._resolved_listeners, self._sockets = claims, resolved_listeners, sockets
        self._gateway_wildcards = graph.map(claims.rules, _is_gateway_wildcard)
        self._protected_wildcards: Table[HostKey, bool] = Table(graph)
        self.all = graph.map(claims.rules, self._host)
        graph.map(self.all, _is_protected_wildcard, into=self._protected_wildcards)

    def _host(self, key: HostKey, members: Members) -> Host | None:
        claims = [claim for each in members.values() for claim in each]
        if conflicts := next((claim.excluded for claim in claims if claim.excluded), ()):
            return self._excluding(key, conflicts)
        return self._merged(key, claims, ())

    def _excluding(self, key: HostKey, conflicts: tuple[Conflict, ...]) -> Host | None:
        """It must not fall through to some wildcards, so it has its own copy of the others' rules."""
        excluded = {each.loser.ref.namespace for each in conflicts}
        keys = (HostKey(key.port, each) for each in (key.hostname, *broader(key.hostname)))
        hosts = filter(None, (self._merged(each, self._without(each, excluded), excluded) for each in keys))
        if (first := next(hosts, None)) is None:
            return None
        rules, last = first.rules, first
        while last.falls_through and (wider := next(hosts, None)):
            rules, last = rules + wider.rules, wider
        chains = tuple(dict.fromkeys((*first.chains, key.hostname))) if first.chains else ()
        own = first.conflicts if self._without(key, excluded) else ()
        return replace(first, rules=rules, falls_through=False, chains=chains, conflicts=own + conflicts)

    def _without(self, key: HostKey, excluded: Collection[str]) -> list[RuleClaim]:
        """The claims on a host, but for the HTTPProxies and Ingresses of some namespaces."""
        return [
            claim
            for ref, claims in (self._claims.rules.get(key) or {}).items()
            for claim in claims
            if not claim.excluded and (claim.api is Api.GATEWAY or ref.namespace not in excluded)
        ]

    def _merged(self, key: HostKey, claims: list[RuleClaim], excluded: Collection[str]) -> Host | None:
        over = dict(self._resolved_listeners.over(key, excluded))
        holder = next((hostname for hostname, each in over.items() if each.is_listener), None)
        own = over.get(key.hostname)
        claims = [claim for claim in claims if claim.site in (holder, None)]
        tls = any(each.site.termination or not each.site.http for each in over.values())
        is_served = holder is not None and over[holder].site.http and over[holder].site.serving
        if not is_served or any(claim.api is not Api.GATEWAY for claim in claims):
            socket = self._sockets.get(key.port)
            if socket is None or not socket.http:
                return None
            if key.hostname == ANY_HOST and socket.tls and not over:
                # Gateway API wants 404 for a host that no listener has; HTTPProxy and Ingress want 421.
                return Host((), None, False, chains=() if socket.has_listeners else (ANY_HOST,))
            if tls := socket.tls:
                claims = self._admitted_over_tls(key, claims, own, excluded)
        if not claims and own is None and key.hostname != ANY_HOST:
            return None

        rules, conflicts = self._rules(key, claims, tls)
        listener = over[holder].site.origin if holder else None
        if closing := self._claims.closing_listener(key.port, holder, listener):
            conflicts += tuple(Conflict(rule.origin, closing, ConflictKind.CLOSED_LISTENER) for rule in rules)
            rules = tuple(map(closed, rules))
        chain, resolved = next(iter(over.items()), (key.hostname, None))
        if own and not own.site.http and own.site.api is not Api.GATEWAY:
            others = (rule.origin for rule in rules if rule.action != closed_answer())
            conflicts += tuple(Conflict(each, own.site.origin, ConflictKind.TLS) for each in others)
        verifies_clients = bool(resolved and resolved.verifies_clients)
        fallback = (ANY_HOST,) if not verifies_clients and any(each.fallback for each in claims) else ()
        may_fall_through = holder is not None and own is None
        falls_through = may_fall_through and self._falls_through(key, claims)
        if may_fall_through and not falls_through and _is_ingress_wildcard(key, claims):
            rules, falls_through = _keeping_one_label(rules, key.hostname), True
        if any(map(protects_calls, rules)):
            beyond = self._broader_rules(key, holder, tls, excluded) if falls_through else ()
            rules, told = without_bypasses(rules, beyond)
            conflicts += told
        return Host(
            with_grpc_entries(rules),
            listener,
            falls_through=falls_through,
            tls=tls,
            chains=(chain, *fallback) if tls else (),
            verifies_clients=verifies_clients,
            conflicts=tuple(dict.fromkeys(conflicts)),
            before_protected=falls_through and not excluded and self._is_before_protected(key),
        )

    def _rules(
        self, key: HostKey, claims: list[RuleClaim], tls: bool
    ) -> tuple[tuple[Rule, ...], tuple[Conflict, ...]]:
        own_policy = next((claim.host_policy for claim in claims if claim.host_policy), None)
        host_policy = own_policy or self._claims.port_policy(key.port)
        claims, over_limit = within_regex_limits(claims)
        ranked, told = [], list(over_limit)
        for claim in claims:
            for rule in claim.rules:
                if host_policy and claim.api is not Api.PROXY:
                    plain, rule = rule, with_host_policy(rule, host_policy, tls)
                    if own_policy and rule != plain:
                        told.append(Conflict(rule.origin, host_policy.origin, ConflictKind.PROTECTIONS))
                ranked.append((_precedence(claim, rule), rule))
        ranked.sort(key=lambda pair: pair[0])
        rules, conflicts = _without_duplicates(rule for _, rule in ranked)
        if not any(isinstance(rule.action, Forward) for rule in rules):
            rules = tuple(map(_with_no_backend_beside, rules))
        return rules, conflicts + tuple(sorted(told, key=repr))

    def _broader_rules(
        self, key: HostKey, holder: str | None, tls: bool, excluded: Collection[str]
    ) -> Iterator[Rule]:
        """With the port's protections. Their own host's are another team's, and excuse nothing."""
        for hostname in broader(key.hostname):
            wider = HostKey(key.port, hostname)
            claims = [claim for claim in self._without(wider, excluded) if claim.site in (holder, None)]
            if any(claim.host_policy for claim in claims):
                yield from (rule for claim in claims for rule in claim.rules)
            else:
                yield from self._rules(wider, claims, tls)[0]

    def _admitted_over_tls(
        self, key: HostKey, claims: list[RuleClaim], own: ResolvedListener | None, excluded: Collection[str]
    ) -> list[RuleClaim]:
        """HTTPProxy and Ingress rules need a certificate that one of them brought for this very name."""
        if own and own.refuses_guests:
            return list(map(_closed, claims))
        if own and own.has_guests:
            return claims
        if self._resolved_listeners.lacks_certificate(key, excluded):
            # Dropped, they would leave their requests to a wildcard.
            return [each if each.api is Api.GATEWAY else _closed(each) for each in claims]
        return [
            each if each.api is Api.GATEWAY else replace(each, rules=())
            for each in claims
            if each.api is not Api.INGRESS
        ]

    def _is_before_protected(self, key: HostKey) -> bool:
        wider = (self._protected_wildcards.get(HostKey(key.port, each)) for each in broader(key.hostname))
        return next((each for each in wider if each is not None), False)

    def _falls_through(self, key: HostKey, claims: list[RuleClaim]) -> bool:
        """Gateway API promises it, and Contour's users count on the opposite."""
        apis = {claim.api for claim in claims}
        if apis != {Api.INGRESS}:
            return Api.PROXY not in apis
        return any(self._gateway_wildcards.get(HostKey(key.port, each)) for each in broader(key.hostname))


def _with_no_backend_beside(rule: Rule) -> Rule:
    """Then no other spelling of a path can get around a redirect."""
    return replace(rule, leads_to_protected=False) if rule.leads_to_protected else rule


def _is_gateway_wildcard(key: HostKey, members: Members) -> bool | None:
    if not is_wildcard(key.hostname):
        return None
    return any(claim.site is not None for each in members.values() for claim in each) or None


def _is_protected_wildcard(key: HostKey, host: Host) -> bool | None:
    return refuses_hidden_dots(host) if is_wildcard(key.hostname) else None


def _is_ingress_wildcard(key: HostKey, claims: list[RuleClaim]) -> bool:
    return key.hostname.startswith("*.") and {claim.api for claim in claims} == {Api.INGRESS}


def _keeping_one_label(rules: tuple[Rule, ...], wildcard: str) -> tuple[Rule, ...]:
    """The host keeps its own misses. A name of more labels is not its, and may have a default backend."""
    every_path = Match(one_label_of=wildcard)
    if any(rule.match == every_path for rule in rules):
        return rules
    last, miss = rules[-1], Respond(404, kind=RouteKind.WILDCARD_MISS)
    return (*rules, Rule(Origin(last.origin.ref, ("spec", "rules")), every_path, miss, last.rank))


def _closed(claim: RuleClaim) -> RuleClaim:
    return replace(claim, rules=tuple(map(closed, claim.rules)))


def _precedence(claim: RuleClaim, rule: Rule) -> tuple[object, ...]:
    # A prefix of segments is narrower than the same one of characters.
    of_characters = rule.match.path_kind is PathKind.PREFIX
    return -claim.specificity, rule.rank[:SHARED_RANK], of_characters, claim.api, rule.rank[SHARED_RANK:]


def _without_duplicates(ordered: Iterable[Rule]) -> tuple[tuple[Rule, ...], tuple[Conflict, ...]]:
    rules, conflicts = [], []
    winners: dict[Match, Rule] = {}
    for rule in ordered:
        winner = winners.get(rule.match)
        if winner is None and rule.match.one_label_of:
            winner = winners.get(replace(rule.match, one_label_of=""))
        if winner is None and rule.within:
            winner = winners.get(rule.within.match)
        # A parent stays even if a child takes all it has, so that no child changes what others are told.
        if winner is None or (winner.within and winner.within.origin == rule.origin):
            rules.append(rule)
            if rule.up_to == WHOLE:
                winners[rule.match] = rule
        elif winner.origin != rule.origin:
            is_reflection = rule.origin.field[-1:] == ("filters",)  # No other rule comes from a filter.
            kind = ConflictKind.REFLECTION if is_reflection else ConflictKind.MATCH
            conflicts.append(Conflict(rule.origin, winner.origin, kind))
    return tuple(rules), tuple(conflicts)
