"""The addresses behind an upstream."""

import ipaddress
from collections import Counter
from collections.abc import Iterator

from isoline.api.kubernetes import core
from isoline.api.kubernetes.core import EndpointSlice, Service, ServicePort
from isoline.compile.findings import blockers, syntax_findings
from isoline.compile.objects import Objects
from isoline.identity import Ref
from isoline.model.record import Origin
from isoline.model.reports import Report, warning
from isoline.model.upstreams import Endpoint, Protocol, Share, Upstream

_BLEND_SCALE = 1_000_000
_NOWHERE = Endpoint("127.0.0.1", 0)
"""Nothing can be sent to port 0, which is how a broken backend's share of datagrams is dropped."""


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
        service = self._services.get(upstream.service)
        port = service and service_port(service, upstream.port, upstream.protocol)
        if not service or not port:
            return ()
        slices = list(self._slices.members(upstream.service))
        # A dual-stack Service lists each pod twice.
        slices = [each for each in slices if (each.address_type,) == service.spec.ip_families[:1]] or slices
        found = [pair for each in slices for pair in _endpoints(each, port)]
        ready = {endpoint for endpoint, state in found if state.ready}
        return tuple(sorted(ready or {each for each, state in found if state.serving and state.terminating}))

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


def _endpoints(
    endpoint_slice: EndpointSlice, port: ServicePort
) -> Iterator[tuple[Endpoint, core.EndpointConditions]]:
    numbers = [each.port for each in endpoint_slice.ports if each.name == port.name and each.port]
    invalid = {finding.origin.field[1] for finding in blockers(endpoint_slice)}
    for position, endpoint in enumerate(endpoint_slice.endpoints if numbers else ()):
        if position not in invalid:
            address = endpoint.addresses[0]  # Kubernetes gives any others no meaning.
            if ":" in address:
                address = ipaddress.ip_address(address).compressed
            yield Endpoint(address, numbers[0]), endpoint.conditions
