"""OpenID Connect login. One ext_authz call checks a rule's sessions: see render/state/logins.py."""

import dataclasses
import hashlib

from envoy.extensions.filters.http.lua.v3.lua_pb2 import LuaPerRoute
from google.protobuf.message import Message

from isoline.model.policies.authorization import Authorization
from isoline.model.policies.jwt_authn import JwtAuthn
from isoline.model.policies.login import CHECK_SECONDS, COOKIE_PREFIX, Login, logins_of
from isoline.model.rules import Rule, closed_answer
from isoline.render.filters.base import HttpFilter
from isoline.render.filters.claim_headers import METADATA
from isoline.render.filters.composite import choice, is_marked, slot
from isoline.render.filters.lua import idle_script
from isoline.render.listeners.internal_listeners import LOGINS, exact_names, internal_call
from isoline.render.lua_json import JSON_FUNCTIONS
from isoline.render.protos import Fields, pack
from isoline.render.routes.matches import with_header
from isoline.render.state.login_provider import PATH_HEADER, SCHEME_HEADER
from isoline.render.state.logins import SESSIONS_HEADER, table_name

_ACCESS_TOKENS = "isoline.login"

_CLAIMS_SCRIPT = f"""\
{JSON_FUNCTIONS}
function envoy_on_request(handle)
  local sessions = handle:headers():get("{SESSIONS_HEADER}")
  if not sessions then return end
  handle:headers():remove("{SESSIONS_HEADER}")
  local metadata, tokens = handle:streamInfo():dynamicMetadata(), sessions:gmatch("%S+")
  for _, login in ipairs(handle:filterContext():get("logins")) do
    metadata:set("{METADATA}", login.position, claims_of(tokens()) or {{}})
    metadata:set("{_ACCESS_TOKENS}", login.name, tokens())
  end
end
"""

_HAND_OVER_SCRIPT = f"""\
function envoy_on_request(handle)
  local headers, kept, found = handle:headers(), {{}}, false
  local spared = handle:filterContext():get("spared") or {{}}
  for index = 0, headers:getNumValues("cookie") - 1 do
    for cookie in headers:getAtIndex("cookie", index):gmatch("[^; ][^;]*") do
      local is_login = cookie:sub(1, {len(COOKIE_PREFIX)}) == "{COOKIE_PREFIX}"
      if is_login and not spared[cookie:match("^%x+%-", {len(COOKIE_PREFIX) + 1}) or ""] then found = true
      else kept[#kept + 1] = cookie end
    end
  end
  if found then headers:remove("cookie") end
  if found and #kept > 0 then headers:add("cookie", table.concat(kept, "; ")) end
  local name = handle:filterContext():get("forward")
  if name then
    local token = handle:streamInfo():dynamicMetadata():get("{_ACCESS_TOKENS}")[name]
    headers:replace("authorization", "Bearer " .. token)
  end
end
"""


def _check(rule: Rule) -> Fields | None:
    if not (logins := logins_of(rule.policies)):
        return None
    sent = {PATH_HEADER: "%REQ(:path)%", SCHEME_HEADER: "%REQ(x-forwarded-proto)%"}
    service = {
        "authorization_request": {"headers_to_add": [{"key": key, "value": sent[key]} for key in sent]},
        "authorization_response": {
            "allowed_upstream_headers": exact_names(SESSIONS_HEADER),
            "allowed_client_headers": exact_names("location", "set-cookie"),
            "allowed_client_headers_on_success": exact_names("set-cookie"),
        },
    }
    path = "".join(f"/{table_name(each)}" for each in logins)
    fields = {"stat_prefix": "login", "allowed_headers": exact_names("cookie", "sec-fetch-mode")}
    on_error = closed_answer(rule.match.grpc_only).status
    return internal_call(LOGINS, path, CHECK_SECONDS, on_error, service, fields)


def _positions(rule: Rule) -> list[Fields]:
    """Where the claims of each login go, by `token_checks`."""
    numbered = enumerate(logins_of(rule.policies), len(rule.policies.of(JwtAuthn)))
    return [{"name": table_name(each), "position": str(position)} for position, each in numbered]


def marks(rule: Rule) -> list[str]:
    """Records on a request which logins it has met, since a refresh token may work only once."""
    logins = _positions(rule)
    return [hashlib.sha256(repr(logins).encode()).hexdigest()[:32]] if logins else []


def _unless_passed(rule: Rule) -> list[tuple[Fields, Fields]]:
    check = _check(rule)
    return [({"not_matcher": is_marked(*marks(rule))}, check)] if check else []


def _claims(rule: Rule) -> Message | None:
    logins = _positions(rule)
    return LuaPerRoute(name="run", filter_context={"logins": logins}) if logins else None


def _hand_over(rule: Rule) -> Message | None:
    if not (logins := logins_of(rule.policies)):
        return None
    forwarded = [table_name(each) for each in logins if each.forward]
    context = {"forward": forwarded[-1]} if forwarded else {}
    settings: Message = LuaPerRoute(name="run", filter_context=context)
    return settings


def without_cookies(rule: Rule, checks_again: bool, logins: tuple[Login, ...]) -> Fields:
    """Per-route settings for any rule that may get a login's cookies, since a server could replay them.

    `logins` are those of the rules that an authorization server may select, which need their cookies.
    """
    if not any(rule.upstreams()):
        return {}
    servers, has_login = rule.policies.of(Authorization), bool(logins_of(rule.policies))
    first = next((each for each in servers if each.reroutes), None) if logins else None
    settings = {}
    if servers and not (first and first.of_listener):
        own = (each for each in logins if first and each.namespace == first.upstream.service.namespace)
        spared = {each.cookie("").removeprefix(COOKIE_PREFIX): True for each in own}
        context = {"spared": spared} if spared else {}
        settings[COOKIE_REMOVAL.name] = pack(LuaPerRoute(name="run", filter_context=context))
    filters = [COOKIE_REMOVAL_AGAIN] if servers and checks_again else []
    if not has_login:  # A login's rule has it already.
        filters.append(HAND_OVER)
    return settings | {each.name: pack(LuaPerRoute(name="run")) for each in filters}


def only_with_cookies(route: Fields) -> tuple[Fields, Fields]:
    """Splits a route whose only filter removes the cookies, so that a request without any runs no filter."""
    sent = {"name": "cookie", "string_match": {"contains": COOKIE_PREFIX}}
    return route | {"match": with_header(route["match"], sent)}, route | {"typed_per_filter_config": {}}


FILTERS = (
    dataclasses.replace(slot("login", _check), after_rerouting=choice("login.again", _unless_passed)),
    HttpFilter("login_claims", idle_script(_CLAIMS_SCRIPT), _claims),
)
COOKIE_REMOVAL = HttpFilter("login_cookies", idle_script(_HAND_OVER_SCRIPT), lambda _: None)
"""Removes the sessions' cookies before an authorization server is asked."""
COOKIE_REMOVAL_AGAIN = dataclasses.replace(COOKIE_REMOVAL, name="login_cookies.again")
"""The same for the servers that come after rerouting."""
HAND_OVER = HttpFilter("login_hand_over", idle_script(_HAND_OVER_SCRIPT), _hand_over)
"""Removes the sessions' cookies, and sets the access token. It waits until no login can need them again."""
