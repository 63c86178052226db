"""The view's HTTP server: on loopback, for reading only, and closed to other sites' pages."""

import functools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from aiohttp import web
from aiohttp.typedefs import Handler

from isoline.http_server import listening
from isoline.view.source import ViewSource

if TYPE_CHECKING:
    from isoline.view.api import ViewApi

ADDRESS = "127.0.0.1"

_OWN_HOSTS = ("localhost", "127.0.0.1", "[::1]")
_MAX_REQUEST_LINE = 65536
"""A curl command copied from a browser is long. api.js refuses a longer question."""
_STATIC = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    *(f"{directive} 'none'" for directive in ("base-uri", "form-action", "frame-ancestors", "trusted-types")),
    "require-trusted-types-for 'script'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


@asynccontextmanager
async def serve_view(source: ViewSource, port: int) -> AsyncIterator[int]:
    """Listen for as long as the block runs, and give the port. Raises OSError if that is taken."""

    @functools.cache
    def handlers() -> "ViewApi":
        from isoline.view.api import ViewApi  # Most processes never need it.

        return ViewApi(source)

    async def api(request: web.Request) -> web.Response:
        if request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
            raise web.HTTPForbidden(text="other sites may not ask this")
        if reason := source.why_not_ready():
            raise web.HTTPServiceUnavailable(text=f"isoline is not ready: {reason}")
        if request.match_info["question"] == "explain":
            return await handlers().explain(request)
        return await handlers().overview(request)

    application = web.Application(middlewares=[_own_hosts_only])
    application.on_response_prepare.append(_add_headers)
    application.router.add_get("/api/{question:overview|explain}", api)
    application.router.add_get(r"/{file:([a-z]+\.(?:css|js|svg))?}", _static)
    async with listening(application, ADDRESS, port, max_line_size=_MAX_REQUEST_LINE) as bound:
        yield bound


@web.middleware
async def _own_hosts_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Check the Host header against DNS rebinding. Any port is fine: a port-forward changes it."""
    authority = request.headers.get("Host", "").lower()
    host, _, port = authority.rpartition(":")
    if (host if port.isdecimal() else authority) not in _OWN_HOSTS:
        raise web.HTTPForbidden(text="the live view answers only to localhost, 127.0.0.1 and [::1]")
    return await handler(request)


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


async def _static(request: web.Request) -> web.Response:
    file = _STATIC / (request.match_info["file"] or "index.html")
    try:
        return web.Response(body=file.read_bytes(), content_type=_TYPES[file.suffix], charset="utf-8")
    except OSError:
        raise web.HTTPNotFound from None
