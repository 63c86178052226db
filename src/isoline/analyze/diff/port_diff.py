"""The differences on one port.

Hostnames that neither model tells apart are one case. For each, the lists of rules that a request is tried
against are compared, and where they differ, `regions` finds a request for each pair of an old and a new
winner. The two outcomes of that request decide whether the pair is a difference.

Over TLS a host may also be asked for on another name's connection. It then gets 421 or, nearly always, what
its own connection gets, so one entry reports a change between those two.
"""

import difflib
import functools
from collections.abc import Hashable, Iterator

from msgspec.structs import replace

from isoline.analyze.diff import example_requests
from isoline.analyze.diff.differences import Difference, Side
from isoline.analyze.diff.example_texts import TooComplexError
from isoline.analyze.diff.outcomes import OTHER_NAME, REFUSAL, Change, changes, handshake, outcome_of
from isoline.analyze.diff.regions import Comparison, host_tests, regions, still_matching
from isoline.analyze.simulate.matching import matches
from isoline.analyze.simulate.requests import Request
from isoline.analyze.simulate.routing import Candidate, Lookup, Refusal, Router, candidates_of, is_placeholder
from isoline.analyze.simulate.targets import ready_endpoints
from isoline.identity import Ref
from isoline.model.edge import Edge
from isoline.model.gateways import ClientAddress, Host, HostKey, Port, PortKey, Stream, Transport
from isoline.model.matching.hostnames import ANY_HOST
from isoline.model.record import Origin
from isoline.model.rules import Forward, Redirect
from isoline.model.sidecars import MESH
from isoline.model.tables import Model

_NO_ORIGIN = Origin(Ref("", "", ""))
_GUARDS = (Refusal.HIDDEN_DOT_SEGMENT, Refusal.OTHER_SPELLING, Refusal.NO_UPGRADES)
_SERVED = "served"
_UNDECIDED = (Change("undecided", None, "the rules changed, and their matches are too intricate to compare"),)

_Lookups = tuple[Lookup, Lookup]
"""For one connection and Host header, in the old and in the new model."""


class IndexedModel:
    """A model, with a fingerprint of each route: what it does, without where it came from."""

    def __init__(self, model: Model) -> None:
        self.model, self.router = model, Router(model)
        self.hostnames = {
            key: {ANY_HOST, *(each.server_name for each in port.chains)} for key, port in model.ports.items()
        }
        for key, _ in model.hosts.items():
            self.hostnames.get(key.port, set()).add(key.hostname)
        for key, _ in model.service_hosts.items():
            self.hostnames.setdefault(key.port, set()).add(key.hostname)
        self._fingerprints: dict[tuple[PortKey, str, int], tuple[Hashable, ...]] = {}

    def chains_reaching(self, key: PortKey, name: str) -> list[str]:
        return [*dict.fromkeys(each for _, host in self.router.hosts_over(key, name) for each in host.chains)]

    def fingerprints(self, key: PortKey, lookup: Lookup) -> list[tuple[Hashable, ...]]:
        """One for each of the lookup's candidates, grouped by host."""
        last = self._fingerprint(key.gateway, lookup.last)
        return [*(self._of_host(key, *each) for each in lookup.hosts), (last,)]

    def _of_host(self, key: PortKey, hostname: str, host: Host) -> tuple[Hashable, ...]:
        place = key, hostname, id(host)  # A Service has one host for consumers and one for producers.
        if place not in self._fingerprints:
            self._fingerprints[place] = tuple(
                self._fingerprint(key.gateway, each) for each in candidates_of(hostname, host)
            )
        return self._fingerprints[place]

    def _fingerprint(self, gateway: Ref, candidate: Candidate) -> Hashable:
        action = candidate.action
        if isinstance(action, Refusal):
            return candidate.match, action
        if isinstance(action, Stream):
            upstreams = [share.upstream for share in action.shares]
            behaviour: Hashable = action.shares, action.idle_timeout, action.address_filters, action.applied
        else:
            upstreams = [each for rule in action for each in rule.upstreams()]
            rules = tuple(replace(rule, origin=_NO_ORIGIN, rank=(), name=None) for rule in action)
            behaviour = rules, candidate.hostname
        return behaviour, tuple(bool(ready_endpoints(self.model, gateway, each)) for each in upstreams)


