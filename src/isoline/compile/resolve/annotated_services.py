"""Services as HTTPProxy and Ingress see them: with Contour's annotations and the global defaults."""

from collections.abc import Mapping

from msgspec.structs import astuple, replace

from isoline.api.kubernetes.core import Service
from isoline.compile.objects import Objects
from isoline.compile.resolve.certificate_delegations import Secrets
from isoline.compile.resolve.services import Services, service_port, unverified_tls
from isoline.compile.settings import ContourSettings
from isoline.identity import Ref
from isoline.model.record import Origin
from isoline.model.reports import Finding
from isoline.model.upstreams import Limits, Protocol, Upstream

_PREFIX = "projectcontour.io/"
_APP_PROTOCOLS = {
    "kubernetes.io/h2c": "h2c",
    "kubernetes.io/wss": "tls",
    "wss": "tls",
    "https": "tls",
    "tls": "tls",
    "grpcs": "h2",
}
_LIMITS = (
    "max-connections",
    "max-pending-requests",
    "max-requests",
    "max-retries",
    "per-host-max-connections",
)


class Backends:
    def __init__(
        self, objects: Objects, services: Services, secrets: Secrets, settings: ContourSettings
    ) -> None:
        self._objects, self._services = objects.of(Service), services
        self.secrets, self.settings = secrets, settings

    def resolve(
        self, origin: Origin, ref: Ref, port: int | str, protocol: str | None = None
    ) -> Upstream | Finding:
        """`protocol` is h2, h2c, tls or http/1.1, and overrides the Service. TLS is not yet verified."""
        service = self._objects.get(ref)
        if isinstance(port, str):
            named = [each.port for each in service.spec.ports if each.name == port] if service else [80]
            if not named:
                return Finding(origin.at("port"), "BackendNotFound", f"{ref} has no port named {port}")
            port = named[0]
        target = self._services.resolve(origin, ref, port, Protocol.TCP)
        if isinstance(target, Finding):
            return target
        protocol = protocol or (_protocol(service, port) if service else None)
        version = Protocol.HTTP2 if protocol in ("h2", "h2c") else Protocol.HTTP1
        upstream = replace(target.upstream, protocol=version)
        limits = _limits(service.metadata.annotations if service else {}, self.settings.circuit_breakers)
        if limits != Limits():
            upstream = upstream.tuned(limits=limits)
        if protocol not in ("h2", "tls") or target.stand_in:
            return upstream
        certificate = self.settings.client_certificate
        found = certificate and self.secrets.configured_key_pair(origin, certificate)
        if isinstance(found, Finding):
            return replace(found, message=f"the configured client certificate is unusable: {found.message}")
        return replace(upstream, tls=unverified_tls(upstream, found))


def _protocol(service: Service, number: int) -> str | None:
    port = service_port(service, number, Protocol.TCP)
    if port and port.app_protocol:
        return _APP_PROTOCOLS.get(port.app_protocol.lower())
    names = {str(number), port.name if port else ""} - {""}
    for protocol in "tls", "h2c", "h2":
        listed = service.metadata.annotations.get(f"{_PREFIX}upstream-protocol.{protocol}", "")
        if not names.isdisjoint(map(str.strip, listed.split(","))):
            return protocol
    return None


def _limits(annotations: Mapping[str, str], defaults: Limits) -> Limits:
    if not annotations:
        return defaults
    own = (_count(annotations.get(_PREFIX + name, "")) for name in _LIMITS)
    return Limits(*(limit or default for limit, default in zip(own, astuple(defaults), strict=True)))


def _count(text: str) -> int:
    is_number = text.isascii() and text.isdecimal() and len(text) <= 10
    return int(text) if is_number and int(text) < 2**32 else 0
