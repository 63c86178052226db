"""Which objects may name which: ReferenceGrants, namespace selectors, and references to certificates."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

from isoline.api.gateway.gateway import ListenerNamespaces, RouteNamespaces
from isoline.api.gateway.referencegrant import ReferenceGrant
from isoline.api.gateway.shared import LocalObjectReference, ObjectReference, SecretObjectReference
from isoline.api.kinds import BY_KIND
from isoline.api.kubernetes.certificates import ClusterTrustBundle
from isoline.api.kubernetes.core import NAMESPACE_NAME_LABEL, ConfigMap, Namespace, Secret
from isoline.compile.findings import blockers
from isoline.compile.objects import Objects
from isoline.compile.resolve.certificates import Certificates, Unusable
from isoline.compile.resolve.key_pairs import without_renewed
from isoline.identity import Ref
from isoline.incremental import Graph
from isoline.model.matching.hostnames import intersection
from isoline.model.record import Origin
from isoline.model.reports import Finding

_GrantKey = tuple[str, str, str, str, str, str, str | None]
"""The group, kind and namespace of the source, the same of the target, and the target's name, if any."""


class Grants:
    def __init__(self, graph: Graph, objects: Objects) -> None:
        self._grants = graph.group(objects.of(ReferenceGrant), _permissions)

    def permit(self, source: Ref, target: Ref) -> bool:
        if source.namespace == target.namespace:
            return True
        from_ = BY_KIND[source.kind].group, source.kind, source.namespace
        to = BY_KIND[target.kind].group, target.kind, target.namespace
        return any(self._grants.get((*from_, *to, name)) for name in (None, target.name))


class References:
    def __init__(self, graph: Graph, objects: Objects, certificates: Certificates) -> None:
        self._objects, self._certificates = objects, certificates
        self.admits = partial(admits, objects)
        self._grants = Grants(graph, objects)

    def refusal(self, origin: Origin, target: Ref) -> Finding | None:
        """Ask this before looking the target up, so that a refusal never tells whether it exists."""
        source = origin.ref
        if self._grants.permit(source, target):
            return None
        message = (
            f"no ReferenceGrant in namespace {target.namespace} lets a {source.kind} "
            f"in {source.namespace} use {target}"
        )
        return Finding(origin.at("namespace"), "RefNotPermitted", message)

    def key_pair(
        self, origin: Origin, reference: SecretObjectReference, reason: str, *, for_backend: bool = False
    ) -> Ref | Finding:
        if (reference.group, reference.kind) != (Secret.group, Secret.kind):
            return Finding(
                origin, reason, f"must name a Secret, not {kind_name(reference.group, reference.kind)}"
            )
        secret = reference.target(origin.ref)
        if refusal := self.refusal(origin, secret):
            return refusal
        error_of = self._certificates.key_pair_error if for_backend else self._certificates.server_error
        if error := error_of(secret):
            return Finding(origin.at("name"), reason, error.message, error.missing)
        return secret

    def names_in_capitals(self, secret: Ref, hostname: str) -> bool:
        return any(intersection(name, hostname) for name in self._certificates.names_with_capitals(secret))

    def authorities(
        self, origin: Origin, references: Sequence[LocalObjectReference], wrong_kind: str
    ) -> tuple[bytes, list[Finding]]:
        """The CA certificates that can be read, and an error for each of the others."""
        found = [self._authority(origin.at(i), each, wrong_kind) for i, each in enumerate(references)]
        bundles = [each for each in found if isinstance(each, bytes)]
        together = without_renewed(b"".join(bundles)) if len(bundles) > 1 else b"".join(bundles)
        return together, [each for each in found if isinstance(each, Finding)]

    def _authority(self, origin: Origin, reference: LocalObjectReference, wrong_kind: str) -> bytes | Finding:
        ref = self._holder(origin, reference, wrong_kind)
        pem = ref if isinstance(ref, Finding) else self._certificates.authorities(ref)
        if isinstance(pem, Unusable):
            return Finding(origin.at("name"), "InvalidCACertificateRef", pem.message, pem.missing)
        return pem

    def _holder(self, origin: Origin, reference: LocalObjectReference, wrong_kind: str) -> Ref | Finding:
        namespace = reference.namespace if isinstance(reference, ObjectReference) else None
        if (reference.group, reference.kind) == (ClusterTrustBundle.group, ClusterTrustBundle.kind):
            if not self._objects.is_served(ClusterTrustBundle):
                return Finding(origin, "InvalidKind", "this cluster does not serve ClusterTrustBundles")
            if namespace:
                message = "must not be set for a ClusterTrustBundle"
                return Finding(origin.at("namespace"), "InvalidCACertificateRef", message)
            return Ref(reference.kind, "", reference.name)
        if reference.group or reference.kind not in (ConfigMap.kind, Secret.kind):
            found = kind_name(reference.group, reference.kind)
            message = f"must name a ConfigMap, a Secret or a ClusterTrustBundle, not {found}"
            return Finding(origin, wrong_kind, message)
        ref = Ref(reference.kind, namespace or origin.ref.namespace, reference.name)
        return self.refusal(origin, ref) or ref


def admits(objects: Objects, allowed: RouteNamespaces | ListenerNamespaces, own: str, other: str) -> bool:
    """Whether an object in the namespace `own` lets objects of `other` attach to it."""
    if allowed.from_ == "Selector" and allowed.selector is not None:
        namespace = objects.get(Namespace, "", other)
        return allowed.selector.matches(
            namespace.metadata.labels if namespace else {NAMESPACE_NAME_LABEL: other}
        )
    return allowed.from_ == "All" or (allowed.from_ == "Same" and own == other)


def kind_name(group: str, kind: str) -> str:
    return f"{kind}.{group}" if group else kind


def _permissions(ref: Ref, grant: ReferenceGrant) -> Iterator[tuple[_GrantKey, bool]]:
    if not blockers(grant):
        for source, to in product(grant.spec.from_, grant.spec.to):
            from_ = source.group, source.kind, source.namespace
            yield (*from_, to.group, to.kind, ref.namespace, to.name), True