class PortDiff:
    def __init__(
        self, old: IndexedModel, new: IndexedModel, old_key: PortKey, new_key: PortKey, edge: Edge
    ) -> None:
        self._old, self._new, self._old_key, self._key, self._edge = old, new, old_key, new_key, edge
        hostnames = old.hostnames.get(old_key, set()) | new.hostnames.get(new_key, set())
        self._hostnames = {
            each: example_requests.name_under(each, hostnames)
            for each in sorted(hostnames, key=lambda name: (name == ANY_HOST, name.split(".")[::-1]))
        }
        """Each hostname of either model, with a concrete name that stands for it."""
        self._alike: dict[tuple[int, int], bool] = {}

    def differences(self) -> Iterator[Difference]:
        ports = self._old.model.ports.get(self._old_key), self._new.model.ports.get(self._key)
        for tls in sorted({port.tls for port in ports if port}) or [False]:  # A sidecar has no ports.
            for hostname in self._hostnames:
                yield from self._of_host(HostKey(self._key, hostname), tls)
        if ports[0] and ports[1] and (changes := tuple(_port_changes(ports[0], ports[1]))):
            name = self._hostnames[ANY_HOST]
            example = self._request(self._lookups(ports[1].tls, name, name), ports[1].tls, name, name)
            places = tuple(HostKey(self._key, hostname) for hostname in sorted(self._hostnames))
            yield Difference(places, Side(), Side(), changes, example)

    def _lookups(self, tls: bool, server_name: str, name: str) -> _Lookups:
        old = self._old.router.lookup(self._old_key, tls, server_name, name)
        return old, self._new.router.lookup(self._key, tls, server_name, name)

    def _request(self, lookups: _Lookups, tls: bool, server_name: str, name: str) -> Request:
        if self._key.transport is Transport.UDP:
            return Request("udp", self._key.number, name)
        is_http = any(lookup.chain and lookup.chain.http for lookup in lookups)
        scheme = (("tcp", "tls"), ("http", "https"))[is_http][tls]
        return Request(scheme, self._key.number, name, server_name if tls else "")

    def _of_host(self, place: HostKey, tls: bool) -> Iterator[Difference]:
        name = self._hostnames[place.hostname]
        lookups = self._lookups(tls, name, name)
        yield from self._of_connection(place, lookups, self._request(lookups, tls, name, name))
        if tls:
            yield from self._over_other_names(place, name, lookups)
            # A client that names no server may get in by the chain for unknown names.
            old, new = nameless = self._lookups(tls, "", name)
            if (old.has_rules or new.has_rules) and old.chain != new.chain and nameless != lookups:
                yield from self._of_connection(place, nameless, self._request(nameless, tls, "", name))

    @functools.cached_property
    def _server_names(self) -> example_requests.ServerNames:
        """The server names that lead to HTTP in both models. For others, the Host header is irrelevant."""
        names = ("" if hostname == ANY_HOST else name for hostname, name in self._hostnames.items())
        chains = {name: [lookup.chain for lookup in self._lookups(True, name, name)] for name in names}
        return example_requests.ServerNames(
            (name, old.server_name, new.server_name)
            for name, (old, new) in chains.items()
            if old and new and old.http and new.http
        )

    def _over_other_names(self, place: HostKey, name: str, own: _Lookups) -> Iterator[Difference]:
        reaching = self._old.chains_reaching(self._old_key, name), self._new.chains_reaching(self._key, name)
        compared = {tuple(map(_reach, own))}
        for server_name in dict.fromkeys(self._server_names.for_host(name, *reaching)):
            lookups = self._lookups(True, server_name, name)
            if (reach := tuple(map(_reach, lookups))) in compared:
                continue
            compared.add(reach)
            request = self._request(lookups, True, server_name, name)
            old, new = answers = tuple(map(_reply, lookups))
            if Refusal.MISDIRECTED.text not in answers:
                yield from self._of_lookups(place, lookups, request)
            elif old != new:
                change = Change(OTHER_NAME if _SERVED in answers else REFUSAL, old, new)
                yield Difference((place,), Side(), Side(), (change,), request)

    def _of_connection(self, place: HostKey, lookups: _Lookups, base: Request) -> Iterator[Difference]:
        old, new = lookups
        if base.is_tls and old.chain and new.chain:
            before = handshake(self._old.model, self._old_key.gateway, old)
            after = handshake(self._new.model, self._key.gateway, new)
            if before != after and (found := changes(before, after)):
                yield Difference((place,), Side(), Side(), found, base)
        yield from self._of_lookups(place, lookups, base)

    def _of_lookups(self, place: HostKey, lookups: _Lookups, base: Request) -> Iterator[Difference]:
        old, new = lookups
        fingerprints = self._old.fingerprints(self._old_key, old), self._new.fingerprints(self._key, new)
        if self._are_alike(*fingerprints):
            return
        olds, news = list(old.candidates()), list(new.candidates())
        changed = _changed(*([each for host in side for each in host] for side in fingerprints))
        try:
            yield from list(self._of_candidates(place, olds, news, changed, base))
        except TooComplexError:
            for position, candidate in enumerate(olds + news):
                if changed >> position & 1:
                    sides = (_side(candidate), Side()) if position < len(olds) else (Side(), _side(candidate))
                    yield Difference((place,), *sides, _UNDECIDED, None)

    def _are_alike(self, old: list[tuple[Hashable, ...]], new: list[tuple[Hashable, ...]]) -> bool:
        """Thousands of hosts may fall through to one wildcard, which is compared once."""
        if len(old) != len(new) or old[-1] != new[-1]:
            return False
        for one, other in zip(old[:-1], new[:-1], strict=True):
            if (key := (id(one), id(other))) not in self._alike:
                self._alike[key] = one == other
            if not self._alike[key]:
                return False
        return True

    def _of_candidates(
        self, place: HostKey, olds: list[Candidate], news: list[Candidate], changed: int, base: Request
    ) -> Iterator[Difference]:
        before, after = (tuple(each.match for each in side) for side in (olds, news))
        spellings = sum(
            1 << at for at, each in enumerate(olds + news) if each.action is Refusal.OTHER_SPELLING
        )
        paths = example_requests.special_paths(olds + news)
        comparison = Comparison(before, after, changed, spellings, paths, base.scheme, self._edge)
        tests, everything = host_tests(before + after), (1 << len(olds + news)) - 1
        authorities = [base.authority]
        if base.is_http:
            authorities = example_requests.authorities(place.hostname, self._hostnames, [*tests], base)
        settled: set[tuple[int, int]] = set()
        for authority in authorities:
            for region in regions(comparison, still_matching(tests, everything, authority)):
                old, new = olds[region.old], news[region.new]
                if region[:2] in settled:
                    continue
                request = example_requests.with_values(base, authority, region.example)
                outcomes = (
                    outcome_of(self._old.model, self._old_key.gateway, old, request),
                    outcome_of(self._new.model, self._key.gateway, new, request),
                )
                found = changes(*outcomes)
                if found or not (_rewrites(old) or _rewrites(new)):
                    settled.add(region[:2])
                if found and _only_a_guard_differs(old, new):
                    yield Difference((place,), Side(), Side(), (replace(found[0], aspect=REFUSAL),), request)
                elif found:
                    taken = self._is_taken(old, new, olds, request)
                    yield Difference((place,), *_sides(old, new), found, request, taken, outcomes)

    def _is_taken(self, old: Candidate, new: Candidate, olds: list[Candidate], request: Request) -> bool:
        loser, winner = _side(old).origin, _side(new).origin
        if not loser or not winner or loser.ref.namespace == winner.ref.namespace:
            return False
        if self._key.gateway.kind == MESH:
            return False  # A consumer route steers only its own namespace's calls.
        if is_placeholder(loser) or is_placeholder(winner):
            return False
        if new.rule and new.rule.within and new.rule.within.origin.ref == loser.ref:
            return False  # Delegated.
        was_waiting = any(
            each.rule
            and each.rule.origin.ref == winner.ref
            and each.match == new.match
            and matches(each.match, request)
            for each in olds
        )
        return self._new.model.reports.get(loser.ref) is not None and not was_waiting


