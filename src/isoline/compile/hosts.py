"""Merges the rules that all APIs have for one host."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from isoline.compile.claims import SHARED_RANK, Api, Claims, RuleClaim, Socket
from isoline.compile.covers import covered
from isoline.compile.entrances import Entrance, Entrances
from isoline.compile.grpc_bypasses import protects_calls, without_bypasses
from isoline.compile.grpc_entries import with_grpc_entries
from isoline.incremental import Graph, Table
from isoline.model.hostnames import ANY_HOST, broader, is_wildcard
from isoline.model.matches import Match, PathKind
from isoline.model.proxy import Host, HostKey, Overruling, PortKey, Shadow
from isoline.model.record import Origin
from isoline.model.rules import WHOLE, Forward, Respond, Rule

Members = Mapping[Any, tuple[RuleClaim, ...]]


class Hosts:
    def __init__(
        self, graph: Graph, claims: Claims, entrances: Entrances, sockets: Table[PortKey, Socket]
    ) -> None:
        self._claims, self._entrances, self._sockets = claims, entrances, sockets
        self._gateway_wildcards = graph.map(claims.rules, _is_gateway_wildcard)
        self.all = graph.map(claims.rules, self._host)

    def _host(self, key: HostKey, members: Members) -> Host | None:
        over = dict(self._entrances.over(key))
        holder = next((hostname for hostname, each in over.items() if each.is_listener), None)
        own = over.get(key.hostname)
        claims = [claim for each in members.values() for claim in each if claim.site in (holder, None)]
        tls = any(each.site.termination or not each.site.http for each in over.values())
        if holder is None or any(claim.api is not Api.GATEWAY for claim in claims):
            socket = self._sockets.get(key.port)
            if socket is None or not socket.http:
                return None
            if key.hostname == ANY_HOST and socket.tls and not over:
                # Gateway API wants 404 for a host that no listener has; HTTPProxy and Ingress want 421.
                return Host((), None, False, chains=() if socket.has_listeners else (ANY_HOST,))
            if tls := socket.tls:
                claims = _admitted_over_tls(claims, own)
        if not claims and own is None and key.hostname != ANY_HOST:
            return None

        rules, shadows = self._rules(key, claims, tls)
        chain, entrance = next(iter(over.items()), (key.hostname, None))
        if own and not own.site.http and own.site.api is not Api.GATEWAY:
            shadows += tuple(Shadow(rule.origin, own.site.origin, Overruling.TLS) for rule in rules)
        termination = entrance and entrance.site.termination
        verifies_clients = bool(termination and termination.client_validation)
        fallback = (ANY_HOST,) if not verifies_clients and any(each.fallback for each in claims) else ()
        may_fall_through = holder is not None and own is None
        falls_through = may_fall_through and self._falls_through(key, claims)
        if may_fall_through and not falls_through and _is_ingress_wildcard(key, claims):
            rules, falls_through = _keeping_one_label(rules, key.hostname), True
        if any(map(protects_calls, rules)):
            beyond = self._broader_rules(key, holder, tls) if falls_through else ()
            rules, told = without_bypasses(rules, beyond)
            shadows += told
        return Host(
            with_grpc_entries(rules),
            over[holder].site.origin if holder else None,
            falls_through=falls_through,
            tls=tls,
            chains=(chain, *fallback) if tls else (),
            verifies_clients=verifies_clients,
            shadows=tuple(dict.fromkeys(shadows)),
        )

    def _rules(
        self, key: HostKey, claims: list[RuleClaim], tls: bool
    ) -> tuple[tuple[Rule, ...], tuple[Shadow, ...]]:
        own_cover = next((claim.cover for claim in claims if claim.cover), None)
        cover = own_cover or self._claims.port_cover(key.port)
        ranked, told = [], []
        for claim in claims:
            for rule in claim.rules:
                if cover and claim.api is not Api.PROXY:
                    plain, rule = rule, covered(rule, cover, tls)
                    if own_cover and rule != plain:
                        told.append(Shadow(rule.origin, cover.origin, Overruling.PROTECTIONS))
                ranked.append((_precedence(claim, rule), rule))
        ranked.sort(key=lambda pair: pair[0])
        rules, shadows = _without_shadowed(rule for _, rule in ranked)
        if not any(isinstance(rule.action, Forward) for rule in rules):
            rules = tuple(map(_with_no_backend_beside, rules))
        return rules, shadows + tuple(sorted(told, key=repr))

    def _broader_rules(self, key: HostKey, holder: str | None, tls: bool) -> Iterator[Rule]:
        """With the port's protections. Their own host's are another team's, and excuse nothing."""
        for hostname in broader(key.hostname):
            wider = HostKey(key.port, hostname)
            members = self._claims.rules.members(wider)
            claims = [claim for each in members for claim in each if claim.site in (holder, None)]
            if any(claim.cover for claim in claims):
                yield from (rule for claim in claims for rule in claim.rules)
            else:
                yield from self._rules(wider, claims, tls)[0]

    def _falls_through(self, key: HostKey, claims: list[RuleClaim]) -> bool:
        """Gateway API promises it, and Contour's users count on the opposite."""
        apis = {claim.api for claim in claims}
        if apis != {Api.INGRESS}:
            return Api.PROXY not in apis
        return any(self._gateway_wildcards.get(HostKey(key.port, each)) for each in broader(key.hostname))


