"""One Gateway's proxy: its ports, their TLS chains, and the hosts behind them."""

import enum
from typing import NamedTuple

from isoline.identity import Ref, format_field
from isoline.model.policies.address_filter import AddressFilter
from isoline.model.record import Origin, Record
from isoline.model.rules import Rule
from isoline.model.upstreams import Share

READINESS_PORT = 19001
METRICS_PORT = 19002


class Transport(enum.StrEnum):
    TCP = "TCP"
    UDP = "UDP"


class PortKey(NamedTuple):
    gateway: Ref
    number: int
    """As declared, whatever the proxy binds."""
    transport: Transport = Transport.TCP


class HostKey(NamedTuple):
    port: PortKey
    hostname: str


class Exposure(Record, frozen=True, order=True):
    number: int
    transport: Transport
    bound: int
    """The port that the proxy opens for it."""


class Proxy(Record, frozen=True):
    """What it takes to run an accepted Gateway."""

    gateway: Ref
    uid: str
    ports: tuple[Exposure, ...]
    """Those of every accepted listener, even one that still waits for its certificate."""
    addresses: tuple[str, ...] = ()
    """The IP addresses that were asked for."""
    labels: tuple[tuple[str, str], ...] = ()
    annotations: tuple[tuple[str, str], ...] = ()
    class_parameters: Ref | None = None
    parameters: Ref | None = None
    built_in: bool = False
    """It stands for no Gateway object, and its Envoy is not ours to run."""
    class_name: str = ""


class KeyPair(Record, frozen=True):
    """PEM, known to be acceptable to the proxy."""

    chain: bytes
    key: bytes

    def __repr__(self) -> str:
        return "KeyPair(...)"


class ClientValidation(Record, frozen=True):
    authorities: bytes
    required: bool
    """Otherwise a missing or untrusted certificate is let in."""
    optional: bool = False
    """A client may show no certificate, though one that it shows is treated as `required` says."""
    any_certificate: bool = False
    """A certificate is not checked, though `required` still demands one."""
    revocations: bytes = b""
    """PEM revocation lists."""
    revokes_leaf_only: bool = False
    forwarded: tuple[str, ...] | None = None
    """What backends learn beside its hash: `subject`, `cert`, `chain`, `dns`, `uri`. None is nothing."""


class TLSVersions(Record, frozen=True):
    """These can only narrow the proxy's own range."""

    minimum: str = "1.2"
    maximum: str = "1.3"


class Termination(Record, frozen=True):
    certificates: tuple[Ref, ...]
    client_validation: ClientValidation | None = None
    versions: TLSVersions = TLSVersions()


class Stream(Record, frozen=True):
    """Connections or datagrams passed on unread. With no shares they are refused."""

    origin: Origin
    shares: tuple[Share, ...] = ()
    idle_timeout: float | None = None
    listener: Origin | None = None
    address_filters: tuple[AddressFilter, ...] = ()


class Chain(Record, frozen=True):
    """What happens to the connections of one TLS server name, or of a whole port without TLS."""

    server_name: str
    termination: Termination | None = None
    http: bool = True
    """Otherwise the stream with this port and name takes them."""
    origin: Origin | None = None
    """The listener or host that asks for it. Only `Model.terminations` tells."""
    address_filters: tuple[AddressFilter, ...] = ()
    """Its stream's. They decide who gets the chain, and are no part of it."""


class ClientAddress(Record, frozen=True):
    proxy_protocol: bool = False
    trusted_hops: int = 0


class Port(Record, frozen=True):
    bound: int
    tls: bool
    chains: tuple[Chain, ...]
    client_address: ClientAddress
    ipv6: bool = False
    """As well as IPv4."""


class ConflictKind(enum.Enum):
    MATCH = "loses to an identical match in {}"
    REFLECTION = "has no effect: this host's reflection goes to {}"
    TLS = "loses this host's TLS connections to {}"
    CLIENT_VALIDATION = "answers 500 over TLS, because {} validates clients in another way"
    PROTECTIONS = "is covered by the host-wide policies of {}"
    REGEX_LIMIT = "is refused: its namespace is over the limit on regular expressions for this host"
    CLOSED_LISTENER = "is closed, because {} has a protection that cannot be enforced"
    CALLS = "answers 403 to calls of {}, which protects them on the same Service"
    NOT_ALLOWED = "has no effect on the hosts of {}, whose allowedRoutes does not admit this namespace"


class Conflict(Record, frozen=True):
    """Something that does not take effect as written, because of another claim on its host."""

    loser: Origin
    winner: Origin
    kind: ConflictKind = ConflictKind.MATCH

    @property
    def is_error(self) -> bool:
        return self.kind in (ConflictKind.REGEX_LIMIT, ConflictKind.CLOSED_LISTENER)

    @property
    def message(self) -> str:
        return self.kind.value.format(f"{self.winner.ref} {format_field(self.winner.field)}")


class Host(Record, frozen=True):
    rules: tuple[Rule, ...]
    """In order of precedence."""
    listener: Origin | None
    falls_through: bool
    """Whether a request that matches no rule goes on to the next broader host."""
    tls: bool = False
    chains: tuple[str, ...] = ()
    """The TLS chains that may reach it; others get 421. Empty means any."""
    verifies_clients: bool = False
    """If not, a connection made for this very name is let in whichever chain it is on."""
    conflicts: tuple[Conflict, ...] = ()
    before_protected: bool = False
    """Whether it falls through to a protected rule."""
