"""Findings as Events, for the kinds that have no status to hold them."""

import asyncio
import hashlib
from collections.abc import Hashable

from isoline.api.schema.resource import Resource
from isoline.controller.work_queue import WorkQueue
from isoline.identity import format_field
from isoline.kube.client import Client, Json
from isoline.kube.errors import ApiError, KubeError
from isoline.kube.resource import ApiResource, timestamp
from isoline.kube.retries import Backoff
from isoline.model.reports import Finding, Severity

_EVENTS = ApiResource("v1", "Event", "events")
_REASONS = {Severity.ERROR: "Invalid", Severity.WARNING: "NotAsWritten"}
_MAX_PER_OBJECT = 10
_LONGEST_MESSAGE = 1024
_RENEW_SECONDS = 1800
"""Kubernetes deletes an Event after an hour, so those of lasting faults are written again."""


class EventWriter:
    """Every replica tracks findings, but only the leader runs `write_for_ever`.

    An Event is named by a hash of its content, so writing it again creates no duplicate.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        self._events: dict[Hashable, list[Json]] = {}
        self._queue: WorkQueue[Hashable] = WorkQueue(workers=1)

    def set(self, ref: Hashable, resource: Resource | None, findings: tuple[Finding, ...]) -> None:
        """These replace the findings that were last set under `ref`."""
        events = [_event(resource, each) for each in findings[:_MAX_PER_OBJECT]] if resource else []
        if not events:
            self._events.pop(ref, None)
        elif events != self._events.get(ref):
            self._events[ref] = events
            self._queue.add(ref)

    async def write_for_ever(self) -> None:
        try:
            async with self._queue.running(self._work_off_queue):
                while True:
                    for ref in self._events:
                        self._queue.add(ref)
                    await asyncio.sleep(_RENEW_SECONDS)
        finally:
            self._client.problems.clear(self)

    async def _work_off_queue(self) -> None:
        backoff = Backoff(longest=30)
        while True:
            ref, retry = await self._queue.get(), False
            now = timestamp()
            try:
                for event in self._events.get(ref, ()):
                    await self._client.apply(_EVENTS, event | {"firstTimestamp": now, "lastTimestamp": now})
            except KubeError as error:
                self._client.problems.report(self, error)
                retry = not _is_refusal(error)
                await asyncio.sleep(backoff.pause(error))
            else:
                self._client.problems.clear(self)
                backoff.reset()
            self._queue.done(ref, retry=retry)


def _is_refusal(error: KubeError) -> bool:
    """For example, the namespace is being deleted. The next renewal tries again."""
    return isinstance(error, ApiError) and error.code in (403, 404, 422)


def _event(resource: Resource, finding: Finding) -> Json:
    metadata = resource.metadata
    message = f"{format_field(finding.origin.field)}: {finding.message}".removeprefix(": ")[:_LONGEST_MESSAGE]
    digest = hashlib.sha256(f"{metadata.uid}/{message}".encode(errors="replace")).hexdigest()[:16]
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"namespace": metadata.namespace, "name": f"{metadata.name[:200].rstrip('.-')}.{digest}"},
        "involvedObject": {
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "namespace": metadata.namespace,
            "name": metadata.name,
            "uid": metadata.uid,
        },
        "type": "Warning",
        "reason": _REASONS[finding.severity],
        "message": message,
        "count": 1,
        "source": {"component": "isoline"},
    }
