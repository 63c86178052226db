"""The API keys and password hashes that requests are checked against.

They are in a route table of their own behind an internal listener, one for each combination of policies that
a rule has. So thousands of routes share one copy, and a change to a Secret changes that table and no route.
A constant script answers for all tables, and only its 200 lets a request in.

Hashing a password would stall an Envoy worker, so the script asks provision/verifier.py, and each worker
remembers the passwords that were right.
"""

import hashlib

from envoy.config.route.v3.route_components_pb2 import VirtualHost
from envoy.extensions.filters.http.lua.v3.lua_pb2 import Lua, LuaPerRoute
from google.protobuf.struct_pb2 import Struct

from isoline.identity import Ref
from isoline.model.policies.credentials import (
    CHECK_SECONDS,
    Credentials,
    name_headers,
    vouched_names,
    withheld_headers,
)
from isoline.model.vouched_headers import hyphenated
from isoline.render.bootstrap.bootstrap import VERIFIER_CLUSTER
from isoline.render.listeners.internal_listeners import (
    CREDENTIALS,
    CREDENTIALS_PREFIX,
    instead_of,
    internal_listener,
    state_part,
)
from isoline.render.lua_requests import IS_WITHIN, prefixes
from isoline.render.output import Part, digest
from isoline.render.protos import Fields, extension, pack, scoped_routes

CLIENTS_HEADER = "x-isoline-clients"
"""On a request that has passed: the table's name, and then ` NAMESPACE/SECRET=NAME` for each check."""
ADDRESS_HEADER = "x-isoline-address"
CLIENT_ADDRESS = "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%,%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT(64)%"
ADDRESS_FUNCTION = f"""\
{IS_WITHIN}
local function is_exempt(headers, prefixes)
  return prefixes and is_within(headers:get("{ADDRESS_HEADER}"):match("^[^,]*"), prefixes)
end

local function address(headers)
  local both = headers:get("{ADDRESS_HEADER}") or ""
  return both:match("(%d+%.[%d.]+),") or both:match("[^,]*$")
end
"""
"""Lua that reads the client's IPv4 address, however it is written, or else the /64 that it can use all of."""

_FILTER = "check"
_LONGEST_AUTHORIZATION = 2048
_REMEMBERED_PASSWORDS = 10_000

