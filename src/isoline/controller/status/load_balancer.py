"""`status.loadBalancer` of HTTPProxies and Ingresses, from which DNS records are made."""

from collections.abc import Callable

from isoline.api.schema.names import ip_version
from isoline.identity import Ref
from isoline.kube.client import Json
from isoline.model.gateways import Proxy


class LoadBalancerStatus:
    """The configured addresses, or else those of the default Gateway or of the built-in Envoys."""

    def __init__(self, default_gateway: Ref, configured: tuple[str, ...]) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._default_gateway, self._configured = default_gateway, configured
        self._of_gateway: tuple[str, ...] = ()
        self._of_built_in: tuple[str, ...] = ()
        self._is_built_in = False
        self._addresses = configured

    def fields(self) -> Json:
        """Empty while there is no address, so that an object keeps the one that it has."""
        entries = [{"ip" if ip_version(each) else "hostname": each} for each in self._addresses]
        return {"loadBalancer": {"ingress": entries}} if entries else {}

    def set_proxy(self, gateway: Ref, proxy: Proxy | None) -> None:
        if gateway == self._default_gateway:
            self._is_built_in = proxy is not None and proxy.built_in
            self._of_gateway = self._of_gateway if proxy and not proxy.built_in else ()
            self._choose()

    def set_gateway_addresses(self, gateway: Ref, addresses: tuple[str, ...]) -> None:
        if gateway == self._default_gateway:
            self._of_gateway = addresses
            self._choose()

    def set_built_in_addresses(self, addresses: tuple[str, ...]) -> None:
        self._of_built_in = addresses
        self._choose()

    def _choose(self) -> None:
        addresses = self._configured or (self._of_built_in if self._is_built_in else self._of_gateway)
        if addresses != self._addresses:
            self._addresses = addresses
            self.on_change()
