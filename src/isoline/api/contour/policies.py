"""Policies that shape traffic: time-outs, retries, balancing, health checks, headers and cookies."""

from typing import Annotated

import msgspec

from isoline.api.contour.shared import Count, Duration, Text, Timeout
from isoline.api.schema.declarations import Length, OneOf, Pattern, Range, Record
from isoline.api.schema.names import DNS_NAME, DNSName, PortNumber

RETRY_CONDITIONS = (
    *("5xx", "gateway-error", "reset", "reset-before-request", "connect-failure", "envoy-ratelimited"),
    *("retriable-4xx", "refused-stream", "retriable-status-codes", "retriable-headers"),
    *("http3-post-connect-failure", "cancelled", "deadline-exceeded", "internal", "resource-exhausted"),
    "unavailable",
)

RedirectStatus = Annotated[int, OneOf(301, 302, 303, 307, 308)]
AbsolutePath = Annotated[str, Pattern("/.*", "a path that starts with '/'")]


class TimeoutPolicy(Record, frozen=True, kw_only=True):
    """Time limits. In each, zero means the default and infinity none."""

    response: Timeout = ""
    """How long the whole response may take after the request ends. The default is 15s for HTTPProxy and
    Ingress."""
    idle: Timeout = ""
    """How long a request may go without any data."""
    idle_connection: Timeout = ""
    """How long an unused connection to a backend is kept. The default is 1h."""


class RetryPolicy(Record, frozen=True, kw_only=True):
    """When a failed request is sent again."""

    count: Annotated[int, Range(-1, 2**32 - 1)] = 1
    """The most retries. 0 means 1, and -1 none."""
    per_try_timeout: Timeout = ""
    """The time limit of each try."""
    retry_on: tuple[Annotated[str, OneOf(*RETRY_CONDITIONS)], ...] = ()
    """The failures to retry. The default is 5xx, which a RoutePolicy limits to idempotent methods."""
    retriable_status_codes: tuple[Count, ...] = ()
    """The statuses that retriable-status-codes stands for."""


class HeaderHashOptions(Record, frozen=True, kw_only=True):
    """Hash a request header."""

    header_name: Text
    """The header's name."""


class QueryParameterHashOptions(Record, frozen=True, kw_only=True):
    """Hash a query parameter."""

    parameter_name: Text
    """The parameter's name, which is read in lower case."""


class RequestHashPolicy(Record, frozen=True, kw_only=True):
    """One part of a request to hash. Set exactly one source."""

    terminal: bool = False
    """If the request has this part, the later entries are skipped."""
    header_hash_options: HeaderHashOptions | None = None
    query_parameter_hash_options: QueryParameterHashOptions | None = None
    hash_source_ip: bool = msgspec.field(default=False, name="hashSourceIP")
    """Hash the client's address."""


class LoadBalancerPolicy(Record, frozen=True, kw_only=True):
    """How an endpoint is picked."""

    strategy: str = ""
    """The strategy is RoundRobin (the default), WeightedLeastRequest, Random, Cookie or RequestHash."""
    request_hash_policies: tuple[RequestHashPolicy, ...] = ()
    """What RequestHash hashes."""


class SlowStartPolicy(Record, frozen=True, kw_only=True):
    """Raises a new endpoint's traffic gradually. It works only with RoundRobin and WeightedLeastRequest."""

    window: Duration
    """How long the endpoint takes to reach its full share."""
    aggression: Annotated[str, Pattern(r"[0-9]+(?:\.[0-9]+)?|\.[0-9]+", "a number such as 1.5")] = "1.0"
    """At 1.0 the traffic grows linearly. A higher value gives the endpoint its traffic sooner."""
    min_weight_percent: Annotated[int, Range(0, 100)] = 10
    """The percentage of its full share that the endpoint starts with."""


class TCPHealthCheckPolicy(Record, frozen=True, kw_only=True):
    """Checks that each endpoint accepts connections."""

    interval_seconds: int = 0
    """The time between checks. The default is 10."""
    timeout_seconds: int = 0
    """The time limit of a check. The default is 2."""
    unhealthy_threshold_count: Count = 0
    """How many failures in a row take an endpoint out. The default is 3."""
    healthy_threshold_count: Count = 0
    """How many passes in a row bring an endpoint back. The default is 2."""


class StatusRange(Record, frozen=True, kw_only=True):
    """A range of HTTP statuses."""

    start: Annotated[int, Range(100, 599)]
    """The first status in the range."""
    end: Annotated[int, Range(101, 600)]
    """The first status after the range."""


