"""Merges the rules that all APIs have for one host.

`excluded` names namespaces whose wildcards have no effect on the host. Only their attached routes count.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from isoline.compile.claims import SHARED_RANK, Claims, FallThrough, PolicyLayer, RuleClaim
from isoline.compile.fail_closed import closed
from isoline.compile.merge.attached_policies import Attached, with_attached, with_attached_refusals
from isoline.compile.merge.broken_regexes import sparing_neighbours
from isoline.compile.merge.copy_limits import CopyLimits
from isoline.compile.merge.grpc_bypasses import protects_calls, without_bypasses
from isoline.compile.merge.grpc_translation import with_translated_rules
from isoline.compile.merge.layers import (
    solves_challenges,
    under_listener_limit,
    with_layers,
    with_listener_layer,
)
from isoline.compile.merge.listeners import (
    HostListeners,
    ResolvedListener,
    ResolvedListeners,
    ResolvedPort,
    is_kept,
)
from isoline.compile.merge.regex_limits import within_regex_limits
from isoline.compile.merge.settings import with_settings
from isoline.incremental import Graph, Table
from isoline.model.gateways import Conflict, ConflictKind, Host, HostKey, PortKey, TLSVersions
from isoline.model.matching.hostnames import ANY_HOST, broader, is_wildcard
from isoline.model.matching.matches import Match, PathKind
from isoline.model.record import Origin
from isoline.model.routes import has_protections
from isoline.model.rules import NO_CHANGES, WHOLE, Forward, Respond, RouteKind, Rule, closed_answer

_Members = Mapping[Any, tuple[RuleClaim, ...]]
_UNMET = (ConflictKind.CLIENT_VALIDATION, ConflictKind.TLS_VERSION)
_APPLIED = attrgetter("applied")


class Hosts:
    def __init__(
        self, graph: Graph, claims: Claims, listeners: ResolvedListeners, ports: Table[PortKey, ResolvedPort]
    ) -> None:
        self._claims, self._listeners, self._ports = claims.rules, listeners, ports
        self._routed_wildcards = graph.map(claims.rules, _is_wildcard_with_listener_routes)
        self._protected_wildcards: Table[HostKey, bool] = Table(graph)
        self._copy_limits = CopyLimits(graph)
        self.all = graph.map(claims.rules, self._host)
        self._copy_limits.count(self.all)
        graph.map(self.all, _is_protected_wildcard, into=self._protected_wildcards)

    def _host(self, key: HostKey, members: _Members) -> Host | None:
        claims = [claim for each in members.values() for claim in each]
        if exclusions := [each for claim in claims for each in claim.excluded]:
            return self._host_with_exclusions(key, tuple(sorted(exclusions, key=repr)))
        return self._limited(key, claims, ())

    def _limited(self, key: HostKey, claims: list[RuleClaim], excluded: Collection[str]) -> Host | None:
        host = self._merge(key, claims, excluded)
        return host and self._copy_limits.applied_to(key, host, claims)

    def _host_with_exclusions(self, key: HostKey, exclusions: tuple[Conflict, ...]) -> Host | None:
        """A host cannot fall through to only some wildcard rules, so it gets a copy of the allowed ones."""
        excluded = {each.loser.ref.namespace for each in exclusions}
        keys = (HostKey(key.port, each) for each in (key.hostname, *broader(key.hostname)))
        hosts = filter(
            None, (self._limited(each, self._claims_on(each, excluded), excluded) for each in keys)
        )
        if (first := next(hosts, None)) is None:
            return None
        rules, last = first.rules, first
        while last.falls_through and (wider := next(hosts, None)):
            rules, last = rules + wider.rules, wider
        chains = tuple(dict.fromkeys((*first.chains, key.hostname))) if first.chains else ()
        if not self._claims_on(key, excluded):  # `wildcard_copies.py` counts the wildcards' rules.
            first = replace(first, conflicts=(), copies=())
        conflicts = first.conflicts + exclusions
        return replace(first, rules=rules, falls_through=False, chains=chains, conflicts=conflicts)

    def _claims_on(self, key: HostKey, excluded: Collection[str]) -> list[RuleClaim]:
        return [
            claim
            for ref, claims in (self._claims.get(key) or {}).items()
            for claim in claims
            if not claim.excluded and (claim.listener_hostname or ref.namespace not in excluded)
        ]

    def _merge(self, key: HostKey, claims: list[RuleClaim], excluded: Collection[str]) -> Host | None:
        listeners = self._listeners.of_host(key, excluded)
        claims = _admitted(claims, listeners)
        owner = listeners.owner
        conflicts: list[Conflict] = []
        if (
            owner
            and owner.claim.http
            and owner.claim.serving
            and all(claim.listener_hostname for claim in claims)
        ):
            tls, layers = listeners.tls, owner.layers
        else:  # No listener vouches for the port's protocol.
            port = self._ports.get(key.port)
            if port is None or not port.socket.http:
                return None
            tls, layers = port.socket.tls, port.layers
            if tls and key.hostname == ANY_HOST and listeners.exact is None:
                # An unknown host gets 404, as Gateway API wants, or 421 if all listeners are implicit.
                return Host((), None, False, chains=() if port.socket.has_listeners else (ANY_HOST,))
            if tls:
                claims = self._over_tls(key, claims, listeners.exact, excluded, conflicts)
        if not claims and listeners.exact is None and key.hostname != ANY_HOST:
            return None

        attached = self._listeners.attached(key.port, listeners)
        layer = self._listeners.own_layer(key.port, listeners)
        rules = ordered_rules(claims, layers, layer, attached, tls, conflicts)
        rules = self._under_listeners(key, rules, listeners, conflicts)
        rules, falls_through = self._with_fall_through(key, rules, claims, listeners)
        if any(map(protects_calls, rules)):
            wider = self._wildcard_rules(key, listeners, layers, tls, excluded) if falls_through else ()
            rules, bypasses = without_bypasses(rules, wider)
            conflicts += bypasses
        headers = NO_CHANGES
        if attached:
            listener = listeners.owner_origin or Origin(key.port.gateway)
            rules, headers = with_attached_refusals(rules, attached, listener, falls_through)
        if layer:
            rules = with_listener_layer(layer, rules, falls_through, conflicts)
        if any(map(_APPLIED, rules)):
            rules = tuple(map(with_settings, rules))
        wants_fallback = (owner and owner.claim.fallback) or _wants_fallback(claims, listeners.exact)
        has_fallback = wants_fallback and not listeners.verifies_clients
        chains = tuple(dict.fromkeys((listeners.chain, ANY_HOST))) if has_fallback else (listeners.chain,)
        return Host(
            with_translated_rules(rules),
            listeners.owner_origin,
            falls_through=falls_through,
            tls=tls,
            chains=chains if tls else (),
            verifies_clients=listeners.verifies_clients,
            conflicts=tuple(dict.fromkeys(conflicts)),
            before_protected=falls_through and not excluded and self._is_before_protected(key),
            response_headers=headers,
        )

    def _over_tls(
        self,
        key: HostKey,
        claims: list[RuleClaim],
        exact: ResolvedListener | None,
        excluded: Collection[str],
        conflicts: list[Conflict],
    ) -> list[RuleClaim]:
        """What is left of the claims on a TLS port, where some need the host's own certificate."""
        if exact and exact.has_implicit:
            unmet = (each for each in exact.conflicts if each.kind in _UNMET)
            namespaces = {each.loser.ref.namespace for each in unmet}
            ranks, certified = self._listeners.asking_for_tls(key, excluded)
            served = []
            for each in claims:
                semantics, namespace = each.semantics, _namespace(each)
                is_guest = semantics.needs_own_certificate and not semantics.reserves_host
                if is_guest and semantics.rank not in ranks and namespace not in certified:
                    origins = (rule.origin for rule in each.rules if not solves_challenges(rule))
                    conflicts += (
                        Conflict(one, exact.claim.origin, ConflictKind.NO_CERTIFICATE) for one in origins
                    )
                    each = replace(each, rules=())
                served.append(_closed(each) if namespace in namespaces else each)
            return served
        if self._listeners.lacks_certificate(key, excluded):
            # Dropping these rules would send their requests to a wildcard.
            return [_closed(each) if each.semantics.needs_own_certificate else each for each in claims]
        return [
            replace(each, rules=()) if each.semantics.needs_own_certificate else each
            for each in claims
            if each.semantics.reserves_host or not each.semantics.needs_own_certificate
        ]

    def _under_listeners(
        self, key: HostKey, rules: tuple[Rule, ...], listeners: HostListeners, conflicts: list[Conflict]
    ) -> tuple[Rule, ...]:
        """Closes the rules of a closed listener, and reports those whose connections go to a stream."""
        closing = self._listeners.closing_listener(key.port, listeners)
        if not closing and listeners.verifies_clients and is_kept(self._ports.get(key.port)):
            closing = Origin(key.port.gateway, ("spec",))
        if closing:
            conflicts += (Conflict(rule.origin, closing, ConflictKind.CLOSED_LISTENER) for rule in rules)
            rules = tuple(map(closed, rules))
        if (exact := listeners.exact) and exact.claim.implicit and not exact.claim.http:
            unreachable = (rule.origin for rule in rules if rule.action != closed_answer())
            conflicts += (Conflict(each, exact.claim.origin, ConflictKind.TLS) for each in unreachable)
        return rules

    def _with_fall_through(
        self, key: HostKey, rules: tuple[Rule, ...], claims: list[RuleClaim], listeners: HostListeners
    ) -> tuple[tuple[Rule, ...], bool]:
        """The host's rules, and whether a request that matches none goes on to a wildcard."""
        wanted = {claim.semantics.fall_through for claim in claims}
        if listeners.owner is None or listeners.exact or FallThrough.NEVER in wanted:
            return rules, False
        if wanted != {FallThrough.TO_LISTENER_ROUTES}:
            return rules, True
        if any(self._routed_wildcards.get(HostKey(key.port, each)) for each in broader(key.hostname)):
            return rules, True
        if key.hostname.startswith("*."):
            # Such a wildcard matches one label. Longer names go on, perhaps to a default backend.
            return _with_404_for_one_label(rules, key.hostname), True
        return rules, False

    def _wildcard_rules(
        self,
        key: HostKey,
        listeners: HostListeners,
        layers: Sequence[PolicyLayer],
        tls: bool,
        excluded: Collection[str],
    ) -> Iterator[Rule]:
        """The rules that a host falls through to, without their host layers, which are another team's."""
        attached = self._listeners.attached(key.port, listeners)
        layer = self._listeners.own_layer(key.port, listeners)
        for hostname in broader(key.hostname):
            claims = _admitted(self._claims_on(HostKey(key.port, hostname), excluded), listeners)
            if any(claim.host_layer for claim in claims):
                pairs = (
                    (claim, under_listener_limit(layer, rule, [])) for claim in claims for rule in claim.rules
                )
                yield from (with_attached(rule, claim, attached, tls, []) for claim, rule in pairs)
            else:
                yield from ordered_rules(claims, layers, layer, attached, tls, [])

    def _is_before_protected(self, key: HostKey) -> bool:
        wider = (self._protected_wildcards.get(HostKey(key.port, each)) for each in broader(key.hostname))
        return next((each for each in wider if each is not None), False)


