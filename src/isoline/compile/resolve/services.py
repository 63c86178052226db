"""Services as every API's routes see them, and the addresses behind an upstream."""

import ipaddress
import re
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from isoline.api.gateway.backends import XBackend, xbackend_label
from isoline.api.kubernetes import core
from isoline.api.kubernetes.core import EndpointSlice, Service, ServicePort
from isoline.compile.findings import blockers, syntax_findings
from isoline.compile.objects import Objects
from isoline.compile.settings import CompileSettings, StandIns
from isoline.identity import Ref
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding, Report, warning
from isoline.model.upstreams import Endpoint, Protocol, Share, Upstream, UpstreamTLS

_BLEND_SCALE = 1_000_000
_NOWHERE = Endpoint("127.0.0.1", 0)
"""Nothing can be sent to port 0, which is how a broken backend's share of datagrams is dropped."""

_SAME_ZONE = ("PreferClose", "PreferSameZone", "PreferSameNode")
_NUMBER = re.compile("[0-9]+|0x[0-9a-f]*")
HTTP2_APP_PROTOCOLS = ("kubernetes.io/h2c", "h2c", "http2", "grpc")


def service_port(service: Service, number: int, protocol: Protocol) -> ServicePort | None:
    transport = "UDP" if protocol is Protocol.UDP else "TCP"
    return next(
        (port for port in service.spec.ports if (port.port, port.protocol) == (number, transport)), None
    )


class Endpoints:
    def __init__(self, objects: Objects) -> None:
        self._services = objects.of(Service)
        self._slices = objects.slices

    def of(self, upstream: Upstream) -> tuple[Endpoint, ...]:
        if upstream.address:
            return (upstream.address,)
        if upstream.blend:
            return self._blend(upstream.blend, upstream.protocol)
        if upstream.service.kind == XBackend.kind:
            slices = self.of_xbackend(upstream.service)
            return _usable([pair for each in slices for pair in _endpoints(each, upstream.port)])
        service = self._services.get(upstream.service)
        port = service and service_port(service, upstream.port, upstream.protocol)
        if not service or not port:
            return ()
        slices = list(self._slices.members(upstream.service))
        # A dual-stack Service lists each pod twice.
        slices = [each for each in slices if (each.address_type,) == service.spec.ip_families[:1]] or slices
        zones = upstream.prefers_zone
        return _usable(
            [pair for each in slices for pair in _endpoints(each, _target_port(each, port), zones)]
        )

    def of_xbackend(self, ref: Ref) -> list[EndpointSlice]:
        return list(self._slices.members(ref._replace(name=xbackend_label(ref.name))))

    def _blend(self, shares: tuple[Share, ...], protocol: Protocol) -> tuple[Endpoint, ...]:
        """Weights split traffic between the members, however many endpoints each has."""
        total = sum(share.weight for share in shares) or 1
        weights: Counter[tuple[str, int]] = Counter()
        for share in shares:
            members = self.of(share.upstream) if share.upstream else ()
            if not members and protocol is Protocol.UDP:
                members = (_NOWHERE,)
            for member in members:
                scaled = share.weight * _BLEND_SCALE // total // len(members)
                weights[member.address, member.port] += max(scaled, 1) if share.weight else 0
        return tuple(Endpoint(*address, weight) for address, weight in sorted(weights.items()))


def slice_report(ref: Ref, endpoint_slice: EndpointSlice) -> Report | None:
    findings = syntax_findings(endpoint_slice)
    if endpoint_slice.address_type == "FQDN":
        message = "a slice of type FQDN is ignored; use an ExternalName Service or an XBackend"
        findings += (warning(Origin(ref, ("addressType",)), message),)
    return Report(generation=endpoint_slice.metadata.generation, findings=findings) if findings else None


def _usable(found: list[tuple[Endpoint, core.EndpointConditions]]) -> tuple[Endpoint, ...]:
    ready = {endpoint for endpoint, state in found if state.ready}
    return tuple(sorted(ready or {each for each, state in found if state.serving and state.terminating}))


def _target_port(endpoint_slice: EndpointSlice, port: ServicePort) -> int:
    """0 if the slice lacks that port."""
    return next((each.port for each in endpoint_slice.ports if each.name == port.name and each.port), 0)


def _endpoints(
    endpoint_slice: EndpointSlice, number: int, zones: bool = False
) -> Iterator[tuple[Endpoint, core.EndpointConditions]]:
    invalid = {finding.origin.field[1] for finding in blockers(endpoint_slice)}
    for position, endpoint in enumerate(endpoint_slice.endpoints if number else ()):
        if position not in invalid:
            address = endpoint.addresses[0]  # Kubernetes gives any others no meaning.
            if ":" in address:
                address = ipaddress.ip_address(address).compressed
            yield Endpoint(address, number, zone=endpoint.zone if zones else ""), endpoint.conditions


