"""Lua that reads JSON and a token's claims. Envoy's Lua has no decoder for JSON or base64."""

JSON_FUNCTIONS = r"""
local escapes = {b = "\b", f = "\f", n = "\n", r = "\r", t = "\t", ['"'] = '"', ["\\"] = "\\", ["/"] = "/"}
local words = {["true"] = true, ["false"] = false}

local function utf8(code)
  if code == 0 then return "\1" end -- Envoy may cut a string at a NUL.
  if code < 0x80 then return string.char(code) end
  if code >= 0xD800 and code < 0xE000 then code = 0xFFFD end
  local tail, room = "", 64
  while code >= room do
    tail, code, room = string.char(0x80 + code % 64) .. tail, math.floor(code / 64), room / 2
  end
  return string.char(256 - 2 * room + code) .. tail
end

local function read_string(text, at)
  local pieces = {}
  while true do
    local plain, mark, after = text:match('^([^"\\%z]*)(["\\])()', at)
    pieces[#pieces + 1] = assert(plain)
    if mark == '"' then return table.concat(pieces), after end
    local code = tonumber(text:match("^u(%x%x%x%x)", after) or "", 16)
    if code then
      local low = code >= 0xD800 and code < 0xDC00 and text:match("^\\u([dD][c-fC-F]%x%x)", after + 5)
      if low then code = 0x10000 + (code - 0xD800) * 1024 + tonumber(low, 16) - 0xDC00 end
      pieces[#pieces + 1], at = utf8(code), after + (low and 11 or 5)
    else
      pieces[#pieces + 1], at = assert(escapes[text:sub(after, after)]), after + 1
    end
  end
end

local function read_value(text, at, depth)
  assert(depth < 32)
  at = assert(text:find("%S", at))
  local first = text:sub(at, at)
  if first == '"' then return read_string(text, at + 1) end
  if first ~= "{" and first ~= "[" then
    local word, after = text:match("^([%w.+-]+)()", at)
    if word == "null" or words[word] ~= nil then return words[word], after end
    return assert(word:find("^-?%d") and tonumber(word)), after
  end
  local members, last = {}, first == "{" and "}" or "]"
  local mark, after = text:match("^%s*(.)()", at + 1)
  if mark == last then return members, after end
  at = at + 1
  repeat
    local key = #members + 1
    if first == "{" then
      key, at = read_string(text, assert(text:match('^%s*"()', at)))
      at = assert(text:match("^%s*:()", at))
    end
    members[key], at = read_value(text, at, depth + 1)
    mark, at = text:match("^%s*(.)()", at)
  until mark ~= ","
  assert(mark == last)
  return members, at
end

-- Nil for anything but an object of a size that holds up no other request.
local function json_object(text)
  if not text or #text > 65536 or not text:find("^%s*{") then return nil end
  local ok, value = pcall(read_value, text, 1, 0)
  return ok and value or nil
end

local sextets = {}
for value, digit in ("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"):gmatch("()(.)") do
  sextets[digit:byte()] = value - 1
end

local function claims_of(token)
  local payload, bytes, held, bits = token:match("^[%w_-]+%.([%w_-]+)%.[%w_-]*$") or "", {}, 0, 0
  for at = 1, #payload do
    held, bits = held % 256 * 64 + sextets[payload:byte(at)], bits + 6
    if bits >= 8 then
      bits = bits - 8
      bytes[#bytes + 1] = string.char(bit.rshift(held, bits) % 256)
    end
  end
  return json_object(table.concat(bytes))
end
"""
