"""The desired status of each object: the compiler's report, and for a Gateway its workload's state."""

from collections.abc import Callable

from msgspec.structs import replace

from isoline.api.schema.names import ip_version
from isoline.identity import Ref
from isoline.kube.client import Json
from isoline.model.gateways import Proxy
from isoline.model.reports import (
    ClassReport,
    Condition,
    GatewayReport,
    HTTPProxyReport,
    IngressReport,
    Report,
)
from isoline.provision.state import WorkloadState
from isoline.status.document import status_of


class LoadBalancerStatus:
    """The addresses of HTTPProxies and Ingresses, from which DNS records are made.

    They are the configured ones, or else those of the default Gateway or of the built-in Envoys.
    """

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


class DesiredStatus:
    def __init__(self, load_balancer: LoadBalancerStatus) -> None:
        self.on_change: Callable[[Ref], None] = lambda ref: None
        self._reports: dict[Ref, Report] = {}
        self._envoys: dict[Ref, WorkloadState | None] = {}
        self._load_balancer = load_balancer
        self._addressed: set[Ref] = set()
        self._supported_version: Condition | None = None
        load_balancer.on_change = self._addresses_changed

    def set_report(self, ref: Ref, report: Report | None) -> None:
        if isinstance(report, IngressReport | HTTPProxyReport):
            self._addressed.add(ref)
        else:
            self._addressed.discard(ref)
        if report is None:
            self._reports.pop(ref, None)
        else:
            self._reports[ref] = report
        self.on_change(ref)

    def set_proxy(self, gateway: Ref, proxy: Proxy | None) -> None:
        self._load_balancer.set_proxy(gateway, proxy)
        if proxy and not proxy.built_in:
            self._envoys.setdefault(gateway, None)
        else:
            self._envoys.pop(gateway, None)
        self.on_change(gateway)

    def set_state(self, gateway: Ref, state: WorkloadState) -> None:
        self._envoys[gateway] = state
        self._load_balancer.set_gateway_addresses(gateway, state.addresses)
        self.on_change(gateway)

    def set_supported_version(self, condition: Condition) -> None:
        self._supported_version = condition
        for ref, report in self._reports.items():
            if isinstance(report, ClassReport):
                self.on_change(ref)

    def of(self, ref: Ref) -> Json | None:
        report = self._reports.get(ref)
        if report is None:
            return None
        if ref in self._addressed:
            return (status_of(report) or {}) | self._load_balancer.fields()
        if isinstance(report, ClassReport) and self._supported_version:
            return status_of(replace(report, conditions=(*report.conditions, self._supported_version)))
        if not isinstance(report, GatewayReport) or ref not in self._envoys:
            return status_of(report)
        state = self._envoys[ref]
        if state is None:
            return None  # Not known yet. A guess would make Programmed flap at every start.
        conditions = tuple(_with_workload_state(condition, state) for condition in report.conditions)
        conditions += (state.assignment,) if state.assignment else ()
        routabilities = dict(state.routabilities)
        addresses = [
            {
                "type": "IPAddress" if ip_version(address) else "Hostname",
                "value": address,
                "routability": routabilities.get(address, ""),
            }
            for address in state.addresses
        ]
        return (status_of(replace(report, conditions=conditions)) or {}) | {"addresses": addresses}

    def _addresses_changed(self) -> None:
        for ref in self._addressed:
            self.on_change(ref)


def _with_workload_state(condition: Condition, state: WorkloadState) -> Condition:
    """The workload's state decides Programmed, unless the compiler has already set that to False."""
    if condition.type == "Programmed" and condition.status:
        return Condition(condition.type, state.programmed, state.reason, state.message)
    return condition
