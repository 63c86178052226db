"""Clusters and their endpoints."""

from collections.abc import Sequence

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.endpoint.v3.endpoint_pb2 import ClusterLoadAssignment
from envoy.extensions.upstreams.http.v3.http_protocol_options_pb2 import HttpProtocolOptions

from isoline.model.matching.matches import MAX_HEADERS
from isoline.model.upstreams import UNTUNED, Endpoint, Protocol, Tuning, Upstream
from isoline.render.clusters.balancing import balancing_fields, circuit_breakers
from isoline.render.names import stat_name
from isoline.render.output import Kind, Resource, Warming, resource
from isoline.render.protos import (
    ADS,
    Fields,
    call_timeout,
    duration,
    http2_windows,
    limit,
    pack,
    serialize,
    socket_address,
)
from isoline.render.settings import RenderSettings, UpstreamSettings
from isoline.render.tls.transport_sockets import upstream_socket

_DNS_FAMILIES = {None: "V4_PREFERRED", "auto": "AUTO", "all": "ALL", "v4": "V4_ONLY", "v6": "V6_ONLY"}
# Envoy's default of three retries at once would refuse most of them in any real outage.
_MAX_RETRIES = {"max_retries": {"value": 1024}}
# NAT and firewalls forget an idle connection without telling either end.
_KEEPALIVE = {"keepalive_time": limit(45), "keepalive_interval": limit(5), "keepalive_probes": limit(9)}

# Envoy reads a request no faster than its mirror does, so a mirrored request that stalls must be abandoned.
_LONGEST_MIRROR_STALL, _LONGEST_COPY = 2, 30
_TCP_USER_TIMEOUT = {"level": 6, "name": 18, "int_value": _LONGEST_MIRROR_STALL * 1000}
# Over HTTP/2, flow control stalls the stream before TCP notices, so pings detect it.
_MIRROR_PINGS = {
    "connection_keepalive": {"interval": duration(1), "timeout": duration(_LONGEST_MIRROR_STALL)}
}


def cluster(name: str, upstream: Upstream, settings: RenderSettings) -> Resource:
    tuning = upstream.tuning or UNTUNED
    fields: Fields = {
        "name": name,
        "alt_stat_name": stat_name(name) if "." in name else "",
        "connect_timeout": call_timeout(settings.timeouts.connect),
        "per_connection_buffer_limit_bytes": limit(settings.upstream.buffer_bytes),
        "circuit_breakers": circuit_breakers(tuning, upstream.protocol, _retry_limit(upstream)),
        "typed_extension_protocol_options": _protocol_options(upstream.protocol, tuning, settings.upstream),
        **balancing_fields(tuning, upstream.protocol),
        **_discovery(name, upstream, settings.upstream.dns_family),
    }
    if upstream.tls:
        fields["transport_socket"] = upstream_socket(upstream.tls, upstream.protocol, settings)
    if upstream.protocol is not Protocol.UDP:
        fields["upstream_connection_options"] = {"tcp_keepalive": _KEEPALIVE}
    if tuning.mirror and settings.on_linux:
        fields["upstream_bind_config"] = {"socket_options": [_TCP_USER_TIMEOUT]}
    if upstream.blend:
        fields["common_lb_config"] = {
            "override_host_status": {"statuses": ["UNKNOWN", "HEALTHY", "DRAINING"]},
            "healthy_panic_threshold": {"value": 0},
        }
    slow = bool(upstream.address or tuning.health_check or (upstream.tls and upstream.tls.client_certificate))
    warming = Warming.CLUSTER if slow else Warming.ENDPOINTS
    return resource(Kind.CLUSTER, name, serialize(Cluster(**fields)), warming=warming)


def assignment(name: str, endpoints: Sequence[Endpoint]) -> Resource:
    return resource(Kind.ENDPOINTS, name, serialize(ClusterLoadAssignment(**_assignment(name, endpoints))))


def _protocol_options(protocol: Protocol, tuning: Tuning, settings: UpstreamSettings) -> Fields:
    if protocol in (Protocol.TCP, Protocol.UDP):
        return {}
    common: Fields = {
        "max_headers_count": limit(MAX_HEADERS),
        "max_requests_per_connection": limit(settings.max_requests_per_connection),
    }
    if tuning.idle_timeout is not None:
        common["idle_timeout"] = duration(tuning.idle_timeout)
    if tuning.mirror:
        common["max_stream_duration"] = duration(_LONGEST_COPY)
    version: Fields = {"http_protocol_options": {"allow_chunked_length": True}}  # As RFC 9112 has it.
    if protocol is Protocol.HTTP2:
        pings = _MIRROR_PINGS if tuning.mirror else {}
        streams = {"max_concurrent_streams": limit(settings.max_concurrent_streams)}
        version = {"http2_protocol_options": streams | http2_windows(settings.windows) | pings}
    options = HttpProtocolOptions(explicit_http_config=version, common_http_protocol_options=common)
    return {HttpProtocolOptions.DESCRIPTOR.full_name: pack(options)}


def _retry_limit(upstream: Upstream) -> Fields:
    if (budget := upstream.retry_budget) is None:
        return _MAX_RETRIES
    return {
        "retry_budget": {
            "budget_percent": {"value": budget.percent},
            "min_retry_concurrency": {"value": budget.minimum},
        }
    }


def _discovery(name: str, upstream: Upstream, dns_family: str | None) -> Fields:
    if upstream.address is None:
        return {"type": "EDS", "eds_cluster_config": {"eds_config": ADS}}
    fixed = {"load_assignment": _assignment(name, [upstream.address])}
    if upstream.address.needs_dns:
        version = (upstream.tuning or UNTUNED).ip_version
        family = _DNS_FAMILIES[f"v{version}" if version else dns_family]
        return {"type": "STRICT_DNS", "dns_lookup_family": family, **fixed}
    return {"type": "STATIC", **fixed}


def _assignment(name: str, endpoints: Sequence[Endpoint]) -> Fields:
    return {"cluster_name": name, "endpoints": [{"lb_endpoints": [_endpoint(each) for each in endpoints]}]}


def _endpoint(endpoint: Endpoint) -> Fields:
    fields: Fields = {"endpoint": {"address": socket_address(endpoint.address, endpoint.port)}}
    if endpoint.health_port:
        fields["endpoint"]["health_check_config"] = {"port_value": endpoint.health_port}
    if endpoint.weight == 0:
        fields["health_status"] = "DRAINING"
    elif endpoint.weight > 1:
        fields["load_balancing_weight"] = {"value": endpoint.weight}
    return fields
