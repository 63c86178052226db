"""The sessions of OpenID Connect logins.

Each login has a route table of its own behind an internal listener, with the settings of Envoy's oauth2
filter. So its secrets and what was discovered outlive edits to routes. A route asks that listener for the
path `/LOGIN/LOGIN/...`, and each table hands the rest to the next. Only a 200 lets the request in.

A session is in encrypted cookies alone. Their key is derived, so every Envoy has the same.
"""

import hmac
from collections.abc import Iterator
from urllib.parse import quote

from envoy.config.route.v3.route_components_pb2 import VirtualHost
from envoy.extensions.filters.http.lua.v3.lua_pb2 import Lua, LuaPerRoute
from envoy.extensions.transport_sockets.tls.v3.secret_pb2 import Secret

from isoline.model.policies.login import CALL_SECONDS, CHECK_SECONDS, Login
from isoline.render.listeners.internal_listeners import (
    LOGINS,
    LOGINS_PREFIX,
    instead_of,
    internal_listener,
    state_part,
)
from isoline.render.output import Kind, Part, Resource, resource
from isoline.render.protos import Fields, extension, literal, pack, scoped_routes, serialize, typed_struct
from isoline.render.state import login_provider
from isoline.render.state.login_provider import LATER_HEADER, PATH_HEADER, SCHEME_HEADER

SESSIONS_HEADER = "x-isoline-sessions"
"""On a request that has passed: the ID token and the access token of each login, with spaces between."""

_CLIENT_SECRET, _COOKIE_KEY = "client-secret", "cookie-key"
_ID_TOKEN_HEADER = "x-isoline-id-token"
_PROVIDER, _OAUTH2, _SESSION = "provider", "oauth2", "session"
_ADS = {"ads": {}, "resource_api_version": "V3", "initial_fetch_timeout": "0s"}
_COOKIES = {
    "bearer_token": "access",
    "id_token": "id",
    "refresh_token": "refresh",
    "oauth_hmac": "hmac",
    "oauth_expires": "expires",
    "oauth_nonce": "nonce",
    "code_verifier": "verifier",
}

# The oauth2 filter lets only a request with a session get this far.
_SESSION_SCRIPT = f"""\
function envoy_on_request(handle)
  local headers = handle:headers()
  local session = headers:get("{_ID_TOKEN_HEADER}") .. " " .. headers:get("authorization"):sub(8)
  local answer, later = {{[":status"] = "200"}}, headers:get("{LATER_HEADER}") or ""
  if later ~= "" then
    local request = {{[":method"] = "GET", [":path"] = later}}
    for _, name in ipairs({{":authority", "cookie", "sec-fetch-mode", "{PATH_HEADER}", "{SCHEME_HEADER}"}}) do
      request[name] = headers:get(name)
    end
    local options = {{timeout_ms = {CHECK_SECONDS * 1000}, return_duplicate_headers = true}}
    answer = handle:httpCall("{LOGINS}", request, nil, options)
    session = session .. " " .. (answer["{SESSIONS_HEADER}"] or "")
  end
  handle:respond({{
    [":status"] = answer[":status"], ["location"] = answer["location"], ["set-cookie"] = answer["set-cookie"],
    ["{SESSIONS_HEADER}"] = session,
  }}, "")
end
"""


def _script(name: str, source: str) -> Fields:
    # The path that chose the table is replaced, so Envoy must not look for a route again.
    lua = Lua(source_codes={name: {"inline_string": source}}, clear_route_cache={"value": False})
    return extension(name, lua)


LISTENER = internal_listener(
    LOGINS,
    _script(_PROVIDER, login_provider.SCRIPT),
    extension(_OAUTH2, typed_struct("filters.http.oauth2.v3.OAuth2", {})),
    _script(_SESSION, _SESSION_SCRIPT),
    scoped_routes=scoped_routes(":path", "/", 1),
    local_reply_config={"mappers": [instead_of(404, 500)]},
)


def table_name(login: Login) -> str:
    return LOGINS_PREFIX + login.identity


def _secret_name(table: str, which: str) -> str:
    """No Kubernetes Secret has a name with a colon."""
    return f"{table}:{which}"


def secrets(login: Login) -> Iterator[Resource]:
    key = hmac.new(login.secret.text, f"isoline login {login.identity}".encode(), "sha256").hexdigest()
    # RFC 6749 has a client escape its secret, and Envoy does not.
    for which, value in (_COOKIE_KEY, key), (_CLIENT_SECRET, quote(login.secret.text, safe="")):
        name = _secret_name(table_name(login), which)
        secret = Secret(name=name, generic_secret={"secret": {"inline_bytes": value.encode()}})
        yield resource(Kind.SECRET, name, serialize(secret))


def login_part(login: Login) -> Part:
    name = table_name(login)
    context = {
        "name": name,
        "owner": str(login.owner),
        "issuer": login.issuer,
        "client": login.client_id,
        "servers": {origin: upstream.name for origin, upstream in login.servers},
    }
    provider = {_PROVIDER: pack(LuaPerRoute(name=_PROVIDER, filter_context=context))}
    oauth2 = typed_struct("filters.http.oauth2.v3.OAuth2PerRoute", {"config": _oauth2(login)})
    check = provider | {_OAUTH2: pack(oauth2), _SESSION: pack(LuaPerRoute(name=_SESSION))}
    routes = [
        # The status is for when a script fails.
        {"match": match, "typed_per_filter_config": filters, "direct_response": {"status": 500}}
        for match, filters in (({"path": f"/{name}/token"}, provider), ({"prefix": "/"}, check))
    ]
    return state_part(name, VirtualHost(name="login", domains=["*"]), routes)


def _oauth2(login: Login) -> Fields:
    name = table_name(login)
    token_endpoint = f"http://{LOGINS}/{name}/token"
    return {
        "authorization_endpoint": login_provider.AUTHORIZATION_ENDPOINT,
        "end_session_endpoint": login_provider.END_SESSION_ENDPOINT,
        "token_endpoint": {"uri": token_endpoint, "cluster": LOGINS, "timeout": f"{3 * CALL_SECONDS}s"},
        "auth_type": "BASIC_AUTH",
        "auth_scopes": list(login.scopes),
        "credentials": {
            "client_id": quote(login.client_id, safe=""),
            "token_secret": {"name": _secret_name(name, _CLIENT_SECRET), "sds_config": _ADS},
            "hmac_secret": {"name": _secret_name(name, _COOKIE_KEY), "sds_config": _ADS},
            "cookie_names": {field: login.cookie(each) for field, each in _COOKIES.items()},
        },
        "cookie_configs": {f"{field}_cookie_config": {"same_site": "LAX"} for field in _COOKIES},
        "token_cookie_chunking": {},
        "use_access_token_expiry_for_id_token_cookie": True,
        "redirect_uri": f"%REQ(:scheme)%://%REQ(:authority)%{literal(login.callback_path)}",
        "redirect_path_matcher": {"path": {"exact": login.callback_path}},
        "signout_path": {"path": {"exact": login.logout_path}},
        # A script or an image cannot follow the user through a login, and each try would leave cookies.
        "deny_redirect_matcher": [
            {"name": "sec-fetch-mode", "string_match": {"exact": "navigate"}, "invert_match": True}
        ],
        "forward_bearer_token": True,
        "forward_id_token": {"header": _ID_TOKEN_HEADER},
    }
