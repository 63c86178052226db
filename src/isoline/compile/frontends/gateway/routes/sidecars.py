"""What a route means to sidecars: the Service ports that they capture, and the rules that they can follow."""

import ipaddress
from collections.abc import Iterator

from msgspec.structs import replace

from isoline.api.gateway.gateway import RouteNamespaces
from isoline.api.gateway.grpcroute import GRPCRoute
from isoline.api.gateway.httproute import HTTPRoute
from isoline.api.kubernetes.core import Service, ServicePort
from isoline.compile.fail_closed import closed
from isoline.compile.findings import blockers
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.gateway.route_findings import RouteFindings
from isoline.compile.frontends.gateway.routes.attachment import Attachment, Binding, Route
from isoline.compile.frontends.gateway.routes.service_parents import ServiceParent, attach_to_services
from isoline.compile.resolve.services import HTTP2_APP_PROTOCOLS
from isoline.model.gateways import HostKey, PortKey
from isoline.model.matching.hostnames import ANY_HOST
from isoline.model.policies.base import Role
from isoline.model.policies.compression import Compression
from isoline.model.policies.cookie_rewrite import CookieRewrite
from isoline.model.policies.cors import Cors
from isoline.model.policies.fault_injection import FaultInjection
from isoline.model.record import Origin
from isoline.model.reports import Finding
from isoline.model.rules import Rule
from isoline.model.sidecars import ancestor_of, service_hostname, sidecars_for

_APPLIED = (Compression, CookieRewrite, Cors, FaultInjection)
"""Any pod can read its sidecar's configuration, so none of these may hold a credential."""
_HTTP = ("http", "kubernetes.io/ws", *HTTP2_APP_PROTOCOLS)
_DATABASES = ("mongo", "mongodb", "mysql", "postgres", "postgresql", "redis")
_NOT_HTTP = ("grpcs", "https", "tcp", "tls", "wss", *_DATABASES)
_STAND_IN_PORT = 80


class SidecarAttacher:
    def __init__(self, inputs: Inputs) -> None:
        self._inputs, self._services = inputs, inputs.objects.of(Service)

    def attach(self, route: Route) -> Iterator[Attachment]:
        if not (self._inputs.settings.mesh and isinstance(route, HTTPRoute | GRPCRoute)):
            return
        for each in attach_to_services(self._inputs, route):
            sidecars = sidecars_for(each.service, route.metadata.namespace)
            attachment = Attachment(each.parent, sidecars, service=each.service)
            ports = each.refusal or self._ports(each)
            if isinstance(ports, Finding):
                yield replace(attachment, refusal=ports)
            else:
                bindings = (_binding(each, PortKey(sidecars, number)) for number in ports)
                yield replace(attachment, bindings=tuple(bindings))

    def cluster_ips(self, key: HostKey, _: object) -> tuple[str, ...]:
        service = self._services.get(ancestor_of(*key))
        return self._addresses(service) if service else ()

    def _addresses(self, service: Service) -> tuple[str, ...]:
        written = {*service.spec.cluster_ips, service.spec.cluster_ip} - {"", "None"}
        addresses = map(ipaddress.ip_address, () if blockers(service) else written)
        with_ipv6 = self._inputs.settings.mesh_ipv6
        return tuple(sorted(each.compressed for each in addresses if each.version == 4 or with_ipv6))

    def _ports(self, parent: ServiceParent) -> list[int] | Finding:
        if (service := self._services.get(parent.service)) is None:
            return [parent.port or _STAND_IN_PORT]
        spec = service.spec
        if errors := blockers(service):
            why = f"is invalid: {errors[0]}"
        elif spec.type == "ExternalName" or spec.cluster_ip == "None":
            why = "has no cluster IP, by which sidecars would know its calls"
        elif spec.cluster_ip and not self._addresses(service):
            why = "has only an IPv6 address, which sidecars take only with mesh.ipv6"
        elif ports := [parent.port] if parent.port else [each.port for each in spec.ports if _is_http(each)]:
            return ports
        else:
            why = "has no port for HTTP without TLS; to route one all the same, set port"
        return Finding(parent.origin, "NoMatchingParent", f"{parent.service} {why}")


def _is_http(port: ServicePort) -> bool:
    if port.protocol != "TCP":
        return False
    if port.app_protocol:
        return port.app_protocol.lower() in _HTTP
    return port.name.partition("-")[0] not in _NOT_HTTP


def _binding(parent: ServiceParent, port: PortKey) -> Binding:
    hosts = ((service_hostname(parent.service), 0),)
    return Binding(Origin(parent.service), "", RouteNamespaces(), port, ANY_HOST, hosts, True, True, False)


def for_sidecars(rule: Rule, findings: RouteFindings) -> Rule:
    """Without the settings that sidecars lack. If they lack a protection, the rule fails closed."""
    origin = Origin(rule.origin.ref, rule.origin.field[:3])
    lacking = [each for each in rule.policies if not isinstance(each, _APPLIED)]
    protections = [each.label for each in lacking if each.role is not Role.SETTING]
    if rule.delegates:  # A child may have protections.
        protections.append("delegation")
    for label in protections or (each.label for each in lacking):
        effect = "requests fail" if protections else "it is left out"
        reason = "UnsupportedProtection" if protections else "UnsupportedValue"
        finding = Finding(origin, reason, f"sidecars cannot apply {label}, so {effect} there")
        if finding not in (found := findings.unresolved if protections else findings.ignored):
            found.append(finding)
    return closed(rule) if protections else replace(rule, policies=rule.policies.only(*_APPLIED))
