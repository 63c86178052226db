"""One route, as far as it can be built without knowing the includes and the host that lead to it."""

from collections.abc import Iterator

from msgspec.structs import replace

from isoline.api.contour.httpproxy import Route, Service
from isoline.compile.findings import IGNORED_FIELD, Findings, PolicyError
from isoline.compile.frontends.httpproxy.conditions import Conditions, read_conditions
from isoline.compile.frontends.httpproxy.schema_errors import SchemaErrors
from isoline.compile.frontends.httpproxy.services import service_upstream, shares
from isoline.compile.http_text import as_path
from isoline.compile.policies import balancing, headers
from isoline.compile.policies.address_filter import address_filters
from isoline.compile.policies.answers import direct_response, internal_redirects, redirect
from isoline.compile.policies.cookie_rewrite import cookie_rewrites
from isoline.compile.policies.global_rate_limit import descriptors
from isoline.compile.policies.local_rate_limit import local_limits, with_own_buckets
from isoline.compile.policies.timeouts import RESPONSE_TIMEOUT, retries, timeouts
from isoline.compile.resolve.annotated_services import Backends
from isoline.model.matching.matches import PathKind
from isoline.model.matching.path_escapes import normal_spelling
from isoline.model.policies.base import NO_POLICIES, Policies
from isoline.model.policies.global_rate_limit import Descriptors
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding
from isoline.model.rules import (
    NO_CHANGES,
    WHOLE,
    Backend,
    Forward,
    Handling,
    HeaderChanges,
    Mirror,
    Redirect,
    Respond,
)
from isoline.model.upstreams import Upstream

_DEFAULT_HANDLING = Handling(websockets=False, has_default_timeout=True)


class ParsedRoute(Record, frozen=True):
    origin: Origin
    spec: Route
    conditions: Conditions
    action: Forward | Redirect | Respond | None = None
    """None if the route is invalid."""
    request_headers: HeaderChanges = NO_CHANGES
    response_headers: HeaderChanges = NO_CHANGES
    policies: Policies = NO_POLICIES
    descriptors: Descriptors | None = None
    replacements: tuple[tuple[str, str], ...] = ()
    """`replacePrefix`, as pairs of prefix and replacement. An empty prefix is the default."""


def parse_route(
    origin: Origin, spec: Route, schema_errors: SchemaErrors, backends: Backends, findings: Findings
) -> ParsedRoute:
    conditions = read_conditions(origin.at("conditions"), spec.conditions, schema_errors, findings)
    if schema_errors.at(origin):
        conditions = replace(conditions, complete=False)
    invalid = ParsedRoute(origin, spec, conditions)
    if conditions.complete and not schema_errors.within(origin):
        with findings.catching():
            return _with_action(_with_policies(invalid, findings), backends, findings)
    return invalid


def _with_policies(route: ParsedRoute, findings: Findings) -> ParsedRoute:
    origin, spec = route.origin, route.spec
    if (tokens := spec.jwt_verification_policy) and tokens.require and tokens.disabled:
        reason = "JWTVerificationError/InvalidJWTVerificationPolicy"
        raise PolicyError(origin.at("jwtVerificationPolicy"), reason, "cannot have both require and disabled")
    limits, here = spec.rate_limit_policy, origin.at("rateLimitPolicy")
    policies = (
        *address_filters(origin, spec.ip_allow_policy, spec.ip_deny_policy),
        *local_limits(here.at("local"), limits.local if limits else None, findings),
        *cookie_rewrites(origin.at("cookieRewritePolicies"), spec.cookie_rewrite_policies),
    )
    return replace(
        route,
        policies=with_own_buckets(Policies(policies), route.conditions),
        descriptors=descriptors(here.at("global"), limits.global_) if limits else None,
        replacements=_replacements(route),
    )


def _with_action(route: ParsedRoute, backends: Backends, findings: Findings) -> ParsedRoute:
    origin, spec = route.origin, route.spec
    if sum(map(bool, (spec.services, spec.request_redirect_policy, spec.direct_response_policy))) != 1:
        message = "must have exactly one of services, requestRedirectPolicy and directResponsePolicy"
        raise PolicyError(origin, "RouteError/RouteActionCountNotValid", message)
    if spec.services:
        return _Forwarding(origin, spec, backends, findings).build(route)
    if spec.response_headers_policy:
        findings.warn(origin.at("responseHeadersPolicy"), IGNORED_FIELD, "has no effect without services")
    if policy := spec.request_redirect_policy:
        return replace(route, action=redirect(origin.at("requestRedirectPolicy"), policy))
    assert spec.direct_response_policy
    response = direct_response(origin.at("directResponsePolicy"), spec.direct_response_policy)
    return replace(route, action=response)


def _replacements(route: ParsedRoute) -> tuple[tuple[str, str], ...]:
    policy = route.spec.path_rewrite_policy
    replacements: dict[str, str] = {}
    for position, each in enumerate(policy.replace_prefix if policy else ()):
        here = route.origin.at("pathRewritePolicy", "replacePrefix", position)
        if route.conditions.kind is not PathKind.PREFIX:
            message = "needs a route that matches by prefix"
            raise PolicyError(here, "PrefixReplaceError/MustHavePrefix", message)
        if (prefix := normal_spelling(each.prefix)) in replacements:
            reason = "DuplicateReplacement" if each.prefix else "AmbiguousReplacement"
            message = "is for the same prefix as an earlier one"
            raise PolicyError(here, f"PrefixReplaceError/{reason}", message)
        replacements[prefix] = as_path(each.replacement, keep="?[]")
    return tuple(replacements.items())