def _admitted(claims: list[RuleClaim], listeners: HostListeners) -> list[RuleClaim]:
    """Without the routes that are attached to a listener other than the host's owner."""
    return [claim for claim in claims if claim.listener_hostname in (listeners.owner_hostname, None)]


def _namespace(claim: RuleClaim) -> str | None:
    """A root's claim may have rules of the namespaces that it includes."""
    if claim.host_layer:
        return claim.host_layer.origin.ref.namespace
    return claim.rules[0].namespace if claim.rules else None


def _wants_fallback(claims: list[RuleClaim], exact: ResolvedListener | None) -> bool:
    """That chain allows older versions of TLS, so only the namespace that refuses them can open it."""
    termination = exact and exact.claim.termination
    if exact and termination and termination.versions.minimum > TLSVersions().minimum:
        claims = [each for each in claims if _namespace(each) == exact.claim.origin.ref.namespace]
    return any(each.fallback for each in claims)


def _closed(claim: RuleClaim) -> RuleClaim:
    return replace(claim, rules=tuple(map(closed, claim.rules)))


def _is_wildcard_with_listener_routes(key: HostKey, members: _Members) -> bool | None:
    claims = (claim for each in members.values() for claim in each)
    return (is_wildcard(key.hostname) and any(claim.listener_hostname for claim in claims)) or None


