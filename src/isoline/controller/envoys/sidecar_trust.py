"""Keeps the xDS trust bundle in a ConfigMap of each namespace that has sidecars."""

import msgspec

from isoline.config.keys import Config
from isoline.controller.reconciling import keep_reconciled
from isoline.controller.work_queue import WorkQueue
from isoline.identity import Ref
from isoline.kube.client import Client, Json, Selection
from isoline.kube.errors import NAMESPACE_TERMINATING, KubeError, NotFoundError
from isoline.kube.resource import ApiResource
from isoline.kube.watch import Watch
from isoline.provision.manifests import trust_data
from isoline.provision.sidecar import MESH_LABEL, TRUST_CONFIG_MAP

_NAMESPACES = ApiResource("v1", "Namespace", "namespaces", namespaced=False)
_CONFIG_MAPS = ApiResource("v1", "ConfigMap", "configmaps")
_WRITERS = 4


class SidecarTrust:
    """A namespace that loses its label still gets updates, since its pods keep their sidecars."""

    def __init__(self, client: Client, config: Config) -> None:
        self._client, self._config = client, config
        self._data: dict[str, str] = {}
        self._labelled: set[str] = set()
        self._live: dict[str, Json] = {}
        """The data of each ConfigMap, by its namespace."""
        self._queue: WorkQueue[str] = WorkQueue(_WRITERS)

    def trust(self, bundle: str) -> None:
        self._data = trust_data(bundle)
        self._reconsider_all()

    async def lead(self) -> None:
        self._labelled, self._live = set(), {}
        labelled, named = Selection(labels=f"{MESH_LABEL}=enabled"), f"metadata.name={TRUST_CONFIG_MAP}"
        watches = [Watch(self._client, _NAMESPACES, self._observe_namespace, labelled)] + [
            Watch(self._client, _CONFIG_MAPS, self._observe_config_map, Selection(namespace, fields=named))
            for namespace in self._config.watch_namespaces or [""]
        ]
        await keep_reconciled(self, self._client, watches, self._queue, self._reconsider_all, self._publish)

    def _reconsider_all(self) -> None:
        for namespace in self._labelled | self._live.keys():
            self._queue.add(namespace)

    def _observe_namespace(self, ref: Ref, raw: bytes | None) -> None:
        if raw and self._config.watches(ref.name):
            self._labelled.add(ref.name)
            self._queue.add(ref.name)
        else:
            self._labelled.discard(ref.name)

    def _observe_config_map(self, ref: Ref, raw: bytes | None) -> None:
        if raw is None:
            del self._live[ref.namespace]
        else:
            self._live[ref.namespace] = msgspec.json.decode(raw).get("data", {})
        self._queue.add(ref.namespace)

    async def _publish(self, namespace: str) -> None:
        is_needed = namespace in self._labelled or namespace in self._live
        if is_needed and not self._data.items() <= self._live.get(namespace, {}).items():
            labels = {"app.kubernetes.io/managed-by": "isoline"}
            metadata = {"namespace": namespace, "name": TRUST_CONFIG_MAP, "labels": labels}
            manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": self._data}
            try:
                await self._client.apply(_CONFIG_MAPS, manifest)
            except KubeError as error:
                if not (isinstance(error, NotFoundError) or NAMESPACE_TERMINATING in str(error)):
                    raise
