"""Run a kubeconfig's credential plugin. It may talk to the user, as it does under kubectl."""

import asyncio
import os
from datetime import datetime

import msgspec

from isoline.kube.errors import CredentialsError
from isoline.kube.kubeconfig import Cluster, ExecPlugin


class Issued(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct):
    status: Issued


async def run_plugin(plugin: ExecPlugin, cluster: Cluster, authority: bytes, timeout: float | None) -> Issued:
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
        raise CredentialsError(
            f"cannot run {name}: {error.strerror}. {plugin.install_hint}".strip()
        ) from None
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
