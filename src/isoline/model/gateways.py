"""One Gateway's Envoy: its ports, their filter chains, and the virtual hosts behind them."""

import enum
import ipaddress
from typing import NamedTuple

from isoline.identity import Ref, format_field
from isoline.model.policies.address_filter import AddressFilter, Network
from isoline.model.record import Origin, Record
from isoline.model.rules import NO_CHANGES, AppliedPolicy, HeaderChanges, Rule
from isoline.model.upstreams import Share

READINESS_PORT = 19001
METRICS_PORT = 19002

SELF_SIGNED = Ref("Secret", "", "self-signed")
"""Stands for a key pair that the process makes for itself. No Secret can have this name."""

CLUSTER = "Cluster"
"""The routability of a Service's cluster IP."""


class Transport(enum.StrEnum):
    TCP = "TCP"
    UDP = "UDP"


class PortKey(NamedTuple):
    gateway: Ref
    number: int
    """As the listener declares it. Envoy may bind another."""
    transport: Transport = Transport.TCP


class HostKey(NamedTuple):
    port: PortKey
    hostname: str


class ProxyPort(Record, frozen=True, order=True):
    number: int
    transport: Transport
    bound: int
    """The port that Envoy binds."""


class AddressRequest(Record, frozen=True):
    """One entry of a Gateway's `addresses`."""

    value: str = ""
    routability: str = ""

    @property
    def is_unrestricted(self) -> bool:
        """The specification reserves the second value for its tests, and gives it no guarantee."""
        return self.routability in ("", "testing.x-k8s.io/sentinel")

    @property
    def is_supported(self) -> bool:
        return self.is_unrestricted or self.routability == CLUSTER


class Proxy(Record, frozen=True):
    """What is needed to run the Envoy of a Gateway."""

    gateway: Ref
    uid: str
    ports: tuple[ProxyPort, ...]
    """The ports of every accepted listener, even one that still waits for its certificate."""
    addresses: tuple[str, ...] = ()
    """The IP addresses that the Gateway requests of a load balancer."""
    address_requests: tuple[AddressRequest, ...] = ()
    labels: tuple[tuple[str, str], ...] = ()
    annotations: tuple[tuple[str, str], ...] = ()
    class_parameters: Ref | None = None
    parameters: Ref | None = None
    built_in: bool = False
    """There is no Gateway object behind it."""
    class_name: str = ""
    service_refusal: str = ""
    """Why its Service must be left as it is, if it must."""
    has_unreadable_parameters: bool = False
    http3: tuple[int, ...] = ()
    """The HTTPS ports that also take QUIC. `ports` has a UDP port for each."""
    is_idle: bool = False
    """It is built in, and no object needs it."""


class KeyPair(Record, frozen=True):
    """PEM, already checked to be acceptable to Envoy."""

    chain: bytes
    key: bytes
    expires: float = 0
    """The first certificate's end, in Unix time."""

    def __repr__(self) -> str:
        return "KeyPair(...)"


class ClientValidation(Record, frozen=True):
    authorities: bytes
    required: bool
    """If false, a client with a missing or untrusted certificate is let in."""
    optional: bool = False
    """A client may send no certificate. If it sends one, `required` applies."""
    any_certificate: bool = False
    """A certificate is not checked, though `required` still demands one."""
    revocations: bytes = b""
    """PEM revocation lists."""
    revokes_leaf_only: bool = False
    forwarded: tuple[str, ...] | None = None
    """X-Forwarded-Client-Cert fields: `subject`, `cert`, `chain`, `dns`, `uri`. None omits the header."""
    intermediates: int | None = None
    """The most certificates between the client's and an authority."""


class TLSVersions(Record, frozen=True):
    """These can only narrow the range in the configuration file."""

    minimum: str = "1.2"
    maximum: str = "1.3"
    ciphers: tuple[str, ...] = ()
    """For TLS 1.2. Empty, or with none of the configured ones, it narrows nothing."""


class Termination(Record, frozen=True):
    certificates: tuple[Ref, ...]
    client_validation: ClientValidation | None = None
    versions: TLSVersions = TLSVersions()


class Stream(Record, frozen=True):
    """TCP, TLS or UDP proxying. With no shares, the traffic is refused."""

    origin: Origin
    shares: tuple[Share, ...] = ()
    idle_timeout: float | None = None
    listener: Origin | None = None
    address_filters: tuple[AddressFilter, ...] = ()
    applied: tuple[AppliedPolicy, ...] = ()


class Chain(Record, frozen=True):
    """A filter chain: for one TLS server name, or for a whole port without TLS."""

    server_name: str
    termination: Termination | None = None
    http: bool = True
    """If false, connections go to the `Stream` with this port and server name."""
    origin: Origin | None = None
    """The listener or host that defines the chain. Set only in `Model.terminations`."""
    address_filters: tuple[AddressFilter, ...] = ()
    """The stream's filters. Envoy tests them when it selects a chain, so they are not part of the chain."""


