"""Policies that decide who is served: CORS, addresses, tokens, external authorization and rate limits."""

from typing import Annotated

import msgspec

from isoline.api.contour.policies import HeaderValue
from isoline.api.contour.shared import (
    Count,
    Duration,
    DurationOrZero,
    HeaderCondition,
    Text,
    Timeout,
    UpstreamValidation,
)
from isoline.api.schema.declarations import EMPTY, FrozenMap, Length, OneOf, Pattern, Range, Record, RefersTo

Tokens = Annotated[
    tuple[Annotated[str, Pattern(r"[-a-zA-Z0-9!#$%&'*+.^_`|~]+", "an HTTP token")], ...], Length(1)
]


class CORSPolicy(Record, frozen=True, kw_only=True):
    """Lets pages of other origins call this host."""

    allow_origin: Annotated[tuple[str, ...], Length(1)]
    """The allowed origins. Each is *, an origin, or an RE2 expression."""
    allow_methods: Tokens
    """The methods that allowed origins may use."""
    allow_headers: Tokens = ()
    """The request headers that allowed origins may send."""
    expose_headers: Tokens = ()
    """The response headers that allowed origins may read."""
    allow_credentials: bool = False
    """Whether allowed origins may send cookies and other credentials."""
    allow_private_network: bool = False
    """Whether pages on public networks may call a private address."""
    max_age: DurationOrZero = ""
    """How long a browser may keep a preflight's answer."""


class IPFilterPolicy(Record, frozen=True, kw_only=True):
    """A range of client addresses."""

    source: Annotated[str, OneOf("Peer", "Remote")]
    """Peer tests the other end of the connection. Remote honours PROXY protocol and trusted hops."""
    cidr: str
    """A network, or one address."""


class RemoteJWKS(Record, frozen=True, kw_only=True):
    """Keys that Envoy fetches."""

    uri: Text
    """An http or https URL."""
    validation: UpstreamValidation | None = None
    timeout: Duration = ""
    """The time limit of a fetch. The default is 1s."""
    cache_duration: Duration = ""
    """How long fetched keys are kept. The default is 10m."""
    dns_lookup_family: Annotated[str, OneOf("auto", "v4", "v6")] = ""
    """The IP family that the URL's host is resolved to."""


class LocalJWKS(Record, frozen=True, kw_only=True):
    """Keys in a Secret of the same namespace."""

    secret_name: Annotated[Text, RefersTo("Secret")]
    """The Secret's name."""
    key: Text
    """The entry that holds the key set."""


class JWTProvider(Record, frozen=True, kw_only=True):
    """An issuer of JSON Web Tokens. Set exactly one source of keys."""

    name: Text
    """The name by which routes require this provider."""
    default: bool = False
    """Require this provider's token unless the route names another provider."""
    issuer: str = ""
    """The iss claim that a token must have."""
    audiences: tuple[str, ...] | None = None
    """A token's aud claim must hold one of these."""
    remote_jwks: RemoteJWKS | None = msgspec.field(default=None, name="remoteJWKS")
    local_jwks: LocalJWKS | None = msgspec.field(default=None, name="localJWKS")
    forward_jwt: bool = msgspec.field(default=False, name="forwardJWT")
    """Pass the token on to the backend."""


class JWTVerificationPolicy(Record, frozen=True, kw_only=True):
    """Chooses which provider's token is required, instead of the default provider's."""

    require: str = ""
    """The name of a provider."""
    disabled: bool = False
    """Require no token."""


class ExtensionReference(Record, frozen=True, kw_only=True):
    """Names an ExtensionService."""

    api_version: Text = ""
    """If set, this must be projectcontour.io/v1alpha1."""
    namespace: Text = ""
    """The ExtensionService's namespace. The default is this object's."""
    name: Annotated[Text, RefersTo("ExtensionService", whole_record=True)] = ""
    """The ExtensionService's name."""


class AuthorizationPolicy(Record, frozen=True, kw_only=True):
    """How external authorization applies."""

    disabled: bool = False
    """Skip the check."""
    context: FrozenMap[str] = EMPTY
    """Entries that a gRPC server gets with each check."""


class HeaderNameMatch(Record, frozen=True, kw_only=True):
    """Picks headers by name. Set exactly one form."""

    exact: str = ""
    """Matches the whole name."""
    prefix: str = ""
    """Matches the start of the name."""
    suffix: str = ""
    """Matches the end of the name."""
    contains: str = ""
    """Matches any part of the name."""
    ignore_case: bool = False
    """Compare without regard to case."""


