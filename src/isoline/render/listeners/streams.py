"""TCP and UDP proxying."""

from envoy.config.core.v3.extension_pb2 import TypedExtensionConfig
from envoy.extensions.filters.network.tcp_proxy.v3.tcp_proxy_pb2 import TcpProxy
from envoy.extensions.filters.udp.udp_proxy.v3.route_pb2 import Route
from envoy.extensions.filters.udp.udp_proxy.v3.udp_proxy_pb2 import UdpProxyConfig

from isoline.model.gateways import HostKey, Stream
from isoline.model.telemetry import Telemetry
from isoline.model.upstreams import Share
from isoline.render.listeners.telemetry import access_logs
from isoline.render.names import host_name, listener_name
from isoline.render.output import Kind, Resource, resource
from isoline.render.protos import NO_CLUSTER, Fields, discovered, duration, extension, serialize
from isoline.render.settings import RenderSettings

UDP_SOCKET: Fields = {"max_rx_datagram_size": {"value": 9000}}
"""Envoy would drop a datagram of over 1500 bytes, which a signed DNS answer can be."""


def tcp_filter(key: HostKey) -> Fields:
    """The settings arrive over ECDS, because a change inside a chain would drain its connections."""
    return discovered(host_name(key), f"type.googleapis.com/{TcpProxy.DESCRIPTOR.full_name}")


def tcp_filter_settings(
    key: HostKey, stream: Stream, settings: RenderSettings, telemetry: Telemetry
) -> Resource:
    shares = [share for share in stream.shares if share.weight] or [Share(None)]
    clusters = [
        {"name": share.upstream.name if share.upstream else NO_CLUSTER, "weight": share.weight}
        for share in shares
    ]
    proxy = TcpProxy(
        stat_prefix=listener_name(key.port),
        weighted_clusters={"clusters": clusters},
        idle_timeout=duration(stream.idle_timeout) if stream.idle_timeout else None,
        access_log=access_logs(settings, http=False, telemetry=telemetry),
    )
    name = host_name(key)
    needed = (*clusters_of(stream), *(upstream.name for upstream in telemetry.upstreams()))
    return resource(Kind.FILTER, name, serialize(TypedExtensionConfig(**extension(name, proxy))), needed)


def udp_filter(listener: str, stream: Stream) -> Fields:
    """Envoy's UDP proxy takes one cluster, so the compiler blends several backends into one."""
    route = extension("route", Route(cluster=next(iter(clusters_of(stream)), NO_CLUSTER)))
    proxy = UdpProxyConfig(
        stat_prefix=listener, upstream_socket_config=UDP_SOCKET, matcher={"on_no_match": {"action": route}}
    )
    return extension("envoy.filters.udp_listener.udp_proxy", proxy)


def clusters_of(stream: Stream) -> list[str]:
    return [share.upstream.name for share in stream.shares if share.upstream]
