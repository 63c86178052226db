"""Decides which listener takes the connections for each hostname of a port.

A declared listener is a Gateway's. The narrowest one that matches a host owns the host: only routes that are
attached to the owner count there. An implicit listener is a host's own TLS settings, and owns nothing.

`excluded` names namespaces whose implicit listeners are left out, since the host is not theirs.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from isoline.compile.claims import AttachedPolicy, Claims, ListenerClaim, PolicyLayer, RuleClaim, Socket
from isoline.compile.merge.tls_precedence import AttachedRoute, overruled
from isoline.incremental import Graph, Table
from isoline.model.gateways import (
    ClientValidation,
    Conflict,
    ConflictKind,
    HostKey,
    PortKey,
    Stream,
    TLSVersions,
)
from isoline.model.matching.hostnames import ANY_HOST, broader
from isoline.model.record import Origin, Record


class ResolvedPort(Record, frozen=True):
    socket: Socket
    layers: tuple[PolicyLayer, ...]
    """The Gateway's and then the port's."""
    attached: tuple[AttachedPolicy, ...] = ()
    """For the hosts that no declared listener owns."""


class ResolvedListener(Record, frozen=True):
    claim: ListenerClaim
    """The winning claim, with the client validation that it must keep from the others."""
    declared: bool
    """Whether a declared listener has this very hostname."""
    has_implicit: bool = False
    """Whether an implicit listener has it."""
    conflicts: tuple[Conflict, ...] = ()
    verifies_clients: bool = False
    layers: tuple[PolicyLayer, ...] = ()
    attached: tuple[AttachedPolicy, ...] = ()
    """Both are for the hosts that a declared listener owns, outermost first."""


class _Exclusion(NamedTuple):
    """A key that no other writer of the claims has."""

    host: HostKey
    conflicts: tuple[Conflict, ...]


class HostListeners:
    """The listeners that match one host, by hostname, from the narrowest to the owner."""

    def __init__(self, hostname: str, matching: Mapping[str, ResolvedListener]) -> None:
        self.exact = matching.get(hostname)
        self.chain = next(iter(matching), hostname)
        """The server name of the filter chain that takes the host's connections."""
        self.verifies_clients = bool(matching) and matching[self.chain].verifies_clients
        self.tls = any(each.claim.termination or not each.claim.http for each in matching.values())
        self.owner_hostname = next((name for name, each in matching.items() if each.declared), None)
        self.owner = matching[self.owner_hostname] if self.owner_hostname else None
        self.owner_origin = self.owner.claim.origin if self.owner else None