class ClientAddress(Record, frozen=True):
    proxy_protocol: bool = False
    trusted_hops: int = 0
    is_guess: bool = False
    """The Gateway or its parameters cannot be read, so each Envoy must keep the listener that it has."""
    trusted_networks: tuple[str, ...] = ()
    """Proxies are trusted by these CIDRs, in place of `trusted_hops`."""
    header: str = ""
    """Takes the place of X-Forwarded-For."""
    ignores_scheme: bool = False
    """The trusted proxies' X-Forwarded-Proto is not believed."""
    scheme_by_port: bool = False
    """With trusted proxies: a PROXY header that names port 443 means that the client used TLS."""
    adds_port: bool = False
    """A request that has no X-Forwarded-Port gets one."""
    peers: tuple[Network, ...] = ()
    """If there are any, only these may send a PROXY header. Other peers' connections are closed."""

    def networks(self) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
        return [ipaddress.ip_network(each, strict=False) for each in self.trusted_networks]


class Port(Record, frozen=True):
    bound: int
    tls: bool
    chains: tuple[Chain, ...]
    client_address: ClientAddress
    ipv6: bool = False
    """As well as IPv4."""
    http3: bool = False


class ConflictKind(enum.Enum):
    MATCH = "loses to an identical match in {}"
    REFLECTION = "has no effect: this host's reflection goes to {}"
    ROUTE_KIND = "has no effect on a port that has {}, since GRPCRoute outranks HTTPRoute"
    TLS = "loses this host's TLS connections to {}"
    CLIENT_VALIDATION = "answers 500 over TLS, because {} validates clients in another way"
    TLS_VERSION = "answers 500 over TLS, because {} allows an older version of TLS"
    NO_CERTIFICATE = "is not served over TLS without a tls entry, since {} is in another namespace"
    CLOSED_BY_ADDRESSES = "is closed, because the IP list of {}, which is older, has an error"
    ADDRESSES = "is covered by the IP list of {}, which is older"
    PROTECTIONS = "is covered by the host-wide policies of {}"
    OTHER_NAMESPACE = "is not covered by the host-wide protections of {}, which is in another namespace"
    REGEX_LIMIT = "is refused: its namespace is over the limit on regular expressions for this host"
    COPY_LIMIT = "is closed: its namespace is over the limit on descriptor sets and redirect lists"
    INCLUDED_COPY_LIMIT = (
        "includes {}, which is closed here: this namespace's roots are over the limit on redirect lists"
    )
    WILDCARD_COPY_LIMIT = (
        "is not served: keeping it off the hosts that refuse its namespace would copy too many descriptor "
        "sets or redirect lists"
    )
    CLOSED_LISTENER = "is closed, because {} has a protection that cannot be enforced"
    COUNTED_HEADER = "is closed, because its authorization has a context and {} counts requests by a header"
    TOO_MANY_AUTHORIZATIONS = (
        "is closed, because it and {} have more processors or authorization servers than fit"
    )
    CALLS = "refuses calls of {}, which protects them on the same Service"
    NOT_ALLOWED = "has no effect on the hosts of {}, whose allowedRoutes does not admit this namespace"
    CLOSED_BY_POLICY = "is closed, because {} has an error, or a protection that cannot be enforced here"
    ATTACHED_POLICY = "is covered by {}"
    """No finding, but a condition. It goes with the conflicts so that a report reads one table, not two."""
    NAMED_POLICY = "names {}"
    """Only for the policy's status."""


class Conflict(Record, frozen=True):
    """Something that does not take effect as written, because of another claim on its host."""

    loser: Origin
    winner: Origin
    kind: ConflictKind = ConflictKind.MATCH

    @property
    def is_error(self) -> bool:
        return self.kind in (
            ConflictKind.TLS_VERSION,
            ConflictKind.CLOSED_BY_ADDRESSES,
            ConflictKind.REGEX_LIMIT,
            ConflictKind.COPY_LIMIT,
            ConflictKind.INCLUDED_COPY_LIMIT,
            ConflictKind.WILDCARD_COPY_LIMIT,
            ConflictKind.CLOSED_LISTENER,
            ConflictKind.CLOSED_BY_POLICY,
            ConflictKind.COUNTED_HEADER,
            ConflictKind.TOO_MANY_AUTHORIZATIONS,
        )

    @property
    def message(self) -> str:
        return self.kind.value.format(f"{self.winner.ref} {format_field(self.winner.field)}".rstrip())


class Host(Record, frozen=True):
    rules: tuple[Rule, ...]
    """In order of precedence."""
    listener: Origin | None
    falls_through: bool
    """Whether a request that matches no rule goes on to the next wildcard host that covers it."""
    tls: bool = False
    chains: tuple[str, ...] = ()
    """The filter chains that may serve this host. Others get 421. Empty means any."""
    verifies_clients: bool = False
    """If false, a connection whose SNI is this hostname is accepted on any chain."""
    conflicts: tuple[Conflict, ...] = ()
    before_protected: bool = False
    """Whether it falls through to a protected rule."""
    response_headers: HeaderChanges = NO_CHANGES
    """For the refusals that belong to no rule."""
    copies: tuple[tuple[tuple[str, Ref], int], ...] = ()
    """By root namespace and object, the bytes that rules want held for each route, even if refused."""
