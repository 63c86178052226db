"""Leader election on a Lease, by the same rules as client-go."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from isoline.kube.client import Client, Json
from isoline.kube.errors import ConflictError, KubeError, NotFoundError
from isoline.kube.resource import ApiResource

log = logging.getLogger(__name__)

LEASES = ApiResource("coordination.k8s.io/v1", "Lease", "leases")

_RELEASE_SECONDS = 3


class Election:
    """Clocks may differ, so a Lease expires when we have seen it unchanged for its whole duration.

    The leader gives up after two thirds of that without a renewal, well before another may take over.
    """

    def __init__(
        self, client: Client, namespace: str, name: str, identity: str, duration: float = 15
    ) -> None:
        self._client = client
        self._namespace = namespace
        self._name = name
        self._identity = identity
        self._duration = duration
        self._lease: Json | None = None
        self._changed_at = 0.0
        self.on_holder: Callable[[str], None] = lambda identity: None
        """Called on each read of the Lease with the holder's identity, or "" if no other replica holds it."""

    async def run(self, lead: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Run `lead` whenever we hold the Lease. On cancellation, stop it and then hand the Lease over."""
        try:
            while True:
                attempted = await self._acquire()
                log.info("This replica now leads: it holds the Lease %s/%s.", self._namespace, self._name)
                async with asyncio.TaskGroup() as group:
                    work = group.create_task(lead())
                    await self._keep(attempted)
                    work.cancel()
                log.warning("This replica lost the Lease. It stops writing and keeps serving its proxies.")
        finally:
            await self._release()

    async def _acquire(self) -> float:
        while True:
            attempted = time.monotonic()
            if await self._try(deadline=attempted + self._duration / 3):
                return attempted
            await asyncio.sleep(self._duration / 15)

    async def _keep(self, renewed: float) -> None:
        """Return when the Lease is no longer certainly ours."""
        while self._holder() == self._identity:
            deadline = renewed + self._duration * 2 / 3
            await asyncio.sleep(min(self._duration / 7.5, deadline - time.monotonic()))
            attempted = time.monotonic()
            if attempted >= deadline:
                return
            # One dead connection must not use up all the time that is left.
            if await self._try(min(deadline, attempted + self._duration / 3)):
                renewed = attempted

    async def _try(self, deadline: float) -> bool:
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                claimed = await self._claim()
        except TimeoutError:
            return False
        except KubeError as error:
            self._client.problems.report(self, error)
            return False
        self._client.problems.clear(self)
        return claimed

    async def _claim(self) -> bool:
        if self._lease and self._holder() == self._identity:
            with suppress(ConflictError, NotFoundError):  # A renewal needs no read unless it conflicts.
                self._observe(await self._client.update(LEASES, self._claimed(self._lease)))
                return True
        self._observe(await self._client.get(LEASES, self._namespace, self._name))
        try:
            if self._lease is None:
                blank = {"metadata": {"namespace": self._namespace, "name": self._name}}
                self._observe(await self._client.create(LEASES, self._claimed(blank)))
            elif self._holder() in ("", self._identity) or self._expired(self._lease):
                self._observe(await self._client.update(LEASES, self._claimed(self._lease)))
        except ConflictError:
            return False
        return self._holder() == self._identity

    async def _release(self) -> None:
        if self._holder() != self._identity:
            return
        with suppress(KubeError, TimeoutError):  # It will expire instead.
            async with asyncio.timeout(_RELEASE_SECONDS):
                lease = await self._client.get(LEASES, self._namespace, self._name)
                if lease and lease["spec"].get("holderIdentity") == self._identity:
                    await self._client.update(
                        LEASES, lease | {"spec": lease["spec"] | {"holderIdentity": ""}}
                    )

    def _observe(self, lease: Json | None) -> None:
        if lease != self._lease:
            self._lease, self._changed_at = lease, time.monotonic()
        self.on_holder("" if self._holder() == self._identity else self._holder())

    def _holder(self) -> str:
        return str((self._lease or {}).get("spec", {}).get("holderIdentity", ""))

    def _expired(self, lease: Json) -> bool:
        duration: float = lease["spec"].get("leaseDurationSeconds", self._duration)
        return time.monotonic() - self._changed_at > duration

    def _claimed(self, lease: Json) -> Json:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = lease.get("spec", {})
        if spec.get("holderIdentity") != self._identity:
            spec = {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        ours = {
            "holderIdentity": self._identity,
            "renewTime": now,
            "leaseDurationSeconds": math.ceil(self._duration),
        }
        return lease | {"apiVersion": LEASES.api_version, "kind": LEASES.kind, "spec": spec | ours}
