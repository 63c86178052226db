"""The Envoys for HTTPProxy and Ingress without a Gateway. They are managed like a Gateway's."""

import logging
from collections.abc import Callable

from msgspec.structs import replace

from isoline.api.isoline.parameters import ParametersSpec, ServicePolicy
from isoline.compile.settings import CompileSettings
from isoline.config.keys import BuiltIn
from isoline.controller.envoys.workloads import Workloads
from isoline.identity import Ref
from isoline.kube.client import Client, Json, Selection
from isoline.model.gateways import Proxy, ProxyPort, Transport
from isoline.provision.built_in import as_built_in, source_ranges, what_makes_private
from isoline.provision.metadata import BUILT_IN, owning_gateway, workload_name
from isoline.provision.pod import BuiltInPods, Installation
from isoline.trust.tokens import Account

log = logging.getLogger(__name__)

_PORTS = frozenset(ProxyPort(n, Transport.TCP, CompileSettings().bound_port(n) or n) for n in (80, 443))


class BuiltInEnvoys(Workloads):
    """They start when an object first needs them. From then on they stay, and so does their address."""

    def __init__(
        self,
        client: Client,
        installation: Installation,
        namespace: str,
        default_gateway: Ref,
        settings: BuiltIn,
        on_addresses: Callable[[tuple[str, ...]], None],
    ) -> None:
        self._own = Ref("Gateway", namespace, BUILT_IN)
        self._name = workload_name(self._own)
        super().__init__(
            client,
            installation._replace(
                built_in=BuiltInPods(default_gateway, settings.workers, settings.resources)
            ),
            [Selection(namespace, fields=f"metadata.name={self._name}")],
            lambda _, state: on_addresses(state.addresses),
        )
        self._default_gateway, self._settings = default_gateway, settings
        self._followed: tuple[Proxy, ParametersSpec] | None = None
        self._closed_for: list[str] = []

    def account_of(self, gateway: Ref) -> Account | None:
        return Account(self._own.namespace, self._name) if gateway == self._default_gateway else None

    def follow(self, proxy: Proxy, parameters: ParametersSpec) -> None:
        """A Gateway that is not accepted has no proxy, so the Service then stays as it is."""
        if proxy.gateway == self._default_gateway:
            self._followed = proxy, parameters
            self._update()

    def _observe(self, ref: Ref, raw: bytes | None) -> None:
        super()._observe(ref, raw)
        self._update()

    def _update(self) -> None:
        account, *running = (
            self._live.get(Ref(kind, self._own.namespace, self._name))
            for kind in ("ServiceAccount", "Service", "Deployment", "DaemonSet")
        )
        served = self._followed[0] if self._followed else None
        parameters = self._settings.parameters
        if not account or not (any(running) or (served and served.built_in and not served.is_idle)):
            self.set(self._own, None, parameters)
            return
        ports = _PORTS.union(served.ports if served and served.built_in else ())
        proxy = Proxy(
            self._own,
            account["metadata"]["uid"],
            tuple(sorted(ports)),
            addresses=tuple(filter(None, [self._settings.address])),
            built_in=True,
            service_refusal="" if served else "the default Gateway is not accepted",
        )
        if self._followed:
            policy = self._restricted(parameters.service_policy or ServicePolicy(), *self._followed)
            parameters = replace(parameters, service_policy=policy)
        self.set(self._own, proxy, parameters)

    def _restricted(self, own: ServicePolicy, gateway: Proxy, parameters: ParametersSpec) -> ServicePolicy:
        """They serve the default Gateway's routes, so they admit only the clients that its Service does."""
        closed_for = what_makes_private(gateway, parameters, own)
        if closed_for and closed_for != self._closed_for:
            log.warning(
                "Service %s serves nobody, since %s may be private (%s). To open it, give that "
                "Gateway and the chart's builtInEnvoy.parameters the same servicePolicy.sourceRanges.",
                self._name,
                gateway.gateway,
                ", ".join(closed_for),
            )
        self._closed_for = closed_for
        ranges = source_ranges(gateway, parameters, own) or own.source_ranges
        return replace(own, source_ranges=ranges)

    def _is_own(self, live: Json, proxy: Proxy) -> bool:
        return owning_gateway(live) is None

    def _manifests(self, proxy: Proxy, parameters: ParametersSpec) -> dict[str, Json]:
        return as_built_in(super()._manifests(proxy, parameters), is_closed=bool(self._closed_for))
