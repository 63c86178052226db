"""Settles all claims into ports, hosts and streams, and gathers what those use."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from isoline.compile.claims import Api, Claims, Socket, StreamClaim
from isoline.compile.merge.hosts import Hosts
from isoline.compile.merge.listeners import ResolvedListener, ResolvedListeners
from isoline.compile.resolve.certificates import Certificates
from isoline.compile.resolve.endpoints import Endpoints
from isoline.identity import Ref
from isoline.incremental import Graph, Index, Table
from isoline.model.gateways import (
    Chain,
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
from isoline.model.record import Origin
from isoline.model.tables import Model, UpstreamKey
from isoline.model.upstreams import Endpoint, Protocol, Share, Upstream

T = TypeVar("T")


class _Dispute(NamedTuple):
    port: PortKey
    hostname: str
    over: str


class Merge:
    def __init__(
        self, graph: Graph, claims: Claims, endpoints: Endpoints, certificates: Certificates
    ) -> None:
        self._claims, self._endpoints, self._certificates = claims, endpoints, certificates
        self._sockets = graph.map(claims.sockets, _socket)
        self._resolved_listeners = ResolvedListeners(graph, claims, self._sockets)
        resolved_listeners = self._resolved_listeners.all

        # Sites exist even without routes, so that their requests reach no broader site.
        graph.group(self._sockets, _default_host, into=claims.rules)
        graph.group(resolved_listeners, self._own_host, into=claims.rules)
        graph.group(resolved_listeners, _own_stream, into=claims.streams)
        hosts = Hosts(graph, claims, self._resolved_listeners, self._sockets).all
        streams = graph.map(claims.streams, self._stream)

        self._http_chains = graph.group(resolved_listeners, _http_chain)
        self._stream_chains = graph.group(streams, self._stream_chain)
        ports = graph.map(self._sockets, self._port)

        uses = graph.group(hosts, _host_upstreams, into=claims.upstreams)
        graph.group(streams, _stream_upstreams, into=uses)
        upstreams = graph.map(uses, lambda _, users: _any(users))
        secrets = graph.group(resolved_listeners, _site_secrets)
        graph.group(upstreams, _upstream_secrets, into=secrets)

        disputes = graph.group(hosts, lambda key, host: _dispute(key, "rules", host.conflicts))
        graph.group(
            resolved_listeners, lambda key, each: _dispute(key, "connections", each.conflicts), into=disputes
        )
        graph.group(claims.streams, self._stream_dispute, into=disputes)
        self.conflicts: Index[Ref, tuple[Conflict, ...]] = graph.group(disputes, _by_loser)
        """By object: what it has that another claim overrules."""
        self.model = Model(
            proxies=_proxies(graph, claims),
            suspended=claims.suspended,
            ports=ports,
            terminations=graph.map(resolved_listeners, _termination),
            hosts=hosts,
            streams=streams,
            upstreams=upstreams,
            endpoints=graph.map(upstreams, self._discovered_endpoints),
            key_pairs=graph.map(secrets, self._key_pair),
            telemetry=claims.telemetry,
            reports=claims.reports,
            proxyless=claims.proxyless,
        )

    def _own_host(self, key: HostKey, _: ResolvedListener) -> Iterator[tuple[HostKey, tuple[()]]]:
        if (socket := self._sockets.get(key.port)) and socket.http:
            yield key, ()

    def _ranked_streams(self, key: HostKey, claims: Mapping[Any, tuple[StreamClaim, ...]]) -> list[Stream]:
        over = dict(self._resolved_listeners.over(key))
        own = over.get(key.hostname)
        if own and own.site.api is not Api.GATEWAY:
            return [own.site.stream] if own.site.stream else []
        holder = next((hostname for hostname, each in over.items() if each.is_listener), None)
        if holder is None or over[holder].site.http:
            return []
        admitted = [claim for each in claims.values() for claim in each if claim.site == holder]
        streams = [claim.stream for claim in sorted(admitted, key=lambda claim: claim.rank)]
        return streams or ([Stream(own.site.origin)] if own else [])

    def _stream(self, key: HostKey, claims: Mapping[Any, tuple[StreamClaim, ...]]) -> Stream | None:
        streams = self._ranked_streams(key, claims)
        if not streams:
            return None
        listeners = (each.site.origin for _, each in self._resolved_listeners.over(key) if each.is_listener)
        stream = replace(streams[0], listener=next(listeners, None))
        if self._closing_listener(key):
            stream = replace(stream, shares=())
        return _as_one_upstream(key.port, stream) if key.port.transport is Transport.UDP else stream

    def _stream_dispute(
        self, key: HostKey, claims: Mapping[Any, tuple[StreamClaim, ...]]
    ) -> Iterator[tuple[_Dispute, tuple[Conflict, ...]]]:
        origins = [stream.origin for stream in self._ranked_streams(key, claims)]
        conflicts = tuple(Conflict(loser, origins[0]) for loser in origins if loser != origins[0])
        if origins and (closing := self._closing_listener(key)) and origins[0] != closing:
            conflicts += (Conflict(origins[0], closing, ConflictKind.CLOSED_LISTENER),)
        return _dispute(key, "streams", conflicts)

    def _closing_listener(self, key: HostKey) -> Origin | None:
        held = (
            (name, each.site.origin) for name, each in self._resolved_listeners.over(key) if each.is_listener
        )
        return self._claims.closing_listener(key.port, *next(held, (None, None)))

    def _stream_chain(self, key: HostKey, stream: Stream) -> Iterator[tuple[PortKey, Chain]]:
        for hostname, resolved in self._resolved_listeners.over(key):
            if hostname == key.hostname or resolved.is_listener:
                lists = stream.address_filters
                yield key.port, Chain(key.hostname, resolved.site.termination, False, address_filters=lists)
                return

    def _port(self, key: PortKey, socket: Socket) -> Port | None:
        if self._claims.suspended.get(key.gateway):
            return None
        chains = {*self._http_chains.members(key), *self._stream_chains.members(key)}
        ordered = tuple(sorted(chains, key=lambda chain: chain.server_name))
        return Port(socket.bound, socket.tls, ordered, socket.client_address, socket.ipv6) if chains else None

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
    """Of a group whose members are all equal."""
    return next(iter(group.values()))


def _proxies(graph: Graph, claims: Claims) -> Table[Ref, Proxy]:
    """No Gateway has both kinds once everything has settled."""
    by_gateway = graph.group(claims.proxies, lambda ref, proxy: [(ref, proxy)])
    graph.group(claims.built_in, lambda _, proxy: [(proxy.gateway, proxy)], into=by_gateway)
    return graph.map(by_gateway, lambda _, proxies: _any(proxies))


def _socket(_: PortKey, claimed: Mapping[Any, Socket]) -> Socket:
    sockets = claimed.values()
    return replace(
        _any(claimed),
        http=any(each.http for each in sockets),
        has_listeners=any(each.has_listeners for each in sockets),
    )


def _default_host(port: PortKey, socket: Socket) -> Iterator[tuple[HostKey, tuple[()]]]:
    if socket.http:
        yield HostKey(port, ANY_HOST), ()


def _own_stream(key: HostKey, resolved: ResolvedListener) -> Iterator[tuple[HostKey, tuple[()]]]:
    if not resolved.site.http:
        yield key, ()


def _http_chain(key: HostKey, resolved: ResolvedListener) -> Iterator[tuple[PortKey, Chain]]:
    if (site := resolved.site).http:
        yield key.port, Chain(key.hostname if site.termination else ANY_HOST, site.termination)


def _termination(key: HostKey, resolved: ResolvedListener) -> Chain | None:
    site = resolved.site
    return Chain(key.hostname, site.termination, site.http, site.origin) if site.termination else None


def _dispute(
    key: HostKey, over: str, conflicts: tuple[Conflict, ...]
) -> Iterator[tuple[_Dispute, tuple[Conflict, ...]]]:
    if conflicts:
        yield _Dispute(*key, over), conflicts


def _by_loser(
    _: _Dispute, dispute: Mapping[Any, tuple[Conflict, ...]]
) -> Iterable[tuple[Ref, tuple[Conflict, ...]]]:
    grouped: dict[Ref, list[Conflict]] = {}
    for conflict in _any(dispute):
        grouped.setdefault(conflict.loser.ref, []).append(conflict)
    return ((ref, tuple(conflicts)) for ref, conflicts in grouped.items())


def _as_one_upstream(port: PortKey, stream: Stream) -> Stream:
    """Named for the port, so that a change of backends or weights leaves the listener and its flows alone."""
    upstreams = [share.upstream for share in stream.shares if share.upstream]
    if any(upstream.address and upstream.address.needs_dns for upstream in upstreams):
        return stream  # Its only backend.
    blend = Upstream(port.gateway, port.number, Protocol.UDP, blend=stream.shares or (Share(None),))
    return replace(stream, shares=(Share(replace(blend, fixed_name=f"udp-{port.number}")),))


def _host_upstreams(key: HostKey, host: Host) -> Iterator[tuple[UpstreamKey, Upstream]]:
    for upstream in {upstream for rule in host.rules for upstream in rule.upstreams()}:
        yield (key.port.gateway, upstream.name), upstream


def _stream_upstreams(key: HostKey, stream: Stream) -> Iterator[tuple[UpstreamKey, Upstream]]:
    for share in stream.shares:
        if share.upstream:
            yield (key.port.gateway, share.upstream.name), share.upstream


def _site_secrets(key: HostKey, resolved: ResolvedListener) -> Iterator[tuple[tuple[Ref, Ref], bool]]:
    if termination := resolved.site.termination:
        yield from (((key.port.gateway, secret), True) for secret in termination.certificates)


def _upstream_secrets(key: UpstreamKey, upstream: Upstream) -> Iterator[tuple[tuple[Ref, Ref], bool]]:
    if upstream.tls and upstream.tls.client_certificate:
        yield (key[0], upstream.tls.client_certificate), True
