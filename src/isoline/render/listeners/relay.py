"""Passes a script's call on to a cluster, unless DNS has led to the proxy's own pod or node.

Envoy tests the chosen address only for a request that came over a connection, which a script's does not.
"""

from collections.abc import Iterable

from envoy.extensions.filters.http.rbac.v3.rbac_pb2 import RBAC
from envoy.extensions.filters.http.router.v3.router_pb2 import Router
from envoy.extensions.filters.http.upstream_codec.v3.upstream_codec_pb2 import UpstreamCodec
from envoy.extensions.rbac.matchers.upstream_ip_port.v3.upstream_ip_port_matcher_pb2 import (
    UpstreamIpPortMatcher,
)

from isoline.model.vouched_headers import INTERNAL_PREFIX
from isoline.render.listeners.internal_listeners import RELAY, instead_of, internal_listener
from isoline.render.output import Kind, Resource
from isoline.render.protos import Fields, duration, extension

CLUSTER_HEADER = f"{INTERNAL_PREFIX}cluster"

_LOCAL_NETWORKS = (
    *("127.0.0.0/8", "169.254.0.0/16", "0.0.0.0/8", "::/127", "fe80::/10", "::ffff:0:0/96"),
    *("fd00:ec2::254/128", "fd20:ce::254/128", "100.100.100.200/32"),  # Metadata servers elsewhere.
)
_ROUTE = {
    "match": {"prefix": "/"},
    "route": {
        "cluster_header": CLUSTER_HEADER,
        "timeout": duration(0),
        "retry_policy": {"retry_on": "reset"},
    },
    "request_headers_to_remove": [CLUSTER_HEADER],
}


def _leads_to(network: str) -> Fields:
    address, length = network.split("/")
    cidr = {"address_prefix": address, "prefix_len": {"value": int(length)}}
    return {"matcher": extension("address", UpstreamIpPortMatcher(upstream_ip=cidr))}


def listener(refused: Iterable[str] = _LOCAL_NETWORKS) -> dict[Kind, Resource]:
    local = {"permissions": list(map(_leads_to, refused)), "principals": [{"any": True}]}
    filters = [
        extension(
            "envoy.filters.http.upstream_rbac", RBAC(rules={"action": "DENY", "policies": {"local": local}})
        ),
        extension("envoy.filters.http.upstream_codec", UpstreamCodec()),
    ]
    return internal_listener(
        RELAY,
        router=Router(upstream_http_filters=filters, suppress_envoy_headers=True),
        route_config={"virtual_hosts": [{"name": RELAY, "domains": ["*"], "routes": [_ROUTE]}]},
        local_reply_config={"mappers": [instead_of(403, 500)]},
    )
