"""What rendering hands to the xDS server: serialized resources, and the clusters that each depends on."""

import enum
import functools
import hashlib
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from isoline.identity import Ref
from isoline.model.record import Record, sorted_set

_WORTH_COMPRESSING = 1024
_WINDOW_BITS = -12


class Kind(enum.StrEnum):
    CLUSTER = "type.googleapis.com/envoy.config.cluster.v3.Cluster"
    ENDPOINTS = "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment"
    SECRET = "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret"
    FILTER = "type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig"
    TABLE = "type.googleapis.com/envoy.config.route.v3.RouteConfiguration"
    SCOPE = "type.googleapis.com/envoy.config.route.v3.ScopedRouteConfiguration"
    CHAIN = "type.googleapis.com/envoy.config.listener.v3.FilterChain"
    LISTENER = "type.googleapis.com/envoy.config.listener.v3.Listener"
    RUNTIME = "type.googleapis.com/envoy.service.runtime.v3.Runtime"


class Warming(enum.Enum):
    """What shows that a cluster is ready for traffic."""

    ENDPOINTS = "Envoy has ACKed its endpoints"
    CLUSTER = "Envoy has ACKed the cluster, which also waits for DNS, a health check or a secret"


class Resource(Record, frozen=True):
    name: str
    version: str
    content: "bytes | tuple[bytes, ...] | RouteTable"
    """Empty if only the version is known. To save memory, pieces and a table's parts are joined on demand."""
    clusters: tuple[str, ...] = ()
    """These must be warm before this resource is sent, and must outlive it."""
    warming: Warming = Warming.ENDPOINTS
    parts: tuple["Part", ...] = ()
    chains: Mapping[str, "Resource"] | None = None
    """The filter chains that a listener has Envoy discover, by name. None if it cannot have any."""
    secrets: tuple[str, ...] = ()
    """Those of a filter chain."""
    is_guess: bool = False
    """A listener that must not be sent. Envoy keeps the one that it has."""
    by_zone: Mapping[str, "Resource"] | None = None
    """For endpoints: what the Envoys of a zone get instead."""

    @property
    def wire(self) -> bytes:
        """A serialized DeltaDiscoveryResponse with only this resource. Several can be concatenated."""
        if isinstance(content := self.content, bytes):
            return content
        return b"".join(content) if isinstance(content, tuple) else _serialized(content, self.parts).wire

    def for_zone(self, zone: str) -> "Resource":
        return self.by_zone.get(zone, self) if self.by_zone else self

    def __repr__(self) -> str:
        return f"Resource({self.name!r}, {self.version!r})"  # The bytes may hold a private key.


class RouteTable(Record, frozen=True):
    name: str
    listener: str
    head: bytes


class _Compressed(bytes):
    __slots__ = ()


def compressed(routes: bytes) -> bytes:
    """For a Part. Routes with policies repeat themselves, and shrink to a quarter."""
    if len(routes) <= _WORTH_COMPRESSING:
        return routes
    # By default, zlib takes longer to set up its 256 KB than to compress a host.
    packer = zlib.compressobj(1, wbits=_WINDOW_BITS, memLevel=4)
    return _Compressed(packer.compress(routes) + packer.flush())


class Part(Record, frozen=True):
    """One serialized virtual host. Each Envoy's route tables are assembled from the parts it is ready for."""

    table: RouteTable
    hostname: str
    head: bytes
    stored_routes: bytes
    """Perhaps `compressed`."""
    clusters: tuple[str, ...]
    """What the routes need: clusters, rate-limit buckets, filters and a broader wildcard's copy."""
    scope: Resource | None
    users: tuple[tuple[str, Ref], ...] = ()
    """Each cluster, with each object whose rules use it."""
    last_route: bytes = b""
    """The end of `routes`, if it hands all other requests to a broader wildcard's copy."""

    @property
    def routes(self) -> bytes:
        routes = self.stored_routes
        return zlib.decompress(routes, _WINDOW_BITS) if isinstance(routes, _Compressed) else routes


PartKey = tuple[str, str]
"""A listener's name and a hostname."""


@dataclass
class Update:
    """What changed for one Gateway. None means removed."""

    resources: dict[tuple[Kind, str], Resource | None] = field(default_factory=dict)
    parts: dict[PartKey, Part | None] = field(default_factory=dict)
    exists: bool = True
    unaccepted: bool = False
    """The Gateway gets no Envoy, but those that it has go on."""
    suspended: bool = False
    """Its Envoys must keep their routing."""


Updates = dict[Ref, Update]


def embed(number: int, body: bytes) -> bytes:
    """Protobuf's encoding of a length-delimited field, so that finished messages nest without a parse."""
    return _field_head(number, len(body)) + body


@functools.lru_cache(maxsize=1024)
def _field_head(number: int, size: int) -> bytes:
    head = bytearray()
    for value in number << 3 | 2, size:
        while value >= 0x80:
            head.append(value & 0x7F | 0x80)
            value >>= 7
        head.append(value)
    return bytes(head)


_TYPE_URLS = {kind: embed(1, kind.encode()) for kind in Kind}


def digest(content: bytes) -> str:
    """Versions come from the content, so that all replicas agree."""
    return hashlib.sha256(content).hexdigest()[:16]


def resource(
    kind: Kind,
    name: str,
    body: bytes,
    clusters: Iterable[str] = (),
    *,
    warming: Warming = Warming.ENDPOINTS,
    version: str = "",
) -> Resource:
    version = version or digest(body)
    packed = _TYPE_URLS[kind] + embed(2, body)
    wire = embed(2, embed(1, version.encode()) + embed(2, packed) + embed(3, name.encode()))
    return Resource(name, version, wire, sorted_set(clusters) if clusters else (), warming)


def sharing(whole: Resource, *pieces: bytes) -> Resource:
    """The same resource, with no copy of these large pieces of its content. Give them in order."""
    content, rest = list[bytes](), whole.wire
    for piece in filter(None, pieces):
        before, found, rest = rest.partition(piece)
        content += before, found
    return replace(whole, content=(*content, rest))


def assemble(table: RouteTable, parts: Iterable[Part]) -> Resource:
    ordered = tuple(sorted(parts, key=lambda part: part.hostname))
    clusters = sorted_set(cluster for part in ordered for cluster in part.clusters)
    return Resource(table.name, _serialized(table, ordered).version, table, clusters, parts=ordered)


@functools.lru_cache(maxsize=4)  # A changed table goes to every Envoy.
def _serialized(table: RouteTable, parts: tuple[Part, ...]) -> Resource:
    body = b"".join([table.head, *(embed(2, part.head + part.routes) for part in parts)])
    return resource(Kind.TABLE, table.name, body)


def bridge(new: Part, old: Part) -> Part:
    """A transitional virtual host with the routes of `new`, followed by those of `old`."""
    routes = b"".join(each.routes.removesuffix(each.last_route) for each in (new, old)) + new.last_route
    clusters = new.clusters + old.clusters
    return Part(new.table, new.hostname, new.head, routes, clusters, new.scope, last_route=new.last_route)
