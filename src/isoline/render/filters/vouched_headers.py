"""Removes the client's copies of the headers that an external server or a rule vouches for.

The filter runs after the server, which may need the client's copy: it may read `authorization` and set it.
The script is a constant of the listener, and gets the names as data.
"""

from collections.abc import Callable

from envoy.extensions.filters.http.lua.v3.lua_pb2 import Lua, LuaPerRoute
from google.protobuf.message import Message

from isoline.model.policies.authorization import Authorization
from isoline.model.rules import Rule
from isoline.model.vouched_headers import PROXY_HEADERS, PROXY_PREFIXES, Vouched
from isoline.render.filters.base import HttpFilter
from isoline.render.filters.lua import shared_vm

_NOTHING = Vouched()
_SCRIPT = f"""\
local proxy_headers = {{{", ".join(f'["{name}"] = true' for name in PROXY_HEADERS)}}}
local proxy_prefixes = {{{", ".join(f'"{prefix}"' for prefix in PROXY_PREFIXES)}}}
local none = {{}}
local tests = {{
  exact = function(name, text) return name == text end,
  prefix = function(name, text) return name:sub(1, #text) == text end,
  suffix = function(name, text) return name:sub(-#text) == text end,
  contains = function(name, text) return name:find(text, 1, true) end,
}}

local function is_proxys(name)
  for _, prefix in ipairs(proxy_prefixes) do
    if tests.prefix(name, prefix) then return true end
  end
  return proxy_headers[name]
end

local function is_copied(name, patterns)
  for _, pattern in ipairs(patterns) do
    if tests[pattern.kind](name, pattern.text) then return true end
  end
end

function envoy_on_request(handle)
  local headers, context = handle:headers(), handle:filterContext()
  local copied, fixed = context:get("copied") or none, context:get("fixed") or none
  local modified, spared = context:get("modified") or none, context:get("spared") or none
  local undeclared = context:get("undeclared")
  local metadata = context:get("asked") and handle:streamInfo():dynamicMetadata()
  local sent = metadata and metadata:get("envoy.filters.http.ext_authz") or {{}}
  if type(sent.connection) == "string" then -- What it names was meant for the proxy alone.
    for name in sent.connection:lower():gmatch("[^,%s]+") do sent[name] = nil end
  end

  local hyphenated, last = {{}}, {{}}
  for name in pairs(headers) do
    local usual = name:gsub("[^a-z0-9]", "-")
    hyphenated[name], last[usual] = usual, name
  end
  for name, usual in pairs(hyphenated) do
    local is_servers = is_copied(usual, copied) or (undeclared and last[usual] ~= name)
    local is_vouched = (is_servers and not fixed[name]) or (modified[usual] and not spared[name])
    if is_vouched and not sent[name] and not is_proxys(name) then
      headers:remove(name)
      if context:get("reroutes") then handle:clearRouteCache() end
    end
  end
end
"""
# If Envoy matched the request again here, it could pick a rule whose access controls have not run.
_IDLE = shared_vm(
    Lua(source_codes={"remove": {"inline_string": _SCRIPT}}, clear_route_cache={"value": False})
)


def removal(name: str, vouched_for: Callable[[Rule], Vouched], reroutes: bool) -> HttpFilter:
    """With `reroutes`, Envoy matches the request again if the script removes a header."""

    def for_rule(rule: Rule) -> Message | None:
        if (vouched := vouched_for(rule)) == _NOTHING:
            return None
        context = {
            "copied": [{"kind": each.kind.value, "text": each.value} for each in vouched.copied],
            "undeclared": vouched.undeclared,
            "fixed": dict.fromkeys(vouched.fixed, True),
            "modified": dict.fromkeys(vouched.modified, True),
            "spared": dict.fromkeys(vouched.spared, True),
            "asked": any(not each.grpc for each in rule.policies.of(Authorization)),
            "reroutes": reroutes,
        }
        given = {key: value for key, value in context.items() if value}
        settings: Message = LuaPerRoute(name="remove", filter_context=given)
        return settings

    return HttpFilter(name, _IDLE, for_rule)
