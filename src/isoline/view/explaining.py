"""`isoline explain`, asked of the running model."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from isoline.analyze.documents import Document, Sources, explanation_document
from isoline.analyze.explain.explain import explain, gateways_on_port, gateways_serving
from isoline.analyze.simulate.arrival import Edge
from isoline.analyze.simulate.requests import Request, parse_request
from isoline.api.asked_hosts import hostnames_with_parents
from isoline.identity import Ref
from isoline.model.tables import Model
from isoline.view.scene import Scene


def explanation(
    scene: Scene, url: str, method: str | None, headers: Iterable[str], gateway: str | None
) -> Document:
    """With the listener's `port`, and the Gateways that are `candidates` for it. Raises ValueError."""
    model, http = scene.pipeline.model, scene.render_settings.http
    request = _as_declared(model, parse_request(url.strip(), method or None, headers))
    on_port = gateways_on_port(model, request)
    candidates = gateways_serving(model, request, on_port) or on_port
    chosen = next((each for each in candidates if str(each) == gateway), next(iter(candidates), None))

    def hostnames_of(ref: Ref) -> Iterator[str]:
        return hostnames_with_parents(ref, scene.pipeline.objects.find)

    edge = Edge(
        http.merge_slashes,
        http.escaped_slashes,
        http.underscores,
        http.upgrades,
    )
    document = explanation_document(
        explain(model, request, chosen, edge, hostnames_of), Sources(scene.locate)
    )
    return document | {"port": request.port, "candidates": [*map(str, candidates)]}


def _as_declared(model: Model, request: Request) -> Request:
    """A URL that works in curl names the port that Envoy has bound, which `--port-offset` moves."""
    declared = {port.bound: key.number for key, port in model.ports.items()}
    if request.port in declared and not gateways_on_port(model, request):
        return replace(request, port=declared[request.port])
    return request
