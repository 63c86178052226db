"""The model's routes as Envoy routes."""

import functools
from typing import NamedTuple

from isoline.model.policies.cors import Cors
from isoline.model.policies.login import Login
from isoline.model.routes import REFUSALS, Route
from isoline.model.rules import NO_CHANGES, WHOLE, Forward, Redirect, Respond, Rule
from isoline.render.filters import compression, cors, login, session, telemetry_switches
from isoline.render.filters.chain import rule_filters
from isoline.render.names import route_name, stat_name
from isoline.render.protos import Fields, direct_response, encode_routes
from isoline.render.routes.forwarding import forward_routes
from isoline.render.routes.headers import header_changes
from isoline.render.routes.internal_redirects import RedirectScope, follow_redirects, lookup_route
from isoline.render.routes.matches import header_match, route_match, with_header
from isoline.render.routes.redirects import BaseUrl, redirect_routes
from isoline.render.settings import RouteMetrics, Timeouts

_ADDED = "response_headers_to_add"
_REQUEST_START = {"header": {"key": "x-request-start", "value": "t=%START_TIME(%s.%3f)%"}}


class HostContext(NamedTuple):
    """What a rule's routes depend on besides the rule. It is part of the cache key."""

    url: BaseUrl
    checks_again: bool
    has_login_cookies: bool
    logins_after_rerouting: tuple[Login, ...]
    redirect_scope: RedirectScope | None
    metrics: RouteMetrics
    timeouts: Timeouts
    compression: str | None


def _counted_as(rule: Rule, metrics: RouteMetrics) -> str:
    """An object's unnamed rules share statistics, since positions change. Envoy counts only forwarding."""
    if metrics is RouteMetrics.NONE or not isinstance(rule.action, Forward):
        return ""
    if rule.name:
        return stat_name(route_name(rule))
    return stat_name(str(rule.origin.ref)) if metrics is RouteMetrics.ALL else ""


def refusal(route: Route) -> Fields:
    match = route_match(route.match, route.rule.up_to if route.rule else WHOLE)
    match = with_header(match, *map(header_match, route.headers))
    answer = direct_response(route.kind.value, match, REFUSALS[route.kind])
    headers = route.response_headers
    return answer if headers is NO_CHANGES else answer | header_changes(NO_CHANGES, headers)


@functools.lru_cache(maxsize=4096)  # Twice the size of the rules' cache, since a rule has up to two.
def refusal_route(route: Route) -> bytes:
    return encode_routes(refusal(route))


@functools.lru_cache(maxsize=2048)  # A host with many rules is rendered again for a change to any one.
def rule_routes(rule: Rule, context: HostContext) -> bytes:
    match, https = route_match(rule.match, rule.up_to), context.url.scheme == "https"
    match rule.action:
        case Forward():
            routes = forward_routes(rule.action, rule, match, context.timeouts, https)
        case Redirect():
            routes = list(redirect_routes(rule.action, rule.match, match, context.url))
        case Respond():
            body = {"inline_string": rule.action.body} if rule.action.body else None
            routes = [{"match": match, "direct_response": {"status": rule.action.status, "body": body}}]
    name = route_name(rule)
    shared: Fields = {
        "name": name,
        "stat_prefix": _counted_as(rule, context.metrics),
        "typed_per_filter_config": rule_filters(rule, context.checks_again)
        | (session.over_https(rule) if https else {}),
        **header_changes(rule.request_headers, rule.response_headers),
        **(telemetry_switches.route_fields(rule) if rule.policies else {}),
    }
    if rule.edge_features:
        shared["typed_per_filter_config"] |= compression.by_default(rule, context.compression)
    is_bare = not shared["typed_per_filter_config"]
    if context.has_login_cookies:
        logins = context.logins_after_rerouting
        shared["typed_per_filter_config"] |= login.without_cookies(rule, context.checks_again, logins)
    if rule.edge_features and isinstance(rule.action, Forward):
        shared["request_headers_to_add"] = [*shared.get("request_headers_to_add", ()), _REQUEST_START]
    added = shared.get(_ADDED, ())
    routes = [route | shared | {_ADDED: [*route.get(_ADDED, ()), *added]} for route in routes]
    if is_bare and shared["typed_per_filter_config"]:
        routes = [each for route in routes for each in login.only_with_cookies(route)]
    if isinstance(rule.action, Forward):
        redirects = rule.action.handling.internal_redirects
        if redirects and context.redirect_scope:
            routes = [follow_redirects(route, redirects, context.redirect_scope) for route in routes]
    elif (policy := rule.policies.get(Cors)) and not policy.every_response:
        routes = [*cors.local_reply_routes(policy, routes), *routes]
    if context.redirect_scope and (lookup_name := context.redirect_scope.lookup_name):
        routes = [lookup_route(lookup_name, match), *routes]
    return encode_routes(*routes)
