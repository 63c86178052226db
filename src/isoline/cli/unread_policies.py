"""Finds policies of kinds that isoline does not read, which target a Gateway or route that it serves."""

from collections.abc import Iterator

import msgspec

from isoline.api.decode import decode
from isoline.api.gateway.shared import GROUP
from isoline.files.document import Document
from isoline.files.objects import line_of
from isoline.identity import Ref
from isoline.local.output.diagnostics import Diagnostic
from isoline.model.reports import Severity
from isoline.model.tables import Model


class _Name(msgspec.Struct):
    name: str
    namespace: str | None = None
    kind: str = ""
    group: str = GROUP


class _Spec(msgspec.Struct, rename="camel"):
    target_ref: _Name | None = None
    target_refs: tuple[_Name, ...] = ()


class _Policy(msgspec.Struct):
    kind: str
    metadata: _Name
    spec: _Spec


class UnreadPolicies:
    def __init__(self) -> None:
        self._by_target: list[tuple[Ref, Diagnostic]] = []

    def inspect(self, file: str, document: Document) -> None:
        try:
            policy = msgspec.convert(document.value, _Policy)
        except msgspec.ValidationError:
            return
        spec, namespace = policy.spec, policy.metadata.namespace or "default"
        targets = [each for each in (spec.target_ref, *spec.target_refs) if each and each.group == GROUP]
        if not targets or decode(document.value):
            return
        key = "targetRefs" if spec.target_refs else "targetRef"
        line, name = (
            line_of(document.outline, ("spec", key)),
            Ref(policy.kind, namespace, policy.metadata.name),
        )
        for target in (Ref(each.kind, each.namespace or namespace, each.name) for each in targets):
            message = f"has no effect on {target}, since isoline does not read this kind"
            self._by_target.append(
                (target, Diagnostic(file, line, Severity.WARNING, str(name), f"spec.{key}", message))
            )

    def warnings(self, model: Model) -> Iterator[Diagnostic]:
        return (warning for target, warning in self._by_target if model.reports.get(target))
