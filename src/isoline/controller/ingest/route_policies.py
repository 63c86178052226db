"""Where to look so that no route is served without a RoutePolicy that attaches to it.

A policy names its targets, so a route gives no sign that one has yet to arrive. Nor does a policy that
lets go show whether the earlier deletion of what it covered has arrived.
"""

from collections.abc import Iterator, Mapping

from isoline.api.contour.httpproxy import HTTPProxy
from isoline.api.gateway.gateway import Gateway
from isoline.api.gateway.grpcroute import GRPCRoute
from isoline.api.gateway.httproute import HTTPRoute
from isoline.api.gateway.l4routes import TCPRoute, TLSRoute, UDPRoute
from isoline.api.isoline.policy_attachment import LISTENER_OWNERS, TARGET_KINDS
from isoline.api.isoline.route_policy import RoutePolicy, RoutePolicySpec
from isoline.api.kubernetes.ingress import Ingress, IngressClass
from isoline.api.references import attachments, references
from isoline.api.schema.resource import Resource
from isoline.compile.default_gateway.attachment import class_of
from isoline.compile.objects import Objects
from isoline.compile.policies.spec_fields import protections
from isoline.identity import Ref

_ROUTES = (HTTPRoute, GRPCRoute, TLSRoute, TCPRoute, UDPRoute)
COVERED_KINDS = (*(each.kind for each in _ROUTES), HTTPProxy.kind, Ingress.kind, *LISTENER_OWNERS)
_EVERYWHERE = ""


class PolicyLookups:
    def __init__(self, objects: Objects, default_gateway: Ref) -> None:
        self._objects, self._default_gateway = objects, default_gateway

    def namespaces(
        self, record: Resource, former: Resource | None, changes: Mapping[Ref, Resource | None]
    ) -> set[str]:
        """Those whose policies may cover a route that takes new requests. An empty name means all."""
        place = _place(record)
        # A route may also stop naming a policy because an attached one has taken over.
        if place is None or (former and (place, _named(record)) == (_place(former), _named(former))):
            return set()
        if not isinstance(record, _ROUTES):
            gateway = changes.get(self._default_gateway) or self._objects.find(self._default_gateway)
            has_sets = isinstance(gateway, Gateway) and gateway.spec.allowed_listeners is not None
            return {_EVERYWHERE if has_sets else self._default_gateway.namespace}
        if record.spec.use_default_gateways == "All" or self._delegates(record, changes):
            return {_EVERYWHERE}  # Its Gateways, or its children, may be in any namespace.
        found, waiting = {record.ref}, list[Resource]([record])
        while waiting:
            parents = {each.ref for each in attachments(waiting.pop()) if each.ref.kind in TARGET_KINDS}
            known = (changes.get(each) or self._objects.find(each) for each in parents - found)
            waiting += filter(None, known)
            found |= parents
        return {each.namespace for each in found if each.kind in TARGET_KINDS}

    def _delegates(self, route: Resource, changes: Mapping[Ref, Resource | None]) -> bool:
        named = (each for each in _named(route) if each.kind == RoutePolicy.kind)
        policies = (changes.get(each) or self._objects.find(each) for each in named)
        return any(isinstance(each, RoutePolicy) and each.spec.delegation_policy for each in policies)


def uncovered(former: RoutePolicy, record: Resource | None) -> Iterator[tuple[str, str]]:
    """The kind and namespace of what an edit or a deletion leaves with less protection."""
    old, new = former.spec, record.spec if isinstance(record, RoutePolicy) else RoutePolicySpec()
    if not (old.target_refs and protections(old)):
        return
    namespace, is_weaker = former.ref.namespace, protections(old) - protections(new)
    for target in (each for each in old.target_refs if is_weaker or each not in new.target_refs):
        if target.kind in LISTENER_OWNERS:
            yield from ((kind, _EVERYWHERE) for kind in COVERED_KINDS)
        else:
            yield target.kind, namespace
    yield from ((each.kind, each.namespace or namespace) for each in {*new.exceptions} - {*old.exceptions})


def _place(record: Resource) -> object:
    """What decides an object's requests, and the policies that cover them. None for other kinds."""
    match record:
        case HTTPRoute(spec=spec) | GRPCRoute(spec=spec):
            rules = [(rule.name, rule.matches) for rule in spec.rules]
            return spec.parent_refs, spec.use_default_gateways, spec.hostnames, rules
        case TLSRoute() | TCPRoute() | UDPRoute():
            hostnames = record.spec.hostnames if isinstance(record, TLSRoute) else ()
            return record.spec.parent_refs, record.spec.use_default_gateways, hostnames
        case HTTPProxy():
            name = class_of(record.metadata, record.spec.ingress_class_name)
            conditions = [route.conditions for route in record.spec.routes]
            return name, record.spec.virtualhost, record.spec.includes, conditions, not record.spec.tcpproxy
        case Ingress():
            return class_of(record.metadata, record.spec.ingress_class_name), record.spec
        case IngressClass():
            return record.spec.controller, record.is_default
    return None


def _named(route: Resource) -> set[Ref]:
    return {each.ref for each in references(route)}
