"""Keeps a headless Service for each XBackend that selects pods, so that Kubernetes finds its endpoints."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress

import msgspec

from isoline.api.gateway.backends import XBackend, xbackend_label
from isoline.api.kubernetes.core import XBACKEND_LABEL
from isoline.api.schema.resource import Resource
from isoline.compile.findings import blockers
from isoline.controller.reconciling import keep_reconciled
from isoline.controller.work_queue import WorkQueue
from isoline.identity import Ref
from isoline.kube.client import Client, Json, Selection
from isoline.kube.errors import NotFoundError
from isoline.kube.resource import ApiResource
from isoline.kube.watch import Watch

_SERVICES = ApiResource("v1", "Service", "services")
_WRITERS = 4


class BackendServices:
    """A Service is made before any route names its backend, so that such a route works at once.

    Kubernetes deletes it together with its XBackend.
    """

    def __init__(self, client: Client, namespaces: Sequence[str]) -> None:
        self._client, self._namespaces = client, namespaces
        self._backends: dict[Ref, XBackend] = {}
        self._needed = asyncio.Event()
        self._owners: dict[Ref, tuple[Ref, str]] = {}
        self._live: dict[tuple[Ref, str], dict[Ref, Json]] = {}
        """The specs of the Services, by their owner and its UID."""
        self._queue: WorkQueue[Ref] = WorkQueue(_WRITERS)

    def update(self, records: Mapping[Ref, Resource | None]) -> None:
        for ref, record in records.items():
            if isinstance(record, XBackend) and record.spec.endpoint_selector and not blockers(record):
                self._backends[ref] = record
                self._needed.set()
                self._queue.add(ref)
            elif self._backends.pop(ref, None):
                self._client.problems.clear((self, ref))

    async def lead(self) -> None:
        await self._needed.wait()
        self._owners, self._live = {}, {}
        selections = (Selection(namespace, labels=XBACKEND_LABEL) for namespace in self._namespaces or [""])
        watches = [Watch(self._client, _SERVICES, self._observe, each) for each in selections]
        await keep_reconciled(self, self._client, watches, self._queue, self._reconsider_all, self._reconcile)

    def _reconsider_all(self) -> None:
        for ref in self._backends:
            self._queue.add(ref)

    def _observe(self, ref: Ref, raw: bytes | None) -> None:
        self._record(ref, msgspec.json.decode(raw) if raw else None)

    def _record(self, ref: Ref, service: Json | None) -> None:
        if former := self._owners.pop(ref, None):
            del self._live[former][ref]
            if not self._live[former]:
                del self._live[former]
            self._queue.add(former[0])
        if service is None:
            return
        for each in service["metadata"].get("ownerReferences", ()):
            if each["kind"] == XBackend.kind and each.get("controller"):
                owner = self._owners[ref] = Ref(XBackend.kind, ref.namespace, each["name"]), each["uid"]
                self._live.setdefault(owner, {})[ref] = service["spec"]
                self._queue.add(owner[0])

    async def _reconcile(self, backend_ref: Ref) -> None:
        if (backend := self._backends.get(backend_ref)) is None:
            return
        manifest = _service(backend)
        held = dict(self._live.get((backend.ref, backend.metadata.uid), {}))
        if not held:
            created = await self._client.create(_SERVICES, manifest)
            # The watch may be slow, and with a generated name a second attempt would make a second Service.
            self._record(Ref("Service", backend.ref.namespace, created["metadata"]["name"]), created)
        for ref, spec in held.items():
            selector, ports = manifest["spec"]["selector"], manifest["spec"]["ports"]
            if (spec.get("selector"), spec.get("ports", [])) != (selector, ports):
                changes = {"selector": dict.fromkeys(spec.get("selector", ())) | selector, "ports": ports}
                with suppress(NotFoundError):
                    await self._client.patch(_SERVICES, ref.namespace, ref.name, {"spec": changes})


def _service(backend: XBackend) -> Json:
    metadata, selector, number = backend.metadata, backend.spec.endpoint_selector, backend.spec.port.value
    owner = {"apiVersion": backend.group_version(), "kind": backend.kind, "name": metadata.name}
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {
            "namespace": metadata.namespace,
            # The specification forbids a name that clients could rely on.
            "generateName": "isoline-xbackend-",
            "labels": {XBACKEND_LABEL: xbackend_label(metadata.name)},
            "ownerReferences": [owner | {"uid": metadata.uid, "controller": True}],
        },
        "spec": {
            "clusterIP": "None",
            "selector": dict(selector.match_labels) if selector else {},
            "ports": [{"protocol": "TCP", "port": number, "targetPort": number}] if number else [],
        },
    }
