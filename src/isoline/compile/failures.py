"""Finds the hosts and Gateways that are affected when a bug makes a compile stage raise.

A missing route leaves its requests to a broader route, and a stale route may lack a protection.
So affected hosts with exact names answer 500. If the failure may affect anything else, the
Gateway's proxies keep the configuration that they have.
"""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from itertools import chain

from isoline.api.gateway.gateway import Gateway
from isoline.api.kinds import BY_KIND
from isoline.compile.compiler import FRONT_ENDS
from isoline.compile.objects import Objects
from isoline.identity import Ref
from isoline.incremental import Failure
from isoline.model import sidecars
from isoline.model.gateways import HostKey, PortKey
from isoline.model.matching.hostnames import ANY_HOST, broader
from isoline.model.tables import Model

_EXACT_HOSTNAME = re.compile(r"[a-z0-9.-]+")


@dataclass
class Impact:
    hosts: set[HostKey] = field(default_factory=set)
    """Hosts that must answer 500."""
    objects: set[Ref] = field(default_factory=set)
    """Objects that have rules on those hosts, or would have."""
    gateways: set[Ref] = field(default_factory=set)
    """Gateways whose configuration must not change."""
    all_gateways: bool = False


def impact_of(failures: Iterable[Failure], objects: Objects, model: Model, default_gateway: Ref) -> Impact:
    finder = _ImpactFinder(objects, model, default_gateway)
    for failure in failures:
        finder.add(failure.key)
        for group in failure.groups:
            if isinstance(group, HostKey):  # The host still has the failed key's old rules.
                finder.add(group)
    return finder.impact


class _ImpactFinder:
    """Reads the source objects, since any stage may be wrong. Its full scans run only after a bug."""

    def __init__(self, objects: Objects, model: Model, default_gateway: Ref) -> None:
        self.impact = Impact()
        self._objects, self._model, self._default_gateway = objects, model, default_gateway
        self._seen: set[Hashable] = set()

    def add(self, key: Hashable) -> None:
        if key in self._seen:
            return
        self._seen.add(key)
        match key:
            case Ref(kind=sidecars.MESH) | (Ref(kind=sidecars.MESH) | PortKey(Ref(kind=sidecars.MESH)), *_):
                pass  # The Service keeps its last routing. To suspend all sidecars would stop every new pod.
            case HostKey(port, hostname):
                self._add_host(port, hostname)
            case Ref(kind=Gateway.kind):
                self.impact.gateways.add(key)
            case Ref():
                self._add_object(key)
            case (Ref(kind=Gateway.kind) as gateway, str(name)):
                self._add_upstream(gateway, name)
            case (Ref(kind=Gateway.kind) as gateway, *_) | (PortKey(gateway), *_):
                self.impact.gateways.add(gateway)
            case _:
                self.impact.all_gateways = True

    def _add_host(self, port: PortKey, hostname: str) -> None:
        model = self._model
        has_stream = any(model.streams.get(HostKey(port, each)) for each in (hostname, *broader(hostname)))
        if has_stream or not _EXACT_HOSTNAME.fullmatch(hostname):
            self.impact.gateways.add(port.gateway)
        elif model.hosts.get(HostKey(port, ANY_HOST)):
            self.impact.hosts.add(key := HostKey(port, hostname))
            host = model.hosts.get(key)
            self.impact.objects.update(rule.origin.ref for rule in (host.rules if host else ()))

    def _add_upstream(self, gateway: Ref, name: str) -> None:
        users = [
            key
            for key, host in self._model.hosts.items()
            if key.port.gateway == gateway
            if any(each.name == name for rule in host.rules for each in rule.upstreams())
        ]
        users += [
            key
            for key, stream in self._model.streams.items()
            if key.port.gateway == gateway
            if any(each.upstream and each.upstream.name == name for each in stream.shares)
        ]
        for key in users:
            self.add(key)
        if not users:
            self.add(gateway)

    def _add_object(self, ref: Ref) -> None:
        resource = self._objects.find(ref) if ref.kind in BY_KIND else None
        front_ends = [each for each in FRONT_ENDS if isinstance(resource, each.kinds)]
        found = [
            each.targets(resource, self._objects, self._default_gateway) for each in front_ends if resource
        ]
        if not found or None in found:
            self.impact.all_gateways = True
        for parent, hostnames in chain.from_iterable(filter(None, found)):
            if parent.kind == Gateway.kind:
                self._add_hosts(ref, parent, hostnames)
            else:
                self.impact.objects.add(ref)
                self.add(parent)

    def _add_hosts(self, ref: Ref, gateway: Ref, hostnames: Iterable[str]) -> None:
        named = list(hostnames)
        if not (named and all(map(_EXACT_HOSTNAME.fullmatch, named))):
            self.add(gateway)
            return
        self.impact.objects.add(ref)
        for key, port in self._model.all_ports.items():
            if key.gateway == gateway and (port.tls or any(each.http for each in port.chains)):
                for hostname in named:
                    self.add(HostKey(key, hostname))
