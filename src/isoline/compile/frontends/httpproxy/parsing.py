"""Parses one HTTPProxy apart from the roots that include it, so that an edit reparses only that object."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from isoline.api.contour.httpproxy import Condition, HTTPProxy
from isoline.compile.findings import IGNORED_FIELD, Findings
from isoline.compile.frontends.httpproxy.conditions import (
    BAD_INCLUDE_PATH,
    NO_CONDITIONS,
    Conditions,
    check_agreement,
    read_conditions,
)
from isoline.compile.frontends.httpproxy.routes import ParsedRoute, parse_route
from isoline.compile.frontends.httpproxy.schema_errors import (
    NO_SCHEMA_ERRORS,
    SchemaErrors,
    report_schema_errors,
)
from isoline.compile.frontends.httpproxy.services import TCPInclude, child_ref, tcp_proxy
from isoline.compile.resolve.annotated_services import Backends
from isoline.identity import Ref
from isoline.model.gateways import Stream
from isoline.model.matching.matches import Match
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding


class Include(Record, frozen=True):
    origin: Origin
    child: Ref
    conditions: Conditions


class ParsedProxy(Record, frozen=True):
    is_root: bool
    is_valid: bool
    routes: tuple[ParsedRoute, ...]
    includes: tuple[Include, ...]
    tcp: Stream | TCPInclude | None
    errors: tuple[Finding, ...]
    warnings: tuple[Finding, ...]


class _Read(NamedTuple):
    conditions: Conditions
    match: Match | None
    """Used to find duplicate includes. None for conditions that may repeat."""


def parse_proxy(proxy: HTTPProxy, backends: Backends) -> ParsedProxy:
    origin, spec, findings = Origin(proxy.ref, ("spec",)), proxy.spec, Findings()
    schema_errors = SchemaErrors.of(proxy)
    report_schema_errors(proxy, findings)
    for each in _empty_allow_lists(origin, proxy):
        findings.warn(each, IGNORED_FIELD, "is empty, so it restricts nothing")
    routes = tuple(
        parse_route(origin.at("routes", position), route, schema_errors, backends, findings)
        for position, route in enumerate(spec.routes)
    )
    includes = tuple(_includes(origin, proxy, schema_errors, findings))
    tcp = None
    if spec.tcpproxy and not schema_errors.within(origin.at("tcpproxy")):
        with findings.catching():
            tcp = tcp_proxy(origin.at("tcpproxy"), spec.tcpproxy, backends, findings)
    is_root, is_valid = spec.virtualhost is not None, not schema_errors.invalidate_all
    errors, warnings = tuple(findings.errors), tuple(findings.warnings)
    return ParsedProxy(is_root, is_valid, routes, includes, tcp, errors, warnings)


def _empty_allow_lists(origin: Origin, proxy: HTTPProxy) -> Iterator[Origin]:
    """Contour reads them as absent."""
    if host := proxy.spec.virtualhost:
        if host.ip_allow_policy == ():
            yield origin.at("virtualhost", "ipAllowPolicy")
        for position, provider in enumerate(host.jwt_providers):
            if provider.audiences == ():
                yield origin.at("virtualhost", "jwtProviders", position, "audiences")
    for position, route in enumerate(proxy.spec.routes):
        if route.ip_allow_policy == ():
            yield origin.at("routes", position, "ipAllowPolicy")


def _includes(
    origin: Origin, proxy: HTTPProxy, schema_errors: SchemaErrors, findings: Findings
) -> Iterator[Include]:
    earlier: dict[Match, int] = {}
    for position, spec in enumerate(proxy.spec.includes):
        here = origin.at("includes", position)
        read = None if proxy.problems else _read_if_valid(spec.conditions)
        if (read := read or _read(here, spec.conditions, schema_errors, findings)) is None:
            continue
        conditions, match = read
        if match and (first := earlier.setdefault(match, position)) != position:
            message = f"are the same as those of includes[{first}], so this include is skipped"
            findings.fail(here.at("conditions"), "IncludeError/DuplicateMatchConditions", message)
            conditions = replace(conditions, duplicate=True)
        yield Include(here, child_ref(here, spec), conditions)


def _read(
    origin: Origin, specs: tuple[Condition, ...], schema_errors: SchemaErrors, findings: Findings
) -> _Read | None:
    """None for an include that is left out."""
    conditions = read_conditions(origin.at("conditions"), specs, schema_errors, findings, BAD_INCLUDE_PATH)
    if not conditions.complete:
        return _Read(conditions, None)
    if not schema_errors.within(origin):
        with findings.catching():
            check_agreement(origin.at("conditions"), conditions)
            match = NO_CONDITIONS.then(conditions).match()
            return _Read(conditions, None if match == Match() else match)
    return None


@functools.lru_cache(maxsize=4096)  # A long list is read again for a change to any one include.
def _read_if_valid(specs: tuple[Condition, ...]) -> _Read | None:
    """None if the conditions have an error or a warning, which needs the include's real origin."""
    findings = Findings()
    read = _read(Origin(Ref(HTTPProxy.kind, "", "")), specs, NO_SCHEMA_ERRORS, findings)
    return None if findings.errors or findings.warnings else read
