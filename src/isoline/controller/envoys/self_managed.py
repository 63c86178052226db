"""Envoys that the controller does not deploy."""

import asyncio
from collections.abc import Callable

import msgspec

from isoline.api.isoline.parameters import ParametersSpec
from isoline.api.kubernetes.core import SERVICE_NAME_LABEL
from isoline.config.keys import SelfManaged
from isoline.controller.envoys.node_addresses import NodeAddresses
from isoline.identity import Ref
from isoline.kube.client import Client, Json, Selection
from isoline.kube.errors import KubeError
from isoline.kube.resource import ApiResource
from isoline.kube.watch import Watch
from isoline.model.gateways import Proxy
from isoline.provision.addresses import with_assignment
from isoline.provision.manifests import trust_data
from isoline.provision.metadata import WORKLOAD_LABEL, selector, workload_name
from isoline.provision.state import WorkloadState, has_node_ports, load_balancer_addresses
from isoline.trust.tokens import Account

_SERVICES = ApiResource("v1", "Service", "services")
_CONFIG_MAPS = ApiResource("v1", "ConfigMap", "configmaps")


class SelfManagedEnvoys:
    """Reports the Gateway's addresses, and maintains the ConfigMap with the xDS trust bundle."""

    def __init__(
        self,
        client: Client,
        gateway: Ref,
        settings: SelfManaged,
        on_state: Callable[[Ref, WorkloadState], None],
    ) -> None:
        self.synced = asyncio.Event()
        self._client = client
        self._gateway = gateway
        self._settings = settings
        self._on_state = on_state
        self._proxy: Proxy | None = None
        self._service: Json | None = None
        self._trust_data: dict[str, str] = {}
        self._trust_changed = asyncio.Event()
        namespace, _, name = settings.service.partition("/")
        self._nodes = NodeAddresses(
            client, [Selection(namespace, f"{SERVICE_NAME_LABEL}={name}")], self._report
        )

    def set(self, gateway: Ref, proxy: Proxy | None, parameters: ParametersSpec) -> None:
        self._proxy = proxy
        self._report()

    def trust(self, bundle: str) -> None:
        self._trust_data = trust_data(bundle)
        self._trust_changed.set()

    def account_of(self, gateway: Ref) -> Account | None:
        name = self._settings.service_account or workload_name(gateway)
        return Account(gateway.namespace, name) if gateway == self._gateway else None

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            if self._settings.service:
                selection = _named(*self._settings.service.split("/"))
                watch = Watch(self._client, _SERVICES, self._observe, selection)
                tasks.create_task(watch.run())
                tasks.create_task(self._nodes.run())
                await watch.synced.wait()
                await self._nodes.prepare([self._service])
            self.synced.set()
            self._report()

    async def lead(self) -> None:
        ours = _named(self._gateway.namespace, workload_name(self._gateway))
        watch = Watch(self._client, _CONFIG_MAPS, lambda *_: self._trust_changed.set(), ours)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(watch.run())
            while True:
                self._trust_changed.clear()
                await self._client.problems.retry(self, self._publish_trust)
                await self._trust_changed.wait()

    async def _publish_trust(self) -> None:
        namespace, name = self._gateway.namespace, workload_name(self._gateway)
        live = await self._client.get(_CONFIG_MAPS, namespace, name)
        if live and WORKLOAD_LABEL not in live["metadata"].get("labels", {}):
            raise KubeError(f"ConfigMap {namespace}/{name} exists and is not isoline's. Delete it")
        if not live or not self._trust_data.items() <= live.get("data", {}).items():
            metadata = {"namespace": namespace, "name": name, "labels": selector(self._gateway)}
            manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
            await self._client.apply(_CONFIG_MAPS, manifest | {"data": self._trust_data})

    def _observe(self, ref: Ref, raw: bytes | None) -> None:
        self._service = msgspec.json.decode(raw) if raw else None
        self._report()

    def _report(self) -> None:
        if self._proxy and self.synced.is_set() and (state := self._state(self._proxy)):
            state = with_assignment(state, self._proxy.address_requests, self._service)
            self._on_state(self._gateway, state)

    def _state(self, proxy: Proxy) -> WorkloadState | None:
        addresses = self._settings.addresses or proxy.addresses
        if name := self._settings.service:
            found = self._addresses_of(self._service) if self._service else ()
            if found is None:
                return None
            if not (addresses := found):
                lack = "has no address yet" if self._service else "does not exist"
                message = f"Service {name}, which selfManaged.service names, {lack}."
                return WorkloadState((), False, "AddressNotAssigned", message)
        return WorkloadState(addresses, True, "Programmed", "The configuration is served to your Envoys.")

    def _addresses_of(self, service: Json) -> tuple[str, ...] | None:
        spec = service["spec"]
        if spec.get("type") == "LoadBalancer":
            return load_balancer_addresses(service)
        if has_node_ports(service) and not spec.get("externalIPs"):
            return self._nodes.of(service)
        found = spec.get("externalIPs") or spec.get("clusterIPs", ())
        return tuple(dict.fromkeys(address for address in found if address != "None"))


def _named(namespace: str, name: str) -> Selection:
    return Selection(namespace, fields=f"metadata.name={name}")
