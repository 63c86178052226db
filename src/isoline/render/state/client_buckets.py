"""What makes a bucket of buckets.py into one for each client.

A constant script names the client in a header, and Envoy's limiter keeps a bucket for each recent name.
"""

from envoy.extensions.filters.http.lua.v3.lua_pb2 import Lua, LuaPerRoute

from isoline.model.policies.local_rate_limit import MAX_CLIENTS, Per
from isoline.render.lua_requests import prefixes
from isoline.render.protos import Fields, extension, limit, pack
from isoline.render.state.credentials import ADDRESS_FUNCTION, CLIENTS_HEADER, label_of

EMPTY_HEADER = "x-isoline-empty-bucket"
QUOTA_HEADERS = "x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset"

_NAME = "client"
_KEY_HEADER = "x-isoline-client-key"
_EXEMPT = "exempt"
"""The name that exempt clients share. Its bucket never runs out."""
_ENDLESS = {"max_tokens": 2**31, "tokens_per_fill": {"value": 2**31}}

_SCRIPT = f"""\
{ADDRESS_FUNCTION}
-- Clients choose the length of a name, so a long one is hashed. The products stay below 2^53.
local function short(name)
  if #name <= 96 then return "=" .. name end
  local hash = 0
  for position = 1, #name do
    hash = (hash * 263 + name:byte(position)) % 17592186044399
  end
  return ("#%.0f"):format(hash)
end

-- Labels stay out of the hash, or one team could choose a name that collides with another's.
local function credential(headers, own, subject)
  local names, namespace = {{}}, subject:match("^[^/]*/")
  for label, name in (headers:get("{CLIENTS_HEADER}") or ""):gmatch(" ([^= ]+)=(%S*)") do
    local counts = label:match("^[^/]*/") == namespace
    if own then counts = own[label] end
    if counts then names[#names + 1] = label .. short(name) end
  end
  local label, name = subject:match("^[^/]*/(%x+)=(.+)$")
  if label then names[#names + 1] = label .. short(name) end
  return table.concat(names, " ")
end

function envoy_on_request(handle)
  local headers, context = handle:headers(), handle:filterContext()
  local name = headers:get(context:get("header")) or ""
  if context:get("credential") then name = credential(headers, context:get("own"), name)
  elseif name ~= "" then name = short(name) end
  if is_exempt(headers, context:get("exempt")) then name = "{_EXEMPT}" end
  headers:replace("{_KEY_HEADER}", name ~= "" and name or "@" .. address(headers))
end

-- Each bucket on the way has added its figures. The client gets those of the one with the least left.
function envoy_on_response(handle)
  local headers, least, fewest = handle:headers(), nil, math.huge
  for index = 0, headers:getNumValues("{QUOTA_HEADERS[1]}") - 1 do
    local left = tonumber(headers:getAtIndex("{QUOTA_HEADERS[1]}", index))
    if left < fewest then least, fewest = index, left end
  end
  for _, name in ipairs(least and {{{", ".join(f'"{each}"' for each in QUOTA_HEADERS)}}} or {{}}) do
    headers:replace(name, headers:getAtIndex(name, least))
  end
  if headers:get("{EMPTY_HEADER}") == handle:filterContext():get("bucket") then
    headers:replace("retry-after", math.max(1, tonumber(headers:get("{QUOTA_HEADERS[2]}"))))
  end
end
"""

_LUA = Lua(source_codes={_NAME: {"inline_string": _SCRIPT}}, clear_route_cache={"value": False})
FILTER = extension(_NAME, _LUA) | {"disabled": True}


def value_header(bucket: str) -> str:
    """Carries what this bucket is divided by: a header's value, or `NAMESPACE/ISSUER=SUBJECT`.

    The namespace is the outermost that checks credentials. The rest is absent if no token counts.
    """
    return f"x-isoline-{bucket}"


def script_settings(bucket: str, per: Per) -> Fields:
    """The part of `typed_per_filter_config` that turns the script on."""
    own = dict.fromkeys([*map(label_of, per.secrets), *["token"] * bool(per.issuers)], True)
    context = {"bucket": bucket, "header": value_header(bucket), "credential": per.credential}
    given = {
        key: value for key, value in (context | {"own": own, "exempt": prefixes(per.exempt)}).items() if value
    }
    return {_NAME: pack(LuaPerRoute(name=_NAME, filter_context=given))}


def limiter_settings(token_bucket: Fields, per: Per) -> Fields:
    """The limiter's own bucket is used only if the script fails."""
    by_key = {"request_headers": {"header_name": _KEY_HEADER, "descriptor_key": _NAME}}
    exempt = {"entries": [{"key": _NAME, "value": _EXEMPT}], "token_bucket": token_bucket | _ENDLESS}
    return {
        "rate_limits": [{"actions": [by_key]}],
        "descriptors": [
            {"entries": [{"key": _NAME}], "token_bucket": token_bucket},
            *[exempt] * bool(per.exempt),
        ],
        "max_dynamic_descriptors": limit(MAX_CLIENTS),
        "always_consume_default_token_bucket": {"value": False},
        "enable_x_ratelimit_headers": "DRAFT_VERSION_03",
    }
