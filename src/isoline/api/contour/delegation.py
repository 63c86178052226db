"""TLSCertificateDelegation."""

from isoline.api.contour.shared import GROUP
from isoline.api.schema.declarations import Record
from isoline.api.schema.resource import Resource


class Delegation(Record, frozen=True, kw_only=True):
    """Lets other namespaces use one Secret."""

    secret_name: str
    """A Secret of this namespace."""
    target_namespaces: tuple[str, ...]
    """The namespaces that may use the Secret, or only * for all."""


class DelegationSpec(Record, frozen=True, kw_only=True):
    """The Secrets that are shared."""

    delegations: tuple[Delegation, ...]
    """One entry for each Secret."""


class TLSCertificateDelegation(Resource, frozen=True, kw_only=True):
    """Lets HTTPProxies, Ingresses and ExtensionServices of other namespaces use Secrets of this one."""

    group = GROUP
    versions = ("v1",)
    plural = "tlscertificatedelegations"

    spec: DelegationSpec
