"""The default Gateway's hostnames on which `allowedRoutes` also restricts HTTPProxy and Ingress."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from isoline.compile.claims import Admission
from isoline.compile.frontends.gateway.listeners.listeners import Listener
from isoline.compile.frontends.gateway.routes.routes import BuiltRoute
from isoline.identity import Ref
from isoline.model.matching.hostnames import ANY_HOST

Admissions = Iterable[tuple[str, tuple[Admission, ...]]]


def of_listeners(gateway: Ref, _: Ref, listeners: tuple[Listener, ...]) -> Admissions:
    return _by_hostname(
        (each.hostname, Admission(each.origin, each.port, each.namespaces))
        for each in listeners
        if each.port.gateway == gateway and each.hostname != ANY_HOST and not each.outranked
    )


def of_route(gateway: Ref, _: Ref, built: BuiltRoute) -> Admissions:
    """A listener with no hostname restricts the hostnames that its routes name."""
    return _by_hostname(
        (hostname, Admission(each.origin, each.port, each.namespaces, by_route=True))
        for build in built.builds
        for each in build.bindings
        if each.port.gateway == gateway
        and each.listener_hostname == ANY_HOST
        and each.namespaces.from_ != "All"
        for hostname, _ in each.hosts
    )


def _by_hostname(pairs: Iterator[tuple[str, Admission]]) -> Admissions:
    grouped = defaultdict(list)
    for hostname, admission in pairs:
        grouped[hostname].append(admission)
    return ((hostname, tuple(admissions)) for hostname, admissions in grouped.items())
