"""Warnings for the HTTPProxy fields that have no effect, and that the compiler ignores in silence."""

from collections.abc import Iterable, Iterator

from isoline.api.contour.httpproxy import HTTPProxy, Route
from isoline.api.contour.policies import HeadersPolicy
from isoline.convert.manifests import written
from isoline.model.record import Origin
from isoline.model.reports import Finding, warning

_FOR_SERVICES = (
    *("enableWebsockets", "timeoutPolicy", "retryPolicy", "healthCheckPolicy", "loadBalancerPolicy"),
    *("pathRewritePolicy", "requestHeadersPolicy", "internalRedirectPolicy"),
)
_FOR_REQUESTS = ("requestHeadersPolicy", "responseHeadersPolicy", "cookieRewritePolicies")


def ineffective(proxy: HTTPProxy, routes_of_host: Iterable[Route]) -> Iterator[Finding]:
    spec, origin = proxy.spec, Origin(proxy.ref, ("spec",))
    for position, route in enumerate(spec.routes):
        yield from _of_route(origin.at("routes", position), route)
    for position, service in enumerate(spec.tcpproxy.services if spec.tcpproxy else ()):
        here = origin.at("tcpproxy", "services", position)
        yield from _given(here, service, (*_FOR_REQUESTS, "mirror", "slowStartPolicy"), "in a tcpproxy")
    required = {
        each.jwt_verification_policy.require for each in routes_of_host if each.jwt_verification_policy
    }
    for position, provider in enumerate(spec.virtualhost.jwt_providers if spec.virtualhost else ()):
        if not provider.default and provider.name not in required:
            yield _left_out(origin.at("virtualhost", "jwtProviders", position), "while no route requires it")


def _of_route(origin: Origin, route: Route) -> Iterator[Finding]:
    if not route.services:
        yield from _given(origin, route, _FOR_SERVICES, "without services")
    for position, service in enumerate(route.services):
        here = origin.at("services", position)
        if service.mirror:
            yield from _given(here, service, _FOR_REQUESTS, "on a mirror")
        elif _sets_host(route.request_headers_policy) and _sets_host(service.request_headers_policy):
            yield _left_out(here.at("requestHeadersPolicy"), "on Host, since the route sets that too")


def _sets_host(policy: HeadersPolicy | None) -> bool:
    return any(each.name.lower() == "host" for each in (policy.set if policy else ()))


def _given(origin: Origin, record: object, keys: Iterable[str], where: str) -> Iterator[Finding]:
    given = written(record)
    return (_left_out(origin.at(key), where) for key in keys if key in given)


def _left_out(origin: Origin, where: str) -> Finding:
    return warning(origin, f"is left out: it has no effect {where}")
