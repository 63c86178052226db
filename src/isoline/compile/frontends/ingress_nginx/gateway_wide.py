"""The stages for the controller's ConfigMaps: their claims on ports, and their reports."""

from collections.abc import Callable, Iterator

from isoline.api.kubernetes.core import ConfigMap
from isoline.api.kubernetes.ingress import IngressClass
from isoline.compile.default_gateway.attachment import PortClaim
from isoline.compile.findings import Findings, syntax_findings
from isoline.compile.front_end import Inputs, Reporters
from isoline.compile.frontends.ingress_nginx.annotations import ControllerSettings
from isoline.compile.frontends.ingress_nginx.streams import port_claims
from isoline.compile.settings import USUAL_CONFIG_MAP
from isoline.identity import Ref
from isoline.incremental import Table
from isoline.model.gateways import ClientAddress, PortKey, Transport
from isoline.model.record import Record
from isoline.model.reports import Finding, Report, distinct


class _Read(Record, frozen=True):
    ports: tuple[PortClaim, ...]
    client_address: ClientAddress | None
    findings: tuple[Finding, ...]


class ConfigMaps:
    def __init__(self, inputs: Inputs, settings_of: Callable[[Ref], ControllerSettings]) -> None:
        self._inputs, self._settings_of, self._gateway = inputs, settings_of, inputs.default_gateway
        graph, names = inputs.graph, inputs.settings.ingress_nginx
        named: Table[Ref, bool] = Table(graph)
        self._refs = (names.config_map or USUAL_CONFIG_MAP, names.tcp_services, names.udp_services)
        for ref in filter(None, (names.config_map, names.tcp_services, names.udp_services)):
            named.put(ref, self._gateway.active or None)
        in_use = graph.group(inputs.objects.of(IngressClass), self._config_map_in_use)
        graph.group(named, lambda ref, _: [(ref, True)], into=in_use)
        self._read = graph.map(in_use, self._read_one)
        self._gateway.attach_streams(self._read, lambda read: read.ports)
        graph.group(self._read, self._client_addresses, into=inputs.claims.client_addresses)

    def reporters(self) -> Reporters:
        return {self._inputs.objects.of(ConfigMap): self._report}

    def _config_map_in_use(self, _: Ref, __: IngressClass) -> Iterator[tuple[Ref, bool]]:
        """The usual one needs no name, but counts only while some class is ingress-nginx's."""
        if self._gateway.active and (ref := self._inputs.ingress_classes.nginx_config_map()):
            yield ref, True

    def _read_one(self, ref: Ref, _: object) -> _Read:
        names, findings, source = self._inputs.settings.ingress_nginx, Findings(), None
        if ref == self._inputs.ingress_classes.nginx_config_map():
            settings = self._settings_of(ref)
            findings = Findings([*settings.errors], [*settings.warnings])
            # It decides whom every API's routes believe, so it must have been asked for.
            source = settings.client_address if names.config_map else None
        ports = [
            claim
            for transport, name in ((Transport.TCP, names.tcp_services), (Transport.UDP, names.udp_services))
            if name == ref
            for claim in port_claims(self._inputs, ref, transport, findings)
        ]
        return _Read(tuple(ports), source, (*findings.errors, *findings.warnings))

    def _client_addresses(self, _: Ref, read: _Read) -> Iterator[tuple[PortKey, ClientAddress]]:
        if source := read.client_address:
            yield from ((port, source) for port in self._gateway.ports() if port)

    def _report(self, ref: Ref, config_map: ConfigMap) -> Report | None:
        if not (ref in self._refs and (read := self._read.get(ref)) and read.findings):
            return None
        findings = distinct((*syntax_findings(config_map), *read.findings))
        return Report(generation=config_map.metadata.generation, findings=findings)
