"""The filters of HTTPRoute, GRPCRoute and listeners."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from isoline.api.gateway.shared import (
    URL_PATH,
    BackendObjectReference,
    HeaderName,
    LocalObjectReference,
    PreciseHostname,
)
from isoline.api.schema.declarations import (
    Length,
    Looser,
    OneOf,
    Pattern,
    Range,
    Record,
    Rule,
    Unique,
    Violation,
    check_union,
    repeats,
)
from isoline.api.schema.names import PortNumber

METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH")

HeaderValue = Annotated[
    str,
    Length(1, 4096),
    Pattern(
        r"[!-~](?:[\t ]?[!-~])*", "printable ASCII, with single spaces between words and none at the ends"
    ),
    # The standard channel's CRDs have no pattern here.
    Looser((Length(1, 4096), Pattern(r"[^\x00-\x08\x0a-\x1f\x7f]+", "free of control characters"))),
]
CORSOrigin = Annotated[
    str,
    Length(1, 253),
    Pattern(
        r"\*|https?://(?:(?:\*\.)?[-a-zA-Z0-9]+(?:\.[-a-zA-Z0-9]+)*|\*)(?::[0-9]{1,5})?",
        "'*' or an origin with no path, such as https://example.com or https://*.example.com:8443",
    ),
]


class HTTPHeader(Record, frozen=True, kw_only=True):
    name: HeaderName
    value: HeaderValue


class HTTPHeaderFilter(Record, frozen=True, kw_only=True):
    set: Annotated[tuple[HTTPHeader, ...], Length(0, 16), Unique("name")] = ()
    add: Annotated[tuple[HTTPHeader, ...], Length(0, 16), Unique("name")] = ()
    remove: Annotated[tuple[str, ...], Length(0, 16), Unique()] = ()


class Fraction(Record, frozen=True, kw_only=True):
    numerator: Annotated[int, Range(0)]
    denominator: Annotated[int, Range(1)] = 100

    def check(self) -> Iterator[Violation]:
        if self.numerator > self.denominator:
            yield ("numerator",), "must not exceed denominator"


class HTTPRequestMirrorFilter(Record, frozen=True, kw_only=True):
    backend_ref: BackendObjectReference
    percent: Annotated[int, Range(0, 100)] | None = None
    fraction: Fraction | None = None

    def check(self) -> Iterator[Violation]:
        if self.percent is not None and self.fraction is not None:
            yield ("fraction",), "cannot be combined with percent"


class HTTPPathModifier(Record, frozen=True, kw_only=True):
    type: Annotated[str, OneOf("ReplaceFullPath", "ReplacePrefixMatch")]
    replace_full_path: Annotated[str, Length(0, 1024)] | None = None
    replace_prefix_match: Annotated[str, Length(0, 1024)] | None = None

    def check(self) -> Iterator[Violation]:
        members = (
            ("ReplaceFullPath", "replaceFullPath", self.replace_full_path),
            ("ReplacePrefixMatch", "replacePrefixMatch", self.replace_prefix_match),
        )
        return check_union("type", self.type, members)


class HTTPRequestRedirectFilter(Record, frozen=True, kw_only=True):
    scheme: Annotated[str, OneOf("http", "https")] | None = None
    hostname: PreciseHostname | None = None
    path: HTTPPathModifier | None = None
    port: PortNumber | None = None
    status_code: Annotated[int, OneOf(301, 302, 303, 307, 308)] = 302


class HTTPURLRewriteFilter(Record, frozen=True, kw_only=True):
    hostname: PreciseHostname | None = None
    path: HTTPPathModifier | None = None


def _check_wildcard_is_alone(values: Sequence[str]) -> Iterator[Violation]:
    if "*" in values and len(values) > 1:
        yield (), "cannot have '*' beside other values"


_WILDCARD_ALONE = Rule(_check_wildcard_is_alone)


class HTTPCORSFilter(Record, frozen=True, kw_only=True):
    allow_origins: Annotated[tuple[CORSOrigin, ...], Length(0, 64), Unique(), _WILDCARD_ALONE] = ()
    allow_credentials: bool = False
    allow_methods: Annotated[
        tuple[Annotated[str, OneOf(*METHODS, "*")], ...], Length(0, 9), Unique(), _WILDCARD_ALONE
    ] = ()
    allow_headers: Annotated[tuple[HeaderName, ...], Length(0, 64), Unique(), _WILDCARD_ALONE] = ()
    expose_headers: Annotated[tuple[HeaderName, ...], Length(0, 64), Unique()] = ()
    max_age: Annotated[int, Range(1)] = 5


class GRPCAuthConfig(Record, frozen=True, kw_only=True):
    allowed_headers: Annotated[tuple[str, ...], Length(0, 64), Unique()] = ()


class HTTPAuthConfig(Record, frozen=True, kw_only=True):
    path: Annotated[str, Length(0, 1024), URL_PATH] | None = None
    allowed_headers: Annotated[tuple[str, ...], Length(0, 64), Unique()] = ()
    allowed_response_headers: Annotated[tuple[str, ...], Length(0, 64), Unique()] = ()


class ForwardBodyConfig(Record, frozen=True, kw_only=True):
    max_size: Annotated[int, Range(0), Looser(())] = 0


class HTTPExternalAuthFilter(Record, frozen=True, kw_only=True):
    protocol: Annotated[str, OneOf("HTTP", "GRPC")]
    backend_ref: BackendObjectReference
    grpc: GRPCAuthConfig | None = None
    http: HTTPAuthConfig | None = None
    forward_body: ForwardBodyConfig | None = None

    def check(self) -> Iterator[Violation]:
        return check_union(
            "protocol", self.protocol, (("GRPC", "grpc", self.grpc), ("HTTP", "http", self.http))
        )


_COMMON_TYPES = ("RequestHeaderModifier", "ResponseHeaderModifier", "RequestMirror", "ExtensionRef")


class RouteFilter(Record, frozen=True, kw_only=True):
    """What the filters of both route kinds have."""

    type: str
    request_header_modifier: HTTPHeaderFilter | None = None
    response_header_modifier: HTTPHeaderFilter | None = None
    request_mirror: HTTPRequestMirrorFilter | None = None
    extension_ref: LocalObjectReference | None = None

    def check(self) -> Iterator[Violation]:
        members = (
            ("RequestHeaderModifier", "requestHeaderModifier", self.request_header_modifier),
            ("ResponseHeaderModifier", "responseHeaderModifier", self.response_header_modifier),
            ("RequestMirror", "requestMirror", self.request_mirror),
            ("ExtensionRef", "extensionRef", self.extension_ref),
        )
        return check_union("type", self.type, members)


class GRPCRouteFilter(RouteFilter, frozen=True, kw_only=True):
    type: Annotated[str, OneOf(*_COMMON_TYPES)]


class HTTPRouteFilter(RouteFilter, frozen=True, kw_only=True):
    type: Annotated[str, OneOf(*_COMMON_TYPES, "RequestRedirect", "URLRewrite", "CORS", "ExternalAuth")]
    request_redirect: HTTPRequestRedirectFilter | None = None
    url_rewrite: HTTPURLRewriteFilter | None = None
    cors: HTTPCORSFilter | None = None
    external_auth: HTTPExternalAuthFilter | None = None

    def check(self) -> Iterator[Violation]:
        members = (
            ("RequestRedirect", "requestRedirect", self.request_redirect),
            ("URLRewrite", "urlRewrite", self.url_rewrite),
            ("CORS", "cors", self.cors),
            ("ExternalAuth", "externalAuth", self.external_auth),
        )
        yield from super().check()
        yield from check_union("type", self.type, members)


class ListenerFilter(Record, frozen=True, kw_only=True):
    type: Annotated[str, OneOf("ExternalAuth", "ExtensionRef")]
    external_auth: HTTPExternalAuthFilter | None = None
    extension_ref: LocalObjectReference | None = None

    def check(self) -> Iterator[Violation]:
        members = (
            ("ExternalAuth", "externalAuth", self.external_auth),
            ("ExtensionRef", "extensionRef", self.extension_ref),
        )
        return check_union("type", self.type, members)


class ListenerFilters(Record, frozen=True, kw_only=True):
    requests: Annotated[tuple[ListenerFilter, ...], Length(0, 16)] = ()


_ONCE_ONLY = frozenset(
    {"RequestHeaderModifier", "ResponseHeaderModifier", "RequestRedirect", "URLRewrite", "CORS"}
)


def _check_combination(filters: Sequence[RouteFilter]) -> Iterator[Violation]:
    types = [each.type for each in filters]
    for position, _ in repeats(name if name in _ONCE_ONLY else None for name in types):
        yield (position,), f"a {types[position]} filter cannot be repeated"
    if "RequestRedirect" in types and "URLRewrite" in types:
        yield (), "cannot have both a RequestRedirect and a URLRewrite filter"


HTTPRouteFilters = Annotated[tuple[HTTPRouteFilter, ...], Length(0, 16), Rule(_check_combination)]
GRPCRouteFilters = Annotated[tuple[GRPCRouteFilter, ...], Length(0, 16), Rule(_check_combination)]
