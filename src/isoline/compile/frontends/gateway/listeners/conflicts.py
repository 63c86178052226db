"""Conflicts and overlaps between the listeners of a Gateway and of its ListenerSets."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from isoline.compile.frontends.gateway.listeners.listeners import (
    ROUTE_KINDS,
    TLS_PROTOCOLS,
    Listener,
    ListenerGroup,
)
from isoline.identity import Ref
from isoline.model.gateways import PortKey, Transport
from isoline.model.matching.hostnames import broader
from isoline.model.reports import Finding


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
