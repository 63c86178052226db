"""The configuration that Envoy starts with: its identity, and how to reach the xDS server."""

from typing import Any, NamedTuple

from isoline.identity import Ref
from isoline.render.names import SCOPE_ANCHOR

Json = dict[str, Any]

ADMIN_SOCKET = "/var/run/isoline/admin/envoy.sock"
CREDENTIALS_FOLDER = "/var/run/isoline/credentials"
TOKEN_FILE = "token"
RUNTIME_LAYER = "limits"
VERIFIER_CLUSTER = "isoline-verifier"
GATEWAY_METADATA_PREFIX = "isoline-gateway"
GATEWAY_METADATA = f"{GATEWAY_METADATA_PREFIX}-2"
"""Names the Gateway in a stream's headers, so that a server can refuse it before reading anything.

Raise the number when a running Envoy cannot change from the last release's configuration to this one's
without failing requests. Envoys of the other release then keep their routing until they are replaced.
"""

_TOKEN_SECRET = "xds-token"
_AUTHORITY_SECRET = "xds-authority"
_XDS_CLUSTER = "isoline-xds"
_MAX_REGEX_PROGRAM_SIZE = 1 << 20
_SMALLEST_RESET_STREAM_BITS = 16
"""A stalled stream holds at least its window, which is 64 KiB by default."""
_SCALED_TIMERS = (
    "HTTP_DOWNSTREAM_STREAM_IDLE",
    "HTTP_DOWNSTREAM_STREAM_FLUSH",
    "HTTP_DOWNSTREAM_CONNECTION_IDLE",
)
_SHORTEST_IDLE = "2s"
_EXCLUDED_STATS = (
    r"cluster\.[^.]+\.(assignment_|circuit_breakers\.high\.|lb_(local|recalculate|subsets|zone)_"
    r"|max_host_weight|membership_(degraded|excluded)|update_(duration|time)|version).*"
    r"|cluster\.[^.]+\.ext_authz\.(local_limit|credentials)\..*"
    r"|cluster\.isoline-(limits|key-sets|credentials)\.(upstream|membership)_.*"
)
"""Envoy would hold these statistics for every backend or bucket.

They concern features that are never on, its xDS client, or its requests to internal listeners.
"""
_EXCLUDED_PREFIXES = "filter_chain.", "filter_chain_manager.", "sds.", f"http.{SCOPE_ANCHOR}."
"""Of TLS hosts and route tables. Not a regex, since Envoy remembers each name that a regex has excluded."""


class RemoteServer(NamedTuple):
    """An xDS server on the network. Envoy checks its certificate and authenticates with a token."""

    host: str
    port: int
    certificate_name: str
    credentials_folder: str = CREDENTIALS_FOLDER
    """Holds `TOKEN_FILE` and the files of `credential_files`."""


class Limits(NamedTuple):
    """The load at which Envoy turns new work away."""

    max_connections: int = 1_000_000
    max_heap_bytes: int | str | None = None
    """A string is a variable for the kubelet to fill in."""
    heap_share: float = 1
    """How much of `max_heap_bytes` counts, for a variable that cannot be multiplied here."""


_NO_LIMITS = Limits()


