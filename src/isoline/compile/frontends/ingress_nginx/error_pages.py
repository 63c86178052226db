"""custom-http-errors, and default-backend, which serves them and stands in for a Service that is down."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from isoline.api.kubernetes.core import Service
from isoline.compile.frontends.ingress_nginx.locations import Location, Source, Spec
from isoline.compile.frontends.ingress_nginx.servers import Server
from isoline.compile.frontends.ingress_nginx.specs import read_spec
from isoline.identity import Ref
from isoline.model.record import Origin
from isoline.model.rules import Backend, Forward, Respond
from isoline.model.upstreams import Upstream

_STATUSES, _BACKEND, _OWN_ONLY = "custom-http-errors", "default-backend", "disable-proxy-intercept-errors"
_STATUS = re.compile("[45][0-9]{2}")
_ABOUT_THE_REQUEST = {
    "host": "${host}",
    "x-code": "${status}",
    "x-format": "${header.accept}",
    "x-original-uri": "${path}",
    "x-request-id": "${header.x-request-id}",
    "x-forwarded-for": "${clientAddress}",
}


def with_error_pages(source: Source, server: Server, location: Location) -> Iterator[Location]:
    annotations = source.annotations
    own, statuses = _own_backend(source), _statuses(source)
    if not (own or statuses):
        yield location
        return
    action = location.action
    upstream = action.backends[0].upstream if isinstance(action, Forward) and action.backends else None
    about = {"x-namespace": annotations.ref.namespace, "x-ingress-name": annotations.ref.name}
    about |= _about_the_service(source, location)
    pages: Upstream | None
    if own and _STATUSES in annotations:
        pages, origin = own, annotations.origin(_STATUSES)
    else:
        ref = source.inputs.settings.ingress_nginx.default_backend
        pages, origin = (_first_port(source, ref), Origin(ref)) if ref else (None, location.origin)
    if statuses and pages:
        service = {"name": pages.service.name, "port": pages.port, "setsStatus": True}
        page = {
            "statuses": statuses,
            "service": service | {"requestHeaders": _listed(_ABOUT_THE_REQUEST | about)},
        }
        spec = Spec(origin, read_spec(origin, errorPagePolicy={"pages": [page]}))
        location = location.with_specs(spec)
    endpoints = source.inputs.endpoints
    if own and (not endpoints.of(upstream) if upstream else action == Respond(503)) and endpoints.of(own):
        origin, headers = annotations.origin(_BACKEND), about | {"x-code": "503", "x-format": "%REQ(accept)%"}
        spec = Spec(origin, read_spec(origin, requestHeadersPolicy={"set": _listed(headers)}))
        action = replace(action if isinstance(action, Forward) else Forward(()), backends=(Backend(own),))
        location = replace(location, action=action, specs=(*location.specs, spec))
    yield location


def _about_the_service(source: Source, location: Location) -> dict[str, str]:
    spec = source.ingress.spec
    backend = spec.default_backend
    match location.origin.field:
        case "spec", "rules", int(number), "http", "paths", int(position) if http := spec.rules[number].http:
            backend = http.paths[position].backend
    if not (service := backend and backend.service):
        return {}
    return {"x-service-name": service.name, "x-service-port": service.port.name or str(service.port.number)}


def _statuses(source: Source) -> list[int]:
    annotations = source.annotations
    listed, keeps = annotations.items(_STATUSES), annotations.boolean(_OWN_ONLY)
    if not all(map(_STATUS.fullmatch, listed)):
        annotations.warn(_STATUSES, "has entries that are no status from 400 to 599, which are ignored")
    if listed and keeps:
        annotations.warn(_OWN_ONLY, "turns off the pages for the proxy's own errors too")
    if keeps or (_STATUSES not in annotations and source.settings.boolean(_OWN_ONLY)):
        return []
    return sorted({int(each) for each in listed if _STATUS.fullmatch(each)})


def _own_backend(source: Source) -> Upstream | None:
    if not (name := source.annotations.text(_BACKEND)):
        return None
    ref = Ref(Service.kind, source.annotations.ref.namespace, name)
    if (upstream := _first_port(source, ref)) is None:
        source.annotations.ignore(_BACKEND, f"{ref} does not exist, or cannot be used")
    return upstream


def _first_port(source: Source, ref: Ref) -> Upstream | None:
    service = source.inputs.objects.of(Service).get(ref)
    if not (service and service.spec.ports):
        return None
    found = source.inputs.backends.resolve(Origin(ref), ref, service.spec.ports[0].port)
    return found if isinstance(found, Upstream) else None


def _listed(headers: dict[str, str]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in headers.items()]
