"""One port for the metrics of all local Envoys."""

import contextlib
import re
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path

import aiohttp
from aiohttp import web

from isoline.http_server import listening
from isoline.render.bootstrap.monitoring import METRICS_PATH, USUAL_QUERY

_FAMILY = re.compile(r"^(# TYPE .*\n)((?:\w.*\n)*)", re.MULTILINE)


@contextlib.asynccontextmanager
async def serve_metrics(
    admin_sockets: Callable[[], Sequence[Path]], bind: str, port: int
) -> AsyncIterator[int]:
    async def metrics(_: web.Request) -> web.Response:
        # Prometheus wants all samples of a metric under one heading.
        families: dict[str, str] = {}
        for socket in admin_sockets():
            for heading, samples in _FAMILY.findall(await _scrape(socket)):
                families[heading] = families.get(heading, heading) + samples
        return web.Response(text="".join(families.values()))

    application = web.Application()
    application.router.add_get("/metrics", metrics)
    async with listening(application, bind, port) as bound:
        yield bound


async def _scrape(socket: Path) -> str:
    try:
        async with (
            aiohttp.ClientSession(connector=aiohttp.UnixConnector(str(socket))) as session,
            session.get(f"http://envoy{METRICS_PATH}{USUAL_QUERY}") as response,
        ):
            return await response.text()
    except aiohttp.ClientError:  # That Envoy is starting, or has stopped.
        return ""