class Target(Record, frozen=True):
    """One port of a Service."""

    upstream: Upstream
    port_name: str = ""
    stand_in: bool = False
    """A local stand-in replaces the Service, and never speaks TLS."""
    app_protocol: str = ""


class Services:
    def __init__(self, objects: Objects, endpoints: Endpoints, settings: CompileSettings) -> None:
        self._services, self._endpoints, self._settings = objects.of(Service), endpoints, settings
        self.allows_external_names = settings.external_names

    @property
    def allows_local_addresses(self) -> bool:
        return self._settings.from_files

    def resolve(self, origin: Origin, ref: Ref, number: int, protocol: Protocol) -> Target | Finding:
        """`protocol` is what the route implies; for HTTP/1 the port's `appProtocol` can say otherwise."""
        service = self._services.get(ref)
        stand_ins = self._settings.stand_ins
        if service is None and stand_ins:
            return _stand_in(Upstream(ref, number, protocol), stand_ins)
        if service is None:
            return Finding(origin.at("name"), "BackendNotFound", f"{ref} does not exist", ref)
        if errors := blockers(service):
            return Finding(origin.at("name"), "BackendNotFound", f"{ref} is invalid: {errors[0]}")
        port = service_port(service, number, protocol)
        if port and protocol is Protocol.HTTP1 and (port.app_protocol or "").lower() in HTTP2_APP_PROTOCOLS:
            protocol = Protocol.HTTP2
        if service.spec.type == "ExternalName":
            return self._external(origin, service, port or ServicePort(port=number), protocol)
        if port is None:
            return _no_such_port(origin.at("port"), service, number)
        upstream = Upstream(ref, number, protocol, same_zone=service.spec.traffic_distribution in _SAME_ZONE)
        if stand_ins and not self._endpoints.of(upstream):
            return _stand_in(upstream, stand_ins)
        return Target(upstream, port.name, app_protocol=port.app_protocol or "")

    def selected(self, upstream: Upstream) -> Target:
        """For an XBackend that selects pods."""
        stand_ins = self._settings.stand_ins
        if stand_ins and not self._endpoints.of(upstream):
            return _stand_in(upstream, stand_ins)
        return Target(upstream)

    def destination_error(self, host: str) -> str | None:
        """Why Envoy must not be pointed at this name or address."""
        if self.allows_local_addresses:
            return None
        name = host.rstrip(".")
        try:
            address = ipaddress.ip_address(name)
            local = address.is_loopback or address.is_link_local or address.is_unspecified
        except ValueError:
            last_label = name.rpartition(".")[2]
            if _NUMBER.fullmatch(last_label):  # Resolvers may read 127.1 and 127.0.0.01 as addresses.
                return f"{host} is neither a DNS name nor an address in its usual form"
            local = last_label in ("localhost", "localdomain")
        return f"{host} would reach the proxy's own pod or node" if local else None

    def _external(
        self, origin: Origin, service: Service, port: ServicePort, protocol: Protocol
    ) -> Target | Finding:
        ref, host = service.ref, service.spec.external_name
        if not self._settings.external_names:
            error: str | None = "ExternalName Services are off; see enableExternalNameService"
        else:
            error = self.destination_error(host)
        if error:
            return Finding(origin.at("name"), "RefNotPermitted", f"{ref} cannot be used: {error}")
        upstream = Upstream(ref, port.port, protocol, address=Endpoint(host, port.port))
        return Target(upstream, port.name, app_protocol=port.app_protocol or "")


def _no_such_port(origin: Origin, service: Service, number: int) -> Finding:
    for port in service.spec.ports:
        if port.port == number:
            message = f"port {number} of {service.ref} is {port.protocol}, which this route cannot use"
            return Finding(origin, "UnsupportedProtocol", message)
    has = ", ".join(str(port.port) for port in service.spec.ports) or "none"
    return Finding(origin, "BackendNotFound", f"{service.ref} has no port {number}; it has {has}")


def _stand_in(upstream: Upstream, stand_ins: StandIns) -> Target:
    address = stand_ins.endpoint(upstream.service, upstream.port, upstream.protocol)
    return Target(replace(upstream, address=address), stand_in=True)


def unverified_tls(upstream: Upstream, client_certificate: Ref | None = None) -> UpstreamTLS:
    name = upstream.address.address.rstrip(".") if upstream.address and upstream.address.needs_dns else ""
    return UpstreamTLS(name, None, client_certificate=client_certificate, verified=False)
