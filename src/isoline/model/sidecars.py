"""Sidecars in the model. They take a Gateway's place in its keys, and each Service is a host.

Producer routes are kept once, for all sidecars. A namespace's own key holds only its consumer routes.
"""

from collections.abc import Iterator

from isoline.identity import Ref
from isoline.incremental import Table
from isoline.model.gateways import Host, HostKey, PortKey

MESH = "Mesh"
ALL_SIDECARS = Ref(MESH, "", "sidecars")


def sidecars_in(namespace: str) -> Ref:
    return ALL_SIDECARS._replace(namespace=namespace)


def sidecars_for(service: Ref, route_namespace: str) -> Ref:
    """Those that follow a route which has this parent."""
    return ALL_SIDECARS if service.namespace == route_namespace else sidecars_in(route_namespace)


def service_hostname(service: Ref) -> str:
    return f"{service.name}.{service.namespace}.svc"


def named_service(hostname: str, client_namespace: str = "") -> Ref | None:
    """The Service that cluster DNS would find, under any cluster domain."""
    match hostname.split("."):
        case [name] if client_namespace:
            return Ref("Service", client_namespace, name)
        case [name, namespace] | [name, namespace, "svc", *_]:
            return Ref("Service", namespace, name)
    return None


def ancestor_of(port: PortKey, hostname: str) -> Ref:
    """The object under which status lists a host: its Gateway, or its Service."""
    return (port.gateway.kind == MESH and named_service(hostname)) or port.gateway


def hosts_reached(hosts: Table[HostKey, Host], key: HostKey) -> Iterator[Host]:
    """The consumer routes, then the producer routes. What falls through them all goes to the Service."""
    for sidecars in dict.fromkeys((key.port.gateway, ALL_SIDECARS)):
        if host := hosts.get(HostKey(key.port._replace(gateway=sidecars), key.hostname)):
            yield host
            if not host.falls_through:
                return
