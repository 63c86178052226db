"""Listeners inside Envoy, for state that must outlive a route table.

They have no socket. Only a filter that names one's cluster can reach it.
"""

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.endpoint.v3.endpoint_pb2 import ClusterLoadAssignment
from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.extensions.filters.http.router.v3.router_pb2 import Router
from envoy.extensions.filters.network.http_connection_manager.v3.http_connection_manager_pb2 import (
    HttpConnectionManager,
)
from envoy.extensions.upstreams.http.v3.http_protocol_options_pb2 import HttpProtocolOptions

from isoline.render.output import Kind, Resource, resource
from isoline.render.protos import ADS, Fields, duration, extension, pack, serialize

LIMITS, KEY_SETS = "isoline-limits", "isoline-key-sets"
INTERNAL = (LIMITS, KEY_SETS)
"""Each names a listener and the cluster that leads to it."""

# All teams share these clusters, so one's load must not get another's requests refused.
_UNLIMITED = {name: {"value": 2**31} for name in ("max_connections", "max_pending_requests", "max_requests")}


def internal_listener(name: str, http_filter: Fields, **routing: object) -> dict[Kind, Resource]:
    manager = HttpConnectionManager(
        stat_prefix=name,
        codec_type="HTTP2",
        generate_request_id={"value": False},
        common_http_protocol_options={"idle_timeout": duration(0)},
        http_filters=[http_filter, extension("envoy.filters.http.router", Router())],
        **routing,
    )
    listener = Listener(
        name=name,
        stat_prefix=name,
        internal_listener={},
        drain_type="MODIFY_ONLY",  # It is needed until the last client has gone.
        filter_chains=[{"filters": [extension("envoy.filters.network.http_connection_manager", manager)]}],
    )
    options = HttpProtocolOptions(explicit_http_config={"http2_protocol_options": {}})
    # Not a static cluster, whose acknowledgement would wait for every other that is warming.
    cluster = Cluster(
        name=name,
        type="EDS",
        eds_cluster_config={"eds_config": ADS},
        circuit_breakers={"thresholds": [_UNLIMITED]},
        typed_extension_protocol_options={HttpProtocolOptions.DESCRIPTOR.full_name: pack(options)},
    )
    endpoint = {"address": {"envoy_internal_address": {"server_listener_name": name}}}
    endpoints = ClusterLoadAssignment(
        cluster_name=name, endpoints=[{"lb_endpoints": [{"endpoint": endpoint}]}]
    )
    messages = {Kind.LISTENER: listener, Kind.CLUSTER: cluster, Kind.ENDPOINTS: endpoints}
    return {kind: resource(kind, name, serialize(message)) for kind, message in messages.items()}
