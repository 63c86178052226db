"""Clusters and their endpoints, load balancing, health checks, outlier detection and circuit breakers."""

import functools
from collections.abc import Sequence

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.endpoint.v3.endpoint_pb2 import ClusterLoadAssignment
from envoy.extensions.transport_sockets.proxy_protocol.v3.upstream_proxy_protocol_pb2 import (
    ProxyProtocolUpstreamTransport,
)
from envoy.extensions.transport_sockets.raw_buffer.v3.raw_buffer_pb2 import RawBuffer
from envoy.extensions.upstreams.http.v3.http_protocol_options_pb2 import HttpProtocolOptions
from msgspec.structs import replace

from isoline.identity import Ref
from isoline.model.matching.matches import MAX_HEADERS
from isoline.model.upstreams import (
    UNTUNED,
    Balancing,
    Endpoint,
    HealthCheck,
    OutlierDetection,
    Protocol,
    Tuning,
    Upstream,
)
from isoline.render.names import stat_name
from isoline.render.output import Kind, Resource, Warming, resource
from isoline.render.protos import (
    ADS,
    Fields,
    call_timeout,
    duration,
    extension,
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
_POLICIES = {
    Balancing.ROUND_ROBIN: "ROUND_ROBIN",
    Balancing.LEAST_REQUEST: "LEAST_REQUEST",
    Balancing.RANDOM: "RANDOM",
    Balancing.HASH: "RING_HASH",
}
# A UDP flow holds a connection for a minute, so Envoy's default of 1024 allows 17 DNS queries a second.
_MAX_STREAMS = 16_384
# A WebSocket or an event stream is a request for as long as it is open, so Envoy's 1024 is soon used up.
_MAX_REQUESTS = 1_000_000
_KERNEL_CONNECT_SECONDS = 127
_MOST_ZONES = 16
"""Each takes a copy of the endpoints."""
_WITH_PROXY_HEADER = extension(
    "envoy.transport_sockets.upstream_proxy_protocol",
    ProxyProtocolUpstreamTransport(
        config={"version": "V1"},
        transport_socket=extension("envoy.transport_sockets.raw_buffer", RawBuffer()),
    ),
)
_ANY_SERVICE = Ref("", "", "")


def cluster(name: str, upstream: Upstream, settings: RenderSettings) -> Resource:
    own = Cluster(name=name, alt_stat_name=stat_name(name) if "." in name else "")
    if upstream.address:
        own.MergeFrom(Cluster(load_assignment=_assignment(name, [upstream.address])))
    common, warming = _common_fields(replace(upstream, service=_ANY_SERVICE, port=0), settings)
    return resource(Kind.CLUSTER, name, serialize(own) + common, warming=warming)


@functools.lru_cache(maxsize=64)  # Most clusters differ only in name.
def _common_fields(upstream: Upstream, settings: RenderSettings) -> tuple[bytes, Warming]:
    tuning = upstream.tuning or UNTUNED
    connect = settings.timeouts.connect if tuning.connect_timeout is None else tuning.connect_timeout
    fields: Fields = {
        "connect_timeout": call_timeout(connect),
        "per_connection_buffer_limit_bytes": limit(settings.upstream.buffer_bytes),
        "circuit_breakers": circuit_breakers(tuning, upstream.protocol, _retry_limit(upstream)),
        "typed_extension_protocol_options": _protocol_options(upstream.protocol, tuning, settings.upstream),
        **balancing_fields(tuning, upstream.protocol),
        **_discovery(upstream, settings.upstream.dns_family),
    }
    if upstream.tls:
        fields["transport_socket"] = upstream_socket(upstream.tls, upstream.protocol, settings)
    elif tuning.proxy_protocol:
        fields["transport_socket"] = _WITH_PROXY_HEADER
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
    return serialize(Cluster(**fields)), Warming.CLUSTER if slow else Warming.ENDPOINTS


def original_destination(name: str, is_http: bool, settings: RenderSettings) -> Resource:
    """Leads to the address that a sidecar's pod has dialled, and leaves all limits to the two ends."""
    unlimited = dict.fromkeys(
        ("max_connections", "max_pending_requests", "max_requests"), limit(_MAX_REQUESTS)
    )
    as_received = HttpProtocolOptions(
        use_downstream_protocol_config={
            "http_protocol_options": {"allow_chunked_length": True},
            "http2_protocol_options": http2_windows(settings.upstream.windows),
        },
        common_http_protocol_options={"max_headers_count": limit(MAX_HEADERS)},
    )
    options = {HttpProtocolOptions.DESCRIPTOR.full_name: pack(as_received)}
    own = Cluster(
        name=name,
        type="ORIGINAL_DST",
        lb_policy="CLUSTER_PROVIDED",
        connect_timeout=duration(_KERNEL_CONNECT_SECONDS),
        circuit_breakers={"thresholds": [unlimited]},
        typed_extension_protocol_options=options if is_http else None,
        upstream_connection_options={"tcp_keepalive": _KEEPALIVE},
    )
    return resource(Kind.CLUSTER, name, serialize(own), warming=Warming.CLUSTER)


def assignment(name: str, endpoints: Sequence[Endpoint]) -> Resource:
    everywhere, zones = _by_priority(name, endpoints), {each.zone for each in endpoints}
    if not 1 < len(zones) <= _MOST_ZONES:
        return everywhere
    by_zone = {
        zone: _by_priority(
            name,
            [each for each in endpoints if each.zone == zone],
            [each for each in endpoints if each.zone != zone],
        )
        for zone in zones - {""}
    }
    return replace(everywhere, by_zone=by_zone)


def _by_priority(name: str, *groups: Sequence[Endpoint]) -> Resource:
    return resource(Kind.ENDPOINTS, name, serialize(ClusterLoadAssignment(**_assignment(name, *groups))))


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
    fields = {"budget_percent": {"value": budget.percent}, "min_retry_concurrency": {"value": budget.minimum}}
    return {"retry_budget": fields}


def _discovery(upstream: Upstream, dns_family: str | None) -> Fields:
    if upstream.address is None:
        return {"type": "EDS", "eds_cluster_config": {"eds_config": ADS}}
    if upstream.address.needs_dns:
        version = (upstream.tuning or UNTUNED).ip_version
        family = _DNS_FAMILIES[f"v{version}" if version else dns_family]
        return {"type": "STRICT_DNS", "dns_lookup_family": family}
    return {"type": "STATIC"}


def _assignment(name: str, *groups: Sequence[Endpoint]) -> Fields:
    """Envoy uses a later group as far as the earlier ones are unhealthy."""
    ranked = [{"priority": i, "lb_endpoints": [*map(_endpoint, group)]} for i, group in enumerate(groups)]
    return {"cluster_name": name, "endpoints": ranked}


def _endpoint(endpoint: Endpoint) -> Fields:
    fields: Fields = {"endpoint": {"address": socket_address(endpoint.address, endpoint.port)}}
    if endpoint.health_port:
        fields["endpoint"]["health_check_config"] = {"port_value": endpoint.health_port}
    if endpoint.weight == 0:
        fields["health_status"] = "DRAINING"
    elif endpoint.weight > 1:
        fields["load_balancing_weight"] = {"value": endpoint.weight}
    return fields


def balancing_fields(tuning: Tuning, protocol: Protocol) -> Fields:
    policy = _POLICIES[tuning.balancing]
    fields: Fields = {"lb_policy": policy}
    # Slow start and the algorithm may come from different policies, and only two algorithms support it.
    if (start := tuning.slow_start) and tuning.balancing in (Balancing.ROUND_ROBIN, Balancing.LEAST_REQUEST):
        slow_start = {
            "slow_start_window": duration(start.window),
            "aggression": {"default_value": start.aggression, "runtime_key": "isoline.slow_start"},
            "min_weight_percent": {"value": start.minimum_percent},
        }
        fields[f"{policy.lower()}_lb_config"] = {"slow_start_config": slow_start}
    if tuning.health_check:
        fields["health_checks"] = [_health_check(tuning.health_check, protocol)]
        fields["ignore_health_on_host_removal"] = True
    if tuning.outlier_detection:
        fields["outlier_detection"] = _outlier_detection(tuning.outlier_detection)
    if tuning.health_check or tuning.outlier_detection:
        # Envoy would otherwise send to unhealthy endpoints once they are the majority.
        fields["common_lb_config"] = {"healthy_panic_threshold": {"value": 0}}
    return fields


def circuit_breakers(tuning: Tuning, protocol: Protocol, retry_limit: Fields) -> Fields:
    limits, is_stream = tuning.limits, protocol in (Protocol.TCP, Protocol.UDP)
    # Behind a limit on connections, requests queue, and that queue must stay short.
    queues = is_stream or tuning.mirror or limits.connections or limits.connections_per_endpoint
    thresholds = {
        "max_connections": limit(limits.connections or (_MAX_STREAMS if is_stream else _MAX_REQUESTS)),
        "max_pending_requests": limit(limits.pending_requests or (0 if queues else _MAX_REQUESTS)),
        "max_requests": limit(limits.requests or (0 if is_stream or tuning.mirror else _MAX_REQUESTS)),
        **({"max_retries": limit(limits.retries)} if limits.retries else retry_limit),
    }
    per_endpoint = limit(limits.connections_per_endpoint)
    return {
        "thresholds": [thresholds],
        "per_host_thresholds": [{"max_connections": per_endpoint}] if per_endpoint else [],
    }


def _outlier_detection(outlier_detection: OutlierDetection) -> Fields:
    return {
        "consecutive_5xx": {"value": outlier_detection.errors},
        "interval": duration(outlier_detection.interval),
        "base_ejection_time": duration(outlier_detection.shortest),
        "max_ejection_time": duration(outlier_detection.longest),
        "max_ejection_percent": {"value": outlier_detection.most_percent},
        # By default Envoy also ejects by statistics, and lets back in whatever passes a health check.
        "enforcing_success_rate": {"value": 0},
        "successful_active_health_check_uneject_host": {"value": False},
    }


def _health_check(check: HealthCheck, protocol: Protocol) -> Fields:
    fields: Fields = {
        "interval": duration(check.interval),
        # Envoy checks a cluster that has had no request only once a minute.
        "no_traffic_interval": duration(check.interval),
        "timeout": duration(check.timeout),
        "unhealthy_threshold": {"value": check.unhealthy_after},
        "healthy_threshold": {"value": check.healthy_after},
    }
    if check.grpc_service is not None:
        return {**fields, "grpc_health_check": {"service_name": check.grpc_service, "authority": check.host}}
    if check.path is None:
        return {**fields, "tcp_health_check": {}}
    request = {
        "path": check.path,
        "host": check.host,
        "expected_statuses": [{"start": start, "end": end} for start, end in check.statuses],
        "codec_client_type": "HTTP2" if protocol is Protocol.HTTP2 else "HTTP1",
    }
    return {**fields, "http_health_check": request}
