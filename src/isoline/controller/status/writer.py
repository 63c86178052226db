"""Writes each object's desired status, concurrently, and only if it differs from the stored one."""

import asyncio
import logging
import time
import zlib
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from isoline.controller.observe.metrics import Metrics
from isoline.controller.work_queue import WorkQueue
from isoline.identity import Ref
from isoline.kube.client import Client, Json
from isoline.kube.errors import ApiError, ConflictError, KubeError, NotFoundError
from isoline.kube.resource import ApiResource, timestamp
from isoline.kube.retries import Backoff
from isoline.status.merge import only_counts_routes, status_patch

log = logging.getLogger(__name__)

HOLD_SECONDS = 0.9
"""How long a Pending status is held back for Ready. The write must fit in the rest of a second."""

_GIVE_WAY_SECONDS = 0.02  # A change reaches the proxies first, and its status then needs working out once.
_HEAD_START_PER_OBJECT, _LONGEST_HEAD_START, _HEAD_START_POLL = 0.001, 10, 0.05
_CONCURRENT_WRITES = 8
_UNPROCESSABLE = 422
_WINDOW_BITS = -11
# With this dictionary a route's status takes 135 bytes in place of 330, which saves 1 MB at 5,000 routes.
_ZLIB_DICTIONARY = (
    b'{"parents":[{"conditions":[{"lastTransitionTime":"","message":"The route is accepted",'
    b'"observedGeneration":1,"reason":"Accepted","status":"True","type":"Accepted"},'
    b"All references are resolved ResolvedRefs Every proxy serves this generation isoline.dev/Ready"
    b'"}],"controllerName":"isoline.dev/gateway-controller",'
    b'"parentRef":{"group":"gateway.networking.k8s.io","kind":"Gateway","name":"","namespace":"'
)


class Observed(NamedTuple):
    """An object as the watch last showed it. Its status is compressed JSON, since it is seldom read."""

    resource_version: str
    generation: int
    packed_status: bytes

    @classmethod
    def of(cls, resource_version: str, generation: int, status: bytes) -> "Observed":
        packer = zlib.compressobj(1, wbits=_WINDOW_BITS, memLevel=3, zdict=_ZLIB_DICTIONARY)
        return cls(resource_version, generation, packer.compress(status) + packer.flush())

    @property
    def status(self) -> bytes:
        return zlib.decompressobj(_WINDOW_BITS, _ZLIB_DICTIONARY).decompress(self.packed_status)


