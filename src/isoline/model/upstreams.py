"""Where traffic goes."""

import enum
import hashlib

import msgspec

from isoline.identity import Ref
from isoline.model.matching.hostnames import is_address
from isoline.model.record import Record


class Protocol(enum.Enum):
    HTTP1 = "http"
    HTTP2 = "h2"
    TCP = "tcp"
    UDP = "udp"


class Endpoint(Record, frozen=True, order=True):
    address: str
    port: int
    weight: int = 1
    """At 0 the endpoint is draining: it keeps its sessions and gets no new ones."""
    health_port: int = 0
    zone: str = ""
    """Set only if its upstream prefers an Envoy's own zone."""

    @property
    def needs_dns(self) -> bool:
        return not is_address(self.address)


class UpstreamTLS(Record, frozen=True):
    server_name: str
    authorities: bytes | None
    """CA certificates in PEM. None means the system's trust store."""
    dns_names: tuple[str, ...] = ()
    uris: tuple[str, ...] = ()
    client_certificate: Ref | None = None
    verified: bool = True
    alpn: tuple[str, ...] = ()
    """Only for TCP proxying. For HTTP, ALPN follows from the protocol."""


class RetryBudget(Record, frozen=True):
    percent: int
    minimum: int


class Balancing(enum.Enum):
    ROUND_ROBIN = "round robin"
    LEAST_REQUEST = "least request"
    RANDOM = "random"
    HASH = "hash"


class SlowStart(Record, frozen=True):
    window: float
    aggression: float
    minimum_percent: int


class HealthCheck(Record, frozen=True):
    interval: int
    timeout: int
    unhealthy_after: int
    healthy_after: int
    path: str | None = None
    """None means a TCP check, which only opens a connection."""
    host: str = ""
    statuses: tuple[tuple[int, int], ...] = ()
    """Each range excludes its end. Empty means only 200."""
    port: int | None = None
    """The Service port to check, if it is not the one that takes the traffic."""
    grpc_service: str | None = None
    """Ask gRPC's health service about this name, in place of `path`. Empty means the whole server."""


class Limits(Record, frozen=True):
    """Circuit breakers, for each Envoy and upstream. 0 means the default."""

    connections: int = 0
    pending_requests: int = 0
    requests: int = 0
    retries: int = 0
    connections_per_endpoint: int = 0


class OutlierDetection(Record, frozen=True):
    """An endpoint that keeps failing requests gets none for a while."""

    errors: int
    interval: float
    shortest: float
    longest: float
    most_percent: int


class Tuning(Record, frozen=True, omit_defaults=True):
    """Rarely used settings of an upstream, kept apart to save memory."""

    balancing: Balancing = Balancing.ROUND_ROBIN
    slow_start: SlowStart | None = None
    health_check: HealthCheck | None = None
    limits: Limits = Limits()
    idle_timeout: float | None = None
    """For a connection. None means Envoy's default, and 0 means no time-out."""
    ip_version: int | None = None
    """Resolve a DNS name to addresses of this version only."""
    outlier_detection: OutlierDetection | None = None
    connect_timeout: float | None = None
    """None leaves it to the configuration file, and 0 means none."""
    proxy_protocol: bool = False
    """Each connection starts with a PROXY protocol header, of version 1. Only without TLS."""
    mirror: bool = False
    """The upstream gets only mirrored requests, which are abandoned before they delay the real ones."""


UNTUNED = Tuning()


class Share(Record, frozen=True):
    upstream: "Upstream | None"
    """None where the reference is broken: that share of the traffic fails."""
    weight: int = 1


class Upstream(Record, frozen=True, omit_defaults=True):
    """A set of endpoints and how to talk to them. It becomes an Envoy cluster."""

    service: Ref
    port: int
    protocol: Protocol
    tls: UpstreamTLS | None = None
    retry_budget: RetryBudget | None = None
    address: Endpoint | None = None
    """A fixed address or DNS name, in place of the Service's endpoints."""
    blend: tuple[Share, ...] = ()
    """Other upstreams whose endpoints this one pools, by weight."""
    fixed_name: str = ""
    tuning: Tuning | None = None
    same_zone: bool = False
    """Its Service asks that clients use the endpoints of their own zone."""

    @property
    def prefers_zone(self) -> bool:
        """A hash must lead to one endpoint from every zone."""
        return self.same_zone and (self.tuning or UNTUNED).balancing is not Balancing.HASH

    def tuned(self, **settings: object) -> "Upstream":
        tuning = msgspec.structs.replace(self.tuning or UNTUNED, **settings)
        return msgspec.structs.replace(self, tuning=None if tuning == UNTUNED else tuning)

    @property
    def label(self) -> str:
        """The name that people read."""
        if self.blend:
            return " + ".join(share.upstream.label for share in self.blend if share.upstream)
        if not self.service.namespace:  # A server that a URL names.
            return f"{self.service.name}:{self.port}"
        kind = "" if self.service.kind == "Service" else f"{self.service.kind} "
        return f"{kind}{self.service.namespace}/{self.service.name}:{self.port}"

    @property
    def name(self) -> str:
        """Covers every setting, so that a change makes a new upstream beside the old one."""
        if self.fixed_name:
            return self.fixed_name
        plain = f"{self.service.namespace}/{self.service.name}/{self.port}/{self.protocol.value}"
        if self.service.kind == "Service" and self == Upstream(self.service, self.port, self.protocol):
            return plain
        return f"{plain}/{hashlib.sha256(msgspec.json.encode(self)).hexdigest()[:16]}"
