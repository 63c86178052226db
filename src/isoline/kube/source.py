"""Watch every kind that the cluster serves, as CRDs are installed, upgraded and removed."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from isoline.identity import Ref
from isoline.kube.client import Client, Selection
from isoline.kube.errors import KubeError, NotFoundError
from isoline.kube.resource import ApiResource, metadata_of, version_path
from isoline.kube.watch import OnChange, Watch

log = logging.getLogger(__name__)

DISCOVERY_SECONDS = 2.0
HOLD_SECONDS = 10.0
"""How long `caught_up` waits for a broken watch. Twice the longest pause between its attempts."""
_HOLD_POLL_SECONDS = 0.05


class WatchedKind(NamedTuple):
    """A kind to watch, in each version that we can read, the best first."""

    versions: tuple[ApiResource, ...]
    labels: str = ""
    fields: str = ""


async def _best_versions(
    client: Client, kinds: Sequence[WatchedKind]
) -> dict[WatchedKind, ApiResource | None]:
    """None for a kind that the cluster does not serve."""
    served: set[tuple[str, str]] = set()
    for version in sorted({resource.api_version for watched in kinds for resource in watched.versions}):
        with suppress(NotFoundError):
            document = await client.read(version_path(version))
            served.update((version, resource["name"]) for resource in document.get("resources") or ())
    return {
        watched: next((each for each in watched.versions if (each.api_version, each.plural) in served), None)
        for watched in kinds
    }


class _KindWatches:
    """The watches of one kind: one for the cluster, or one for each namespace."""

    def __init__(self) -> None:
        self.watches: list[Watch] = []
        self.tasks: list[asyncio.Task[None]] = []
        self.missing = True
        self.crd_changed = False

    def mark_missing(self) -> None:
        self.missing = True

    async def stop(self) -> None:
        for task in self.tasks:
            task.cancel()
        if self.tasks:
            await asyncio.wait(self.tasks)
        self.tasks = []


class ClusterSource:
    """Reports objects to `on_change`, and the names of the kinds that are not served to `on_absent`.

    Discovery is polled only for kinds that have no working watch, or whose CRD changed. Objects are dropped
    only when both discovery and the watch say that their kind is gone.
    """

    def __init__(
        self,
        client: Client,
        kinds: Sequence[WatchedKind],
        namespaces: Sequence[str],
        on_change: OnChange,
        on_absent: Callable[[frozenset[str]], None],
    ) -> None:
        self._client = client
        self._kinds = {watched: _KindWatches() for watched in kinds}
        self._namespaces = namespaces
        self.watches_all_namespaces = not namespaces
        self._on_change = on_change
        self._on_absent = on_absent
        self._absent: frozenset[str] | None = None
        self._discovered = asyncio.Event()
        self._crd_changed = asyncio.Event()
        self._served: dict[str, ApiResource] = {}

    def resource(self, kind: str) -> ApiResource | None:
        """The version through which we read that kind now."""
        return self._served.get(kind)

    def read_afresh(self, crd_name: str) -> None:
        """The open watches of a changed CRD still drop its new fields, and would resume past them."""
        for watched, followed in self._kinds.items():
            resource = watched.versions[0]
            if crd_name == f"{resource.plural}.{resource.api_version.partition('/')[0]}":
                followed.crd_changed = True
                self._crd_changed.set()

    async def synced(self) -> None:
        """Return once every served kind has been listed whole."""
        await self._discovered.wait()
        for followed in self._kinds.values():
            for watch in followed.watches:
                await watch.synced.wait()

    async def caught_up(self) -> None:
        """Wait while any watch is behind. If others work, give up `HOLD_SECONDS` after the last change."""
        while True:
            watches = [watch for kind in self._kinds.values() if not kind.missing for watch in kind.watches]
            behind = sum(watch.behind for watch in watches)
            if not behind:
                return
            given_up_at = max(watch.changed_at for watch in watches) + HOLD_SECONDS
            if behind < len(watches) and time.monotonic() > given_up_at:
                return
            await asyncio.sleep(_HOLD_POLL_SECONDS)

    async def catch_up(self, kind: str, part: Selection, deletions: bool = False) -> None:
        """Return once the objects of that kind which exist now in `part` have been reported."""
        for watched, followed in self._kinds.items():
            if watched.versions[0].kind == kind and not followed.missing:
                await asyncio.gather(*(watch.catch_up(part, deletions) for watch in followed.watches))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                try:
                    await self._discover(group)
                except KubeError as error:
                    self._client.problems.report(self, error)
                else:
                    self._client.problems.clear(self)
                    self._discovered.set()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._crd_changed.wait(), DISCOVERY_SECONDS)
                self._crd_changed.clear()

    async def _discover(self, group: asyncio.TaskGroup) -> None:
        unsure = [watched for watched, each in self._kinds.items() if each.missing or each.crd_changed]
        for watched, resource in (await _best_versions(self._client, unsure)).items():
            if not resource and not self._kinds[watched].missing:
                continue
            await self._kinds[watched].stop()
            if resource:
                self._follow(watched, resource, group)
            else:
                self._drop(watched)
        absent = frozenset(watched.versions[0].kind for watched in self._kinds) - self._served.keys()
        if absent != self._absent:
            self._absent = absent
            self._on_absent(absent)

    def _follow(self, watched: WatchedKind, resource: ApiResource, group: asyncio.TaskGroup) -> None:
        followed = self._kinds[watched]
        if self._discovered.is_set() and self._served.get(resource.kind) != resource:
            log.info("Now watching %s at %s.", resource.kind, resource.api_version)
        for watch in followed.watches:
            watch.switch_to(resource)
            if followed.crd_changed:
                watch.expect_stale_schema()
        if not followed.watches:
            for namespace in (resource.namespaced and self._namespaces) or [""]:
                selection = Selection(namespace, watched.labels, watched.fields)
                followed.watches.append(
                    Watch(self._client, resource, self._on_change, selection, followed.mark_missing)
                )
        followed.missing = followed.crd_changed = False
        followed.tasks = [group.create_task(watch.run()) for watch in followed.watches]
        self._served[resource.kind] = resource

    def _drop(self, watched: WatchedKind) -> None:
        followed = self._kinds[watched]
        for watch in followed.watches:
            watch.forget_all()
            watch.synced.set()  # Release anyone who still waits for the first list.
        if gone := self._served.pop(watched.versions[0].kind, None):
            log.info("The cluster no longer serves %s.", gone.kind)


async def list_once(
    client: Client, kinds: Sequence[WatchedKind], namespaces: Sequence[str] = ()
) -> dict[Ref, bytes]:
    """The JSON of every object of those kinds that the cluster serves. Raises `KubeError`."""
    resources = await _best_versions(client, kinds)
    found: dict[Ref, bytes] = {}

    async def read(watched: WatchedKind) -> None:
        if (resource := resources[watched]) is None:
            return
        for namespace in (resource.namespaced and namespaces) or [""]:
            async for page in client.pages(resource, Selection(namespace, watched.labels, watched.fields)):
                for raw in map(bytes, page.items or ()):
                    metadata = metadata_of(raw)
                    found[Ref(resource.kind, metadata.namespace * resource.namespaced, metadata.name)] = raw

    for outcome in await asyncio.gather(*map(read, kinds), return_exceptions=True):
        if outcome is not None:
            raise outcome
    return found
