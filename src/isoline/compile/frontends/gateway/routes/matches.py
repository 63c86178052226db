"""The matches of HTTPRoute and GRPCRoute, and their precedence.

Where part of a match cannot be built, the result matches at least what was meant, and an error is recorded.
The result keeps the precedence of what was written.
"""

import re
from collections.abc import Callable, Sequence

from isoline.api.gateway.filters import METHODS
from isoline.api.gateway.grpcroute import GRPCHeaderMatch, GRPCMethodMatch, GRPCRouteMatch
from isoline.api.gateway.httproute import HTTPHeaderMatch, HTTPPathMatch, HTTPQueryParamMatch, HTTPRouteMatch
from isoline.compile.fail_closed import meant_path
from isoline.compile.frontends.gateway.route_findings import RouteFindings
from isoline.compile.http_text import is_token
from isoline.compile.regexes import regex_error, widened
from isoline.model.matching.matches import Match, PathKind, ValueKind, ValueMatch
from isoline.model.matching.path_escapes import normal_spelling
from isoline.model.record import Origin
from isoline.model.rules import Rank

_GRPC, _HTTP = 0, 1
_HOSTNAME = re.compile(r"[-A-Za-z0-9._]{1,253}")
_PATH_ORDER = {PathKind.EXACT: 0, PathKind.REGEX: 1, PathKind.SEGMENTS: 2}


REFLECTION: list[tuple[Match, Rank]] = [
    (Match(PathKind.SEGMENTS, f"/{service}", grpc_only=True), (_GRPC, -len(service), 0, 0, 0, 0))
    for service in ("grpc.reflection.v1.ServerReflection", "grpc.reflection.v1alpha.ServerReflection")
]


def http_match(origin: Origin, spec: HTTPRouteMatch, findings: RouteFindings) -> tuple[Match, Rank]:
    kind, path = _path(origin.at("path"), spec.path, findings)
    method = (spec.method or "").upper()
    match = Match(
        kind,
        path,
        method=method if method in METHODS else None,
        headers=_headers(origin.at("headers"), spec.headers, findings),
        query=_values(origin.at("queryParams"), spec.query_params, str, findings),
    )
    return match, (
        _HTTP,
        _PATH_ORDER[kind],
        -len(spec.path.value if kind is PathKind.REGEX else path),  # As written, even if it was widened.
        not method,
        -len({each.name.lower() for each in spec.headers}),
        -len({each.name for each in spec.query_params}),
    )


def grpc_match(origin: Origin, spec: GRPCRouteMatch, findings: RouteFindings) -> tuple[Match, Rank]:
    method, here = spec.method or GRPCMethodMatch(), origin.at("method")
    kind, path = _method_path(here, _readable(here, method, findings), findings)
    headers = _headers(origin.at("headers"), spec.headers, findings)
    tests = len({each.name.lower() for each in spec.headers})
    rank = (_GRPC, -len(method.service or ""), -len(method.method or ""), -tests, 0, 0)
    return Match(kind, path, headers=headers, grpc_only=True), rank


def _path(origin: Origin, path: HTTPPathMatch, findings: RouteFindings) -> tuple[PathKind, str]:
    if findings.is_invalid(origin):
        return _meant(path)
    if path.type == "RegularExpression":
        valid = _check_regex(origin.at("value"), path.value, findings)
        return PathKind.REGEX, path.value if valid else widened(path.value)
    value = normal_spelling(path.value)
    return (PathKind.EXACT, value) if path.type == "Exact" else (PathKind.SEGMENTS, value.rstrip("/"))


def _meant(path: HTTPPathMatch) -> tuple[PathKind, str]:
    """The likely meaning of an invalid path. `/` is also the default for a value that could not be read."""
    value = None if path.type.lower().startswith("reg") else meant_path(path.value)
    if value is None or value == "/":
        start = path.value.removeprefix("^")
        return PathKind.REGEX, widened(start if start.startswith("/") else "")
    return (PathKind.EXACT, value) if path.type.lower() == "exact" else (PathKind.SEGMENTS, value.rstrip("/"))


def _readable(origin: Origin, spec: GRPCMethodMatch, findings: RouteFindings) -> GRPCMethodMatch:
    if findings.is_invalid(origin.at("type")):
        return GRPCMethodMatch()
    return GRPCMethodMatch(
        type=spec.type,
        service=None if findings.is_invalid(origin.at("service")) else spec.service,
        method=None if findings.is_invalid(origin.at("method")) else spec.method,
    )


def _method_path(origin: Origin, spec: GRPCMethodMatch, findings: RouteFindings) -> tuple[PathKind, str]:
    if spec.type == "RegularExpression":
        parts = [
            f"(?:{_unanchored(value)})"
            if value and _check_regex(origin.at(field), value, findings)
            else "[^/]+"
            for field, value in (("service", spec.service), ("method", spec.method))
        ]
        pattern = "/" + "/".join(parts)
        valid = _check_regex(origin, pattern, findings)
        return (PathKind.REGEX, pattern) if valid else (PathKind.SEGMENTS, "")
    service = (spec.service or "").removeprefix(".")
    if not spec.method:
        return PathKind.SEGMENTS, service and f"/{service}"
    if service:
        return PathKind.EXACT, f"/{service}/{spec.method}"
    return PathKind.REGEX, f"/[^/]+/{spec.method}"


def _unanchored(pattern: str) -> str:
    """Anchors mean nothing to a whole-value match, but would never hold in the middle of a path."""
    pattern = pattern.removeprefix("^")
    return pattern if pattern.endswith("\\$") else pattern.removesuffix("$")


def _headers(
    origin: Origin, specs: Sequence[HTTPHeaderMatch | GRPCHeaderMatch], findings: RouteFindings
) -> tuple[ValueMatch, ...]:
    return tuple(map(_like_a_hostname, _values(origin, specs, str.lower, findings)))


def _like_a_hostname(header: ValueMatch) -> ValueMatch:
    """Makes a match on Host ignore case and port, so that neither can be used to get around the rule."""
    if header.name == "host" and header.kind is ValueKind.EXACT and _HOSTNAME.fullmatch(header.value):
        return ValueMatch("host", ValueKind.REGEX, f"(?i){re.escape(header.value.lower())}(?::[0-9]*)?")
    return header


def _values(
    origin: Origin,
    specs: Sequence[HTTPHeaderMatch | HTTPQueryParamMatch | GRPCHeaderMatch],
    canonical: Callable[[str], str],
    findings: RouteFindings,
) -> tuple[ValueMatch, ...]:
    by_name: dict[str, ValueMatch] = {}
    for position, spec in enumerate(specs):
        kind = ValueKind.EXACT if spec.type == "Exact" else ValueKind.REGEX
        name, here = canonical(spec.name), origin.at(position)
        # If a name is repeated, the first entry counts.
        if name in by_name or findings.is_invalid(here.at("name")) or not is_token(name):
            continue
        usable = not findings.is_invalid(here) and (
            kind is ValueKind.EXACT or _check_regex(here.at("value"), spec.value, findings)
        )
        present = ValueMatch(name, ValueKind.PRESENT, "")
        by_name[name] = ValueMatch(name, kind, spec.value) if usable else present
    return tuple(by_name[name] for name in sorted(by_name))


def _check_regex(origin: Origin, pattern: str, findings: RouteFindings) -> bool:
    if error := regex_error(pattern):
        findings.reject(origin, error)
    return error is None
