"""The ports that a route's Service parents select, for sidecars and proxyless clients alike."""

from collections.abc import Iterator

from isoline.api.gateway.grpcroute import GRPCRoute
from isoline.api.gateway.httproute import HTTPRoute
from isoline.api.gateway.shared import GROUP
from isoline.api.kubernetes.core import Service
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.gateway.routes.attachment import named_parents, parent_ref
from isoline.identity import Ref
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding, Parent, warning


class ServiceParent(Record, frozen=True):
    parent: Parent
    origin: Origin
    service: Ref
    port: int | None = None
    """None means every port of the Service."""
    refusal: Finding | None = None


def service_parents(route: HTTPRoute | GRPCRoute) -> dict[Parent, Origin]:
    return named_parents(route, (Service.kind,), Service.group)


def attach_to_services(inputs: Inputs, route: HTTPRoute | GRPCRoute) -> Iterator[ServiceParent]:
    for parent, origin in service_parents(route).items():
        ref = parent_ref(route.ref, parent)
        port = _port(inputs, origin, parent, ref)
        if isinstance(port, Finding):
            yield ServiceParent(parent, origin, ref, refusal=port)
        else:
            yield ServiceParent(parent, origin, ref, port)


def _port(inputs: Inputs, origin: Origin, parent: Parent, ref: Ref) -> int | Finding | None:
    service = inputs.objects.of(Service).get(ref)
    if service is None and inputs.settings.stand_ins is None:
        return Finding(origin.at("name"), "NoMatchingParent", f"{ref} does not exist", ref)
    if service is None or not (parent.section or parent.port):
        return parent.port
    ports = [each for each in service.spec.ports if each.protocol == "TCP"]
    for each in ports:
        if parent.section in (None, each.name) and parent.port in (None, each.port):
            return each.port
    if service.spec.type == "ExternalName" and not parent.section:
        return parent.port  # Such a Service need not list its ports.
    has = ", ".join(f"{each.name} ({each.port})" if each.name else str(each.port) for each in ports)
    field = origin.at("sectionName" if parent.section else "port")
    return Finding(field, "NoMatchingParent", f"{ref} has no such TCP port; it has {has or 'none'}")


def wrong_group_warnings(route: HTTPRoute | GRPCRoute) -> tuple[Finding, ...]:
    """A parent's group defaults to Gateway API's, which has no Services."""
    return tuple(
        warning(Origin(route.ref, ("spec", "parentRefs", position, "group")), 'must be "" for a Service')
        for position, each in enumerate(route.spec.parent_refs)
        if (each.group, each.kind) == (GROUP, Service.kind)
    )