def _port_changes(old: Port, new: Port) -> Iterator[Change]:
    if old.client_address != new.client_address:
        yield Change("client address", *(_client_address(port.client_address) for port in (old, new)))
    if old.http3 != new.http3:
        yield Change("HTTP/3", *("on" if port.http3 else "off" for port in (old, new)))


def _client_address(source: ClientAddress) -> str:
    networks = ", ".join(source.trusted_networks)
    trusted = f"trusted networks {networks}" if networks else f"{source.trusted_hops} trusted hops"
    trusted += f" in {source.header}" * bool(source.header) + ", not for the scheme" * source.ignores_scheme
    peers = ", ".join(f"{each.address}/{each.prefix_length}" for each in source.peers)
    trusted += ", PROXY protocol" * source.proxy_protocol + f" only from {peers}" * bool(peers)
    return trusted + " with the scheme" * source.scheme_by_port


def _side(candidate: Candidate) -> Side:
    owner = candidate.action if isinstance(candidate.action, Stream) else candidate.rule
    return Side(
        candidate.match,
        owner.origin if owner and not _is_miss(candidate) else None,
        candidate.action in _GUARDS,
    )


def _is_miss(candidate: Candidate) -> bool:
    """No user wrote the rule that takes a 404 through a listener's policies."""
    return bool(candidate.rule and candidate.rule.is_listener_miss)


