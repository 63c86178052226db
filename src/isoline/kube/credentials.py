"""Turn a kubeconfig's entries into headers and a TLS context, and keep them fresh as they rotate."""

import asyncio
import base64
import math
import os
import ssl
import tempfile
import time
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

import msgspec

from isoline.kube.errors import CredentialsError
from isoline.kube.kubeconfig import Access, AuthProvider, Cluster, ExecPlugin, User

_REREAD_SECONDS = 60
_EXPIRY_MARGIN_SECONDS = 10


@dataclass(frozen=True, eq=False)
class RequestAuth:
    """The headers and TLS context that authenticate a request."""

    headers: tuple[tuple[str, str], ...] = field(repr=False)
    tls: ssl.SSLContext


class _Claims(msgspec.Struct):
    exp: float


class Credentials:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._auth: RequestAuth | None = None
        self._expires = 0.0
        self._tls_material = (b"", b"", b"")
        self._renewing = asyncio.Lock()

    async def current(self) -> RequestAuth:
        async with self._renewing:
            if self._auth is None or time.time() >= self._expires:
                self._auth = await self._renew()
            return self._auth

    def refused(self, auth: RequestAuth) -> None:
        """Renew after a 401. Concurrent 401s for the same credentials cause a single renewal."""
        if auth is self._auth:
            self._expires = 0.0

    async def _renew(self) -> RequestAuth:
        cluster, user = self._access.cluster, self._access.user
        authority = cluster.certificate_authority_data or _read(cluster.certificate_authority)
        certificate = user.client_certificate_data or _read(user.client_certificate)
        key = user.client_key_data or _read(user.client_key)
        token = _token(user)
        expires = time.time() + _REREAD_SECONDS
        if user.exec and not (token or user.username or certificate):
            issued = await run_plugin(user.exec, cluster, authority, self._access.plugin_timeout)
            token = issued.token or ""
            certificate = (issued.client_certificate_data or "").encode()
            key = (issued.client_key_data or "").encode()
            expiry = issued.expiration_timestamp
            expires = expiry.timestamp() - _EXPIRY_MARGIN_SECONDS if expiry else math.inf
        headers = _headers(user, token)
        # Connections are pooled by context, so a new one is made only for new material.
        material = (authority, certificate, key)
        if self._auth and material == self._tls_material:
            tls = self._auth.tls
        else:
            tls = _tls_context(*material, verify=not cluster.insecure_skip_tls_verify)
        self._tls_material, self._expires = material, expires
        return RequestAuth(tuple(headers), tls)


def _token(user: User) -> str:
    if user.auth_provider and not (user.token or user.token_file):
        return _id_token(user.auth_provider)
    try:
        return _read(user.token_file).decode(errors="replace").strip() or user.token
    except CredentialsError:
        if not user.token:
            raise
        return user.token


def _id_token(provider: AuthProvider) -> str:
    """Never renews the token: that can use up the refresh token, which only kubectl writes back."""
    token = provider.config.get("id-token", "")
    try:
        claims = base64.urlsafe_b64decode(token.split(".")[1] + "==")
        if msgspec.json.decode(claims, type=_Claims).exp > time.time():
            return token
    except (IndexError, ValueError, msgspec.DecodeError):
        pass
    raise CredentialsError("the oidc auth-provider has no current id-token; any kubectl request renews it")


def _headers(user: User, token: str) -> list[tuple[str, str]]:
    pair = base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
    headers = [
        ("Authorization", f"Bearer {token}" if token else user.username and f"Basic {pair}"),
        ("Impersonate-User", user.as_user),
        ("Impersonate-Uid", user.as_uid),
        *(("Impersonate-Group", group) for group in user.as_groups),
    ]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if not all(value.isprintable() for _, value in headers):
        raise CredentialsError("the API token or an `as` field holds a line break or other control character")
    return [(name, value) for name, value in headers if value]


def _read(file: str) -> bytes:
    try:
        return Path(file).read_bytes() if file else b""
    except OSError as error:
        raise CredentialsError(f"cannot read the credentials in {file}: {error.strerror}") from None


def _tls_context(authority: bytes, certificate: bytes, key: bytes, *, verify: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # A cluster's authority need not be a root.
    try:
        if not verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif authority:
            context.load_verify_locations(cadata=authority.decode("ascii", errors="ignore"))
        else:
            context.load_default_certs()
    except (ssl.SSLError, ValueError):
        raise CredentialsError("the cluster's certificate-authority is not a PEM certificate") from None
    if certificate:
        # The ssl module loads keys from files alone. This one is private to us and gone at once.
        try:
            with tempfile.NamedTemporaryFile() as pair:
                pair.write(certificate + b"\n" + key)
                pair.flush()
                context.load_cert_chain(pair.name, password="")
        except ssl.SSLError:
            raise CredentialsError("the client certificate and key are not a matching PEM pair") from None
        except OSError as error:
            raise CredentialsError(f"a client certificate needs a writable TMPDIR: {error}") from None
    return context


class Issued(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct):
    status: Issued


async def run_plugin(plugin: ExecPlugin, cluster: Cluster, authority: bytes, timeout: float | None) -> Issued:
    """Run a kubeconfig's credential plugin. It may talk to the user, as it does under kubectl."""
    name = f"the credential plugin {plugin.command}"
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise CredentialsError(f"{name} has interactiveMode: Always, and standard input is not a terminal")
    environment = os.environ | {variable.name: variable.value for variable in plugin.env}
    environment["KUBERNETES_EXEC_INFO"] = _exec_info(plugin, cluster, authority, interactive)
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            env=environment,
            stdin=None if interactive else asyncio.subprocess.DEVNULL,  # A pipe may hold our manifests.
            stdout=asyncio.subprocess.PIPE,
        )
    except OSError as error:
        message = f"cannot run {name}: {error.strerror}. {plugin.install_hint}"
        raise CredentialsError(message.strip()) from None
    try:
        output, _ = await asyncio.wait_for(process.communicate(), timeout)
    except TimeoutError:
        raise CredentialsError(f"{name} gave no answer in {timeout} s") from None
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        raise CredentialsError(f"{name} exited with status {process.returncode}")
    try:
        issued = msgspec.json.decode(output, type=_ExecCredential).status
    except msgspec.DecodeError as error:
        raise CredentialsError(f"{name} did not print an ExecCredential: {error}") from None
    if not issued.token and not issued.client_certificate_data:
        raise CredentialsError(f"{name} gave neither a token nor a client certificate")
    return issued


def _exec_info(plugin: ExecPlugin, cluster: Cluster, authority: bytes, interactive: bool) -> str:
    spec: dict[str, object] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        extensions = {entry.name: entry.extension for entry in cluster.extensions}
        facts = {
            "server": cluster.server,
            "tls-server-name": cluster.tls_server_name,
            "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
            "certificate-authority-data": authority,
            "proxy-url": cluster.proxy_url,
            "config": extensions.get("client.authentication.k8s.io/exec"),
        }
        spec["cluster"] = {key: value for key, value in facts.items() if value}
    info = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    return msgspec.json.encode(info).decode()
