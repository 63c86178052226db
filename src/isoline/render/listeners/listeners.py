"""A port as an Envoy listener."""

import functools
from collections.abc import Collection, Iterator, Mapping

from envoy.config.core.v3.extension_pb2 import TypedExtensionConfig
from envoy.config.listener.v3.listener_components_pb2 import FilterChain
from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.extensions.filters.listener.proxy_protocol.v3.proxy_protocol_pb2 import ProxyProtocol
from envoy.extensions.filters.listener.tls_inspector.v3.tls_inspector_pb2 import TlsInspector

from isoline.model.gateways import Chain, HostKey, Port, PortKey, Stream
from isoline.model.matching.hostnames import ANY_HOST
from isoline.model.telemetry import Telemetry
from isoline.render.listeners.chain_matcher import chain_matcher
from isoline.render.listeners.connection_manager import (
    ManagerVariant,
    http_filter,
    scope_subscriber,
    variant_of,
)
from isoline.render.listeners.streams import UDP_SOCKET, clusters_of, tcp_filter, udp_filter
from isoline.render.names import listener_name
from isoline.render.output import Kind, Resource, digest, embed, resource
from isoline.render.protos import Fields, discovered, extension, limit, serialize, socket_address
from isoline.render.settings import ListenerSettings, RenderSettings
from isoline.render.tls.certificates import SHARED
from isoline.render.tls.transport_sockets import downstream_socket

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
    key: PortKey, port: Port, sharing: Collection[str], settings: RenderSettings, telemetry: Telemetry
) -> Resource:
    """`sharing` holds the server names that use the shared filter chain."""
    name, tuning = listener_name(key), settings.listener
    filters = [_PROXY_PROTOCOL] if port.client_address.proxy_protocol else []
    has_lists = any(chain.address_filters for chain in port.chains)
    head = Listener(
        listener_filters=[*filters, _tls_inspector(tuning)] if port.tls else filters,
        per_connection_buffer_limit_bytes=limit(tuning.buffer_bytes),
        max_connections_to_accept_per_socket_event=limit(tuning.max_accepts_per_event),
        connection_balance_config={"exact_balance": {}} if tuning.balance_exactly else None,
        socket_options=_socket_options(tuning, ":" in _address(port, settings)) if settings.on_linux else (),
        filter_chain_matcher=chain_matcher(port.chains, sharing) if sharing or has_lists else None,
        **_socket(name, port, "TCP", settings),
    )
    http_filters = {
        variant: serialize(FilterChain(filters=[held]))
        for variant, held, _ in _http_filters(key, port, settings, telemetry)
    }
    chains = (
        embed(_CHAINS_FIELD, _chain_head(chain, settings) + _chain_filters(key, chain, http_filters))
        for chain in port.chains
    )
    clusters = (upstream.name for upstream in telemetry.upstreams())
    return resource(Kind.LISTENER, name, b"".join([serialize(head), *chains]), clusters)


def shared_filters(
    key: PortKey, port: Port, settings: RenderSettings, telemetry: Telemetry
) -> list[Resource]:
    return [shared for _, _, shared in _http_filters(key, port, settings, telemetry) if shared]


def udp_listener(key: PortKey, port: Port, stream: Stream, settings: RenderSettings) -> Resource:
    name = listener_name(key)
    listener = Listener(
        listener_filters=[udp_filter(name, stream)],
        udp_listener_config={"downstream_socket_config": UDP_SOCKET},
        **_socket(name, port, "UDP", settings),
    )
    return resource(Kind.LISTENER, name, serialize(listener), clusters_of(stream))


def scope_anchor() -> Resource:
    """A listener without a socket, which keeps Envoy subscribed to scopes while ports come and go.

    With it, a new port's route tables are loaded before that port opens.
    """
    listener = Listener(
        name="scopes",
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


def _socket(name: str, port: Port, protocol: str, settings: RenderSettings) -> Fields:
    address = _address(port, settings)
    fields = {
        "name": name,
        "stat_prefix": name,
        "address": socket_address(address, port.bound, protocol=protocol, ipv4_compat=address == "::"),
    }
    if settings.exclusive_ports and protocol == "TCP":  # Envoy's workers need a UDP socket each.
        fields["enable_reuse_port"] = {"value": False}
    return fields


def _http_filters(
    key: PortKey, port: Port, settings: RenderSettings, telemetry: Telemetry
) -> Iterator[tuple[ManagerVariant, Fields, Resource | None]]:
    """For each variant of connection manager: its entry in a filter chain, and its ECDS resource, if any.

    Envoy reads a whole listener again for a change to one chain, and this filter is most of a chain's size.
    So chains that terminate TLS get it over ECDS. Its name has a hash, so new settings drain them too.
    """
    for variant in {variant_of(chain) for chain in port.chains if chain.http}:
        whole = http_filter(key, variant, port.client_address, telemetry, settings)
        if variant.tls:
            packed = whole["typed_config"]
            name = f"{listener_name(key)}/http_{digest(packed['value'])}"
            body = serialize(TypedExtensionConfig(name=name, typed_config=packed))
            needed = (upstream.name for upstream in telemetry.upstreams())
            yield variant, discovered(name, packed["type_url"]), resource(Kind.FILTER, name, body, needed)
        else:
            yield variant, whole, None


def _chain_filters(key: PortKey, chain: Chain, http_filters: Mapping[ManagerVariant, bytes]) -> bytes:
    if chain.http:
        return http_filters[variant_of(chain)]
    return serialize(FilterChain(filters=[tcp_filter(HostKey(key, chain.server_name))]))


@functools.lru_cache(maxsize=8192)  # A port with many chains is rendered again for a change to any one.
def _chain_head(chain: Chain, settings: RenderSettings) -> bytes:
    fields: Fields = {"name": chain.server_name}
    if chain.server_name not in (ANY_HOST, SHARED.server_name):
        fields["filter_chain_match"] = {"server_names": [chain.server_name]}
    if chain.termination:
        fields["transport_socket"] = downstream_socket(chain.termination, chain.http, settings)
    return serialize(FilterChain(**fields))
