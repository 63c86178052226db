"""Gateway API's stages, in order."""

from collections.abc import Callable
from functools import partial

from isoline.api.gateway.backends import BackendTLSPolicy, XBackend, XBackendTrafficPolicy
from isoline.api.gateway.gateway import Gateway, GatewayClass, ListenerSet
from isoline.api.isoline.route_policy import RoutePolicy
from isoline.compile.claims import Claims
from isoline.compile.frontends.gateway.backends.backends import Backends
from isoline.compile.frontends.gateway.backends.external_backends import ExternalBackends
from isoline.compile.frontends.gateway.backends.policies import BackendPolicies
from isoline.compile.frontends.gateway.backends.reports import BackendReporter
from isoline.compile.frontends.gateway.foreign_policies import ForeignPolicies
from isoline.compile.frontends.gateway.listeners import admissions
from isoline.compile.frontends.gateway.listeners.claims import ListenerClaims
from isoline.compile.frontends.gateway.listeners.closed_listeners import ClosedListeners
from isoline.compile.frontends.gateway.listeners.gateways import Gateways
from isoline.compile.frontends.gateway.listeners.listeners import ListenerReader
from isoline.compile.frontends.gateway.listeners.reports import GatewayReporter
from isoline.compile.frontends.gateway.routes.attachment import ROUTE_TYPES, Attacher
from isoline.compile.frontends.gateway.routes.reports import RouteReporter
from isoline.compile.frontends.gateway.routes.route_policies import RoutePolicies
from isoline.compile.frontends.gateway.routes.routes import Routes
from isoline.compile.objects import Objects
from isoline.compile.resolve.certificates import Certificates
from isoline.compile.resolve.reference_grants import References
from isoline.compile.resolve.services import Services
from isoline.compile.resolve.shared import Shared
from isoline.compile.settings import CompileSettings
from isoline.identity import Ref
from isoline.incremental import Graph, Index
from isoline.model.gateways import Conflict
from isoline.model.reports import RouteReport

REPORTED_KINDS = (
    GatewayClass,
    Gateway,
    ListenerSet,
    *ROUTE_TYPES,
    BackendTLSPolicy,
    XBackendTrafficPolicy,
    XBackend,
    RoutePolicy,
)


class GatewayFrontEnd:
    def __init__(
        self,
        graph: Graph,
        objects: Objects,
        services: Services,
        certificates: Certificates,
        settings: CompileSettings,
        claims: Claims,
    ) -> None:
        self._graph, self._objects, self._reports = graph, objects, claims.reports
        references = References(graph, objects, certificates)
        self._gateways = Gateways(graph, objects, references, settings)
        self._groups = ListenerReader(graph, objects, self._gateways, references, settings).groups
        self._listener_claims = ListenerClaims(graph, self._gateways, self._groups, claims)
        self._foreign = ForeignPolicies(graph, objects, references)
        self._closed = ClosedListeners(
            graph, objects, self._listener_claims.listeners, self._foreign, claims.closed_listeners
        )
        self.policies = BackendPolicies(graph, objects, references)
        self._external = ExternalBackends(graph, objects, services, self.policies, references, settings)
        self._backends = Backends(services, self._external, self.policies, self._gateways, references)
        self._references, self._claims = references, claims
        claims.admits = references.admits

    def add_routes(self, shared: Shared) -> None:
        """They come after the ExtensionServices, which their policies can name."""
        graph, objects, references = self._graph, self._objects, self._references
        policies = RoutePolicies(graph, objects, references, shared)
        graph.map(objects.of(RoutePolicy), policies.report, into=self._reports)
        attacher = Attacher(self._gateways, self._groups, self._listener_claims, references)
        self._routes = Routes(
            graph, objects, attacher, references, self._backends, policies, self._foreign, self._claims
        )
        default, into = shared.gateway.ref, self._claims.admissions
        graph.group(self._listener_claims.listeners, partial(admissions.of_listeners, default), into=into)
        graph.group(self._routes.built, partial(admissions.of_route, default), into=into)

    def report(
        self, conflicts: Index[Ref, tuple[Conflict, ...]], amend: Callable[[Ref, RouteReport], RouteReport]
    ) -> None:
        """The stages that come after the merge. `amend` adds a route's parents of other kinds."""
        graph, objects, reports = self._graph, self._objects, self._reports
        gateways = GatewayReporter(
            graph, self._gateways, self._groups, self._listener_claims, self._routes.by_listener, self._closed
        )
        backends = BackendReporter(objects, self.policies, self._routes.users)
        graph.map(objects.of(GatewayClass), gateways.of_class, into=reports)
        graph.map(objects.of(Gateway), gateways.of_gateway, into=reports)
        graph.map(objects.of(ListenerSet), gateways.of_set, into=reports)
        routes = RouteReporter(objects, conflicts)
        graph.map(self._routes.built, lambda ref, built: amend(ref, routes.report(ref, built)), into=reports)
        graph.map(objects.of(BackendTLSPolicy), backends.of_tls_policy, into=reports)
        graph.map(objects.of(XBackendTrafficPolicy), backends.of_traffic_policy, into=reports)
        self._foreign.report(reports)
        graph.map(self._external.all, backends.of_external, into=reports)
