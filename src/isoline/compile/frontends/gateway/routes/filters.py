"""The filters of a rule or a backend, read into one set of effects."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from isoline.api.gateway import filters as api
from isoline.api.gateway.filters import HTTPRouteFilter, RouteFilter
from isoline.api.gateway.grpcroute import GRPCBackendRef, GRPCRouteRule
from isoline.api.gateway.httproute import HTTPBackendRef, HTTPRouteRule
from isoline.api.schema.resource import Resource
from isoline.compile.findings import is_under
from isoline.compile.frontends.gateway.backends.backends import Backends
from isoline.compile.frontends.gateway.route_findings import RouteFindings
from isoline.compile.frontends.gateway.routes.route_policies import RoutePolicies
from isoline.compile.http_text import as_path, is_token
from isoline.compile.policies.effects import NO_EFFECTS, Effects
from isoline.model.policies.authorization import Authorization
from isoline.model.policies.base import Policies
from isoline.model.policies.cors import Cors
from isoline.model.record import Origin
from isoline.model.rules import WHOLE, HeaderChanges, Mirror, PathChange, Redirect
from isoline.model.upstreams import Protocol
from isoline.model.vouched_headers import CONTROL_HEADERS, INTERNAL_PREFIX

_HARMLESS = frozenset(
    {
        "RequestHeaderModifier",
        "ResponseHeaderModifier",
        "RequestMirror",
        "RequestRedirect",
        "URLRewrite",
        "CORS",
    }
)
_AUTHORITY = re.compile(r"(?:[-A-Za-z0-9._]+|\[[0-9A-Fa-f:]+\])(?::[0-9]{1,5})?")
_MAX_BODY_BYTES = 65535
_VARIES_BY_ORIGIN = HeaderChanges(add=(("vary", "Origin"),))


def may_be_protected(route: Resource, origin: Origin, rule: HTTPRouteRule | GRPCRouteRule) -> bool:
    """Whether the rule at `origin` has a filter that may be a protection, or filters that were not read."""
    backends: Sequence[HTTPBackendRef | GRPCBackendRef] = rule.backend_refs
    unread = any(
        "filters" in (problem.suggestion, problem.field[-1])
        or (not backends and problem.field == origin.at("backendRefs").field)
        for problem in route.problems
        if is_under(problem.field, origin.field)
    )
    filters = [*rule.filters, *(each for backend in backends for each in backend.filters)]
    return unread or any(
        each.type not in _HARMLESS or each.extension_ref or getattr(each, "external_auth", None)
        for each in filters
    )


class FilterReader:
    def __init__(
        self, backends: Backends, policies: RoutePolicies, protocol: Protocol, findings: RouteFindings
    ) -> None:
        self._backends, self._policies = backends, policies
        self._protocol, self._findings = protocol, findings

    def read(self, origin: Origin, filters: Sequence[RouteFilter]) -> Effects:
        effects = NO_EFFECTS
        for position, each in enumerate(filters):
            effects = effects.then(self._filter(origin.at("filters", position), each))
        return effects

    def read_listener_filter(self, origin: Origin, spec: api.ListenerFilter) -> Effects:
        same = HTTPRouteFilter(
            type=spec.type, external_auth=spec.external_auth, extension_ref=spec.extension_ref
        )
        return self._filter(origin, same)

    def _filter(self, origin: Origin, spec: RouteFilter) -> Effects:
        if spec.request_header_modifier:
            return self._request_headers(origin.at("requestHeaderModifier"), spec.request_header_modifier)
        if spec.response_header_modifier:
            changes = self._header_changes(origin.at("responseHeaderModifier"), spec.response_header_modifier)
            return Effects(response_headers=changes)
        if spec.request_mirror:
            return Effects(mirrors=self._mirror(origin.at("requestMirror"), spec.request_mirror))
        if spec.extension_ref:
            return self._policies.resolve(origin.at("extensionRef"), spec.extension_ref, self._findings)
        if isinstance(spec, HTTPRouteFilter):
            return self._http_filter(origin, spec)
        return Effects(closed=True)

    def _http_filter(self, origin: Origin, spec: HTTPRouteFilter) -> Effects:
        if rewrite := spec.url_rewrite:
            return Effects(host=rewrite.hostname, path=_path_change(rewrite.path))
        if to := spec.request_redirect:
            path = _path_change(to.path, keep="?#")
            return Effects(answer=Redirect(to.status_code, to.scheme, to.hostname, to.port, path))
        if spec.cors:
            cors = self._cors(origin.at("cors"), spec.cors)
            return Effects(response_headers=_VARIES_BY_ORIGIN, policies=Policies([cors]))
        if spec.external_auth and (
            check := self._authorization(origin.at("externalAuth"), spec.external_auth)
        ):
            return Effects(policies=Policies([check]))
        return Effects(closed=True)

    def _request_headers(self, origin: Origin, spec: api.HTTPHeaderFilter) -> Effects:
        """Envoy changes Host only as a rewrite."""
        hosts = [
            (position, each.value) for position, each in enumerate(spec.set) if each.name.lower() == "host"
        ]
        if hosts and not _AUTHORITY.fullmatch(hosts[0][1]):
            self._findings.reject(
                origin.at("set", hosts[0][0], "value"), "must be a hostname, with or without a port"
            )
        written = self._not_internal(origin.at("set"), spec.set)
        others = replace(
            spec,
            set=tuple(each for each in written if each.name.lower() != "host"),
            add=self._not_internal(origin.at("add"), spec.add),
        )
        return Effects(
            request_headers=self._header_changes(origin, others), host=hosts[0][1] if hosts else None
        )

    def _not_internal(self, origin: Origin, headers: Sequence[api.HTTPHeader]) -> tuple[api.HTTPHeader, ...]:
        kept = []
        for position, header in enumerate(headers):
            if header.name.lower().startswith(INTERNAL_PREFIX):
                self._findings.ignore(
                    origin.at(position, "name"), "is ignored: the proxy keeps it for itself"
                )
            else:
                kept.append(header)
        return tuple(kept)

    def _header_changes(self, origin: Origin, spec: api.HTTPHeaderFilter) -> HeaderChanges:
        changes = HeaderChanges(
            self._header_names(origin.at("remove"), spec.remove),
            _first_of_each(spec.set),
            _first_of_each(spec.add),
        )
        for field, names in (
            ("remove", changes.remove),
            ("set", dict(changes.set)),
            ("add", dict(changes.add)),
        ):
            if "host" in names:
                self._findings.reject(
                    origin.at(field), "the Host header can only be set, and only on a request"
                )
        return changes

    def _header_names(self, origin: Origin, names: Sequence[str]) -> tuple[str, ...]:
        for position, name in enumerate(names):
            if not is_token(name):
                self._findings.reject(origin.at(position), "must be the name of a header")
        return tuple(dict.fromkeys(name.lower() for name in names))

    def _mirror(self, origin: Origin, spec: api.HTTPRequestMirrorFilter) -> tuple[Mirror, ...]:
        upstream = self._backends.resolve(
            origin.at("backendRef"), spec.backend_ref, self._protocol, self._findings
        )
        if spec.fraction:
            share = spec.fraction.numerator * WHOLE // spec.fraction.denominator
        else:
            share = WHOLE if spec.percent is None else spec.percent * WHOLE // 100
        return (Mirror(upstream.tuned(mirror=True), share),) if upstream and share else ()

    def _cors(self, origin: Origin, spec: api.HTTPCORSFilter) -> Cors:
        # Browsers leave a scheme's own port out of Origin.
        origins = (
            each.removesuffix(":443" if each.startswith("https:") else ":80") for each in spec.allow_origins
        )
        exposed = spec.expose_headers
        if spec.allow_credentials and "*" in exposed:
            self._findings.ignore(
                origin.at("exposeHeaders"), "'*' is ignored with allowCredentials: name each header"
            )
            exposed = tuple(name for name in exposed if name != "*")
        return Cors(
            tuple(origins),
            spec.allow_methods,
            spec.allow_headers,
            exposed,
            spec.allow_credentials,
            spec.max_age,
        )

    def _authorization(self, origin: Origin, spec: api.HTTPExternalAuthFilter) -> Authorization | None:
        protocol = Protocol.HTTP2 if spec.protocol == "GRPC" else Protocol.HTTP1
        upstream = self._backends.resolve(origin.at("backendRef"), spec.backend_ref, protocol, self._findings)
        body_bytes = spec.forward_body.max_size if spec.forward_body else 0
        if not 0 <= body_bytes <= _MAX_BODY_BYTES:
            self._findings.reject(origin.at("forwardBody", "maxSize"), f"must be from 0 to {_MAX_BODY_BYTES}")
        if spec.grpc:
            sent = self._header_names(origin.at("grpc", "allowedHeaders"), spec.grpc.allowed_headers)
            return Authorization(upstream, True, sent, body_bytes=body_bytes) if upstream else None
        http = spec.http or api.HTTPAuthConfig()
        sent = self._header_names(origin.at("http", "allowedHeaders"), http.allowed_headers)
        here = origin.at("http", "allowedResponseHeaders")
        copied = self._header_names(here, http.allowed_response_headers)
        for position, name in enumerate(http.allowed_response_headers):
            if name.lower() in CONTROL_HEADERS:
                self._findings.reject(
                    here.at(position), f"{name} is a control header, which cannot be copied"
                )
        prefix = as_path(http.path or "").rstrip("/")
        return Authorization(upstream, False, sent, copied, prefix, body_bytes) if upstream else None


def _first_of_each(headers: Sequence[api.HTTPHeader]) -> tuple[tuple[str, str], ...]:
    by_name: dict[str, str] = {}
    for header in headers:
        by_name.setdefault(header.name.lower(), header.value)
    return tuple(by_name.items())


def _path_change(spec: api.HTTPPathModifier | None, keep: str = "") -> PathChange | None:
    if spec is None:
        return None
    if spec.type == "ReplaceFullPath":
        return PathChange(as_path(spec.replace_full_path or "", keep), whole=True)
    return PathChange(as_path(spec.replace_prefix_match or "").rstrip("/"), whole=False)
