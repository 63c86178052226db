"""Retries. A request that a backend may have acted on is sent again only if its method is idempotent."""

from envoy.config.route.v3.route_components_pb2 import RetryPolicy
from envoy.extensions.access_loggers.filters.cel.v3.cel_pb2 import ExpressionFilter
from envoy.extensions.retry.host.previous_hosts.v3.previous_hosts_pb2 import PreviousHostsPredicate
from envoy.extensions.retry.priority.previous_priorities.v3.previous_priorities_config_pb2 import (
    PreviousPrioritiesConfig,
)

from isoline.model.rules import Forward, Retry
from isoline.render.protos import Fields, duration, extension
from isoline.render.routes.matches import with_header

_IDEMPOTENT = ("GET", "HEAD", "OPTIONS", "PUT", "DELETE", "TRACE")
_IS_IDEMPOTENT = {"name": ":method", "string_match": {"safe_regex": {"regex": "|".join(_IDEMPOTENT)}}}
_UNPROCESSED = "connect-failure,refused-stream,reset-before-request"
_OTHER_ENDPOINT = extension("envoy.retry_host_predicates.previous_hosts", PreviousHostsPredicate())
_DEFAULT_BASE_INTERVAL = 0.025

_LOST_CONNECTION: Fields = {
    "retry_on": "reset",
    "retriable_request_headers": [
        {"name": ":method", "string_match": {"exact": each}} for each in _IDEMPOTENT
    ],
}
AFTER_LOST_CONNECTION = RetryPolicy(**_LOST_CONNECTION)
"""The virtual host's default policy: a backend may close an idle connection just as Envoy reuses it."""
_OTHER_ZONES = extension(
    "envoy.retry_priorities.previous_priorities", PreviousPrioritiesConfig(update_frequency=1)
)
"""A zone may have one endpoint, which a retry would go to again."""
_IN_ANOTHER_ZONE = _LOST_CONNECTION | {"retry_priority": _OTHER_ZONES}

_OVERFLOWED = ExpressionFilter(
    expression="response.code_details == 'request_payload_exceeded_retry_buffer_limit'"
)
TOO_LARGE_TO_RETRY: Fields = {
    "filter": {"extension_filter": extension("envoy.access_loggers.extension_filters.cel", _OVERFLOWED)},
    "status_code": {"value": 503},
}
"""Envoy says 507 if a body outgrows its buffer between two tries, but it was the backend that failed."""


def retry_policies(forward: Forward, method: str | None, match: Fields) -> list[tuple[Fields, Fields | None]]:
    """A match and a retry policy for each route. Envoy needs two routes to treat methods differently."""
    if (retry := forward.retry) is None:
        # Envoy picks the endpoint of a retry afresh, which would end a session.
        if forward.session:
            return [(match, {"num_retries": {"value": 0}})]
        return [(match, _IN_ANOTHER_ZONE if _prefers_zone(forward) else None)]
    conditions = ",".join(retry.conditions)
    # A policy with no retries still replaces the host's default.
    if (conditions and not retry.idempotent_only) or not retry.attempts:
        return [(match, _policy(forward, retry, conditions))]
    listed = f"{_UNPROCESSED},retriable-status-codes"
    careful = _policy(forward, retry, _UNPROCESSED if retry.server_errors or conditions else listed)
    eager = _policy(forward, retry, conditions or f"{listed},reset{',5xx' * retry.server_errors}")
    if method:
        return [(match, eager if method in _IDEMPOTENT else careful)]
    return [(with_header(match, _IS_IDEMPOTENT), eager), (match, careful)]


def longest_backoff(retry: Retry) -> float:
    return 10 * (_base_interval(retry) or _DEFAULT_BASE_INTERVAL)


def _prefers_zone(forward: Forward) -> bool:
    return any(each.upstream and each.upstream.prefers_zone for each in forward.backends)


def _base_interval(retry: Retry) -> float:
    """Envoy first waits for a random time below this."""
    return 2 * (retry.backoff or 0)


def _policy(forward: Forward, retry: Retry, conditions: str) -> Fields:
    return {
        "retry_on": conditions,
        "num_retries": {"value": retry.attempts},
        "retriable_status_codes": retry.statuses,
        "retry_host_predicate": [_OTHER_ENDPOINT],
        "retry_priority": _OTHER_ZONES if _prefers_zone(forward) else None,
        "host_selection_retry_max_attempts": 3,
        "retry_back_off": {"base_interval": duration(_base_interval(retry))} if retry.backoff else None,
        "per_try_timeout": duration(forward.try_timeout) if forward.try_timeout else None,
    }
