"""The compiler's input."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, TypeVar

from isoline.api.gateway.backends import XBackend
from isoline.api.kinds import READ_KINDS
from isoline.api.kubernetes.core import UNREAD_SECRET_TYPES, EndpointSlice, Secret, Service
from isoline.api.schema.resource import Resource
from isoline.compile.findings import blockers, is_within_item
from isoline.identity import Ref
from isoline.incremental import Graph, Table

R = TypeVar("R", bound=Resource)

Seniority = tuple[str, str]


class Objects:
    def __init__(self, graph: Graph) -> None:
        self._tables: dict[str, Table[Ref, Any]] = {kind.kind: Table(graph) for kind in READ_KINDS}
        self.slices = graph.group(self.of(EndpointSlice), _by_service)
        """The usable EndpointSlices of each Service, and of each XBackend by the value of its label."""
        self._unserved: Table[str, bool] = Table(graph)

    def set_unserved(self, kinds: Collection[str]) -> None:
        """Name the kinds that the cluster does not have."""
        for kind in self._tables:
            self._unserved.put(kind, kind in kinds or None)

    def is_served(self, kind: type[Resource]) -> bool:
        return not self._unserved.get(kind.kind)

    def of(self, kind: type[R]) -> Table[Ref, R]:
        return self._tables[kind.kind]

    def get(self, kind: type[R], namespace: str, name: str) -> R | None:
        return self.of(kind).get(Ref(kind.kind, namespace, name))

    def find(self, ref: Ref) -> Resource | None:
        return self._tables[ref.kind].get(ref)

    def apply(self, changes: Mapping[Ref, Resource | None]) -> None:
        for ref, resource in changes.items():
            is_unread = isinstance(resource, Secret) and resource.type in UNREAD_SECRET_TYPES
            self._tables[ref.kind].put(ref, None if is_unread else resource)


def _by_service(ref: Ref, endpoint_slice: EndpointSlice) -> Iterator[tuple[Ref, EndpointSlice]]:
    readable = all(
        is_within_item(finding.origin.field, ("endpoints",)) for finding in blockers(endpoint_slice)
    )
    if not readable or endpoint_slice.address_type == "FQDN":
        return
    if endpoint_slice.service_name:
        yield Ref(Service.kind, ref.namespace, endpoint_slice.service_name), endpoint_slice
    if backend := endpoint_slice.xbackend:
        yield Ref(XBackend.kind, ref.namespace, backend), endpoint_slice


def seniority(resource: Resource) -> Seniority:
    """The lowest wins a conflict: the oldest, then the first by name. No timestamp counts as newest."""
    metadata = resource.metadata
    return metadata.creation_timestamp or "~", f"{metadata.namespace}/{metadata.name}"
