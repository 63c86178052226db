"""The file's keys as settings for rendering."""

from isoline.api.isoline.log_format import DEFAULT_FIELDS, field_format, line_format
from isoline.api.schema.duration import parse_duration
from isoline.config.edge_keys import (
    LARGEST_WINDOW,
    NEVER,
    ClusterKeys,
    ListenerKeys,
    ProtocolKeys,
    TimeoutKeys,
)
from isoline.config.keys import Config
from isoline.config.traffic_keys import ALPN_NAMES, TrafficKeys
from isoline.render.settings import (
    Http2Windows,
    HttpSettings,
    ListenerSettings,
    LogSettings,
    RenderSettings,
    RouteMetrics,
    Timeouts,
    TlsSettings,
    UpstreamSettings,
)

_FROM_STATUS = {"error": 300, "critical": 500}


def render_settings(config: Config) -> RenderSettings:
    keys, cluster = config.traffic, config.traffic.cluster
    return RenderSettings(
        route_metrics=RouteMetrics(config.route_metrics),
        access_log=keys.accesslog_level != "disabled",
        timeouts=_timeouts(keys.timeouts),
        tls=_tls(keys.tls),
        http=_http(keys),
        listener=_listener(keys),
        upstream=UpstreamSettings(
            tls=_tls(cluster.upstream_tls),
            dns_family=cluster.dns_lookup_family,
            buffer_bytes=cluster.per_connection_buffer_limit_bytes or UpstreamSettings().buffer_bytes,
            windows=_windows(cluster, UpstreamSettings().windows),
            max_requests_per_connection=cluster.max_requests_per_connection,
        ),
        log=_log(keys),
    )


def _timeouts(keys: TimeoutKeys) -> Timeouts:
    def seconds(text: str, default: float) -> float:
        return 0 if text in NEVER else parse_duration(text or "0") or default

    usual = Timeouts()
    return Timeouts(
        request=seconds(keys.request_timeout, usual.request),
        connection_idle=seconds(keys.connection_idle_timeout, usual.connection_idle),
        stream_idle=seconds(keys.stream_idle_timeout, usual.stream_idle),
        connection_lifetime=seconds(keys.max_connection_duration, usual.connection_lifetime),
        delayed_close=seconds(keys.delayed_close_timeout, usual.delayed_close),
        shutdown_grace=seconds(keys.connection_shutdown_grace_period, usual.shutdown_grace),
        connect=seconds(keys.connect_timeout, usual.connect),
    )


def _tls(keys: ProtocolKeys) -> TlsSettings:
    usual = TlsSettings()
    return TlsSettings(
        minimum=keys.minimum_protocol_version or usual.minimum,
        maximum=keys.maximum_protocol_version or usual.maximum,
        ciphers=tuple(dict.fromkeys(map(str.strip, keys.cipher_suites))) or usual.ciphers,
        curves=keys.ecdh_curves,
    )


def _http(keys: TrafficKeys) -> HttpSettings:
    asked = {version.lower() for version in keys.default_http_versions} or ALPN_NAMES.keys()
    usual = HttpSettings()
    return HttpSettings(
        versions=tuple(alpn for version, alpn in ALPN_NAMES.items() if version in asked),
        merge_slashes=not keys.disable_merge_slashes,
        escaped_slashes=keys.escaped_slashes,
        underscores=keys.headers_with_underscores,
        allow_chunked_length=not keys.disable_allow_chunked_length,
        server_header=keys.server_header_transformation,
        compression=None if keys.compression.algorithm == "disabled" else keys.compression.algorithm,
        max_requests_per_connection=keys.listener.max_requests_per_connection,
        max_concurrent_streams=keys.listener.http2_max_concurrent_streams or usual.max_concurrent_streams,
        windows=_windows(keys.listener, usual.windows),
        upgrades=tuple(sorted({*usual.upgrades, *map(str.lower, keys.upgrade_protocols)})),
        max_requests_per_io_cycle=keys.listener.max_requests_per_io_cycle,
    )


def _windows(keys: ListenerKeys | ClusterKeys, usual: Http2Windows) -> Http2Windows:
    stream = keys.http2_stream_window_bytes or usual.stream
    in_proportion = min(stream * usual.connection // usual.stream, LARGEST_WINDOW)
    return Http2Windows(stream=stream, connection=keys.http2_connection_window_bytes or in_proportion)


def _listener(keys: TrafficKeys) -> ListenerSettings:
    listener = keys.listener
    return ListenerSettings(
        balance_exactly=listener.connection_balancer == "exact",
        buffer_bytes=listener.per_connection_buffer_limit_bytes or ListenerSettings().buffer_bytes,
        max_connections=listener.max_connections_per_listener,
        max_accepts_per_event=listener.max_connections_to_accept_per_socket_event,
        type_of_service=listener.socket_options.tos,
        traffic_class=listener.socket_options.traffic_class,
        ja3=keys.tls.fingerprint.ja3,
        ja4=keys.tls.fingerprint.ja4,
    )


def _log(keys: TrafficKeys) -> LogSettings:
    from_status = _FROM_STATUS.get(keys.accesslog_level, 0)
    if keys.accesslog_format == "json":
        fields = tuple(map(field_format, keys.json_fields or DEFAULT_FIELDS))
        return LogSettings(fields=fields, from_status=from_status)
    text = keys.accesslog_format_string
    return LogSettings(text=line_format(text) if text else None, from_status=from_status)