_SCRIPT = f"""\
{ADDRESS_FUNCTION}
local sextets = {{}}
for value, digit in ("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"):gmatch("()(.)") do
  sextets[digit] = value - 1
end

local function from_base64(text)
  local bytes, held, bits = {{}}, 0, 0
  for digit in text:gmatch(".") do
    held, bits = held % 256 * 64 + sextets[digit], bits + 6
    if bits >= 8 then
      bits = bits - 8
      bytes[#bytes + 1] = string.char(bit.rshift(held, bits) % 256)
    end
  end
  return table.concat(bytes)
end

local function escaped(name)
  return (name:gsub("%W", function(byte) return ("%%%02x"):format(byte:byte()) end))
end

local function client_of(handle, check, given)
  local bearer = check.header == "authorization" and given:sub(1, 7):lower() == "bearer "
  local client = check.clients[given] or (bearer and check.clients[given:sub(8)])
  return client or handle:respond({{[":status"] = "401"}}, "A valid API key is required.")
end

local right, remembered = {{}}, 0

local function verify(handle, check, user, hash, password)
  local client = "@" .. address(handle:headers()) .. " " .. escaped(user)
  local request = {{
    [":method"] = "GET", [":authority"] = "verifier", [":path"] = "/",
    ["hash"] = hash, ["password"] = handle:base64Escape(password),
    ["queues"] = check.secret:gsub("/", " ") .. " " .. client,
    -- The verifier's container may be starting.
    ["x-envoy-retry-on"] = "reset", ["x-envoy-max-retries"] = "12",
  }}
  local status = handle:httpCall("{VERIFIER_CLUSTER}", request, nil, {(CHECK_SECONDS - 1) * 1000})[":status"]
  if status == "200" then
    if remembered == {_REMEMBERED_PASSWORDS} then right, remembered = {{}}, 0 end
    right[hash], remembered = password, remembered + 1
  elseif status == "429" then
    handle:respond({{[":status"] = "429", ["retry-after"] = "1"}}, "Too many passwords wait to be checked.")
  elseif status ~= "401" then
    handle:respond({{[":status"] = "500"}}, "")
  end
  return status == "200"
end

-- For an unknown user: a hash as slow as some user's, which no password has. The hashes decide whose,
-- so that a client cannot work out how long an unknown name would take.
local function decoy(check, user)
  if not check.hashes then
    check.hashes = {{}}
    for _, hash in pairs(check.clients) do check.hashes[#check.hashes + 1] = hash end
    table.sort(check.hashes)
  end
  local mixed = 0
  for byte in (user .. check.hashes[1]):gmatch(".") do
    mixed = (mixed + byte:byte()) ^ 2 % 67108859
  end
  return check.hashes[mixed % #check.hashes + 1]:sub(1, -13) .. ("."):rep(12)
end

local function user_of(handle, check, given)
  local encoded = #given <= {_LONGEST_AUTHORIZATION} and given:match("^[Bb][Aa][Ss][Ii][Cc] +([%w+/]+)=*$")
  local decoded = encoded and #encoded % 4 ~= 1 and from_base64(encoded) or ""
  local user, password = decoded:match("^([^:%c]+):(.*)$")
  if user then
    local hash, other = check.clients[user], decoy(check, user)
    if hash and right[hash] == password then return user end
    if verify(handle, check, user, hash or other, password) and hash then return user end
  end
  local challenge = 'Basic realm="' .. check.realm .. '"'
  handle:respond({{[":status"] = "401", ["www-authenticate"] = challenge}}, "A valid password is required.")
end

local loaded = {{}}

-- Envoy copies the whole context each time that it is asked for it, so each worker asks once.
local function settings_of(handle)
  local metadata = handle:metadata()
  local name, version = metadata:get("table"), metadata:get("version")
  if loaded[name] == nil or loaded[name].version ~= version then
    local now = handle:timestamp()
    for other, each in pairs(loaded) do
      if each.expiry < now then loaded[other] = nil end
    end
    local settings = handle:filterContext():get("settings")
    loaded[name] = {{version = version, expiry = now + 600000, settings = settings}}
  end
  return name, loaded[name].settings
end

function envoy_on_request(handle)
  local clients, settings = settings_of(handle)
  local answer, removed = {{[":status"] = "200"}}, {{}}
  for _, check in ipairs(settings.checks) do
    if is_exempt(handle:headers(), check.exempt) then
      removed[#removed + 1] = check.sets
    else
      local given = handle:headers():get(check.header) or ""
      local name = (check.realm and user_of or client_of)(handle, check, given)
      clients = clients .. " " .. check.secret .. "=" .. escaped(name)
      if check.sets then answer[check.sets] = name end
    end
  end
  for name in pairs(handle:headers()) do
    local is_copy = settings.vouched[name:gsub("[^a-z0-9]", "-")]
    if (is_copy or settings.withheld[name]) and not settings.kept[name] then removed[#removed + 1] = name end
  end
  answer["{CLIENTS_HEADER}"], answer["x-envoy-auth-headers-to-remove"] = clients, table.concat(removed, ",")
  handle:respond(answer, "")
end
"""

LISTENER = internal_listener(
    CREDENTIALS,
    extension(_FILTER, Lua(source_codes={_FILTER: {"inline_string": _SCRIPT}})),
    scoped_routes=scoped_routes(":path", "/", 1),
    local_reply_config={"mappers": [instead_of(404, 500)]},
)


def label_of(secret: Ref) -> str:
    """What stands before the client's name in CLIENTS_HEADER."""
    return f"{secret.namespace}/{secret.name}"


def table_name(checks: tuple[Credentials, ...]) -> str:
    """It depends on all but what the Secrets hold, so a route never meets a table with other settings."""
    identity = repr(checks)  # Which leaves that out.
    return CREDENTIALS_PREFIX + hashlib.sha256(identity.encode()).hexdigest()[:32]


def credentials_part(checks: tuple[Credentials, ...]) -> Part:
    name, vouched = table_name(checks), vouched_names(checks)
    settings = {
        "checks": [_settings(each, checks) for each in checks],
        "withheld": dict.fromkeys(withheld_headers(checks), True),
        "vouched": dict.fromkeys(map(hyphenated, vouched), True),
        "kept": dict.fromkeys(vouched, True),
    }
    script = pack(LuaPerRoute(name=_FILTER, filter_context={"settings": settings}))
    metadata = Struct()
    metadata.update({"table": name, "version": digest(script["value"])})
    route = {
        "match": {"prefix": "/"},
        "metadata": {"filter_metadata": {_FILTER: metadata}},
        "typed_per_filter_config": {_FILTER: script},
        "direct_response": {"status": 500},  # If the script fails.
    }
    return state_part(name, VirtualHost(name="credentials", domains=["*"]), [route])


def _settings(check: Credentials, checks: tuple[Credentials, ...]) -> Fields:
    settings = {"secret": label_of(check.secret), "header": check.header, "clients": check.clients.read()}
    sets = check.name_header if name_headers(checks).get(check.name_header or "") == check else None
    optional = {"realm": check.realm, "sets": sets, "exempt": prefixes(check.exempt) or None}
    return settings | {key: value for key, value in optional.items() if value is not None}
