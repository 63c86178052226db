"""Which Ingresses are ours, and their stages, in order."""

from collections.abc import Iterator
from typing import ClassVar

from isoline.api.kubernetes.ingress import Ingress, IngressClass
from isoline.api.schema.resource import Resource
from isoline.compile.default_gateway.attachment import DEFAULT_CLASS, HostClaim, class_of
from isoline.compile.findings import blockers, errors, syntax_findings, syntax_report, warnings
from isoline.compile.front_end import Inputs, Kinds, Reporters, Target
from isoline.compile.frontends.ingress.hosts import DEFAULT_BACKEND, IngressHosts, host_wide_protections
from isoline.compile.merge.merge import Merge
from isoline.compile.objects import Objects
from isoline.compile.settings import CompileSettings
from isoline.identity import INGRESS_CONTROLLER, Ref
from isoline.incremental import Graph
from isoline.model.gateways import Conflict, ConflictKind
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding, IngressReport, Report, distinct

_UNCLASSED = ""

_INDEPENDENT_PARTS = (("spec", "rules"), ("spec", "tls"), DEFAULT_BACKEND)
"""An error inside one of these invalidates only that part. Any other invalidates the Ingress."""


class IngressClasses:
    def __init__(self, graph: Graph, objects: Objects, settings: CompileSettings) -> None:
        self._settings = settings
        self._names = {DEFAULT_CLASS, *settings.contour.class_names}
        self._taken = graph.group(objects.of(IngressClass), self._names_taken_by)

    def is_ours(self, ingress: Ingress) -> bool:
        settings = self._settings
        name = class_of(ingress.metadata, ingress.spec.ingress_class_name) or _UNCLASSED
        if settings.all_classes or name in self._names:
            return True
        return (name == _UNCLASSED and settings.from_files) or self._taken.get(name) is not None

    def _names_taken_by(self, ref: Ref, ingress_class: IngressClass) -> Iterator[tuple[str, bool]]:
        if ingress_class.spec.controller == INGRESS_CONTROLLER or ref.name in self._names:
            yield ref.name, True
            if ingress_class.is_default:
                yield _UNCLASSED, True


class _Built(Record, frozen=True):
    claims: tuple[HostClaim, ...] = ()
    findings: tuple[Finding, ...] = ()


class IngressFrontEnd:
    kinds: ClassVar[Kinds] = (Ingress,)

    def __init__(self, inputs: Inputs) -> None:
        graph, self._gateway, self._backends = inputs.graph, inputs.default_gateway, inputs.backends
        self._ingresses = inputs.objects.of(Ingress)
        self._classes = IngressClasses(graph, inputs.objects, inputs.settings)
        self._host_wide = host_wide_protections(graph, self._ingresses, self._classes.is_ours, self._gateway)
        self._built = graph.map(self._ingresses, self._build)
        self._gateway.attach(self._built, lambda built: built.claims)

    def after_merge(self, merge: Merge) -> Reporters:
        self._conflicts = merge.conflicts
        return {self._ingresses: self._report}

    @staticmethod
    def targets(resource: Resource, objects: Objects, default_gateway: Ref) -> list[Target]:
        assert isinstance(resource, Ingress)
        spec = resource.spec
        return [Target(default_gateway, [] if spec.default_backend else [rule.host for rule in spec.rules])]

    def _build(self, _: Ref, ingress: Ingress) -> _Built | None:
        if not (self._gateway.active and self._classes.is_ours(ingress)):
            return None
        hosts = IngressHosts(ingress, self._gateway, self._backends, self._host_wide)
        invalid_parts = (finding.origin.field[:2] for finding in blockers(ingress))
        if not hosts.is_closed and any(part not in _INDEPENDENT_PARTS for part in invalid_parts):
            return _Built()
        claims = tuple(hosts.claims())
        return _Built(claims, distinct(hosts.findings.errors + hosts.findings.warnings))

    def _report(self, ref: Ref, ingress: Ingress) -> Report | None:
        built, generation = self._built.get(ref), ingress.metadata.generation
        if built is None:
            return syntax_report(ref, ingress)
        conflicts = {each for some in self._conflicts.members(ref) for each in some if _is_reported(each)}
        overruled = {Finding(one.loser, "Overruled", one.message) for one in conflicts if not one.is_error}
        refused = {Finding(one.loser, "Refused", one.message) for one in conflicts if one.is_error}
        findings = (
            *syntax_findings(ingress),
            *built.findings,
            *errors(self._lacking_ports(built.claims), sorted(refused, key=str)),
            *warnings(sorted(overruled, key=str)),
        )
        return IngressReport(generation=generation, findings=findings, gateway=self._gateway.ref)

    def _lacking_ports(self, claims: tuple[HostClaim, ...]) -> Iterator[Finding]:
        gateway = self._gateway
        ports = gateway.ports()
        for claim in claims:
            for needed, tls in (claim.plain, False), (claim.termination, True):
                if needed and ports[tls] is None:
                    message = gateway.lacks_port(tls)
                    yield Finding(Origin(claim.origin.ref, ("spec",)), "ErrorIdentifyingListener", message)


def _is_reported(conflict: Conflict) -> bool:
    """A default backend is meant to give way to a rule, and an Ingress has no condition for policies."""
    if conflict.kind is ConflictKind.ATTACHED_POLICY:
        return False
    is_default = conflict.kind is ConflictKind.MATCH and conflict.loser.field == DEFAULT_BACKEND
    return not is_default or conflict.winner.field == DEFAULT_BACKEND
