"""A port as an Envoy listener."""

from collections.abc import Collection, Iterable
from operator import attrgetter

from envoy.config.listener.v3.listener_components_pb2 import FilterChain
from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.extensions.filters.listener.proxy_protocol.v3.proxy_protocol_pb2 import ProxyProtocol
from envoy.extensions.filters.listener.tls_inspector.v3.tls_inspector_pb2 import TlsInspector
from envoy.service.discovery.v3.discovery_pb2 import DeltaDiscoveryResponse
from msgspec.structs import replace

from isoline.model.gateways import Port, PortKey, Stream
from isoline.model.routes import alias
from isoline.model.telemetry import Telemetry
from isoline.render.listeners.chain_matcher import (
    REFUSED,
    chain_matcher,
    server_name_entry,
    unreachable,
    with_entries,
)
from isoline.render.listeners.connection_manager import scope_subscriber
from isoline.render.listeners.filter_chains import DiscoveredChain, has_alias, own_chains
from isoline.render.listeners.streams import UDP_SOCKET, clusters_of, udp_filter
from isoline.render.names import SCOPE_ANCHOR, listener_name
from isoline.render.output import Kind, Resource, embed, resource
from isoline.render.protos import ADS, Fields, extension, limit, serialize, socket_address
from isoline.render.settings import ListenerSettings, RenderSettings

_CHAINS_FIELD = Listener.FILTER_CHAINS_FIELD_NUMBER
_PROXY_PROTOCOL = extension("envoy.filters.listener.proxy_protocol", ProxyProtocol())

# Each is a level and a name, as Linux numbers them.
_KEEPALIVE = {
    (1, 9): 1,  # SO_KEEPALIVE
    (6, 4): 45,  # TCP_KEEPIDLE
    (6, 5): 5,  # TCP_KEEPINTVL
    (6, 6): 9,  # TCP_KEEPCNT
}
_TYPE_OF_SERVICE, _TRAFFIC_CLASS = (0, 1), (41, 67)


def tcp_listener(
    key: PortKey,
    port: Port,
    own: Iterable[bytes],
    discovered: Iterable[DiscoveredChain],
    settings: RenderSettings,
    telemetry: Telemetry,
    uses_aliases: bool,
) -> Resource:
    name, tuning, peers = listener_name(key), settings.listener, port.client_address.peers
    first = [_PROXY_PROTOCOL] if port.client_address.proxy_protocol else []
    in_use = {
        alias(chain.server_name) if uses_aliases and has_alias(chain) else chain.server_name: chain
        for chain in own_chains(port)
    }
    head = Listener(
        listener_filters=[*first, _tls_inspector(tuning)] if port.tls else first,
        per_connection_buffer_limit_bytes=limit(tuning.buffer_bytes),
        max_connections_to_accept_per_socket_event=limit(tuning.max_accepts_per_event),
        connection_balance_config={"exact_balance": {}} if tuning.balance_exactly else None,
        socket_options=_socket_options(tuning, ":" in _address(port, settings)) if settings.on_linux else (),
        filter_chain_matcher=chain_matcher(in_use, peers),
        # Envoy would drain every connection to add discovery, or to change a listener that has no chain.
        fcds_config={"config_source": ADS} if port.tls else None,
        filter_chains=[{"name": REFUSED}],
        **socket_fields(name, port, "TCP", settings),
    )
    pieces = (embed(_CHAINS_FIELD, each) for each in own)
    ordered = sorted(discovered, key=attrgetter("resource.name"))
    entries = with_entries([each.entry for each in ordered], bool(peers)) if ordered else b""
    clusters = (upstream.name for upstream in telemetry.upstreams())
    listener = resource(Kind.LISTENER, name, b"".join([serialize(head), *pieces, entries]), clusters)
    chains = {each.resource.name: each.resource for each in ordered}
    return replace(listener, chains=chains) if port.tls else listener


def in_transition(listener: Resource, loading: Collection[Resource], others: Collection[str]) -> Resource:
    """The listener, made to ask for the secrets of some chains and to name others. It serves the same."""
    if not (loading or others):
        return listener
    response = DeltaDiscoveryResponse.FromString(listener.wire)
    loaders = b"".join(embed(_CHAINS_FIELD, _loader(chain)) for chain in loading)
    matcher = Listener.FromString(response.resources[0].resource.value).filter_chain_matcher
    entries = (server_name_entry(unreachable(name), name) for name in others)
    names = with_entries(entries, has_peers=matcher.HasField("matcher_list"))
    response.resources[0].resource.value += loaders + names
    return replace(listener, content=response.SerializeToString())


def udp_listener(key: PortKey, port: Port, stream: Stream, settings: RenderSettings) -> Resource:
    name = listener_name(key)
    listener = Listener(
        listener_filters=[udp_filter(name, stream)],
        udp_listener_config={"downstream_socket_config": UDP_SOCKET},
        **socket_fields(name, port, "UDP", settings),
    )
    return resource(Kind.LISTENER, name, serialize(listener), clusters_of(stream))


def scope_anchor() -> Resource:
    """A listener without a socket, which keeps Envoy subscribed to scopes while ports come and go.

    With it, a new port's route tables are loaded before that port opens.
    """
    listener = Listener(
        name=SCOPE_ANCHOR,
        address=socket_address("127.0.0.1", 0),
        bind_to_port={"value": False},
        filter_chains=[{"filters": [scope_subscriber()]}],
    )
    return resource(Kind.LISTENER, listener.name, serialize(listener))


def _tls_inspector(tuning: ListenerSettings) -> Fields:
    inspector = TlsInspector(
        enable_ja3_fingerprinting={"value": tuning.ja3}, enable_ja4_fingerprinting={"value": tuning.ja4}
    )
    return extension("envoy.filters.listener.tls_inspector", inspector)


def _socket_options(tuning: ListenerSettings, ipv6: bool) -> list[Fields]:
    marks = {_TYPE_OF_SERVICE: tuning.type_of_service, _TRAFFIC_CLASS: tuning.traffic_class if ipv6 else 0}
    return [
        {"level": level, "name": name, "int_value": value, "state": "STATE_LISTENING"}
        for (level, name), value in (_KEEPALIVE | marks).items()
        if value
    ]


def _address(port: Port, settings: RenderSettings) -> str:
    return settings.bind_address or ("::" if port.ipv6 else "0.0.0.0")


def socket_fields(name: str, port: Port, protocol: str, settings: RenderSettings) -> Fields:
    address = _address(port, settings)
    fields = {
        "name": name,
        "stat_prefix": name,
        "address": socket_address(address, port.bound, protocol=protocol, ipv4_compat=address == "::"),
    }
    if settings.exclusive_ports and protocol == "TCP":  # Envoy's workers need a UDP socket each.
        fields["enable_reuse_port"] = {"value": False}
    return fields


def _loader(chain: Resource) -> bytes:
    whole = FilterChain.FromString(DeltaDiscoveryResponse.FromString(chain.wire).resources[0].resource.value)
    return serialize(FilterChain(name=f"(loads {chain.name})", transport_socket=whole.transport_socket))
