"""Wires the front ends to the merge. The order here is the order in which stages settle."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any

from isoline.api.contour.extension import ExtensionService
from isoline.api.kinds import KINDS
from isoline.api.kubernetes.core import EndpointSlice
from isoline.api.schema.resource import Resource
from isoline.compile.findings import syntax_report
from isoline.compile.front_end import FrontEnd, Inputs, Reporter
from isoline.compile.frontends.gateway.front_end import GatewayFrontEnd
from isoline.compile.frontends.httpproxy.front_end import HTTPProxyFrontEnd
from isoline.compile.frontends.ingress.front_end import IngressFrontEnd
from isoline.compile.frontends.ingress_nginx.front_end import IngressNginxFrontEnd
from isoline.compile.merge.merge import Merge
from isoline.compile.objects import Objects
from isoline.compile.resolve.services import slice_report
from isoline.compile.settings import CompileSettings
from isoline.identity import Ref
from isoline.incremental import Graph, Table
from isoline.model.reports import Report
from isoline.model.tables import Model

FRONT_ENDS: list[type[FrontEnd]] = [GatewayFrontEnd, HTTPProxyFrontEnd, IngressNginxFrontEnd, IngressFrontEnd]
"""Gateway API goes first, because the others attach to its listeners."""


def compile_model(graph: Graph, objects: Objects, settings: CompileSettings) -> Model:
    return _wired(graph, objects, settings)[0]


def _wired(graph: Graph, objects: Objects, settings: CompileSettings) -> tuple[Model, list[FrontEnd]]:
    inputs = Inputs(graph, objects, settings)
    front_ends = [front_end(inputs) for front_end in FRONT_ENDS]
    inputs.default_gateway.open_ports()
    merge = Merge(graph, inputs.claims, inputs.endpoints, inputs.certificates)

    reporters: dict[Table[Ref, Any], list[Reporter]] = defaultdict(list)
    for front_end in front_ends:
        for table, reporter in front_end.after_merge(merge).items():
            reporters[table].append(reporter)
    reported = {ExtensionService, *(kind for front_end in front_ends for kind in front_end.kinds)}
    for kind in KINDS:
        if kind not in reported:
            reporters[objects.of(kind)].append(slice_report if kind is EndpointSlice else syntax_report)
    for table, functions in reporters.items():
        graph.map(table, partial(_first_report, functions), into=merge.model.reports)
    return merge.model, front_ends


def compiled(resources: Mapping[Ref, Resource], settings: CompileSettings) -> Model:
    """The model of objects that will not change."""
    return compiled_by(resources, settings)[0]


def compiled_by(resources: Mapping[Ref, Resource], settings: CompileSettings) -> tuple[Model, list[FrontEnd]]:
    """With the front ends, for `convert` to ask."""
    graph = Graph()
    objects = Objects(graph)
    wired = _wired(graph, objects, settings)
    objects.apply(resources)
    graph.settle()
    return wired


def _first_report(reporters: list[Reporter], ref: Ref, value: object) -> Report | None:
    for reporter in reporters:
        if report := reporter(ref, value):
            return report
    return None
