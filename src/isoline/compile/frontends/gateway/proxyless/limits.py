"""The features of a GRPCRoute that gRPC clients do not support."""

import re
from collections.abc import Iterator

import re2

from isoline.api.gateway.backends import XBackend
from isoline.api.gateway.filters import RouteFilter
from isoline.api.gateway.grpcroute import GRPCRoute, GRPCRouteMatch, GRPCRouteRule
from isoline.compile.frontends.gateway.routes.service_parents import service_parents
from isoline.compile.regexes import regex_error
from isoline.model.record import Origin
from isoline.model.reports import Finding

# The transport adds these after the client has chosen a route.
_LATE_HEADERS = frozenset(
    {"content-type", "grpc-accept-encoding", "grpc-encoding", "grpc-timeout", "host", "te", "user-agent"}
)
_ANY_BYTE = re.compile(r"(?<!\\)(?:\\\\)*\\C")
_UTF8 = re2.Options()
_UTF8.log_errors = False


def unsupported_fields(route: GRPCRoute) -> list[Finding]:
    """Why the route's Service parents refuse it, whatever other objects exist."""
    return [
        Finding(origin, "UnsupportedValue", f"the gRPC clients of a Service parent cannot {what}")
        for position, rule in enumerate(route.spec.rules if service_parents(route) else ())
        for origin, what in _of_rule(Origin(route.ref, ("spec", "rules", position)), rule)
    ]


def _filters_of(origin: Origin, rule: GRPCRouteRule) -> Iterator[tuple[Origin, RouteFilter]]:
    owners = [(origin.at("backendRefs", i), each.filters) for i, each in enumerate(rule.backend_refs)]
    for owner, filters in [(origin, rule.filters), *owners]:
        yield from ((owner.at("filters", i), each) for i, each in enumerate(filters))


def _of_rule(origin: Origin, rule: GRPCRouteRule) -> Iterator[tuple[Origin, str]]:
    for position, match in enumerate(rule.matches):
        yield from _of_match(origin.at("matches", position), match)
    for here, each in _filters_of(origin, rule):
        named = each.extension_ref
        yield here, f"apply {named.kind} {named.name}" if named else f"apply a {each.type} filter"
    for position, backend in enumerate(rule.backend_refs):
        if backend.kind == XBackend.kind:
            yield origin.at("backendRefs", position, "kind"), "reach an XBackend"
    if rule.session_persistence:
        yield origin.at("sessionPersistence"), "keep sessions"


def _of_match(origin: Origin, match: GRPCRouteMatch) -> Iterator[tuple[Origin, str]]:
    patterns: dict[Origin, str | None] = {}
    if (method := match.method) and method.type == "RegularExpression":
        patterns[origin.at("method", "service")] = method.service
        patterns[origin.at("method", "method")] = method.method
    for position, header in enumerate(match.headers):
        name = header.name.lower()
        if name in _LATE_HEADERS or name.endswith("-bin"):
            yield origin.at("headers", position, "name"), f"route by the header {name}"
        if header.type == "RegularExpression":
            patterns[origin.at("headers", position, "value")] = header.value
    for here, pattern in patterns.items():
        if pattern and not regex_error(pattern) and not _is_portable(pattern):
            yield here, "read a regular expression that works on bytes"


def _is_portable(pattern: str) -> bool:
    """Envoy matches bytes and the clients match characters. A regex that they reject would void all rules."""
    try:
        re2.compile(pattern, _UTF8)
    except re2.error:
        return False
    finally:
        re2.purge()
    return not _ANY_BYTE.search(pattern)
