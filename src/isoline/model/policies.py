"""Who may make a request, how often, and other things that happen around a rule's action."""

import enum
from collections.abc import Iterator

from isoline.model.matching.matches import ValueMatch
from isoline.model.record import Record
from isoline.model.upstreams import Upstream


class Template(Record, frozen=True):
    """A header value with facts about the request in it."""

    parts: tuple[str, ...]
    """Plain text and the names of variables in turn, starting with text."""


HeaderValue = str | Template


class Cors(Record, frozen=True):
    origins: tuple[str, ...]
    """Each is `*` or an origin, whose host may start with a wildcard."""
    methods: tuple[str, ...]
    headers: tuple[str, ...]
    exposed_headers: tuple[str, ...]
    credentials: bool
    max_age: int | None
    origin_patterns: tuple[str, ...] = ()
    private_network: bool = False
    forwards_other_preflights: bool = False
    """Whether the backend answers a preflight from an origin that is not allowed."""


class Authorization(Record, frozen=True):
    """An external server that must allow each request."""

    upstream: Upstream
    grpc: bool
    request_headers: tuple[str, ...] = ()
    """What the server sees beyond its protocol's minimum. For gRPC, none means all."""
    response_headers: tuple[str, ...] = ()
    """What is copied from an HTTP server's answer to the request, in place of the client's."""
    path_prefix: str = ""
    body_bytes: int = 0
    request_patterns: tuple[ValueMatch, ...] = ()
    response_patterns: tuple[ValueMatch, ...] = ()
    """Both match headers by name, beside those that are listed."""
    partial_body: bool = False
    """A longer body is cut, rather than refused."""
    body_as_text: bool = False
    timeout: float = 10
    """0 means none."""
    fail_open: bool = False
    context: tuple[tuple[str, str], ...] = ()
    """For a gRPC server. Of a rule's servers that do not reroute, at most one may have any."""
    reroutes: bool = False
    """The request is matched again, within its host, with the server's changes. For a host's server only."""
    withheld_headers: tuple[str, ...] = ()
    """What the server never sees. One with a context can have none."""
    fixed_headers: tuple[str, ...] = ()
    """What the server cannot set or remove. One with a context can have none."""


class Network(Record, frozen=True):
    address: str
    prefix_length: int
    peer: bool
    """The other end of the connection, whatever trusted proxies say of the client."""


class AddressFilter(Record, frozen=True):
    allow: bool
    """Whether these networks are the only ones let in, or the only ones kept out."""
    networks: tuple[Network, ...]


class RemoteKeys(Record, frozen=True):
    uri: str
    upstream: Upstream
    timeout: float
    lifetime: float | None = None


class LocalKeys(Record, frozen=True):
    key_set: bytes

    def __repr__(self) -> str:
        return "LocalKeys(...)"  # Symmetric keys are secret.


class JwtAuthn(Record, frozen=True):
    """A request must carry a valid JSON Web Token."""

    keys: RemoteKeys | LocalKeys
    issuer: str = ""
    audiences: tuple[str, ...] = ()
    forward: bool = False


class LocalRateLimit(Record, frozen=True):
    """A token bucket in each proxy."""

    requests: int
    period: int
    burst: int = 0
    status: int = 429
    headers: tuple[tuple[str, HeaderValue], ...] = ()
    owner: str = ""
    """The rule or host whose bucket it is, in words that no edit to anything else changes."""


class EntryKind(enum.Enum):
    CONSTANT = "constant"
    HEADER = "header"
    """`value` names the header."""
    MATCH = "match"
    MISMATCH = "mismatch"
    CLIENT_ADDRESS = "client address"


class DescriptorEntry(Record, frozen=True):
    kind: EntryKind
    key: str = ""
    value: str = ""
    headers: tuple[ValueMatch, ...] = ()


