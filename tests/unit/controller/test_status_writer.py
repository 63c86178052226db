import asyncio
import json
from contextlib import asynccontextmanager

from isoline.controller.observe.metrics import Metrics
from isoline.controller.status import writer
from isoline.controller.status.writer import Observed, StatusWriter
from isoline.identity import GATEWAY_CONTROLLER, Ref
from isoline.kube.resource import ApiResource
from isoline.kube.watch import Watch
from tests.support.api_server import ApiServer, in_event_loop, refuse, running, until

ROUTES = ApiResource("example.test/v1", "Route", "routes")


def entry(gateway, controller=GATEWAY_CONTROLLER):
    return {"parentRef": {"name": gateway}, "controllerName": controller, "conditions": []}


class Scene:
    """A writer fed by a watch of routes, none of which has a status yet."""

    def __init__(self, server, client):
        self.server = server
        self.metrics = Metrics()
        self.wanted = {}
        self.seen = {}
        self.writer = StatusWriter(client, lambda _: ROUTES, self.wanted.get, lambda _: True, self.metrics)
        self.watch = Watch(client, ROUTES, self._observe)

    def _observe(self, ref, raw):
        self.seen[ref.name] = content = json.loads(raw)
        status = json.dumps(content.get("status", {})).encode()
        self.writer.observe(ref, Observed.of(content["metadata"]["resourceVersion"], 1, status))

    def want(self, name, gateway):
        ref = Ref("Route", "default", name)
        self.wanted[ref] = {"parents": [entry(gateway)]}
        self.writer.reconsider(ref)

    def writes(self):
        return [request.path.split("/")[-2] for request in self.server.calls("PATCH")]

    async def settled(self, name, *entries):
        await until(lambda: self.seen[name].get("status") == {"parents": list(entries)})
        await until(lambda: self.metrics.registry.get_sample_value("isoline_status_pending") == 0)


@asynccontextmanager
async def scene(*names):
    async with ApiServer() as server, server.client() as client:
        server.served[ROUTES.api_version] = {"routes"}
        for name in names:
            server.put("routes", name)
        made = Scene(server, client)
        async with running(made.watch.run()):
            await made.watch.synced.wait()
            yield made


@in_event_loop
async def test_a_status_is_written_once_and_a_new_leader_writes_nothing():
    async with scene("a", "not-ours") as s:
        s.want("a", "edge")
        for _ in range(2):
            async with running(s.writer.write_for_ever()):
                await asyncio.sleep(0)
                s.want("a", "edge")
                await s.settled("a", entry("edge"))
        assert s.writes() == ["a"]


@in_event_loop
async def test_only_a_count_that_follows_another_is_held_back(monkeypatch):
    def want(*listeners):
        wanted = [{"name": name, "attachedRoutes": count, "conditions": []} for name, count in listeners]
        s.wanted[ref] = {"listeners": wanted}
        s.writer.reconsider(ref)

    def stored():
        return [each["attachedRoutes"] for each in s.seen["a"].get("status", {}).get("listeners", ())]

    ref = Ref("Route", "default", "a")
    monkeypatch.setattr(writer, "HOLD_SECONDS", 3600)
    async with scene("a") as s, running(s.writer.write_for_ever()):
        for count in 0, 1:
            want(("http", count))
            await until(lambda count=count: stored() == [count])
        want(("http", 2))
        await until(lambda: ref in s.writer._held)
        want(("http", 3), ("https", 0))
        await until(lambda: stored() == [3, 0])
        assert len(s.writes()) == 3

        monkeypatch.setattr(writer, "HOLD_SECONDS", 0.01)
        want(("http", 4), ("https", 0))
        await until(lambda: stored() == [4, 0])


@in_event_loop
async def test_changes_during_a_write_coalesce_into_one_more():
    async with scene("a") as s, running(s.writer.write_for_ever()):
        s.server.write_gate.clear()
        s.want("a", "first")
        await until(s.writes)
        for i in range(10):
            s.want("a", f"g{i}")
            await asyncio.sleep(0)
        s.server.write_gate.set()
        await s.settled("a", entry("g9"))
        assert s.writes() == ["a", "a"]


@in_event_loop
async def test_writes_run_concurrently_and_a_fresh_change_passes_the_backlog():
    names = [f"r{i:02}" for i in range(60)]
    async with scene(*names) as s:
        for name in names:
            s.want(name, "edge")
        s.server.write_gate.clear()
        async with running(s.writer.write_for_ever()):
            await until(lambda: len(s.writes()) == 8)
            s.want("r59", "urgent")
            s.server.write_gate.set()
            await s.settled("r59", entry("urgent"))
        assert sorted(s.writes()) == names
        assert s.writes().index("r59") < 30


@in_event_loop
async def test_a_new_leaders_backlog_waits_for_the_proxies_and_a_fresh_change_does_not(monkeypatch):
    monkeypatch.setattr("isoline.controller.status.writer._HEAD_START_PER_OBJECT", 60)
    current = asyncio.Event()
    async with scene("old", "new") as s:
        s.want("old", "edge")
        async with running(s.writer.write_for_ever(current.is_set)):
            await asyncio.sleep(0)
            s.want("new", "edge")
            await until(lambda: "status" in s.seen["new"])
            assert s.writes() == ["new"]
            current.set()
            await s.settled("old", entry("edge"))


@in_event_loop
async def test_the_backlog_does_not_wait_for_ever():
    async with scene("old") as s:
        s.want("old", "edge")
        async with running(s.writer.write_for_ever(lambda: False)):
            await s.settled("old", entry("edge"))


@in_event_loop
async def test_a_conflict_merges_again_with_what_the_other_wrote():
    theirs = entry("edge", "example.test/other")
    async with scene("a") as s, running(s.writer.write_for_ever()):
        s.server.write_gate.clear()
        s.want("a", "edge")
        await until(s.writes)
        s.server.put("routes", "a", status={"parents": [theirs]})
        s.server.write_gate.set()
        await s.settled("a", theirs, entry("edge"))
        labels = {"kind": "Route", "result": "conflict"}
        assert s.metrics.registry.get_sample_value("isoline_status_writes_total", labels) == 1


@in_event_loop
async def test_failures_are_retried_and_logged_once(caplog):
    async with scene("a", "b") as s, running(s.writer.write_for_ever()):
        s.server.intercept = lambda _: refuse(500) if len(s.writes()) <= 4 else None
        s.want("a", "edge")
        s.want("b", "edge")
        await s.settled("a", entry("edge"))
        await s.settled("b", entry("edge"))
    assert [record.levelname for record in caplog.records] == ["ERROR"]


@in_event_loop
async def test_an_invalid_status_is_not_retried_and_holds_up_no_other(caplog):
    async with scene("bad", "good") as s, running(s.writer.write_for_ever()):
        s.server.intercept = lambda request: refuse(422) if "/bad/" in request.path else None
        s.want("bad", "edge")
        s.want("good", "edge")
        await s.settled("good", entry("edge"))
        assert sorted(s.writes()) == ["bad", "good"]
    assert "Route/default/bad" in caplog.text
