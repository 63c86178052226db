"""Resolves all claims into the model: ports, hosts, streams, and the upstreams and secrets that they use."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from isoline.compile.claims import Claims, PolicyLayer, Socket, StreamClaim, grouped
from isoline.compile.merge.attached_policies import policies_met, stream_with_attached
from isoline.compile.merge.hosts import Hosts
from isoline.compile.merge.listeners import (
    HostListeners,
    ResolvedListener,
    ResolvedListeners,
    ResolvedPort,
    is_kept,
)
from isoline.compile.merge.service_hosts import service_host
from isoline.compile.resolve.certificates import Certificates
from isoline.compile.resolve.services import Endpoints
from isoline.identity import Ref
from isoline.incremental import Graph, Index, Table
from isoline.model.gateways import (
    Chain,
    ClientAddress,
    Conflict,
    ConflictKind,
    Host,
    HostKey,
    KeyPair,
    Port,
    PortKey,
    Proxy,
    Stream,
    Transport,
)
from isoline.model.matching.hostnames import ANY_HOST
from isoline.model.sidecars import ancestor_of
from isoline.model.tables import Model, UpstreamKey
from isoline.model.upstreams import Endpoint, Protocol, Share, Upstream

T = TypeVar("T")


_StreamClaims = Mapping[Any, tuple[StreamClaim, ...]]


class _ConflictKey(NamedTuple):
    port: PortKey
    hostname: str
    subject: str


class Merge:
    def __init__(
        self, graph: Graph, claims: Claims, endpoints: Endpoints, certificates: Certificates
    ) -> None:
        self._claims, self._endpoints, self._certificates = claims, endpoints, certificates
        self._ports = graph.map(claims.sockets, self._resolve_port)
        self._listeners = ResolvedListeners(graph, claims, self._ports)
        listeners = self._listeners.all

        # A listener gets a host or a stream even without routes, so that no broader listener serves it.
        graph.group(self._ports, _catch_all_host, into=claims.rules)
        graph.group(listeners, self._listener_host, into=claims.rules)
        graph.group(listeners, _listener_stream, into=claims.streams)
        hosts = Hosts(graph, claims, self._listeners, self._ports).all
        streams = graph.map(claims.streams, self._stream)
        service_hosts = graph.map(claims.service_rules, service_host)

        self._http_chains = graph.group(listeners, _http_chain)
        self._stream_chains = graph.group(streams, self._stream_chain)
        ports = graph.map(self._ports, self._port)

        uses = graph.group(hosts, _host_upstreams, into=claims.upstreams)
        graph.group(service_hosts, _host_upstreams, into=uses)
        graph.group(streams, _stream_upstreams, into=uses)
        upstreams = graph.map(uses, lambda _, users: _any(users))
        secrets = graph.group(listeners, _listener_secrets)
        graph.group(upstreams, _upstream_secrets, into=secrets)

        conflicts = graph.group(hosts, _host_conflicts)
        graph.group(service_hosts, _host_conflicts, into=conflicts)
        graph.group(
            streams, lambda key, each: _conflicts(key, "policies", (*policies_met(each),)), into=conflicts
        )
        graph.group(listeners, lambda key, each: _conflicts(key, "listeners", each.conflicts), into=conflicts)
        graph.group(claims.streams, self._stream_conflicts, into=conflicts)
        self.conflicts = graph.group(conflicts, _by_loser, into=claims.conflicts)
        """By object: the conflicts that it lost."""
        self.uncovered = graph.group(conflicts, _uncovered)
        """By root: other namespaces' objects on its host that its protections do not cover."""
        by_gateway = graph.group(conflicts, _named_policies)
        self.named_on: Index[Ref, Ref] = graph.group(by_gateway, lambda pair, _: [pair])
        """By RoutePolicy: the Gateways and Services that have a rule with a filter that names it."""
        proxies = _proxies(graph, claims)
        self.model = Model(
            proxies=graph.map(proxies, lambda ref, proxy: None if claims.suspended.get(ref) else proxy),
            suspended=claims.suspended,
            all_proxies=proxies,
            all_ports=ports,
            ports=graph.map(ports, lambda key, port: None if claims.suspended.get(key.gateway) else port),
            terminations=graph.map(listeners, _termination),
            hosts=hosts,
            streams=streams,
            upstreams=upstreams,
            endpoints=graph.map(upstreams, self._discovered_endpoints),
            key_pairs=graph.map(secrets, self._key_pair),
            telemetry=claims.telemetry,
            reports=claims.reports,
            service_hosts=service_hosts,
            cluster_ips=claims.cluster_ips,
            proxyless=claims.proxyless,
        )

    def _resolve_port(self, key: PortKey, claimed: Mapping[Any, Socket]) -> ResolvedPort:
        sockets = claimed.values()
        socket = replace(
            _any(claimed),
            http=any(each.http for each in sockets),
            has_listeners=any(each.has_listeners for each in sockets),
        )
        if socket.client_address == ClientAddress() and (wanted := self._claims.client_addresses.get(key)):
            socket = replace(socket, client_address=_any(wanted))
        layers: list[PolicyLayer] = []
        for scope in key.gateway, key:
            layers += sorted(self._claims.layers.members(scope), key=lambda layer: repr(layer.origin))
        by_owner = self._claims.attached.get(key) or self._claims.attached.get(key.gateway) or {}
        attached = dict.fromkeys(each for owner in sorted(by_owner) for each in by_owner[owner])
        return ResolvedPort(socket, tuple(layers), tuple(attached))

    def _listener_host(self, key: HostKey, _: ResolvedListener) -> Iterator[tuple[HostKey, tuple[()]]]:
        if (port := self._ports.get(key.port)) and port.socket.http:
            yield key, ()

    def _stream(self, key: HostKey, claims: _StreamClaims) -> Stream | None:
        listeners = self._listeners.of_host(key)
        if not (streams := _ranked_streams(listeners, claims)):
            return None
        stream = replace(streams[0], listener=listeners.owner_origin)
        if self._listeners.closing_streams(key.port, listeners):
            stream = replace(stream, shares=())
        if stream.shares and (attached := self._listeners.attached(key.port, listeners)):
            stream = stream_with_attached(stream, attached, key.port.transport)
        if (stream.address_filters or listeners.verifies_clients) and is_kept(self._ports.get(key.port)):
            stream = replace(stream, shares=())
        return _as_one_upstream(key.port, stream) if key.port.transport is Transport.UDP else stream

    def _stream_conflicts(
        self, key: HostKey, claims: _StreamClaims
    ) -> Iterator[tuple[_ConflictKey, tuple[Conflict, ...]]]:
        listeners = self._listeners.of_host(key)
        if streams := _ranked_streams(listeners, claims):
            winner = streams[0].origin
            conflicts = tuple(Conflict(each.origin, winner) for each in streams if each.origin != winner)
            if (closing := self._listeners.closing_streams(key.port, listeners)) and closing != winner:
                conflicts += (Conflict(winner, closing, ConflictKind.CLOSED_LISTENER),)
            yield from _conflicts(key, "streams", conflicts)

    def _stream_chain(self, key: HostKey, stream: Stream) -> Iterator[tuple[PortKey, Chain]]:
        listeners = self._listeners.of_host(key)
        if listener := listeners.exact or listeners.owner:
            termination = listener.claim.termination
            yield key.port, Chain(key.hostname, termination, False, address_filters=stream.address_filters)

    def _port(self, key: PortKey, port: ResolvedPort) -> Port | None:
        members = (*self._http_chains.members(key), *self._stream_chains.members(key))
        chains = {chain.server_name: chain for chain in members}
        ordered = tuple(map(chains.__getitem__, sorted(chains)))
        if not chains:
            return None
        socket, proxy = port.socket, self._claims.proxies.get(key.gateway)
        http3 = bool(socket.tls and proxy and key.number in proxy.http3)
        return Port(socket.bound, socket.tls, ordered, socket.client_address, socket.ipv6, http3)

    def _discovered_endpoints(self, _: UpstreamKey, upstream: Upstream) -> tuple[Endpoint, ...] | None:
        if upstream.address:
            return None
        endpoints = self._endpoints.of(upstream)
        check = upstream.tuning and upstream.tuning.health_check
        if not check or not check.port:
            return endpoints
        ports = {each.address: each.port for each in self._endpoints.of(replace(upstream, port=check.port))}
        return tuple(replace(each, health_port=ports.get(each.address, 0)) for each in endpoints)

    def _key_pair(self, key: tuple[Ref, Ref], _: object) -> KeyPair | None:
        pair = self._certificates.key_pair(key[1])
        return pair if isinstance(pair, KeyPair) else None


