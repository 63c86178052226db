"""Converts host by host, and keeps only what the compiler accepts and `diff` finds harmless.

A host is first tried with a route for each of its objects, then with one route for all. If neither will do,
its objects stay as they are, which isoline serves beside the rest.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from isoline.analyze.diff.diff import diff
from isoline.analyze.diff.differences import Difference, merged
from isoline.analyze.diff.outcomes import ANSWER
from isoline.analyze.explain.causes import errors_of
from isoline.api.contour.httpproxy import VirtualHost
from isoline.api.decode import decode
from isoline.api.kubernetes.ingress import Ingress
from isoline.api.schema.resource import Resource
from isoline.compile.compiler import compiled
from isoline.compile.settings import CompileSettings
from isoline.convert.assembly import Output, assemble
from isoline.convert.backends import Connection, ServiceAndPort, connection_conflict
from isoline.convert.hosts import HostPlan, plan
from isoline.convert.manifests import Document, UnconvertibleError
from isoline.convert.sources import Sources
from isoline.convert.tolerance import changes_only_a_redirects_port, harmful_change
from isoline.identity import Ref, format_field
from isoline.model.edge import Edge
from isoline.model.matching.hostnames import covers
from isoline.model.record import Origin
from isoline.model.reports import Finding, distinct, warning
from isoline.model.tables import Model


@dataclass(frozen=True)
class Conversion:
    documents: dict[Ref, Document]
    """New objects, and changed ones."""
    replaced: list[Ref]
    kept: dict[Ref, list[Finding]]
    """The HTTPProxies and Ingresses that stay, with the reasons."""
    warnings: list[Finding]
    """What was not carried over, beyond the differences."""
    differences: list[Difference]
    assumed: list[Ref]
    overlap: list[Finding]
    """What goes wrong while the new objects stand beside those that they replace."""
    notes: list[str]
    """What the new objects newly allow, though it changes no request today."""


def convert(
    resources: Mapping[Ref, Resource],
    documents: Mapping[Ref, Document],
    settings: CompileSettings,
    edge: Edge | None = None,
) -> Conversion:
    """`documents` has the manifests that `resources` were decoded from."""
    return _Converter(Sources(resources, documents, settings), edge).run()


class _Converter:
    def __init__(self, sources: Sources, edge: Edge | None) -> None:
        self._sources, self._edge = sources, edge
        self._plans: dict[str, HostPlan] = {}
        self._merge_reasons: dict[str, str] = {}
        """By hostname: why the rules of all its objects are merged into one route."""
        self._reasons: dict[str, list[Finding]] = {}
        """By hostname: why it is not converted."""

    def run(self) -> Conversion:
        sources = self._sources
        for hostname, refs in sorted(sources.objects_of.items()):
            if obstacles := [each for ref in refs for each in sources.obstacles(ref)]:
                self._keep(hostname, obstacles)
        for hostname in sorted(sources.objects_of):
            if hostname not in self._reasons:
                self._plan(hostname)
        while True:
            self._keep_conflicting_hosts()
            output = assemble(self._plans, sources)
            replaced = [
                ref for ref, hosts in sources.hosts_of.items() if hosts and hosts <= self._plans.keys()
            ]
            model = self._compiled(output, set(replaced))
            differences = diff(sources.model, model, self._edge) if self._plans else []
            failures = dict(self._errors(output, model)) or dict(self._harmful_changes(differences))
            if not failures:
                return self._conversion(output, replaced, differences)
            for hostname, message in failures.items():
                self._fall_back(hostname, message)

    def _plan(self, hostname: str) -> None:
        try:
            self._plans[hostname] = plan(hostname, self._sources, self._merge_reasons.get(hostname))
        except UnconvertibleError as error:
            self._keep(hostname, [error.finding])

    def _keep(self, hostname: str, reasons: list[Finding]) -> None:
        """Leaves a host unconverted. An Ingress is converted whole or not at all, so its other hosts stay."""
        waiting = [hostname]
        while waiting:
            name = waiting.pop()
            if name not in self._reasons:
                self._reasons[name] = reasons
                self._plans.pop(name, None)
                ingresses = (ref for ref in self._sources.objects_of[name] if ref.kind == Ingress.kind)
                waiting += (other for ref in ingresses for other in self._sources.hosts_of[ref])

    def _fall_back(self, hostname: str, message: str) -> None:
        if hostname in self._reasons:
            return
        if hostname in self._merge_reasons:
            self._keep(hostname, [warning(self._origin(hostname), f"as Gateway API {message}")])
        else:
            self._merge_reasons[hostname] = message
            self._plan(hostname)

    def _origin(self, hostname: str) -> Origin:
        root = self._sources.roots.get(hostname)
        return Origin(root.ref if root else self._sources.objects_of[hostname][0])

    def _keep_conflicting_hosts(self) -> None:
        settled: dict[ServiceAndPort, Connection] = {}
        for hostname, each in list(self._plans.items()):
            clashes = (key for key, wanted in each.connections.items() if settled.get(key, wanted) != wanted)
            if clash := next(clashes, None):
                self._keep(hostname, [connection_conflict(self._origin(hostname), *clash).finding])
            elif hostname in self._plans:
                settled |= each.connections

    def _compiled(self, output: Output, replaced: set[Ref]) -> Model:
        resources = {ref: each for ref, each in self._sources.resources.items() if ref not in replaced}
        for ref, document in output.documents.items():
            resource = decode(document)
            assert resource
            if ref in resources:  # A changed object keeps its age, which decides conflicts.
                resource = replace(resource, metadata=resources[ref].metadata)
            resources[ref] = resource
        return compiled(resources, self._sources.settings)

    def _errors(self, output: Output, model: Model) -> Iterator[tuple[str, str]]:
        for ref in output.documents:
            for each in errors_of(model, ref):
                where = f"{ref.kind} {format_field(each.origin.field)}"
                message = f"it would be invalid: {where}: {each.message}"
                yield from ((hostname, message) for hostname in sorted(output.hosts.get(ref, ())))

    def _harmful_changes(self, differences: Iterable[Difference]) -> Iterator[tuple[str, str]]:
        narrowed = {origin for each in self._plans.values() for origin in each.narrowed}
        for difference in differences:
            if change := harmful_change(difference, narrowed):
                aspect = "outcome" if change.aspect == ANSWER else change.aspect
                example = f" of {difference.example.arguments()}" if difference.example else ""
                values = f"{change.old or 'none'} -> {change.new or 'none'}"
                message = f"it would change the {aspect}{example}: {values}"
                for place in difference.places:
                    yield from ((hostname, message) for hostname in self._likely_causes(place.hostname))

    def _likely_causes(self, hostname: str) -> list[str]:
        """The converted hosts that most likely caused a difference on `hostname`."""
        if hostname in self._plans:
            return [hostname]
        related = [name for name in self._plans if covers(name, hostname)]
        changing_services = [
            name
            for name, each in self._plans.items()
            if any(wanted != Connection() for wanted in each.connections.values())
        ]
        return related or changing_services or list(self._plans)

    def _overlap(self, output: Output) -> list[Finding]:
        """Until a root is deleted, its host-wide protections apply to all new routes, exempt ones too."""
        roots = self._sources.roots
        hosts = (roots[name].spec.virtualhost for name in self._plans.keys() & roots)
        has_global = self._sources.settings.contour.global_authorization
        has_nginx = any(
            ref in self._sources.nginx for name in self._plans for ref in self._sources.objects_of[name]
        )
        if not (has_nginx or (self._plans and has_global) or any(host and _protects(host) for host in hosts)):
            return []
        differences = diff(self._sources.model, self._compiled(output, set()), self._edge)
        harmful = dict(self._harmful_changes(differences))
        return [warning(self._origin(name), f"until it is deleted, {text}") for name, text in harmful.items()]

    def _conversion(self, output: Output, replaced: list[Ref], differences: list[Difference]) -> Conversion:
        sources = self._sources
        kept: dict[Ref, list[Finding]] = defaultdict(list)
        for ref in sorted(sources.hosts_of.keys() - set(replaced)):
            reasons = [each for name in sorted(sources.hosts_of[ref]) for each in self._reasons.get(name, ())]
            if not (reasons := reasons or list(sources.findings(ref))):
                reasons = [warning(Origin(ref), "is of a class that is not ours; see --all-classes")]
            kept[ref] = list(distinct(reasons))
        warnings = [each for ref in replaced for each in sources.left_out(ref)]
        warnings += (each for made in self._plans.values() for each in made.warnings)
        return Conversion(
            output.documents,
            replaced,
            dict(kept),
            list(dict.fromkeys(warnings)),
            merged(differences, _identity),
            sorted(sources.assumed),
            self._overlap(output),
            [
                *output.notes,
                *(sources.nginx.notes() if any(ref in sources.nginx for ref in replaced) else ()),
            ],
        )


def _protects(host: VirtualHost) -> bool:
    return replace(host, tls=None) != VirtualHost(fqdn=host.fqdn)


def _identity(difference: Difference) -> Hashable:
    """Merges the differences of a prefix's two matches, and those of all redirects to HTTPS."""
    if changes_only_a_redirects_port(difference):
        return None
    return difference.places, difference.old, difference.changes
