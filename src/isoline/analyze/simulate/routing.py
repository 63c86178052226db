"""How Envoy gets from a port, a server name and a Host header to the routes that it tries."""

import enum
import functools
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from msgspec.structs import replace

from isoline.model.gateways import Chain, Host, HostKey, Port, PortKey, Stream
from isoline.model.matching.hostnames import ANY_HOST, broader, is_wildcard
from isoline.model.matching.matches import Match
from isoline.model.record import Origin
from isoline.model.routes import ENTRY_CHECKS, REFUSALS, connection_headers, entry_checks, host_routes
from isoline.model.rules import WHOLE, RouteKind, Rule
from isoline.model.sidecars import MESH, hosts_reached
from isoline.model.tables import Model


class Refusal(enum.Enum):
    """The ways in which Envoy turns a request away without any rule taking it."""

    CLOSED_PORT = None, "connection refused"
    NEEDS_TLS = None, "connection closed (the port expects TLS)"
    NO_TLS = None, "TLS handshake fails (the port has no TLS)"
    UNKNOWN_NAME = None, "TLS handshake fails (unknown server name)"
    MISDIRECTED = RouteKind.MISDIRECTED, "misdirected"
    NOT_FOUND = RouteKind.NOT_FOUND, "no rule"
    HIDDEN_DOT_SEGMENT = RouteKind.HIDDEN_DOT_SEGMENT, "hidden dot segment"
    OTHER_SPELLING = RouteKind.OTHER_SPELLING, "another spelling of a protected path"
    NO_UPGRADES = RouteKind.NO_UPGRADES, "no WebSockets"
    PASSED_THROUGH = None, "passed through to the Service"
    """No route takes it, so a sidecar leaves it to Kubernetes."""

    def __init__(self, kind: RouteKind | None, reason: str) -> None:
        self.kind, self.status = kind, REFUSALS[kind] if kind else None
        self.text = f"{self.status} ({reason})" if kind else reason


_REFUSAL_OF = {refusal.kind: refusal for refusal in Refusal} | {RouteKind.WILDCARD_MISS: Refusal.NOT_FOUND}


class Candidate(NamedTuple):
    """One route that Envoy may try for a request."""

    match: Match
    action: tuple[Rule, ...] | Stream | Refusal
    """Several rules split the requests by weight."""
    hostname: str = ANY_HOST
    host: Host | None = None

    @property
    def rule(self) -> Rule | None:
        return self.action[0] if isinstance(self.action, tuple) else None

    @property
    def known_hostname(self) -> str:
        """What the request's Host must be. A sidecar selects by address, so there it may be anything."""
        listener = self.host and self.host.listener
        return ANY_HOST if listener and listener.ref.kind == "Service" else self.hostname

    def shares(self) -> Iterator[tuple[Fraction, Rule]]:
        low = 0
        for rule in self.action if isinstance(self.action, tuple) else ():
            if rule.up_to > low:
                yield Fraction(rule.up_to - low, WHOLE), rule
                low = rule.up_to


class Lookup(NamedTuple):
    port: Port | None
    chain: Chain | None
    hosts: tuple[tuple[str, Host], ...]
    """The hosts whose routes are tried, most specific first."""
    last: Candidate
    """What takes a request that no route of `hosts` matches."""

    @property
    def has_rules(self) -> bool:
        return any(not rule.is_listener_miss for _, host in self.hosts for rule in host.rules)

    def candidates(self) -> Iterator[Candidate]:
        for hostname, host in self.hosts:
            yield from candidates_of(hostname, host)
        yield self.last


class Router:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._chains = functools.cache(self._chains_by_name)

    def lookup(self, key: PortKey, tls: bool, server_name: str, hostname: str) -> Lookup:
        if key.gateway.kind == MESH:
            return self._in_sidecar(HostKey(key, hostname), tls)
        port = self.model.ports.get(key)
        if port is None:
            return _refused(None, Refusal.CLOSED_PORT)
        chains = self._chains(key)
        names = (server_name, *broader(server_name)) if tls and port.tls else (ANY_HOST,)
        chain = next((chains[name] for name in names if name in chains), None)
        if chain is None:
            return _refused(port, Refusal.UNKNOWN_NAME if tls else Refusal.NEEDS_TLS)
        if (chain.http or chain.termination) and tls != bool(chain.termination):
            return _refused(port, Refusal.NO_TLS if tls else Refusal.NEEDS_TLS)
        if not chain.http:
            stream = self.model.streams.get(HostKey(key, chain.server_name)) or Refusal.CLOSED_PORT
            return Lookup(port, chain, (), Candidate(Match(), stream, chain.server_name))

        reached: list[tuple[str, Host]] = []
        last = Candidate(Match(), Refusal.NOT_FOUND)
        for name, host in self.hosts_over(key, hostname):
            # Broader wildcards are copied into the narrowest's virtual host without their entry checks.
            is_guarded = not reached or not is_wildcard(reached[-1][0])
            if is_guarded and _is_misdirected(name, host, chain, server_name):
                last = Candidate(Match(), Refusal.MISDIRECTED, name, host)
                break
            reached.append((name, host))
            if not host.falls_through:
                break
        return Lookup(port, chain, tuple(reached), last)

    def _in_sidecar(self, key: HostKey, tls: bool) -> Lookup:
        hosts = list(hosts_reached(self.model.service_hosts, key))
        if hosts and tls:
            return _refused(None, Refusal.NO_TLS)
        last = Refusal.NOT_FOUND if hosts and not hosts[-1].falls_through else Refusal.PASSED_THROUGH
        return Lookup(
            None, Chain(ANY_HOST), tuple((key.hostname, each) for each in hosts), Candidate(Match(), last)
        )

    def hosts_over(self, key: PortKey, hostname: str) -> Iterator[tuple[str, Host]]:
        for name in dict.fromkeys((hostname, *broader(hostname))):
            if host := self.model.hosts.get(HostKey(key, name)):
                yield name, host

    def _chains_by_name(self, key: PortKey) -> dict[str, Chain]:
        port = self.model.ports.get(key)
        return {chain.server_name: chain for chain in port.chains} if port else {}


def candidates_of(hostname: str, host: Host) -> Iterator[Candidate]:
    """The host's routes between its entry checks and its closing 404, which `Router` decides."""
    for route in host_routes(hostname, host):
        is_partial = route.rule and route.rule.up_to < WHOLE  # The last rule stands for its weighted group.
        if not (is_partial or route.kind in (*ENTRY_CHECKS, RouteKind.NOT_FOUND)):
            match = route.match
            if route.headers:
                match = replace(match, headers=match.headers + route.headers)
            yield Candidate(match, _REFUSAL_OF.get(route.kind, route.weighted_group), hostname, host)


def is_placeholder(origin: Origin) -> bool:
    """Whether a rule or a stream only stands in for a listener that has no route."""
    return origin.ref.kind in ("Gateway", "ListenerSet")


def _refused(port: Port | None, refusal: Refusal) -> Lookup:
    return Lookup(port, None, (), Candidate(Match(), refusal))


def _is_misdirected(hostname: str, host: Host, chain: Chain, server_name: str) -> bool:
    connection = connection_headers(chain.server_name, server_name)
    return any(
        all(connection[test.name] != test.value for test in route.headers)
        for route in entry_checks(hostname, host)
        if route.kind is RouteKind.MISDIRECTED
    )
