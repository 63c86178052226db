"""Settles who takes the connections for each hostname of a port."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from isoline.compile.claims import Api, Claims, Site, Socket
from isoline.incremental import Graph, Table
from isoline.model.gateways import HostKey, Overruling, PortKey, Shadow, Stream
from isoline.model.matching.hostnames import broader
from isoline.model.record import Record


class Entrance(Record, frozen=True):
    site: Site
    """The winner, with whatever it must keep of the losers' protection."""
    is_listener: bool
    """Only a listener holds the names under its own, and decides which Gateway API routes count there."""
    has_guests: bool = False
    """Whether an HTTPProxy or an Ingress asked for it."""
    shadows: tuple[Shadow, ...] = ()
    verifies_clients: bool = False

    @property
    def refuses_guests(self) -> bool:
        return any(shadow.kind is Overruling.CLIENT_VALIDATION for shadow in self.shadows)


class Entrances:
    def __init__(self, graph: Graph, claims: Claims, sockets: Table[PortKey, Socket]) -> None:
        self._sites, self._streams, self._sockets = claims.sites, claims.streams, sockets
        self._listeners = graph.map(claims.sites, self._listener)
        self.all = graph.map(claims.sites, self._entrance)

    def over(self, key: HostKey, excluded: Collection[str] = ()) -> Iterator[tuple[str, Entrance]]:
        """Those that cover a hostname, from the narrowest to the listener that holds it.

        They are as they would be without the HTTPProxies and Ingresses of the `excluded` namespaces.
        """
        for hostname in (key.hostname, *broader(key.hostname)):
            wider = HostKey(key.port, hostname)
            if entrance := self._without(wider, excluded) if excluded else self.all.get(wider):
                yield hostname, entrance
                if entrance.is_listener:
                    return

    def lacks_certificate(self, key: HostKey, excluded: Collection[str]) -> bool:
        """Whether an HTTPProxy or an Ingress names a certificate for this host that cannot be used."""
        return any(not each.serving for each in self._guests(key, excluded))

    def _guests(self, key: HostKey, excluded: Collection[str]) -> Iterator[Site]:
        sites = (each for each in self._sites.members(key) if each.api is not Api.GATEWAY)
        return (each for each in sites if not each.excluded and each.origin.ref.namespace not in excluded)

    def _entrance(self, key: HostKey, members: Mapping[Any, Site]) -> Entrance | None:
        if entrance := self._without(key, ()):
            return entrance
        # A broader chain would take this name's connections, so it needs one of its own if that one must not.
        for site in sorted(members.values(), key=lambda site: (site.api, site.rank)):
            taker = self._broader(key, ())
            if site.excluded and taker != (rightful := self._broader(key, site.excluded)):
                return replace(rightful, is_listener=False, shadows=()) if rightful else _closed(site)
            if site.api is not Api.GATEWAY and not site.serving and taker and not taker.site.http:
                holder = self._holder(key)
                return None if holder and self._passage(key, *holder) else _closed(site)
        return None

    def _broader(self, key: HostKey, excluded: Collection[str]) -> Entrance | None:
        wider = (self._without(HostKey(key.port, each), excluded) for each in broader(key.hostname))
        return next(filter(None, wider), None)

    def _without(self, key: HostKey, excluded: Collection[str]) -> Entrance | None:
        guests = [site for site in self._guests(key, excluded) if site.serving]
        listener = self._listeners.get(key)
        if not (listener or guests):
            return None
        guests.sort(key=lambda site: (site.api, site.rank))
        winner, shadows = self._with_guests(key, listener, guests) if guests else (listener, ())
        assert winner
        verifies_clients = bool(winner.termination and winner.termination.client_validation)
        if not winner.serving and winner.termination:
            winner = replace(winner, http=False, termination=None)  # No stream is let in, so it closes.
        return Entrance(winner, listener is not None, bool(guests), shadows, verifies_clients)

    def _with_guests(
        self, key: HostKey, listener: Site | None, guests: list[Site]
    ) -> tuple[Site, tuple[Shadow, ...]]:
        winner, holder = listener or guests[0], self._holder(key)
        if holder and not listener and (passage := self._passage(key, *holder)):
            winner = passage
        shadows = [
            Shadow(each.origin, winner.origin, Overruling.TLS)
            for each in guests
            if (each.termination, each.stream) != (winner.termination, winner.stream)
        ]
        if holder and winner.termination:
            # The certificate may be overruled, but neither side's demand for a client's.
            theirs = holder[1].termination and holder[1].termination.client_validation
            ours = guests[0].termination and guests[0].termination.client_validation
            if theirs and not theirs.authorities and not listener:
                shadows.append(Shadow(winner.origin, holder[1].origin, Overruling.TLS))
                return _closed(winner).site, tuple(shadows)
            kept = theirs if theirs and (theirs.required or not ours) else ours
            winner = replace(winner, termination=replace(winner.termination, client_validation=kept))
            if ours and kept != ours:
                shadows.append(Shadow(guests[0].origin, holder[1].origin, Overruling.CLIENT_VALIDATION))
                winner = replace(winner, stream=winner.stream and replace(winner.stream, shares=()))
        return winner, tuple(shadows)

    def _holder(self, key: HostKey) -> tuple[str, Site] | None:
        for hostname in (key.hostname, *broader(key.hostname)):
            if listener := self._listeners.get(HostKey(key.port, hostname)):
                return hostname, listener
        return None

    def _passage(self, key: HostKey, holder: str, listener: Site) -> Site | None:
        """The hold of a TLSRoute that names this very host under a broader listener."""
        claims = [claim for each in self._streams.members(key) for claim in each if claim.site == holder]
        if listener.http or not claims:
            return None
        return replace(listener, origin=min(claims, key=lambda claim: claim.rank).stream.origin)

    def _listener(self, key: HostKey, members: Mapping[Any, Site]) -> Site | None:
        listeners = [site for site in members.values() if site.api is Api.GATEWAY]
        serving = next((site for site in listeners if site.serving), None)
        return serving or min(self._fitting(key.port, listeners), key=lambda site: site.rank, default=None)

    def _fitting(self, port: PortKey, listeners: list[Site]) -> Iterable[Site]:
        """A listener that cannot serve keeps its hostname, if others open the port for its protocol."""
        if not listeners or (socket := self._sockets.get(port)) is None:
            return ()
        return [
            each
            for each in listeners
            if (socket.tls if each.termination or not each.http else socket.http and not socket.tls)
        ]


def _closed(site: Site) -> Entrance:
    """Its connections are closed."""
    return Entrance(Site(site.origin, False, api=site.api, stream=Stream(site.origin)), False)
