"""Services, as every API's routes see them."""

import ipaddress
import re

from msgspec.structs import replace

from isoline.api.kubernetes.core import Service, ServicePort
from isoline.compile.findings import blockers
from isoline.compile.objects import Objects
from isoline.compile.resolve.endpoints import Endpoints, service_port
from isoline.compile.settings import CompileSettings, StandIns
from isoline.identity import Ref
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding
from isoline.model.upstreams import Endpoint, Protocol, Upstream

_NUMBER = re.compile("[0-9]+|0x[0-9a-f]*")
HTTP2_APP_PROTOCOLS = ("kubernetes.io/h2c", "h2c", "http2", "grpc")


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
        upstream = Upstream(ref, number, protocol)
        if stand_ins and not self._endpoints.of(upstream):
            return _stand_in(upstream, stand_ins)
        return Target(upstream, port.name, app_protocol=port.app_protocol or "")

    def destination_error(self, host: str) -> str | None:
        """Why Envoy must not be pointed at this name or address."""
        if self._settings.from_files:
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
