"""The parts of GatewayParameters that name a server. The docstrings are the CRD's descriptions.

The server is in the namespace of the parameters, so nobody can direct calls to another's.
"""

from collections.abc import Iterator
from typing import Annotated

from isoline.api.schema.declarations import Length, Pattern, Range, Record, RefersTo, Unique, Violation
from isoline.api.schema.names import DNSName, PortNumber

Text = Annotated[str, Length(1, 253), Pattern(r"[ -~]+", "printable ASCII")]
HeaderName = Annotated[str, Length(1, 256), Pattern(r":?[-A-Za-z0-9!#$%&'*+.^_`|~]+", "a header's name")]
HeaderNames = Annotated[tuple[HeaderName, ...], Length(0, 64), Unique()]


class TracingTag(Record, frozen=True, kw_only=True):
    name: Text
    """The attribute's key."""
    literal: Text | None = None
    """A fixed value."""
    request_header: HeaderName | None = None
    """The header that supplies the value."""

    def check(self) -> Iterator[Violation]:
        if (self.literal is None) == (self.request_header is None):
            yield (), "must set either literal or requestHeader"


class ServiceReference(Record, frozen=True, kw_only=True):
    """A Service in the same namespace. It must take gRPC without TLS, and answer within a second."""

    name: Annotated[DNSName, RefersTo("Service", whole_record=True)]
    """The Service's name."""
    port: PortNumber
    """The Service's port."""


class ServerPolicy(Record, frozen=True, kw_only=True):
    service: ServiceReference | None = None
    extension_service: Annotated[DNSName, RefersTo("ExtensionService")] | None = None
    """An ExtensionService in the same namespace, instead of service. It can set TLS and a timeout."""

    def check(self) -> Iterator[Violation]:
        if (self.service is None) == (self.extension_service is None):
            yield (), "must have exactly one of service and extensionService"


class TracingPolicy(ServerPolicy, frozen=True, kw_only=True):
    """Sends spans to an OpenTelemetry collector, by OTLP over gRPC. A span's URL has no query."""

    service_name: Text = "isoline"
    """The service.name of the spans."""
    samples_per_million: Annotated[int, Range(0, 1_000_000)] = 1_000_000
    """How many requests to trace, in steps of 100. A request marked as not sampled is not traced."""
    tags: Annotated[tuple[TracingTag, ...], Length(0, 64), Unique("name")] = ()
    """Attributes to add to each span."""


class AccessLogPolicy(ServerPolicy, frozen=True, kw_only=True):
    """Sends an entry for each request and TCP connection to a gRPC access log server, whatever
    accesslog-level says. The entries include the query."""

    log_name: Text = "isoline"
    """The name by which the server knows this log."""
    request_headers: HeaderNames = ()
    """Request headers to record beyond the usual ones."""
    response_headers: HeaderNames = ()
    """Response headers to record beyond the usual ones."""


class RateLimitServicePolicy(ServerPolicy, frozen=True, kw_only=True):
    """The server that decides global rate limits."""

    domain: Text = "contour"
    """The set of limits to ask about."""
    fail_open: bool = False
    """Let requests through when the server does not answer."""
    limit_headers: bool = False
    """Add X-RateLimit headers to responses."""
    resource_exhausted: bool = False
    """Give limited gRPC calls RESOURCE_EXHAUSTED in place of UNAVAILABLE."""
