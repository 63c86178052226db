from envoy.extensions.filters.http.lua.v3.lua_pb2 import Lua

from isoline.render.output import digest, embed
from isoline.render.protos import serialize

_SHARED_VM_ID = 9
"""The number of a field that our protobuf package lacks."""


def shared_vm(lua: Lua) -> Lua:
    """Each filter chain has a copy of the filter. Without this, each copy has a VM on every thread."""
    settings = serialize(lua)
    return Lua.FromString(settings + embed(_SHARED_VM_ID, digest(settings).encode()))


def idle_script(script: str) -> Lua:
    """A filter whose script runs for the routes that ask for `run`."""
    # If Envoy matched the request again here, it could pick a rule whose access controls have not run.
    return shared_vm(Lua(source_codes={"run": {"inline_string": script}}, clear_route_cache={"value": False}))
