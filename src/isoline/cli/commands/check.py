import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

import click
from msgspec.structs import replace

from isoline.analyze.lint.backends import ignored_tls_policies, unverified_backends
from isoline.analyze.lint.certificates import certificate_warnings
from isoline.analyze.lint.rules import unreachable_rules
from isoline.api.gateway.backends import BackendTLSPolicy
from isoline.api.gateway.gateway import Gateway, GatewayClass
from isoline.api.kubernetes.core import Service
from isoline.api.schema.resource import Resource
from isoline.cli import inputs, options
from isoline.cli.main import InputError, gc_paused
from isoline.cli.unread_policies import UnreadPolicies
from isoline.compile.compiler import compile_model
from isoline.compile.objects import Objects
from isoline.compile.settings import CompileSettings
from isoline.compile.unused import Unused
from isoline.files.document import Document
from isoline.files.objects import line_of
from isoline.identity import Ref, format_field
from isoline.incremental import Graph
from isoline.local.output import ci_formats, diagnostics
from isoline.local.output.diagnostics import Diagnostic
from isoline.model.record import Origin
from isoline.model.reports import Finding, Severity, warning
from isoline.model.tables import Model
from isoline.status.document import status_of


@click.command()
@inputs.optional_paths_argument
@inputs.base_options
@click.option(
    "--crds",
    metavar="PATH",
    type=inputs.PATH,
    multiple=True,
    help="Also validate against the CRDs in this file or folder.",
)
@click.option(
    "--from-ingress-nginx",
    "from_nginx",
    is_flag=True,
    help="Take the ingress-nginx controller's settings, and say which Ingresses would behave as they do.",
)
@options.output("github", "sarif")
def check(
    paths: tuple[str, ...], crds: tuple[str, ...], from_nginx: bool, output: str, **source: Any
) -> None:
    """Compile manifests or a cluster's objects, and say what is wrong with them.

    PATH is a file, a folder or - for standard input. Exits with 1 if there are errors.
    """
    if crds and not paths:
        raise click.UsageError("--crds validates files: give a PATH.")
    crd_check = CrdCheck(crds) if crds else None
    in_files: list[dict[str, Any]] = []
    unread = UnreadPolicies()

    def inspect(file: str, document: Document) -> None:
        unread.inspect(file, document)
        if crd_check:
            crd_check.inspect(file, document)
        if from_nginx:
            in_files.append(document.value)

    with gc_paused():
        base = inputs.read_base(**source, workloads=from_nginx)
        given, move = inputs.Input(base, paths, inspect), None
        if from_nginx:
            from isoline.cli.ingress_nginx import Move

            move = Move(given, in_files, source["ingress_class_names"])
        settings = move.settings if move else base.settings
        graph = Graph()
        objects = Objects(graph)
        model = compile_model(graph, objects, settings)

        def findings_with(resources: Mapping[Ref, Resource]) -> set[Finding]:
            objects.apply(resources)
            graph.settle()
            found = set(_findings(model, resources, settings))
            if any(model.proxies.items()):  # Files that serve nothing are a part of something larger.
                found.update(Unused(resources, settings.contour).findings(graph, objects, model))
            return {replace(each, reason="") for each in found}  # A changed reason is no new finding.

        # Do not blame the files for what is already wrong in the cluster.
        known = findings_with(given.base.resources) if paths and not move else set()
        findings = findings_with(given.resources) - {
            each for each in known if each.origin.ref not in given.from_files
        }
        if move:
            move.judge(model, objects)
    unmentioned = given.from_files.keys() - {each.origin.ref for each in findings}
    inputs.warn_of_other_classes(ref for ref in unmentioned if model.reports.get(ref) is None)
    if given.base.config:
        inputs.warn_of_absent_extensions(given.base.config, objects)

    found = [*diagnostics.of_findings(findings, given, objects), *unread.warnings(model)]
    if crd_check:
        place = attrgetter("file", "object", "field", "severity")
        told = set(map(place, found))
        found += [each for each in crd_check.found if place(each) not in told]
    found = diagnostics.in_order([*map(diagnostics.of_file_error, given.manifests.errors), *found])
    if output == "json":
        findings_json = [each._asdict() for each in found]
        document = {"objects": list(_statuses(model, objects)), "findings": findings_json}
        click.echo(json.dumps(document | (move.document() if move else {}), indent=2))
    elif output == "sarif":
        click.echo(json.dumps(ci_formats.sarif(found), indent=2))
    else:
        as_line = ci_formats.github_annotation if output == "github" else Diagnostic.styled
        shown = move.others(found) if move and output == "text" else found
        for line in *map(as_line, shown), *(move.lines() if move else [_totals(found, len(given.resources))]):
            click.echo(line)

    if not given.from_files and any(error.fatal for error in given.manifests.errors):
        sys.exit(2)
    has_errors = any(each.severity is Severity.ERROR for each in found)
    sys.exit(1 if has_errors or (move and move.changes_something) else 0)


