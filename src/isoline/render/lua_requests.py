"""Lua functions that read the client's request, for constant scripts to include."""

import ipaddress
from collections.abc import Iterable

from isoline.model.policies.address_filter import Network

IS_WITHIN = """\
local function binary(number, width)
  local digits = {}
  for place = 1, width do digits[place] = bit.band(bit.rshift(number, width - place), 1) end
  return table.concat(digits)
end

local function is_within(address, prefixes)
  if not prefixes then return false end
  local bits = address:match("%d+%.[%d.]+$")
  if bits then
    bits = "v4" .. bits:gsub("(%d+)%.?", function(part) return binary(tonumber(part), 8) end)
  else
    local groups = address:gsub("%x+", function(part) return binary(tonumber(part, 16), 16) end)
    local zeros = ("0"):rep(128 - #groups:gsub(":", ""))
    bits = "v6" .. groups:gsub("::", zeros):gsub(":", "")
  end
  for _, prefix in ipairs(prefixes) do
    if bits:sub(1, #prefix) == prefix then return true end
  end
  return false
end
"""
"""Tests an address against `prefixes()`."""

VARIABLES = """\
local function escape(text, unsafe)
  return (text:gsub(unsafe, function(byte) return ("%%%02X"):format(byte:byte()) end))
end

local function client_address(handle)
  return (handle:streamInfo():downstreamRemoteAddress():match("^%[?(.-)%]?:%d+$"))
end

local in_headers = {scheme = "x-forwarded-proto", host = ":authority", path = ":path", method = ":method"}

local function variable(handle, name)
  local headers = handle:headers()
  if name == "clientAddress" then return client_address(handle) end
  if name == "escapedPath" then return escape(headers:get(":path"), "[^%w._~-]") end
  if name == "hostname" then return (headers:get(":authority"):lower():gsub(":%d*$", "")) end
  local header = in_headers[name] or name:match("^header%.(.+)$")
  if header then return not header:find("^x%-isoline%-") and headers:get(header) or "" end
end

local function filled(handle, text)
  return (text:gsub("%${([%w._-]+)}", function(name) return variable(handle, name) end))
end

local function filled_url(handle, text)
  return escape(filled(handle, text), "[^!-~]")
end
"""
"""Fills in those of model/request_variables.py."""

REMOVE_SPELLINGS = """\
local function hyphenated(name)
  return (name:gsub("[^a-z0-9]", "-"))
end

local function remove_spellings(headers, vouched)
  local copies = {}
  for name in pairs(headers) do
    if vouched[hyphenated(name)] then copies[name] = true end
  end
  for name in pairs(copies) do headers:remove(name) end
end
"""

FAIL_CLOSED = """\
function envoy_on_request(handle)
  local finished, result = pcall(refusal, handle)
  if not finished then
    handle:logErr(tostring(result))
    result = {[":status"] = "500"}
  end
  if result then handle:respond(result, "") end
end
"""
"""Answers with the headers that `refusal` returns, if any. Envoy would let a request go on if it failed."""


def prefixes(networks: Iterable[Network]) -> list[str]:
    """Each as its IP version and its leading bits."""
    parsed = ((ipaddress.ip_address(each.address), each.prefix_length) for each in networks)
    return [f"v{address.version}{format(address, 'b')[:length]}" for address, length in parsed]
