"""A cluster's load balancing, health checks, outlier detection and circuit breakers."""

from isoline.model.upstreams import Balancing, HealthCheck, OutlierDetection, Protocol, Tuning
from isoline.render.protos import Fields, duration, limit

_POLICIES = {
    Balancing.ROUND_ROBIN: "ROUND_ROBIN",
    Balancing.LEAST_REQUEST: "LEAST_REQUEST",
    Balancing.RANDOM: "RANDOM",
    Balancing.HASH: "RING_HASH",
}
# A UDP flow holds a connection for a minute, so Envoy's default of 1024 allows 17 DNS queries a second.
_MOST_STREAMS = 16_384
# A WebSocket or an event stream is a request for as long as it is open, so Envoy's 1024 is soon used up.
_MOST_REQUESTS = 1_000_000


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
        "max_connections": limit(limits.connections or (_MOST_STREAMS if is_stream else _MOST_REQUESTS)),
        "max_pending_requests": limit(limits.pending_requests or (0 if queues else _MOST_REQUESTS)),
        "max_requests": limit(limits.requests or (0 if is_stream or tuning.mirror else _MOST_REQUESTS)),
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
