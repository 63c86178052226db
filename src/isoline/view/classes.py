"""Objects that no controller is likely to serve, because their class does not exist."""

from collections.abc import Iterator

from isoline.api.contour.httpproxy import HTTPProxy
from isoline.api.gateway.gateway import Gateway, GatewayClass
from isoline.api.kubernetes.ingress import Ingress, IngressClass
from isoline.api.schema.spelling import hint, nearest
from isoline.compile.default_gateway.attachment import DEFAULT_CLASS, class_of
from isoline.identity import Ref
from isoline.model.record import Origin
from isoline.model.reports import Finding, GatewayReport, Severity
from isoline.pipeline import Pipeline


def unknown_classes(pipeline: Pipeline) -> Iterator[Finding]:
    """The compiler says nothing of these, since they are not ours."""
    objects, reports = pipeline.objects, pipeline.model.reports
    gateway_classes = {ref.name for ref, _ in objects.of(GatewayClass).items()} | {DEFAULT_CLASS}
    ingress_classes = {ref.name for ref, _ in objects.of(IngressClass).items()} | {DEFAULT_CLASS}
    has_default = any(each.is_default for _, each in objects.of(IngressClass).items())

    for ref, gateway in objects.of(Gateway).items():
        name = gateway.spec.gateway_class_name
        if name not in gateway_classes and not isinstance(reports.get(ref), GatewayReport):
            yield _unserved(ref, "gatewayClassName", _absent(GatewayClass.kind, name, gateway_classes))
    routes: list[tuple[Ref, Ingress | HTTPProxy]] = [
        *objects.of(Ingress).items(),
        *objects.of(HTTPProxy).items(),
    ]
    for ref, route in (each for each in routes if reports.get(each[0]) is None):
        in_spec = route.spec.ingress_class_name
        named = class_of(route.metadata, in_spec)
        if named is None:
            if isinstance(route, Ingress) and not has_default:
                yield _unserved(
                    ref, "ingressClassName", "it names no class, and no IngressClass is the default"
                )
        elif named not in ingress_classes:
            # Other controllers take an annotation, or an HTTPProxy's class, with no IngressClass.
            needs_object = isinstance(route, Ingress) and named == in_spec
            if needs_object or nearest(named, ingress_classes):
                field = "ingressClassName" if named == in_spec else None
                yield _unserved(ref, field, _absent(IngressClass.kind, named, ingress_classes))


def _absent(kind: str, name: str, known: set[str]) -> str:
    return f'no {kind} is named "{name}"{hint(nearest(name, known))}'


def _unserved(ref: Ref, in_spec: str | None, reason: str) -> Finding:
    origin = Origin(ref, ("spec", in_spec) if in_spec else ("metadata", "annotations"))
    return Finding(origin, "", f"isoline does not serve it: {reason}", severity=Severity.WARNING)
