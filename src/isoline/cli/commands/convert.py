import json
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import click

from isoline.analyze.documents import Sources, difference_document
from isoline.api.decode import decode
from isoline.api.kinds import BY_KIND
from isoline.cli import inputs, options
from isoline.cli.analysis import stop_if_unreadable
from isoline.cli.differences import as_text
from isoline.cli.main import gc_paused
from isoline.convert import converter
from isoline.convert.converter import Conversion
from isoline.convert.envoy_gateway import policies
from isoline.convert.envoy_gateway.policies import PolicyConversion
from isoline.convert.manifests import Document
from isoline.files import document as parsed
from isoline.files.dump import dump
from isoline.files.objects import line_of
from isoline.identity import FieldPath, Ref, format_field
from isoline.local.output.diagnostics import Diagnostic
from isoline.local.output.terminal import printable
from isoline.model.reports import Finding

_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_WRITTEN = ("name", "namespace", "labels", "ownerReferences", "finalizers")
_NEEDS_DOCUMENT = (
    "HTTPProxy",
    "Ingress",
    "Gateway",
    "GatewayParameters",
    "Service",
    "RoutePolicy",
    *policies.KINDS,
)

_Locate = Callable[[Ref, FieldPath], tuple[str, int]]


@click.command()
@inputs.optional_paths_argument
@inputs.cluster_option
@options.kubeconfig
@options.context
@inputs.all_classes_option
@options.config_file
@options.ingress_class_names
@options.root_namespaces
def convert(paths: tuple[str, ...], **source: Any) -> None:
    """Write HTTPProxies and Ingresses as Gateway API, and Envoy Gateway's policies as RoutePolicies.

    The files' other objects are passed through. A host or a policy that cannot be converted safely stays as
    it is. Standard error says why, and lists every request whose outcome differs and every field that is
    lost. Exits with 1 if it lists anything.
    """
    in_files: list[tuple[Ref | None, Document]] = []

    places: dict[Ref, tuple[str, parsed.Outline]] = {}

    def collect(file: str, document: parsed.Document) -> None:
        if ref := policies.policy_ref(document.value):
            places[ref] = file, document.outline
            in_files.append((ref, document.value))
        elif "kind" in document.value:
            resource = decode(document.value)
            in_files.append((resource.ref if resource else None, document.value))

    with gc_paused():
        base = inputs.read_base(**source)
        given = inputs.Input(base, paths, collect)
    given.print_file_errors()
    stop_if_unreadable(given)
    documents = {
        ref: _as_manifest(ref, raw) for ref, raw in base.documents.items() if ref.kind in _NEEDS_DOCUMENT
    }
    documents |= {ref: document for ref, document in in_files if ref}
    carried = policies.convert(given.resources, documents, base.settings)
    resources = carried.applied_to(given.resources)
    result = converter.convert(resources, documents | carried.documents, base.settings, base.edge)
    new = carried.documents | result.documents
    click.echo(dump(_output(in_files, documents, {*carried.replaced, *result.replaced}, new)), nl=False)

    def locate(ref: Ref, field: FieldPath) -> tuple[str, int]:
        if ref in places:
            return places[ref][0], line_of(places[ref][1], field)
        return given.locate(ref, field) if ref in given.resources else ("", 0)

    has_policies = bool(carried.replaced or carried.kept)
    lines = [*_policy_report(carried, base, locate)] if has_policies else []
    if result.replaced or result.kept or not has_policies:
        lines += _report(result, base, locate)
    for line in lines:
        click.echo(line, err=True)
    is_listed = result.kept or result.warnings or result.differences or carried.kept or carried.warnings
    sys.exit(1 if is_listed else 0)


def _as_manifest(ref: Ref, raw: bytes) -> Document:
    """Without what the API server adds."""
    stored = json.loads(raw)
    metadata = {key: stored["metadata"][key] for key in _WRITTEN if key in stored["metadata"]}
    given = stored["metadata"].get("annotations") or {}
    if annotations := {key: value for key, value in given.items() if key != _APPLIED}:
        metadata["annotations"] = annotations
    version = stored.get("apiVersion") or BY_KIND[ref.kind].group_version()
    return {"apiVersion": version, "kind": ref.kind, "metadata": metadata, "spec": stored.get("spec")}


def _output(
    in_files: list[tuple[Ref | None, Document]],
    documents: dict[Ref, Document],
    replaced: set[Ref],
    new: dict[Ref, Document],
) -> Iterator[Document]:
    """Namespaces and the like come first, as they did. Of two definitions of an object, the one that wins."""
    gone = {*replaced, *new}
    yield from (each for ref, each in in_files if ref is None or (ref not in gone and documents[ref] is each))
    yield from new.values()


def _styled(locate: _Locate, finding: Finding) -> str:
    ref, field = finding.origin.ref, finding.origin.field
    place = locate(ref, field)
    return Diagnostic(*place, finding.severity, str(ref), format_field(field), finding.message).styled()


def _policy_report(result: PolicyConversion, base: inputs.Base, locate: _Locate) -> Iterator[str]:
    styled = partial(_styled, locate)
    for ref, reasons in result.kept.items():
        yield from _section(f"{ref} stays as it is:", map(styled, reasons))
    yield from _section("Not carried over as written:", map(styled, result.warnings))
    live = (str(ref) for ref in result.replaced if ref in base.resources)
    yield from _section("Delete these once the output is applied:", live)
    yield from (printable(f"Note: {each}.") for each in result.notes)
    count = len(result.replaced)
    yield f"Converted {count} of {count + len(result.kept)} policies of Envoy Gateway."


def _report(result: Conversion, base: inputs.Base, locate: _Locate) -> Iterator[str]:
    styled = partial(_styled, locate)
    assumed = (printable(str(ref)) for ref in result.assumed)
    yield from _section("Not in the input, and assumed to exist with no special settings:", assumed)
    for ref, reasons in result.kept.items():
        yield from _section(f"{ref} stays as it is:", map(styled, reasons))
    yield from _section("Not carried over as written:", map(styled, result.warnings))
    if result.differences:
        new = Sources(lambda ref, field: ("output", 0) if ref in result.documents else locate(ref, field))
        yield from as_text([difference_document(each, Sources(locate), new) for each in result.differences])
        yield ""
    yield from _section("Delete these in the same step as applying the output:", map(styled, result.overlap))
    live = (str(ref) for ref in result.replaced if ref in base.resources)
    yield from _section("Delete these once the output is applied:", live)
    yield from (printable(f"Note: {each}.") for each in result.notes)
    count, total = len(result.replaced), len(result.replaced) + len(result.kept)
    outcome = "every request has the same outcome"
    if not count:
        outcome = "see above for why" if total else "the input has none that isoline serves"
    elif result.differences:
        outcome = "some requests have a different outcome"
    yield f"Converted {count} of {total} HTTPProxies and Ingresses; {outcome}."


def _section(heading: str, entries: Iterable[str]) -> list[str]:
    lines = [f"  {each}" for each in entries]
    return [click.style(printable(heading), bold=True), *lines, ""] if lines else []
