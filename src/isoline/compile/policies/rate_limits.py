"""Rate limits: token buckets, and the descriptors that a rate-limit service counts by."""

import hashlib

import msgspec
from msgspec.structs import replace

from isoline.api.contour import security as api
from isoline.compile.findings import IGNORED_FIELD, Findings, PolicyError
from isoline.compile.policies.header_conditions import header_match, header_name
from isoline.compile.policies.headers import set_headers
from isoline.model.policies import DescriptorEntry, EntryKind, LocalRateLimit, Policies
from isoline.model.record import Origin

Descriptors = tuple[tuple[DescriptorEntry, ...], ...]

BAD_ROUTE_LIMIT = "RouteError/RateLimitPolicyNotValid"
_SECONDS = {"second": 1, "minute": 60, "hour": 3600}
_TOO_MANY_REQUESTS = 429
_STATUSES = frozenset({*range(400, 418), *range(421, 425), 426, 428, 429, 431, *range(500, 509), 510, 511})
"""The proxy can refuse with no others."""
_MOST_HEADERS = 10


def local_limits(
    origin: Origin, policy: api.LocalRateLimitPolicy | None, findings: Findings, reason: str = BAD_ROUTE_LIMIT
) -> tuple[LocalRateLimit, ...]:
    """None or one, which belongs to the object that has the policy."""
    if policy is None:
        return ()
    status = policy.response_status_code or _TOO_MANY_REQUESTS
    if status not in _STATUSES:
        message = f"is not a status that the proxy can refuse with; using {_TOO_MANY_REQUESTS}"
        findings.warn(origin.at("responseStatusCode"), IGNORED_FIELD, message)
        status = _TOO_MANY_REQUESTS
    here = origin.at("responseHeadersToAdd")
    headers = set_headers(here, policy.response_headers_to_add, {}, reason)
    if len(headers) > _MOST_HEADERS or "host" in dict(headers):
        raise PolicyError(here, reason, f"must have at most {_MOST_HEADERS} headers, and not Host")
    period = _SECONDS[policy.unit]
    return (LocalRateLimit(policy.requests, period, policy.burst, status, headers, str(origin.ref)),)


def for_rule(policies: Policies, rule: object) -> Policies:
    """Gives a rule buckets of its own. `rule` tells it from the others, and must not be its position."""
    if not policies.local_limits:
        return policies
    digest = hashlib.sha256(msgspec.json.encode(rule, order="deterministic")).hexdigest()[:32]
    owned = (replace(each, owner=f"{each.owner}/{digest}") for each in policies.local_limits)
    return replace(policies, local_limits=tuple(owned))


def descriptors(
    origin: Origin, policy: api.GlobalRateLimitPolicy | None, reason: str = BAD_ROUTE_LIMIT
) -> Descriptors | None:
    """None leaves the inherited ones in force."""
    if policy and policy.disabled:
        return ()
    if policy is None or not policy.descriptors:
        return None
    return tuple(
        tuple(
            _entry(origin.at("descriptors", i, "entries", j), entry, reason)
            for j, entry in enumerate(each.entries)
        )
        for i, each in enumerate(policy.descriptors)
    )


def _entry(origin: Origin, spec: api.DescriptorEntry, reason: str) -> DescriptorEntry:
    fixed, header, test = spec.generic_key, spec.request_header, spec.request_header_value_match
    if sum(each is not None for each in (fixed, header, test, spec.remote_address)) != 1:
        raise PolicyError(origin, reason, "must have exactly one kind of entry")
    if fixed:
        return DescriptorEntry(EntryKind.CONSTANT, fixed.key or "generic_key", fixed.value)
    if header:
        name = header_name(origin.at("requestHeader", "headerName"), header.header_name, reason)
        return DescriptorEntry(EntryKind.HEADER, header.descriptor_key, name)
    if test is None:
        return DescriptorEntry(EntryKind.CLIENT_ADDRESS)
    here = origin.at("requestHeaderValueMatch", "headers")
    matches = (header_match(here.at(position), each, reason) for position, each in enumerate(test.headers))
    if not (headers := tuple(filter(None, matches))):
        raise PolicyError(here, reason, "must test a header")
    return DescriptorEntry(
        EntryKind.MATCH if test.expect_match else EntryKind.MISMATCH, "", test.value, headers
    )
