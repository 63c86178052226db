"""HTTPRoute."""

import re
from collections.abc import Iterator
from typing import Annotated

from isoline.api.gateway.filters import METHODS, HeaderValue, HTTPRouteFilter, HTTPRouteFilters
from isoline.api.gateway.shared import (
    GROUP,
    URL_PATH,
    BackendRef,
    CommonRouteSpec,
    Duration,
    HeaderName,
    Hostname,
    SectionName,
    SessionPersistence,
    check_match_count,
    check_rule_names,
    seconds,
)
from isoline.api.schema.declarations import Length, Looser, OneOf, Range, Record, Rule, Unique, Violation
from isoline.api.schema.resource import Resource
from isoline.identity import FieldPath

MatchType = Annotated[str, OneOf("Exact", "RegularExpression")]

_URL_PATH = re.compile(URL_PATH.regex)
_AMBIGUOUS_PART = re.compile(r"//|/\.\.?(?:/|\Z)|%2[fF]|#")


class HTTPPathMatch(Record, frozen=True, kw_only=True):
    type: Annotated[str, OneOf("Exact", "PathPrefix", "RegularExpression")] = "PathPrefix"
    value: Annotated[str, Length(0, 1024)] = "/"

    read_despite_errors = frozenset({"type", "value"})

    def check(self) -> Iterator[Violation]:
        if self.type not in ("Exact", "PathPrefix"):
            return
        if not self.value.startswith("/"):
            yield ("value",), "must start with '/'"
        elif part := _AMBIGUOUS_PART.search(self.value):
            yield ("value",), f"must not {'end with' if part[0].endswith('.') else 'contain'} '{part[0]}'"
        elif not _URL_PATH.fullmatch(self.value):
            yield ("value",), f"must be {URL_PATH.meaning}"


class HTTPHeaderMatch(Record, frozen=True, kw_only=True):
    type: MatchType = "Exact"
    name: HeaderName
    value: HeaderValue


class HTTPQueryParamMatch(Record, frozen=True, kw_only=True):
    type: MatchType = "Exact"
    name: HeaderName
    value: Annotated[str, Length(1, 1024)]


class HTTPRouteMatch(Record, frozen=True, kw_only=True):
    path: HTTPPathMatch = HTTPPathMatch()
    headers: Annotated[tuple[HTTPHeaderMatch, ...], Length(0, 16), Unique("name")] = ()
    query_params: Annotated[tuple[HTTPQueryParamMatch, ...], Length(0, 16), Unique("name")] = ()
    method: Annotated[str, OneOf(*METHODS)] | None = None

    read_despite_errors = frozenset({"path", "headers", "queryParams", "method"})


class HTTPBackendRef(BackendRef, frozen=True, kw_only=True):
    filters: HTTPRouteFilters = ()


class HTTPRouteTimeouts(Record, frozen=True, kw_only=True):
    request: Duration | None = None
    backend_request: Duration | None = None

    def check(self) -> Iterator[Violation]:
        request, backend_request = seconds(self.request), seconds(self.backend_request)
        if request and backend_request and backend_request > request:
            yield ("backendRequest",), "must not be longer than the request timeout"


class HTTPRouteRetry(Record, frozen=True, kw_only=True):
    codes: Annotated[tuple[Annotated[int, Range(400, 599)], ...], Unique(), Looser(())] = ()
    attempts: Annotated[int, Range(0)] = 1
    backoff: Duration | None = None


class HTTPRouteRule(Record, frozen=True, kw_only=True):
    name: SectionName | None = None
    matches: Annotated[tuple[HTTPRouteMatch, ...], Length(0, 64)] = (HTTPRouteMatch(),)
    """An explicit empty list stays empty; like the default, it matches every request."""
    filters: HTTPRouteFilters = ()
    backend_refs: Annotated[tuple[HTTPBackendRef, ...], Length(0, 16)] = ()
    timeouts: HTTPRouteTimeouts | None = None
    retry: HTTPRouteRetry | None = None
    session_persistence: SessionPersistence | None = None

    read_despite_errors = frozenset({"matches"})

    def check(self) -> Iterator[Violation]:
        for position, each in enumerate(self.filters):
            if each.request_redirect is not None and self.backend_refs:
                yield ("filters", position), "a RequestRedirect filter cannot be combined with backendRefs"
            yield from self._check_prefix_replacement(each, ("filters", position))
        for backend_position, backend in enumerate(self.backend_refs):
            for position, each in enumerate(backend.filters):
                path = ("backendRefs", backend_position, "filters", position)
                yield from self._check_prefix_replacement(each, path)

    def _check_prefix_replacement(self, each: HTTPRouteFilter, path: FieldPath) -> Iterator[Violation]:
        if len(self.matches) == 1 and self.matches[0].path.type == "PathPrefix":
            return
        for key, settings in (("requestRedirect", each.request_redirect), ("urlRewrite", each.url_rewrite)):
            if settings and settings.path and settings.path.replace_prefix_match is not None:
                yield (
                    (*path, key, "path", "replacePrefixMatch"),
                    "needs the rule to have exactly one match, of type PathPrefix",
                )


class HTTPRouteSpec(CommonRouteSpec, frozen=True, kw_only=True):
    hostnames: Annotated[tuple[Hostname, ...], Length(0, 16)] = ()
    rules: Annotated[
        tuple[HTTPRouteRule, ...],
        Length(1, 16),
        Rule(check_match_count),
        Rule(check_rule_names),
        # Older CRDs allow an empty list, and before v1.7 the standard channel allows repeated names.
        Looser((Length(0, 16), Rule(check_match_count))),
    ] = (HTTPRouteRule(),)


class HTTPRoute(Resource, frozen=True, kw_only=True):
    group = GROUP
    versions = ("v1", "v1beta1")
    plural = "httproutes"
    kept_labels = ("",)  # Another product's policy can select it by them.

    spec: HTTPRouteSpec
