"""Findings about the live state, reworded to tell nothing of what the object has no right to."""

import re

from isoline.api.kinds import BY_KIND
from isoline.api.schema.resource import Resource
from isoline.compile.unused import mentions
from isoline.identity import FieldPath, Ref
from isoline.model.reports import Finding

_FIELD = r"spec[\w.\[\]]*"
_OBJECT = re.compile(
    rf"(?:{_FIELD} of |the older )?\b({'|'.join(BY_KIND)})/([-a-z0-9]+)/([-a-z0-9.]*[a-z0-9])(?: {_FIELD})?"
)


class Disclosure:
    """The compiler already asks for a grant or a delegation before it looks anything up."""

    def __init__(self, resource: Resource, default_gateway: Ref) -> None:
        self._resource, self._default_gateway = resource, default_gateway
        self._written = mentions.texts(resource)

    def of(self, finding: Finding) -> tuple[FieldPath, str]:
        field = finding.origin.field
        for prefix, parent in self._foreign_parents():
            if field[: len(prefix)] == prefix:
                return prefix, f"{parent} does not exist, or does not admit this {self._resource.kind} there"
        return field, _OBJECT.sub(self._name, finding.message)

    def _foreign_parents(self) -> list[tuple[FieldPath, Ref]]:
        spec = getattr(self._resource, "spec", None)
        named = {("spec", "parentRefs", i): each for i, each in enumerate(getattr(spec, "parent_refs", ()))}
        return [
            (field, Ref(each.kind, each.namespace, each.name))
            for field, each in [*named.items(), (("spec", "parentRef"), getattr(spec, "parent_ref", None))]
            if each and each.namespace not in (None, self._resource.metadata.namespace)
        ]

    def _name(self, found: re.Match[str]) -> str:
        ref = Ref(*found.groups())
        if ref.namespace == self._resource.metadata.namespace or ref == self._default_gateway:
            return found[0]
        # A rival's place in a message has a field. Naming it by a lucky guess must not confirm the guess.
        is_named = found[0] == str(ref) and mentions.may_name(self._written, ref)
        return found[0] if is_named else "an object in another namespace"
