"""What there is to convert: the compiled input, and which objects serve which hosts.

Services and Secrets that the input names but lacks get placeholders, the same for input and output.
"""

import datetime
import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from isoline.analyze.explain.causes import errors_of
from isoline.api.contour import httpproxy
from isoline.api.contour.extension import ExtensionService
from isoline.api.contour.httpproxy import HTTPProxy, Route
from isoline.api.decode import decode
from isoline.api.gateway.backends import BackendTLSPolicy
from isoline.api.isoline.route_policy import RoutePolicy
from isoline.api.kubernetes.core import Secret
from isoline.api.kubernetes.ingress import FOREIGN_ANNOTATIONS, Ingress
from isoline.api.references import references
from isoline.api.schema.resource import Resource
from isoline.compile.compiler import compiled, compiled_by
from isoline.compile.frontends.ingress_nginx.annotations import PREFIX
from isoline.compile.settings import CompileSettings
from isoline.convert.ineffective import ineffective
from isoline.convert.ingress_nginx.locations import Locations
from isoline.convert.manifests import Document, fields, manifest
from isoline.identity import Ref
from isoline.model.certificates.self_signed import self_signed
from isoline.model.gateways import HostKey
from isoline.model.matching.hostnames import ANY_HOST
from isoline.model.policies.global_rate_limit import GlobalRateLimit
from isoline.model.record import Origin
from isoline.model.reports import Finding, HTTPProxyReport, IngressReport, warning

KINDS = (HTTPProxy.kind, Ingress.kind)

_CONVERTED_ANNOTATIONS = (
    "projectcontour.io/",
    "kubernetes.io/ingress.",
    "ingress.kubernetes.io/force-ssl-redirect",
    "kubectl.",
)
"""Annotations that the conversion has turned into fields, or that describe the old object alone."""
_COPIED = "is copied to the routes, where its reader may not look for it"
_ISSUERS = ("cert-manager.io/issuer", "cert-manager.io/cluster-issuer", "kubernetes.io/tls-acme")
_NOT_RENEWED = "has no effect on a route: cert-manager stops renewing, unless you keep its Certificate"
_PROTECTIVE = re.compile(
    "auth|jwt|(white|black|allow|deny)-?list|cidr|limit|waf|protect|security|snippet|middleware|plugin"
)


