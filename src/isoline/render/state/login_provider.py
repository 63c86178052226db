"""The script that stands between Envoy's oauth2 filter and an OpenID Connect provider.

That filter has no discovery, and does not look at an ID token. So it is given endpoints that stand for the
provider's. The script puts the discovered ones in its redirects, and makes its calls to the token endpoint.
An ID token comes straight from there, so the connection vouches for it (OpenID Connect Core, 3.1.3.7).
"""

from isoline.model.policies.login import CALL_SECONDS
from isoline.render.lua_json import JSON_FUNCTIONS

PATH_HEADER, SCHEME_HEADER = "x-isoline-path", "x-isoline-scheme"
"""The client's, on a call to the internal listener."""
LATER_HEADER = "x-isoline-later-logins"
AUTHORIZATION_ENDPOINT, END_SESSION_ENDPOINT = (
    "https://authorization.invalid/",
    "https://end-session.invalid/",
)

_DISCOVERY_MILLIS = 600_000
_RETRY_MILLIS = 10_000
_FORGET_MILLIS = 7 * 86_400_000
_DEFAULT_TOKEN_SECONDS = 300

_CALLS = f"""\
{JSON_FUNCTIONS}
local function complain(handle, problem)
  handle:logErr(("login of %s: %s"):format(handle:filterContext():get("owner"), (problem:gsub("%c", " "))))
end

local function is_url(url)
  return type(url) == "string" and url:find("^https?://[!-~]+$")
end

-- The answer as an object and as text, or nil and why.
local function call(handle, url, headers, body)
  if not is_url(url) then return nil, "the provider lacks an endpoint" end
  local scheme, host, path = url:match("^(%a+)://([^/?#]*)/?([^#]*)")
  local port = host:find(":%d+$") and "" or scheme == "https" and ":443" or ":80"
  local cluster = handle:filterContext():get("servers")[scheme .. "://" .. host:lower() .. port]
  if not cluster then return nil, ("additionalOrigins lacks %s://%s"):format(scheme, host) end
  headers[":method"], headers[":authority"], headers[":path"] = body and "POST" or "GET", host, "/" .. path
  headers["accept"], headers["user-agent"] = "application/json", "isoline"
  local answer, text = handle:httpCall(cluster, headers, body, {CALL_SECONDS * 1000})
  local object = json_object(text)
  if answer[":status"] == "200" and object then return object, text end
  local why = object and tostring(object.error):sub(1, 64) or "and no JSON object"
  return nil, ("%s answers %s, %s"):format(url, answer[":status"], why)
end

local discovered = {{}}

-- While the provider is down, what it said last stays in use.
local function endpoints(handle)
  local context, now = handle:filterContext(), handle:timestamp()
  local name, issuer = context:get("name"), context:get("issuer")
  local known = discovered[name]
  if known and known.expiry > now then return known end
  if known then known.expiry = now + {_RETRY_MILLIS} end
  local found, why = call(handle, issuer:gsub("/$", "") .. "/.well-known/openid-configuration", {{}})
  if found and found.issuer ~= issuer then
    found, why = nil, "the provider says that its issuer is " .. tostring(found.issuer):sub(1, 256)
  elseif found and not (is_url(found.authorization_endpoint) and is_url(found.token_endpoint)) then
    found, why = nil, "the provider lacks an authorization or a token endpoint"
  end
  if not found then
    complain(handle, why)
    return known or {{}}
  end
  for other, each in pairs(discovered) do
    if each.expiry + {_FORGET_MILLIS} < now then discovered[other] = nil end
  end
  discovered[name] = {{
    expiry = now + {_DISCOVERY_MILLIS},
    authorization = found.authorization_endpoint, token = found.token_endpoint,
    user_info = found.userinfo_endpoint,
    end_session = is_url(found.end_session_endpoint) and found.end_session_endpoint,
  }}
  return discovered[name]
end
"""

