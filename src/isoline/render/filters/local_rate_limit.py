"""Local rate limits, in two slots. The buckets themselves are in render/state/buckets.py.

The first slot takes a token from each of the rule's buckets, by an ext_authz call. If a bucket was empty, the
second refuses the request. It uses a rate limit with no tokens, so that the reply and the log are as usual.
"""

from functools import partial

from envoy.extensions.filters.http.local_ratelimit.v3 import local_rate_limit_pb2
from envoy.type.matcher.v3.http_inputs_pb2 import HttpRequestHeaderMatchInput
from envoy.type.v3.http_status_pb2 import StatusCode

from isoline.model.policies.local_rate_limit import LocalRateLimit
from isoline.model.rules import Rule, closed_answer
from isoline.render.filters.base import HttpFilter
from isoline.render.filters.composite import choice, slot
from isoline.render.listeners.internal_listeners import LIMITS, internal_call
from isoline.render.protos import Fields, duration, extension
from isoline.render.routes.headers import headers_to_add
from isoline.render.state.buckets import EMPTY_HEADER, ENFORCED, bucket_name

_KNOWN_STATUSES = frozenset(StatusCode.values())
# A client that sends this header can get only itself refused: an empty bucket's name replaces its value.
_EMPTY_BUCKET = extension("empty_bucket", HttpRequestHeaderMatchInput(header_name=EMPTY_HEADER))


def _limits(late: bool, rule: Rule) -> list[LocalRateLimit]:
    return [each for each in rule.policies.of(LocalRateLimit) if each.after_rerouting == late]


def _take_tokens(late: bool, rule: Rule) -> Fields | None:
    if not (limits := _limits(late, rule)):
        return None
    path = "".join(f"/{bucket_name(each)}" for each in limits)
    service = {
        "authorization_response": {"allowed_upstream_headers": {"patterns": [{"exact": EMPTY_HEADER}]}}
    }
    settings = {
        "stat_prefix": "local_limit",
        "disallowed_headers": {"patterns": [{"exact": "authorization"}]},
    }
    return internal_call(LIMITS, path, 10, closed_answer(rule.match.grpc_only).status, service, settings)


def _refusals(late: bool, rule: Rule) -> list[tuple[Fields, Fields]]:
    return [(_was_empty(each), _refusal(each)) for each in _limits(late, rule)]


def _was_empty(limit: LocalRateLimit) -> Fields:
    return {"single_predicate": {"input": _EMPTY_BUCKET, "value_match": {"exact": bucket_name(limit)}}}


def _refusal(limit: LocalRateLimit) -> Fields:
    refusal = local_rate_limit_pb2.LocalRateLimit(
        stat_prefix="refusal",  # The bucket has counted the request.
        token_bucket={"max_tokens": 0, "fill_interval": duration(limit.period)},
        status={"code": limit.status} if limit.status in _KNOWN_STATUSES else None,
        response_headers_to_add=headers_to_add(limit.headers),
        **ENFORCED,
    )
    return extension("envoy.filters.http.local_ratelimit", refusal)


def _slots(name: str, late: bool) -> tuple[HttpFilter, HttpFilter]:
    return slot(f"{name}.ask", partial(_take_tokens, late)), choice(
        f"{name}.refuse", partial(_refusals, late)
    )


FILTERS = _slots("local_limit", late=False)
AFTER_REROUTING = _slots("late_local_limit", late=True)
