"""`check --crds`: validates each object, as it is read, against the CRDs in some files."""

from collections.abc import Sequence

from isoline.cli import inputs
from isoline.cli.main import InputError
from isoline.files.document import Document
from isoline.files.objects import line_of
from isoline.identity import format_field
from isoline.local.output.diagnostics import Diagnostic
from isoline.model.reports import Severity


class CrdCheck:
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
            self.found += (
                Diagnostic(
                    file,
                    line_of(document.outline, field),
                    severity,
                    self._definitions.name_of(document.value),
                    format_field(field) or None,
                    message,
                )
                for field, message, _ in faults
            )
