"""A compiled rule's action and policies, written as an HTTPRoute rule and a RoutePolicy's spec."""

import itertools
from dataclasses import dataclass, field

from msgspec.structs import astuple

from isoline.api.contour.httpproxy import Route
from isoline.api.contour.policies import CircuitBreakerPolicy
from isoline.compile.frontends.ingress_nginx.locations import Location
from isoline.compile.policies.base import ConvertedRoute, policy_compilers
from isoline.compile.policies.cookie_rewrite import cookie_spec
from isoline.convert.backends import Backends, reference_to, weighted
from isoline.convert.ingress_nginx.locations import policies_of
from isoline.convert.manifests import Document, UnconvertibleError, duration, fields, written
from isoline.identity import Ref
from isoline.model.policies.base import Policies
from isoline.model.record import Origin
from isoline.model.rules import (
    WHOLE,
    Forward,
    HeaderChanges,
    Mirror,
    PathChange,
    Redirect,
    Respond,
    Retry,
    Rule,
    Session,
)
from isoline.model.upstreams import UNTUNED, Balancing, Limits, Share, Upstream

POLICY = "policy"
"""A draft backendRef's key for the spec of a RoutePolicy that has no name yet."""

_RETRIED = {"5xx": range(500, 505), "gateway-error": range(502, 505), "retriable-4xx": (409,)}


@dataclass
class RuleDraft:
    """A rule of an HTTPRoute, before it has a namespace and its policies have names."""

    source: Ref
    """The HTTPProxy or Ingress whose new HTTPRoute gets this rule."""
    matches: list[Document] = field(default_factory=list)
    body: Document = field(default_factory=dict)
    policy: Document = field(default_factory=dict)
    compatibility: Document = field(default_factory=dict)
    name: str | None = None
    children: list["RuleDraft"] = field(default_factory=list)
    policies: list[tuple[bool, Document]] = field(default_factory=list)
    """More specs, each after whether a namespace's routes share it."""


def direct_response(status: int, body: str = "") -> Document:
    return {"directResponsePolicy": fields(statusCode=status, body=body)}


def draft(source: Ref, rule: Rule, route: Route | None, backends: Backends) -> RuleDraft:
    match rule.action:
        case Respond(status, body):
            return RuleDraft(source, policy=direct_response(status, body))
        case Redirect(status, scheme, host, port, path):
            to = fields(scheme=scheme, hostname=host, port=port, path=_path(path), statusCode=status)
            body_fields = {"filters": [{"type": "RequestRedirect", "requestRedirect": to}]}
            return RuleDraft(source, body=body_fields)
        case Forward() as forward:
            return _forwarding(source, rule, forward, route, backends)


def draft_of_location(source: Ref, location: Location, backends: Backends) -> RuleDraft:
    """Its specs have all but its backends, its mirrors and its session."""
    action, made = location.action, RuleDraft(source, policies=policies_of(location))
    if not isinstance(action, Forward):
        if not any(each.spec.redirect_policy or each.spec.direct_response_policy for each in location.specs):
            answer = draft(source, Rule(location.origin, location.match, action, ()), None, backends)
            made.body, made.policy = answer.body, answer.policy
        return made
    shares = [
        share
        for each in action.backends
        if each.upstream
        for share in each.upstream.blend or [Share(each.upstream, each.weight)]
    ]
    upstreams = [each.upstream for each in shares if each.upstream]
    references = [reference_to(each) for each in upstreams]
    made.body = fields(
        filters=[_mirror(each, reference_to(each.upstream)) for each in action.mirrors],
        backendRefs=weighted(references, [each.weight for each in shares]),
        sessionPersistence=action.session and _session(action.session),
    )
    made.policy = endpoint_settings(upstreams[0], None)
    made.compatibility = fields(backendProtocol=backends.protocol(location.origin, upstreams))
    return made


def _mirror(mirror: Mirror, reference: Document) -> Document:
    percent = mirror.share * 100 // WHOLE if mirror.share < WHOLE else None
    return {"type": "RequestMirror", "requestMirror": fields(backendRef=reference, percent=percent)}


def _session(session: Session) -> Document:
    lifetime = session.lifetime and duration(session.lifetime)
    cookie = fields(name=session.name, path=session.path, lifetimeType=lifetime and "Permanent")
    return fields(absoluteTimeout=lifetime, cookie=cookie)


