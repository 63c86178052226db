"""What `explain` and `diff` have in common."""

import sys
from collections.abc import Iterator, Mapping

from isoline.analyze.documents import Document, Sources
from isoline.api.references import hostnames_with_parents
from isoline.api.schema.resource import Resource
from isoline.cli.inputs import Input
from isoline.compile.compiler import compile_model
from isoline.compile.objects import Objects
from isoline.identity import FieldPath, Ref
from isoline.incremental import Graph
from isoline.local.output import diagnostics
from isoline.model.reports import Finding


class Compiled:
    def __init__(self, given: Input, resources: Mapping[Ref, Resource] | None = None) -> None:
        """Prints the files' errors on standard error. `resources`, if given, replace those of `given`."""
        given.print_file_errors()
        self._given, self._resources = given, given.resources if resources is None else resources
        graph = Graph()
        self._objects = Objects(graph)
        self.model = compile_model(graph, self._objects, given.base.settings)
        self._objects.apply(self._resources)
        graph.settle()
        self.sources = Sources(self._locate, self._message)

    def hostnames_of(self, ref: Ref) -> Iterator[str]:
        return hostnames_with_parents(ref, self._resources.get)

    def others(self) -> Iterator[Ref]:
        """The objects for which the compiler has no report."""
        return (ref for ref in self._resources if self.model.reports.get(ref) is None)

    def missing_for_changes(self, other: "Compiled") -> Iterator[Ref]:
        """Objects that are missing on both sides, and that a new or changed object refers to."""
        for ref, report in self.model.reports.items():
            if report.findings and self._resources.get(ref) != other._resources.get(ref):
                named = (each.missing for each in report.findings if each.missing)
                yield from (each for each in named if each not in other._resources)

    def _locate(self, ref: Ref, field: FieldPath) -> tuple[str, int]:
        """The built-in listeners have no file."""
        return self._given.locate(ref, field) if ref in self._resources else ("", 0)

    def _message(self, finding: Finding) -> str:
        return diagnostics.of_findings([finding], self._given, self._objects)[0].message


def stop_if_unreadable(*given: Input) -> None:
    """An answer that left out a whole file would mislead."""
    if any(error.fatal for each in given for error in each.manifests.errors):
        sys.exit(2)


def cite(source: Document) -> str:
    """An object and a field, with its place."""
    place = ":".join(str(source[key]) for key in ("file", "line") if source[key])
    return " ".join(filter(None, (source["object"], source["field"], f"({place or 'built in'})")))
