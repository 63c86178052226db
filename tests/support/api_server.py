"""A small stand-in for kube-apiserver on loopback, for the faults that a real one will not show on demand."""

import asyncio
import functools
import json
import re
import time
from contextlib import asynccontextmanager

from aiohttp import web

from isoline.kube.client import Client
from isoline.kube.kubeconfig import Access, Cluster, User

_PATH = re.compile(
    r"/(?:api|apis)/(?P<version>v1|[^/]+/[^/]+)"
    r"(?:(?:/namespaces/(?P<namespace>[^/]+))?/(?P<plural>[^/]+)(?:/(?P<name>[^/]+))?(?:/status)?)?"
)


def in_event_loop(test):
    """Let an `async def` be a test."""

    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    return run


async def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.005)
    return result


@asynccontextmanager
async def running(*coroutines):
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(coroutine) for coroutine in coroutines]
        yield tasks
        for task in tasks:
            task.cancel()


def refuse(code, message="refused", **headers):
    return web.json_response(
        {"kind": "Status", "code": code, "message": message}, status=code, headers=headers
    )


def _merged(held, patch):
    if not isinstance(patch, dict):
        return patch
    fields = (held or {}) | {key: _merged((held or {}).get(key), value) for key, value in patch.items()}
    return {key: value for key, value in fields.items() if value is not None}


class ApiServer:
    """`intercept(request)` may give a response in place of the usual one."""

    def __init__(self, tls=None):
        self.served = {"v1": {"configmaps", "secrets"}, "coordination.k8s.io/v1": {"leases"}}
        self.served["apiextensions.k8s.io/v1"] = {"customresourcedefinitions"}
        self.objects = {}
        self.requests = []
        self.intercept = lambda request: None
        self.streaming = "works"  # Or "error", as on etcd 3.4, or "ignored".
        self.write_gate = asyncio.Event()
        self.write_gate.set()
        self._tls = tls
        self._version = 0
        self._compacted = 0
        self._history = []
        self._watchers = []

    async def __aenter__(self):
        self._runner = web.ServerRunner(
            web.Server(self._handle, handler_cancellation=True), shutdown_timeout=1
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._tls).start()
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        self.end_watches()
        for site in self._runner.sites:
            await site.stop()
        for _ in range(4):  # A connection that was just accepted takes some turns to reach the runner.
            await asyncio.sleep(0)
        await self._runner.cleanup()

    def client(self, **user):
        return Client(Access(Cluster(self.url), User(**user)))

    def calls(self, method, **query):
        return [r for r in self.requests if r.method == method and query.items() <= dict(r.query).items()]

    def put(self, plural, name, namespace="default", **fields):
        metadata = {"name": name, "namespace": namespace} | fields.pop("metadata", {})
        return self._store((plural, namespace, name), fields | {"metadata": metadata})

    def remove(self, plural, name, namespace="default"):
        key = (plural, namespace, name)
        self._publish(key, "DELETED", self.objects.pop(key))

    def bookmark(self):
        self._version += 1
        for queue in self._watchers:
            queue.put_nowait((None, "BOOKMARK", {"metadata": {"resourceVersion": str(self._version)}}))
        return str(self._version)

    def end_watches(self):
        for queue in self._watchers:
            queue.put_nowait(None)
        self._watchers = []

    def compact(self):
        self._compacted = self._version

    def _store(self, key, content):
        self.objects[key] = self._publish(key, "MODIFIED" if key in self.objects else "ADDED", content)
        return self.objects[key]

    def _publish(self, key, kind, content):
        self._version += 1
        content = content | {"metadata": content["metadata"] | {"resourceVersion": str(self._version)}}
        self._history.append((self._version, (key, kind, content)))
        for queue in self._watchers:
            queue.put_nowait((key, kind, content))
        return content

    async def _handle(self, request):
        self.requests.append(request)
        if (response := self.intercept(request)) is not None:
            return response
        version, namespace, plural, name = _PATH.fullmatch(request.path).groups("")
        if version not in self.served or (plural and plural not in self.served[version]):
            return refuse(404)
        if not plural:
            return web.json_response({"resources": [{"name": name} for name in self.served[version]]})
        if name or request.method == "POST":
            return await self._one(request, plural, namespace, name)

        def selected(key):
            is_named = request.query.get("fieldSelector", "").partition("metadata.name=")[2] in ("", key[2])
            return key[0] == plural and namespace in ("", key[1]) and is_named

        items = [content for key, content in sorted(self.objects.items()) if selected(key)]
        if request.query.get("watch"):
            return await self._watch(request, selected, items)
        start = int(request.query.get("continue", 0))
        end = start + int(request.query["limit"])
        metadata = {"resourceVersion": str(self._version), "continue": str(end) if end < len(items) else ""}
        return web.json_response({"metadata": metadata, "items": items[start:end]})

    async def _one(self, request, plural, namespace, name):
        body = await request.json() if request.can_read_body else {}
        if request.method != "GET":
            await self.write_gate.wait()
        if prefix := body.get("metadata", {}).get("generateName"):
            body["metadata"]["name"] = f"{prefix}{self._version}"
        key = (plural, namespace, name or body["metadata"]["name"])
        held = self.objects.get(key)
        if request.method == "POST":
            return refuse(409) if held else web.json_response(self._store(key, body), status=201)
        if request.content_type == "application/apply-patch+yaml":
            body["metadata"].setdefault("uid", "/".join(key))
            return web.json_response(self._store(key, body))
        if held is None:
            return refuse(404)
        if request.method == "GET":
            return web.json_response(held)
        if request.method == "PATCH" and body.keys() == {"spec"}:
            return web.json_response(self._store(key, _merged(held, body)))
        if body["metadata"]["resourceVersion"] != held["metadata"]["resourceVersion"]:
            return refuse(409)
        if request.method == "PATCH":
            status = held.get("status", {}) | body["status"]
            body = held | {"status": {field: value for field, value in status.items() if value is not None}}
        return web.json_response(self._store(key, body))

    async def _watch(self, request, selected, items):
        queue = asyncio.Queue()
        self._watchers.append(queue)
        for event in self._first_events(request.query, items):
            queue.put_nowait(event)
        response = web.StreamResponse()
        await response.prepare(request)
        while event := await queue.get():
            key, kind, content = event
            if key is None or selected(key):
                await response.write(json.dumps({"type": kind, "object": content}).encode() + b"\n")
        return response

    def _first_events(self, query, items):
        if "sendInitialEvents" not in query:
            since = int(query["resourceVersion"])
            if since < self._compacted:
                return [(None, "ERROR", {"code": 410, "message": "too old resource version"}), None]
            return [event for version, event in self._history if version > since]
        if self.streaming == "error":
            return [(None, "ERROR", {"code": 500, "message": "RequestWatchProgress is disabled"}), None]
        end = {"resourceVersion": str(self._version)}
        if self.streaming == "works":
            end["annotations"] = {"k8s.io/initial-events-end": "true"}
        return [*((None, "ADDED", item) for item in items), (None, "BOOKMARK", {"metadata": end})]
