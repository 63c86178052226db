"""How a request finds its route table.

Envoy rebuilds a whole table for any change in it, so a port's exact hosts are spread over
many tables, and its wildcards have one more. Before routing, the listener writes its name and the
request's authority to an internal header, and that header selects a scope: one for each exact host, and
one for the wildcards. Scopes have no default and are case-sensitive, so when no route matches, a constant
script tries the header in lower case and then selects the wildcards.
"""

import functools
import zlib

from envoy.config.route.v3.route_pb2 import RouteConfiguration
from envoy.config.route.v3.scoped_route_pb2 import ScopedRouteConfiguration
from envoy.extensions.filters.http.lua.v3.lua_pb2 import Lua

from isoline.model.gateways import HostKey
from isoline.model.matching.hostnames import ANY_HOST, is_wildcard
from isoline.model.routes import CHAIN_HEADER, SERVER_NAME_HEADER
from isoline.render.filters.chain import DISABLED, TABLE_DEFAULTS
from isoline.render.filters.composite import MARKS_HEADER
from isoline.render.filters.lua import shared_vm
from isoline.render.listeners.server_header import server_headers
from isoline.render.names import host_name, listener_name
from isoline.render.output import Kind, Resource, RouteTable, resource
from isoline.render.protos import extension, scoped_routes, serialize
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
_TABLES_PER_PORT = 256

_FALL_THROUGH_SCRIPT = f"""\
function envoy_on_request(handle)
  local headers = handle:headers()
  local scope = headers:get("{SCOPE_HEADER}")
  local lower = scope:lower()
  if lower ~= scope then
    headers:replace("{SCOPE_HEADER}", lower)
    handle:clearRouteCache()
    handle:metadata() -- Makes Envoy look the route up.
    if handle:streamInfo():routeName() ~= "" then
      return
    end
  end
  headers:replace("{SCOPE_HEADER}", scope:match("^[^/]*/") .. "{ANY_HOST}")
  handle:clearRouteCache()
end
"""
FALL_THROUGH = extension(
    "isoline.fall_through", shared_vm(Lua(default_source_code={"inline_string": _FALL_THROUGH_SCRIPT}))
)

# Cutting at the colon drops the port from the key and leaves Host as it came.
SCOPED_ROUTES = scoped_routes(SCOPE_HEADER, ":", 0)


def table_of(key: HostKey, settings: RenderSettings) -> RouteTable:
    listener, server_header = listener_name(key.port), settings.http.server_header
    bucket = (
        "wildcards" if is_wildcard(key.hostname) else zlib.crc32(key.hostname.encode()) % _TABLES_PER_PORT
    )
    return _table(f"{listener}/{bucket}", listener, server_header)


def scope_of(key: HostKey, table: RouteTable) -> Resource | None:
    """Every port has the host `*`, whose scope serves all wildcards."""
    if is_wildcard(key.hostname) and key.hostname != ANY_HOST:
        return None
    name = host_name(key)
    scope = ScopedRouteConfiguration(
        name=name, route_configuration_name=table.name, key={"fragments": [{"string_key": name}]}
    )
    return resource(Kind.SCOPE, name, serialize(scope))


@functools.lru_cache(maxsize=4096)
def _table(name: str, listener: str, server_header: str) -> RouteTable:
    head = RouteConfiguration(
        name=name,
        ignore_port_in_host_matching=True,
        request_headers_to_remove=_INTERNAL_HEADERS,
        response_headers_to_add=server_headers(server_header),
        most_specific_header_mutations_wins=True,  # So that a route can set its own `server`.
        typed_per_filter_config=TABLE_DEFAULTS | {FALL_THROUGH["name"]: DISABLED},
    )
    return RouteTable(name, listener, serialize(head))
