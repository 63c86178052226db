"""Turns a Gateway's listeners, with their conflicts resolved, into claims on ports and hostnames."""

from collections.abc import Iterator, Mapping

from isoline.api.contour.shared import CONTOUR_HTTPS
from isoline.api.gateway.gateway import GatewayInfrastructure
from isoline.compile.claims import DefaultPorts, ListenerClaim, Socket
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.gateway.listeners.conflicts import resolve_conflicts
from isoline.compile.frontends.gateway.listeners.gateways import Gateways
from isoline.compile.frontends.gateway.listeners.listeners import (
    TLS_PROTOCOLS,
    Listener,
    ListenerReader,
)
from isoline.identity import Ref
from isoline.incremental import Table
from isoline.model.gateways import HostKey, PortKey, Proxy, ProxyPort, Termination

GatewayListeners = Mapping[Ref, tuple[Listener, ...]]
"""All listeners of one Gateway, by the object that declares them."""

_HTTP = ("HTTP", "HTTPS")
_NAMED = (*_HTTP, "TLS")
"""The protocols whose listeners share a port by hostname."""


class ListenerClaims:
    def __init__(self, inputs: Inputs, gateways: Gateways) -> None:
        graph, claims, self.gateways = inputs.graph, inputs.claims, gateways
        self.groups = ListenerReader(inputs, gateways).groups
        groups_by_gateway = graph.group(
            self.groups, lambda _, group: [] if group.rejections else [(group.gateway, group)]
        )
        self.by_gateway: Table[Ref, GatewayListeners] = graph.map(
            groups_by_gateway, lambda _, members: resolve_conflicts(members)
        )
        by_owner = graph.group(self.by_gateway, lambda _, owners: owners.items())
        self.listeners = graph.map(by_owner, lambda _, members: next(iter(members.values())))
        """By the Gateway or ListenerSet that declares them."""
        graph.map(self.by_gateway, self._proxy, into=claims.proxies)
        graph.map(gateways.ours, lambda _, gateway: bool(gateway.rejections) or None, into=claims.suspended)
        graph.map(self.by_gateway, self._default_ports, into=claims.default_ports)
        graph.group(self.by_gateway, self._sockets, into=claims.sockets)
        graph.group(self.listeners, self._listener_claims, into=claims.listener_claims)

    def _proxy(self, ref: Ref, owners: GatewayListeners) -> Proxy | None:
        gateway = self.gateways.ours.get(ref)
        if gateway is None or gateway.rejections:
            return None
        spec = gateway.resource.spec
        infrastructure = spec.infrastructure or GatewayInfrastructure()
        ports = {
            ProxyPort(each.port.number, each.port.transport, each.bound)
            for listeners in owners.values()
            for each in listeners
            if each.accepted and each.bound
        }
        return Proxy(
            gateway=ref,
            uid=gateway.resource.metadata.uid,
            ports=tuple(sorted(ports)),
            addresses=tuple(address.value for address in spec.addresses if address.value),
            labels=tuple(sorted(infrastructure.labels.items())),
            annotations=tuple(sorted(infrastructure.annotations.items())),
            class_parameters=gateway.class_parameters,
            parameters=gateway.parameters,
            class_name=spec.gateway_class_name,
        )

    def _default_ports(self, ref: Ref, owners: GatewayListeners) -> DefaultPorts | None:
        gateway = self.gateways.ours.get(ref)
        accepted = [each for listeners in owners.values() for each in listeners if each.accepted]
        plain, secure = (
            tuple(sorted({each.port.number for each in accepted if each.protocol in protocols}))
            for protocols in (("HTTP",), TLS_PROTOCOLS)
        )
        return DefaultPorts(plain, secure, gateway.client_address, gateway.ipv6) if gateway else None

    def _sockets(self, ref: Ref, owners: GatewayListeners) -> Iterator[tuple[PortKey, Socket]]:
        gateway = self.gateways.ours.get(ref)
        serving = [each for listeners in owners.values() for each in listeners if _takes_routes(each)]
        http_ports = {each.port for each in serving if each.protocol in _HTTP}
        for port, listener in {each.port: each for each in serving}.items():
            if gateway and listener.bound:
                tls = listener.protocol in ("HTTPS", "TLS")
                yield (
                    port,
                    Socket(listener.bound, tls, port in http_ports, gateway.client_address, gateway.ipv6),
                )

    def _listener_claims(
        self, _: Ref, listeners: tuple[Listener, ...]
    ) -> Iterator[tuple[HostKey, ListenerClaim]]:
        """For each hostname the last claim counts, so the listeners that serve go last."""
        for each in sorted(listeners, key=lambda each: each.serving):
            key, http = HostKey(each.port, each.hostname), each.protocol in _HTTP
            if _takes_routes(each):
                yield key, ListenerClaim(each.origin, http, each.termination)
            elif each.protocol in _NAMED:
                termination = None if each.protocol == "HTTP" else Termination((), each.client_validation)
                rank = (not each.accepted, *each.origin.ref)
                yield key, ListenerClaim(each.origin, http, termination, rank=rank, serving=False)


def _takes_routes(listener: Listener) -> bool:
    return listener.serving and listener.protocol != CONTOUR_HTTPS
