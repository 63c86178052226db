"""Sets vouched headers to a token's claims.

Envoy's token filter can do that, but it would leave the client's other spellings, and copy line breaks.
"""

from envoy.extensions.filters.http.lua.v3.lua_pb2 import Lua, LuaPerRoute
from google.protobuf.message import Message

from isoline.model.policies.jwt_authn import claim_headers
from isoline.model.rules import Rule
from isoline.model.trusted_tokens import outermost_first
from isoline.model.vouched_headers import hyphenated
from isoline.render.filters.base import HttpFilter
from isoline.render.filters.lua import shared_vm

METADATA = "envoy.filters.http.jwt_authn"
"""The namespace that has each verified token's claims, under the position of its check."""

_SCRIPT = f"""\
local function text(value)
  if type(value) == "number" then
    return math.abs(value) < 2^53 and value % 1 == 0 and ("%.0f"):format(value) or nil
  end
  if type(value) == "boolean" then return tostring(value) end
  return type(value) == "string" and value or nil
end

function envoy_on_request(handle)
  local headers, context = handle:headers(), handle:filterContext()
  local vouched, copies = context:get("vouched"), {{}}
  for name in pairs(headers) do
    if vouched[name:gsub("[^a-z0-9]", "-")] then copies[#copies + 1] = name end
  end
  for _, name in ipairs(copies) do headers:remove(name) end

  local tokens = handle:streamInfo():dynamicMetadata():get("{METADATA}")
  for name, path in pairs(context:get("claims")) do
    local value, texts = tokens, {{}}
    for _, member in ipairs(path) do
      if type(value) == "table" then value = value[member] else value = nil end
    end
    local items = type(value) == "table" and value or {{value}}
    for index = 1, table.maxn(items) do texts[#texts + 1] = text(items[index]) end
    local joined = table.concat(texts, ",")
    local fits = joined:find("^%S") and joined:find("%S$") and not joined:find("%c")
    if fits then headers:replace(name, joined) end
  end
end
"""
# If Envoy matched the request again here, it could pick a rule whose access controls have not run.
_IDLE = shared_vm(Lua(source_codes={"set": {"inline_string": _SCRIPT}}, clear_route_cache={"value": False}))


def _for_rule(rule: Rule) -> Message | None:
    if not (headers := claim_headers(outermost_first(rule))):
        return None
    context = {
        "vouched": dict.fromkeys(map(hyphenated, headers), True),
        "claims": {name: [str(position), *path] for name, (position, path) in headers.items()},
    }
    settings: Message = LuaPerRoute(name="set", filter_context=context)
    return settings


FILTER = HttpFilter("claim_headers", _IDLE, _for_rule)
