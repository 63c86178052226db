"""Maps a resource that Envoy has NACKed to the Kubernetes objects that it came from."""

from collections.abc import Iterator
from typing import NamedTuple

from isoline.api.gateway.gateway import Gateway, ListenerSet
from isoline.identity import Ref
from isoline.model.gateways import HostKey, PortKey, Transport
from isoline.model.record import Origin
from isoline.model.reports import GatewayReport
from isoline.model.sidecars import MESH
from isoline.pipeline import Pipeline
from isoline.render.listeners.streams import clusters_of
from isoline.render.names import QUIC_SECRET, host_name, listener_name, routed_as, secret_name
from isoline.render.output import Kind
from isoline.xds.progress import RefusalReport

StatusTarget = tuple[Ref, str]
"""An object and a listener's name, which is empty for the object as a whole."""


class NackOwners(NamedTuple):
    at_fault: frozenset[StatusTarget]
    affected: frozenset[Ref] = frozenset()
    """Routes that are not at fault, but depend on the NACKed resource."""


def owners_of(pipeline: Pipeline, gateway: Ref, refusal: RefusalReport) -> NackOwners:
    """Scans the whole model, which is acceptable because NACKs are rare."""
    model, owners = pipeline.model, set(refusal.owners)
    kind, name = refusal.resource or (None, "")
    if kind in (Kind.SECRET, Kind.CHAIN):
        return _owners_of_tls(pipeline, gateway, name.removeprefix(QUIC_SECRET))
    if kind in (Kind.FILTER, Kind.CLUSTER):
        owners |= {
            stream.origin.ref
            for key, stream in model.streams.items()
            if key.port.gateway == gateway and name in (host_name(key), *clusters_of(stream))
        }
    if owners:
        return NackOwners(frozenset((owner, "") for owner in owners))
    if gateway.kind == MESH:
        rules = (rule for _, host in model.service_hosts.items() for rule in host.rules)
        return NackOwners(frozenset({(gateway, "")}), frozenset(rule.origin.ref for rule in rules))
    ports = {key for key, _ in model.ports.items() if key.gateway == gateway and _uses(key, kind, name)}
    routes = {
        rule.origin.ref for key, host in model.hosts.items() if key.port in ports for rule in host.rules
    }
    routes |= {stream.origin.ref for key, stream in model.streams.items() if key.port in ports}
    return NackOwners(frozenset({(gateway, ""), *_listeners_on(pipeline, gateway, ports)}), frozenset(routes))


def _owners_of_tls(pipeline: Pipeline, gateway: Ref, name: str) -> NackOwners:
    """`name` is a secret's or a discovered filter chain's."""
    model = pipeline.model
    chains = {
        key: chain.origin
        for key, chain in model.terminations.items()
        if key.port.gateway == gateway and chain.termination and chain.origin
        if name in map(secret_name, chain.termination.certificates) or name.startswith(f"{host_name(key)}/")
    }
    origins = set(chains.values())
    upstreams = {
        upstream
        for key, upstream in model.upstreams.items()
        if key[0] == gateway and upstream.tls and upstream.tls.client_certificate
        if secret_name(upstream.tls.client_certificate) == name
    }
    routes = {
        rule.origin.ref
        for key, host in model.hosts.items()
        if key.port.gateway == gateway
        for rule in host.rules
        if any(HostKey(key.port, each) in chains for each in host.chains[:1])
        or not upstreams.isdisjoint(rule.upstreams())
    }
    routes |= {
        stream.origin.ref
        for key, stream in model.streams.items()
        if key.port.gateway == gateway
        if key in chains or stream.listener in origins or any(s.upstream in upstreams for s in stream.shares)
    }
    targets = {target for origin in origins for target in _targets_of(pipeline, origin)}
    return NackOwners(frozenset(targets | ({(gateway, "")} if upstreams else set())), frozenset(routes))


def _targets_of(pipeline: Pipeline, origin: Origin) -> Iterator[StatusTarget]:
    yield origin.ref, ""
    parent = pipeline.objects.find(origin.ref)
    if isinstance(parent, Gateway | ListenerSet):
        for position, listener in enumerate(parent.spec.listeners):
            if origin.field[:3] == ("spec", "listeners", position):
                yield origin.ref, listener.name


def _uses(key: PortKey, kind: Kind | None, name: str) -> bool:
    is_of_a_port = kind in (Kind.LISTENER, Kind.FILTER, Kind.TABLE, Kind.SCOPE)
    return is_of_a_port and routed_as(name.partition("/")[0]) == listener_name(key)


def _listeners_on(pipeline: Pipeline, gateway: Ref, ports: set[PortKey]) -> Iterator[StatusTarget]:
    objects = pipeline.objects
    parents: list[tuple[Ref, Gateway | ListenerSet]] = [
        *objects.of(Gateway).items(),
        *objects.of(ListenerSet).items(),
    ]
    for ref, parent in parents:
        report = pipeline.model.reports.get(ref)
        if isinstance(report, GatewayReport) and report.gateway == gateway:
            for listener in parent.spec.listeners:
                transport = Transport.UDP if listener.protocol == "UDP" else Transport.TCP
                if PortKey(gateway, listener.port, transport) in ports:
                    yield from ((ref, ""), (ref, listener.name))
