"""One route, as far as it can be built without knowing the includes and the host that lead to it."""

from msgspec.structs import replace

from isoline.api.contour.httpproxy import Route
from isoline.api.contour.policies import PathRewritePolicy
from isoline.compile.findings import IGNORED_FIELD, Findings, PolicyError
from isoline.compile.frontends.httpproxy.conditions import Conditions, read_conditions
from isoline.compile.frontends.httpproxy.forwarding import Forwarding
from isoline.compile.frontends.httpproxy.schema_errors import SchemaErrors
from isoline.compile.http_text import as_path
from isoline.compile.policies.address_filter import address_filters
from isoline.compile.policies.answers import direct_response, redirect
from isoline.compile.policies.cookie_rewrite import cookie_rewrites
from isoline.compile.policies.global_rate_limit import descriptors
from isoline.compile.policies.local_rate_limit import local_limits, with_own_buckets
from isoline.compile.resolve.annotated_services import Backends
from isoline.model.matching.matches import PathKind
from isoline.model.matching.path_escapes import normal_spelling
from isoline.model.policies.base import NO_POLICIES, Policies
from isoline.model.policies.global_rate_limit import Descriptors
from isoline.model.record import Origin, Record
from isoline.model.rules import NO_CHANGES, Forward, HeaderChanges, Redirect, Respond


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
        replacements=_replacements(
            origin.at("pathRewritePolicy"), spec.path_rewrite_policy, route.conditions
        ),
    )


def _with_action(route: ParsedRoute, backends: Backends, findings: Findings) -> ParsedRoute:
    origin, spec = route.origin, route.spec
    if sum(map(bool, (spec.services, spec.request_redirect_policy, spec.direct_response_policy))) != 1:
        message = "must have exactly one of services, requestRedirectPolicy and directResponsePolicy"
        raise PolicyError(origin, "RouteError/RouteActionCountNotValid", message)
    if spec.services:
        action, request, response = Forwarding(origin, spec, backends, findings).build()
        return replace(route, action=action, request_headers=request, response_headers=response)
    if spec.response_headers_policy:
        findings.warn(origin.at("responseHeadersPolicy"), IGNORED_FIELD, "has no effect without services")
    if spec.request_redirect_policy:
        return replace(
            route, action=redirect(origin.at("requestRedirectPolicy"), spec.request_redirect_policy)
        )
    assert spec.direct_response_policy
    return replace(
        route, action=direct_response(origin.at("directResponsePolicy"), spec.direct_response_policy)
    )


def _replacements(
    origin: Origin, policy: PathRewritePolicy | None, conditions: Conditions
) -> tuple[tuple[str, str], ...]:
    replacements: dict[str, str] = {}
    for position, each in enumerate(policy.replace_prefix if policy else ()):
        here = origin.at("replacePrefix", position)
        if conditions.kind is not PathKind.PREFIX:
            raise PolicyError(
                here, "PrefixReplaceError/MustHavePrefix", "needs a route that matches by prefix"
            )
        if (prefix := normal_spelling(each.prefix)) in replacements:
            reason = "DuplicateReplacement" if each.prefix else "AmbiguousReplacement"
            raise PolicyError(
                here, f"PrefixReplaceError/{reason}", "is for the same prefix as an earlier one"
            )
        replacements[prefix] = as_path(each.replacement, keep="?[]")
    return tuple(replacements.items())
