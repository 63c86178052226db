"""Corrects URLs and cookies in a backend's response. The script is a constant, and gets the texts as data."""

from envoy.extensions.filters.http.lua.v3.lua_pb2 import LuaPerRoute
from google.protobuf.message import Message
from msgspec.structs import asdict

from isoline.model.policies.response_rewrite import ResponseRewrite
from isoline.model.rules import Forward, Rule
from isoline.render.filters.base import HttpFilter
from isoline.render.filters.lua import idle_script

_SCRIPT = """\
local function with_start(text, change)
  return text:sub(1, #change[1]) == change[1] and change[2] .. text:sub(#change[1] + 1) or text
end

local function bare(domain)
  return (domain:lower():gsub("^%.", ""))
end

function envoy_on_response(handle)
  local headers, context, cookies = handle:headers(), handle:filterContext(), {}
  local location = context:get("location")
  local domain, path = context:get("cookie_domain"), context:get("cookie_path")
  if location and headers:get("location") then
    headers:replace("location", with_start(headers:get("location"), location))
  end
  local delay, url = (headers:get("refresh") or ""):match("^(.-[uU][rR][lL]=)(.*)")
  if location and url then
    headers:replace("refresh", delay .. with_start(url, location))
  end
  for index = 1, headers:getNumValues("set-cookie") do
    local cookie = headers:getAtIndex("set-cookie", index - 1)
    cookies[index] = cookie:gsub("(;%s*)(%a+)=([^;]*)", function(gap, name, value)
      if domain and name:lower() == "domain" and bare(value) == bare(domain[1]) then
        return gap .. name .. "=" .. domain[2]
      elseif path and name:lower() == "path" then
        return gap .. name .. "=" .. with_start(value, path)
      end
    end)
  end
  headers:remove("set-cookie")
  for _, cookie in ipairs(cookies) do
    headers:add("set-cookie", cookie)
  end
end
"""


def _for_rule(rule: Rule) -> Message | None:
    if not isinstance(rule.action, Forward) or not (policy := rule.policies.get(ResponseRewrite)):
        return None
    changes = {name: list(pair) for name, pair in asdict(policy).items() if pair}
    settings: Message = LuaPerRoute(name="run", filter_context=changes)
    return settings


FILTERS = (HttpFilter("response_rewrite", idle_script(_SCRIPT), _for_rule),)
