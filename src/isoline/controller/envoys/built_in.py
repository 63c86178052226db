"""The Envoys that the chart runs. They serve the default Gateway or, without it, the built-in listeners."""

from collections.abc import Callable

from isoline.api.isoline.parameters import ParametersSpec
from isoline.config.keys import SelfManaged
from isoline.controller.envoys.self_managed import SelfManagedEnvoys
from isoline.identity import Ref
from isoline.kube.client import Client
from isoline.model.gateways import Proxy
from isoline.provision.metadata import BUILT_IN, workload_name
from isoline.trust.tokens import Account


class BuiltInEnvoys(SelfManagedEnvoys):
    """Their Service, ServiceAccount and ConfigMap are named as if for a Gateway in our own namespace."""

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
        self.set(own, Proxy(own, "", ()), ParametersSpec())

    def account_of(self, gateway: Ref) -> Account | None:
        return super().account_of(self._gateway) if gateway == self._default_gateway else None
