"""Where to look for objects that affect a change although the changed object does not name them.

A BackendTLSPolicy names its Service, a ReferenceGrant names its users, and a selector reads a Namespace's
labels. So a changed route gives no sign that one of these has yet to arrive.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from isoline.api.contour.delegation import TLSCertificateDelegation
from isoline.api.gateway.backends import BackendTLSPolicy, XBackend
from isoline.api.gateway.gateway import Gateway, GatewayClass, ListenerSet
from isoline.api.gateway.grpcroute import GRPCRoute
from isoline.api.gateway.httproute import HTTPRoute
from isoline.api.gateway.l4routes import TCPRoute, TLSRoute
from isoline.api.gateway.referencegrant import ReferenceGrant
from isoline.api.isoline.route_policy import RoutePolicy
from isoline.api.kubernetes.certificates import ClusterTrustBundle
from isoline.api.kubernetes.core import Namespace, Secret, Service
from isoline.api.references import attachments, dependencies, references
from isoline.api.schema.resource import Resource
from isoline.compile.objects import Objects
from isoline.compile.resolve.certificate_delegations import Delegations
from isoline.compile.resolve.reference_grants import Grants
from isoline.controller.ingest.route_policies import PolicyLookups, uncovered
from isoline.identity import GATEWAY_CONTROLLER, Ref
from isoline.incremental import Graph

ROUTES_WITH_TLS = (HTTPRoute.kind, GRPCRoute.kind, TLSRoute.kind, TCPRoute.kind)
"""The kinds whose backends a BackendTLSPolicy governs."""
_BACKENDS = (Service.kind, XBackend.kind)


class Scope(NamedTuple):
    """A selection of objects of one kind. An empty namespace or name matches all."""

    kind: str
    namespace: str = ""
    name: str = ""

    def holds(self, ref: Ref) -> bool:
        return ref.kind == self.kind and self.namespace in ("", ref.namespace) and self.name in ("", ref.name)


class Attachments:
    def __init__(self, graph: Graph, objects: Objects, default_gateway: Ref) -> None:
        self._objects, self._policies = objects, PolicyLookups(objects, default_gateway)
        self._grants, self._delegations = Grants(graph, objects), Delegations(graph, objects)

    def scopes(self, changes: Mapping[Ref, Resource | None], named: Collection[Ref]) -> Iterator[Scope]:
        """What to list before compiling `changes`. `named` has the objects that waiting changes refer to."""
        for ref, record in changes.items():
            former = self._objects.find(ref)
            if isinstance(former, BackendTLSPolicy) and _attached_to(former).keys() - _attached_to(record):
                yield from self._of_users(ref.namespace)
            if isinstance(former, RoutePolicy):
                yield from (Scope(*each) for each in uncovered(former, record))
            if record is not None and record != former and not self._is_foreign_route(record, changes):
                yield from self._of_references(ref, record, former)
                yield from self._of_parents(ref, record, former)
                yield from self._of_bundles(record)
                if _has_global_limit(record):  # Its service may be in any namespace.
                    yield Scope(ReferenceGrant.kind)
                for namespace in self._policies.namespaces(record, former, changes):
                    yield Scope(RoutePolicy.kind, namespace)
                if self._opens_backends(ref, record, former, ref in named):
                    is_local = isinstance(record, Service | XBackend | ReferenceGrant)
                    yield Scope(BackendTLSPolicy.kind, ref.namespace if is_local else "")
                    if not is_local:  # Routes of any namespace may attach now.
                        yield Scope(RoutePolicy.kind)

    def _is_foreign_route(self, record: Resource, changes: Collection[Ref]) -> bool:
        """It serves only after a change to a Gateway or a class, and that change has its own lookups."""
        parents = _attached_to(record).values() if record.kind in ROUTES_WITH_TLS else ()
        return bool(parents) and all(each not in changes and self._is_foreign(each) for each in parents)

    def _is_foreign(self, parent: Ref) -> bool:
        if parent.kind != Gateway.kind:
            return False
        if not isinstance(gateway := self._objects.find(parent), Gateway):
            return True
        found = self._objects.find(Ref(GatewayClass.kind, "", gateway.spec.gateway_class_name))
        return isinstance(found, GatewayClass) and found.spec.controller_name != GATEWAY_CONTROLLER

    def _of_users(self, namespace: str) -> Iterator[Scope]:
        """A backend must keep its policy until the earlier removal of its routes has arrived."""
        grants = (
            each for ref, each in self._objects.of(ReferenceGrant).items() if ref.namespace == namespace
        )
        yield from (Scope(kind, namespace) for kind in ROUTES_WITH_TLS)
        for source in (each for grant in grants for each in grant.spec.from_):
            if source.kind in ROUTES_WITH_TLS:
                yield Scope(source.kind, source.namespace)

    def _of_references(self, ref: Ref, record: Resource, former: Resource | None) -> Iterator[Scope]:
        if not record.namespaced or not (new := dependencies(record)):
            return
        if former and _attached_to(former) == _attached_to(record):
            new -= dependencies(former)
        is_of_gateway_api = record.group.startswith("gateway.")
        needs_grant = is_of_gateway_api or isinstance(record, RoutePolicy)
        for target in (each.ref for each in new):
            if is_of_gateway_api and target.kind in _BACKENDS:
                yield Scope(BackendTLSPolicy.kind, target.namespace)
            if target.kind == Secret.kind and not is_of_gateway_api:
                if not self._delegations.permit(ref, target):
                    yield Scope(TLSCertificateDelegation.kind, target.namespace)
            elif needs_grant and not self._grants.permit(ref, target):
                yield Scope(ReferenceGrant.kind, target.namespace)

    def _of_bundles(self, record: Resource) -> Iterator[Scope]:
        for each in references(record) if isinstance(record, Gateway | BackendTLSPolicy | XBackend) else ():
            if each.ref.kind == ClusterTrustBundle.kind and self._objects.find(each.ref) is None:
                yield Scope(ClusterTrustBundle.kind)

    def _of_parents(self, ref: Ref, record: Resource, former: Resource | None) -> Iterator[Scope]:
        before = _attached_to(former)
        for written, parent in _attached_to(record).items():
            is_new = written not in before and parent.kind in (Gateway.kind, ListenerSet.kind)
            if is_new and _has_selector(self._objects.find(parent)):
                yield Scope(Namespace.kind, name=ref.namespace)

    def _opens_backends(self, ref: Ref, record: Resource, former: Resource | None, is_named: bool) -> bool:
        """Whether this change may let existing routes reach a new backend."""
        match record:
            case Service():
                old = former.spec.ports if isinstance(former, Service) else ()
                is_used = is_named or self._objects.of(Service).is_read(ref)
                return is_used and any(port not in old for port in record.spec.ports)
            case XBackend() | ReferenceGrant():
                return record.spec != getattr(former, "spec", None)
            case GatewayClass():
                return record.spec.controller_name == GATEWAY_CONTROLLER and (
                    not isinstance(former, GatewayClass) or former.spec.controller_name != GATEWAY_CONTROLLER
                )
            case Gateway() if isinstance(former, Gateway) and (
                record.spec.gateway_class_name != former.spec.gateway_class_name
            ):
                return True
            case Gateway() | ListenerSet():
                old_listeners = former.spec.listeners if isinstance(former, Gateway | ListenerSet) else None
                return record.spec.listeners != old_listeners
            case Namespace():
                is_relabelled = not former or record.metadata.labels != former.metadata.labels
                return is_relabelled and self._objects.of(Namespace).is_read(ref)
        return False


def _attached_to(record: Resource | None) -> dict[object, Ref]:
    """An object's parents or targets, keyed by the reference as written, with its section or port."""
    return {each.holder: each.ref for each in attachments(record)} if record else {}


def _has_global_limit(record: Resource) -> bool:
    limits = record.spec.rate_limit_policy if isinstance(record, RoutePolicy) else None
    return bool(limits and limits.global_)


def _has_selector(parent: Resource | None) -> bool:
    if not isinstance(parent, Gateway | ListenerSet):
        return False
    allowed = parent.spec.allowed_listeners if isinstance(parent, Gateway) else None
    return (allowed is not None and allowed.namespaces.from_ == "Selector") or any(
        each.allowed_routes.namespaces.from_ == "Selector" for each in parent.spec.listeners
    )