def _with_no_backend_beside(rule: Rule) -> Rule:
    """Then no other spelling of a path can get around a redirect."""
    if not rule.policies.leads_to_protected:
        return rule
    policies = replace(rule.policies, leads_to_protected=False)
    return replace(rule, policies=policies.compact())


def _is_gateway_wildcard(key: HostKey, members: Members) -> bool | None:
    if not is_wildcard(key.hostname):
        return None
    return any(claim.api is Api.GATEWAY for each in members.values() for claim in each) or None


def _is_ingress_wildcard(key: HostKey, claims: list[RuleClaim]) -> bool:
    return key.hostname.startswith("*.") and {claim.api for claim in claims} == {Api.INGRESS}


def _keeping_one_label(rules: tuple[Rule, ...], wildcard: str) -> tuple[Rule, ...]:
    """The host keeps its own misses. A name of more labels is not its, and may have a default backend."""
    every_path = Match(one_label_of=wildcard)
    if any(rule.match == every_path for rule in rules):
        return rules
    last = rules[-1]
    return (*rules, Rule(Origin(last.origin.ref, ("spec", "rules")), every_path, Respond(404), last.rank))


def _admitted_over_tls(claims: list[RuleClaim], own: Entrance | None) -> list[RuleClaim]:
    """HTTPProxy and Ingress rules need a certificate that one of their kind brought for this very name."""
    if own and own.refuses_guests:
        return [
            replace(each, rules=tuple(replace(rule, action=Respond(500)) for rule in each.rules))
            for each in claims
        ]
    if own and own.has_guests:
        return claims
    return [
        each if each.api is Api.GATEWAY else replace(each, rules=())
        for each in claims
        if each.api is not Api.INGRESS
    ]


def _precedence(claim: RuleClaim, rule: Rule) -> tuple[object, ...]:
    # A prefix of segments is narrower than the same one of characters.
    of_characters = rule.match.path_kind is PathKind.PREFIX
    return -claim.specificity, rule.rank[:SHARED_RANK], of_characters, claim.api, rule.rank[SHARED_RANK:]


def _without_shadowed(ordered: Iterable[Rule]) -> tuple[tuple[Rule, ...], tuple[Shadow, ...]]:
    rules, shadows = [], []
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
            kind = Overruling.REFLECTION if is_reflection else Overruling.MATCH
            shadows.append(Shadow(rule.origin, winner.origin, kind))
    return tuple(rules), tuple(shadows)
