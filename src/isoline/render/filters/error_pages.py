"""Error pages. Constant scripts change a response's body, the headers that describe it, and maybe its status.

Envoy's custom_response filter would drop headers such as `www-authenticate`, or send the client's request on
to the page's server. Each step is a filter of its own so that the body streams: if a script buffered the old
body or the page, a large one would turn the status into 500.
"""

import functools

from envoy.extensions.filters.http.lua.v3.lua_pb2 import Lua, LuaPerRoute
from google.protobuf.message import Message

from isoline.model.policies.error_pages import (
    FETCH_SECONDS,
    MAX_PAGE_BYTES,
    ErrorPage,
    ErrorPages,
    ServedPage,
)
from isoline.model.request_variables import VARIABLE
from isoline.model.rules import Rule
from isoline.render.filters.base import HttpFilter
from isoline.render.filters.lua import shared_vm
from isoline.render.listeners.internal_listeners import PAGES
from isoline.render.lua_requests import VARIABLES
from isoline.render.protos import Fields
from isoline.render.state.pages import table_name

_HTML = "text/html; charset=utf-8"
_NOTES = "isoline.error_pages"
"""The scripts' namespace of dynamic metadata."""

_ADD_BODY = f"""\
function envoy_on_response(handle)
  if handle:headers():get(":status") < "400" then return end
  if not handle:streamInfo():dynamicMetadata():get("{_NOTES}") then return end
  for _ in handle:bodyChunks() do return end
  handle:body(true):setBytes("") -- An empty chunk, for the page to replace.
end
"""
_FETCH = f"""\
{VARIABLES}
function envoy_on_request(handle)
  local headers = handle:headers()
  local is_grpc = (headers:get("content-type") or ""):lower():find("^application/grpc")
  if headers:get(":method") ~= "HEAD" and not is_grpc then
    local values = {{}}
    for _, name in ipairs(handle:filterContext():get("variables") or {{}}) do
      values[name] = escape(variable(handle, name), "[^ -~]")
    end
    handle:streamInfo():dynamicMetadata():set("{_NOTES}", "wanted", next(values) and values or true)
  end
end

local function page_for(handle, status)
  for _, page in ipairs(handle:filterContext():get("pages")) do
    if page.statuses:find(status, 1, true) then return page end
  end
end

function envoy_on_response(handle)
  local status = handle:headers():get(":status")
  if status < "400" or not handle:streamInfo():dynamicMetadata():get("{_NOTES}") then return end
  local page = page_for(handle, status)
  if not page then return end
  local request = {{[":method"] = "GET", [":authority"] = page.host, [":path"] = page.path}}
  request["x-status-code"] = status
  local values = handle:streamInfo():dynamicMetadata():get("{_NOTES}").wanted
  if values == true then values = {{}} end
  for name, text in pairs(page.headers or {{}}) do
    local value = text:gsub("%${{status}}", status):gsub("%${{([%w._-]+)}}", values)
    if value ~= "" then request[name == "host" and ":authority" or name] = value end
  end
  local options = {{timeout_ms = {FETCH_SECONDS * 1000}, send_xff = false, trace_sampled = false}}
  local answer, text = handle:httpCall(page.cluster, request, nil, options)
  local is_page = answer[":status"] == "200" or (page.sets_status and answer["x-envoy-upstream-service-time"])
  if not is_page or answer["content-encoding"] or not text then return end
  if #text > {MAX_PAGE_BYTES} or text:find("\\0", 1, true) then return end -- Metadata would cut it there.
  local notes = handle:streamInfo():dynamicMetadata()
  notes:set("{_NOTES}", "type", page.type or answer["content-type"] or "{_HTML}")
  notes:set("{_NOTES}", "text", text)
  if page.sets_status then notes:set("{_NOTES}", "status", answer[":status"]) end
end
"""
_REPLACE = f"""\
local of_the_old_body = {{
  "content-encoding", "content-language", "content-disposition", "content-location", "content-md5",
  "content-digest", "repr-digest", "digest", "etag", "last-modified", "transfer-encoding",
}}

function envoy_on_response(handle)
  local headers = handle:headers()
  if headers:get(":status") < "400" then return end
  local page = handle:streamInfo():dynamicMetadata():get("{_NOTES}")
  if not (page and page.text) then return end
  for _, name in ipairs(of_the_old_body) do headers:remove(name) end
  if page.status then headers:replace(":status", page.status) end
  headers:replace("content-type", page.type)
  headers:replace("content-length", #page.text)
  local unsent = page.text
  for chunk in handle:bodyChunks() do
    chunk:setBytes(unsent)
    unsent = ""
  end
end
"""


def _fetching(rule: Rule) -> Message | None:
    return _settings(pages) if (pages := rule.policies.get(ErrorPages)) else None


@functools.lru_cache(maxsize=64)  # All the routes under a Gateway's policy share them.
def _settings(pages: ErrorPages) -> Message:
    served = (page.source for page in pages.pages if isinstance(page.source, ServedPage))
    read = {each[2:-1] for page in served for _, value in page.headers for each in VARIABLE.findall(value)}
    context = {"pages": list(map(_page, pages.pages))} | ({"variables": sorted(read)} if read else {})
    settings: Message = LuaPerRoute(name="fetch", filter_context=context)
    return settings


def _page(page: ErrorPage) -> Fields:
    source, content_type = page.source, page.content_type
    place: Fields
    if isinstance(source, ServedPage):
        place = {"cluster": source.upstream.name, "host": source.upstream.service.name, "path": source.path}
        place |= {"headers": dict(source.headers), "sets_status": source.sets_status}
    else:
        place = {"cluster": PAGES, "host": PAGES, "path": f"/{table_name(source)}"}
        content_type = content_type or _HTML
    statuses = " ".join(map(str, page.statuses))
    return place | {"statuses": statuses} | ({"type": content_type} if content_type else {})


def _idle(name: str, script: str) -> Message:
    lua = Lua(source_codes={name: {"inline_string": script}}, clear_route_cache={"value": False})
    idle: Message = shared_vm(lua)
    return idle


def _step(name: str, script: str) -> HttpFilter:
    """One that needs no settings."""
    on = LuaPerRoute(name=name)
    return HttpFilter(
        f"error_pages.{name}", _idle(name, script), lambda rule: on if rule.policies.of(ErrorPages) else None
    )


FILTERS = (  # A response meets them from last to first.
    _step("replace", _REPLACE),
    HttpFilter("error_pages.fetch", _idle("fetch", _FETCH), _fetching),
    _step("add_body", _ADD_BODY),
)
