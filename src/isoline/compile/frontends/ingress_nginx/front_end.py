"""The stages for the Ingresses of ingress-nginx's class."""

from typing import ClassVar

from msgspec.structs import replace

from isoline.api.kubernetes.ingress import Ingress, IngressClass
from isoline.api.schema.resource import Resource
from isoline.compile.default_gateway.attachment import HostClaim
from isoline.compile.default_gateway.ingress_reports import ingress_report
from isoline.compile.front_end import Inputs, Kinds, Reporters, Target
from isoline.compile.frontends.ingress_nginx.annotations import ControllerSettings, written
from isoline.compile.frontends.ingress_nginx.canaries import Canaries
from isoline.compile.frontends.ingress_nginx.config_map import read_config_map
from isoline.compile.frontends.ingress_nginx.defaults import Defaults, defaults_of
from isoline.compile.frontends.ingress_nginx.gateway_wide import ConfigMaps
from isoline.compile.frontends.ingress_nginx.hosts import IngressHosts
from isoline.compile.frontends.ingress_nginx.locations import Location, Source
from isoline.compile.frontends.ingress_nginx.rules import Specs
from isoline.compile.frontends.ingress_nginx.servers import Servers
from isoline.compile.merge.merge import Merge
from isoline.compile.objects import Objects
from isoline.identity import Ref
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding, Report, distinct

_DEFAULTS = Origin(Ref(IngressClass.kind, "", "nginx"), ("spec", "controller"))


class _Built(Record, frozen=True):
    claims: tuple[HostClaim, ...]
    findings: tuple[Finding, ...]


class IngressNginxFrontEnd:
    kinds: ClassVar[Kinds] = (Ingress,)

    def __init__(self, inputs: Inputs) -> None:
        graph, self._inputs, self._gateway = inputs.graph, inputs, inputs.default_gateway
        self._ingresses = inputs.objects.of(Ingress)
        self._settings = graph.memo(self._read_settings)
        self._config_maps = ConfigMaps(inputs, self._settings)
        self._specs = Specs(inputs)
        self._defaults = graph.memo(self._defaults_of)
        self._servers = Servers(inputs)
        self._canaries = Canaries(inputs, self._servers)
        self._built = graph.map(self._ingresses, self._build)
        self._gateway.attach_ingresses(self._built, lambda built: built.claims)

    def after_merge(self, merge: Merge) -> Reporters:
        self._conflicts = merge.conflicts
        return {self._ingresses: self._report, **self._config_maps.reporters()}

    @staticmethod
    def targets(resource: Resource, objects: Objects, default_gateway: Ref) -> list[Target]:
        assert isinstance(resource, Ingress)
        reaches_further = (
            not written(resource).keys().isdisjoint(("canary", "server-alias", "from-to-www-redirect"))
        )
        return [
            Target(default_gateway, [] if reaches_further else [rule.host for rule in resource.spec.rules])
        ]

    def locations(self, ingress: Ingress) -> dict[str, list[Location]] | None:
        """By hostname, for `convert`. None for an Ingress of another class."""
        if self._built.get(ingress.ref) is None:
            return None
        _, hosts = self.hosts(ingress)
        hosts.claims()
        return hosts.locations

    def config_map(self) -> Ref | None:
        return self._inputs.ingress_classes.nginx_config_map()

    def hosts(self, ingress: Ingress) -> tuple[Source, IngressHosts]:
        defaults = self._defaults(self._inputs.ingress_classes.nginx_class(ingress))
        source = Source(ingress, defaults.settings, self._inputs)
        return source, IngressHosts(source, defaults, self._servers, self._canaries, self._specs)

    def _defaults_of(self, ingress_class: Ref | None) -> Defaults:
        settings = self._settings(self.config_map())
        if ingress_class and settings.origin == _DEFAULTS:
            settings = replace(settings, origin=replace(_DEFAULTS, ref=ingress_class))
        return defaults_of(settings, self._gateway)

    def _read_settings(self, ref: Ref | None) -> ControllerSettings:
        is_named = ref == self._inputs.settings.ingress_nginx.config_map
        return (
            read_config_map(ref, self._inputs.objects, is_named) if ref else ControllerSettings(_DEFAULTS, {})
        )

    def _build(self, _: Ref, ingress: Ingress) -> _Built | None:
        if not (self._gateway.active and self._inputs.ingress_classes.nginx_class(ingress)):
            return None
        source, hosts = self.hosts(ingress)
        return _Built(tuple(hosts.claims()), distinct(source.findings.errors + source.findings.warnings))

    def _report(self, ref: Ref, ingress: Ingress) -> Report | None:
        if (built := self._built.get(ref)) is None:
            return None
        return ingress_report(ingress, built.claims, built.findings, self._conflicts, self._gateway)
