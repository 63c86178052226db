"""Connections through a SOCKS5 proxy, such as `ssh -D`. aiohttp-socks would drop `tls-server-name`."""

import socket
import ssl
from collections.abc import Callable

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.tracing import Trace
from python_socks import ProxyError, ProxyType
from python_socks.async_.asyncio import Proxy
from yarl import URL

_USUAL_PORT = 1080


class SocksConnector(aiohttp.BaseConnector):
    def __init__(
        self, proxy: URL, prepare: Callable[[socket.socket], None], keepalive_timeout: float
    ) -> None:
        super().__init__(limit=0, keepalive_timeout=keepalive_timeout)
        host, port = proxy.host or "", proxy.port or _USUAL_PORT
        # The proxy resolves the server's name, which often exists only on its side.
        self._proxy = Proxy(ProxyType.SOCKS5, host, port, proxy.user, proxy.password, rdns=True)
        self._prepare = prepare

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: list[Trace], timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        try:
            connection = await self._proxy.connect(req.host, req.port or 0, timeout.sock_connect)
        except ProxyError as error:
            raise ConnectionError(str(error)) from error
        self._prepare(connection)
        tls = req.ssl if req.is_ssl() and isinstance(req.ssl, ssl.SSLContext) else None
        name = (req.server_hostname or req.host) if tls else None
        _, protocol = await self._loop.create_connection(
            self._factory, sock=connection, ssl=tls, server_hostname=name
        )
        return protocol
