"""Policies that hold an annotation's text, which must pass RoutePolicy's schema like any user's."""

from isoline.api.isoline.route_policy import RoutePolicy, RoutePolicySpec
from isoline.api.schema.declarations import Problem
from isoline.api.schema.reading import record_reader
from isoline.compile.findings import PolicyError
from isoline.compile.frontends.ingress_nginx.annotations import Annotations
from isoline.compile.frontends.ingress_nginx.locations import Source
from isoline.compile.policies.base import INVALID
from isoline.compile.resolve.certificate_delegations import secret_ref
from isoline.identity import Ref, format_field
from isoline.model.record import Origin


def read_spec(origin: Origin, **manifest: object) -> RoutePolicySpec:
    """Raises PolicyError."""
    problems: list[Problem] = []
    spec: RoutePolicySpec = record_reader(RoutePolicySpec, RoutePolicy.versions[0])(manifest, (), problems)
    for each in problems:
        raise PolicyError(
            origin, INVALID, f"cannot be used: as {format_field(each.field)}, it {each.message}"
        )
    return spec


def named_object(source: Source, annotations: Annotations, name: str, kind: str) -> Ref:
    """What an annotation names as NAME or NAMESPACE/NAME. Raises PolicyError."""
    origin = annotations.origin(name)
    ref = secret_ref(origin, annotations.text(name))._replace(kind=kind)
    is_own = ref.namespace == annotations.ref.namespace
    if not (is_own or source.settings.boolean("allow-cross-namespace-resources")):
        message = "is in another namespace, and allow-cross-namespace-resources is off"
        raise PolicyError(origin, "RefNotPermitted", message)
    return ref
