"""Reconciles the objects that run each Gateway's Envoys, and reports their state."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from isoline.api.isoline.parameters import ParametersSpec
from isoline.controller.envoys.node_addresses import NodeAddresses
from isoline.controller.work_queue import WorkQueue
from isoline.identity import Ref
from isoline.kube.client import Client, Json, Selection
from isoline.kube.errors import NAMESPACE_TERMINATING, ApiError, KubeError
from isoline.kube.resource import ApiResource
from isoline.kube.retries import Backoff
from isoline.kube.watch import Watch
from isoline.model.gateways import Proxy
from isoline.provision import writes
from isoline.provision.addresses import with_assignment
from isoline.provision.manifests import API_VERSIONS, manifests
from isoline.provision.metadata import WORKLOAD_LABEL, owning_gateway, withheld_keys, workload_name
from isoline.provision.pod import Installation
from isoline.provision.state import WorkloadState, has_node_ports, workload_state
from isoline.trust.tokens import Account

log = logging.getLogger(__name__)

RESOURCES = {kind: ApiResource(version, kind, f"{kind.lower()}s") for kind, version in API_VERSIONS.items()}
_NEEDED_BY_PODS = ("ServiceAccount", "ConfigMap")
_REFUSALS = (400, 403, 422)
_WRITERS = 8
_LONGEST_FAILURE = 1000


class _NameTakenError(Exception):
    pass


@dataclass
class _Workload:
    proxy: Proxy
    parameters: ParametersSpec
    applied: dict[str, tuple[Json, Any]] = field(default_factory=dict)
    """By kind, the manifest last applied and the settings that resulted."""
    failure: str = ""
    reported: WorkloadState | None = None
    backoff: Backoff = field(default_factory=lambda: Backoff(longest=30))
    retry: asyncio.TimerHandle | None = None


class Workloads:
    """`run` watches, on every replica. `lead` writes, on one.

    The objects of an invalid Gateway are left alone, so that a mistake does not cost it its address.
    Kubernetes deletes them together with their Gateway.
    """

    def __init__(
        self,
        client: Client,
        installation: Installation,
        selections: Sequence[Selection],
        on_state: Callable[[Ref, WorkloadState], None],
    ) -> None:
        """`selections` find the objects."""
        self.synced = asyncio.Event()
        self._client = client
        self._installation = installation
        self._on_state = on_state
        self._trust_bundle = ""
        self._workloads: dict[Ref, _Workload] = {}
        self._gateways_by_name: dict[tuple[str, str], Ref] = {}
        self._live: dict[Ref, Json] = {}
        self._queue: WorkQueue[Ref] = WorkQueue(_WRITERS)
        self._watches = [
            Watch(client, resource, self._observe, selection)
            for resource in RESOURCES.values()
            for selection in selections
        ]
        # An EndpointSlice has the labels of its Service.
        slices = [Selection(each.namespace, labels=WORKLOAD_LABEL) for each in selections]
        self._nodes = NodeAddresses(client, slices, self._report_node_ports)
        self._with_node_ports: dict[Ref, None] = {}

    def set(self, gateway: Ref, proxy: Proxy | None, parameters: ParametersSpec) -> None:
        """Set what a Gateway needs. A `proxy` of None means that the Gateway is invalid or deleted."""
        key = (gateway.namespace, workload_name(gateway))
        workload = self._workloads.get(gateway)
        if proxy is None:
            self._workloads.pop(gateway, None)
            self._gateways_by_name.pop(key, None)
            self._with_node_ports.pop(gateway, None)
            self._client.problems.clear((self, gateway))
        elif workload and workload.proxy.uid == proxy.uid:
            workload.proxy, workload.parameters = proxy, parameters
        else:
            self._workloads[gateway] = _Workload(proxy, parameters)
            self._gateways_by_name[key] = gateway
        self._changed(gateway)

    def trust(self, bundle: str) -> None:
        """Set the certificate authorities that the Envoys trust. Call this before `lead`."""
        self._trust_bundle = bundle
        for gateway in self._workloads:
            self._queue.add(gateway)

    def account_of(self, gateway: Ref) -> Account | None:
        """The ServiceAccount that was made for a Gateway, even one that is invalid for now."""
        account = self._live.get(Ref("ServiceAccount", gateway.namespace, workload_name(gateway)))
        owner = owning_gateway(account) if account else None
        if account is None or owner is None or owner[0] != gateway.name:
            return None
        if gateway in self._workloads and owner[1] != self._workloads[gateway].proxy.uid:
            return None
        return Account(gateway.namespace, account["metadata"]["name"], account["metadata"]["uid"])

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for watch in self._watches:
                tasks.create_task(watch.run())
            tasks.create_task(self._nodes.run())
            for watch in self._watches:
                await watch.synced.wait()
            await self._nodes.prepare(live for ref, live in self._live.items() if ref.kind == "Service")
            self.synced.set()
            for gateway in list(self._workloads):
                self._report(gateway)

    async def lead(self) -> None:
        await self.synced.wait()
        try:
            async with self._queue.running(self._work_off_queue):
                for gateway in self._workloads:
                    self._queue.add(gateway)
        finally:
            self._client.problems.clear_all(self)

    def _observe(self, ref: Ref, raw: bytes | None) -> None:
        if raw is None:
            self._live.pop(ref, None)
        else:
            live = msgspec.json.decode(raw) | {"apiVersion": API_VERSIONS[ref.kind], "kind": ref.kind}
            writes.forget_managers(live)
            self._live[ref] = live
        if gateway := self._gateways_by_name.get((ref.namespace, ref.name)):
            self._changed(gateway)

    def _changed(self, gateway: Ref) -> None:
        self._report(gateway)
        self._queue.add(gateway)

    def _report(self, gateway: Ref) -> None:
        workload = self._workloads.get(gateway)
        if workload is None or not self.synced.is_set():
            return
        owned = self._owned(workload.proxy)
        refusal = workload.proxy.service_refusal
        failure = workload.failure or refusal[:1].upper() + refusal[1:]
        nodes: tuple[str, ...] | None = ()
        if has_node_ports(owned.get("Service")):
            self._with_node_ports[gateway] = None
            nodes = self._nodes.of(owned["Service"])
        if nodes is None:
            return
        state = workload_state(workload.proxy.addresses, owned, failure, nodes)
        state = with_assignment(state, workload.proxy.address_requests, owned.get("Service"))
        if withheld := withheld_keys(workload.proxy, workload.parameters):
            note = f" Pods lack {', '.join(withheld)}: see the class's tenantPolicy.metadataDomains."
            state = state._replace(message=state.message + note)
        if state != workload.reported:
            workload.reported = state
            self._on_state(gateway, state)

    def _report_node_ports(self) -> None:
        for gateway in list(self._with_node_ports):
            self._report(gateway)

    def _is_own(self, live: Json, proxy: Proxy) -> bool:
        return owning_gateway(live) == (proxy.gateway.name, proxy.uid)

    def _manifests(self, proxy: Proxy, parameters: ParametersSpec) -> dict[str, Json]:
        return manifests(proxy, parameters, self._installation, self._trust_bundle)

    def _owned(self, proxy: Proxy) -> dict[str, Json]:
        namespace, name = proxy.gateway.namespace, workload_name(proxy.gateway)
        found = {kind: self._live.get(Ref(kind, namespace, name)) for kind in RESOURCES}
        return {kind: live for kind, live in found.items() if live and self._is_own(live, proxy)}

    async def _work_off_queue(self) -> None:
        while True:
            gateway = await self._queue.get()
            if workload := self._workloads.get(gateway):
                error = await self._reconcile(workload)
                if self._workloads.get(gateway) is workload:
                    self._record_result(gateway, workload, error)
            self._queue.done(gateway)

    async def _reconcile(self, workload: _Workload) -> KubeError | _NameTakenError | None:
        """Write all that can be written, and return the first failure."""
        proxy, failure = workload.proxy, None
        wanted = self._manifests(proxy, workload.parameters)
        for kind in wanted:
            try:
                await self._apply(workload, proxy, kind, wanted)
            except (KubeError, _NameTakenError) as error:
                failure = failure or error
                if kind in _NEEDED_BY_PODS:
                    break
        try:
            for live in [] if failure else writes.obsolete(self._owned(proxy), wanted):
                namespace, name, uid = (live["metadata"][key] for key in ("namespace", "name", "uid"))
                await self._client.delete(RESOURCES[live["kind"]], namespace, name, uid)
        except KubeError as error:
            return error
        return failure

    async def _apply(self, workload: _Workload, proxy: Proxy, kind: str, wanted: Mapping[str, Json]) -> None:
        resource, manifest = RESOURCES[kind], wanted[kind]
        namespace, name = proxy.gateway.namespace, manifest["metadata"]["name"]
        live = self._owned(proxy).get(kind)
        if live and workload.applied.get(kind) == (manifest, writes.settings_of(live)):
            return
        # The watches show only what has our label.
        live = live or await self._client.get(resource, namespace, name)
        if live and not self._is_own(live, proxy):
            raise _NameTakenError(
                f"{kind} {name} exists and is not this Gateway's. Delete it, or rename either."
            )
        if live and proxy.built_in:
            live = await self._take_over(resource, namespace, name)
        if live and (patch := writes.port_repair(live, manifest)):
            await self._client.patch(resource, namespace, name, patch)
        written = writes.update_of(live, wanted) if live else writes.creation_of(manifest)
        result = await self._client.apply(resource, written)
        workload.applied[kind] = (manifest, writes.settings_of(result))

    async def _take_over(self, resource: ApiResource, namespace: str, name: str) -> Json | None:
        """An earlier chart may have installed the object. The watches keep too little of it to tell."""
        live = await self._client.get(resource, namespace, name)
        patch = live and writes.takeover(live)
        return await self._client.patch(resource, namespace, name, patch) if patch else live

    def _record_result(
        self, gateway: Ref, workload: _Workload, error: KubeError | _NameTakenError | None
    ) -> None:
        """A rejected write goes into the Gateway's status. An API server outage is only logged."""
        code = error.code if isinstance(error, ApiError) else None
        if not isinstance(error, KubeError) or code in _REFUSALS:
            self._client.problems.clear((self, gateway))
            failure = str(error or "")[:_LONGEST_FAILURE]
            if failure and failure != workload.failure and NAMESPACE_TERMINATING not in failure:
                log.warning("Cannot provide the Envoy of %s: %s", gateway, failure)
            workload.failure = failure
            self._report(gateway)
        elif code not in (404, 409):  # Those two are races with a deletion or an edit.
            self._client.problems.report((self, gateway), error)
        if workload.retry:
            workload.retry.cancel()
        if error:
            pause = workload.backoff.pause(error)
            workload.retry = asyncio.get_running_loop().call_later(pause, self._queue.add, gateway)
        else:
            workload.backoff.reset()