def _forwarding(
    source: Ref, rule: Rule, forward: Forward, route: Route | None, backends: Backends
) -> RuleDraft:
    origin, handling, specs = rule.origin, forward.handling, route.services if route else ()
    if handling.host_from_header:
        message = "Gateway API cannot take Host from a header"
        raise UnconvertibleError(origin.at("requestHeadersPolicy"), message)
    if handling.internal_redirects:
        raise UnconvertibleError(origin.at("internalRedirectPolicy"), "Gateway API has no internal redirects")
    references, settings = [], []
    for backend in forward.backends:
        assert backend.upstream
        own = _changes(origin, backend.request_headers, backend.response_headers, backend.host)
        references.append(backends.reference(origin, backend.upstream, specs) | fields(filters=own))
        settings.append(endpoint_settings(backend.upstream, route) | written(cookie_spec(backend.cookies)))
    is_shared = all(each == settings[0] for each in settings) and not forward.backends[0].cookies
    if not is_shared:
        references = [each | fields(**{POLICY: own}) for each, own in zip(references, settings, strict=True)]
    if forward.host:  # In HTTPProxy the route's Host wins; in Gateway API a backend's would.
        references = [_without_host(each) for each in references]
    filters = _changes(origin, rule.request_headers, rule.response_headers, forward.host, forward.path)
    filters += (_mirror(each, backends.reference(origin, each.upstream, specs)) for each in forward.mirrors)
    retry = _retry(forward.retry)
    body = fields(
        filters=filters,
        backendRefs=weighted(references, [each.weight for each in forward.backends]),
        timeouts=_timeouts(forward.timeout or 0, forward.try_timeout if retry else None),
        retry=retry,
    )
    compatibility = fields(edgeFeatures=True, refuseWebsockets=not handling.websockets or None)
    return RuleDraft(source, body=body, policy=settings[0] if is_shared else {}, compatibility=compatibility)


def _without_host(reference: Document) -> Document:
    others = [each for each in reference.get("filters", ()) if each["type"] != "URLRewrite"]
    return fields(**reference | {"filters": others})


def _changes(
    origin: Origin,
    request: HeaderChanges,
    response: HeaderChanges,
    host: str | None,
    path: PathChange | None = None,
) -> list[Document]:
    if host and (":" in host or "_" in host or host != host.lower()):  # URLRewrite would refuse this name.
        request, host = request.then(HeaderChanges(set=(("host", host),))), None
    filters = (
        ("RequestHeaderModifier", "requestHeaderModifier", _headers(origin, request)),
        ("ResponseHeaderModifier", "responseHeaderModifier", _headers(origin, response)),
        ("URLRewrite", "urlRewrite", fields(hostname=host, path=_path(path))),
    )
    return [{"type": type_, key: settings} for type_, key, settings in filters if settings]


def _headers(origin: Origin, changes: HeaderChanges) -> Document:
    for name, value in changes.set:
        if not isinstance(value, str):
            message = f"Gateway API has no variables such as %{value.parts[1]}%, which sets {name}"
            raise UnconvertibleError(origin, message)
    pairs = [{"name": name, "value": value} for name, value in changes.set]
    return fields(set=pairs, remove=list(changes.remove))


def _path(change: PathChange | None) -> Document | None:
    if change is None:
        return None
    if change.whole:
        return {"type": "ReplaceFullPath", "replaceFullPath": change.value}
    return {"type": "ReplacePrefixMatch", "replacePrefixMatch": change.value}


def _timeouts(whole: float, each_try: float | None) -> Document:
    """Always sets `request`: without it, the listener's idle timeout would still apply."""
    is_reached = each_try and (not whole or each_try <= whole)
    return fields(request=duration(whole), backendRequest=duration(each_try or 0) if is_reached else None)


def _retry(retry: Retry | None) -> Document | None:
    if retry is None or not retry.attempts:
        return None
    codes = {code for condition in retry.conditions for code in _RETRIED.get(condition, ())}
    if "retriable-status-codes" in retry.conditions:
        codes.update(code for code in retry.statuses if 400 <= code <= 599)
    return fields(attempts=retry.attempts, codes=sorted(codes))


def policy_spec(policies: Policies, source: ConvertedRoute) -> Document:
    """`policies` says which ones the rule has. Their settings are copied from `source`."""
    spec: Document = {}
    for position, records in itertools.groupby(policies, lambda each: each.position):
        if convert := policy_compilers()[position].convert:
            for key, value in written(convert(tuple(records), source)).items():
                spec[key] = spec[key] | value if key in spec else value  # Two kinds may share a field.
    return spec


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
