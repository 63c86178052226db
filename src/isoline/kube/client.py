"""Requests to the API server, on any resource. Every failure is a `KubeError`."""

import asyncio
import asyncio.sslproto
import os
import socket
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any, NamedTuple, Self

import aiohttp
import msgspec

from isoline.identity import FIELD_MANAGER
from isoline.kube.credentials import Credentials
from isoline.kube.errors import NotFoundError, UnreachableError, api_error
from isoline.kube.kubeconfig import Access
from isoline.kube.proxies import SOCKS_SCHEMES, proxy_for
from isoline.kube.resource import ApiResource
from isoline.kube.retries import ApiProblems

Json = dict[str, Any]

PAGE_SIZE = 500

# One Secret can be a megabyte, so pages start small and then follow the size of the objects.
FIRST_PAGE_SIZE = 20
_PAGE_BYTES = 4 << 20
_TIMEOUT = aiohttp.ClientTimeout(total=70, sock_connect=10)  # The server gives up after 60 s.
_IDLE_SECONDS = 60
_THROTTLED_RETRIES = 5
_LONGEST_RETRY_AFTER = 30

# asyncio gives each TLS connection a 256 KB buffer and has no option for it. We keep about 40 open.
asyncio.sslproto.SSLProtocol.max_size = 32 << 10


class Selection(NamedTuple):
    """Which objects of a resource to list or watch. The default is all of them, in every namespace."""

    namespace: str = ""
    labels: str = ""
    fields: str = ""

    def query(self) -> dict[str, str]:
        selectors = {"labelSelector": self.labels, "fieldSelector": self.fields}
        return {key: value for key, value in selectors.items() if value}


EVERYTHING = Selection()