class LimitService(Record, frozen=True):
    upstream: Upstream
    domain: str
    timeout: float | None = None
    """None leaves it to the proxy, and 0 means none."""
    fail_open: bool = False
    limit_headers: bool = False
    resource_exhausted: bool = False


class GlobalRateLimit(Record, frozen=True):
    """An external server counts requests by these descriptors."""

    service: LimitService
    descriptors: tuple[tuple[DescriptorEntry, ...], ...]

    @property
    def headers(self) -> tuple[str, ...]:
        """The request headers that it counts by."""
        entries = [entry for each in self.descriptors for entry in each]
        names = [entry.value for entry in entries if entry.kind is EntryKind.HEADER]
        names += (test.name for entry in entries for test in entry.headers)
        return tuple(sorted({name.lower() for name in names}))


class CookieRewrite(Record, frozen=True):
    """To the attributes of a cookie that a response sets. None leaves one alone."""

    name: str
    path: str | None = None
    domain: str | None = None
    secure: bool | None = None
    same_site: str | None = None


class RestMethod(Record, frozen=True):
    path: str
    """Of the gRPC call."""
    bindings: tuple[tuple[str, str], ...]
    """The REST requests that stand for it: each an HTTP method, or `*`, and a regex for the path."""


class Transcoding(Record, frozen=True):
    """REST requests become gRPC calls, of these methods alone."""

    descriptor_set: bytes
    methods: tuple[RestMethod, ...]
    preserve_field_names: bool = False
    print_defaults: bool = False

    def __repr__(self) -> str:
        return f"Transcoding({', '.join(each.path for each in self.methods)})"


class Policies(Record, frozen=True):
    """Kept apart from the rule, because most rules have none."""

    address_filters: tuple[AddressFilter, ...] = ()
    jwt_authns: tuple[JwtAuthn, ...] = ()
    """Every filter and every check must pass."""
    local_limits: tuple[LocalRateLimit, ...] = ()
    """A request takes a token from each in turn, until one has none."""
    global_limit: GlobalRateLimit | None = None
    cookies: tuple[CookieRewrite, ...] = ()
    grpc_web: bool = False
    transcoding: Transcoding | None = None
    delegates: bool = False
    """Other routes may divide this rule's requests."""
    leads_to_protected: bool = False
    """It redirects to HTTPS, where the same requests have a protection."""

    def then(self, later: "Policies") -> "Policies":
        """Nothing in `later` can loosen a protection."""
        if NO_POLICIES in (self, later):
            return later if self == NO_POLICIES else self
        return Policies(
            self.address_filters + later.address_filters,
            self.jwt_authns + later.jwt_authns,
            _smallest_first(self.local_limits + later.local_limits),
            _both(self.global_limit, later.global_limit),
            self.cookies + later.cookies,
            self.grpc_web or later.grpc_web,
            later.transcoding or self.transcoding,
            self.delegates or later.delegates,
            self.leads_to_protected or later.leads_to_protected,
        )

    def compact(self) -> "Policies":
        """All rules that have none share one instance, to save memory."""
        return NO_POLICIES if self == NO_POLICIES else self

    def upstreams(self) -> Iterator[Upstream]:
        yield from (each.keys.upstream for each in self.jwt_authns if isinstance(each.keys, RemoteKeys))
        if self.global_limit:
            yield self.global_limit.service.upstream


NO_POLICIES = Policies()


def _smallest_first(limits: tuple[LocalRateLimit, ...]) -> tuple[LocalRateLimit, ...]:
    """So that the requests which a small bucket refuses do not empty a larger one."""
    return tuple(sorted(dict.fromkeys(limits), key=lambda each: each.requests + each.burst))


def _both(first: GlobalRateLimit | None, later: GlobalRateLimit | None) -> GlobalRateLimit | None:
    """A Gateway has one rate-limit service."""
    if not (first and later):
        return first or later
    return GlobalRateLimit(first.service, tuple(dict.fromkeys(first.descriptors + later.descriptors)))
