"""Follow one resource for ever: list it, watch it, and list again when the watch cannot resume."""

import asyncio
import functools
import logging
import math
import random
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

import msgspec

from isoline.identity import Ref
from isoline.kube.client import EVERYTHING, Client, Selection
from isoline.kube.errors import ApiError, GoneError, KubeError, NotFoundError, UnreachableError, api_error
from isoline.kube.resource import ApiResource, metadata_of
from isoline.kube.retries import Backoff

log = logging.getLogger(__name__)

OnChange = Callable[[Ref, bytes | None], None]
"""Gets an object's JSON, or None once it is gone. Built-in kinds may lack `kind` and `apiVersion` there."""

# The server ends each watch after one to two of these periods, so a longer silence means a dead connection.
WATCH_SECONDS = 45
GRACE_SECONDS = 10
# A watch can be accepted and then fail with its first event, so it counts as working only after this long.
STEADY_SECONDS = 1

_STREAMING_LIST = {"sendInitialEvents": "true", "resourceVersionMatch": "NotOlderThan"}
_END_OF_LIST = b'"k8s.io/initial-events-end"'


class _Event(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


_EVENT = msgspec.json.Decoder(_Event)
_shared = functools.lru_cache(maxsize=256)(str)  # One copy of a namespace's name.


class Watch:
    """Calls `on_change` for every object that is new, different or gone, while `run` runs.

    `synced` is set when the first list is whole. A later list reports only what differs, all in one step.
    `on_missing` is called when the resource is not served, as after the removal of its CRD.
    """

    def __init__(
        self,
        client: Client,
        resource: ApiResource,
        on_change: OnChange,
        selection: Selection = EVERYTHING,
        on_missing: Callable[[], None] | None = None,
    ) -> None:
        self.resource = resource
        self.synced = asyncio.Event()
        self._client = client
        self._on_change = on_change
        self._on_missing = on_missing
        self._selection = selection
        self._versions: dict[Ref, str] = {}
        self._resume_from = ""
        self._ahead: dict[Ref, str] = {}
        """Versions that `catch_up` reported ahead of the watch. Older watch events must not undo them."""
        self._streaming = True
        self._may_be_stale = False
        self.behind = False
        """True from a failure until the watch has caught up again."""
        self.changed_at = -math.inf
        """When the watch last failed or, after that, first reconnected."""
        self._reconnected = False
        self._list_ended = asyncio.Event()
        self._steady = False
        self._steady_timer: asyncio.TimerHandle | None = None
        self._listed: set[Ref] = set()
        self._held_back: list[tuple[Ref, str, bytes]] = []

    async def run(self) -> None:
        backoff = Backoff(longest=5)
        try:
            while True:
                self._steady, failure = False, None
                try:
                    await self._follow()
                except KubeError as error:
                    failure = error
                    self._handle(error)
                finally:
                    if self._steady_timer:
                        self._steady_timer.cancel()
                if self._may_be_stale and self._resume_from:
                    self._may_be_stale = False
                    self.switch_to(self.resource)
                if self._steady:
                    backoff.reset()
                if failure or not self._steady:  # Pause only then: other kinds would get ahead.
                    await asyncio.sleep(backoff.pause(failure))
        finally:
            self.behind = False
            self._client.problems.clear(self)

    async def catch_up(self, part: Selection, deletions: bool = False) -> None:
        """List `part` of the selection now and report its objects, without waiting for the watch.

        With `deletions`, also report the objects that are gone. That scans every known object, and `part`
        must then be a whole namespace or more.
        """
        namespace = part.namespace or self._selection.namespace
        if self._selection.namespace not in ("", namespace):
            return
        labels, fields = (
            ",".join(filter(None, both)) for both in zip(self._selection[1:], part[1:], strict=True)
        )
        selection = Selection(namespace, labels, fields)
        pages = [page async for page in self._client.pages(self.resource, selection)]
        while not self._resume_from:  # A running list may be older, and would undo this one.
            self._list_ended.clear()
            await self._list_ended.wait()
        listed = set()
        for raw in (bytes(item) for page in pages for item in page.items or ()):
            ref, version = self._identify(raw)
            listed.add(ref)
            if self._is_newer(ref, version):
                self._ahead[ref] = version
                self._put(ref, version, raw)
        version = pages[0].metadata.resource_version
        for ref in self._versions.keys() - listed if deletions else ():
            if namespace in ("", ref.namespace) and self._is_newer(ref, version):
                self._ahead[ref] = version
                self._remove(ref)

    def switch_to(self, resource: ApiResource) -> None:
        """Read the same objects through another served version, from the next `run` on."""
        self.resource = resource
        self._resume_from = ""
        self._versions = dict.fromkeys(self._versions, "")

    def expect_stale_schema(self) -> None:
        """List again after the next watch, which the server ends soon if it still had the old schema."""
        self._may_be_stale = True

    def forget_all(self) -> None:
        """Report every object as gone."""
        for ref in list(self._versions):
            self._remove(ref)

    def _handle(self, error: KubeError) -> None:
        if not self.behind:
            self.changed_at, self._reconnected = time.monotonic(), False
        self.behind = not isinstance(error, NotFoundError)
        # 504 is "Too large resource version": etcd was restored from a backup.
        if isinstance(error, GoneError) or (isinstance(error, ApiError) and error.code == 504):
            self._resume_from = ""
        if isinstance(error, NotFoundError) and self._on_missing:
            self._on_missing()
        elif isinstance(error, GoneError) or self._steady:  # If it is serious, the next attempt fails too.
            log.debug("The watch of %s starts again: %s", self.resource, error)
        else:
            self._client.problems.report(self, error)

    async def _follow(self) -> None:
        """Run one watch to its end, after a list if there is no version to resume from."""
        if not self._resume_from and self._streaming:
            await self._stream_list_and_watch()
            if self._resume_from:
                return
        if not self._resume_from:
            await self._list_pages()
        await self._consume({"resourceVersion": self._resume_from})

    async def _stream_list_and_watch(self) -> None:
        """Leaves `_resume_from` empty if the list must be paged. Old servers and old etcds cannot stream."""
        self._begin_list()
        try:
            await self._consume(_STREAMING_LIST)
        except ApiError as error:
            if self._resume_from or error.code in (401, 404, 429, 503):
                raise
            log.debug("Cannot stream the list of %s: %s", self.resource, error)
            if error.code == 403:
                return  # Says nothing about streaming. The paged list names the missing permission.
        self._streaming = bool(self._resume_from)

    async def _list_pages(self) -> None:
        self._begin_list()
        version = ""
        async for page in self._client.pages(self.resource, self._selection):
            version = page.metadata.resource_version
            for item in page.items or ():
                self._add_listed(bytes(item))
        self._end_list(version)

    async def _consume(self, options: dict[str, str]) -> None:
        async with aclosing(self._events(options)) as events:
            async for kind, raw in events:
                if kind == "ERROR":
                    raise api_error(raw, f"watch {self.resource}")
                if self._resume_from:
                    self._apply(kind, raw)
                elif kind == "ADDED":
                    self._add_listed(raw)
                elif kind == "BOOKMARK" and _END_OF_LIST in raw:
                    self._end_list(metadata_of(raw).resource_version)
                    self._opened()
                else:
                    return  # An ordinary watch: this server ignores sendInitialEvents.

    async def _events(self, options: dict[str, str]) -> AsyncGenerator[tuple[str, bytes]]:
        seconds = random.randint(WATCH_SECONDS, 2 * WATCH_SECONDS)
        options = options | {"allowWatchBookmarks": "true", "timeoutSeconds": str(seconds)}
        lines = self._client.watch(
            self.resource, self._selection, options, seconds + GRACE_SECONDS, self._opened
        )
        async with aclosing(lines):
            async for line in lines:
                try:
                    event = _EVENT.decode(line)
                except msgspec.DecodeError:
                    raise UnreachableError(
                        f"the watch of {self.resource} sent something that is no event"
                    ) from None
                yield event.type, bytes(event.object)

    def _opened(self) -> None:
        self._note_reconnect()
        if self._resume_from:
            self._steady_timer = asyncio.get_running_loop().call_later(STEADY_SECONDS, self._proved_steady)

    def _note_reconnect(self) -> None:
        if self.behind and not self._reconnected:
            self.changed_at, self._reconnected = time.monotonic(), True

    def _proved_steady(self) -> None:
        self._steady, self.behind = True, False
        self._client.problems.clear(self)

    def _apply(self, kind: str, raw: bytes) -> None:
        ref, version = self._identify(raw)
        if kind == "BOOKMARK":
            self._ahead = {key: at for key, at in self._ahead.items() if _position(at) > _position(version)}
        elif ref not in self._ahead or self._is_newer(ref, version):
            if kind == "DELETED":
                self._remove(ref)
            else:
                self._put(ref, version, raw)
        self._resume_from = version

    def _is_newer(self, ref: Ref, version: str) -> bool:
        return _position(version) > max(_position(self._resume_from), _position(self._ahead.get(ref, "")))

    def _begin_list(self) -> None:
        self._listed, self._held_back = set(), []

    def _add_listed(self, raw: bytes) -> None:
        ref, version = self._identify(raw)
        self._listed.add(ref)
        if self._versions.get(ref) == version:
            return
        if self.synced.is_set():
            self._held_back.append((ref, version, raw))
        else:
            self._put(ref, version, raw)  # The first list is not used before its end, so do not buffer.

    def _end_list(self, version: str) -> None:
        for change in self._held_back:
            self._put(*change)
        for ref in self._versions.keys() - self._listed:
            self._remove(ref)
        self._begin_list()
        self._resume_from, self._ahead = version, {}
        self._note_reconnect()
        self.behind = False
        self._list_ended.set()
        self.synced.set()

    def _identify(self, raw: bytes) -> tuple[Ref, str]:
        metadata = metadata_of(raw)
        return Ref(self.resource.kind, _shared(metadata.namespace), metadata.name), metadata.resource_version

    def _put(self, ref: Ref, version: str, raw: bytes) -> None:
        self._versions[ref] = version
        self._on_change(ref, raw)

    def _remove(self, ref: Ref) -> None:
        if self._versions.pop(ref, None) is not None:
            self._on_change(ref, None)


def _position(version: str) -> tuple[int, str]:
    """Orders the versions of one resource, which are decimal numbers of any size."""
    return len(version), version
