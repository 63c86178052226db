"""Forward authentication, in a constant script that gets each rule's servers as data.

Envoy's ext_authz cannot do this: it keeps the client's method, allows only 200, and relays any other answer.
"""

import functools
import re

from envoy.extensions.filters.http.lua.v3.lua_pb2 import LuaPerRoute
from google.protobuf.message import Message

from isoline.model.policies.forward_auth import ForwardAuth
from isoline.model.rules import Rule
from isoline.model.vouched_headers import FRAMING_HEADERS, hyphenated
from isoline.render.filters.base import HttpFilter
from isoline.render.filters.lua import idle_script
from isoline.render.listeners.internal_listeners import RELAY
from isoline.render.listeners.relay import CLUSTER_HEADER
from isoline.render.lua_requests import FAIL_CLOSED, IS_WITHIN, REMOVE_SPELLINGS, VARIABLES, prefixes
from isoline.render.protos import Fields

_HEADER_VARIABLE = re.compile(r"\$\{header\.([^}]+)\}")
_COOKIES = "isoline.forward_auth"
"""The script's namespace of dynamic metadata."""

_SCRIPT = f"""\
{IS_WITHIN}
{VARIABLES}
{REMOVE_SPELLINGS}
local framing = {{{", ".join(f'["{name}"] = true' for name in FRAMING_HEADERS)}}}
local none = {{}}

local function all(value)
  return type(value) == "table" and value or {{value}}
end

local function ask(handle, server)
  local request = {{}}
  for name, value in pairs(handle:headers()) do
    local is_proxys = name:find("^:") or name:find("^x%-isoline%-") or name:find("^x%-envoy%-")
    if not (is_proxys or framing[name] or server.withheld[hyphenated(name)]) then
      request[name] = request[name] or {{}}
      table.insert(request[name], value)
    end
  end
  for name, text in pairs(server.headers) do
    local value = filled(handle, text)
    if value ~= "" then request[name == "host" and ":authority" or name] = value end
  end
  request[":method"], request[":path"] = server.method, escape(filled_url(handle, server.path), "#")
  -- The server may close an idle connection just as it is reused. Asking twice changes nothing.
  request["x-envoy-retry-on"] = "reset"
  request["{CLUSTER_HEADER}"] = server.relayed_to
  local options = {{timeout_ms = server.timeout, send_xff = false, return_duplicate_headers = true}}
  return (handle:httpCall(server.cluster, request, nil, options))
end

local function vouch(handle, server, answer)
  local headers = handle:headers()
  remove_spellings(headers, server.vouched)
  for _, name in ipairs(server.identity) do
    for _, value in ipairs(all(answer[name])) do
      if value ~= "" then headers:add(name, value) end
    end
  end
end

local function refusal(handle)
  local cookies = {{always = {{}}, on_success = {{}}}}
  for _, server in ipairs(handle:filterContext():get("servers")) do
    local is_exempt = server.exempt and is_within(client_address(handle), server.exempt)
    local answer = is_exempt and {{[":status"] = "200"}} or ask(handle, server)
    local status = answer[":status"]
    for _, cookie in ipairs(all(answer["set-cookie"])) do
      table.insert(cookies[server.cookies], cookie)
      handle:streamInfo():dynamicMetadata():set("{_COOKIES}", server.cookies, cookies[server.cookies])
    end
    if status == "401" and server.sign_in then
      return {{[":status"] = "302", location = filled_url(handle, server.sign_in)}}
    elseif status == "401" then
      return {{[":status"] = status, ["www-authenticate"] = answer["www-authenticate"]}}
    elseif not status:find("^2") then
      return {{[":status"] = status == "403" and status or "500"}}
    end
    vouch(handle, server, answer)
  end
end

{FAIL_CLOSED}
function envoy_on_response(handle)
  local headers, cookies = handle:headers(), handle:streamInfo():dynamicMetadata():get("{_COOKIES}") or none
  for _, cookie in ipairs(cookies.always or none) do headers:add("set-cookie", cookie) end
  if headers:get(":status") >= "400" then return end
  for _, cookie in ipairs(cookies.on_success or none) do headers:add("set-cookie", cookie) end
end
"""


def _for_rule(rule: Rule) -> Message | None:
    return _settings(servers) if (servers := rule.policies.of(ForwardAuth)) else None


@functools.lru_cache(maxsize=64)  # Many rules ask the same server.
def _settings(servers: tuple[ForwardAuth, ...]) -> Message:
    listed = [_server(each, servers[:position]) for position, each in enumerate(servers)]
    settings: Message = LuaPerRoute(name="run", filter_context={"servers": listed})
    return settings


def _server(server: ForwardAuth, outer: tuple[ForwardAuth, ...]) -> Fields:
    """Of two servers that vouch for one header, the outer wins."""
    taken = {hyphenated(name) for each in outer for name in each.identity_headers}
    identity = [name for name in server.identity_headers if hyphenated(name) not in taken]
    withheld = set(map(hyphenated, server.withheld_headers))

    def allowed(text: str) -> str:
        return _HEADER_VARIABLE.sub(lambda found: "" if hyphenated(found[1]) in withheld else found[0], text)

    optional = {"sign_in": allowed(server.sign_in or ""), "exempt": prefixes(server.exempt)}
    optional["relayed_to"] = server.upstream.name if server.remote_only else ""
    return {key: value for key, value in optional.items() if value} | {
        "cluster": RELAY if server.remote_only else server.upstream.name,
        "method": server.method,
        "path": allowed(server.path),
        "headers": {name: allowed(value) for name, value in server.request_headers},
        "withheld": dict.fromkeys(withheld | {hyphenated(name) for name, _ in server.request_headers}, True),
        "identity": identity,
        "vouched": dict.fromkeys(map(hyphenated, identity), True),
        "cookies": "always" if server.cookies_on_errors else "on_success",
        "timeout": max(1, round(server.timeout * 1000)),
    }


FILTERS = (HttpFilter("forward_auth", idle_script(_SCRIPT), _for_rule),)