def _findings(
    model: Model, resources: Mapping[Ref, Resource], settings: CompileSettings
) -> Iterator[Finding]:
    for _, report in model.reports.items():
        yield from report.findings
    yield from unreachable_rules(model)
    yield from unverified_backends(model)
    yield from ignored_tls_policies(model, _tls_policies(resources))
    warnings = certificate_warnings(model, datetime.now(UTC))
    yield from (each for each in warnings if each.origin.ref in resources)  # Skip stand-in certificates.
    if not (settings.from_files or settings.all_classes):
        yield from _absent_classes(resources)


def _tls_policies(resources: Mapping[Ref, Resource]) -> dict[tuple[Ref, int | None], Ref]:
    """By Service and port. None stands for all ports."""
    found: dict[tuple[Ref, int | None], Ref] = {}
    for ref, policy in resources.items():
        for target in policy.spec.target_refs if isinstance(policy, BackendTLSPolicy) else ():
            key = Ref(target.kind, ref.namespace, target.name)
            if not target.section_name:
                found[key, None] = ref
            elif isinstance(service := resources.get(key), Service):
                found |= {
                    (key, one.port): ref for one in service.spec.ports if one.name == target.section_name
                }
    return found


def _absent_classes(resources: Mapping[Ref, Resource]) -> Iterator[Finding]:
    """Warn about a Gateway whose class is missing, since no controller writes its status."""
    for ref, resource in resources.items():
        if isinstance(resource, Gateway) and resource.spec.gateway_class_name:
            class_ref = Ref(GatewayClass.kind, "", resource.spec.gateway_class_name)
            if class_ref not in resources:
                origin = Origin(ref, ("spec", "gatewayClassName"))
                message = f"no controller serves it, since {class_ref} does not exist"
                yield warning(origin, message, class_ref)


def _statuses(model: Model, objects: Objects) -> Iterator[dict[str, Any]]:
    for ref, report in sorted(model.reports.items()):
        resource, status = objects.find(ref), status_of(report)
        if resource and status is not None:
            metadata = {"name": ref.name} | ({"namespace": ref.namespace} if ref.namespace else {})
            version = resource.api_version
            yield {"apiVersion": version, "kind": ref.kind, "metadata": metadata, "status": status}


def _totals(found: list[Diagnostic], objects: int) -> str:
    errors = sum(each.severity is Severity.ERROR for each in found)
    counts = {"object": objects, "error": errors, "warning": len(found) - errors}
    return ", ".join(f"{count} {noun}{'s' * (count != 1)}" for noun, count in counts.items())


class CrdCheck:
    """`--crds`: validates each object, as it is read, against the CRDs in some files."""

    def __init__(self, paths: Sequence[str]) -> None:
        try:
            from isoline.schemas.definitions import Definitions
        except ImportError as error:
            raise InputError(f"--crds needs cel-expr-python and jsonschema-rs: {error}") from None
        self.found: list[Diagnostic] = []
        self._definitions = Definitions()
        manifests = inputs.open_manifests(paths, self._learn)
        manifests.load()
        if fatal := [error for error in manifests.errors if error.fatal]:
            raise InputError(str(fatal[0]))
        if not self._definitions:
            raise InputError(f"there is no CustomResourceDefinition in {', '.join(paths)}")

    def _learn(self, file: str, document: Document) -> None:
        try:
            self._definitions.add(document.value)
        except ValueError as error:
            raise InputError(f"{file}:{document.outline[0]}: {error}") from None

    def inspect(self, file: str, document: Document) -> None:
        result = self._definitions.validate(document.value)
        for severity, faults in (Severity.ERROR, result.faults), (Severity.WARNING, result.unchecked):
            for field, message, _ in faults:
                line, name = line_of(document.outline, field), self._definitions.name_of(document.value)
                self.found.append(
                    Diagnostic(file, line, severity, name, format_field(field) or None, message)
                )
