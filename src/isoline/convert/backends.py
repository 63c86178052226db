"""backendRefs, and the BackendTLSPolicies and appProtocols that keep their connections the same."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from isoline.api.contour import httpproxy
from isoline.api.gateway.backends import BackendTLSPolicy
from isoline.api.kubernetes.core import Secret, Service, ServicePort
from isoline.compile.resolve.certificate_delegations import secret_ref
from isoline.compile.resolve.services import HTTP2_APP_PROTOCOLS, service_port, unverified_tls
from isoline.convert.manifests import Document, Names, UnconvertibleError, fields, manifest, written
from isoline.convert.sources import Sources
from isoline.identity import Ref
from isoline.model.record import Origin
from isoline.model.upstreams import Protocol, Upstream

_MAX_WEIGHT = 1_000_000

ServiceAndPort = tuple[Ref, int]


class Connection(NamedTuple):
    """TLS and protocol settings. Gateway API has them per Service port, and HTTPProxy per route."""

    validation: Document | None = None
    app_protocol: str | None = None
    """The appProtocol to add to the Service's port."""


class Backends:
    """The backends of one host."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self.connections: dict[ServiceAndPort, Connection] = {}

    def reference(self, origin: Origin, upstream: Upstream, specs: Sequence[httpproxy.Service]) -> Document:
        wanted = Connection(_validation(origin, upstream, specs), self._app_protocol(origin, upstream))
        for policy in self._sources.tls_policies[upstream.service] if wanted.validation else ():
            if written(policy.spec.validation) != wanted.validation:
                raise UnconvertibleError(origin, f"{policy.ref} verifies {upstream.service} in another way")
        if self.connections.setdefault((upstream.service, upstream.port), wanted) != wanted:
            raise connection_conflict(origin, upstream.service, upstream.port)
        return reference_to(upstream)

    def protocol(self, origin: Origin, upstreams: Sequence[Upstream]) -> str | None:
        """The backendProtocol of a rule with these backends, if it needs one."""
        tls, is_http2 = upstreams[0].tls, upstreams[0].protocol is Protocol.HTTP2
        if tls not in (None, unverified_tls(upstreams[0])):
            message = (
                f"write a BackendTLSPolicy for {upstreams[0].service}: Gateway API has one for all its routes"
            )
            raise UnconvertibleError(origin, message)
        if tls or is_http2:
            return ("h2" if is_http2 else "tls") if tls else "h2c"
        ports = (_port(self._sources, each.service, each.port) for each in upstreams)
        return "http/1.1" if any(port and port.app_protocol for port in ports) else None

    def _app_protocol(self, origin: Origin, upstream: Upstream) -> str | None:
        port = _port(self._sources, upstream.service, upstream.port)
        if upstream.protocol is not Protocol.HTTP2 or (port and port.app_protocol in HTTP2_APP_PROTOCOLS):
            return None
        if port is None or upstream.service in self._sources.assumed:
            message = f"HTTP/2 needs appProtocol on port {upstream.port} of {upstream.service}"
            raise UnconvertibleError(origin, f"{message}, which is not in the input")
        return "http2" if upstream.tls else "kubernetes.io/h2c"


def reference_to(upstream: Upstream) -> Document:
    return {"name": upstream.service.name, "namespace": upstream.service.namespace, "port": upstream.port}


def connection_conflict(origin: Origin, service: Ref, port: int) -> UnconvertibleError:
    message = f"port {port} of {service} is used with other TLS or protocol settings too"
    return UnconvertibleError(origin, f"{message}, and Gateway API has one set for each port")


def weighted(references: Sequence[Document], weights: Sequence[int]) -> list[Document]:
    if len(set(weights)) == 1:
        return list(references)
    top = max(*weights, _MAX_WEIGHT)
    return [
        each | {"weight": weight and max(1, weight * _MAX_WEIGHT // top)}
        for each, weight in zip(references, weights, strict=True)
    ]


def connection_manifests(
    connections: Mapping[ServiceAndPort, Connection], sources: Sources, names: Names
) -> Iterator[tuple[Ref, Document]]:
    """BackendTLSPolicies, and changed Services."""
    services: dict[Ref, Document] = {}
    for (service, number), connection in sorted(connections.items()):
        if connection.validation and not _has_tls_policy(sources, service, number):
            port = None if service in sources.assumed else _port(sources, service, number)
            section = fields(sectionName=port and port.name)
            target = {"group": "", "kind": service.kind, "name": service.name, **section}
            ref = names.take(Ref(BackendTLSPolicy.kind, service.namespace, f"{service.name}-{number}"))
            yield ref, manifest(ref, {"targetRefs": [target], "validation": connection.validation})
        if connection.app_protocol:
            document = services.setdefault(service, copy.deepcopy(sources.documents[service]))
            for each in document["spec"]["ports"]:
                if each["port"] == number and each.get("protocol") in (None, "TCP"):
                    each["appProtocol"] = connection.app_protocol
    yield from services.items()


def _has_tls_policy(sources: Sources, service: Ref, number: int) -> bool:
    """Whether a BackendTLSPolicy of the input targets this port."""
    port = _port(sources, service, number)
    return any(
        target.name == service.name and target.section_name in (None, port and port.name)
        for policy in sources.tls_policies[service]
        for target in policy.spec.target_refs
    )


def _port(sources: Sources, ref: Ref, number: int) -> ServicePort | None:
    service = sources.resources[ref]
    assert isinstance(service, Service)
    return service_port(service, number, Protocol.TCP)


def _validation(origin: Origin, upstream: Upstream, specs: Sequence[httpproxy.Service]) -> Document | None:
    tls, service = upstream.tls, upstream.service
    if tls is None:
        return None
    asked = (each.validation for each in specs if (each.name, each.port) == (service.name, upstream.port))
    validation = next(filter(None, asked), None)
    if validation is None or not tls.verified:
        raise UnconvertibleError(origin, f"Gateway API cannot use TLS to {service} without verifying it")
    if tls.client_certificate:
        message = "tls.envoy-client-certificate of the configuration file does not apply to Gateway API"
        raise UnconvertibleError(origin, message)
    if (authority := secret_ref(origin, validation.ca_secret)).namespace != service.namespace:
        raise UnconvertibleError(origin, f"a BackendTLSPolicy cannot use {authority} of another namespace")
    hostname = tls.server_name or validation.subject_name
    others = () if tls.dns_names == (hostname,) else tls.dns_names
    return fields(
        caCertificateRefs=[{"group": "", "kind": Secret.kind, "name": authority.name}],
        hostname=hostname,
        subjectAltNames=[{"type": "Hostname", "hostname": name} for name in others],
    )