class HTTPHealthCheckPolicy(TCPHealthCheckPolicy, frozen=True, kw_only=True):
    """Checks each endpoint with a request."""

    path: str
    """The path to ask for."""
    host: str = ""
    """The Host header. The default is contour-envoy-healthcheck."""
    expected_statuses: tuple[StatusRange, ...] = ()
    """The ranges of statuses that count as healthy. The default is only 200."""


class CircuitBreakerPolicy(Record, frozen=True, kw_only=True):
    """Limits on each Envoy's concurrent work for a backend. Zero means the default."""

    max_connections: Count = 0
    """The most open connections. Further requests wait."""
    max_pending_requests: Count = 0
    """The most requests that wait for a connection."""
    max_requests: Count = 0
    """The most requests in progress."""
    max_retries: Count = 0
    """The most retries in progress."""
    per_host_max_connections: Count = 0
    """The most open connections to one endpoint."""


class HeaderValue(Record, frozen=True, kw_only=True):
    """A header to set."""

    name: Text
    """The header's name."""
    value: Text
    """The value, which may hold variables such as %REQ(x-id)%."""


class HeadersPolicy(Record, frozen=True, kw_only=True):
    """Changes to headers."""

    set: tuple[HeaderValue, ...] = ()
    """Headers to add or overwrite."""
    remove: tuple[str, ...] = ()
    """Names of headers to remove."""


class CookiePathRewrite(Record, frozen=True, kw_only=True):
    """Sets the Path attribute."""

    value: Annotated[
        str, Length(1, 4096), Pattern(r"[^;\x00-\x1f\x7f]+", "free of ';' and control characters")
    ]
    """The new path."""


class CookieDomainRewrite(Record, frozen=True, kw_only=True):
    """Sets the Domain attribute."""

    value: Annotated[str, Length(1, 4096), DNS_NAME]
    """The new domain."""


class CookieRewritePolicy(Record, frozen=True, kw_only=True):
    """Changes to the attributes of one cookie that responses set."""

    name: Annotated[
        str, Length(1, 4096), Pattern(r'[^()<>@,;:\\"/\[\]?={} \x00-\x1f\x7f]+', "the name of a cookie")
    ]
    """The cookie's name."""
    path_rewrite: CookiePathRewrite | None = None
    domain_rewrite: CookieDomainRewrite | None = None
    secure: bool | None = None
    """Adds or removes the Secure attribute."""
    same_site: Annotated[str, OneOf("Strict", "Lax", "None")] | None = None
    """Sets the SameSite attribute."""


class ReplacePrefix(Record, frozen=True, kw_only=True):
    """One replacement for the matched prefix."""

    prefix: Text = ""
    """Use it only where the route's whole prefix, with those of its includes, is this."""
    replacement: Text
    """What takes the prefix's place."""


class PathRewritePolicy(Record, frozen=True, kw_only=True):
    """Changes the path that the backend sees."""

    replace_prefix: tuple[ReplacePrefix, ...] = ()
    """The entry for the route's prefix is used, or else the one without a prefix."""


class RequestRedirectPolicy(Record, frozen=True, kw_only=True):
    """Answers with a redirect. What is not set stays as in the request."""

    scheme: Annotated[str, OneOf("http", "https")] | None = None
    """The new scheme."""
    hostname: DNSName | None = None
    """The new host."""
    port: PortNumber | None = None
    """The new port."""
    status_code: RedirectStatus = 302
    """The status to answer with."""
    path: AbsolutePath | None = None
    """Replaces the whole path."""
    prefix: AbsolutePath | None = None
    """Replaces the matched part of the path."""


class DirectResponsePolicy(Record, frozen=True, kw_only=True):
    """Answers without a backend."""

    status_code: Annotated[int, Range(200, 599)]
    """The status to answer with."""
    body: str = ""
    """The response's body, of up to 4096 bytes."""


class InternalRedirectPolicy(Record, frozen=True, kw_only=True):
    """Makes Envoy follow a backend's redirects itself."""

    max_internal_redirects: Count = 0
    """The most for one request. The default is 1."""
    redirect_response_codes: tuple[RedirectStatus, ...] = ()
    """The statuses to follow. The default is 302."""
    allow_cross_scheme_redirect: Annotated[str, OneOf("Always", "Never", "SafeOnly")] = "Never"
    """Whether the scheme may change. SafeOnly refuses a change from http to https."""
    deny_repeated_route_redirect: bool = False
    """Do not follow a redirect to a route that the request was redirected to before."""
