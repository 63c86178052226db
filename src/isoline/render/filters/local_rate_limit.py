"""Local rate limits, in two slots. The buckets themselves are in render/state/buckets.py.

The first slot takes a token from each of the rule's buckets, by an ext_authz call. If a bucket was empty, the
second refuses the request. It uses a rate limit with no tokens, so that the reply and the log are as usual.
"""

import enum
import hashlib
from functools import partial

from envoy.extensions.filters.http.local_ratelimit.v3 import local_rate_limit_pb2
from envoy.type.v3.http_status_pb2 import StatusCode

from isoline.model.counted_clients import checking_namespace, local_limits
from isoline.model.policies.local_rate_limit import LocalRateLimit, Per
from isoline.model.rules import Rule, closed_answer
from isoline.model.trusted_tokens import outermost_first
from isoline.render.filters.base import HttpFilter
from isoline.render.filters.claim_headers import METADATA
from isoline.render.filters.composite import choice, has_header, slot
from isoline.render.listeners.internal_listeners import LIMITS, exact_names, internal_call
from isoline.render.protos import Fields, duration, extension
from isoline.render.routes.headers import headers_to_add
from isoline.render.state.buckets import ENFORCED, bucket_name
from isoline.render.state.client_buckets import EMPTY_HEADER, QUOTA_HEADERS, value_header
from isoline.render.state.credentials import ADDRESS_HEADER, CLIENT_ADDRESS, CLIENTS_HEADER

_KNOWN_STATUSES = frozenset(StatusCode.values())


class _Step(enum.Enum):
    """When a limit's token is taken. The value names the slots."""

    FIRST = "local_limit"
    AFTER_REROUTING = "late_local_limit"
    BY_CREDENTIAL = "credential_limit"


def _step_of(limit: LocalRateLimit) -> _Step:
    if limit.by_credential:
        return _Step.BY_CREDENTIAL
    return _Step.AFTER_REROUTING if limit.after_rerouting else _Step.FIRST


def _limits(step: _Step, rule: Rule) -> list[LocalRateLimit]:
    return [each for each in local_limits(rule) if _step_of(each) is step]


def _take_tokens(step: _Step, rule: Rule) -> Fields | None:
    if not (limits := _limits(step, rule)):
        return None
    path = "".join(f"/{bucket_name(each)}" for each in limits)
    service: Fields = {"authorization_response": {"allowed_upstream_headers": exact_names(EMPTY_HEADER)}}
    settings = {"stat_prefix": "local_limit", "disallowed_headers": exact_names("authorization")}
    if any(each.per for each in limits):
        settings["allowed_headers"] = exact_names(CLIENTS_HEADER)
        service["authorization_request"] = {"headers_to_add": _clients_traits(limits, rule)}
        if told := _told_to_the_client(step, rule):
            service["authorization_response"]["allowed_client_headers_on_success"] = exact_names(*told)
    return internal_call(LIMITS, path, 10, closed_answer(rule.match.grpc_only).status, service, settings)


def _clients_traits(limits: list[LocalRateLimit], rule: Rule) -> list[Fields]:
    values = (
        {"key": value_header(bucket_name(each)), "value": value}
        for each in limits
        if each.per and (value := _value(each.per, rule))
    )
    return [{"key": ADDRESS_HEADER, "value": CLIENT_ADDRESS}, *values]


def _value(per: Per, rule: Rule) -> str | None:
    if not per.credential:
        return per.header and f"%REQ({per.header})%"
    outermost = checking_namespace(rule)
    for position, check in outermost_first(rule).items():
        issuer = check.namespace, check.issuer
        if outermost == check.namespace if per.takes_any_credential else issuer in per.issuers:
            # Any team can sign any subject, so it comes after who vouches for it.
            label = hashlib.sha256(" ".join(issuer).encode()).hexdigest()[:32]
            return f"{outermost}/{label}=%DYNAMIC_METADATA({METADATA}:{position}:sub)%"
    return outermost and f"{outermost}/"


def _told_to_the_client(step: _Step, rule: Rule) -> set[str]:
    """Envoy appends these, so only the last step gives figures, and the policy's own headers win."""
    limits = rule.policies.of(LocalRateLimit)
    last = max((_step_of(each) for each in limits if each.per), key=list(_Step).index)
    own = {name for each in _limits(step, rule) for name, _ in each.headers}
    return {"retry-after", *(QUOTA_HEADERS if step is last else ())} - own


def _refusals(step: _Step, rule: Rule) -> list[tuple[Fields, Fields]]:
    return [
        (has_header(EMPTY_HEADER, {"exact": bucket_name(each)}), _refusal(each))
        for each in _limits(step, rule)
    ]


def _refusal(limit: LocalRateLimit) -> Fields:
    refusal = local_rate_limit_pb2.LocalRateLimit(
        stat_prefix="refusal",  # The bucket has counted the request.
        token_bucket={"max_tokens": 0, "fill_interval": duration(limit.period)},
        status={"code": limit.status} if limit.status in _KNOWN_STATUSES else None,
        response_headers_to_add=headers_to_add(limit.headers),
        **ENFORCED,
    )
    return extension("envoy.filters.http.local_ratelimit", refusal)


def _slots(step: _Step) -> tuple[HttpFilter, HttpFilter]:
    ask = slot(f"{step.value}.ask", partial(_take_tokens, step))
    return ask, choice(f"{step.value}.refuse", partial(_refusals, step))


FILTERS, AFTER_REROUTING, BY_CREDENTIAL = map(_slots, _Step)
