"""Where a NodePort Service answers: at the nodes that have one of its ready pods."""

import asyncio
from collections.abc import Callable, Iterable, Sequence

import msgspec

from isoline.api.kubernetes.core import SERVICE_NAME_LABEL
from isoline.api.schema.names import ip_version
from isoline.identity import Ref
from isoline.kube.client import Client, Json, Selection
from isoline.kube.resource import ApiResource
from isoline.kube.watch import Watch
from isoline.provision.state import has_node_ports

NODES = ApiResource("v1", "Node", "nodes", namespaced=False)
_SLICES = ApiResource("discovery.k8s.io/v1", "EndpointSlice", "endpointslices")
_MOST_ADDRESSES = 16
"""Gateway API's limit for a status."""


class NodeAddresses:
    """It watches nothing until it is first asked, so a cluster without such a Service pays nothing."""

    def __init__(self, client: Client, slices: Sequence[Selection], on_change: Callable[[], None]) -> None:
        self.synced = asyncio.Event()
        self._is_needed = asyncio.Event()
        self._on_change = on_change
        self._addresses: dict[str, list[Json]] = {}
        self._slices: dict[Ref, tuple[str | None, set[str]]] = {}
        self._watches = [
            Watch(client, NODES, self._observe_node),
            *(Watch(client, _SLICES, self._observe_slice, each) for each in slices),
        ]

    def of(self, service: Json) -> tuple[str, ...] | None:
        """External addresses if there are any, else internal ones. None until they are known."""
        if not self.synced.is_set():
            self._is_needed.set()
            return None
        namespace, name = service["metadata"]["namespace"], service["metadata"]["name"]
        families = service["spec"].get("ipFamilies", ("IPv4", "IPv6"))
        usable = [
            address
            for ref, (owner, nodes) in self._slices.items()
            if (ref.namespace, owner) == (namespace, name)
            for node in nodes
            for address in self._addresses.get(node, ())
            if f"IPv{ip_version(address['address'])}" in families
        ]
        external = [each for each in usable if each["type"] == "ExternalIP"]
        chosen = external or [each for each in usable if each["type"] == "InternalIP"]
        return tuple(sorted({each["address"] for each in chosen})[:_MOST_ADDRESSES])

    async def prepare(self, services: Iterable[Json | None]) -> None:
        """Wait until `of` can answer for them, so that a restart takes no address out of a status."""
        if any(map(has_node_ports, services)):
            self._is_needed.set()
            await self.synced.wait()

    async def run(self) -> None:
        await self._is_needed.wait()
        async with asyncio.TaskGroup() as tasks:
            for watch in self._watches:
                tasks.create_task(watch.run())
            for watch in self._watches:
                await watch.synced.wait()
            self.synced.set()
            self._on_change()

    def _observe_node(self, ref: Ref, raw: bytes | None) -> None:
        former = self._addresses.pop(ref.name, None)
        if raw:
            self._addresses[ref.name] = msgspec.json.decode(raw).get("status", {}).get("addresses", [])
        if self.synced.is_set() and former != self._addresses.get(ref.name):
            self._on_change()

    def _observe_slice(self, ref: Ref, raw: bytes | None) -> None:
        former = self._slices.pop(ref, None)
        if raw:
            found = msgspec.json.decode(raw)
            endpoints = found.get("endpoints") or ()
            ready = (each for each in endpoints if each.get("conditions", {}).get("ready") is not False)
            nodes = {each.get("nodeName", "") for each in ready}
            self._slices[ref] = found["metadata"].get("labels", {}).get(SERVICE_NAME_LABEL), nodes
        if self.synced.is_set() and former != self._slices.get(ref):
            self._on_change()
