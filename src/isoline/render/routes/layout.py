"""How a request finds its route table.

Envoy rebuilds a whole table for any change in it, so a port's exact hosts are spread over
many tables, and its wildcards have one more. Before routing, the listener writes its name and the
request's authority to an internal header, and that header selects a scope: one for each exact host, and
one for the wildcards.
"""

import functools
import zlib

from envoy.config.route.v3.route_components_pb2 import FilterConfig
from envoy.config.route.v3.route_pb2 import RouteConfiguration
from envoy.config.route.v3.scoped_route_pb2 import ScopedRouteConfiguration

from isoline.model.gateways import HostKey
from isoline.model.matching.hostnames import ANY_HOST, is_wildcard
from isoline.model.routes import CHAIN_HEADER, SERVER_NAME_HEADER
from isoline.render.filters import filter_list
from isoline.render.filters.composite import MARKS_HEADER
from isoline.render.listeners.server_header import server_headers
from isoline.render.names import copy_name, host_name, listener_name
from isoline.render.output import Kind, Resource, RouteTable, resource
from isoline.render.protos import pack, scoped_routes, serialize
from isoline.render.settings import RenderSettings
from isoline.render.state.credentials import CLIENTS_HEADER

SCOPE_HEADER = "x-isoline-scope"
REDIRECT_HEADER = "x-isoline-redirect"
_INTERNAL_HEADERS = (
    SCOPE_HEADER,
    CHAIN_HEADER,
    SERVER_NAME_HEADER,
    MARKS_HEADER,
    REDIRECT_HEADER,
    CLIENTS_HEADER,
)
_TABLES_PER_PORT = 1024

FALL_THROUGH = "isoline.fall_through"
"""The filter that gives a request without a route the wildcards' scope. See fall_through.py."""
_FILTERS_OFF = dict.fromkeys((FALL_THROUGH, *filter_list.LISTS), pack(FilterConfig(disabled=True)))

# Cutting at the colon drops the port from the key and leaves Host as it came.
SCOPED_ROUTES = scoped_routes(SCOPE_HEADER, ":", 0)


def table_of(key: HostKey, settings: RenderSettings) -> RouteTable:
    listener, server_header = listener_name(key.port), settings.http.server_header
    bucket = (
        "wildcards" if is_wildcard(key.hostname) else zlib.crc32(key.hostname.encode()) % _TABLES_PER_PORT
    )
    return route_table(f"{listener}/{bucket}", listener, server_header)


def scope_of(key: HostKey, table: RouteTable) -> Resource | None:
    """Every port has the host `*`, whose scope serves all wildcards."""
    if is_wildcard(key.hostname) and key.hostname != ANY_HOST:
        return None
    return scope(host_name(key), table)


def place_of_copy(key: HostKey, settings: RenderSettings) -> tuple[RouteTable, Resource]:
    """The table and the scope of a wildcard's shared copy. No Host header can select that scope."""
    name = copy_name(key)
    table = route_table(name, listener_name(key.port), settings.http.server_header)
    return table, scope(name, table)


def scope(name: str, table: RouteTable) -> Resource:
    message = ScopedRouteConfiguration(
        name=name, route_configuration_name=table.name, key={"fragments": [{"string_key": name}]}
    )
    return resource(Kind.SCOPE, name, serialize(message))


@functools.lru_cache(maxsize=4096)
def route_table(name: str, listener: str, server_header: str) -> RouteTable:
    head = RouteConfiguration(
        name=name,
        ignore_port_in_host_matching=True,
        request_headers_to_remove=_INTERNAL_HEADERS,
        response_headers_to_add=server_headers(server_header),
        most_specific_header_mutations_wins=True,  # So that a route can set its own `server`.
        typed_per_filter_config=_FILTERS_OFF,
    )
    return RouteTable(name, listener, serialize(head))
