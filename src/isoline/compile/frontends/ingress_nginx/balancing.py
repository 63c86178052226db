"""Which endpoint gets a request: affinity, hashing, the algorithm, and the Service's own address."""

import re
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from isoline.api.contour.policies import CookieDomainRewrite, CookieRewritePolicy, HeaderHashOptions
from isoline.api.isoline.balancing import (
    CookieHashOptions,
    LoadBalancerPolicy,
    QueryParameterHashOptions,
    RequestHashPolicy,
)
from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.api.kubernetes.core import Service
from isoline.compile.frontends.ingress_nginx.annotations import Annotations
from isoline.compile.frontends.ingress_nginx.locations import Location, Source, Spec
from isoline.compile.frontends.ingress_nginx.servers import Server
from isoline.compile.frontends.ingress_nginx.snippets.conditions import header_of
from isoline.compile.frontends.ingress_nginx.snippets.variables import VARIABLE
from isoline.compile.http_text import is_token
from isoline.compile.policies.sessions import COOKIE_PATH, pooled
from isoline.model.matching.matches import PathKind
from isoline.model.rules import Backend, Forward, Session
from isoline.model.upstreams import Endpoint

_HEADERS = {
    "request_uri": ":path",
    "host": ":authority",
    "http_host": ":authority",
    "request_method": ":method",
}
_COOKIE = ("name", "path", "domain", "samesite", "secure", "expires", "max-age", "change-on-failure")
_SAME_SITE = ("Strict", "Lax", "None")
_LONGEST_SESSION = 10**9


def balancing(source: Source) -> Iterator[Spec]:
    annotations = source.annotations
    annotations.accept(
        "affinity-mode", "affinity-canary-behavior", "session-cookie-conditional-samesite-none"
    )
    annotations.accept("upstream-hash-by-subset-size", *(f"session-cookie-{each}" for each in _COOKIE))
    algorithm, key = annotations.text("load-balance", "round_robin"), annotations.text("upstream-hash-by")
    if annotations.boolean("upstream-hash-by-subset") and key:
        annotations.warn("upstream-hash-by-subset", "is not supported, so each key has one endpoint")
    if algorithm not in ("round_robin", "ewma"):
        annotations.ignore("load-balance", "it must be round_robin or ewma")
    if annotations.text("affinity") == "cookie":
        return
    annotations.ignore("affinity", "it must be cookie")
    if key and (parts := _hashed(annotations, key)):
        policy = LoadBalancerPolicy(strategy="RequestHash", request_hash_policies=parts)
        yield Spec(annotations.origin("upstream-hash-by"), RoutePolicySpec(load_balancer_policy=policy))
    elif algorithm == "ewma":
        policy = LoadBalancerPolicy(strategy="WeightedLeastRequest")
        yield Spec(annotations.origin("load-balance"), RoutePolicySpec(load_balancer_policy=policy))


def _hashed(annotations: Annotations, key: str) -> tuple[RequestHashPolicy, ...]:
    parts = dict.fromkeys(_hashed_part(braced or bare) for braced, bare in VARIABLE.findall(key))
    if None in parts or not parts:
        message = (
            "is not hashed whole: only the address, the host, the URI, headers, cookies and arguments are"
        )
        annotations.warn("upstream-hash-by", message)
    return tuple(filter(None, parts))


def _hashed_part(variable: str) -> RequestHashPolicy | None:
    kind, _, name = variable.partition("_")
    if variable in ("remote_addr", "binary_remote_addr", "proxy_protocol_addr"):
        return RequestHashPolicy(hash_source_ip=True)
    if variable == "uri":
        return RequestHashPolicy(hash_path=True)
    if kind == "cookie" and name:
        return RequestHashPolicy(cookie_hash_options=CookieHashOptions(cookie_name=name))
    if kind == "arg" and name:
        options = QueryParameterHashOptions(parameter_name=name, keep_case=not name.islower())
        return RequestHashPolicy(query_parameter_hash_options=options)
    header = _HEADERS.get(variable) or header_of(f"${variable}")
    return RequestHashPolicy(header_hash_options=HeaderHashOptions(header_name=header)) if header else None


def to_cluster_address(source: Source, _: Server, location: Location) -> Iterator[Location]:
    if source.annotations.boolean("service-upstream"):
        location = location.with_backends(partial(_at_cluster_address, source))
    yield location


def _at_cluster_address(source: Source, backend: Backend) -> Backend:
    """A Service without one keeps its endpoints."""
    upstream = backend.upstream
    service = source.inputs.objects.of(Service).get(upstream.service) if upstream else None
    address = service.spec.cluster_ip if service else ""
    if not upstream or upstream.address or address in ("", "None"):
        return backend
    if source.inputs.resolvers.services.destination_error(address):
        return backend
    return replace(backend, upstream=replace(upstream, address=Endpoint(address, upstream.port)))


def with_affinity(source: Source, _: Server, locations: list[Location]) -> Iterator[Location]:
    annotations = source.annotations
    for location in locations:
        if annotations.text("affinity") == "cookie" and isinstance(forward := location.action, Forward):
            session = _session(annotations, location)
            # As one cluster, a canary and its main backend both keep their sessions.
            backends = pooled(location.origin, forward.backends) or forward.backends
            action = replace(forward, backends=backends, session=session)
            yield replace(location, action=action).with_specs(*_attributes(annotations, session))
        else:
            yield location


def _session(annotations: Annotations, location: Location) -> Session:
    name = annotations.text("session-cookie-name")
    if not is_token(name):
        annotations.ignore("session-cookie-name", "it must be the name of a cookie")
        name = "INGRESSCOOKIE"
    is_literal = location.match.path_kind is not PathKind.REGEX or re.fullmatch(r"[-/\w]*", location.path)
    paths = annotations.text("session-cookie-path"), location.path if is_literal else ""
    path = next(filter(COOKIE_PATH.fullmatch, paths), "/")
    lifetime = annotations.integer("session-cookie-max-age") or annotations.integer("session-cookie-expires")
    return Session(name, True, min(lifetime, _LONGEST_SESSION) if lifetime > 0 else None, path)


def _attributes(annotations: Annotations, session: Session) -> Iterator[Spec]:
    domain, same_site = annotations.text("session-cookie-domain"), annotations.text("session-cookie-samesite")
    if domain and not re.fullmatch(r"[-.\w]+", domain, re.ASCII):
        annotations.ignore("session-cookie-domain", "it must be a domain")
        domain = ""
    if same_site.capitalize() not in _SAME_SITE:
        annotations.ignore("session-cookie-samesite", "it must be Strict, Lax or None")
        same_site = ""
    policy = CookieRewritePolicy(
        name=session.name,
        domain_rewrite=CookieDomainRewrite(value=domain.lstrip(".").lower()) if domain else None,
        secure=annotations.boolean("session-cookie-secure") or None,
        same_site=same_site.capitalize() or None,
    )
    if policy != CookieRewritePolicy(name=session.name):
        yield Spec(annotations.origin("affinity"), RoutePolicySpec(cookie_rewrite_policies=(policy,)))
