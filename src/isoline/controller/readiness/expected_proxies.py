"""The proxies to which Kubernetes sends a Gateway's traffic, whether or not they are connected to us."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import msgspec

from isoline.api.kubernetes.core import Service
from isoline.config.keys import Config
from isoline.identity import Ref
from isoline.kube.client import Json
from isoline.provision.metadata import BUILT_IN, workload_name

_OUR_SERVICES = "isoline-"


class ExpectedProxies:
    """Reads the EndpointSlices of the Envoys' Services. The compiler's records lack the pods' names."""

    def __init__(self, config: Config, namespace: str, default_gateway: Ref) -> None:
        self.on_change: Callable[[Ref], None] = lambda service: None
        self._is_managed = config.only_gateway is None
        self._configured: dict[Ref, list[Ref]] = defaultdict(list)
        if config.only_gateway and config.self_managed.service:
            self._configured[config.only_gateway].append(
                Ref(Service.kind, *config.self_managed.service.split("/"))
            )
        if config.built_in_envoy:
            self._configured[default_gateway].append(_service_of(Ref("Gateway", namespace, BUILT_IN)))
        self._services: dict[Ref, Ref] = {}
        self._slices: dict[Ref, dict[Ref, list[tuple[str, str]]]] = {}

    def observe(self, ref: Ref, service_name: str | None, raw: bytes | None) -> None:
        service = Ref(Service.kind, ref.namespace, service_name or "")
        is_configured = any(service in services for services in self._configured.values())
        if former := self._services.pop(ref, None):
            del self._slices[former][ref]
            if not self._slices[former]:
                del self._slices[former]
            self.on_change(former)
        if raw and (is_configured or service.name.startswith(_OUR_SERVICES)):
            self._services[ref] = service
            self._slices.setdefault(service, {})[ref] = list(_members(msgspec.json.decode(raw)))
            self.on_change(service)

    def members(self, gateway: Ref) -> dict[str, set[str]]:
        """The addresses of each pod, by its name."""
        members: dict[str, set[str]] = {}
        for service in self.services_of(gateway):
            for endpoints in self._slices.get(service, {}).values():
                for name, address in endpoints:
                    members.setdefault(name, set()).add(address)
        return members

    def needs_members(self, gateway: Ref) -> bool:
        """Whether traffic reaches the Envoys only through their Service. Not so for self-managed ones."""
        return self._is_managed and any(each in self._slices for each in self.services_of(gateway))

    def services_of(self, gateway: Ref) -> list[Ref]:
        return [*self._configured.get(gateway, ()), *([_service_of(gateway)] if self._is_managed else ())]


def _service_of(gateway: Ref) -> Ref:
    return Ref(Service.kind, gateway.namespace, workload_name(gateway))


def _members(endpoint_slice: Json) -> Iterator[tuple[str, str]]:
    for endpoint in endpoint_slice.get("endpoints") or ():
        conditions = endpoint.get("conditions") or {}
        # A terminating pod that still serves gets connections until load balancers notice.
        if conditions.get("ready") is not False or conditions.get("serving"):
            for address in endpoint.get("addresses") or ():
                yield (endpoint.get("targetRef") or {}).get("name", address), address
