"""A sidecar's one listener, which picks a filter chain by the address that the pod has dialled.

Its chains never change, so a Service's first and last route drain no connection. It reads nothing before it
picks, so a server that speaks first is heard at once.
"""

from collections import defaultdict
from collections.abc import Iterable

from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.extensions.filters.listener.original_dst.v3.original_dst_pb2 import OriginalDst
from envoy.extensions.filters.network.tcp_proxy.v3.tcp_proxy_pb2 import TcpProxy
from envoy.extensions.matching.common_inputs.network.v3.network_inputs_pb2 import (
    DestinationIPInput,
    DestinationPortInput,
)

from isoline.render.bootstrap.sidecar import OUTBOUND_PORT
from isoline.render.listeners.chain_matcher import REFUSED, choose
from isoline.render.listeners.connection_manager import sidecar_http_filter
from isoline.render.output import Kind, Resource, resource
from isoline.render.protos import Fields, duration, extension, limit, serialize, socket_address
from isoline.render.settings import RenderSettings

OUTBOUND = f"tcp-{OUTBOUND_PORT}"
PASSTHROUGH = "isoline/passthrough"

_ROUTED = "routed"
_LOOPBACK = "127.0.0.1", "::1"
_PORT, _ADDRESS = extension("port", DestinationPortInput()), extension("address", DestinationIPInput())

Destination = tuple[str, int]


def outbound_listener(routed: Iterable[Destination], ipv6: bool, settings: RenderSettings) -> Resource:
    by_port: dict[int, dict[str, Fields]] = defaultdict(dict)
    to_http = choose(_ROUTED)
    for address, port in routed:
        by_port[port][address] = to_http
    # A connection that was not redirected would be passed through to this listener, without end.
    by_port[OUTBOUND_PORT] |= dict.fromkeys(_LOOPBACK, choose(REFUSED))
    by_address = {str(port): {"matcher": _matcher(_ADDRESS, each)} for port, each in by_port.items()}
    proxy = TcpProxy(stat_prefix=OUTBOUND, cluster=PASSTHROUGH, idle_timeout=duration(0))
    ipv4, *others = (socket_address(each, OUTBOUND_PORT) for each in _LOOPBACK)
    listener = Listener(
        name=OUTBOUND,
        stat_prefix=OUTBOUND,
        address=ipv4,
        additional_addresses=[{"address": each} for each in others if ipv6],
        per_connection_buffer_limit_bytes=limit(settings.listener.buffer_bytes),
        listener_filters=[extension("envoy.filters.listener.original_dst", OriginalDst())],
        filter_chain_matcher=_matcher(_PORT, by_address),
        filter_chains=[
            {"name": _ROUTED, "filters": [sidecar_http_filter(OUTBOUND, settings)]},
            {"name": PASSTHROUGH, "filters": [extension("envoy.filters.network.tcp_proxy", proxy)]},
            {"name": REFUSED},
        ],
    )
    return resource(Kind.LISTENER, OUTBOUND, serialize(listener), [PASSTHROUGH])


def _matcher(subject: Fields, by_value: dict[str, Fields]) -> Fields:
    tree = {"input": subject, "exact_match_map": {"map": by_value}}
    return {"matcher_tree": tree, "on_no_match": choose(PASSTHROUGH)}
