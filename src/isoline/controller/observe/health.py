"""The HTTP endpoints that probes and Prometheus call."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest

from isoline.config.file import ConfigError
from isoline.config.keys import Health
from isoline.http_server import listening


@asynccontextmanager
async def serve_health(
    settings: Health, registry: CollectorRegistry, why_not_ready: Callable[[], str]
) -> AsyncIterator[int]:
    """Listen for as long as the block runs, and give the port."""

    async def alive(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_: web.Request) -> web.Response:
        reason = why_not_ready()
        return web.Response(status=503 if reason else 200, text=f"{reason or 'ok'}\n")

    async def metrics(_: web.Request) -> web.Response:
        headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=generate_latest(registry), headers=headers)

    application = web.Application()
    for path, handler in ("/healthz", alive), ("/readyz", ready), ("/metrics", metrics):
        application.router.add_get(path, handler)
    async with AsyncExitStack() as stack:
        try:
            port = await stack.enter_async_context(listening(application, settings.address, settings.port))
        except OSError as error:
            raise ConfigError(
                f"cannot listen for health checks: {error.strerror}. Set health.address or health.port"
            ) from None
        yield port
