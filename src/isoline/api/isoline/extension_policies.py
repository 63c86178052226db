"""The parts of GatewayParameters that name an ExtensionService. The docstrings are the CRD's descriptions.

The ExtensionService is in the namespace of the parameters, so nobody can direct calls to another's.
"""

from collections.abc import Iterator
from typing import Annotated

from isoline.api.schema.declarations import Length, Pattern, Range, Record, RefersTo, Unique, Violation
from isoline.api.schema.names import DNSName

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


class TracingPolicy(Record, frozen=True, kw_only=True):
    """Send spans to an OpenTelemetry collector."""

    extension_service: Annotated[DNSName, RefersTo("ExtensionService")]
    """The collector's ExtensionService, in the namespace of these parameters."""
    service_name: Text = "isoline"
    """The service.name of the spans."""
    samples_per_million: Annotated[int, Range(0, 1_000_000)] = 1_000_000
    """How many requests to trace, in steps of 100. A request marked as not sampled is not traced."""
    tags: Annotated[tuple[TracingTag, ...], Length(0, 64), Unique("name")] = ()
    """Attributes to add to each span."""


class AccessLogPolicy(Record, frozen=True, kw_only=True):
    """Send an entry for each request and TCP connection to a server of Envoy's access-log protocol."""

    extension_service: Annotated[DNSName, RefersTo("ExtensionService")]
    """The server's ExtensionService, in the namespace of these parameters."""
    log_name: Text = "isoline"
    """Tells the server which log this is."""
    request_headers: HeaderNames = ()
    """Request headers to record beyond the usual ones."""
    response_headers: HeaderNames = ()
    """Response headers to record beyond the usual ones."""


class RateLimitServicePolicy(Record, frozen=True, kw_only=True):
    """The server that decides global rate limits."""

    extension_service: Annotated[DNSName, RefersTo("ExtensionService")]
    """The server's ExtensionService, in the namespace of these parameters."""
    domain: Text = "contour"
    """The set of limits to ask about."""
    fail_open: bool = False
    """Let requests through when the server does not answer."""
    limit_headers: bool = False
    """Add X-RateLimit headers to responses."""
    resource_exhausted: bool = False
    """Give limited gRPC calls RESOURCE_EXHAUSTED in place of UNAVAILABLE."""
