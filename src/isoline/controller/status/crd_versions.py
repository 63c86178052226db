"""Which releases of Gateway API the cluster's CRDs come from, as a GatewayClass's `SupportedVersion`."""

import asyncio
from collections.abc import Callable

import msgspec

from isoline.api.kinds import KINDS
from isoline.identity import Ref
from isoline.kube.client import Client, Selection
from isoline.kube.resource import ApiResource
from isoline.kube.watch import Watch
from isoline.model.reports import Condition

CRDS = ApiResource("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", False)
CRD_NAMES = sorted(
    f"{each.plural}.{each.group}" for each in KINDS if each.group.startswith("gateway.networking.")
)

_ANNOTATION = "gateway.networking.k8s.io/bundle-version"
_SUPPORTED = ("v1.4", "v1.5", "v1.6", "v1.7")


class _Metadata(msgspec.Struct):
    annotations: dict[str, str] = {}
    generation: int = 0


class _Definition(msgspec.Struct):
    metadata: _Metadata


class CrdVersions:
    def __init__(
        self, client: Client, on_change: Callable[[Condition], None], on_new_schema: Callable[[str], None]
    ) -> None:
        """`on_new_schema` gets the name of each CRD whose spec changes."""
        self._client, self._on_change, self._on_new_schema = client, on_change, on_new_schema
        self._generations: dict[str, int] = {}
        self._by_name: dict[str, str] = {}
        self._is_whole = False

    async def run(self) -> None:
        """Watches each CRD by name, because a cluster's other CRDs can be many and large."""
        selections = (Selection(fields=f"metadata.name={name}") for name in CRD_NAMES)
        watches = [Watch(self._client, CRDS, self._observe, each) for each in selections]
        async with asyncio.TaskGroup() as tasks:
            for watch in watches:
                tasks.create_task(watch.run())
            for watch in watches:
                await watch.synced.wait()
            self._is_whole = True
            self._report()

    def _observe(self, ref: Ref, raw: bytes | None) -> None:
        if raw is None:
            self._by_name.pop(ref.name, None)
        else:
            metadata = msgspec.json.decode(raw, type=_Definition).metadata
            self._by_name[ref.name] = metadata.annotations.get(_ANNOTATION, "")
            if self._generations.get(ref.name, metadata.generation) != metadata.generation:
                self._on_new_schema(ref.name)
            self._generations[ref.name] = metadata.generation
        self._report()

    def _report(self) -> None:
        if self._is_whole and self._by_name:
            self._on_change(_condition(sorted(set(self._by_name.values()))))


def _condition(versions: list[str]) -> Condition:
    message = f"The Gateway API CRDs are of {' and '.join(each or 'no stated version' for each in versions)}"
    if all(".".join(each.split(".")[:2]) in _SUPPORTED for each in versions):
        return Condition("SupportedVersion", True, "SupportedVersion", message)
    message += f". isoline supports {', '.join(_SUPPORTED)}, and reads others as far as it can"
    return Condition("SupportedVersion", False, "UnsupportedVersion", message)
