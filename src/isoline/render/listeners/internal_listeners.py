"""Listeners inside Envoy, for state that must outlive a route table.

They have no socket. Only a filter that names one's cluster can reach it.
"""

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.endpoint.v3.endpoint_pb2 import ClusterLoadAssignment
from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.config.route.v3.route_components_pb2 import VirtualHost
from envoy.config.route.v3.route_pb2 import RouteConfiguration
from envoy.config.route.v3.scoped_route_pb2 import ScopedRouteConfiguration
from envoy.extensions.filters.http.ext_authz.v3.ext_authz_pb2 import ExtAuthz, HttpService
from envoy.extensions.filters.http.router.v3.router_pb2 import Router
from envoy.extensions.filters.network.http_connection_manager.v3.http_connection_manager_pb2 import (
    HttpConnectionManager,
)
from envoy.extensions.upstreams.http.v3.http_protocol_options_pb2 import HttpProtocolOptions
from google.protobuf.wrappers_pb2 import BoolValue

from isoline.model.matching.matches import MAX_HEADERS
from isoline.render.output import Kind, Part, Resource, RouteTable, embed, resource
from isoline.render.protos import ADS, Fields, duration, encode_routes, extension, limit, pack, serialize

LIMITS, KEY_SETS, CREDENTIALS = "isoline-limits", "isoline-key-sets", "isoline-credentials"
PAGES, LOGINS, RELAY = "isoline-pages", "isoline-logins", "isoline-relay"
INTERNAL = (LIMITS, KEY_SETS, CREDENTIALS, PAGES, LOGINS, RELAY)
"""Each names a listener and the cluster that leads to it."""
CREDENTIALS_PREFIX, PAGE_PREFIX, LOGINS_PREFIX = "credentials-", "page-", "login-"
"""Each starts the names of the route tables of its listener."""

_PATH_OVERRIDE, _EMIT_CLIENT_SPAN = 10, 33
"""The numbers of fields of HttpService and ExtAuthz that our protobuf package lacks."""

# All teams share these clusters, so one's load must not get another's requests refused.
_UNLIMITED = {name: {"value": 2**31} for name in ("max_connections", "max_pending_requests", "max_requests")}


def listener_of(table: str) -> str:
    """The internal listener that a table of this name is behind."""
    if table.startswith(PAGE_PREFIX):
        return PAGES
    if table.startswith(LOGINS_PREFIX):
        return LOGINS
    return CREDENTIALS if table.startswith(CREDENTIALS_PREFIX) else LIMITS


def state_part(name: str, host: VirtualHost, routes: list[Fields], **settings: object) -> Part:
    """A route table of its own, which a path that starts with `/NAME` selects.

    The name has no slash, so no host's scope has it.
    """
    table = RouteTable(name, listener_of(name), serialize(RouteConfiguration(name=name, **settings)))
    scope = ScopedRouteConfiguration(
        name=name, route_configuration_name=name, key={"fragments": [{"string_key": name}]}
    )
    scope_resource = resource(Kind.SCOPE, name, serialize(scope))
    return Part(table, name, serialize(host), encode_routes(*routes), (), scope_resource)


def internal_call(
    listener: str, path: str, seconds: int, on_error: int, service: Fields, settings: Fields
) -> Fields:
    """An ext_authz filter that asks the listener. `service` and `settings` are further fields.

    Envoy reads it for every route under a Gateway's policy, and a TypedStruct would be slow to read.
    """
    uri = {"uri": f"http://{listener}", "cluster": listener, "timeout": duration(seconds)}
    http_service = HttpService(server_uri=uri, **service)
    http_service.MergeFromString(embed(_PATH_OVERRIDE, path.encode()))
    call = ExtAuthz(http_service=http_service, status_on_error={"code": on_error}, **settings)
    call.MergeFromString(embed(_EMIT_CLIENT_SPAN, serialize(BoolValue(value=False))))
    return extension("envoy.filters.http.ext_authz", call)


def exact_names(*names: str) -> Fields:
    """A list of headers, for such a filter."""
    return {"patterns": [{"exact": name} for name in sorted(set(names))]}


def instead_of(status: int, answer: int) -> Fields:
    """Changes the status of Envoy's own replies."""
    wanted = {"op": "EQ", "value": {"default_value": status, "runtime_key": "isoline.unset"}}
    return {"filter": {"status_code_filter": {"comparison": wanted}}, "status_code": {"value": answer}}


def internal_listener(
    name: str, *http_filters: Fields, router: Router | None = None, **routing: object
) -> dict[Kind, Resource]:
    manager = HttpConnectionManager(
        stat_prefix=name,
        codec_type="HTTP2",
        generate_request_id={"value": False},
        # Calls carry clients' headers, and share a connection that no client's request may break.
        max_request_headers_kb=limit(1024),
        common_http_protocol_options={
            "idle_timeout": duration(0),
            "max_headers_count": limit(2 * MAX_HEADERS),
        },
        stream_error_on_invalid_http_message={"value": True},
        http_filters=[*http_filters, extension("envoy.filters.http.router", router or Router())],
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
