"""The stages that compile Gateway API's objects, in order."""

from functools import partial
from typing import ClassVar

from msgspec.structs import replace

from isoline.api.foreign_policies import FOREIGN_POLICIES
from isoline.api.gateway.backends import BackendTLSPolicy, XBackend, XBackendTrafficPolicy
from isoline.api.gateway.gateway import Gateway, GatewayClass, ListenerSet
from isoline.api.gateway.grpcroute import GRPCRoute
from isoline.api.gateway.httproute import HTTPRoute
from isoline.api.gateway.shared import CommonRouteSpec
from isoline.api.gateway.telemetry import XTelemetryPolicy
from isoline.api.isoline.parameters import GatewayParameters
from isoline.api.isoline.route_policy import RoutePolicy
from isoline.api.schema.resource import Resource
from isoline.compile.front_end import Inputs, Kinds, Reporters, Target
from isoline.compile.frontends.gateway.attached_policies.reports import RoutePolicyReporter
from isoline.compile.frontends.gateway.attached_policies.targets import PolicyTargets
from isoline.compile.frontends.gateway.backends.backends import Backends
from isoline.compile.frontends.gateway.backends.reports import BackendReporter
from isoline.compile.frontends.gateway.foreign_policies import ForeignPolicies
from isoline.compile.frontends.gateway.gateway_services import GatewayServices
from isoline.compile.frontends.gateway.listeners import admissions
from isoline.compile.frontends.gateway.listeners.claims import ListenerClaims
from isoline.compile.frontends.gateway.listeners.closed_listeners import ClosedListeners
from isoline.compile.frontends.gateway.listeners.filters import ListenerFilters
from isoline.compile.frontends.gateway.listeners.gateways import Gateways
from isoline.compile.frontends.gateway.listeners.reports import GatewayReporter
from isoline.compile.frontends.gateway.routes.attachment import PARENT_ROUTE_KINDS, ROUTE_TYPES, Attacher
from isoline.compile.frontends.gateway.routes.reports import RouteReporter
from isoline.compile.frontends.gateway.routes.route_policies import RoutePolicies
from isoline.compile.frontends.gateway.routes.routes import BuiltRoute, Routes
from isoline.compile.frontends.gateway.routes.service_parents import wrong_group_warnings
from isoline.compile.frontends.gateway.telemetry_policies import TelemetryPolicies
from isoline.compile.merge.merge import Merge
from isoline.compile.objects import Objects
from isoline.identity import Ref
from isoline.model.reports import RouteReport


class GatewayFrontEnd:
    kinds: ClassVar[Kinds] = (
        GatewayClass,
        GatewayParameters,
        Gateway,
        ListenerSet,
        *ROUTE_TYPES,
        BackendTLSPolicy,
        XBackendTrafficPolicy,
        XBackend,
        XTelemetryPolicy,
        RoutePolicy,
    )

    def __init__(self, inputs: Inputs) -> None:
        graph, claims = inputs.graph, inputs.claims
        self._inputs = inputs
        gateways = Gateways(inputs)
        self._listeners = ListenerClaims(inputs, gateways)
        listeners = self._listeners.listeners
        self._foreign = ForeignPolicies(inputs)
        self._backends = Backends(inputs, gateways)
        self._route_policies = RoutePolicies(inputs)
        self._targets = PolicyTargets(inputs, listeners, self._route_policies)
        attacher = Attacher(self._listeners, inputs.references)
        self._routes = Routes(
            inputs, attacher, self._backends, self._route_policies, self._foreign, self._targets
        )
        self._filters = ListenerFilters(
            inputs, listeners, self._backends, self._route_policies, self._routes.users
        )
        self._closed = ClosedListeners(inputs, listeners, self._foreign, self._filters)
        self._telemetry = TelemetryPolicies(inputs, gateways, self._backends, self._routes.users)
        self._gateway_services = GatewayServices(inputs, self._telemetry.applied)
        default = inputs.settings.contour.default_gateway
        graph.group(listeners, partial(admissions.of_listeners, default), into=claims.admissions)
        graph.group(self._routes.built, partial(admissions.of_route, default), into=claims.admissions)

        self._proxyless = None
        if inputs.settings.proxyless:
            from isoline.compile.frontends.gateway.proxyless.front_end import ProxylessFrontEnd

            self._proxyless = claims.proxyless = ProxylessFrontEnd(inputs, self._backends.policies)

    def after_merge(self, merge: Merge) -> Reporters:
        objects = self._inputs.objects
        self._gateway_services.add_telemetry(merge.model.all_proxies)
        gateways = GatewayReporter(
            self._inputs, self._listeners, self._routes.by_listener, self._closed, self._filters
        )
        backends = BackendReporter(
            objects, self._backends.policies, self._backends.xbackends, self._routes.users
        )
        policies = RoutePolicyReporter(
            objects, self._route_policies, self._targets, self._listeners.listeners, self._routes.built, merge
        )
        return {
            objects.of(GatewayClass): gateways.of_class,
            objects.of(GatewayParameters): self._gateway_services.report,
            objects.of(Gateway): gateways.of_gateway,
            objects.of(ListenerSet): gateways.of_set,
            self._routes.built: partial(self._report_route, RouteReporter(objects, merge.conflicts)),
            objects.of(RoutePolicy): policies.report,
            objects.of(BackendTLSPolicy): backends.of_tls_policy,
            objects.of(XBackendTrafficPolicy): backends.of_traffic_policy,
            self._backends.xbackends.all: backends.of_xbackend,
            objects.of(XTelemetryPolicy): self._telemetry.report,
            **{objects.of(kind): self._foreign.report for kind in FOREIGN_POLICIES},
        }

    def _report_route(self, reporter: RouteReporter, ref: Ref, built: BuiltRoute) -> RouteReport:
        report, route, settings = reporter.report(ref, built), built.route, self._inputs.settings
        takes_services = settings.mesh or (settings.proxyless and isinstance(route, GRPCRoute))
        if takes_services and isinstance(route, HTTPRoute | GRPCRoute):
            mistakes = wrong_group_warnings(route)
            report = replace(report, findings=report.findings + mistakes) if mistakes else report
        return self._proxyless.amend(ref, report) if self._proxyless else report

    @staticmethod
    def targets(resource: Resource, objects: Objects, default_gateway: Ref) -> list[Target] | None:
        if isinstance(resource, ListenerSet):
            return [Target(resource.spec.parent_ref.target(resource.ref))]
        spec = getattr(resource, "spec", None)
        if not isinstance(spec, CommonRouteSpec) or spec.use_default_gateways not in (None, "None"):
            return None
        hostnames = resource.spec.hostnames if isinstance(resource, HTTPRoute | GRPCRoute) else ()
        targets = []
        for reference in spec.parent_refs:
            parent = reference.target(resource.ref)
            if listener_set := objects.of(ListenerSet).get(parent):
                parent = listener_set.spec.parent_ref.target(listener_set.ref)
            if parent.kind == Gateway.kind or (parent.kind in PARENT_ROUTE_KINDS and objects.find(parent)):
                targets.append(Target(parent, hostnames))
        return targets
