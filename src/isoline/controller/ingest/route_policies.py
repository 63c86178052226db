"""Where to look so that no route is served without a RoutePolicy that attaches to it.

A policy names its targets, so a route gives no sign that one has yet to arrive. Nor does a policy that
lets go show whether the earlier deletion of what it covered has arrived.
"""

from collections.abc import Iterator, Mapping

from isoline.api.contour.httpproxy import HTTPProxy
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
        """Those whose policies may cover a route that is new or has moved. An empty name means all."""
        place = _place(record)
        if place is None or (former and place == _place(former)):
            return set()
        if not isinstance(record, _ROUTES):
            return {self._default_gateway.namespace}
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
        policies = (changes.get(each) or self._objects.find(each) for each in _named_policies(route))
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
    """All that decides which policies cover an object's requests. None for a kind that has no requests."""
    match record:
        case HTTPRoute(spec=spec) | GRPCRoute(spec=spec):
            names = {rule.name for rule in spec.rules}
            # A route may stop naming a policy because an attached one has taken over.
            return spec.parent_refs, spec.use_default_gateways, spec.hostnames, names, _named_policies(record)
        case TLSRoute() | TCPRoute() | UDPRoute():
            hostnames = record.spec.hostnames if isinstance(record, TLSRoute) else ()
            return record.spec.parent_refs, record.spec.use_default_gateways, hostnames
        case HTTPProxy():
            name = class_of(record.metadata, record.spec.ingress_class_name)
            return name, record.spec.virtualhost, record.spec.includes, record.spec.tcpproxy is None
        case Ingress():
            name = class_of(record.metadata, record.spec.ingress_class_name)
            hosts = {rule.host for rule in record.spec.rules}
            return name, hosts, record.spec.tls, record.spec.default_backend is None
        case IngressClass():
            return record.spec.controller, record.is_default
    return None


def _named_policies(route: Resource) -> set[Ref]:
    return {each.ref for each in references(route) if each.ref.kind == RoutePolicy.kind}
