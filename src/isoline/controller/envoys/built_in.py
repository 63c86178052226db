"""The chart's Envoys, for the default Gateway. Their objects are named like a managed Gateway's."""

import asyncio
import logging
from collections.abc import Callable

from isoline.api.isoline.parameters import ParametersSpec, ServicePolicy
from isoline.config.keys import SelfManaged
from isoline.controller.envoys.self_managed import SERVICES, SelfManagedEnvoys
from isoline.identity import Ref
from isoline.kube.client import Client, Json
from isoline.kube.errors import ConflictError
from isoline.model.gateways import Proxy
from isoline.provision.manifests import service_policy
from isoline.provision.metadata import BUILT_IN, workload_name
from isoline.trust.tokens import Account

log = logging.getLogger(__name__)

_RANGES = "loadBalancerSourceRanges"
_NOBODY = {"IPv4": "192.0.2.0/32", "IPv6": "2001:db8::/128"}
"""Addresses that no client has. An empty list would admit all, and another type would give up the address."""


class BuiltInEnvoys(SelfManagedEnvoys):
    """Their load balancer admits only the clients that the default Gateway's own does."""

    def __init__(
        self,
        client: Client,
        namespace: str,
        default_gateway: Ref,
        on_addresses: Callable[[tuple[str, ...]], None],
    ) -> None:
        own = Ref("Gateway", namespace, BUILT_IN)
        settings = SelfManaged(service=f"{namespace}/{workload_name(own)}")
        super().__init__(client, own, settings, lambda _, state: on_addresses(state.addresses))
        self._default_gateway = default_gateway
        self._exposure: ServicePolicy | None = None
        self._exposure_changed = asyncio.Event()
        self.set(own, Proxy(own, "", ()), ParametersSpec())

    def account_of(self, gateway: Ref) -> Account | None:
        return super().account_of(self._gateway) if gateway == self._default_gateway else None

    def follow(self, proxy: Proxy, parameters: ParametersSpec) -> None:
        """A Gateway that is not accepted has no proxy, so the ranges then stay as they are."""
        if proxy.gateway == self._default_gateway:
            exposure = service_policy(proxy, parameters)
            if exposure != self._exposure:
                self._exposure = exposure
                self._exposure_changed.set()

    async def lead(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(super().lead())
            while True:
                self._exposure_changed.clear()
                await self._client.problems.retry((self, _RANGES), self._restrict)
                await self._exposure_changed.wait()

    async def _restrict(self) -> None:
        service = self._service
        if self._exposure is None or not service or service["spec"].get("type") != "LoadBalancer":
            return
        ranges = _source_ranges(self._exposure, service)
        if ranges == service["spec"].get(_RANGES, []):
            return
        metadata = {"namespace": self._gateway.namespace, "name": workload_name(self._gateway)}
        manifest = {"apiVersion": "v1", "kind": "Service", "metadata": metadata}
        try:
            await self._client.apply(
                SERVICES, manifest | {"spec": {_RANGES: ranges} if ranges else {}}, force=False
            )
        except ConflictError:
            log.warning(
                "Service %s has %s of its own, so those of %s do not hold there.",
                self._settings.service,
                _RANGES,
                self._default_gateway,
            )

    def _observe(self, ref: Ref, raw: bytes | None) -> None:
        super()._observe(ref, raw)
        self._exposure_changed.set()


def _source_ranges(exposure: ServicePolicy, service: Json) -> list[str]:
    if exposure.type in (None, "LoadBalancer"):
        return list(exposure.source_ranges or ())
    return [_NOBODY[family] for family in service["spec"].get("ipFamilies", ["IPv4"])]
