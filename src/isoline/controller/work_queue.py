"""A queue of keys to reconcile, like client-go's workqueue."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Coroutine, Hashable
from contextlib import asynccontextmanager
from typing import Any, Generic, TypeVar

K = TypeVar("K", bound=Hashable)


class WorkQueue(Generic[K]):
    """A key is queued at most once, and only one worker has it at a time. Only the leader's queues run."""

    def __init__(self, workers: int, delay: float = 0) -> None:
        """An idle worker starts `delay` seconds after it is woken. A busy one goes straight on."""
        self._workers, self._delay = workers, delay
        self._is_running = False
        self._fresh: OrderedDict[K, None] = OrderedDict()
        self._backlog: OrderedDict[K, None] = OrderedDict()
        """Retries and a new leader's first pass. Fresh keys go first."""
        self._backlog_is_paused = False
        self._in_flight: dict[K, bool] = {}
        """The keys that workers have, and whether each was added again meanwhile."""
        self._wakeups: asyncio.Queue[None] = asyncio.Queue(workers)  # An Event would wake every worker.

    def __len__(self) -> int:
        return len(self._fresh) + len(self._backlog) + len(self._in_flight)

    def add(self, key: K, *, to_backlog: bool = False) -> None:
        if key in self._in_flight:
            self._in_flight[key] = True
        elif self._is_running and key not in self._fresh:
            self._backlog.pop(key, None)
            (self._backlog if to_backlog else self._fresh)[key] = None
            if not self._wakeups.full():
                self._wakeups.put_nowait(None)

    def pause_backlog(self, is_paused: bool) -> None:
        self._backlog_is_paused = is_paused
        while not self._wakeups.full():
            self._wakeups.put_nowait(None)

    async def get(self) -> K:
        """The caller must pass the key to `done`."""
        while not (keys := self._fresh or (not self._backlog_is_paused and self._backlog)):
            await self._wakeups.get()
            await asyncio.sleep(self._delay)
        key, _ = keys.popitem(last=False)
        if not keys:
            keys.clear()  # Frees the room of a leader's first pass.
        self._in_flight[key] = False
        return key

    def done(self, key: K, *, retry: bool = False) -> None:
        if self._in_flight.pop(key) or retry:
            self.add(key, to_backlog=retry)

    @asynccontextmanager
    async def running(self, worker: Callable[[], Coroutine[Any, Any, None]]) -> AsyncIterator[None]:
        """Start the workers, which run on after the block until cancelled. `add` does nothing otherwise."""
        self._is_running = True
        try:
            async with asyncio.TaskGroup() as tasks:
                for _ in range(self._workers):
                    tasks.create_task(worker())
                yield
        finally:
            self._is_running = False
            for keys in self._fresh, self._backlog, self._in_flight:
                keys.clear()
