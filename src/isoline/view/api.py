"""The live view's JSON API. It limits its CPU use so that xDS updates are not delayed."""

import asyncio
import time
from collections.abc import Iterable, Iterator

from aiohttp import web
from msgspec.structs import replace

from isoline.analyze.documents import Document, Sources, explanation_document
from isoline.analyze.explain.explain import explain, gateways_on_port, gateways_serving
from isoline.analyze.simulate.requests import Request, parse_request
from isoline.api.references import hostnames_with_parents
from isoline.identity import Ref
from isoline.model.sidecars import named_service, service_hostname, sidecars_in
from isoline.model.tables import Model
from isoline.view.builder import Refusals, TopologyBuilder
from isoline.view.overview import overview
from isoline.view.source import ProxyList, ViewSource
from isoline.view.topology import Topology

_KEEP_SECONDS = 30
"""How long a topology is cached. Rebuilding it also checks certificates' dates again."""
_REST_PER_WORK = 9
"""Building topologies takes at most a tenth of the time, whatever the rate of changes and requests."""
_SLICE_SECONDS = 0.002


class ViewApi:
    def __init__(self, source: ViewSource) -> None:
        self._source = source
        self._building = asyncio.Lock()
        self._topology: Topology | None = None
        self._built_from: tuple[int, Refusals] | None = None
        self._rests_until = 0.0
        self._expiry: asyncio.TimerHandle | None = None

    async def overview(self, request: web.Request) -> web.Response:
        limit = request.query.get("limit", "0")
        if not (limit.isdecimal() and len(limit) < 10):
            raise web.HTTPBadRequest(text="limit must be a whole number")
        proxy_list = await self._source.list_proxies()
        async with self._building:
            topology = await self._recent_topology(proxy_list)
        words = request.query.get("search", "").casefold().split()
        most, with_rules = int(limit) or None, "rules" in request.query
        return web.json_response(overview(self._source, topology, proxy_list, words, most, with_rules))

    def explain(self, request: web.Request) -> web.Response:
        url, method, gateway = (request.query.get(key, "") for key in ("url", "method", "gateway"))
        headers = request.query.getall("header", ())
        try:
            return web.json_response(explanation(self._source, url, method, headers, gateway))
        except ValueError as error:
            raise web.HTTPBadRequest(text=str(error)) from None

    async def _recent_topology(self, proxy_list: ProxyList) -> Topology:
        refusals = frozenset(
            (each.gateway, refusal) for each in proxy_list.proxies for refusal in each.refusals
        )
        built_from = self._source.change(), refusals
        if self._topology and (built_from == self._built_from or time.monotonic() < self._rests_until):
            return self._topology
        builder, work_seconds = TopologyBuilder(self._source, refusals), 0.0
        started = time.thread_time()
        for _ in builder.steps():
            if (spent := time.thread_time() - started) > _SLICE_SECONDS:
                work_seconds += spent
                await asyncio.sleep(0)
                started = time.thread_time()
        self._topology, self._built_from = builder.topology, built_from
        self._rests_until = time.monotonic() + work_seconds * _REST_PER_WORK
        if self._expiry:
            self._expiry.cancel()
        self._expiry = asyncio.get_running_loop().call_later(_KEEP_SECONDS, self._forget)
        return builder.topology

    def _forget(self) -> None:
        self._topology = None


def explanation(
    source: ViewSource, url: str, method: str | None, headers: Iterable[str], gateway: str | None
) -> Document:
    """`isoline explain` on the running model, plus `port` and `candidates`. Raises ValueError."""
    model = source.pipeline.model
    request = _as_declared(model, parse_request(url.strip(), method or None, headers))
    on_port = gateways_on_port(model, request)
    candidates = gateways_serving(model, request, on_port) or on_port
    service = named_service(parse_request(url.strip()).hostname)
    callers = _callers(model, service, request.port) if service else []
    candidates = callers or candidates
    chosen = next((each for each in candidates if str(each) == gateway), next(iter(candidates), None))

    def hostnames_of(ref: Ref) -> Iterator[str]:
        return hostnames_with_parents(ref, source.pipeline.objects.find)

    found = explain(
        model,
        request,
        chosen,
        source.render_settings.http,
        hostnames_of,
        service=service if callers else None,
    )
    document = explanation_document(found, Sources(source.locate))
    return document | {"port": request.port, "candidates": [*map(str, candidates)]}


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
