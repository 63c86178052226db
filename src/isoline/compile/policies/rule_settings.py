"""RoutePolicy's headers, time limits and retries."""

from msgspec.structs import replace

from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.compile.findings import Findings
from isoline.compile.policies.base import INVALID
from isoline.compile.policies.headers import request_changes, response_changes
from isoline.compile.policies.timeouts import timeout, timeouts
from isoline.model.record import Origin
from isoline.model.rules import NO_SETTINGS, RuleSettings


def rule_settings(origin: Origin, spec: RoutePolicySpec, findings: Findings) -> RuleSettings:
    found = NO_SETTINGS
    with findings.catching():
        request = request_changes(origin.at("requestHeadersPolicy"), spec.request_headers_policy, {}, INVALID)
        found = RuleSettings(request.headers, host=request.host, host_from_header=request.host_from_header)
    with findings.catching():
        here = origin.at("responseHeadersPolicy")
        response = response_changes(here, spec.response_headers_policy, {}, INVALID)
        found = replace(found, response_headers=response)
    with findings.catching():
        limits = timeouts(origin.at("timeoutPolicy"), spec.timeout_policy)
        found = replace(
            found, timeout=limits.response, idle_timeout=limits.idle, idle_connection=limits.idle_connection
        )
        if policy := spec.timeout_policy:
            connect = timeout(origin.at("timeoutPolicy", "connect"), policy.connect, INVALID)
            found = replace(found, connect_timeout=connect)
    with findings.catching():
        if retry := spec.retry_policy:
            found = replace(
                found,
                retries=True,
                attempts=None if retry.count is None else max(retry.count or 1, 0),
                try_timeout=timeout(
                    origin.at("retryPolicy", "perTryTimeout"), retry.per_try_timeout, INVALID
                ),
                retry_on=retry.retry_on or None,
                retry_statuses=retry.retriable_status_codes or None,
                idempotent_only=retry.idempotent_only,
            )
    return found