class ResolvedListeners:
    def __init__(self, graph: Graph, claims: Claims, ports: Table[PortKey, ResolvedPort]) -> None:
        self._claims, self._ports = claims, ports
        self._declared = graph.map(claims.listener_claims, self._choose_declared)
        exclusions = graph.group(claims.rules, self._foreign_wildcards)
        graph.group(exclusions, _excluding_rules, into=claims.rules)
        graph.group(exclusions, _excluding_listener, into=claims.listener_claims)
        self.all = graph.map(claims.listener_claims, self._resolve)

    def of_host(self, key: HostKey, excluded: Collection[str] = ()) -> HostListeners:
        matching = {}
        for hostname in (key.hostname, *broader(key.hostname)):
            wider = HostKey(key.port, hostname)
            if resolved := self._without(wider, excluded) if excluded else self.all.get(wider):
                matching[hostname] = resolved
                if resolved.declared:
                    break
        return HostListeners(key.hostname, matching)

    def closing_listener(self, port: PortKey, listeners: HostListeners) -> Origin | None:
        """The listener whose unenforceable protection closes the host, if any."""
        closed = self._claims.closed_listeners.members(HostKey(port, listeners.owner_hostname or ANY_HOST))
        return min(
            (each for each in closed if listeners.owner_origin in (None, each)), key=repr, default=None
        )

    def own_layer(self, port: PortKey, listeners: HostListeners) -> PolicyLayer | None:
        """The layer of the listener that owns the host."""
        layers = self._claims.listener_layers.members(HostKey(port, listeners.owner_hostname or ANY_HOST))
        owned = (each for each in layers if listeners.owner_origin in (None, each.origin))
        return min(owned, key=lambda each: repr(each.origin), default=None)

    def attached(self, port: PortKey, listeners: HostListeners) -> tuple[AttachedPolicy, ...]:
        """The RoutePolicies that cover all routes of a host."""
        holder = listeners.owner or self._ports.get(port)
        return holder.attached if holder else ()

    def closing_streams(self, port: PortKey, listeners: HostListeners) -> Origin | None:
        """Like `closing_listener`. A stream has no requests, so it would get around a listener's layer."""
        layer = self.own_layer(port, listeners)
        return layer.origin if layer and layer.policies else self.closing_listener(port, listeners)

    def lacks_certificate(self, key: HostKey, excluded: Collection[str]) -> bool:
        """Whether an implicit listener for this host names a certificate that cannot be used."""
        return any(
            not each.serving for each in _implicit(self._claims.listener_claims.members(key), excluded)
        )

    def asking_for_tls(self, key: HostKey, excluded: Collection[str]) -> tuple[set[int | str], set[str]]:
        """The ranks of the APIs, and the namespaces, that have an implicit listener for this host."""
        implicit = _implicit(self._claims.listener_claims.members(key), excluded)
        ranks = {rank for each in implicit for rank in each.rank[:1]}
        return ranks, {each.origin.ref.namespace for each in implicit}

    def _choose_declared(self, key: HostKey, members: Mapping[Any, ListenerClaim]) -> ListenerClaim | None:
        declared = [each for each in members.values() if not each.implicit]
        if serving := next((each for each in declared if each.serving), None):
            return serving
        if not declared or (port := self._ports.get(key.port)) is None:
            return None
        # A listener that cannot serve keeps its hostname, if others open the port for its protocol.
        tls, plain = port.socket.tls, port.socket.http and not port.socket.tls
        fitting = (each for each in declared if (tls if each.termination or not each.http else plain))
        return min(fitting, key=lambda each: each.rank, default=None)

    def _foreign_wildcards(self, key: HostKey, _: object) -> list[tuple[_Exclusion, bool]]:
        """The wildcards of other namespaces that would take the connections of the host's oldest route."""
        if (port := self._ports.get(key.port)) is None or not port.socket.tls:
            return []
        hostname, owner = self._owner(key)
        if owner is None or not owner.http or hostname == key.hostname or self._serving_implicit(key):
            return []
        conflicts = []
        for wildcard in broader(key.hostname):
            for claim in self._serving_implicit(HostKey(key.port, wildcard)):
                if wildcard == hostname and not _validation(claim) and _minimum(claim) <= _minimum(owner):
                    continue  # The owner overrules all else.
                oldest = min(self._routes(key), default=None)
                if oldest and oldest.ref.namespace != claim.origin.ref.namespace:
                    conflicts.append(Conflict(claim.origin, oldest.origin, ConflictKind.TLS))
            if wildcard == hostname:
                break
        return [(_Exclusion(key, tuple(sorted(conflicts, key=repr))), True)] if conflicts else []

    def _serving_implicit(self, key: HostKey) -> list[ListenerClaim]:
        return [each for each in _implicit(self._claims.listener_claims.members(key), ()) if each.serving]

    def _routes(self, key: HostKey) -> Iterator[AttachedRoute]:
        """The routes that the host's owner serves under this very hostname."""
        hostname, owner = self._owner(key)
        if owner and owner.serving and owner.http:
            for claim in (each for some in self._claims.rules.members(key) for each in some):
                if claim.seniority and claim.listener_hostname == hostname:
                    yield AttachedRoute(claim.seniority, claim.rules[0].origin.ref)
        elif owner and owner.serving:
            for stream in (each for some in self._claims.streams.members(key) for each in some):
                if stream.listener_hostname == hostname:
                    yield AttachedRoute(stream.seniority, stream.stream.origin.ref)

    def _resolve(self, key: HostKey, members: Mapping[Any, ListenerClaim]) -> ResolvedListener | None:
        return self._combine(key, _implicit(members.values(), ())) or self._shield(key, members.values())

    def _without(self, key: HostKey, excluded: Collection[str]) -> ResolvedListener | None:
        return self._combine(key, _implicit(self._claims.listener_claims.members(key), excluded))

    def _combine(self, key: HostKey, implicit: list[ListenerClaim]) -> ResolvedListener | None:
        """One listener from the declared one and the implicit ones that have this very hostname."""
        declared = self._declared.get(key)
        implicit = sorted((each for each in implicit if each.serving), key=lambda each: each.rank)
        winner, conflicts = self._winner(key, declared, implicit) if implicit else (declared, ())
        if winner is None:
            return None
        verifies_clients = bool(winner.termination and winner.termination.client_validation)
        if not winner.serving and winner.termination:
            winner = replace(winner, http=False, termination=None)  # With no stream, connections are closed.
        port = self._ports.get(key.port) if declared else None
        layers = port.layers if port else ()
        own = self._claims.attached.members(declared.origin) if declared else ()
        attached = next(iter(own), port.attached if port else ())
        return ResolvedListener(
            winner, bool(declared), bool(implicit), conflicts, verifies_clients, layers, attached
        )

    def _winner(
        self, key: HostKey, declared: ListenerClaim | None, implicit: list[ListenerClaim]
    ) -> tuple[ListenerClaim, tuple[Conflict, ...]]:
        losers = overruled(implicit, self._routes(key))
        _, owner = self._owner(key)
        first = next((each for each in implicit if each.origin not in losers), None)
        winner = declared or self._tls_route(key) or first or self._of_oldest_route(key)
        conflicts = tuple(
            Conflict(each.origin, winner.origin, ConflictKind.TLS)
            for each in implicit
            if (each.termination, each.stream) != (winner.termination, winner.stream)
        )
        conflicts += tuple(
            Conflict(each.origin, losers[each.origin], ConflictKind.CLIENT_VALIDATION)
            for each in implicit
            if each.origin in losers and _validation(each) not in (None, _validation(winner))
        )
        if winner.termination:
            versions = winner.termination.versions
            least = max(_minimum(each) for each in (winner, *implicit) if each.origin not in losers)
            if least > versions.minimum:
                versions = replace(versions, minimum=least, maximum=max(least, versions.maximum))
                winner = replace(winner, termination=replace(winner.termination, versions=versions))
            conflicts += tuple(
                Conflict(each.origin, losers[each.origin], ConflictKind.TLS_VERSION)
                for each in implicit
                if _minimum(each) > versions.minimum
            )
        if owner is None or first is None or winner.termination is None:
            return winner, conflicts

        # A certificate can be overruled, but neither side's demand for client certificates can.
        of_owner, of_host = _validation(owner), _validation(first)
        if of_owner and not of_owner.authorities and not declared:
            return _closed(winner), (*conflicts, Conflict(winner.origin, owner.origin, ConflictKind.TLS))
        kept = of_owner if of_owner and (of_owner.required or not of_host) else of_host
        winner = replace(winner, termination=replace(winner.termination, client_validation=kept))
        if of_host and kept != of_host:
            conflicts += (Conflict(first.origin, owner.origin, ConflictKind.CLIENT_VALIDATION),)
            winner = replace(winner, stream=winner.stream and replace(winner.stream, shares=()))
        return winner, conflicts

    def _of_oldest_route(self, key: HostKey) -> ListenerClaim:
        """The claim that would take the host's connections but for its implicit listeners, which all lost."""
        oldest = min(self._routes(key))
        wildcards = (self._serving_implicit(HostKey(key.port, each)) for each in broader(key.hostname))
        foreign = {each.origin.ref.namespace for some in wildcards for each in some} - {oldest.ref.namespace}
        wider = self._broader(key, foreign)
        assert wider  # The route's own listener, if no other.
        return replace(wider.claim, origin=oldest.origin)

    def _shield(self, key: HostKey, claims: Iterable[ListenerClaim]) -> ResolvedListener | None:
        """A filter chain for a hostname that no listener serves, if a broader chain must not take it."""
        implicit = sorted((each for each in claims if each.implicit), key=lambda each: each.rank)
        excluded = {namespace for each in implicit for namespace in each.excluded}
        for claim in implicit:
            wider = self._broader(key, ())
            closed = ResolvedListener(_closed(claim), declared=False)
            if claim.excluded and wider != (allowed := self._broader(key, excluded)):
                return replace(allowed, declared=False, conflicts=()) if allowed else closed
            if not claim.serving and wider and not wider.claim.http:
                return None if self._tls_route(key) else closed
        return None

    def _broader(self, key: HostKey, excluded: Collection[str]) -> ResolvedListener | None:
        wider = (self._without(HostKey(key.port, each), excluded) for each in broader(key.hostname))
        return next(filter(None, wider), None)

    def _owner(self, key: HostKey) -> tuple[str, ListenerClaim | None]:
        """The narrowest declared listener that matches the host, after its hostname."""
        for hostname in (key.hostname, *broader(key.hostname)):
            if listener := self._declared.get(HostKey(key.port, hostname)):
                return hostname, listener
        return ANY_HOST, None

    def _tls_route(self, key: HostKey) -> ListenerClaim | None:
        """The owner's claim on behalf of a TLSRoute that names this very host."""
        hostname, owner = self._owner(key)
        if owner is None or owner.http:
            return None
        streams = (each for some in self._claims.streams.members(key) for each in some)
        attached = (each for each in streams if each.listener_hostname == hostname)
        first = min(attached, key=lambda each: each.rank, default=None)
        return replace(owner, origin=first.stream.origin) if first else None


