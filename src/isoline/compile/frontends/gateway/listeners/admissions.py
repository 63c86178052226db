"""The default Gateway's hostnames on which `allowedRoutes` also restricts HTTPProxy and Ingress."""

from collections.abc import Iterable

from isoline.compile.claims import Admission, grouped
from isoline.compile.frontends.gateway.listeners.listeners import Listener
from isoline.compile.frontends.gateway.routes.routes import BuiltRoute
from isoline.identity import Ref
from isoline.model.matching.hostnames import ANY_HOST
from isoline.model.record import shared

Admissions = Iterable[tuple[str, tuple[Admission, ...]]]


def of_listeners(gateway: Ref, _: Ref, listeners: tuple[Listener, ...]) -> Admissions:
    return grouped(
        (each.hostname, Admission(each.origin, each.port, each.namespaces))
        for each in listeners
        if each.port.gateway == gateway and each.hostname != ANY_HOST and not each.outranked
    )


def of_route(gateway: Ref, _: Ref, built: BuiltRoute) -> Admissions:
    """A listener with no hostname restricts the hostnames that its routes name."""
    by_hostname = grouped(
        (hostname, Admission(each.origin, each.port, each.namespaces, by_route=True))
        for build in built.builds
        for each in build.bindings
        if each.port.gateway == gateway
        and each.listener_hostname == ANY_HOST
        and each.namespaces.from_ != "All"
        for hostname, _ in each.hosts
    )
    return ((hostname, shared(admissions)) for hostname, admissions in by_hostname)
