"""The listeners for probes and scrapes, which a pod's Envoy has in its bootstrap."""

from urllib.parse import quote

from isoline.model.gateways import METRICS_PORT, READINESS_PORT
from isoline.render.bootstrap.bootstrap import Json, named, static_cluster

READINESS_PATH = "/ready"
METRICS_PATH = "/stats/prometheus"

_ADMIN_CLUSTER = "isoline-admin"
# The statistics that a scrape gets. All of them would be some 250 series for each backend.
_OF_THE_PROXY = (
    "cluster_manager",
    "control_plane",
    r"http\.tcp-\d+",
    r"listener\.(tcp|udp)-\d+",
    "listener_manager",
    r"local\.http_local_rate_limit",
    "overload",
    "server",
    "ssl",
    "tcp",
    "udp",
    "vhost",
)
_OF_EACH_BACKEND = (
    "membership_(healthy|total)",
    "upstream_cx_(active|connect_fail|none_healthy|overflow|total)",
    r"upstream_rq_(\dxx|active|pending_overflow|retry|time|timeout|total)",
    r"(ext_authz|ratelimit)\.\w+",
    r"health_check\.failure",
    r"outlier_detection\.ejections_active",
    r"ssl\.(connection_error|fail_verify_error|fail_verify_san)",
)
_KEPT = rf"^({'|'.join(_OF_THE_PROXY)})\.|^cluster\.[^.]+\.({'|'.join(_OF_EACH_BACKEND)})$"

USUAL_QUERY = f"?filter={quote(_KEPT, safe='')}"
FULL_QUERY = "?usedonly"


def with_monitoring(
    config: Json, address: str, readiness_port: int = READINESS_PORT, metrics_port: int = METRICS_PORT
) -> Json:
    """Adds the two listeners. Like all listeners, they open only once Envoy has its whole configuration."""
    # A worker answers the probe, so neither a busy main thread nor overload takes a pod out of service.
    probe = _only_get(READINESS_PATH)
    check = named(
        "readiness", "filters.http.health_check.v3.HealthCheck", pass_through_mode=False, headers=probe
    )
    readiness = _listener("isoline-readiness", address, readiness_port, [check], [])
    readiness |= {"ignore_global_conn_limit": True, "bypass_overload_manager": True}
    scrapes = [
        {
            "match": {"prefix": METRICS_PATH, "headers": _only_get(METRICS_PATH + asked)},
            "route": {"cluster": _ADMIN_CLUSTER, "timeout": "60s", "prefix_rewrite": METRICS_PATH + added},
        }
        for asked, added in (("", USUAL_QUERY), (FULL_QUERY, ""))
    ]
    metrics = _listener("isoline-metrics", address, metrics_port, [], scrapes)
    metrics["bypass_overload_manager"] = True
    admin = static_cluster(_ADMIN_CLUSTER, {"pipe": {"path": config["admin"]["address"]["pipe"]["path"]}})
    clusters = [*config["static_resources"]["clusters"], admin]
    resources = {"clusters": clusters, "listeners": [readiness, metrics]}
    return with_gateway_label(config) | {"static_resources": resources}


def with_gateway_label(config: Json) -> Json:
    """So that queries can tell these Envoys from others, however Prometheus labels its targets."""
    label = {"tag_name": "isoline_gateway", "fixed_value": config["node"]["cluster"]}
    return config | {"stats_config": config["stats_config"] | {"stats_tags": [label]}}


def _only_get(path: str) -> list[Json]:
    """`:path` includes the query, so no other parameter reaches the admin interface either."""
    wanted = {":method": "GET", ":path": path}
    return [{"name": name, "string_match": {"exact": value}} for name, value in wanted.items()]


def _listener(name: str, address: str, port: int, filters: list[Json], routes: list[Json]) -> Json:
    http = named(
        "http",
        "filters.network.http_connection_manager.v3.HttpConnectionManager",
        stat_prefix=name,
        http_filters=[*filters, named("router", "filters.http.router.v3.Router")],
        route_config={"virtual_hosts": [{"name": name, "domains": ["*"], "routes": routes}]},
        request_headers_timeout="10s",
        common_http_protocol_options={"idle_timeout": "120s"},
    )
    return {
        "name": name,
        "stat_prefix": name,
        "address": {"socket_address": {"address": address, "port_value": port}},
        "filter_chains": [{"filters": [http]}],
    }
