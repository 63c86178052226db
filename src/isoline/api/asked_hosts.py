"""The hostnames that a route of any API asks for, whether or not it gets them."""

from collections.abc import Callable, Iterator

from isoline.api.contour.httpproxy import HTTPProxy
from isoline.api.gateway.grpcroute import GRPCRoute
from isoline.api.gateway.httproute import HTTPRoute
from isoline.api.gateway.l4routes import TLSRoute
from isoline.api.kubernetes.ingress import Ingress
from isoline.api.schema.resource import Resource
from isoline.identity import Ref

_ANY = "*"


def asked_hostnames(resource: Resource | None) -> Iterator[str]:
    match resource:
        case HTTPRoute() | GRPCRoute() | TLSRoute():
            yield from resource.spec.hostnames or [_ANY]
        case HTTPProxy() if resource.spec.virtualhost:
            yield resource.spec.virtualhost.fqdn
        case Ingress():
            yield from (rule.host or _ANY for rule in resource.spec.rules)


def hostnames_with_parents(ref: Ref, find: Callable[[Ref], Resource | None]) -> Iterator[str]:
    """A delegated child route without hostnames has those of its parent routes."""
    route = find(ref)
    if isinstance(route, HTTPRoute | GRPCRoute) and not route.spec.hostnames:
        named = (each for each in route.spec.parent_refs if each.kind == ref.kind)
        parents = (find(Ref(ref.kind, each.namespace or ref.namespace, each.name)) for each in named)
        if inherited := [name for parent in parents for name in asked_hostnames(parent)]:
            return iter(inherited)
    return asked_hostnames(route)
