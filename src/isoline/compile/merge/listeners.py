"""Settles who takes the connections for each hostname of a port."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from isoline.compile.claims import Api, Claims, ListenerClaim, Socket
from isoline.incremental import Graph, Table
from isoline.model.gateways import Conflict, ConflictKind, HostKey, PortKey, Stream
from isoline.model.matching.hostnames import broader
from isoline.model.record import Record


class ResolvedListener(Record, frozen=True):
    site: ListenerClaim
    """The winner, with whatever it must keep of the losers' protection."""
    is_listener: bool
    """Only a listener holds the names under its own, and decides which Gateway API routes count there."""
    has_guests: bool = False
    """Whether an HTTPProxy or an Ingress asked for it."""
    conflicts: tuple[Conflict, ...] = ()
    verifies_clients: bool = False

    @property
    def refuses_guests(self) -> bool:
        return any(conflict.kind is ConflictKind.CLIENT_VALIDATION for conflict in self.conflicts)


class ResolvedListeners:
    def __init__(self, graph: Graph, claims: Claims, sockets: Table[PortKey, Socket]) -> None:
        self._listener_claims, self._streams, self._sockets = claims.listener_claims, claims.streams, sockets
        self._listeners = graph.map(claims.listener_claims, self._listener)
        self.all = graph.map(claims.listener_claims, self._resolve)

    def over(self, key: HostKey, excluded: Collection[str] = ()) -> Iterator[tuple[str, ResolvedListener]]:
        """Those that cover a hostname, from the narrowest to the listener that holds it.

        They are as they would be without the HTTPProxies and Ingresses of the `excluded` namespaces.
        """
        for hostname in (key.hostname, *broader(key.hostname)):
            wider = HostKey(key.port, hostname)
            if resolved := self._without(wider, excluded) if excluded else self.all.get(wider):
                yield hostname, resolved
                if resolved.is_listener:
                    return

    def lacks_certificate(self, key: HostKey, excluded: Collection[str]) -> bool:
        """Whether an HTTPProxy or an Ingress names a certificate for this host that cannot be used."""
        return any(not each.serving for each in self._guests(key, excluded))

    def _guests(self, key: HostKey, excluded: Collection[str]) -> Iterator[ListenerClaim]:
        listener_claims = (each for each in self._listener_claims.members(key) if each.api is not Api.GATEWAY)
        return (
            each
            for each in listener_claims
            if not each.excluded and each.origin.ref.namespace not in excluded
        )

    def _resolve(self, key: HostKey, members: Mapping[Any, ListenerClaim]) -> ResolvedListener | None:
        if resolved := self._without(key, ()):
            return resolved
        # A broader chain would take this name's connections, so it needs one of its own if that one must not.
        for site in sorted(members.values(), key=lambda site: (site.api, site.rank)):
            taker = self._broader(key, ())
            if site.excluded and taker != (rightful := self._broader(key, site.excluded)):
                return replace(rightful, is_listener=False, conflicts=()) if rightful else _closed(site)
            if site.api is not Api.GATEWAY and not site.serving and taker and not taker.site.http:
                holder = self._holder(key)
                return None if holder and self._passage(key, *holder) else _closed(site)
        return None

    def _broader(self, key: HostKey, excluded: Collection[str]) -> ResolvedListener | None:
        wider = (self._without(HostKey(key.port, each), excluded) for each in broader(key.hostname))
        return next(filter(None, wider), None)

    def _without(self, key: HostKey, excluded: Collection[str]) -> ResolvedListener | None:
        guests = [site for site in self._guests(key, excluded) if site.serving]
        listener = self._listeners.get(key)
        if not (listener or guests):
            return None
        guests.sort(key=lambda site: (site.api, site.rank))
        winner, conflicts = self._with_guests(key, listener, guests) if guests else (listener, ())
        assert winner
        verifies_clients = bool(winner.termination and winner.termination.client_validation)
        if not winner.serving and winner.termination:
            winner = replace(winner, http=False, termination=None)  # No stream is let in, so it closes.
        return ResolvedListener(winner, listener is not None, bool(guests), conflicts, verifies_clients)

    def _with_guests(
        self, key: HostKey, listener: ListenerClaim | None, guests: list[ListenerClaim]
    ) -> tuple[ListenerClaim, tuple[Conflict, ...]]:
        winner, holder = listener or guests[0], self._holder(key)
        if holder and not listener and (passage := self._passage(key, *holder)):
            winner = passage
        conflicts = [
            Conflict(each.origin, winner.origin, ConflictKind.TLS)
            for each in guests
            if (each.termination, each.stream) != (winner.termination, winner.stream)
        ]
        if holder and winner.termination:
            # The certificate may be overruled, but neither side's demand for a client's.
            theirs = holder[1].termination and holder[1].termination.client_validation
            ours = guests[0].termination and guests[0].termination.client_validation
            if theirs and not theirs.authorities and not listener:
                conflicts.append(Conflict(winner.origin, holder[1].origin, ConflictKind.TLS))
                return _closed(winner).site, tuple(conflicts)
            kept = theirs if theirs and (theirs.required or not ours) else ours
            winner = replace(winner, termination=replace(winner.termination, client_validation=kept))
            if ours and kept != ours:
                conflicts.append(Conflict(guests[0].origin, holder[1].origin, ConflictKind.CLIENT_VALIDATION))
                winner = replace(winner, stream=winner.stream and replace(winner.stream, shares=()))
        return winner, tuple(conflicts)

    def _holder(self, key: HostKey) -> tuple[str, ListenerClaim] | None:
        for hostname in (key.hostname, *broader(key.hostname)):
            if listener := self._listeners.get(HostKey(key.port, hostname)):
                return hostname, listener
        return None

    def _passage(self, key: HostKey, holder: str, listener: ListenerClaim) -> ListenerClaim | None:
        """The hold of a TLSRoute that names this very host under a broader listener."""
        claims = [claim for each in self._streams.members(key) for claim in each if claim.site == holder]
        if listener.http or not claims:
            return None
        return replace(listener, origin=min(claims, key=lambda claim: claim.rank).stream.origin)

    def _listener(self, key: HostKey, members: Mapping[Any, ListenerClaim]) -> ListenerClaim | None:
        listeners = [site for site in members.values() if site.api is Api.GATEWAY]
        serving = next((site for site in listeners if site.serving), None)
        return serving or min(self._fitting(key.port, listeners), key=lambda site: site.rank, default=None)

    def _fitting(self, port: PortKey, listeners: list[ListenerClaim]) -> Iterable[ListenerClaim]:
        """A listener that cannot serve keeps its hostname, if others open the port for its protocol."""
        if not listeners or (socket := self._sockets.get(port)) is None:
            return ()
        return [
            each
            for each in listeners
            if (socket.tls if each.termination or not each.http else socket.http and not socket.tls)
        ]


def _closed(site: ListenerClaim) -> ResolvedListener:
    """Its connections are closed."""
    return ResolvedListener(
        ListenerClaim(site.origin, False, api=site.api, stream=Stream(site.origin)), False
    )
