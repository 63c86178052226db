"""Taking rendered routes apart again, to find and replace one that Envoy refuses."""

import re
from collections.abc import Mapping, Sequence

from envoy.config.route.v3.route_components_pb2 import VirtualHost
from msgspec.structs import replace

from isoline.identity import Ref
from isoline.render.output import Kind, Part, Resource, RouteTable, embed, resource
from isoline.render.protos import direct_response, encode_routes, serialize
from isoline.render.routes.matches import EVERYTHING

_PROBE_DOMAIN = "isoline-probe.invalid"
_PROBE_HOST = serialize(VirtualHost(name="probe", domains=[_PROBE_DOMAIN]))
# Protobuf marks its debug text, and escapes the line breaks in strings. Envoy cuts a message at 4,096 bytes.
_DUMP = re.compile(r"goo\.gle/debug\w*\s.*?(?:\n: |(?P<cut>\Z))", re.DOTALL)


def reason_in(refusal: str) -> str:
    """Envoy prints a whole invalid resource before the reason. It may hold keys, or other teams' routes."""
    return _DUMP.sub(
        lambda dump: "" if dump["cut"] is None else "a field is invalid; see Envoy's log", refusal
    )


def split(routes: bytes) -> list[bytes]:
    return [encode_routes(route) for route in VirtualHost.FromString(routes).routes]


def owner(route: bytes) -> Ref | None:
    """The object that the route came from, with which its name begins."""
    steps = VirtualHost.FromString(route).routes[0].name.split("/")
    return Ref(*steps[:3]) if len(steps) > 3 else None


def refers_to(holder: Resource, name: str) -> bool:
    """Whether a string field equals `name`. Protobuf puts the length first, so a longer name is no match."""
    return embed(1, name.encode())[1:] in holder.wire


def closed(route: bytes) -> bytes:
    """The same match, answering 500."""
    original = VirtualHost.FromString(route).routes[0]
    return encode_routes(direct_response(original.name, original.match, 500))


def without_match(route: bytes) -> bytes:
    """Replaces a route whose match Envoy rejects: with nothing, or if it may protect, a catch-all 500."""
    original = VirtualHost.FromString(route).routes[0]
    if original.typed_per_filter_config or original.HasField("direct_response"):
        return encode_routes(direct_response(original.name, EVERYTHING, 500))
    return b""


def with_replacements(part: Part, replacements: Mapping[bytes, bytes]) -> Part:
    routes = b"".join(replacements.get(route, route) for route in split(part.routes))
    return replace(part, stored_routes=routes)


def probe(table: RouteTable, routes: Sequence[bytes]) -> Resource:
    """A table that Envoy always rejects: for one of `routes` if any is bad, else for a duplicate domain."""
    head = embed(1, table.name.encode())  # Just the name: the rest would crowd Envoy's reason out.
    hosts = embed(2, b"".join([_PROBE_HOST, *routes])) + embed(2, _PROBE_HOST)
    return resource(Kind.TABLE, table.name, head + hosts)


def probe_passed(refusal: str) -> bool:
    return f"Duplicate entry of domain {_PROBE_DOMAIN}" in refusal