def _any(group: Mapping[Any, T]) -> T:
    """Any member of a group whose members are all equal."""
    return next(iter(group.values()))


def _proxies(graph: Graph, claims: Claims) -> Table[Ref, Proxy]:
    """Once the graph has settled, no Gateway has both a proxy of its own and the built-in one."""
    by_gateway = graph.group(claims.proxies, lambda ref, proxy: [(ref, proxy)])
    graph.group(claims.built_in, lambda _, proxy: [(proxy.gateway, proxy)], into=by_gateway)
    return graph.map(by_gateway, lambda _, proxies: _any(proxies))


def _catch_all_host(key: PortKey, port: ResolvedPort) -> Iterator[tuple[HostKey, tuple[()]]]:
    if port.socket.http:
        yield HostKey(key, ANY_HOST), ()


def _ranked_streams(listeners: HostListeners, members: _StreamClaims) -> list[Stream]:
    exact, owner = listeners.exact, listeners.owner
    if exact and exact.claim.implicit:
        return [exact.claim.stream] if exact.claim.stream else []
    if owner is None or owner.claim.http:
        return []
    claims = (each for some in members.values() for each in some)
    attached = (each for each in claims if each.listener_hostname == listeners.owner_hostname)
    streams = [each.stream for each in sorted(attached, key=lambda each: each.rank)]
    return streams or ([Stream(exact.claim.origin)] if exact else [])


