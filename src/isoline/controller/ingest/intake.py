"""Objects from the cluster on their way to the compiler: what to watch, and what to keep of each."""

import asyncio
from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from isoline.api.decode import decode_json
from isoline.api.kinds import BY_KIND, KINDS, READ_KINDS
from isoline.api.kubernetes.core import (
    SERVICE_NAME_LABEL,
    UNREAD_SECRET_TYPES,
    ConfigMap,
    EndpointSlice,
    Secret,
    Service,
)
from isoline.api.schema.resource import Resource
from isoline.controller.ingest.contents import trimmed
from isoline.controller.observe.metrics import Metrics
from isoline.controller.status.writer import Observed
from isoline.identity import Ref
from isoline.kube.resource import ApiResource
from isoline.kube.source import WatchedKind
from isoline.model.record import shared

_LABELS = {"EndpointSlice": SERVICE_NAME_LABEL}
_FIELDS = {"Secret": ",".join(f"type!={name}" for name in UNREAD_SECRET_TYPES)}

# The API groups whose status other controllers write.
_OTHERS_STATUS = ("", "certificates.k8s.io", "discovery.k8s.io")
# These kinds have a single controller, so shadow mode can write their status without a conflict.
_UNSHARED_KINDS = frozenset({"GatewayClass", "Gateway", "ListenerSet"})


def watched_kinds() -> list[WatchedKind]:
    return [_watched(cls) for cls in READ_KINDS]


def _watched(cls: type[Resource]) -> WatchedKind:
    versions = (ApiResource(cls.group_version(v), cls.kind, cls.plural, cls.namespaced) for v in cls.versions)
    return WatchedKind(tuple(versions), _LABELS.get(cls.kind, ""), _FIELDS.get(cls.kind, ""))


class Batch(NamedTuple):
    """The latest state of every object that changed. None stands for a deleted one."""

    records: dict[Ref, Resource | None]
    statuses: dict[Ref, Observed | None]


class _Metadata(msgspec.Struct, rename="camel"):
    resource_version: str
    generation: int = 1


class _Versioned(msgspec.Struct):
    metadata: _Metadata
    status: msgspec.Raw = msgspec.Raw(b"{}")


_VERSIONED = msgspec.json.Decoder(_Versioned)


class Intake:
    """Buffers changes while the compiler is busy. Only the latest state of each object is kept."""

    def __init__(self, metrics: Metrics, shadow: bool = False) -> None:
        """Statuses are collected only for the kinds whose status this controller writes."""
        ours = (cls.kind for cls in KINDS if cls.group not in _OTHERS_STATUS)
        self._with_status = _UNSHARED_KINDS if shadow else frozenset(ours)
        self._events = {kind: metrics.events.labels(kind) for kind in BY_KIND}
        self._batch = Batch({}, {})
        self._filled = asyncio.Event()
        self.on_slice: Callable[[Ref, str | None, bytes | None], None] = lambda ref, service, raw: None
        """Called with each EndpointSlice's Service name and raw JSON."""
        self.is_read: Callable[[Ref], bool] = lambda ref: False
        """Whether the compiler reads this Secret or ConfigMap."""
        self.keeps_cluster_ips = False
        """Only sidecars and ingress-nginx's `service-upstream` need them."""
        self.unserved: frozenset[str] = frozenset()

    def set_unserved(self, kinds: frozenset[str]) -> None:
        self.unserved = kinds
        self._filled.set()

    def put(self, ref: Ref, raw: bytes | None) -> None:
        cls = BY_KIND[ref.kind]
        self._events[ref.kind].inc()
        record = self._batch.records[ref] = None if raw is None else self._kept(ref, decode_json(cls, raw))
        if cls is EndpointSlice:
            self.on_slice(ref, record.service_name if isinstance(record, EndpointSlice) else None, raw)
        if ref.kind in self._with_status:
            self._batch.statuses[ref] = None if raw is None else _observed(raw)
        self._filled.set()

    def _kept(self, ref: Ref, record: Resource) -> Resource:
        if isinstance(record, Service) and self.keeps_cluster_ips:
            record = replace(record, spec=replace(record.spec, ports=shared(record.spec.ports)))
        elif isinstance(record, Service):  # Without their addresses, most specs are equal.
            record = replace(record, spec=shared(replace(record.spec, cluster_ip="", cluster_ips=())))
        if isinstance(record, Service | EndpointSlice):  # To save memory: their UID and age never matter.
            return _without_identity(ref, record)
        record = replace(record, metadata=replace(record.metadata, name=ref.name))  # One copy of it.
        return trimmed(record) if isinstance(record, Secret | ConfigMap) and not self.is_read(ref) else record

    @property
    def waiting(self) -> dict[Ref, Resource | None]:
        return self._batch.records

    async def filled(self) -> None:
        await self._filled.wait()

    def take(self) -> Batch:
        batch, self._batch = self._batch, Batch({}, {})
        self._filled.clear()
        return batch

    def take_only(self, refs: Iterable[Ref]) -> Batch:
        records, statuses = self._batch
        taken = {ref: records.pop(ref) for ref in refs}
        if not records:
            self._filled.clear()
        return Batch(taken, {ref: statuses.pop(ref) for ref in taken if ref in statuses})


def _observed(raw: bytes) -> Observed:
    found = _VERSIONED.decode(raw)
    return Observed.of(found.metadata.resource_version, found.metadata.generation, bytes(found.status))


def _without_identity(ref: Ref, record: Resource) -> Resource:
    return replace(record, metadata=replace(record.metadata, name=ref.name, uid="", creation_timestamp=None))