class Sources:
    def __init__(
        self, resources: Mapping[Ref, Resource], documents: Mapping[Ref, Document], settings: CompileSettings
    ) -> None:
        self.documents, self.settings, self.gateway = documents, settings, settings.contour.default_gateway
        self.assumed = absent_services(resources) if settings.from_files else {}
        self._compile(resources)
        while settings.from_files and (absent := self._absent_secrets()):
            hostnames = self.nginx.certificates()
            self.assumed |= {ref: secret(ref, *hostnames.get(ref, ())) for ref in absent}
            self._compile(resources)
        own = {ref: each for ref, each in self.resources.items() if not _is_attached_policy(each)}
        self.own_model = self.model if len(own) == len(self.resources) else compiled(own, settings)
        """Without attached RoutePolicies. They go on covering the new routes, so nothing copies them."""
        ports = [(key, port) for key, port in sorted(self.model.ports.items()) if key.gateway == self.gateway]
        self.stream_ports = [
            key for key, port in ports if not (port.tls or any(one.http for one in port.chains))
        ]
        self.ports = [(key, port) for key, port in ports if key not in self.stream_ports]
        self.chains = {
            HostKey(key, chain.server_name): chain for key, port in self.ports for chain in port.chains
        }
        self.tls_policies: dict[Ref, list[BackendTLSPolicy]] = defaultdict(list)
        for policy in (each for each in resources.values() if isinstance(each, BackendTLSPolicy)):
            for target in policy.spec.target_refs:
                self.tls_policies[Ref(target.kind, policy.metadata.namespace, target.name)].append(policy)
        self.roots: dict[str, HTTPProxy] = {}
        self.hosts_of: dict[Ref, set[str]] = {ref: set() for ref in sorted(resources) if ref.kind in KINDS}
        self.objects_of: dict[str, list[Ref]] = defaultdict(list)
        for ref in filter(self.is_ours, self.hosts_of):
            for hostname, served_by in self._claims(resources[ref]):
                self.hosts_of[served_by].add(hostname)
                self.objects_of[hostname].append(served_by)

    def _compile(self, resources: Mapping[Ref, Resource]) -> None:
        self.resources = {**resources, **self.assumed}
        self.model, front_ends = compiled_by(self.resources, self.settings)
        self.nginx = Locations(front_ends, self.resources, self.settings.ingress_nginx)

    @functools.cached_property
    def rate_limit_service(self) -> Ref | None:
        """The default Gateway's, if a rule asks it."""
        rules = (
            rule
            for key, host in self.model.hosts.items()
            if key.port.gateway == self.gateway
            for rule in host.rules
        )
        limits = (each for rule in rules for each in rule.policies.of(GlobalRateLimit))
        return next((each.service.upstream.service for each in limits), None)

    def is_ours(self, ref: Ref) -> bool:
        return isinstance(self.model.reports.get(ref), HTTPProxyReport | IngressReport)

    def findings(self, ref: Ref) -> tuple[Finding, ...]:
        report = self.model.reports.get(ref)
        return report.findings if report else ()

    def route_at(self, origin: Origin) -> Route | None:
        proxy = self.resources[origin.ref]
        if isinstance(proxy, HTTPProxy) and origin.field[1] == "routes":
            return proxy.spec.routes[int(origin.field[2])]
        return None

    def included_by(self, first: Ref) -> list[Ref]:
        """The HTTPProxies that an include of `first` leads to, at any depth."""
        found: dict[Ref, None] = {}
        waiting = [first]
        while waiting:
            child = self.resources.get(ref := waiting.pop())
            if isinstance(child, HTTPProxy) and not child.spec.virtualhost and ref not in found:
                found[ref] = None
                waiting += _includes(child)
        return list(found)

    def metadata(self, ref: Ref) -> Document:
        """The labels and annotations to copy to the routes that replace an object."""
        given = self.documents[ref]["metadata"]
        return fields(labels=given.get("labels"), annotations=self._foreign_annotations(ref))

    def obstacles(self, ref: Ref) -> Iterator[Finding]:
        """The errors and unknown protections that rule out converting an object."""
        errors = errors_of(self.model, ref)
        yield from errors
        if ref in self.nginx:
            yield from (each for each in self.findings(ref) if each.missing)
            yield from self.nginx.obstacles(ref)
        for key in filter(_may_protect, self._foreign_annotations(ref)):
            if all(each.origin != _annotation(ref, key) for each in errors):
                message = "may be a protection in another controller; isoline ignores it"
                yield warning(_annotation(ref, key), message)

    def left_out(self, ref: Ref) -> Iterator[Finding]:
        """Warnings for the parts of an object that the new objects do not carry over."""
        copied = [_annotation(ref, key) for key in self._foreign_annotations(ref)]
        for each in self.findings(ref):
            if each.origin not in copied:
                yield warning(each.origin, f"is carried over as it takes effect: {each.message}")
        if ref in self.nginx:
            yield from self.nginx.left_out(ref)
        if isinstance(proxy := self.resources[ref], HTTPProxy):
            others = (self.resources[each] for name in self.hosts_of[ref] for each in self.objects_of[name])
            routes = (route for each in others if isinstance(each, HTTPProxy) for route in each.spec.routes)
            yield from ineffective(proxy, routes)
        for key in filter(self.documents[ref]["metadata"].get, ("ownerReferences", "finalizers")):
            yield warning(Origin(ref, ("metadata", key)), "is left out; its manager may restore the object")
        for origin in copied:
            is_issuer = origin.field[-1] in _ISSUERS
            yield warning(origin, _NOT_RENEWED if is_issuer else _COPIED)

    def _foreign_annotations(self, ref: Ref) -> Document:
        given = self.documents[ref]["metadata"].get("annotations")
        entries = given.items() if isinstance(given, dict) else ()
        converted = (*_CONVERTED_ANNOTATIONS, PREFIX) if ref in self.nginx else _CONVERTED_ANNOTATIONS
        return {key: value for key, value in entries if not key.startswith(converted)}

    def _absent_secrets(self) -> set[Ref]:
        missing = (
            finding.missing
            for ref, report in self.model.reports.items()
            if ref.kind in (*KINDS, "ExtensionService")
            for finding in report.findings
        )
        named = {*missing, *self.nginx.certificates()}
        return {ref for ref in named if ref and ref.kind == Secret.kind and ref not in self.resources}

    def _claims(self, resource: Resource) -> Iterator[tuple[str, Ref]]:
        ref = resource.ref
        if isinstance(resource, HTTPProxy) and (host := resource.spec.virtualhost):
            self.roots[host.fqdn] = resource
            reached = (child for each in _includes(resource) for child in self.included_by(each))
            yield from ((host.fqdn, each) for each in dict.fromkeys((ref, *reached)))
        elif ref in self.nginx:
            yield from ((name, ref) for name in self.nginx.hostnames(ref))
        elif isinstance(resource, Ingress):
            spec = resource.spec
            names = [rule.host or ANY_HOST for rule in spec.rules] + [ANY_HOST] * bool(spec.default_backend)
            names += (name for each in spec.tls for name in each.hosts)
            yield from ((name, ref) for name in dict.fromkeys(names))