def _is_protected_wildcard(key: HostKey, host: Host) -> bool | None:
    """Every host under a wildcard reads this, so an open one that falls through leaves no entry."""
    if key.hostname == ANY_HOST:  # False would hide no broader host, but would merge every host again.
        return has_protections(host) or None
    if not is_wildcard(key.hostname):
        return None
    return has_protections(host) or (None if host.falls_through else False)


def _with_404_for_one_label(rules: tuple[Rule, ...], wildcard: str) -> tuple[Rule, ...]:
    every_path = Match(one_label_of=wildcard)
    if any(rule.match == every_path for rule in rules):
        return rules
    last, miss = rules[-1], Respond(404, kind=RouteKind.WILDCARD_MISS)
    return (*rules, Rule(Origin(last.origin.ref, ("spec", "rules")), every_path, miss, last.rank))


def ordered_rules(
    claims: list[RuleClaim],
    layers: Sequence[PolicyLayer],
    of_listener: PolicyLayer | None,
    attached: Attached,
    tls: bool,
    conflicts: list[Conflict],
) -> tuple[Rule, ...]:
    """The claims' rules in order of precedence. `conflicts` gains those that do not apply as written."""
    claims, over_limit = within_regex_limits(claims)
    altered = list(over_limit)
    ranked = sorted(with_layers(claims, layers, tls, altered), key=lambda pair: _precedence(*pair))
    if of_listener:
        ranked = [(claim, under_listener_limit(of_listener, rule, altered)) for claim, rule in ranked]
    if attached:
        ranked = [(claim, with_attached(rule, claim, attached, tls, altered)) for claim, rule in ranked]
    rules = sparing_neighbours(_without_duplicates((rule for _, rule in ranked), conflicts), altered)
    conflicts += sorted(altered, key=repr)
    if any(isinstance(rule.action, Forward) for rule in rules):
        return tuple(rules)
    # On a host with no backend, another spelling of a path cannot get around a redirect.
    return tuple(
        replace(each, leads_to_protected=False) if each.leads_to_protected else each for each in rules
    )