class _Forwarding:
    """For a route that has `services`. Raises PolicyError for an error that makes the route invalid."""

    def __init__(self, origin: Origin, spec: Route, backends: Backends, findings: Findings) -> None:
        self._origin, self._spec, self._backends, self._findings = origin, spec, backends, findings
        variables = {"CONTOUR_NAMESPACE": origin.ref.namespace}
        here, reason = origin.at("requestHeadersPolicy"), "RouteError/RequestHeadersPolicyInvalid"
        self._request = headers.request_changes(here, spec.request_headers_policy, variables, reason)
        here, reason = origin.at("responseHeadersPolicy"), "RouteError/ResponseHeaderPolicyInvalid"
        self._response = headers.response_changes(here, spec.response_headers_policy, variables, reason)
        self._timeouts = timeouts(origin.at("timeoutPolicy"), spec.timeout_policy)
        strategy = spec.load_balancer_policy
        self._balancing, self._hash_keys = balancing.request_balancing(origin, strategy, findings)
        self._check = balancing.health_check(origin.at("healthCheckPolicy"), spec.health_check_policy)

    def build(self, route: ParsedRoute) -> ParsedRoute:
        """The route with its action, and its changes to request headers and to response headers."""
        found = list(self._services())
        mirrors = tuple(_mirror(spec, backend) for spec, backend in found if spec.mirror)
        backends = [backend for spec, backend in found if not spec.mirror]
        if not backends:
            return replace(route, action=Respond(503))
        weights = shares([each.weight for each in backends])
        backends = [replace(each, weight=weight) for each, weight in zip(backends, weights, strict=True)]
        request, response = self._request.headers, self._response
        changes = (change for each in backends for change in (each.request_headers, each.response_headers))
        if any(change != NO_CHANGES for change in changes):
            # In HTTPProxy the route's changes override a service's, so apply them last on each backend.
            backends = [_then(each, request, response) for each in backends]
            request = response = NO_CHANGES
        action = self._forward(tuple(backends), mirrors)
        return replace(route, action=action, request_headers=request, response_headers=response)

    def _forward(self, backends: tuple[Backend, ...], mirrors: tuple[Mirror, ...]) -> Forward:
        spec, limits = self._spec, self._timeouts
        retry, try_timeout = retries(spec.retry_policy)
        handling = Handling(
            spec.enable_websockets,
            limits.idle,
            self._request.host_from_header,
            self._hash_keys,
            internal_redirects(spec.internal_redirect_policy),
            has_default_timeout=limits.response is None,
            has_default_retry_on=bool(spec.retry_policy and not spec.retry_policy.retry_on),
        )
        return Forward(
            backends,
            self._request.host,
            mirrors=mirrors,
            timeout=RESPONSE_TIMEOUT if limits.response is None else limits.response,
            try_timeout=try_timeout,
            retry=retry,
            handling=_DEFAULT_HANDLING if handling == _DEFAULT_HANDLING else handling,
        )

    def _services(self) -> Iterator[tuple[Service, Backend]]:
        has_mirror = False
        for position, spec in enumerate(self._spec.services):
            origin = self._origin.at("services", position)
            if spec.mirror and has_mirror:
                message = "a route can have one mirror"
                raise PolicyError(origin.at("mirror"), "ServiceError/OnlyOneMirror", message)
            has_mirror |= spec.mirror
            upstream = service_upstream(origin, spec, self._check, self._backends, self._findings)
            if isinstance(upstream, Finding):
                reason = "ServiceError/ServiceUnresolvedReference"
                self._findings.errors.append(replace(upstream, reason=reason))
            else:
                yield spec, self._backend(origin, spec, upstream)

    def _backend(self, origin: Origin, spec: Service, upstream: Upstream) -> Backend:
        settings, variables = self._backends.settings, headers.service_variables(upstream)
        here, reason = origin.at("requestHeadersPolicy"), "ServiceError/RequestHeadersPolicyInvalid"
        request = headers.request_changes(here, spec.request_headers_policy, variables, reason)
        if request.host_from_header:
            self._findings.warn(here.at("set"), IGNORED_FIELD, "only a route can take Host from a header")
        here, reason = origin.at("responseHeadersPolicy"), "ServiceError/ResponseHeadersPolicyInvalid"
        response = headers.response_changes(here, spec.response_headers_policy, variables, reason)
        if upstream.tls and (host := request.host or self._request.host):
            upstream = replace(upstream, tls=replace(upstream.tls, server_name=host))
        here, idle = origin.at("slowStartPolicy"), self._timeouts.idle_connection
        slow_start = balancing.slow_start(here, spec.slow_start_policy, self._balancing)
        upstream = upstream.tuned(balancing=self._balancing, slow_start=slow_start, idle_timeout=idle)
        return Backend(
            upstream,
            spec.weight,
            headers.global_changes(settings.request_headers, variables).then(request.headers),
            headers.global_changes(settings.response_headers, variables).then(response),
            request.host,
            cookie_rewrites(origin.at("cookieRewritePolicies"), spec.cookie_rewrite_policies),
        )


def _mirror(spec: Service, backend: Backend) -> Mirror:
    assert backend.upstream
    share = min(spec.weight or 100, 100) * WHOLE // 100
    return Mirror(backend.upstream.tuned(mirror=True), share, marks_host=True)


def _then(backend: Backend, request: HeaderChanges, response: HeaderChanges) -> Backend:
    return replace(
        backend,
        request_headers=backend.request_headers.then(request),
        response_headers=backend.response_headers.then(response),
    )
