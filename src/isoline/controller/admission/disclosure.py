"""Redacts the webhook's warnings, so that they reveal nothing about objects in other namespaces."""

import re

from isoline.api.kinds import BY_KIND
from isoline.api.references import attachments, references
from isoline.api.schema.resource import Resource
from isoline.compile.findings import is_under
from isoline.identity import FieldPath, Ref
from isoline.model.reports import Finding

# An object's identifier and any field after it, as `Ref` and `format_field` spell them. Every message is
# searched, so that a new one cannot disclose an object by failing to declare it.
_OBJECT = re.compile(rf"\b({'|'.join(BY_KIND)})/([-a-z0-9]+)/([-a-z0-9.]*[a-z0-9])(?: spec[\w.\[\]]*)?")


class Disclosure:
    """Hides parents and conflict winners. Backends and Secrets are hidden already: the compiler checks for a
    ReferenceGrant or a TLSCertificateDelegation before it looks one up."""

    def __init__(self, resource: Resource, default_gateway: Ref) -> None:
        self._ref, self._default_gateway = resource.ref, default_gateway
        self._named = {each.ref for each in references(resource)}
        self._foreign_parents = [
            each for each in attachments(resource) if each.ref.namespace != self._ref.namespace
        ]

    def of(self, finding: Finding) -> tuple[FieldPath, str]:
        for parent in self._foreign_parents:
            if is_under(finding.origin.field, parent.field):
                return (
                    parent.field,
                    f"{parent.ref} does not exist, or does not admit this {self._ref.kind} there",
                )
        return finding.origin.field, _OBJECT.sub(self._redacted, finding.message)

    def _redacted(self, found: re.Match[str]) -> str:
        ref = Ref(*found.groups())
        if ref.namespace == self._ref.namespace or ref == self._default_gateway:
            return found[0]
        # The winner of a conflict comes with a field. A lucky guess at its name must not be confirmed.
        return found[0] if found[0] == str(ref) and ref in self._named else "an object in another namespace"