class _PageMetadata(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class Page(msgspec.Struct):
    metadata: _PageMetadata
    items: list[msgspec.Raw] | None = None


class _Call(NamedTuple):
    action: str
    method: str
    path: str
    query: Mapping[str, str] = {}
    body: bytes | None = None
    content_type: str = "application/json"
    timeout: aiohttp.ClientTimeout = _TIMEOUT


class Client:
    """Use as `async with Client(find_access()) as client`."""

    def __init__(self, access: Access) -> None:
        self.namespace = access.namespace
        self.server = access.cluster.server.rstrip("/")
        self.problems = ApiProblems()
        self._cluster = access.cluster
        self._credentials = Credentials(access)
        self._proxy = proxy_for(access.cluster, os.environ)

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            connector=self._connector(),
            proxy=self._proxy if self._proxy and self._proxy.scheme not in SOCKS_SCHEMES else None,
            headers={"User-Agent": "isoline", "Accept": "application/json"},
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def log_in(self) -> None:
        """Load the credentials now, so that an interactive login does not count against a later timeout."""
        await self._credentials.current()

    async def read(self, path: str) -> Json:
        """Get a path that is not an object, such as a discovery document."""
        return await self._json(_Call(f"get {path}", "GET", path))

    async def get(self, resource: ApiResource, namespace: str, name: str) -> Json | None:
        try:
            return await self._json(_Call(f"get {resource}", "GET", resource.path(namespace, name)))
        except NotFoundError:
            return None

    async def list_all(self, resource: ApiResource, selection: Selection = EVERYTHING) -> list[Json]:
        pages = self.pages(resource, selection)
        return [msgspec.json.decode(item) async for page in pages for item in page.items or ()]

    async def pages(self, resource: ApiResource, selection: Selection = EVERYTHING) -> AsyncIterator[Page]:
        """One consistent list, a page at a time. Raises `GoneError` if it expires on the way."""
        query = selection.query() | {"limit": str(min(FIRST_PAGE_SIZE, PAGE_SIZE))}
        while True:
            call = _Call(f"list {resource}", "GET", resource.path(selection.namespace), query)
            async with self._respond(call) as response:
                body = await response.read()
                page = msgspec.json.decode(body, type=Page)
            yield page
            if not page.metadata.next_page:
                return
            fitting = _PAGE_BYTES * len(page.items) // len(body) if page.items else PAGE_SIZE
            query |= {"continue": page.metadata.next_page, "limit": str(min(fitting + 1, PAGE_SIZE))}

    async def watch(
        self,
        resource: ApiResource,
        selection: Selection,
        options: Mapping[str, str],
        silence: float,
        on_open: Callable[[], None],
    ) -> AsyncGenerator[bytes]:
        """Each event's JSON until the server ends the watch. It fails after `silence` silent seconds."""
        query = {"watch": "true", **selection.query(), **options}
        timeout = aiohttp.ClientTimeout(sock_connect=_TIMEOUT.sock_connect, sock_read=silence)
        call = _Call(f"watch {resource}", "GET", resource.path(selection.namespace), query, timeout=timeout)
        async with self._respond(call) as response, _cut_if_unfinished(response):
            on_open()
            unfinished: list[bytes] = []
            async for chunk in response.content.iter_any():  # aiohttp's own line reader caps a line's length.
                *lines, rest = chunk.split(b"\n")
                for line in lines:
                    if event := b"".join([*unfinished, line]):
                        yield event
                    unfinished.clear()
                unfinished.append(rest)
                del chunk, lines  # Or each quiet watch would hold the end of its list.

    async def create(self, resource: ApiResource, manifest: Json) -> Json:
        path = resource.path(manifest["metadata"].get("namespace", ""))
        return await self._json(_Call(f"create {resource}", "POST", path, body=msgspec.json.encode(manifest)))

    async def update(self, resource: ApiResource, manifest: Json) -> Json:
        """Replace an object. Raises `ConflictError` if the manifest's resourceVersion is stale."""
        path = _path_of(resource, manifest)
        return await self._json(_Call(f"update {resource}", "PUT", path, body=msgspec.json.encode(manifest)))

    async def apply(self, resource: ApiResource, manifest: Json, field_manager: str = FIELD_MANAGER) -> Json:
        """Server-side apply, which takes over other managers' fields."""
        query = {"fieldManager": field_manager, "force": "true"}
        path, body = _path_of(resource, manifest), msgspec.json.encode(manifest)
        call = _Call(f"patch {resource}", "PATCH", path, query, body, "application/apply-patch+yaml")
        return await self._json(call)

    async def patch(
        self, resource: ApiResource, namespace: str, name: str, patch: Json, subresource: str = ""
    ) -> Json:
        """A JSON merge patch. With `metadata.resourceVersion` in it, a stale one raises `ConflictError`."""
        action = f"patch {resource}/{subresource}".rstrip("/")
        path, body = resource.path(namespace, name, subresource), msgspec.json.encode(patch)
        return await self._json(_Call(action, "PATCH", path, {}, body, "application/merge-patch+json"))

    async def delete(self, resource: ApiResource, namespace: str, name: str, uid: str = "") -> bool:
        """Returns whether the object existed. A `uid` that does not match raises `ConflictError`."""
        options = {"propagationPolicy": "Background", "preconditions": {"uid": uid} if uid else None}
        path = resource.path(namespace, name)
        try:
            await self._json(_Call(f"delete {resource}", "DELETE", path, body=msgspec.json.encode(options)))
        except NotFoundError:
            return False
        return True

    def _connector(self) -> aiohttp.BaseConnector:
        """Every watch holds a connection, so a limit on them would starve the writes."""
        if self._proxy and self._proxy.scheme in SOCKS_SCHEMES:
            from isoline.kube.socks import SocksConnector

            return SocksConnector(self._proxy, _probe, _IDLE_SECONDS)
        return aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, socket_factory=_probing_socket)

    async def _json(self, call: _Call) -> Json:
        async with self._respond(call) as response:
            return msgspec.json.decode(await response.read(), type=Json)

    @asynccontextmanager
    async def _respond(self, call: _Call) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with await self._send(call) as response:
                yield response
        except (aiohttp.ClientError, OSError, msgspec.DecodeError) as error:
            through = f" through the proxy {self._proxy.origin()}" if self._proxy else ""
            raise UnreachableError(
                f"cannot reach the API server at {self.server}{through}: {_cause(error)}. "
                "Check that address, its certificate authority and any network policy"
            ) from error

    async def _send(self, call: _Call) -> aiohttp.ClientResponse:
        """Retry what the server certainly did not carry out: once for a 401, a few times for a 429."""
        renewed, throttled = False, 0
        while True:
            auth = await self._credentials.current()
            response = await self._session.request(
                call.method,
                self.server + call.path,
                params=call.query,
                data=call.body,
                headers=[("Content-Type", call.content_type), *auth.headers],
                ssl=auth.tls,
                server_hostname=self._cluster.tls_server_name or None,
                timeout=call.timeout,
                allow_redirects=False,
            )
            if response.status < 300:
                return response
            async with response:
                body = await response.read()
            error = api_error(body, call.action, response.status, response.headers.get("Retry-After", ""))
            if error.code == 401 and not renewed:
                self._credentials.refused(auth)
                renewed = True
            elif error.code == 429 and throttled < _THROTTLED_RETRIES:
                throttled += 1
                asked = 1 if error.retry_after is None else error.retry_after
                await asyncio.sleep(min(asked, _LONGEST_RETRY_AFTER))
            else:
                raise error


@asynccontextmanager
async def _cut_if_unfinished(response: aiohttp.ClientResponse) -> AsyncIterator[None]:
    """Abort the connection on exit. aiohttp would wait for the server to end TLS, and leak the socket."""
    try:
        yield
    finally:
        if response.connection and response.connection.transport:
            response.connection.transport.abort()


def _path_of(resource: ApiResource, manifest: Json) -> str:
    return resource.path(manifest["metadata"].get("namespace", ""), manifest["metadata"]["name"])


def _cause(error: Exception) -> str:
    match error:
        case aiohttp.ClientConnectorCertificateError():
            return str(error.certificate_error)
        case aiohttp.ClientConnectorError():
            return str(error.os_error)
        case aiohttp.ClientResponseError():
            return error.message  # Its full text has the proxy's URL, which may hold a password.
        case aiohttp.ClientPayloadError():
            return "the connection broke"
        case msgspec.DecodeError():
            return "the answer is not from a Kubernetes API"
        case TimeoutError():
            return "timed out"
    return str(error) or type(error).__name__


def _probing_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    connection = socket.socket(*address[:3])
    _probe(connection)
    return connection


def _probe(connection: socket.socket) -> None:
    """Make a socket notice within half a minute that its peer has vanished."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in (("TCP_KEEPIDLE", 15), ("TCP_KEEPINTVL", 5), ("TCP_KEEPCNT", 3)):
        if hasattr(socket, option):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