def _is_attached_policy(resource: Resource) -> bool:
    return isinstance(resource, RoutePolicy) and bool(resource.spec.target_refs)


def _may_protect(key: str) -> bool:
    domain, _, name = key.rpartition("/")
    return (key.startswith(FOREIGN_ANNOTATIONS) or "ingress." in domain) and bool(_PROTECTIVE.search(name))


def _includes(proxy: HTTPProxy) -> list[Ref]:
    return [each.ref for each in references(proxy) if each.ref.kind == HTTPProxy.kind]


def _annotation(ref: Ref, key: str) -> Origin:
    return Origin(ref, ("metadata", "annotations", key))


def absent_services(resources: Mapping[Ref, Resource]) -> dict[Ref, Resource]:
    ports: dict[Ref, dict[int, bool]] = defaultdict(dict)
    for user in resources.values():
        for ref, port, verified in _service_ports(user):
            if port and ref not in resources:
                ports[ref][port] = verified or ports[ref].get(port, False)
    services = (decode(_service(ref, each)) for ref, each in ports.items())
    return {each.ref: each for each in services if each and not each.problems}


def secret(ref: Ref, *hostnames: str) -> Resource:
    """A Secret with a fresh self-signed certificate, usable as a key pair, as a CA and for passwords."""
    now = datetime.datetime.now(datetime.UTC)
    pair = self_signed("assumed", now, now + datetime.timedelta(days=90), *hostnames)
    data = {"tls.crt": pair.chain.decode(), "tls.key": pair.key.decode(), "ca.crt": pair.chain.decode()}
    data["auth"] = f"assumed:{{SHA}}{'A' * 27}="
    resource = decode(manifest(ref, None) | {"type": "kubernetes.io/tls", "stringData": data})
    assert resource
    return resource


def _service_ports(user: Resource) -> Iterator[tuple[Ref, int, bool]]:
    """Each Service and numbered port, with whether its certificate is to be verified."""
    for each in references(user) if isinstance(user, HTTPProxy | Ingress | ExtensionService) else ():
        if isinstance(service := each.holder, httpproxy.Service):
            yield each.ref, service.port, service.validation is not None
            yield each.ref, service.health_port or 0, False
        elif isinstance(each.port, int):
            yield each.ref, each.port, False


def _service(ref: Ref, ports: Mapping[int, bool]) -> Document:
    secure = ",".join(str(port) for port, verified in ports.items() if verified)
    spec = {"ports": [{"name": f"port-{port}", "port": port} for port in ports]}
    return manifest(ref, spec, annotations={"projectcontour.io/upstream-protocol.tls": secure})
