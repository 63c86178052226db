"""The API server, for a user who writes quickly and waits out its restarts."""

import asyncio
import time

from isoline.api.kinds import BY_KIND
from isoline.kube.client import Selection
from isoline.kube.errors import ApiError, UnreachableError
from isoline.kube.resource import ApiResource
from tests.cluster.chaos.waiting import poll
from tests.support.cluster import PATIENCE

_OTHER_KINDS = {
    "Deployment": ApiResource("apps/v1", "Deployment", "deployments"),
    "Lease": ApiResource("coordination.k8s.io/v1", "Lease", "leases"),
    "Pod": ApiResource("v1", "Pod", "pods"),
}


def resource_of(kind):
    if cls := BY_KIND.get(kind):
        return ApiResource(cls.group_version(), kind, cls.plural, cls.namespaced)
    return _OTHER_KINDS[kind]


async def patiently(call):
    """The result of an API call, which is repeated while the server is away or starting."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return await call()
        except (UnreachableError, ApiError) as error:
            if getattr(error, "code", 0) in (400, 422) or time.monotonic() > deadline:
                raise
        await asyncio.sleep(0.1)


class Store:
    """Documents without a namespace of their own go to `namespace`."""

    def __init__(self, api, namespace):
        self.api, self.namespace = api, namespace
        self.written = asyncio.Event()
        """Set by every write of a route."""

    async def apply(self, *documents, manager="chaos"):
        for document in documents:
            if document["metadata"]["namespace"] == "default":
                document["metadata"]["namespace"] = self.namespace
            kind = document["kind"]
            await patiently(lambda kind=kind, each=document: self.api.apply(resource_of(kind), each, manager))
            if kind == "HTTPRoute":
                self.written.set()

    async def delete(self, *names):
        """Each is `Kind/name` or `Kind/namespace/name`."""
        for kind, *place in (name.split("/") for name in names):
            place = [self.namespace, *place][-2:]
            await patiently(lambda kind=kind, place=place: self.api.delete(resource_of(kind), *place))

    async def objects(self, kind, namespace, labels=None):
        selection = Selection(namespace, ",".join(f"{key}={value}" for key, value in (labels or {}).items()))
        return await patiently(lambda: self.api.list_all(resource_of(kind), selection))

    async def ready_pods(self, namespace, labels, count):
        """Waits until there are just so many, and all are ready."""

        async def whole():
            pods = await self.objects("Pod", namespace, labels)
            return pods if len(pods) == count and all(map(_is_ready, pods)) else None

        return await poll(whole, f"{count} ready pods of {labels}")


def _is_ready(pod):
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", ())}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]
