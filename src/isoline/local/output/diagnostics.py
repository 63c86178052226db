"""Findings placed in their files, as a compiler prints them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, Protocol

import click

from isoline.api.kinds import BY_KIND
from isoline.api.schema.spelling import hint, nearest
from isoline.compile.objects import Objects
from isoline.files.errors import FileError, FileErrorKind
from isoline.identity import FieldPath, Ref, format_field
from isoline.local.output.terminal import printable
from isoline.model.reports import Finding, Severity, distinct

_SPELLING_BUDGET = 20_000
"""The most names to compare for spelling hints. Thousands against thousands would take minutes."""


class Places(Protocol):
    def locate(self, ref: Ref, field: FieldPath = ()) -> tuple[str, int]:
        """A file and a line, which is 0 where there is none."""


class Diagnostic(NamedTuple):
    file: str
    line: int
    severity: Severity
    object: str | None
    field: str | None
    message: str

    @property
    def text(self) -> str:
        return ": ".join(filter(None, (self.object, self.field, self.message)))

    def styled(self) -> str:
        colour = "red" if self.severity is Severity.ERROR else "yellow"
        severity = click.style(self.severity, fg=colour, bold=True)
        place = f"{self.file}:{self.line}" if self.line else self.file
        return f"{printable(place)}: {severity}: {printable(self.text)}"


def of_file_error(error: FileError) -> Diagnostic:
    severity = Severity.WARNING if error.kind is FileErrorKind.REPEAT else Severity.ERROR
    return Diagnostic(error.file, error.line, severity, error.ref and str(error.ref), None, error.message)


def of_findings(findings: Iterable[Finding], places: Places, objects: Objects) -> list[Diagnostic]:
    hints = _Hints(objects)
    return [
        Diagnostic(
            *places.locate(each.origin.ref, each.origin.field),
            each.severity,
            str(each.origin.ref),
            format_field(each.origin.field) or None,
            each.message + (hints.about(each.missing) if each.missing else ""),
        )
        for each in sorted(distinct(findings), key=lambda each: (each.origin.ref, each.message))
    ]


def in_order(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    return sorted(diagnostics, key=lambda each: (each.file, each.line, each.field or "", each.message))


class _Hints:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._names: dict[str, dict[str, set[str]]] = {}
        self._budget = _SPELLING_BUDGET

    def about(self, missing: Ref) -> str:
        if self._budget < 0:
            return ""
        by_namespace = self._by_namespace(missing.kind)
        neighbours = by_namespace.get(missing.namespace, set())
        self._budget -= len(neighbours) + len(by_namespace)
        if meant := nearest(missing.name, neighbours):
            return hint(meant)
        elsewhere = sorted(namespace for namespace, names in by_namespace.items() if missing.name in names)
        return f" (there is one in namespace {elsewhere[0]})" if elsewhere else ""

    def _by_namespace(self, kind: str) -> dict[str, set[str]]:
        if kind not in self._names:
            self._names[kind] = defaultdict(set)
            for ref, _ in self._objects.of(BY_KIND[kind]).items():
                self._names[kind][ref.namespace].add(ref.name)
        return self._names[kind]
