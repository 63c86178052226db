"""The data of Secrets and ConfigMaps, which the controller holds only while the compiler reads it.

Unreferenced data is private and can be large, so it is trimmed from the object. If a compile reads a trimmed
object, that object is fetched and the compile resumes, before anything is published.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from msgspec.structs import asdict

from isoline.api.decode import decode_json
from isoline.api.kubernetes.core import ConfigMap, Secret, SecretData
from isoline.api.schema.declarations import EMPTY, FrozenMap
from isoline.api.schema.resource import Resource
from isoline.compile.objects import Objects
from isoline.identity import Ref
from isoline.incremental import Graph
from isoline.kube.client import Client, Selection
from isoline.kube.errors import KubeError
from isoline.kube.resource import ApiResource, metadata_of

T = TypeVar("T")
Text = TypeVar("Text", str, bytes)

# Small certificates are always kept. Otherwise a start would fetch thousands, one by one.
_CERTIFICATE_KEYS = ("ca.crt", "crl.pem", "tls.crt", "tls.key")
_MAX_UNREAD_BYTES = 16 << 10
_CONCURRENT_FETCHES = 8
_LONGEST_REVIEW_SECONDS = 1.0
_NO_SECRET_DATA: SecretData[bytes] = SecretData()
_KINDS: dict[str, type[Resource]] = {Secret.kind: Secret, ConfigMap.kind: ConfigMap}


class _TrimmedSecret(Secret, frozen=True, kw_only=True):
    pass


class _TrimmedConfigMap(ConfigMap, frozen=True, kw_only=True):
    pass


def trimmed(record: Resource) -> Resource:
    kept: dict[str, Any]
    if isinstance(record, Secret) and (data := _certificates(record.data)) != record.data:
        kept = {"data": SecretData(data) or _NO_SECRET_DATA, "string_data": _NO_SECRET_DATA}
        return _TrimmedSecret(**asdict(record) | kept)
    if isinstance(record, ConfigMap) and _certificates(entries := record.entries()) != entries:
        kept = {"data": FrozenMap(_certificates(record.data)) or EMPTY, "binary_data": EMPTY}
        return _TrimmedConfigMap(**asdict(record) | kept)
    return record


def _certificates(data: Mapping[str, Text]) -> dict[str, Text]:
    found = {key: data[key] for key in _CERTIFICATE_KEYS if key in data}
    return found if sum(map(len, found.values())) <= _MAX_UNREAD_BYTES else {}


class Contents:
    def __init__(self, client: Client, graph: Graph, objects: Objects) -> None:
        self._client, self._graph, self._objects = client, graph, objects
        self._fetches = asyncio.Semaphore(_CONCURRENT_FETCHES)
        self._touched: set[Ref] = set()
        for kind in _KINDS.values():
            objects.of(kind).note_readers_in(self._touched)

    def is_read(self, ref: Ref) -> bool:
        return self._objects.of(_KINDS[ref.kind]).is_read(ref)

    async def complete(self, changed: Iterable[Ref] = ()) -> bool:
        """Fetch what the compile read and trim what it did not. Returns whether it must compile again."""
        refs = self._take_touched() | {ref for ref in changed if ref.kind in _KINDS}
        found = {ref: record for ref in refs if (record := self._objects.find(ref))}
        self._objects.apply({ref: trimmed(record) for ref, record in found.items() if not self.is_read(ref)})
        lacking = [ref for ref in found if self.is_read(ref) and self._is_trimmed(ref)]
        self._objects.apply(await self._fetch_all(lacking, self._fetch_until_done))
        return not self._graph.is_settled

    async def for_dry_run(self, dry_run: Callable[[], T]) -> T:
        """Repeat a dry run, fetching the trimmed objects that it reads, until none is left or time is up."""
        result = dry_run()
        originals: dict[Ref, Resource | None] = {}
        try:
            with suppress(KubeError, TimeoutError):
                async with asyncio.timeout(_LONGEST_REVIEW_SECONDS):
                    while lacking := list(filter(self._is_trimmed, self._take_touched())):
                        originals |= {ref: self._objects.find(ref) for ref in lacking}
                        self._objects.apply(await self._fetch_all(lacking, self._fetch))
                        self._graph.settle()
                        result = dry_run()
        finally:
            self._objects.apply(originals)
            self._graph.settle()
        return result

    def _take_touched(self) -> set[Ref]:
        touched = set(self._touched)
        self._touched.clear()
        return touched

    def _is_trimmed(self, ref: Ref) -> bool:
        return isinstance(self._objects.find(ref), _TrimmedSecret | _TrimmedConfigMap)

    @staticmethod
    async def _fetch_all(
        refs: Collection[Ref], fetch: Callable[[Ref], Awaitable[Resource | None]]
    ) -> dict[Ref, Resource | None]:
        return dict(zip(refs, await asyncio.gather(*map(fetch, refs)), strict=True))

    async def _fetch_until_done(self, ref: Ref) -> Resource | None:
        """Never gives up: compiling without the data would make valid routes answer 500."""
        return await self._client.problems.retry((self, ref), lambda: self._fetch(ref), longest_pause=5)

    async def _fetch(self, ref: Ref) -> Resource | None:
        """Uses `list`, which the watch needs anyway, so that no `get` permission is required."""
        kind = _KINDS[ref.kind]
        resource = ApiResource(kind.group_version(), kind.kind, kind.plural)
        selection = Selection(ref.namespace, fields=f"metadata.name={ref.name}")
        async with self._fetches:
            pages = self._client.pages(resource, selection)
            items = [bytes(item) async for page in pages for item in page.items or ()]
        return next((decode_json(kind, each) for each in items if metadata_of(each).name == ref.name), None)