class HTTPAuthorizationSettings(Record, frozen=True, kw_only=True):
    """Settings for a server whose serviceType is http."""

    path_prefix: str = ""
    """A prefix for the path that the server gets."""
    allowed_authorization_headers: tuple[HeaderNameMatch, ...] = ()
    """Request headers that the server sees."""
    allowed_upstream_headers: tuple[HeaderNameMatch, ...] = ()
    """Headers of the server's answer that the backend sees."""


class AuthorizationBody(Record, frozen=True, kw_only=True):
    """Sends the request's body with the check."""

    max_request_bytes: Annotated[int, Range(1, 2**31 - 1)] = 1024
    """The most bytes of the body to send."""
    allow_partial_message: bool = False
    """Send the start of a longer body, rather than answer 413."""
    pack_as_bytes: bool = False
    """Send the body as bytes rather than text."""


class AuthorizationServer(Record, frozen=True, kw_only=True):
    """An external server that must allow each request."""

    extension_ref: ExtensionReference = ExtensionReference()
    service_type: Annotated[str, OneOf("http", "grpc")] = "grpc"
    """The server's protocol."""
    http_settings: HTTPAuthorizationSettings | None = None
    auth_policy: AuthorizationPolicy | None = None
    response_timeout: Timeout = ""
    """The time limit of a check. The default is the ExtensionService's, or else 200ms."""
    fail_open: bool = False
    """Let requests through when the server fails."""
    with_request_body: AuthorizationBody | None = None


class LocalRateLimitPolicy(Record, frozen=True, kw_only=True):
    """A limit that each Envoy counts by itself."""

    requests: Annotated[int, Range(1, 2**31 - 1)]
    """How many requests are allowed in each unit of time."""
    unit: Annotated[str, OneOf("second", "minute", "hour")]
    """The unit of time."""
    burst: Count = 0
    """How many extra requests may come at once."""
    response_status_code: Annotated[int, Range(400, 599)] | None = None
    """The status of a refusal. The default is 429."""
    response_headers_to_add: tuple[HeaderValue, ...] = ()
    """Headers to set on a refusal."""


class GenericKey(Record, frozen=True, kw_only=True):
    """A fixed entry."""

    key: str = ""
    """The entry's key. The default is generic_key."""
    value: Text
    """The entry's value."""


class RequestHeaderEntry(Record, frozen=True, kw_only=True):
    """An entry with a header's value. Without that header, the descriptor is not sent."""

    header_name: Text
    """The header's name."""
    descriptor_key: Text
    """The entry's key."""


class HeaderMatchEntry(Record, frozen=True, kw_only=True):
    """An entry with the key header_match, for requests whose headers pass a test."""

    headers: Annotated[tuple[HeaderCondition, ...], Length(1)] = ()
    """The tests, which must all pass."""
    expect_match: bool = True
    """If false, the entry is for the requests that fail the test."""
    value: Text
    """The entry's value."""


class RemoteAddressEntry(Record, frozen=True, kw_only=True):
    """An entry with the key remote_address and the client's address."""


class DescriptorEntry(Record, frozen=True, kw_only=True):
    """One key and value. Set exactly one kind."""

    generic_key: GenericKey | None = None
    request_header: RequestHeaderEntry | None = None
    request_header_value_match: HeaderMatchEntry | None = None
    remote_address: RemoteAddressEntry | None = None


class Descriptor(Record, frozen=True, kw_only=True):
    """What the rate-limit service counts a request under."""

    entries: Annotated[tuple[DescriptorEntry, ...], Length(1)]
    """The descriptor's entries, in order. Each sets exactly one field."""


class GlobalRateLimitPolicy(Record, frozen=True, kw_only=True):
    """A limit that the rate-limit service counts across all Envoys."""

    disabled: bool = False
    """Do not use the descriptors that would be inherited."""
    descriptors: Annotated[tuple[Descriptor, ...], Length(1)] = ()
    """What the service counts each request under."""


class RateLimitPolicy(Record, frozen=True, kw_only=True):
    """Limits on the rate of requests."""

    local: LocalRateLimitPolicy | None = None
    global_: GlobalRateLimitPolicy | None = msgspec.field(default=None, name="global")
