"""Ingress's stages, in order."""

from collections.abc import Iterator

from isoline.api.kubernetes.ingress import Ingress
from isoline.compile.default_gateway.attachment import HostClaim
from isoline.compile.findings import blockers, errors, syntax_findings, warnings
from isoline.compile.frontends.ingress.classes import IngressClasses
from isoline.compile.frontends.ingress.host_wide import host_wide_protections
from isoline.compile.frontends.ingress.hosts import DEFAULT_BACKEND, IngressHosts
from isoline.compile.objects import Objects
from isoline.compile.resolve.shared import Shared
from isoline.compile.settings import CompileSettings
from isoline.identity import Ref
from isoline.incremental import Graph, Index, Table
from isoline.model.gateways import Conflict, ConflictKind
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding, IngressReport, Report, distinct

_PARTS = (("spec", "rules"), ("spec", "tls"), DEFAULT_BACKEND)
"""Where a fault spoils less than the whole object."""


class _Built(Record, frozen=True):
    claims: tuple[HostClaim, ...] = ()
    findings: tuple[Finding, ...] = ()


class IngressFrontEnd:
    def __init__(self, graph: Graph, objects: Objects, shared: Shared, settings: CompileSettings) -> None:
        self._graph, self._shared, self._settings = graph, shared, settings
        self._ingresses = objects.of(Ingress)
        self._classes = IngressClasses(graph, objects, settings)
        self._host_wide = host_wide_protections(graph, self._ingresses, self._classes.is_ours, shared.gateway)
        self._built = graph.map(self._ingresses, self._build)
        shared.gateway.attach(self._built, lambda built: built.claims)

    def report(self, conflicts: Index[Ref, tuple[Conflict, ...]], reports: Table[Ref, Report]) -> None:
        """The stage that comes after the merge."""
        self._conflicts = conflicts
        self._graph.map(self._ingresses, self._report, into=reports)

    def _build(self, _: Ref, ingress: Ingress) -> _Built | None:
        if not (self._shared.gateway.active and self._classes.is_ours(ingress)):
            return None
        hosts = IngressHosts(ingress, self._shared, self._settings.contour, self._host_wide)
        if not hosts.is_closed and any(
            finding.origin.field[:2] not in _PARTS for finding in blockers(ingress)
        ):
            return _Built()
        claims = tuple(hosts.claims())
        return _Built(claims, distinct(hosts.findings.errors + hosts.findings.warnings))

    def _report(self, ref: Ref, ingress: Ingress) -> Report | None:
        built, generation = self._built.get(ref), ingress.metadata.generation
        if built is None:
            return (
                Report(generation=generation, findings=syntax_findings(ingress)) if ingress.problems else None
            )
        conflicts = {
            each for some in self._conflicts.members(ref) for each in some if _is_worth_telling(each)
        }
        overruled = {
            Finding(each.loser, "Overruled", each.message) for each in conflicts if not each.is_error
        }
        refused = {Finding(each.loser, "Refused", each.message) for each in conflicts if each.is_error}
        findings = (
            *syntax_findings(ingress),
            *built.findings,
            *errors(self._lacking_ports(built.claims), sorted(refused, key=str)),
            *warnings(sorted(overruled, key=str)),
        )
        return IngressReport(generation=generation, findings=findings, gateway=self._shared.gateway.ref)

    def _lacking_ports(self, claims: tuple[HostClaim, ...]) -> Iterator[Finding]:
        gateway = self._shared.gateway
        ports = gateway.ports()
        for claim in claims:
            for needed, tls in (claim.plain, False), (claim.termination, True):
                if needed and ports[tls] is None:
                    message = gateway.lacks_port(tls)
                    yield Finding(Origin(claim.origin.ref, ("spec",)), "ErrorIdentifyingListener", message)


def _is_worth_telling(conflict: Conflict) -> bool:
    """A default backend is meant to give way to a rule."""
    is_default = conflict.kind is ConflictKind.MATCH and conflict.loser.field == DEFAULT_BACKEND
    return not is_default or conflict.winner.field == DEFAULT_BACKEND