_TOKENS = f"""\
local function is_token(value)
  return type(value) == "string" and value:find("^[!-~]+$") and not value:find('[";\\\\]')
end

-- The seconds for which the ID token holds, or nil and why.
local function checked(handle, token)
  local context, claims = handle:filterContext(), is_token(token) and claims_of(token)
  if not claims or type(claims.sub) ~= "string" then return nil, "the provider gave no ID token" end
  if claims.iss ~= context:get("issuer") then return nil, "the ID token is from another issuer" end
  local client, is_ours = context:get("client"), false
  for _, audience in ipairs(type(claims.aud) == "table" and claims.aud or {{claims.aud}}) do
    is_ours = is_ours or audience == client
  end
  if not is_ours or (claims.azp or client) ~= client then return nil, "the ID token is for another client" end
  local seconds = type(claims.exp) == "number" and claims.exp - handle:timestamp() / 1000 or 0
  if seconds <= 0 then return nil, "the ID token has expired" end
  return seconds
end

-- What the oauth2 filter gets for its request, or nil and why.
local function tokens(handle)
  local body = handle:body()
  local form, provider = body:getBytes(0, body:length()), endpoints(handle)
  local given, why = call(handle, provider.token, {{
    ["authorization"] = handle:headers():get("authorization"),
    ["content-type"] = "application/x-www-form-urlencoded",
  }}, form)
  if not given then return nil, why end
  if not is_token(given.access_token) then return nil, "the provider gave no access token" end
  local id_token, seconds = given.id_token, tonumber(given.expires_in or "")
  if id_token == nil and form:find("^grant_type=refresh_token&") then
    -- A refresh need not bring an ID token. An unsigned one then holds the claims from UserInfo.
    local user, text = call(handle, provider.user_info, {{authorization = "Bearer " .. given.access_token}})
    if not user then return nil, text end
    if type(user.sub) ~= "string" then return nil, "UserInfo names no user" end
    local payload = handle:base64Escape(text):gsub("[+/=]", {{["+"] = "-", ["/"] = "_", ["="] = ""}})
    id_token, seconds = "e30." .. payload .. ".", seconds or {_DEFAULT_TOKEN_SECONDS}
  else
    local left, fault = checked(handle, id_token)
    if not left then return nil, fault end
    seconds = math.min(seconds or left, left)
  end
  local refresh = is_token(given.refresh_token) and (',"refresh_token":"%s"'):format(given.refresh_token)
  return ('{{"access_token":"%s","id_token":"%s","expires_in":%d%s}}'):format(
    given.access_token, id_token, math.max(1, math.min(seconds, 2^30)), refresh or "")
end
"""

SCRIPT = f"""\
{_CALLS}
{_TOKENS}
function envoy_on_request(handle)
  local headers = handle:headers()
  local later = headers:get(":path"):match("^/[^/]+(.*)")
  if later == "/token" then
    local answer, why = tokens(handle)
    if not answer then complain(handle, why) end
    handle:respond({{[":status"] = answer and "200" or "400"}}, answer or "")
  end
  headers:replace("{LATER_HEADER}", later)
  headers:replace(":path", headers:get("{PATH_HEADER}"))
  headers:replace(":scheme", headers:get("{SCHEME_HEADER}") == "http" and "http" or "https")
end

local function with_query(url, query)
  return url .. (url:find("?", 1, true) and "&" or "?") .. query
end

function envoy_on_response(handle)
  local stand_in, query = (handle:headers():get("location") or ""):match("^([^?]*)%?(.*)")
  if stand_in == "{AUTHORIZATION_ENDPOINT}" then
    local url = endpoints(handle).authorization
    handle:headers():replace(url and "location" or ":status", url and with_query(url, query) or "502")
  elseif stand_in == "{END_SESSION_ENDPOINT}" then
    local url = endpoints(handle).end_session
    query = query:gsub("^id_token_hint=&", ""):gsub("^id_token_hint=[^&]*%.&", "")
    handle:headers():replace("location", url and with_query(url, query) or "/")
  end
end
"""
