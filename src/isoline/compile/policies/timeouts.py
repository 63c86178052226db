"""Time limits and retries."""

import contextlib
from typing import NamedTuple

from isoline.api.contour.policies import RetryPolicy, TimeoutPolicy
from isoline.api.schema.duration import parse_duration
from isoline.compile.findings import PolicyError
from isoline.model.record import Origin
from isoline.model.rules import Retry

RESPONSE_TIMEOUT = 15.0
_SHORTEST = 0.001
"""Envoy counts in milliseconds, and would read anything less as no limit."""


class Timeouts(NamedTuple):
    """Seconds; None for the default, and 0 for no limit."""

    response: float | None = None
    idle: float | None = None
    idle_connection: float | None = None


def parse_timeout(text: str) -> float | None:
    """Seconds; None for the default, and 0 for no limit. Raises ValueError."""
    if text in ("infinity", "infinite"):
        return 0.0
    seconds = parse_duration(text) if text else 0
    if seconds < 0:
        raise ValueError("must not be negative")
    return max(seconds, _SHORTEST) if seconds else None


def timeout(origin: Origin, text: str, reason: str) -> float | None:
    try:
        return parse_timeout(text)
    except ValueError as error:
        raise PolicyError(origin, reason, str(error)) from None


def timeouts(origin: Origin, policy: TimeoutPolicy | None, error_type: str = "RouteError") -> Timeouts:
    if policy is None:
        return Timeouts()
    fields = {"response": policy.response, "idle": policy.idle, "idleConnection": policy.idle_connection}
    reason = f"{error_type}/TimeoutPolicyNotValid"
    return Timeouts(*(timeout(origin.at(key), text, reason) for key, text in fields.items()))


def retries(policy: RetryPolicy | None) -> tuple[Retry | None, float | None]:
    """The retry policy, and the timeout for each try."""
    if policy is None:
        return None, None
    per_try = None
    with contextlib.suppress(ValueError):
        per_try = parse_timeout(policy.per_try_timeout) or None
    attempts = 0 if policy.count < 0 else policy.count or 1
    return Retry(attempts, policy.retriable_status_codes, conditions=policy.retry_on or ("5xx",)), per_try
