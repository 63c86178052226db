"""Whether each Ingress of an ingress-nginx controller would behave as it did."""

import enum
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from isoline.api.kubernetes.core import Secret, Service
from isoline.api.kubernetes.ingress import Ingress
from isoline.api.schema.resource import Resource
from isoline.compile.default_gateway.ingress_classes import IngressClasses
from isoline.compile.frontends.ingress_nginx.annotations import IGNORED, annotation_origin, written
from isoline.compile.frontends.ingress_nginx.unread import NO_SUCH_ANNOTATION, is_unknown
from isoline.compile.objects import Objects
from isoline.compile.settings import CompileSettings
from isoline.convert.ingress_nginx.controllers import Controller
from isoline.identity import Ref
from isoline.incremental import Graph
from isoline.model.gateways import ConflictKind
from isoline.model.record import Origin
from isoline.model.reports import Finding, warning
from isoline.model.rules import Respond
from isoline.model.tables import Model

_NOT_TAKEN = (
    "isoline would not serve it as ingress-nginx does: set ingressClassName,"
    " or for Ingresses with no class make the IngressClass the default"
)


class Outcome(enum.StrEnum):
    SAME = "same"
    DIFFERENT = "different"
    CLOSED = "closed"


class Verdict(NamedTuple):
    outcome: Outcome
    reasons: tuple[Finding, ...]


def verdicts(
    controller: Controller, resources: Mapping[Ref, Resource], settings: CompileSettings, model: Model
) -> Iterator[tuple[Ref, Verdict]]:
    """For what either controller would serve. A finding is a difference unless it is known not to be."""
    names, classes = controller.classes(resources), _classes(resources, settings)
    ingresses = {ref: each for ref, each in sorted(resources.items()) if isinstance(each, Ingress)}
    served = {ref for ref, each in ingresses.items() if controller.serves(each, names)}
    closed, duplicates = set(), set()
    for _, host in model.hosts.items():
        closed |= {
            one.origin.ref for one in host.rules if isinstance(one.action, Respond) and one.action.closed
        }
        duplicates |= {
            each.loser
            for each in host.conflicts
            if each.kind is ConflictKind.MATCH and each.winner.ref in served
        }
    for ref, ingress in ingresses.items():
        is_taken, report = bool(classes.nginx_class(ingress)), model.reports.get(ref)
        if is_taken != (ref in served):
            message = f"isoline would serve it, and {controller.ref} does not" if is_taken else _NOT_TAKEN
            yield ref, Verdict(Outcome.DIFFERENT, (warning(Origin(ref, ("spec",)), message),))
        elif is_taken and report and ref in closed:
            yield (
                ref,
                Verdict(Outcome.CLOSED, tuple(each for each in report.findings if each.code != IGNORED)),
            )
        elif is_taken and report:
            reasons = tuple(each for each in report.findings if not _held_before(each, duplicates))
            outcome = Outcome.DIFFERENT if reasons else Outcome.SAME
            yield ref, Verdict(outcome, (*reasons, *_never_read(ingress, report.findings)))


def _never_read(ingress: Ingress, told: tuple[Finding, ...]) -> Iterator[Finding]:
    for name in sorted(filter(is_unknown, written(ingress))):
        origin = annotation_origin(ingress.ref, name)
        if all(each.origin != origin for each in told):
            yield warning(origin, f"never had an effect: {NO_SUCH_ANNOTATION}")


def _held_before(finding: Finding, duplicates: set[Origin]) -> bool:
    """ingress-nginx too answers 503 without a Service, has a default certificate, and lets the oldest win."""
    if finding.missing:
        return finding.origin.field[0] == "spec" and finding.missing.kind in (Service.kind, Secret.kind)
    return finding.code == IGNORED or (finding.code == "Overruled" and finding.origin in duplicates)


def _classes(resources: Mapping[Ref, Resource], settings: CompileSettings) -> IngressClasses:
    graph = Graph()
    objects = Objects(graph)
    classes = IngressClasses(graph, objects, settings)
    objects.apply(resources)
    graph.settle()
    return classes
