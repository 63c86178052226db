"""The way from a port to the rules that a request is tried against, as the proxy takes it."""

import enum
import functools
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from msgspec.structs import replace

from isoline.model.gateways import Chain, Host, HostKey, Port, PortKey, Stream
from isoline.model.guards import (
    HIDDEN_DOT_SEGMENT,
    other_spellings,
    refuses_all_upgrades,
    refuses_hidden_dots,
    with_sharers,
)
from isoline.model.matching.hostnames import ANY_HOST, broader, is_wildcard
from isoline.model.matching.matches import Match, ValueKind, ValueMatch
from isoline.model.preflights import with_preflights
from isoline.model.rules import WHOLE, Forward, Respond, Rule
from isoline.model.tables import Model

_UPGRADE = ValueMatch("upgrade", ValueKind.PRESENT, "")
_ALL_RULES = ("spec", "rules")
"""The origin of the rule with which an Ingress's wildcard host keeps its own misses."""


class Stop(enum.Enum):
    """The ends that a request can meet without any rule taking it."""

    CLOSED_PORT = None, "connection refused"
    NEEDS_TLS = None, "connection closed (the port expects TLS)"
    NO_TLS = None, "TLS handshake fails (the port has no TLS)"
    UNKNOWN_NAME = None, "TLS handshake fails (unknown server name)"
    MISDIRECTED = 421, "421 (misdirected)"
    NOT_FOUND = 404, "404 (no rule)"
    HIDDEN_DOT_SEGMENT = 400, "400 (hidden dot segment)"
    OTHER_SPELLING = 400, "400 (another spelling of a protected path)"
    NO_UPGRADES = 403, "403 (no WebSockets)"

    def __init__(self, status: int | None, text: str) -> None:
        self.status, self.text = status, text


class Candidate(NamedTuple):
    """One place in the order of precedence."""

    match: Match
    end: tuple[Rule, ...] | Stream | Stop
    """Several rules share the requests between them."""
    hostname: str = ANY_HOST
    host: Host | None = None

    @property
    def rule(self) -> Rule | None:
        return self.end[0] if isinstance(self.end, tuple) else None

    def shares(self) -> Iterator[tuple[Fraction, Rule]]:
        low = 0
        for rule in self.end if isinstance(self.end, tuple) else ():
            if rule.up_to > low:
                yield Fraction(rule.up_to - low, WHOLE), rule
                low = rule.up_to


class Way(NamedTuple):
    port: Port | None
    chain: Chain | None
    hosts: tuple[tuple[str, Host], ...]
    """Those whose rules are tried, from the narrowest."""
    last: Candidate
    """For a request that none of them takes."""

    @property
    def has_rules(self) -> bool:
        return any(host.rules for _, host in self.hosts)

    def candidates(self) -> Iterator[Candidate]:
        for hostname, host in self.hosts:
            yield from candidates_of(hostname, host)
        yield self.last


class Router:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._chains = functools.cache(self._chains_by_name)

    def way(self, key: PortKey, tls: bool, server_name: str, hostname: str) -> Way:
        port = self.model.ports.get(key)
        if port is None:
            return Way(None, None, (), Candidate(Match(), Stop.CLOSED_PORT))
        chains = self._chains(key)
        names = (server_name, *broader(server_name)) if tls and port.tls else (ANY_HOST,)
        chain = next((chains[name] for name in names if name in chains), None)
        if chain is None:
            return Way(port, None, (), Candidate(Match(), Stop.UNKNOWN_NAME if tls else Stop.NEEDS_TLS))
        if (chain.http or chain.termination) and tls != bool(chain.termination):
            return Way(port, None, (), Candidate(Match(), Stop.NO_TLS if tls else Stop.NEEDS_TLS))
        if not chain.http:
            stream = self.model.streams.get(HostKey(key, chain.server_name))
            return Way(port, chain, (), Candidate(Match(), stream or Stop.CLOSED_PORT, chain.server_name))

        reached: list[tuple[str, Host]] = []
        for name, host in self.hosts_over(key, hostname):
            # Wildcards share one table, which has the guard of the narrowest alone.
            is_guarded = not reached or not is_wildcard(reached[-1][0])
            if is_guarded and not _admits(name, host, chain, server_name):
                return Way(port, chain, tuple(reached), Candidate(Match(), Stop.MISDIRECTED, name, host))
            reached.append((name, host))
            if not host.falls_through:
                break
        return Way(port, chain, tuple(reached), Candidate(Match(), Stop.NOT_FOUND))

    def hosts_over(self, key: PortKey, hostname: str) -> Iterator[tuple[str, Host]]:
        for name in dict.fromkeys((hostname, *broader(hostname))):
            if host := self.model.hosts.get(HostKey(key, name)):
                yield name, host

    def _chains_by_name(self, key: PortKey) -> dict[str, Chain]:
        port = self.model.ports.get(key)
        return {chain.server_name: chain for chain in port.chains} if port else {}


def candidates_of(hostname: str, host: Host) -> Iterator[Candidate]:
    def refusal(match: Match, stop: Stop) -> Candidate:
        return Candidate(match, stop, hostname, host)

    if refuses_hidden_dots(host):
        yield refusal(HIDDEN_DOT_SEGMENT, Stop.HIDDEN_DOT_SEGMENT)
    if refuses_all := refuses_all_upgrades(host):
        yield refusal(Match(headers=(_UPGRADE,)), Stop.NO_UPGRADES)
    for rule, sharers in with_sharers(with_preflights(host.rules)):
        if not sharers:
            continue
        if isinstance(rule.action, Forward) and not (rule.action.handling.websockets or refuses_all):
            yield refusal(replace(rule.match, headers=(*rule.match.headers, _UPGRADE)), Stop.NO_UPGRADES)
        is_miss = rule.origin.field == _ALL_RULES and rule.action == Respond(404)
        yield Candidate(rule.match, Stop.NOT_FOUND if is_miss else sharers, hostname, host)
        if any(each.is_protected for each in sharers) and (spellings := other_spellings(rule)):
            yield refusal(spellings, Stop.OTHER_SPELLING)


def _admits(hostname: str, host: Host, chain: Chain, server_name: str) -> bool:
    if not host.chains or chain.server_name in host.chains:
        return True
    return not host.verifies_clients and not is_wildcard(hostname) and server_name == hostname
