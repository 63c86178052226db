"""The cache of fetched JSON Web Key Sets.

Envoy's jwt_authn filter loses its keys whenever its route table changes. So it fetches them through an
internal listener, which never changes and caches each key set. Only fetches go there, never requests.
"""

from urllib.parse import urlsplit

from envoy.extensions.filters.http.lua.v3.lua_pb2 import Lua

from isoline.model.policies.jwt_authn import RemoteKeys
from isoline.render.listeners.internal_listeners import KEY_SETS, internal_listener
from isoline.render.protos import Fields, duration, extension

_DEFAULT_LIFETIME = 600
_FILTER_CACHE_FRACTION = 0.01
"""The fraction of the lifetime for which jwt_authn keeps its own copy, which can outlast the cache's."""

# The cache key has the cluster, which is named for the policy's object, so no two objects share an entry.
_SCRIPT = """\
local kept = {}

function envoy_on_request(handle)
  local headers, now = handle:headers(), handle:timestamp()
  local host, asked = headers:get(":authority"), headers:get(":path")
  local entry = kept[host .. asked]
  if entry == nil or entry.expiry <= now then
    for name, each in pairs(kept) do
      if each.expiry <= now then
        kept[name] = nil
      end
    end
    local lifetime, timeout, cluster, path = asked:match("^/(%d+),(%d+),([^,]+),(.*)$")
    local request = {[":method"] = "GET", [":authority"] = host, [":path"] = path}
    request["user-agent"] = headers:get("user-agent")
    local answer, body = handle:httpCall(cluster, request, nil, tonumber(timeout))
    -- An error page or a set with no keys must not be kept.
    if answer[":status"] ~= "200" or not (body or ""):find('^%s*{.*"keys"%s*:%s*%[%s*{') then
      handle:respond({[":status"] = "502"}, "")
    end
    entry = {body = body, expiry = now + tonumber(lifetime)}
    kept[host .. asked] = entry
  end
  handle:respond({[":status"] = "200"}, entry.body)
end
"""

LISTENER = internal_listener(
    KEY_SETS, extension("cache", Lua(default_source_code={"inline_string": _SCRIPT})), route_config={}
)


def remote_jwks(keys: RemoteKeys) -> Fields:
    host = urlsplit(keys.uri).netloc
    path = keys.uri.partition(f"//{host}")[2] or "/"
    lifetime = keys.lifetime or _DEFAULT_LIFETIME
    asked = f"/{_millis(lifetime)},{_millis(keys.timeout)},{keys.upstream.name},{path}"
    return {
        "http_uri": {"uri": f"http://{host}{asked}", "cluster": KEY_SETS, "timeout": duration(keys.timeout)},
        "cache_duration": duration(_millis(lifetime * _FILTER_CACHE_FRACTION) / 1000),
    }


def _millis(seconds: float) -> int:
    return max(round(seconds * 1000), 1)
