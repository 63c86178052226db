"""Wires the front ends to the merge. The order here is the order in which stages settle."""

import dataclasses

from isoline.api.contour.extension import ExtensionService
from isoline.api.contour.httpproxy import HTTPProxy
from isoline.api.isoline.parameters import GatewayParameters
from isoline.api.kinds import KINDS
from isoline.api.kubernetes.core import EndpointSlice
from isoline.api.kubernetes.ingress import Ingress
from isoline.api.schema.resource import Resource
from isoline.compile.claims import Claims
from isoline.compile.findings import syntax_findings
from isoline.compile.frontends.gateway.front_end import REPORTED_KINDS, GatewayFrontEnd
from isoline.compile.frontends.gateway.gateway_services import GatewayServices
from isoline.compile.frontends.httpproxy.front_end import HTTPProxyFrontEnd
from isoline.compile.frontends.ingress.front_end import IngressFrontEnd
from isoline.compile.merge.merge import Merge
from isoline.compile.objects import Objects
from isoline.compile.resolve.certificates import Certificates
from isoline.compile.resolve.endpoints import Endpoints, slice_report
from isoline.compile.resolve.services import Services
from isoline.compile.resolve.shared import Shared
from isoline.compile.settings import CompileSettings
from isoline.identity import Ref
from isoline.incremental import Graph
from isoline.model.reports import Report
from isoline.model.tables import Model


def compile_model(graph: Graph, objects: Objects, settings: CompileSettings) -> Model:
    claims = Claims(graph)
    endpoints = Endpoints(objects)
    services = Services(objects, endpoints, settings)
    certificates = Certificates(graph, objects, settings)

    gateway_api = GatewayFrontEnd(graph, objects, services, certificates, settings, claims)
    shared = Shared(graph, objects, services, certificates, settings, claims)
    gateway_services = GatewayServices(graph, objects, shared, settings, claims)
    gateway_api.add_routes(shared)
    http_proxy = HTTPProxyFrontEnd(graph, objects, shared, settings, claims)
    ingress = IngressFrontEnd(graph, objects, shared, settings)
    shared.gateway.open_ports()
    merge = Merge(graph, claims, endpoints, certificates)
    gateway_services.add_telemetry(merge.model.proxies)
    proxyless = None
    if settings.proxyless:
        from isoline.compile.frontends.gateway.proxyless.front_end import ProxylessFrontEnd

        proxyless = ProxylessFrontEnd(graph, objects, services, endpoints, gateway_api.policies, settings)
    gateway_api.report(merge.conflicts, proxyless.amend if proxyless else lambda _, report: report)
    http_proxy.report(merge.conflicts, claims.reports)
    ingress.report(merge.conflicts, claims.reports)

    graph.map(objects.of(EndpointSlice), slice_report, into=claims.reports)
    for kind in KINDS:
        if kind not in (
            *REPORTED_KINDS,
            EndpointSlice,
            ExtensionService,
            GatewayParameters,
            HTTPProxy,
            Ingress,
        ):
            graph.map(objects.of(kind), _syntax_report, into=claims.reports)
    return dataclasses.replace(merge.model, proxyless=proxyless)


def _syntax_report(_: Ref, resource: Resource) -> Report | None:
    if not resource.problems:
        return None
    return Report(generation=resource.metadata.generation, findings=syntax_findings(resource))
