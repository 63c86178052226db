"""The live view's JSON API. It limits its CPU use so that xDS updates are not delayed."""

import asyncio
import time

from aiohttp import web

from isoline.analyze.documents import Sources
from isoline.identity import Ref
from isoline.view.builder import Refusals, TopologyBuilder
from isoline.view.details import details
from isoline.view.explanation import explanation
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
        self._built_from: tuple[int, Refusals, dict[Ref, str]] | None = None
        self._rests_until = 0.0
        self._expiry: asyncio.TimerHandle | None = None

    async def overview(self, request: web.Request) -> web.Response:
        limit = request.query.get("limit", "0")
        if not (limit.isdecimal() and len(limit) < 10):
            raise web.HTTPBadRequest(text="limit must be a whole number")
        proxy_list = await self._source.list_proxies()
        async with self._building:
            topology = await self._recent_topology(proxy_list)
        words = request.query.get("search", "").split()
        document = overview(self._source, topology, proxy_list, words, int(limit) or None)
        if chosen := request.query.get("details"):
            if chosen not in topology.details:
                topology.details[chosen] = details(topology, chosen, Sources(self._source.locate))
            document["details"] = topology.details[chosen]
        return web.json_response(document)

    async def explain(self, request: web.Request) -> web.Response:
        url, method, gateway = (request.query.get(key, "") for key in ("url", "method", "gateway"))
        headers = request.query.getall("header", ())
        proxy_list = await self._source.list_proxies()
        try:
            return web.json_response(explanation(self._source, proxy_list, url, method, headers, gateway))
        except ValueError as error:
            raise web.HTTPBadRequest(text=str(error)) from None

    async def _recent_topology(self, proxy_list: ProxyList) -> Topology:
        refusals = frozenset(
            (each.gateway, refusal) for each in proxy_list.proxies for refusal in each.refusals
        )
        gateways = self._source.pipeline.model.proxies.items()
        unreachable = {ref: why for ref, _ in gateways if (why := self._source.why_unreachable(ref))}
        built_from = self._source.change(), refusals, unreachable
        if self._topology and (built_from == self._built_from or time.monotonic() < self._rests_until):
            return self._topology
        builder, work_seconds = TopologyBuilder(self._source, refusals, unreachable), 0.0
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