def bootstrap(
    gateway: Ref, server: str | RemoteServer, admin_socket: str, limits: Limits = _NO_LIMITS
) -> Json:
    """Build the bootstrap of a Gateway's Envoy. A `server` that is a string is a Unix socket's path."""
    # With no time-out, Envoy serves nothing rather than a part of its configuration.
    from_ads = {"ads": {}, "resource_api_version": "V3", "initial_fetch_timeout": "0s"}
    name = f"{gateway.namespace}/{gateway.name}"
    cluster = _local_cluster(server) if isinstance(server, str) else _remote_cluster(server)
    excluded = [
        {"safe_regex": {"regex": _EXCLUDED_STATS}},
        *({"prefix": each} for each in _EXCLUDED_PREFIXES),
    ]
    return {
        "node": {"id": gateway.name, "cluster": name},
        "admin": {"address": {"pipe": {"path": admin_socket, "mode": 0o600}}},
        "dynamic_resources": {"ads_config": _ads(name), "cds_config": from_ads, "lds_config": dict(from_ads)},
        "static_resources": {"clusters": [cluster, _verifier_cluster(admin_socket)]},
        "bootstrap_extensions": [named("internal", "bootstrap.internal_listener.v3.InternalListener")],
        "cluster_manager": {"enable_deferred_cluster_creation": True},
        "deferred_stat_options": {"enable_deferred_creation_stats": True},
        "stats_flush_on_admin": True,
        "stats_config": {"stats_matcher": {"exclusion_list": {"patterns": excluded}}},
        "layered_runtime": {
            "layers": [
                {"name": "isoline", "static_layer": _runtime()},
                {"name": RUNTIME_LAYER, "rtds_layer": {"name": RUNTIME_LAYER, "rtds_config": dict(from_ads)}},
            ]
        },
        "overload_manager": _overload_manager(limits),
    }


def credential_files(authorities_pem: str, folder: str = CREDENTIALS_FOLDER) -> dict[str, Json]:
    """SDS files, by name, through which Envoy reloads its token and CA certificates."""
    secrets = {
        _AUTHORITY_SECRET: {"validation_context": {"trusted_ca": {"inline_string": authorities_pem}}},
        _TOKEN_SECRET: {"generic_secret": {"secret": {"filename": f"{folder}/{TOKEN_FILE}"}}},
    }
    return {
        f"{name}.json": {"resources": [typed("transport_sockets.tls.v3.Secret", name=name, **secret)]}
        for name, secret in secrets.items()
    }


def typed(extension: str, /, **fields: Any) -> Json:
    """An `Any` that holds a message from under `envoy.extensions`."""
    return {"@type": f"type.googleapis.com/envoy.extensions.{extension}", **fields}


def named(name: str, extension: str, /, **fields: Any) -> Json:
    """An entry in a list of filters or other extensions."""
    return {"name": name, "typed_config": typed(extension, **fields)}


def static_cluster(name: str, address: Json) -> Json:
    endpoints = [{"lb_endpoints": [{"endpoint": {"address": address}}]}]
    assignment = {"cluster_name": name, "endpoints": endpoints}
    return {"name": name, "connect_timeout": "5s", "load_assignment": assignment}


def _ads(gateway: str) -> Json:
    back_off = {"base_interval": "0.1s", "max_interval": "1s"}
    service = {
        "envoy_grpc": {"cluster_name": _XDS_CLUSTER, "retry_policy": {"retry_back_off": back_off}},
        "initial_metadata": [{"key": GATEWAY_METADATA, "value": gateway}],
    }
    return {
        "api_type": "DELTA_GRPC",
        "transport_api_version": "V3",
        "set_node_on_first_message_only": True,
        "grpc_services": [service],
    }


def _local_cluster(socket_path: str) -> Json:
    return static_cluster(_XDS_CLUSTER, {"pipe": {"path": socket_path}}) | _http2()


def _verifier_cluster(admin_socket: str) -> Json:
    """Leads to provision/verifier_socket.py. The limits keep that program within its container's memory."""
    address = {"pipe": {"path": f"{admin_socket.rpartition('/')[0]}/verify.sock"}}
    limits = {"max_connections": 2048, "max_pending_requests": 2048, "max_retries": 2048}
    return static_cluster(VERIFIER_CLUSTER, address) | {"circuit_breakers": {"thresholds": [limits]}}


def _remote_cluster(server: RemoteServer) -> Json:
    address = {"socket_address": {"address": server.host, "port_value": server.port}}
    dns = named(
        "envoy.cluster.dns",
        "clusters.dns.v3.DnsCluster",
        dns_lookup_family="V4_PREFERRED",
        dns_refresh_rate="30s",
        dns_failure_refresh_rate={"base_interval": "0.5s", "max_interval": "5s"},
    )
    filters = [_token_filter(server), named("codec", "filters.http.upstream_codec.v3.UpstreamCodec")]
    cluster = static_cluster(_XDS_CLUSTER, address) | {"cluster_type": dns}
    return cluster | _http2(http_filters=filters) | {"transport_socket": _tls(server)}


