"""Leaves a RoutePolicy's bad header entries out one by one, since the others may protect a backend."""

from collections.abc import Sequence
from typing import TypeVar

from msgspec.structs import replace

from isoline.api.contour.policies import HeadersPolicy, HeaderValue
from isoline.api.isoline.headers import ResponseHeadersPolicy
from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.compile.findings import Findings
from isoline.compile.policies.base import INVALID
from isoline.compile.policies.headers import MAX_HEADERS, request_changes, response_changes
from isoline.model.record import Origin
from isoline.model.reports import Finding

_REQUEST, _RESPONSE = "requestHeadersPolicy", "responseHeadersPolicy"

P = TypeVar("P", bound=HeadersPolicy)


def with_usable_headers(
    origin: Origin, spec: RoutePolicySpec, errors: Sequence[Finding]
) -> tuple[RoutePolicySpec, list[Finding]]:
    """`errors` are the schema's. Also returns the further ones."""
    findings, request, response = Findings(), spec.request_headers_policy, spec.response_headers_policy
    request = request and _usable(origin.at(_REQUEST), request, errors, findings)
    response = response and _usable(origin.at(_RESPONSE), response, errors, findings)
    return replace(spec, request_headers_policy=request, response_headers_policy=response), findings.errors


def _usable(origin: Origin, policy: P, errors: Sequence[Finding], findings: Findings) -> P:
    """A request header that cannot be set is removed, so that the backend does not get the client's."""
    removed: dict[str, str] = {}
    values: dict[str, HeaderValue] = {}
    faulty = {each.origin.field[:4] for each in errors}

    def admits(key: str, position: int, name: str, alone: HeadersPolicy) -> bool:
        here, earlier = (
            origin.at(key, position),
            removed if key == "remove" else values if key == "set" else (),
        )
        if here.field in faulty:
            return False
        if error := _error(origin, alone):
            findings.errors.append(replace(error, origin=here.at(*error.origin.field[len(here.field) :])))
        elif name.lower() in earlier:
            findings.fail(here, INVALID, f"names {name} again")
        elif len(earlier) >= MAX_HEADERS:
            findings.fail(here, INVALID, f"is past the limit of {MAX_HEADERS} headers")
        else:
            return True
        return False

    for position, name in enumerate(policy.remove):
        if admits("remove", position, name, HeadersPolicy(remove=(name,))):
            removed[name.lower()] = name
    for position, header in enumerate(policy.set):
        name = header.name.lower()
        if admits("set", position, header.name, HeadersPolicy(set=(header,))):
            values[name] = header
        elif origin.field[-1] == _REQUEST and name not in values and len(removed) < MAX_HEADERS:
            removed |= {} if _error(origin, HeadersPolicy(remove=(name,))) else {name: name}
    usable = replace(policy, set=tuple(values.values()), remove=tuple(removed.values()))
    if not isinstance(policy, ResponseHeadersPolicy):
        return usable
    added = (
        each
        for position, each in enumerate(policy.add)
        if admits("add", position, each.name, ResponseHeadersPolicy(add=(each,)))
    )
    return replace(usable, add=tuple(added))


def _error(origin: Origin, policy: HeadersPolicy) -> Finding | None:
    findings = Findings()
    with findings.catching():
        (request_changes if origin.field[-1] == _REQUEST else response_changes)(origin, policy, {}, INVALID)
    return next(iter(findings.errors), None)