class StatusWriter:
    """Every replica tracks statuses, but only the leader runs `write_for_ever`.

    A write carries the resourceVersion that it was merged with, so it cannot undo another writer's. After a
    success or a conflict, the object is not written again until the watch delivers its new version.
    """

    def __init__(
        self,
        client: Client,
        resource_of: Callable[[str], ApiResource | None],
        wanted: Callable[[Ref], Json | None],
        owns_parent: Callable[[Ref], bool],
        metrics: Metrics,
        add_readiness: Callable[[Ref, Json, Json], bool] = lambda ref, current, wanted: False,
    ) -> None:
        """`add_readiness` adds the Ready condition to a status, and returns whether that is Pending."""
        self._add_readiness = add_readiness
        self._client = client
        self._resource_of = resource_of
        self._wanted = wanted
        self._owns_parent = owns_parent
        self._metrics = metrics
        self._observed: dict[Ref, Observed] = {}
        self._superseded: set[Ref] = set()
        self._queue: WorkQueue[Ref] = WorkQueue(_CONCURRENT_WRITES, _GIVE_WAY_SECONDS)
        self._held: dict[Ref, asyncio.TimerHandle] = {}
        self._overdue: set[Ref] = set()
        self._next_count_at: dict[Ref, float] = {}
        """A Gateway's status is costly to write, so a run of new routes shares the writes of their count."""
        metrics.status_pending.set_function(lambda: len(self._queue) + len(self._held))

    def exists(self, ref: Ref) -> bool:
        return ref in self._observed

    def observe(self, ref: Ref, observed: Observed | None) -> None:
        self._superseded.discard(ref)
        if observed is None:
            self._observed.pop(ref, None)
            self._next_count_at.pop(ref, None)
            self._release(ref)
        else:
            self._observed[ref] = observed
            self.reconsider(ref)

    def reconsider(self, ref: Ref) -> None:
        """Queue an object whose desired status may have changed."""
        self._queue.add(ref)

    async def write_for_ever(self, proxies_are_current: Callable[[], bool] = lambda: True) -> None:
        try:
            async with self._queue.running(self._work_off_queue):
                self._queue.pause_backlog(True)
                for ref in self._observed:  # Classes and Gateways first: people wait for those addresses.
                    self._queue.add(ref, to_backlog="Gateway" not in ref.kind)
                await self._wait_for_proxies(proxies_are_current)
                self._queue.pause_backlog(False)
        finally:
            self._client.problems.clear_all(self)
            for ref in (*self._held, *self._overdue):
                self._release(ref)

    async def _wait_for_proxies(self, proxies_are_current: Callable[[], bool]) -> None:
        """Delay the backlog: its writes would slow the Envoys' start, and be repeated once they are Ready."""
        backlog = sum("Gateway" not in ref.kind for ref in self._observed)
        end = time.monotonic() + min(backlog * _HEAD_START_PER_OBJECT, _LONGEST_HEAD_START)
        while (left := end - time.monotonic()) > 0 and not proxies_are_current():
            await asyncio.sleep(min(left, _HEAD_START_POLL))

    async def _work_off_queue(self) -> None:
        backoff = Backoff(longest=5)
        while True:
            ref = await self._queue.get()
            try:
                await self._reconcile(ref)
            except KubeError as error:
                self._client.problems.report((self, ref), error)
                await asyncio.sleep(backoff.pause(error))
                self._queue.done(ref, retry=True)
            else:
                self._client.problems.clear((self, ref))
                backoff.reset()
                self._queue.done(ref)
                await asyncio.sleep(0)  # A long run of objects that need no write must not hold up traffic.

    async def _reconcile(self, ref: Ref) -> None:
        observed, resource = self._observed.get(ref), self._resource_of(ref.kind)
        if observed is None or resource is None or ref in self._superseded:
            return
        current, wanted = msgspec.json.decode(observed.status) or {}, self._wanted(ref)
        may_improve = wanted is not None and self._add_readiness(ref, current, wanted)
        patch = status_patch(
            current,
            wanted,
            namespace=ref.namespace,
            generation=observed.generation,
            now=timestamp(),
            owns_parent=self._owns_parent,
            kind=ref.kind,
        )
        is_count = only_counts_routes(patch, current)
        is_early = is_count and time.monotonic() < self._next_count_at.get(ref, 0)
        if not patch:
            self._release(ref)
        elif (may_improve or is_early) and ref not in self._overdue:
            self._hold(ref)
        else:
            if is_count:
                self._next_count_at[ref] = time.monotonic() + HOLD_SECONDS
            if await self._write(resource, ref, observed, patch) and self._observed.get(ref) is observed:
                self._superseded.add(ref)

    def _hold(self, ref: Ref) -> None:
        if ref not in self._held:
            self._held[ref] = asyncio.get_running_loop().call_later(HOLD_SECONDS, self._stop_waiting, ref)

    def _stop_waiting(self, ref: Ref) -> None:
        del self._held[ref]
        self._overdue.add(ref)
        self.reconsider(ref)

    def _release(self, ref: Ref) -> None:
        self._overdue.discard(ref)
        if timer := self._held.pop(ref, None):
            timer.cancel()

    async def _write(self, resource: ApiResource, ref: Ref, observed: Observed, patch: Json) -> bool:
        """Returns whether the object now has a newer resourceVersion than the observed one."""
        body = {"metadata": {"resourceVersion": observed.resource_version}, "status": patch}
        result = "failed"
        try:
            written = await self._client.patch(resource, ref.namespace, ref.name, body, "status")
            result = "written"
            self._release(ref)
            return bool(written["metadata"]["resourceVersion"] != observed.resource_version)
        except (ConflictError, NotFoundError):
            result = "conflict"
            return True
        except ApiError as error:
            if error.code != _UNPROCESSABLE:
                raise
            log.error("The API server refuses the status of %s; check its CRD's version: %s", ref, error)
            return False
        finally:
            self._metrics.status_writes.labels(ref.kind, result).inc()
