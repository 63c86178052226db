"""`isoline explain` on the running model, and what keeps the Envoys from doing as it says."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from isoline.analyze.documents import Document, Sources, explanation_document
from isoline.analyze.explain.explain import Explanation, explain, gateways_on_port, gateways_serving
from isoline.analyze.simulate.requests import Request, parse_request
from isoline.api.references import hostnames_with_parents
from isoline.identity import Ref
from isoline.model.gateways import PortKey
from isoline.model.sidecars import named_service, service_hostname, sidecars_in
from isoline.model.tables import Model
from isoline.nack_owners import owners_of
from isoline.pipeline import Pipeline
from isoline.render.names import listener_name
from isoline.render.output import Kind
from isoline.view.classes import unknown_classes
from isoline.view.curl import read_question
from isoline.view.source import NO_ENVOY, ProxyList, ViewSource
from isoline.xds.progress import RefusalReport


def explanation(
    source: ViewSource, proxy_list: ProxyList, text: str, method: str, headers: Iterable[str], gateway: str
) -> Document:
    """`text` is a URL or a curl command. Adds `port`, `candidates` and `obstacles`. Raises ValueError."""
    model = source.pipeline.model
    asked = read_question(text)
    request = _as_declared(
        model, parse_request(asked.url, method or asked.method, (*asked.headers, *headers))
    )
    on_port = gateways_on_port(model, request)
    candidates = gateways_serving(model, request, on_port) or on_port
    service = named_service(parse_request(asked.url).hostname)
    callers = _callers(model, service, request.port) if service else []
    candidates = callers or sorted(candidates, key=lambda each: bool(source.why_unreachable(each)))
    chosen = next((each for each in candidates if str(each) == gateway), next(iter(candidates), None))

    def hostnames_of(ref: Ref) -> Iterator[str]:
        return hostnames_with_parents(ref, source.pipeline.objects.find)

    found = explain(
        model,
        request,
        chosen,
        source.render_settings.http,
        hostnames_of,
        (each.origin.ref for each in unknown_classes(source.pipeline)),
        service=service if callers else None,
    )
    document = explanation_document(found, Sources(source.locate))
    obstacles = [*_obstacles(source, proxy_list, found)]
    return document | {"port": request.port, "candidates": [*map(str, candidates)], "obstacles": obstacles}


def _obstacles(source: ViewSource, proxy_list: ProxyList, found: Explanation) -> Iterator[str]:
    if (gateway := found.gateway) is None:
        return
    if source.pipeline.model.proxies.get(gateway):
        if reason := source.why_unreachable(gateway):
            yield reason
        elif proxy_list.without_envoy([gateway]):
            yield NO_ENVOY
    for refusal in dict.fromkeys(
        r for each in proxy_list.proxies if each.gateway == gateway for r in each.refusals
    ):
        if _concerns(source.pipeline, gateway, refusal, found):
            yield f"Envoy refuses {refusal}"


def _concerns(pipeline: Pipeline, gateway: Ref, refusal: RefusalReport, found: Explanation) -> bool:
    request, (kind, name) = found.request, refusal.resource or (None, "")
    if kind is Kind.LISTENER:
        return name == listener_name(PortKey(gateway, request.port, request.transport))
    at_fault, affected = owners_of(pipeline, gateway, refusal)
    if kind in (Kind.SECRET, Kind.CHAIN) and not request.is_tls and any(listener for _, listener in at_fault):
        return False
    if at_fault == {(gateway, "")} and not affected:  # All of its requests depend on the resource.
        return True
    return found.rule is not None and found.rule.origin.ref in {*affected, *(ref for ref, _ in at_fault)}


def _callers(model: Model, service: Ref, port: int) -> list[Ref]:
    """If sidecars route this port: those of the Service's namespace, then those with consumer routes."""
    wanted = service_hostname(service), port
    keys = (key for key, _ in model.service_hosts.items() if (key.hostname, key.port.number) == wanted)
    found = sorted(key.port.gateway for key in keys)
    return found and [sidecars_in(service.namespace), *(each for each in found if each.namespace)]


def _as_declared(model: Model, request: Request) -> Request:
    """Map the port that Envoy has bound, which `--port-offset` moves, back to the listener's port."""
    declared = {port.bound: key.number for key, port in model.ports.items()}
    if request.port in declared and not gateways_on_port(model, request):
        return replace(request, port=declared[request.port])
    return request