def _implicit(claims: Iterable[ListenerClaim], excluded: Collection[str]) -> list[ListenerClaim]:
    return [
        each
        for each in claims
        if each.implicit and not each.excluded and each.origin.ref.namespace not in excluded
    ]


def _validation(claim: ListenerClaim) -> ClientValidation | None:
    return claim.termination.client_validation if claim.termination else None


def _minimum(claim: ListenerClaim) -> str:
    return (claim.termination.versions if claim.termination else TLSVersions()).minimum


def _excluding_rules(exclusion: _Exclusion, _: object) -> Iterator[tuple[HostKey, tuple[RuleClaim, ...]]]:
    yield exclusion.host, (RuleClaim(None, 0, (), excluded=exclusion.conflicts),)


def _excluding_listener(exclusion: _Exclusion, _: object) -> Iterator[tuple[HostKey, ListenerClaim]]:
    key, conflicts = exclusion
    namespaces = frozenset(each.loser.ref.namespace for each in conflicts)
    yield key, ListenerClaim(conflicts[0].winner, True, implicit=True, rank=(-1,), excluded=namespaces)


def _closed(claim: ListenerClaim) -> ListenerClaim:
    """A claim that closes every connection."""
    return ListenerClaim(claim.origin, http=False, implicit=claim.implicit, stream=Stream(claim.origin))


def is_kept(port: ResolvedPort | None) -> bool:
    """Whether Envoys keep an older listener, which may lack today's client validation and address lists."""
    return port is not None and port.socket.client_address.is_guess
