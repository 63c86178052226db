"""How an endpoint is picked: strategies, hashing, slow start and health checks."""

import math

from isoline.api.contour.policies import (
    HTTPHealthCheckPolicy,
    LoadBalancerPolicy,
    RequestHashPolicy,
    SlowStartPolicy,
    TCPHealthCheckPolicy,
)
from isoline.api.isoline import balancing as balancing_api
from isoline.compile.findings import IGNORED_FIELD, Findings, PolicyError
from isoline.compile.http_text import as_path, is_token
from isoline.compile.policies.timeouts import timeout
from isoline.model.record import Origin
from isoline.model.rules import HashKey, HashSource
from isoline.model.upstreams import Balancing, HealthCheck, SlowStart

_STRATEGIES = {
    "": Balancing.ROUND_ROBIN,
    "RoundRobin": Balancing.ROUND_ROBIN,
    "WeightedLeastRequest": Balancing.LEAST_REQUEST,
    "Random": Balancing.RANDOM,
}
_AFFINITY_COOKIE = HashKey(HashSource.COOKIE, "X-Contour-Session-Affinity")
_HEALTH_CHECK_HOST = "contour-envoy-healthcheck"
_BAD_HEALTH_CHECK = "RouteError/HealthCheckPolicyInvalid"
_BAD_SLOW_START = "ServiceError/SlowStartInvalid"


def request_balancing(
    origin: Origin, policy: LoadBalancerPolicy | None, findings: Findings
) -> tuple[Balancing, tuple[HashKey, ...]]:
    """`origin` is the field that holds `loadBalancerPolicy`."""
    if policy and policy.strategy == "Cookie":
        return Balancing.HASH, (_AFFINITY_COOKIE,)
    if not policy or policy.strategy != "RequestHash":
        return connection_balancing(origin, policy, IGNORED_FIELD, findings), ()
    here = origin.at("loadBalancerPolicy")
    keys: dict[tuple[HashSource, str], HashKey] = {}
    for position, each in enumerate(policy.request_hash_policies):
        key = _hash_key(each)
        if key is None or keys.setdefault((key.source, key.name), key) is not key:
            message = "is ignored: it must name exactly one source, and one that no earlier entry names"
            findings.warn(here.at("requestHashPolicies", position), IGNORED_FIELD, message)
    if not keys:
        findings.warn(here.at("strategy"), IGNORED_FIELD, "is ignored, because there is nothing to hash")
    return Balancing.HASH if keys else Balancing.ROUND_ROBIN, tuple(keys.values())


def connection_balancing(
    origin: Origin, policy: LoadBalancerPolicy | None, warning: str, findings: Findings
) -> Balancing:
    """Without the strategies that hash a request, so it also suits a TCP proxy."""
    strategy = policy.strategy if policy else ""
    if strategy not in _STRATEGIES:
        message = f"{strategy!r:.80} cannot be used here; using RoundRobin"
        findings.warn(origin.at("loadBalancerPolicy", "strategy"), warning, message)
    return _STRATEGIES.get(strategy, Balancing.ROUND_ROBIN)


def _hash_key(policy: RequestHashPolicy) -> HashKey | None:
    header, query = policy.header_hash_options, policy.query_parameter_hash_options
    own = policy if isinstance(policy, balancing_api.RequestHashPolicy) else balancing_api.RequestHashPolicy()
    if sum(map(bool, (header, query, policy.hash_source_ip, own.cookie_hash_options, own.hash_path))) != 1:
        return None
    if own.cookie_hash_options:
        name = own.cookie_hash_options.cookie_name
        return HashKey(HashSource.EXISTING_COOKIE, name, policy.terminal) if is_token(name) else None
    if own.hash_path:
        return HashKey(HashSource.PATH, terminal=policy.terminal)
    if header:
        name = header.header_name.lower()
        return HashKey(HashSource.HEADER, name, policy.terminal) if is_token(name.removeprefix(":")) else None
    if query:
        keeps_case = own.query_parameter_hash_options and own.query_parameter_hash_options.keep_case
        name = query.parameter_name if keeps_case else query.parameter_name.lower()
        return HashKey(HashSource.QUERY, name, policy.terminal) if name else None
    return HashKey(HashSource.CLIENT_ADDRESS, terminal=policy.terminal)


def slow_start(origin: Origin, policy: SlowStartPolicy | None, balancing: Balancing) -> SlowStart | None:
    if policy is None:
        return None
    if balancing not in (Balancing.ROUND_ROBIN, Balancing.LEAST_REQUEST):
        raise PolicyError(origin, _BAD_SLOW_START, "needs the strategy RoundRobin or WeightedLeastRequest")
    aggression = float(policy.aggression)
    if not 0 < aggression < math.inf:
        raise PolicyError(origin.at("aggression"), _BAD_SLOW_START, "must be more than 0")
    window = timeout(origin.at("window"), policy.window, _BAD_SLOW_START)
    return SlowStart(window, aggression, policy.min_weight_percent) if window else None


def health_check(origin: Origin, policy: TCPHealthCheckPolicy | None) -> HealthCheck | None:
    if policy is None:
        return None
    if min(policy.interval_seconds, policy.timeout_seconds) < 0:
        raise PolicyError(origin, _BAD_HEALTH_CHECK, "must have no negative times")
    timing = (
        policy.interval_seconds or 10,
        policy.timeout_seconds or 2,
        policy.unhealthy_threshold_count or 3,
        policy.healthy_threshold_count or 2,
    )
    if not isinstance(policy, HTTPHealthCheckPolicy):
        return HealthCheck(*timing)
    if not (policy.host.isascii() and policy.host.isprintable()):
        raise PolicyError(origin.at("host"), _BAD_HEALTH_CHECK, "must be a hostname")
    statuses = tuple((each.start, each.end) for each in policy.expected_statuses)
    for position, (start, end) in enumerate(statuses):
        if start >= end:
            here = origin.at("expectedStatuses", position, "end")
            raise PolicyError(here, _BAD_HEALTH_CHECK, "must be more than start")
    return HealthCheck(*timing, as_path(policy.path, keep="?"), policy.host or _HEALTH_CHECK_HOST, statuses)