def _http2(**options: Any) -> Json:
    keepalive = {"connection_keepalive": {"interval": "30s", "timeout": "20s"}}
    message = "upstreams.http.v3.HttpProtocolOptions"
    protocol = typed(message, explicit_http_config={"http2_protocol_options": keepalive}, **options)
    return {"typed_extension_protocol_options": {f"envoy.extensions.{message}": protocol}}


def _token_filter(server: RemoteServer) -> Json:
    token = named(
        "token",
        "http.injected_credentials.generic.v3.Generic",
        credential=_secret_from_file(_TOKEN_SECRET, server),
        header_value_prefix="Bearer ",
    )
    injector = "filters.http.credential_injector.v3.CredentialInjector"
    return named("token", injector, overwrite=True, credential=token)


def _tls(server: RemoteServer) -> Json:
    name = {"san_type": "DNS", "matcher": {"exact": server.certificate_name}}
    context = {
        "alpn_protocols": ["h2"],
        "tls_params": {"tls_minimum_protocol_version": "TLSv1_3", "tls_maximum_protocol_version": "TLSv1_3"},
        "combined_validation_context": {
            "default_validation_context": {"match_typed_subject_alt_names": [name]},
            "validation_context_sds_secret_config": _secret_from_file(_AUTHORITY_SECRET, server),
        },
    }
    return named("tls", "transport_sockets.tls.v3.UpstreamTlsContext", common_tls_context=context)


def _secret_from_file(name: str, server: RemoteServer) -> Json:
    # The kubelet updates a volume by moving a link in its folder, so the file itself never changes.
    folder = server.credentials_folder
    source = {"path": f"{folder}/{name}.json", "watched_directory": {"path": folder}}
    return {"name": name, "sds_config": {"resource_api_version": "V3", "path_config_source": source}}


def _runtime() -> Json:
    return {
        "re2.max_program_size.error_level": _MAX_REGEX_PROGRAM_SIZE,
        "re2.max_program_size.warn_level": _MAX_REGEX_PROGRAM_SIZE,
    }


def _overload_manager(limits: Limits) -> Json:
    connections = named(
        "envoy.resource_monitors.global_downstream_max_connections",
        "resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig",
        max_active_downstream_connections=limits.max_connections,
    )
    if limits.max_heap_bytes is None:
        return {"resource_monitors": [connections]}
    monitor = "envoy.resource_monitors.fixed_heap"
    heap = named(
        monitor, "resource_monitors.fixed_heap.v3.FixedHeapConfig", max_heap_size_bytes=limits.max_heap_bytes
    )
    shares = 0.85, 0.9, 0.96, 0.98
    tight, high, higher, full = (round(share * limits.heap_share, 3) for share in shares)
    triggers = {
        "shrink_heap": {"threshold": {"value": high}},
        # The largest streams go first, before everyone is refused. Envoy tracks only HTTP/2 clients' streams.
        "reset_high_memory_stream": {"scaled": {"scaling_threshold": high, "saturation_threshold": higher}},
        "stop_accepting_requests": {"threshold": {"value": full}},
        # So do the requests that have been silent for longest, whatever their protocol.
        "reduce_timeouts": {"scaled": {"scaling_threshold": tight, "saturation_threshold": higher}},
    }
    timers = {
        "@type": "type.googleapis.com/envoy.config.overload.v3.ScaleTimersOverloadActionConfig",
        "timer_scale_factors": [{"timer": each, "min_timeout": _SHORTEST_IDLE} for each in _SCALED_TIMERS],
    }
    return {
        "refresh_interval": "0.25s",
        "resource_monitors": [connections, heap],
        "buffer_factory_config": {"minimum_account_to_track_power_of_two": _SMALLEST_RESET_STREAM_BITS},
        "actions": [
            {"name": f"envoy.overload_actions.{action}", "triggers": [{"name": monitor, **trigger}]}
            | ({"typed_config": timers} if action == "reduce_timeouts" else {})
            for action, trigger in triggers.items()
        ],
    }
