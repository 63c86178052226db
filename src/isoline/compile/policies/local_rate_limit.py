"""Rate limits that each Envoy counts for itself."""

import hashlib

import msgspec
from msgspec.structs import asdict, replace

from isoline.api.contour import security as api
from isoline.api.isoline.rate_limits import LocalRateLimitPolicy, RateLimitPer, RateLimitPolicy
from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.api.kubernetes.core import Secret
from isoline.compile.findings import IGNORED_FIELD, Findings, PolicyError
from isoline.compile.policies.address_filter import client_networks
from isoline.compile.policies.base import Context, ConvertedRoute, PolicyCompiler
from isoline.compile.policies.headers import set_headers
from isoline.identity import Ref
from isoline.model.policies.base import Policies
from isoline.model.policies.local_rate_limit import LocalRateLimit, Per
from isoline.model.record import Origin

BAD_ROUTE_LIMIT = "RouteError/RateLimitPolicyNotValid"
_SECONDS = {"second": 1, "minute": 60, "hour": 3600}
_TOO_MANY_REQUESTS = 429
_STATUSES = frozenset({*range(400, 418), *range(421, 425), 426, 428, 429, 431, *range(500, 509), 510, 511})
"""The only statuses that Envoy's rate limit can answer with."""
_MAX_HEADERS = 10


def local_limits(
    origin: Origin, policy: api.LocalRateLimitPolicy | None, findings: Findings, reason: str = BAD_ROUTE_LIMIT
) -> tuple[LocalRateLimit, ...]:
    """At most one limit, whose bucket belongs to the object that has the policy."""
    if policy is None:
        return ()
    status = policy.response_status_code or _TOO_MANY_REQUESTS
    if status not in _STATUSES:
        message = f"is not a status that the proxy can refuse with; using {_TOO_MANY_REQUESTS}"
        findings.warn(origin.at("responseStatusCode"), IGNORED_FIELD, message)
        status = _TOO_MANY_REQUESTS
    here = origin.at("responseHeadersToAdd")
    headers = set_headers(here, policy.response_headers_to_add, {}, reason)
    if len(headers) > _MAX_HEADERS or "host" in dict(headers):
        raise PolicyError(here, reason, f"must have at most {_MAX_HEADERS} headers, and not Host")
    period = _SECONDS[policy.unit]
    return (LocalRateLimit(policy.requests, period, policy.burst, status, headers, str(origin.ref)),)


def with_own_buckets(policies: Policies, rule: object) -> Policies:
    """Gives a rule buckets of its own. `rule` identifies it, by something other than its position."""
    if not (limits := policies.of(LocalRateLimit)):
        return policies
    digest = hashlib.sha256(msgspec.json.encode(rule, order="deterministic")).hexdigest()[:32]
    owned = (replace(each, owner=f"{each.owner}/{digest}") for each in limits)
    return policies.replacing(LocalRateLimit, owned)


def _compile(origin: Origin, spec: RoutePolicySpec, context: Context) -> tuple[LocalRateLimit, ...]:
    policy = spec.rate_limit_policy.local if spec.rate_limit_policy else None
    limits = local_limits(origin.at("rateLimitPolicy", "local"), policy, context.findings)
    if policy is None or policy.per is None:
        return limits
    return tuple(replace(each, per=_per(origin, policy.per, spec)) for each in limits)


def _per(origin: Origin, per: RateLimitPer, spec: RoutePolicySpec) -> Per:
    if per.header:
        return Per(header=per.header.name.lower())
    if per.client_address:
        here = origin.at("rateLimitPolicy", "local", "per", "clientAddress", "exemptClients")
        return Per(exempt=client_networks(here, per.client_address.exempt_clients))
    names = (each.secret_name for each in (spec.api_key_policy, spec.basic_auth_policy) if each)
    secrets = tuple(Ref(Secret.kind, origin.ref.namespace, name) for name in names)
    is_disabled = spec.jwt_verification_policy and spec.jwt_verification_policy.disabled
    checks = (*(() if is_disabled else spec.jwt_providers), spec.oidc_policy)
    issuers = sorted({(origin.ref.namespace, each.issuer) for each in checks if each})
    return Per(credential=True, secrets=secrets, issuers=tuple(issuers))


def _convert(_: tuple[LocalRateLimit, ...], source: ConvertedRoute) -> RoutePolicySpec:
    local = next((each.local for each in source.rate_limit_policies if each.local), None)
    written = LocalRateLimitPolicy(**asdict(local)) if local else None
    return RoutePolicySpec(rate_limit_policy=RateLimitPolicy(local=written))


COMPILER = PolicyCompiler(_compile, _convert)
