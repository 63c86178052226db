"""Resolves the conflicts between the listeners of a Gateway and its ListenerSets, and makes their claims."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from isoline.api.contour.shared import CONTOUR_HTTPS
from isoline.api.gateway.gateway import GatewayInfrastructure
from isoline.compile.claims import DefaultPorts, ListenerClaim, Socket
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.gateway.listeners.gateways import Gateways
from isoline.compile.frontends.gateway.listeners.listeners import (
    ROUTE_KINDS,
    TLS_PROTOCOLS,
    Listener,
    ListenerGroup,
    ListenerReader,
)
from isoline.identity import Ref
from isoline.incremental import Table
from isoline.model.gateways import AddressRequest, HostKey, PortKey, Proxy, ProxyPort, Termination, Transport
from isoline.model.matching.hostnames import broader
from isoline.model.reports import Finding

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
        if gateway is None:
            return None
        spec = gateway.resource.spec
        infrastructure = spec.infrastructure or GatewayInfrastructure()
        accepted = [each for listeners in owners.values() for each in listeners if each.accepted]
        ports = {
            ProxyPort(each.port.number, each.port.transport, each.bound) for each in accepted if each.bound
        }
        quic = _quic_ports(accepted) if gateway.http3 is True else set()
        requests = tuple(AddressRequest(each.value or "", each.routability) for each in spec.addresses)
        return Proxy(
            gateway=ref,
            uid=gateway.resource.metadata.uid,
            ports=tuple(sorted(ports | quic)),
            addresses=tuple(each.value for each in requests if each.value and each.is_unrestricted),
            address_requests=requests,
            labels=tuple(sorted(infrastructure.labels.items())),
            annotations=tuple(sorted(infrastructure.annotations.items())),
            class_parameters=gateway.class_parameters,
            parameters=gateway.parameters,
            class_name=spec.gateway_class_name,
            service_refusal=gateway.service_refusal.message if gateway.service_refusal else "",
            has_unreadable_parameters=gateway.client_address.is_guess,
            http3=tuple(sorted(each.number for each in quic)),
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
                yield key, ListenerClaim(each.origin, http, each.termination, fallback=each.allows_fallback)
            elif each.protocol in _NAMED:
                termination = None if each.protocol == "HTTP" else Termination((), each.client_validation)
                rank = (not each.accepted, *each.origin.ref)
                yield key, ListenerClaim(each.origin, http, termination, rank=rank, serving=False)


def _quic_ports(listeners: list[Listener]) -> set[ProxyPort]:
    """A UDP listener keeps its port."""
    taken = {each.bound for each in listeners if each.port.transport is Transport.UDP}
    return {
        ProxyPort(each.port.number, Transport.UDP, each.bound)
        for each in listeners
        if each.protocol in ("HTTPS", CONTOUR_HTTPS) and each.bound and each.bound not in taken
    }


def _takes_routes(listener: Listener) -> bool:
    return listener.serving and listener.protocol != CONTOUR_HTTPS


def resolve_conflicts(groups: Mapping[Ref, ListenerGroup]) -> dict[Ref, tuple[Listener, ...]]:
    """The Gateway wins a conflict, then the oldest ListenerSet. Within one object, both listeners lose."""
    taken = _Taken()
    resolved: dict[Ref, tuple[Listener, ...]] = {}
    for owner, group in sorted(groups.items(), key=lambda item: item[1].seniority):
        listeners = []
        losses = [(listener, taken.conflict_of(listener)) for listener in group.listeners]
        for listener, loss in losses:
            others = (other for other, lost in losses if other is not listener and not lost)
            conflict = loss or _first_conflict(listener, others)
            if conflict:
                listeners.append(replace(listener, conflict=conflict, outranked=bool(loss)))
            else:
                listeners.append(taken.take(listener))
        taken.reserve_hostnames(each for each in listeners if not (each.accepted or each.outranked))
        resolved[owner] = tuple(listeners)
    overlaps = _overlaps(listener for listeners in resolved.values() for listener in listeners)
    return {
        owner: tuple(
            replace(each, overlap=overlaps[id(each)]) if id(each) in overlaps else each for each in listeners
        )
        for owner, listeners in resolved.items()
    }


class _Taken:
    def __init__(self) -> None:
        self._by_port: dict[PortKey, dict[str, Listener]] = defaultdict(dict)
        self._by_socket: dict[tuple[int | None, Transport], int] = {}
        self._reserved: dict[tuple[PortKey, str], list[Listener]] = defaultdict(list)

    def conflict_of(self, listener: Listener) -> Finding | None:
        by_hostname = self._by_port[listener.port]
        others = (next(iter(by_hostname.values()), None), by_hostname.get(listener.hostname))
        reserving = self._reserved.get((listener.port, listener.hostname), ())
        alike = (each for each in reserving if _can_share_port(each, listener))
        return _first_conflict(listener, (*filter(None, others), *alike))

    def reserve_hostnames(self, listeners: Iterable[Listener]) -> None:
        """An invalid listener keeps its hostname, so that a newer ListenerSet does not get its requests."""
        for each in listeners:
            self._reserved[each.port, each.hostname].append(each)

    def take(self, listener: Listener) -> Listener:
        if listener.rejections:
            return listener
        number = listener.port.number
        taken_by = self._by_socket.setdefault((listener.bound, listener.port.transport), number)
        if taken_by != number:
            message = f"Envoy serves port {taken_by} on {listener.bound}, which port {number} would need too"
            return replace(
                listener, rejections=(Finding(listener.origin.at("port"), "PortUnavailable", message),)
            )
        self._by_port[listener.port][listener.hostname] = listener
        return listener


def _first_conflict(listener: Listener, others: Iterable[Listener]) -> Finding | None:
    if not listener.port.number:
        return None  # The port could not be read, and that error is reported instead.
    for other in others:
        if other.port != listener.port or not ROUTE_KINDS.keys() >= {other.protocol, listener.protocol}:
            continue
        if not _can_share_port(other, listener):
            message = f"{_name(other, listener)} uses port {other.port.number} for {other.protocol}"
            return Finding(listener.origin.at("protocol"), "ProtocolConflict", message)
        if other.hostname == listener.hostname:
            message = f"{_name(other, listener)} has the same port and hostname"
            return Finding(listener.origin.at("hostname"), "HostnameConflict", message)
    return None


def _can_share_port(one: Listener, other: Listener) -> bool:
    protocols = {one.protocol, other.protocol}
    return len(protocols) == 1 or protocols <= TLS_PROTOCOLS


def _overlaps(listeners: Iterable[Listener]) -> dict[int, Finding]:
    """By `id` of listener. A client may reuse one connection for two names that overlap, and get 421."""
    secure = {
        (each.port, each.hostname): each for each in listeners if each.protocol == "HTTPS" and each.accepted
    }
    overlaps: dict[int, Finding] = {}
    for (port, hostname), listener in secure.items():
        for wider in filter(None, (secure.get((port, wildcard)) for wildcard in broader(hostname))):
            for one, other in (listener, wider), (wider, listener):
                message = f"overlaps the hostname of {_name(other, one)}"
                overlaps.setdefault(
                    id(one), Finding(one.origin.at("hostname"), "OverlappingHostnames", message)
                )
    return overlaps


def _name(listener: Listener, reader: Listener) -> str:
    if listener.origin.ref == reader.origin.ref:
        return f"listener {listener.name}"
    # A ListenerSet's owner may not be entitled to know of its siblings.
    return (
        "a listener of the Gateway"
        if listener.origin.ref.kind == "Gateway"
        else "a listener of another ListenerSet"
    )
