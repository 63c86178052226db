"""The leader's loop for objects that it writes and watches."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import TypeVar

from isoline.controller.work_queue import WorkQueue
from isoline.kube.client import Client
from isoline.kube.errors import KubeError
from isoline.kube.watch import Watch

K = TypeVar("K", bound=Hashable)

_RETRY_SECONDS = 5


async def keep_reconciled(
    owner: object,
    client: Client,
    watches: Sequence[Watch],
    queue: WorkQueue[K],
    queue_all: Callable[[], None],
    reconcile: Callable[[K], Awaitable[None]],
) -> None:
    """Writes nothing until the watches have synced. A failure is a problem of `(owner, key)`."""

    async def work_off_queue() -> None:
        while True:
            key = await queue.get()
            try:
                await reconcile(key)
            except KubeError as error:
                client.problems.report((owner, key), error)
                asyncio.get_running_loop().call_later(_RETRY_SECONDS, queue.add, key)
            else:
                client.problems.clear((owner, key))
            queue.done(key)

    try:
        async with asyncio.TaskGroup() as tasks:
            for watch in watches:
                tasks.create_task(watch.run())
            for watch in watches:
                await watch.synced.wait()
            async with queue.running(work_off_queue):
                queue_all()
    finally:
        client.problems.clear_all(owner)
