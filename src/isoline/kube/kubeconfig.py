"""Find out which API server to call and as whom, from kubeconfig files or the pod's service account."""

import ipaddress
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from msgspec.structs import replace
from yarl import URL

from isoline.files.errors import ParseError
from isoline.files.parse import parse
from isoline.kube.errors import CredentialsError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class _Entry(msgspec.Struct, frozen=True, rename="kebab"):
    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"  # Entries hold tokens and keys.


class Variable(_Entry, frozen=True):
    name: str
    value: str = ""


class Extension(_Entry, frozen=True):
    name: str
    extension: Any = None


class ExecPlugin(_Entry, frozen=True, rename="camel"):
    command: str
    api_version: str
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["", "IfAvailable", "Never", "Always"] = ""


class AuthProvider(_Entry, frozen=True):
    name: str
    config: dict[str, str] = {}


class Cluster(_Entry, frozen=True):
    server: str
    certificate_authority: str = ""
    certificate_authority_data: bytes = b""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: tuple[Extension, ...] = ()

    @property
    def is_local(self) -> bool:
        host = URL(self.server).host or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"


class User(_Entry, frozen=True):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: bytes = b""
    client_key: str = ""
    client_key_data: bytes = b""
    exec: ExecPlugin | None = None
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}
    username: str = ""
    password: str = ""
    auth_provider: AuthProvider | None = None


class _Context(_Entry, frozen=True):
    cluster: str
    user: str = ""
    namespace: str = ""


@dataclass(frozen=True)
class Access:
    """A cluster, the user to authenticate as, and the default namespace."""

    cluster: Cluster
    user: User
    namespace: str = "default"
    plugin_timeout: float | None = None
    """None by default, because a person may be logging in."""


_Documents = Sequence[tuple[Path, dict[str, Any]]]
_E = TypeVar("_E", bound=_Entry)
_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_BASE64_KEYS = ("certificate-authority-data", "client-certificate-data", "client-key-data")


def find_access(
    kubeconfig: Path | None = None,
    environ: Mapping[str, str] = os.environ,
    service_account: Path = SERVICE_ACCOUNT,
    context: str | None = None,
) -> Access:
    """As kubectl does: the files, and the pod's service account only if they choose no context."""
    listed = environ.get("KUBECONFIG")
    names = listed.split(os.pathsep) if listed else [f"{environ.get('HOME', '')}/.kube/config"]
    files = [kubeconfig] if kubeconfig else [Path(name) for name in names if os.access(name, os.F_OK)]
    documents = [(file, _read(file)) for file in files]
    chosen = context or next(filter(None, (each.get("current-context") for _, each in documents)), None)
    in_pod = bool(environ.get("KUBERNETES_SERVICE_HOST"))
    namespace = _pod_namespace(environ, service_account) if in_pod else "default"
    if chosen and files:
        return _from_files(documents, chosen, namespace)
    if in_pod and not context:
        return _in_cluster(environ, service_account, namespace)
    if files:
        raise CredentialsError(
            f"{files[0]}: no current-context; pass --context, or use kubectl config use-context"
        )
    if listed:
        raise CredentialsError(f"KUBECONFIG names no file that exists: {listed}")
    if context:
        raise CredentialsError(f'found no kubeconfig for the context "{context}": pass --kubeconfig')
    raise CredentialsError("found no cluster: pass --kubeconfig, set KUBECONFIG, or run in a pod")


def _pod_namespace(environ: Mapping[str, str], account: Path) -> str:
    file = account / "namespace"
    return environ.get("POD_NAMESPACE") or (file.read_text().strip() if file.exists() else "") or "default"


def _in_cluster(environ: Mapping[str, str], account: Path, namespace: str) -> Access:
    if not (account / "token").exists():
        raise CredentialsError(f"{account / 'token'} is missing: set automountServiceAccountToken on the pod")
    host, port = environ["KUBERNETES_SERVICE_HOST"], environ.get("KUBERNETES_SERVICE_PORT", "443")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = Cluster(server, certificate_authority=str(account / "ca.crt"))
    return Access(cluster, User(token_file=str(account / "token")), namespace)


def _from_files(documents: _Documents, name: str, default_namespace: str) -> Access:
    context = _entry(documents, "context", name, _Context)
    cluster = _entry(documents, "cluster", context.cluster, Cluster)
    is_plain = cluster.server.lower().startswith("http://")
    # Like kubectl, send no credentials over a network in clear text.
    wants_user = context.user and (not is_plain or _at(context, cluster, "http").is_local)
    user = _entry(documents, "user", context.user, User) if wants_user else User()
    if user.auth_provider and user.auth_provider.name != "oidc":
        raise CredentialsError(
            f'user "{context.user}": kubectl no longer has the auth-provider {user.auth_provider.name}; '
            "use a token, a client certificate or an exec plugin"
        )
    verifies = cluster.certificate_authority or cluster.certificate_authority_data
    uses_tls = verifies or cluster.insecure_skip_tls_verify or user != User()
    cluster = _at(context, cluster, "https" if uses_tls else "http")
    return Access(cluster, user, context.namespace or default_namespace)


def _at(context: _Context, cluster: Cluster, default_scheme: str) -> Cluster:
    """The cluster, with a `server` that a path can be added to."""
    try:
        url = URL(cluster.server if "://" in cluster.server else f"{default_scheme}://{cluster.server}")
        if url.host and url.scheme in ("http", "https") and url.user is None:
            return replace(cluster, server=str(url.with_query(None).with_fragment(None)))
    except ValueError:
        pass
    raise CredentialsError(f'cluster "{context.cluster}": server must be a URL such as https://host:6443')


def _read(file: Path) -> dict[str, Any]:
    try:
        first = next(parse(file.read_bytes()), None)
    except OSError as error:
        raise CredentialsError(f"{file}: {error.strerror}") from None
    except ParseError as error:
        raise CredentialsError(f"{file}:{error.line}: {error.message}") from None
    document = (first and first.value) or {}
    if not isinstance(document, dict):
        raise CredentialsError(f"{file}: not a kubeconfig file")
    return document


def _entry(documents: _Documents, section: str, name: str, entry_type: type[_E]) -> _E:
    """As in kubectl, the first file that defines a name supplies the whole entry."""
    for file, document in documents:
        try:
            for item in msgspec.convert(document.get(f"{section}s") or [], list[dict[str, Any]]):
                if item.get("name") == name:
                    fields = msgspec.convert(item.get(section) or {}, dict[str, Any])
                    return msgspec.convert(_normalized(fields, file.absolute().parent), entry_type)
        except msgspec.ValidationError as error:
            raise CredentialsError(f'{file}: {section} "{name}": {error}') from None
    files = ", ".join(str(file) for file, _ in documents)
    raise CredentialsError(f'{files}: there is no {section} named "{name}"')


def _normalized(fields: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Drop the nulls that kubectl writes, unfold base64, and anchor relative paths at the file's folder."""
    result = {key: value for key, value in fields.items() if value is not None}
    for key, value in result.items():
        if key in ("exec", "auth-provider") and isinstance(value, dict):
            result[key] = _normalized(value, folder)
        elif key == "env" and isinstance(value, list):
            result[key] = [_normalized(each, folder) if isinstance(each, dict) else each for each in value]
        elif key in _BASE64_KEYS and isinstance(value, str):
            result[key] = "".join(value.split())
        elif isinstance(value, str) and value and (key in _PATH_KEYS or (key == "command" and "/" in value)):
            result[key] = str(folder / value)
    return result