def _precedence(claim: RuleClaim, rule: Rule) -> tuple[object, ...]:
    # A prefix of whole segments is narrower than the same prefix of characters.
    of_characters = rule.match.path_kind is PathKind.PREFIX
    by_match, by_object = rule.rank[:SHARED_RANK], rule.rank[SHARED_RANK:]
    # Several Ingresses may bring one host-wide rule, and their ages decide which layers it gets.
    return -claim.specificity, by_match, of_characters, claim.semantics.rank, by_object, claim.seniority or ()


def _without_duplicates(ordered: Iterable[Rule], conflicts: list[Conflict]) -> list[Rule]:
    rules = []
    winners: dict[Match, Rule] = {}
    for rule in ordered:
        winner = winners.get(rule.match)
        if winner is None and rule.match.one_label_of:
            winner = winners.get(replace(rule.match, one_label_of=""))
        if winner is None and rule.within:
            winner = winners.get(rule.within.match)
        # A parent rule stays even if its child has the same match, so a child cannot change others' status.
        if winner is None or (winner.within and winner.within.origin == rule.origin):
            rules.append(rule)
            if rule.up_to == WHOLE:
                winners[rule.match] = rule
        elif winner.origin != rule.origin:
            is_reflection = rule.origin.field[-1:] == ("filters",)  # No other rule comes from a filter.
            kind = ConflictKind.REFLECTION if is_reflection else ConflictKind.MATCH
            conflicts.append(Conflict(rule.origin, winner.origin, kind))
    return rules