def _listener_stream(key: HostKey, listener: ResolvedListener) -> Iterator[tuple[HostKey, tuple[()]]]:
    if not listener.claim.http:
        yield key, ()


def _http_chain(key: HostKey, listener: ResolvedListener) -> Iterator[tuple[PortKey, Chain]]:
    if (claim := listener.claim).http:
        yield key.port, Chain(key.hostname if claim.termination else ANY_HOST, claim.termination)


def _termination(key: HostKey, listener: ResolvedListener) -> Chain | None:
    claim = listener.claim
    return Chain(key.hostname, claim.termination, claim.http, claim.origin) if claim.termination else None


def _conflicts(
    key: HostKey, subject: str, conflicts: tuple[Conflict, ...]
) -> Iterator[tuple[_ConflictKey, tuple[Conflict, ...]]]:
    if conflicts:
        yield _ConflictKey(*key, subject), conflicts


def _uncovered(
    _: _ConflictKey, members: Mapping[Any, tuple[Conflict, ...]]
) -> Iterable[tuple[Ref, tuple[Ref, ...]]]:
    conflicts = (each for each in _any(members) if each.kind is ConflictKind.OTHER_NAMESPACE)
    return grouped(sorted({(each.winner.ref, each.loser.ref) for each in conflicts}))


def _host_conflicts(key: HostKey, host: Host) -> Iterator[tuple[_ConflictKey, tuple[Conflict, ...]]]:
    met = {each: None for rule in host.rules if rule.applied for each in policies_met(rule)}
    return _conflicts(key, "rules", (*host.conflicts, *met))


def _named_policies(
    key: _ConflictKey, members: Mapping[Any, tuple[Conflict, ...]]
) -> Iterator[tuple[tuple[Ref, Ref], bool]]:
    named = (each for each in _any(members) if each.kind is ConflictKind.NAMED_POLICY)
    return (((each.winner.ref, ancestor_of(key.port, key.hostname)), True) for each in named)


def _by_loser(
    _: _ConflictKey, members: Mapping[Any, tuple[Conflict, ...]]
) -> Iterable[tuple[Ref, tuple[Conflict, ...]]]:
    return grouped(
        (conflict.loser.ref, conflict)
        for conflict in _any(members)
        if conflict.kind is not ConflictKind.NAMED_POLICY
    )


def _as_one_upstream(port: PortKey, stream: Stream) -> Stream:
    """One cluster, named for the port, so that new backends or weights do not reset the UDP sessions."""
    upstreams = [share.upstream for share in stream.shares if share.upstream]
    if any(upstream.address and upstream.address.needs_dns for upstream in upstreams):
        return stream  # A backend with a DNS name is always the route's only one.
    blend = Upstream(port.gateway, port.number, Protocol.UDP, blend=stream.shares or (Share(None),))
    return replace(stream, shares=(Share(replace(blend, fixed_name=f"udp-{port.number}")),))


def _host_upstreams(key: HostKey, host: Host) -> Iterator[tuple[UpstreamKey, Upstream]]:
    for upstream in {upstream for rule in host.rules for upstream in rule.upstreams()}:
        yield (key.port.gateway, upstream.name), upstream


def _stream_upstreams(key: HostKey, stream: Stream) -> Iterator[tuple[UpstreamKey, Upstream]]:
    for share in stream.shares:
        if share.upstream:
            yield (key.port.gateway, share.upstream.name), share.upstream


def _listener_secrets(key: HostKey, listener: ResolvedListener) -> Iterator[tuple[tuple[Ref, Ref], bool]]:
    if termination := listener.claim.termination:
        yield from (((key.port.gateway, secret), True) for secret in termination.certificates)


def _upstream_secrets(key: UpstreamKey, upstream: Upstream) -> Iterator[tuple[tuple[Ref, Ref], bool]]:
    if upstream.tls and upstream.tls.client_certificate:
        yield (key[0], upstream.tls.client_certificate), True
