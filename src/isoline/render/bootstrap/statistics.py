"""Which of Envoy's statistics a scrape gets. All of them would be some 250 series for each backend."""

from urllib.parse import quote

_OF_THE_PROXY = (
    "cluster_manager",
    "control_plane",
    r"http\.tcp-\d+",
    r"listener\.(tcp|udp)-\d+",
    "listener_manager",
    r"local\.http_local_rate_limit",
    "overload",
    "server",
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

NEVER_KEPT = (
    r"cluster\.[^.]+\.(assignment_|circuit_breakers\.high\.|lb_(local|recalculate|subsets|zone)_"
    r"|max_host_weight|membership_(degraded|excluded)|update_(duration|time)|version).*"
    r"|cluster\.[^.]+\.ext_authz\.local_limit\..*|http\..*\.rds\.bucket-.*"
    r"|cluster\.isoline-(limits|key-sets)\.(upstream|membership)_.*"
)
"""Envoy would hold these for every backend or bucket.

They tell of features that are never on, of its xDS client, or of requests that it makes to itself.
"""

USUAL_QUERY = f"?filter={quote(_KEPT, safe='')}"
FULL_QUERY = "?usedonly"
