"""`--cluster`: a live cluster's objects, and the configuration that isoline runs with there."""

import asyncio
from pathlib import Path

from isoline.api.decode import decode_json
from isoline.api.kubernetes.core import ConfigMap
from isoline.cli.main import InputError
from isoline.config.file import ConfigError
from isoline.config.keys import Config, load_config
from isoline.controller.ingest.intake import watched_kinds
from isoline.identity import Ref
from isoline.kube.client import Client
from isoline.kube.errors import ForbiddenError, KubeError
from isoline.kube.kubeconfig import find_access
from isoline.kube.resource import ApiResource
from isoline.kube.source import WatchedKind, list_once

_CHART_LABELS = "app.kubernetes.io/name=isoline,app.kubernetes.io/component=controller"
_CONFIG_KEY = "config.yaml"
_WORKLOADS = [
    WatchedKind((ApiResource("apps/v1", kind, f"{kind.lower()}s"),)) for kind in ("Deployment", "DaemonSet")
]
_Cluster = tuple[dict[Ref, bytes], Config, str]
"""Each object's JSON, the configuration, and the namespace that isoline runs in."""


def read_cluster(
    kubeconfig: Path | None,
    context: str | None,
    config_file: Path | None,
    workloads: bool,
    **lists: tuple[str, ...],
) -> _Cluster:
    async def read() -> _Cluster:
        async with Client(find_access(kubeconfig, context=context)) as client:
            installed = await _installed_configs(client)
            config = _config(installed, config_file, lists)
            namespace = next(iter(installed)).namespace if len(installed) == 1 else client.namespace
            kinds = watched_kinds() + _WORKLOADS * workloads
            documents = await list_once(client, kinds, config.watch_namespaces)
            return documents, config, namespace

    try:
        return asyncio.run(read())
    except ForbiddenError as error:
        raise InputError(f"--cluster needs permission to {error.action}: {error}") from None
    except (KubeError, ConfigError) as error:
        raise InputError(str(error)) from None


async def _installed_configs(client: Client) -> dict[Ref, str]:
    watched = next(each for each in watched_kinds() if each.versions[0].kind == ConfigMap.kind)
    try:
        found = await list_once(client, [watched._replace(labels=_CHART_LABELS)])
    except ForbiddenError:
        return {}  # With watchNamespaces in --config, those namespaces are all that must be readable.
    texts = {ref: decode_json(ConfigMap, raw).data.get(_CONFIG_KEY) for ref, raw in found.items()}
    return {ref: text for ref, text in sorted(texts.items()) if text is not None}


def _config(installed: dict[Ref, str], file: Path | None, lists: dict[str, tuple[str, ...]]) -> Config:
    if file or not installed:
        return load_config(file, None, None, **lists)
    if len(installed) > 1:
        raise InputError(f"{' and '.join(map(str, installed))} each configure isoline; pass --config")
    ((ref, text),) = installed.items()
    return load_config(Path(str(ref)), None, text.encode(), **lists)
