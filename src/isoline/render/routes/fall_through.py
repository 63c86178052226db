"""How a request that finds no route goes on to a broader host.

Scopes have no default. So a request without a route is given the wildcards' scope, by the one native filter
that both sets a header and routes again. Two rarer steps need a script, which a route asks for:

- Scopes are case-sensitive, so a Host with a capital letter is looked up again in lower case.
- A wildcard holds a copy of the broader wildcards' rules. Where those are many, one copy in a table of its
  own serves all the narrower wildcards.
"""

from envoy.extensions.filters.http.ip_tagging.v3.ip_tagging_pb2 import IPTagging
from envoy.extensions.filters.http.lua.v3.lua_pb2 import Lua, LuaPerRoute

from isoline.model.matching.hostnames import ANY_HOST
from isoline.model.matching.matches import ValueKind, ValueMatch
from isoline.model.routes import AUTHORITY, MALFORMED_HOST, REFUSALS
from isoline.model.rules import RouteKind
from isoline.render.filters.filter_list import ALL, OF_WILDCARDS, with_filters_on
from isoline.render.filters.lua import shared_vm
from isoline.render.protos import Fields, direct_response, encode_routes, extension, pack
from isoline.render.routes.layout import FALL_THROUGH, SCOPE_HEADER
from isoline.render.routes.matches import EVERYTHING, header_match, with_header

_AS_SENT = ":as_sent"
"""Ends the scope header while the Host may yet be looked up in lower case. A scope's key stops at the colon.

A request that comes to the wildcards in another way, such as an internal redirect, does not get the script.
"""
_LOWER_CASE, _BROADER = "isoline.lower_case", "isoline.broader"

_LOWER_CASE_SCRIPT = f"""\
function envoy_on_request(handle)
  local headers = handle:headers()
  local wildcards = headers:get("{SCOPE_HEADER}"):match("^[^:]*")
  headers:replace("{SCOPE_HEADER}", wildcards:match("^[^/]*/") .. headers:get(":authority"):lower())
  handle:clearRouteCache()
  handle:metadata() -- Makes Envoy look the route up.
  if handle:streamInfo():routeName() == "" then
    headers:replace("{SCOPE_HEADER}", wildcards)
    handle:clearRouteCache()
  end
end
"""
_BROADER_SCRIPT = f"""\
function envoy_on_request(handle)
  handle:headers():replace("{SCOPE_HEADER}", handle:filterContext():get("scope"))
  handle:clearRouteCache()
end
"""
SCRIPTS = [
    extension(name, shared_vm(Lua(source_codes={name: {"inline_string": script}})))
    for name, script in ((_LOWER_CASE, _LOWER_CASE_SCRIPT), (_BROADER, _BROADER_SCRIPT))
]


def to_wildcards(listener: str) -> Fields:
    return to_scope(f"{listener}/{ANY_HOST}{_AS_SENT}")


def first_scope(listener: str, tests_case: bool) -> str:
    """The scope header's value. With `tests_case`, a Host with a capital letter finds a route at once."""
    if not tests_case:
        return f"{listener}/%REQ(:AUTHORITY)%"
    # Not in the port, where a capital would skip both the host's scope and the script that finds it again.
    return f"{listener}/%CEL(request.host.matches('^[^:]*[A-Z]') ? '{ANY_HOST}{_AS_SENT}' : request.host)%"


def to_scope(value: str) -> Fields:
    """The filter. It tags every client."""
    everyone = [{"address_prefix": each, "prefix_len": {"value": 0}} for each in ("0.0.0.0", "::")]
    tagging = IPTagging(
        ip_tag_header={"header": SCOPE_HEADER, "action": "SANITIZE"},
        ip_tags=[{"ip_tag_name": value, "ip_list": everyone}],
    )
    return extension(FALL_THROUGH, tagging)


def _script_route(name: str, match: Fields, status: int, **context: str) -> Fields:
    """It answers only if a request gets here without the script, as after rerouting."""
    script = pack(LuaPerRoute(name=name, filter_context=context))
    return direct_response(name, match, status) | {"typed_per_filter_config": {name: script}}


def _host_checks() -> bytes:
    """Most requests take one regex, which shows the Host to be both well formed and in lower case."""
    as_sent = {"name": SCOPE_HEADER, "string_match": {"suffix": _AS_SENT}}
    lowered = as_sent | {"invert_match": True}
    in_lower_case = AUTHORITY.replace(r"\w", "a-z0-9_")
    unusual = header_match(ValueMatch("host", ValueKind.REGEX, in_lower_case, negated=True))
    malformed = map(header_match, MALFORMED_HOST.match.headers)
    status = REFUSALS[MALFORMED_HOST.kind]
    refusal = direct_response(MALFORMED_HOST.kind.value, with_header(EVERYTHING, lowered, *malformed), status)
    lower_case = _script_route(_LOWER_CASE, with_header(EVERYTHING, unusual, as_sent), status)
    return encode_routes(refusal) + with_filters_on(encode_routes(lower_case))


HOST_CHECKS = _host_checks()
"""A wildcard's first routes."""
_HOST_CHECKS_FILTER = f"{ALL}/{_LOWER_CASE}"


def for_wildcards(filters: set[str]) -> set[str]:
    """What a wildcard whose rules use these filters needs in both lists.

    The script that leads to exact hosts is never in the wildcards' list, which lacks their protections.
    """
    own = {each.replace(ALL, OF_WILDCARDS, 1) for each in filters - {_HOST_CHECKS_FILTER}}
    return {_HOST_CHECKS_FILTER, *filters, *own}


def to_broader(scope: str) -> bytes:
    """A wildcard's last route."""
    return encode_routes(_script_route(_BROADER, EVERYTHING, REFUSALS[RouteKind.NOT_FOUND], scope=scope))
