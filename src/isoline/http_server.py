"""Runs an aiohttp application."""

import contextlib
from collections.abc import AsyncIterator
from ssl import SSLContext
from typing import Any

from aiohttp import web


@contextlib.asynccontextmanager
async def listening(
    application: web.Application, address: str, port: int, tls: SSLContext | None = None, **options: Any
) -> AsyncIterator[int]:
    """Yields the port that was bound. An empty address means all."""
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1, **options)
    await runner.setup()
    try:
        await web.TCPSite(runner, address or None, port, ssl_context=tls).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()
