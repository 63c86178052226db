"""The admission webhook's server, and its entries in the cluster's webhook configurations."""

import asyncio
import base64
import contextlib
import hmac
import logging
import os
import ssl
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec
from aiohttp import web

from isoline.config.file import ConfigError
from isoline.config.keys import Admission
from isoline.controller.admission.injector import Injector
from isoline.controller.admission.review import Reviewer
from isoline.controller.ingest.contents import Contents
from isoline.http_server import listening
from isoline.kube.client import Client
from isoline.kube.errors import NotFoundError
from isoline.kube.resource import ApiResource
from isoline.trust import authority
from isoline.trust.authority import KeyPair

log = logging.getLogger(__name__)

NAME = "isoline"
"""The name of the Service and of both webhook configurations."""

_VALIDATING, _MUTATING = (
    ApiResource("admissionregistration.k8s.io/v1", kind, f"{kind.lower()}s", namespaced=False)
    for kind in ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")
)
_PODS = "/pods"
_LARGEST_REVIEW = 8 << 20  # An object and its old version, of up to 3 MB each.
_RECHECK_SECONDS = 30


@dataclass(eq=False)
class Webhook:
    """API servers send no client certificate, so the URL path is a secret that keeps other callers out."""

    _client: Client
    _namespace: str
    _settings: Admission
    _reviewer: Reviewer
    _contents: Contents
    _compiling: asyncio.Lock
    _injector: Injector | None = None

    def __post_init__(self) -> None:
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._paths: list[str] = []
        self._path = self._bundle = ""
        self._renewed = asyncio.Event()

    def renew(self, authorities: Sequence[KeyPair], signer: KeyPair) -> None:
        own = authority.server_key_pair(signer, f"{NAME}.{self._namespace}.svc")
        with _as_file(own.certificate_pem() + own.key_pem()) as file:
            self._tls.load_cert_chain(file)
        self._paths = list(map(_secret_path, authorities))
        self._path = _secret_path(signer)
        self._bundle = base64.b64encode(authority.trust_bundle(authorities).encode()).decode()
        self._renewed.set()

    async def serve(self) -> None:
        """Run until cancelled. The first compile must be over."""
        application = web.Application(client_max_size=_LARGEST_REVIEW)
        application.router.add_post("/{path:.*}", self._review)
        server = listening(application, self._settings.address, self._settings.port, self._tls)
        async with contextlib.AsyncExitStack() as stack:
            try:
                port = await stack.enter_async_context(server)
            except OSError as error:
                raise ConfigError(
                    f"cannot listen for admission: {error.strerror}. Set admission.address or admission.port"
                ) from None
            log.info("Serving admission on port %d.", port)
            await asyncio.Event().wait()

    async def lead(self) -> None:
        while True:
            self._renewed.clear()
            await self._client.problems.retry(self, self.register)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._renewed.wait(), _RECHECK_SECONDS)

    async def register(self) -> None:
        """Write the CA bundle and the secret path into the webhook configurations."""
        await self._register(_VALIDATING, self._path)
        if self._injector:
            await self._register(_MUTATING, self._path + _PODS)

    async def _register(self, resource: ApiResource, path: str) -> None:
        configuration = await self._client.get(resource, "", NAME)
        if configuration is None:
            raise NotFoundError(404, f"{resource.kind} {NAME} does not exist", f"get {resource}")
        before = msgspec.json.encode(configuration)
        for webhook in configuration.get("webhooks") or ():
            if service := webhook["clientConfig"].get("service"):
                webhook["clientConfig"]["caBundle"], service["path"] = self._bundle, path
        if msgspec.json.encode(configuration) != before:
            await self._client.update(resource, configuration)

    async def _review(self, request: web.Request) -> web.Response:
        asked = request.path.removesuffix(_PODS).encode(errors="replace")
        if not any(hmac.compare_digest(asked, path.encode()) for path in self._paths):
            raise web.HTTPNotFound
        body = await request.read()
        try:
            if request.path.endswith(_PODS):
                if self._injector is None:  # Another replica has the mesh on.
                    raise web.HTTPNotFound
                return web.json_response(self._injector.answer(body))
            async with self._compiling:
                answer = await self._contents.for_dry_run(lambda: self._reviewer.answer(body))
                return web.json_response(answer)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise web.HTTPBadRequest(text="the body must be an AdmissionReview\n") from None


def _secret_path(signer: KeyPair) -> str:
    return f"/{hmac.digest(signer.key_pem(), b'admission', 'sha256').hex()[:40]}"


@contextlib.contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """`ssl` reads keys from files alone, and the pod has no folder to write to."""
    if hasattr(os, "memfd_create"):
        with os.fdopen(os.memfd_create("key"), "wb", buffering=0) as memory:
            memory.write(content)
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(content)
            yield file.name