def _sides(old: Candidate, new: Candidate) -> tuple[Side, Side]:
    one, other = _side(old), _side(new)
    return Side() if other.is_guard else one, Side() if one.is_guard else other


def _rewrites(candidate: Candidate) -> bool:
    """Only with a rewrite or a redirect can two requests that match have different outcomes."""
    actions = [rule.action for _, rule in candidate.shares()]
    forwards = (each for each in actions if isinstance(each, Forward))
    return any(isinstance(each, Redirect) for each in actions) or any(
        each.path or each.host or any(backend.host for backend in each.backends) for each in forwards
    )


def _reach(lookup: Lookup) -> Hashable:
    return tuple(hostname for hostname, _ in lookup.hosts), lookup.last.action


def _reply(lookup: Lookup) -> str:
    action = lookup.last.action
    return action.text if isinstance(action, Refusal) and not lookup.has_rules else _SERVED


def _only_a_guard_differs(old: Candidate, new: Candidate) -> bool:
    both_refuse = all(isinstance(each.action, Refusal) or _is_miss(each) for each in (old, new))
    return both_refuse and any(each.action in _GUARDS for each in (old, new))


def _changed(old: list[Hashable], new: list[Hashable]) -> int:
    """A bit for each item of `old + new` that is outside their common subsequence."""
    numbers: dict[Hashable, int] = {}
    one, other = ([numbers.setdefault(each, len(numbers)) for each in side] for side in (old, new))
    changed = (1 << len(old) + len(new)) - 1
    matcher = difflib.SequenceMatcher(None, one, other, autojunk=False)
    for start, new_start, size in matcher.get_matching_blocks():
        run = (1 << size) - 1
        changed &= ~(run << start | run << len(old) + new_start)
    return changed
