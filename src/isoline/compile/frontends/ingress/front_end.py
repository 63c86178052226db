"""Which Ingresses are ours, and their stages, in order."""

from typing import ClassVar

from isoline.api.kubernetes.ingress import DEFAULT_BACKEND, Ingress
from isoline.api.schema.resource import Resource
from isoline.compile.default_gateway.attachment import HostClaim
from isoline.compile.default_gateway.ingress_reports import ingress_report
from isoline.compile.findings import blockers, syntax_report
from isoline.compile.front_end import Inputs, Kinds, Reporters, Target
from isoline.compile.frontends.ingress.hosts import IngressHosts, host_wide_protections
from isoline.compile.merge.merge import Merge
from isoline.compile.objects import Objects
from isoline.identity import Ref
from isoline.model.record import Record
from isoline.model.reports import Finding, Report, distinct

_INDEPENDENT_PARTS = (("spec", "rules"), ("spec", "tls"), DEFAULT_BACKEND)
"""An error inside one of these invalidates only that part. Any other invalidates the Ingress."""


class _Built(Record, frozen=True):
    claims: tuple[HostClaim, ...] = ()
    findings: tuple[Finding, ...] = ()


class IngressFrontEnd:
    kinds: ClassVar[Kinds] = (Ingress,)

    def __init__(self, inputs: Inputs) -> None:
        graph, self._gateway, self._backends = inputs.graph, inputs.default_gateway, inputs.backends
        self._ingresses = inputs.objects.of(Ingress)
        self._classes = inputs.ingress_classes
        self._host_wide = host_wide_protections(inputs)
        self._built = graph.map(self._ingresses, self._build)
        self._gateway.attach_ingresses(self._built, lambda built: built.claims)

    def after_merge(self, merge: Merge) -> Reporters:
        self._conflicts = merge.conflicts
        return {self._ingresses: self._report}

    @staticmethod
    def targets(resource: Resource, objects: Objects, default_gateway: Ref) -> list[Target]:
        assert isinstance(resource, Ingress)
        spec = resource.spec
        return [Target(default_gateway, [] if spec.default_backend else [rule.host for rule in spec.rules])]

    def _build(self, _: Ref, ingress: Ingress) -> _Built | None:
        if not (self._gateway.active and self._classes.is_plain(ingress)):
            return None
        hosts = IngressHosts(ingress, self._gateway, self._backends, self._host_wide)
        invalid_parts = (finding.origin.field[:2] for finding in blockers(ingress))
        if not hosts.is_closed and any(part not in _INDEPENDENT_PARTS for part in invalid_parts):
            return _Built()
        claims = tuple(hosts.claims())
        return _Built(claims, distinct(hosts.findings.errors + hosts.findings.warnings))

    def _report(self, ref: Ref, ingress: Ingress) -> Report | None:
        if (built := self._built.get(ref)) is None:
            return syntax_report(ref, ingress)
        return ingress_report(ingress, built.claims, built.findings, self._conflicts, self._gateway)
