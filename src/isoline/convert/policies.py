"""The parts of a rule that need a RoutePolicy, as that policy's spec."""

from collections.abc import Sequence

from msgspec.structs import astuple

from isoline.api.contour.httpproxy import HTTPProxy, Route
from isoline.api.contour.policies import CircuitBreakerPolicy
from isoline.api.contour.security import GlobalRateLimitPolicy, LocalRateLimitPolicy, RateLimitPolicy
from isoline.compile.settings import ContourSettings
from isoline.convert.manifests import Document, duration, fields, written
from isoline.model.policies import AddressFilter, CookieRewrite
from isoline.model.rules import Rule
from isoline.model.upstreams import UNTUNED, Balancing, Limits, Upstream

PROTECTIONS = (
    "ipAllowPolicy",
    "ipDenyPolicy",
    "jwtProviders",
    "authorization",
    "rateLimitPolicy",
    "corsPolicy",
)


def protections(
    rule: Rule, route: Route | None, root: HTTPProxy | None, settings: ContourSettings, tls: bool
) -> Document:
    """The model says which of them the rule has, and the objects how they are written."""
    host, route = root and root.spec.virtualhost, route or Route()
    found: Document = {}
    for listed in rule.policies.address_filters:
        found["ipAllowPolicy" if listed.allow else "ipDenyPolicy"] = _networks(listed)
    if host and rule.policies.jwt_authns:
        name = route.jwt_verification_policy and route.jwt_verification_policy.require
        provider = next(each for each in host.jwt_providers if (each.name == name if name else each.default))
        found["jwtProviders"] = [{key: each for key, each in written(provider).items() if key != "default"}]
    if root and rule.authorizations:
        found |= _authorization(rule, root, settings, tls)
    if host and rule.cors:
        found["corsPolicy"] = written(host.cors_policy)
    if host and (limits := _rate_limits(rule, route, host.rate_limit_policy, settings)):
        found["rateLimitPolicy"] = limits
    return found


def _networks(listed: AddressFilter) -> list[Document]:
    return [
        {"source": "Peer" if each.peer else "Remote", "cidr": f"{each.address}/{each.prefix_length}"}
        for each in listed.networks
    ]


def _authorization(rule: Rule, root: HTTPProxy, settings: ContourSettings, tls: bool) -> Document:
    own = root.spec.virtualhost and root.spec.virtualhost.authorization
    server = own if own and own.extension_ref.name else settings.global_authorization
    assert server
    if server is not own and not tls and not (server.auth_policy and server.auth_policy.disabled):
        return {}  # globalExtAuth covers the plain-HTTP routes of every API.
    named, context = server.extension_ref, dict(rule.authorizations[0].context)
    changed = {
        "extensionRef": {"name": named.name, "namespace": named.namespace or root.metadata.namespace},
        "authPolicy": fields(context=context),
    }
    return {"authorization": fields(**written(server) | changed)}


def _rate_limits(
    rule: Rule, route: Route, of_host: RateLimitPolicy | None, settings: ContourSettings
) -> Document:
    policies = [each for each in (route.rate_limit_policy, of_host) if each]
    local: LocalRateLimitPolicy | None = None
    if rule.policies.local_limits:
        local = next((each.local for each in policies if each.local), None)
    shared: GlobalRateLimitPolicy | None = None
    if rule.policies.global_limit:
        default = settings.rate_limit_service.default_policy if settings.rate_limit_service else None
        shared = next(
            (each.global_ for each in policies if each.global_ and each.global_.descriptors), default
        )
    limits: Document = written(RateLimitPolicy(local=local, global_=shared))
    return limits


def endpoint_settings(upstream: Upstream, route: Route | None) -> Document:
    tuning, found = upstream.tuning or UNTUNED, {}
    if route and tuning.balancing is not Balancing.ROUND_ROBIN:
        found["loadBalancerPolicy"] = written(route.load_balancer_policy)
    if route and (check := tuning.health_check):
        found["healthCheckPolicy"] = written(route.health_check_policy) | fields(port=check.port)
    if start := tuning.slow_start:
        found["slowStartPolicy"] = {
            "window": duration(start.window),
            "aggression": f"{start.aggression:f}",
            "minWeightPercent": start.minimum_percent,
        }
    if tuning.limits != Limits():
        limits = zip(CircuitBreakerPolicy.__struct_encode_fields__, astuple(tuning.limits), strict=True)
        found["circuitBreakerPolicy"] = {key: limit for key, limit in limits if limit}
    return found


def cookie_settings(changes: Sequence[CookieRewrite]) -> Document:
    entries = [
        fields(
            name=each.name,
            pathRewrite=fields(value=each.path),
            domainRewrite=fields(value=each.domain),
            secure=each.secure,
            sameSite=each.same_site,
        )
        for each in changes
    ]
    return fields(cookieRewritePolicies=entries)
