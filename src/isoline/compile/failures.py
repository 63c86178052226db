"""What may be wrong in the model while a stage has no result because of a bug.

A route that is missing leaves its requests to a broader one, and one that is out of date may lack a
protection. So the exact hosts that a failure may touch answer 500. If it may touch more than such hosts, the
Gateway's proxies keep the configuration that they have.
"""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from isoline.api.contour.httpproxy import HTTPProxy
from isoline.api.gateway.gateway import Gateway, ListenerSet
from isoline.api.gateway.grpcroute import GRPCRoute
from isoline.api.gateway.httproute import HTTPRoute
from isoline.api.gateway.shared import CommonRouteSpec, ParentGatewayReference
from isoline.api.kinds import BY_KIND
from isoline.api.kubernetes.ingress import Ingress
from isoline.compile.objects import Objects
from isoline.identity import Ref
from isoline.incremental import Failure
from isoline.model.gateways import HostKey, PortKey
from isoline.model.matching.hostnames import ANY_HOST, broader
from isoline.model.tables import Model

_EXACT_HOSTNAME = re.compile(r"[a-z0-9.-]+")


@dataclass
class Impact:
    hosts: set[HostKey] = field(default_factory=set)
    """These must answer 500."""
    objects: set[Ref] = field(default_factory=set)
    """Those that have rules there, or would have."""
    gateways: set[Ref] = field(default_factory=set)
    """These must stay as they are."""
    all_gateways: bool = False


def impact_of(failures: Iterable[Failure], objects: Objects, model: Model, default_gateway: Ref) -> Impact:
    tracer = _Tracer(objects, model, default_gateway)
    for failure in failures:
        tracer.add(failure.key)
        for group in failure.groups:
            if isinstance(group, HostKey):  # Its earlier rules are still there.
                tracer.add(group)
    return tracer.impact


class _Tracer:
    """Trusts no stage: it reads the objects as they were written. Only a bug is worth its scans."""

    def __init__(self, objects: Objects, model: Model, default_gateway: Ref) -> None:
        self.impact = Impact()
        self._objects, self._model, self._default_gateway = objects, model, default_gateway
        self._seen: set[Hashable] = set()

    def add(self, key: Hashable) -> None:
        if key in self._seen:
            return
        self._seen.add(key)
        match key:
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
        spec = getattr(resource, "spec", None)
        if isinstance(resource, HTTPProxy):
            if resource.spec.virtualhost:  # Otherwise the roots that include it have failed too.
                fqdn = ANY_HOST if resource.spec.tcpproxy else resource.spec.virtualhost.fqdn
                self._add_hosts(ref, self._default_gateway, [fqdn])
        elif isinstance(resource, Ingress):
            named = [rule.host for rule in resource.spec.rules]
            self._add_hosts(ref, self._default_gateway, [] if resource.spec.default_backend else named)
        elif isinstance(resource, ListenerSet):
            self.add(_target(ref, resource.spec.parent_ref))
        elif isinstance(spec, CommonRouteSpec) and spec.use_default_gateways in (None, "None"):
            hostnames = resource.spec.hostnames if isinstance(resource, HTTPRoute | GRPCRoute) else ()
            for parent in spec.parent_refs:
                self._add_route(ref, _target(ref, parent), hostnames)
        else:
            self.impact.all_gateways = True

    def _add_route(self, ref: Ref, parent: Ref, hostnames: Iterable[str]) -> None:
        if parent.kind == ListenerSet.kind and (found := self._objects.of(ListenerSet).get(parent)):
            parent = _target(parent, found.spec.parent_ref)
        if parent.kind == Gateway.kind:
            self._add_hosts(ref, parent, hostnames)
        elif parent.kind in (HTTPRoute.kind, GRPCRoute.kind) and self._objects.find(parent):
            self.impact.objects.add(ref)
            self.add(parent)

    def _add_hosts(self, ref: Ref, gateway: Ref, hostnames: Iterable[str]) -> None:
        named = list(hostnames)
        if not (named and all(map(_EXACT_HOSTNAME.fullmatch, named))):
            self.add(gateway)
            return
        self.impact.objects.add(ref)
        for key, port in self._model.ports.items():
            if key.gateway == gateway and (port.tls or any(chain.http for chain in port.chains)):
                for hostname in named:
                    self.add(HostKey(key, hostname))


def _target(source: Ref, reference: ParentGatewayReference) -> Ref:
    return Ref(reference.kind, reference.namespace or source.namespace, reference.name)
