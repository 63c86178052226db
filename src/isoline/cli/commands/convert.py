import json
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import click

from isoline.analyze.documents import Sources, difference_document
from isoline.api.decode import decode
from isoline.api.kinds import BY_KIND
from isoline.cli import inputs, options
from isoline.cli.analysis import edge_of, stop_if_unreadable
from isoline.cli.differences import as_text
from isoline.convert import converter
from isoline.convert.converter import Conversion
from isoline.convert.manifests import Document
from isoline.files import document as parsed
from isoline.files.dump import dump
from isoline.identity import FieldPath, Ref, format_field
from isoline.local.output.diagnostics import Diagnostic
from isoline.local.output.terminal import printable
from isoline.model.reports import Finding

_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_WRITTEN = ("name", "namespace", "labels", "ownerReferences", "finalizers")
_NEEDS_DOCUMENT = ("HTTPProxy", "Ingress", "Gateway", "Service", "RoutePolicy")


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
    """Write HTTPProxies and Ingresses as Gateway API, with the files' other objects passed through.

    A host that cannot be converted safely stays as it is. Standard error says why, and lists every request
    whose outcome differs. Exits with 1 if it lists anything of either kind.
    """
    in_files: list[tuple[Ref | None, Document]] = []

    def collect(_: str, document: parsed.Document) -> None:
        if "kind" in document.value:
            resource = decode(document.value)
            in_files.append((resource.ref if resource else None, document.value))

    with inputs.gc_paused():
        base = inputs.read_base(**source)
        given = inputs.Input(base, paths, collect)
    given.print_file_errors()
    stop_if_unreadable(given)
    documents = {
        ref: _as_manifest(ref, raw) for ref, raw in base.documents.items() if ref.kind in _NEEDS_DOCUMENT
    }
    documents |= {ref: document for ref, document in in_files if ref}
    result = converter.convert(given.resources, documents, base.settings, edge_of(base))
    click.echo(dump(_output(in_files, documents, result)), nl=False)
    for line in _report(result, given):
        click.echo(line, err=True)
    sys.exit(1 if result.kept or result.warnings or result.differences else 0)


def _as_manifest(ref: Ref, raw: bytes) -> Document:
    """Without what the API server adds."""
    stored = json.loads(raw)
    metadata = {key: stored["metadata"][key] for key in _WRITTEN if key in stored["metadata"]}
    if annotations := {
        k: v for k, v in (stored["metadata"].get("annotations") or {}).items() if k != _APPLIED
    }:
        metadata["annotations"] = annotations
    version = stored.get("apiVersion") or BY_KIND[ref.kind].group_version()
    return {"apiVersion": version, "kind": ref.kind, "metadata": metadata, "spec": stored.get("spec")}


def _output(
    in_files: list[tuple[Ref | None, Document]], documents: dict[Ref, Document], result: Conversion
) -> Iterator[Document]:
    """Namespaces and the like come first, as they did. Of two definitions of an object, the one that wins."""
    gone = {*result.replaced, *result.documents}
    yield from (each for ref, each in in_files if ref is None or (ref not in gone and documents[ref] is each))
    yield from result.documents.values()


def _report(result: Conversion, given: inputs.Input) -> Iterator[str]:
    def locate(ref: Ref, field: FieldPath) -> tuple[str, int]:
        return given.locate(ref, field) if ref in given.resources else ("", 0)

    def styled(findings: Iterable[Finding]) -> Iterator[str]:
        for each in findings:
            ref, field = each.origin.ref, each.origin.field
            diagnostic = Diagnostic(
                *locate(ref, field), each.severity, str(ref), format_field(field), each.message
            )
            yield f"  {diagnostic.styled()}"

    def heading(text: str) -> str:
        return click.style(printable(text), bold=True)

    if result.assumed:
        yield heading("Not in the input, and assumed to exist with no special settings:")
        yield from (f"  {printable(str(ref))}" for ref in result.assumed)
        yield ""
    for ref, reasons in result.kept.items():
        yield from (heading(f"{ref} stays as it is:"), *styled(reasons), "")
    if result.warnings:
        yield from (heading("Not carried over as written:"), *styled(result.warnings), "")
    if result.differences:
        new = Sources(lambda ref, field: ("output", 0) if ref in result.documents else locate(ref, field))
        yield from as_text([difference_document(each, Sources(locate), new) for each in result.differences])
        yield ""
    if result.overlap:
        yield from (
            heading("Delete these in the same step as applying the output:"),
            *styled(result.overlap),
            "",
        )
    if live := [ref for ref in result.replaced if ref in given.base.resources]:
        yield heading("Delete these once the output is applied:")
        yield from (*(f"  {ref}" for ref in live), "")
    yield from (printable(f"Note: {each}.") for each in result.notes)
    count, total = len(result.replaced), len(result.replaced) + len(result.kept)
    outcome = "every request has the same outcome"
    if result.differences:
        outcome = "some requests have a different outcome"
    yield f"Converted {count} of {total} HTTPProxies and Ingresses; {outcome}."
