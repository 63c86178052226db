"""Keeps xDS resources in step with the model."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from isoline.identity import Ref
from isoline.incremental import Graph, Table
from isoline.model.gateways import Chain, Host, HostKey, KeyPair, Port, PortKey, Stream, Transport
from isoline.model.matching.hostnames import ANY_HOST
from isoline.model.policies.login import Login
from isoline.model.tables import Model, UpstreamKey
from isoline.model.telemetry import NO_TELEMETRY, Telemetry
from isoline.model.upstreams import Upstream
from isoline.render import clusters, runtime
from isoline.render.filters.chain import IDLE_FILTERS
from isoline.render.filters.filter_list import LISTS, filter_chain
from isoline.render.listeners import filter_chains, listeners, quic, streams
from isoline.render.listeners.connection_manager import quic_variant
from isoline.render.listeners.filter_chains import DiscoveredChain, PortFilters
from isoline.render.listeners.internal_listeners import listener_of
from isoline.render.listeners.quic import QuicChain
from isoline.render.names import copy_name, host_name, listener_name, quic_listener_name, secret_name
from isoline.render.output import Kind, Part, Resource, Update, Updates
from isoline.render.routes.fall_through import SCRIPTS
from isoline.render.routes.hosts import VirtualHosts
from isoline.render.routes.idle_filters import ports_with_idle_filters
from isoline.render.settings import RenderSettings
from isoline.render.state import logins
from isoline.render.state.state import LISTENERS, State, part_of, state_of
from isoline.render.tls import transport_sockets

Locate = Callable[[Any], tuple[Ref, str]]
"""From a table's key to the Gateway and the resource's name."""


class Renderer:
    def __init__(self, graph: Graph, model: Model, settings: RenderSettings) -> None:
        self._model, self._settings = model, settings
        anchor = listeners.scope_anchor()
        state = graph.group(model.hosts, _state)
        self._outputs: list[tuple[Kind, Table[Any, Resource], set[Any], Locate]] = []

        def output(kind: Kind, table: Table[Any, Resource], locate: Locate = lambda key: key) -> None:
            self._outputs.append((kind, table, table.journal(), locate))

        output(Kind.CLUSTER, graph.map(model.upstreams, self._cluster))
        output(Kind.ENDPOINTS, graph.map(model.endpoints, lambda key, row: clusters.assignment(key[1], row)))
        secrets = graph.map(model.key_pairs, _secret)
        output(Kind.SECRET, secrets, lambda key: (key[0], secret_name(key[1])))
        tcp_filters = graph.map(model.streams, self._stream)
        output(Kind.FILTER, tcp_filters, lambda key: (key.port.gateway, host_name(key)))
        ports = graph.map(model.all_ports, filter_chains.without_discovered)
        self._filters = graph.map(ports, self._port_filters)
        quic_chains = graph.map(model.terminations, self._quic_chain)
        self._over_quic = graph.map(quic_chains, lambda *_: True)
        managers = graph.group(model.terminations, self._manager)
        graph.group(ports, self._managers_in_listener, into=managers)
        output(Kind.FILTER, graph.map(managers, _only))
        chains = graph.map(model.terminations, self._discovered_chain)
        output(Kind.CHAIN, graph.map(graph.group(chains, _chain_by_name), _only))
        self._discovered = graph.group(chains, lambda key, chain: [(key.port, chain)])
        hosts = VirtualHosts(graph, model.hosts, settings)
        self._with_idle_filters = ports_with_idle_filters(graph, hosts.parts)
        by_port = graph.map(ports, self._listener)
        output(Kind.LISTENER, by_port, lambda key: (key.gateway, listener_name(key)))
        output(Kind.SECRET, graph.map(graph.group(quic_chains, _quic_secrets), _only))
        quic_ports = graph.group(quic_chains, lambda key, chain: [(key.port, chain)])
        by_port = graph.map(quic_ports, self._quic_listener)
        output(Kind.LISTENER, by_port, lambda key: (key.gateway, quic_listener_name(key)))
        output(Kind.LISTENER, graph.map(model.all_proxies, lambda *_: anchor), lambda key: (key, anchor.name))
        lists = [filter_chain(name, [*SCRIPTS, *IDLE_FILTERS]) for name in LISTS]
        by_name = graph.group(model.all_proxies, lambda key, _: [((key, each.name), each) for each in lists])
        output(Kind.FILTER, graph.map(by_name, _only))
        limits = graph.map(model.all_proxies, lambda _, proxy: runtime.runtime_limits(proxy, settings))
        output(Kind.RUNTIME, limits, lambda key: (key, runtime.NO_LIMITS.name))
        for kind in Kind.CLUSTER, Kind.ENDPOINTS, Kind.LISTENER:
            output(kind, graph.map(state, functools.partial(_internal, kind)))
        output(Kind.SECRET, graph.map(graph.group(graph.map(state, _login), _login_secrets), _only))
        self._state_parts = graph.map(state, _state_part)
        self._changed_state = self._state_parts.journal()
        self._parts, self._changed_parts = hosts.parts, hosts.parts.journal()
        self._copies, self._changed_copies = hosts.copies, hosts.copies.journal()
        self._changed_suspensions = model.suspended.journal()

    def drain(self) -> Updates:
        """What has changed since the last call."""
        updates: Updates = defaultdict(Update)
        for kind, table, changed, locate in self._outputs:
            for key in changed:
                gateway, name = locate(key)
                updates[gateway].resources[kind, name] = table.get(key)
            changed.clear()
        for key in self._changed_parts:
            updates[key.port.gateway].parts[listener_name(key.port), key.hostname] = self._parts.get(key)
        self._changed_parts.clear()
        for gateway, name in self._changed_state:
            updates[gateway].parts[listener_of(name), name] = self._state_parts.get((gateway, name))
        self._changed_state.clear()
        for key in self._changed_copies:
            copy = listener_name(key.port), copy_name(key)
            updates[key.port.gateway].parts[copy] = self._copies.get(key)
        self._changed_copies.clear()
        for gateway in {*updates, *self._changed_suspensions}:
            updates[gateway].exists = self._model.proxies.get(gateway) is not None
            updates[gateway].unaccepted = self._model.suspended.get(gateway) is not None
        self._changed_suspensions.clear()
        return dict(updates)

    def part(self, key: HostKey) -> Part | None:
        return self._parts.get(key)

    def _cluster(self, key: UpstreamKey, upstream: Upstream) -> Resource:
        return clusters.cluster(key[1], upstream, self._settings)

    def _telemetry(self, port: PortKey) -> Telemetry:
        return self._model.telemetry.get(port.gateway) or NO_TELEMETRY

    def _stream(self, key: HostKey, stream: Stream) -> Resource | None:
        if key.port.transport is Transport.UDP:
            return None
        return streams.tcp_filter_settings(key, stream, self._settings, self._telemetry(key.port))

    def _port_filters(self, key: PortKey, port: Port) -> PortFilters:
        return filter_chains.port_filters(key, port, self._settings, self._telemetry(key))

    def _manager(self, key: HostKey, chain: Chain) -> Iterator[tuple[tuple[Ref, str], Resource]]:
        """Envoy never asks for one that no chain names, so it would stay pending."""
        if chain.http and (filters := self._filters.get(key.port)):
            variants = filter_chains.variants_of(chain, self._has_quic(key)).values()
            for manager in filter(None, map(filters.resources.get, variants)):
                yield (key.port.gateway, manager.name), manager

    def _managers_in_listener(self, key: PortKey, port: Port) -> Iterable[tuple[tuple[Ref, str], Resource]]:
        chains = filter_chains.own_chains(port)
        return {pair for each in chains for pair in self._manager(HostKey(key, each.server_name), each)}

    def _discovered_chain(self, key: HostKey, chain: Chain) -> DiscoveredChain | None:
        if filter_chains.is_discovered(chain) and (filters := self._filters.get(key.port)):
            return filter_chains.discovered_chain(key, chain, filters, self._has_quic(key), self._settings)
        return None

    def _has_quic(self, key: HostKey) -> bool:
        return bool(self._over_quic.get(key))

    def _listener(self, key: PortKey, port: Port) -> Resource | None:
        if key.transport is Transport.TCP and (filters := self._filters.get(key)):
            chains, telemetry = self._discovered.members(key), self._telemetry(key)
            own = filter_chains.rendered_chains(key, port, filters, self._has_quic, self._settings)
            uses_aliases = bool(self._with_idle_filters.get(key))
            listener = listeners.tcp_listener(key, port, own, chains, self._settings, telemetry, uses_aliases)
            return replace(listener, is_guess=port.client_address.is_guess)
        stream = self._model.streams.get(HostKey(key, ANY_HOST))
        return listeners.udp_listener(key, port, stream, self._settings) if stream else None

    def _quic_chain(self, key: HostKey, chain: Chain) -> QuicChain | None:
        filters = self._filters.get(key.port)
        if not (filters and chain.termination and (manager := filters.by_variant.get(quic_variant(chain)))):
            return None
        gateway, pairs = key.port.gateway, self._model.key_pairs
        certificates = {ref: pairs.get((gateway, ref)) for ref in chain.termination.certificates}
        return quic.quic_chain(chain, manager, certificates, self._settings)

    def _quic_listener(self, key: PortKey, chains: Mapping[HostKey, QuicChain]) -> Resource | None:
        if (port := self._model.all_ports.get(key)) is None:
            return None
        return quic.quic_listener(key, port, chains.values(), self._settings, self._telemetry(key))


def _secret(key: tuple[Ref, Ref], pair: KeyPair) -> Resource:
    return transport_sockets.secret(secret_name(key[1]), pair)


def _chain_by_name(key: HostKey, chain: DiscoveredChain) -> Iterator[tuple[tuple[Ref, str], Resource]]:
    yield (key.port.gateway, chain.resource.name), chain.resource


def _quic_secrets(key: HostKey, chain: QuicChain) -> Iterator[tuple[tuple[Ref, str], Resource]]:
    return (((key.port.gateway, each.name), each) for each in chain.secrets)


def _only(_: object, group: Mapping[Any, Resource]) -> Resource:
    return next(iter(group.values()))


def _state(key: HostKey, host: Host) -> Iterator[tuple[tuple[Ref, str], State | str]]:
    return (((key.port.gateway, name), state or name) for name, state in state_of(host.rules).items())


def _internal(kind: Kind, key: tuple[Ref, str], _: object) -> Resource | None:
    return LISTENERS[key[1]][kind] if key[1] in LISTENERS else None


def _login(_: object, by_host: Mapping[HostKey, State | str]) -> Login | None:
    state = next(iter(by_host.values()))
    return state if isinstance(state, Login) else None


def _login_secrets(key: tuple[Ref, str], login: Login) -> Iterator[tuple[tuple[Ref, str], Resource]]:
    return (((key[0], each.name), each) for each in logins.secrets(login))


def _state_part(_: object, by_host: Mapping[HostKey, State | str]) -> Part | None:
    state = next(iter(by_host.values()))
    return None if isinstance(state, str) else part_of(state)
