"""Changes to the cookies that a response sets. The script is a constant, and gets the changes as data."""

from collections.abc import Iterable

from envoy.extensions.filters.http.lua.v3.lua_pb2 import Lua, LuaPerRoute
from google.protobuf.message import Message

from isoline.model.policies.cookie_rewrite import CookieRewrite
from isoline.model.rules import Backend, Rule
from isoline.render.filters.base import HttpFilter
from isoline.render.filters.lua import shared_vm
from isoline.render.protos import Fields, pack

_NAME = "cookies"
_SCRIPT = """\
local function rewritten(cookie, changes)
  local attributes = changes[cookie:match("^%s*([^=;%s]+)%s*=")] -- With no "=", it has no name.
  if not attributes then
    return cookie
  end
  local parts = {cookie:match("^[^;]*")}
  for part in cookie:gmatch(";%s*([^;]+)") do
    if not attributes[part:match("^[^=%s]*"):lower()] then
      parts[#parts + 1] = part
    end
  end
  for _, name in ipairs({"path", "domain", "secure", "samesite"}) do
    if attributes[name] and attributes[name] ~= "" then
      parts[#parts + 1] = attributes[name]
    end
  end
  return table.concat(parts, "; ")
end

function envoy_on_response(handle)
  local headers, changes, cookies = handle:headers(), handle:filterContext():get("cookies"), {}
  for index = 1, headers:getNumValues("set-cookie") do
    cookies[index] = rewritten(headers:getAtIndex("set-cookie", index - 1), changes)
  end
  headers:remove("set-cookie")
  for _, cookie in ipairs(cookies) do
    headers:add("set-cookie", cookie)
  end
end
"""


def for_backend(rule: Rule, backend: Backend) -> Fields:
    """Filter settings for a weighted cluster, which replace the route's."""
    settings = _rewriting(rule.policies.of(CookieRewrite) + backend.cookies)
    return {} if settings is None else {_NAME: pack(settings)}


def _rewriting(changes: Iterable[CookieRewrite]) -> Message | None:
    """Of two changes to one attribute, the later counts."""
    by_name: dict[str, dict[str, str]] = {}
    for change in changes:
        by_name.setdefault(change.name, {}).update(_attributes(change))
    if not by_name:
        return None
    settings: Message = LuaPerRoute(name="rewrite", filter_context={"cookies": by_name})
    return settings


def _attributes(change: CookieRewrite) -> dict[str, str]:
    """Each attribute's text, by its lower-case name. Empty text removes the attribute."""
    values = {"Path": change.path, "Domain": change.domain, "SameSite": change.same_site}
    attributes = {name.lower(): f"{name}={value}" for name, value in values.items() if value}
    if change.secure is not None:
        attributes["secure"] = "Secure" if change.secure else ""
    return attributes


# Envoy starts a Lua interpreter on each thread for each copy of a script, so routes only name this one.
_IDLE = shared_vm(Lua(source_codes={"rewrite": {"inline_string": _SCRIPT}}))
FILTERS = (HttpFilter(_NAME, _IDLE, lambda rule: _rewriting(rule.policies.of(CookieRewrite))),)
