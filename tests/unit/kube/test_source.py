import asyncio
from contextlib import asynccontextmanager

import pytest

from isoline.kube import source as source_module
from isoline.kube.resource import ApiResource
from isoline.kube.source import ClusterSource, WatchedKind
from tests.support.api_server import ApiServer, in_event_loop, refuse, running, until

NEW, OLD = (
    ApiResource("example.test/v1", "Route", "routes"),
    ApiResource("example.test/v1beta1", "Route", "routes"),
)
KINDS = [WatchedKind((ApiResource("v1", "Secret", "secrets"),)), WatchedKind((NEW, OLD))]


@pytest.fixture(autouse=True)
def quick_discovery(monkeypatch):
    monkeypatch.setattr(source_module, "DISCOVERY_SECONDS", 0.02)


@asynccontextmanager
async def following(server, namespaces=()):
    """Gives the source, the changes as "+name" and "-name", and each set of absent kinds."""
    changes, absent = [], []
    async with server.client() as client:
        source = ClusterSource(
            client,
            KINDS,
            namespaces,
            lambda ref, raw: changes.append("-+"[bool(raw)] + ref.name),
            absent.append,
        )
        async with running(source.run()):
            yield source, changes, absent


@in_event_loop
async def test_a_crd_is_noticed_when_it_comes_and_goes():
    async with ApiServer() as server, following(server) as (source, changes, absent):
        await source.synced()
        server.served[OLD.api_version] = {"routes"}
        server.put("routes", "a")
        await until(lambda: changes == ["+a"])
        assert source.resource("Route") == OLD
        del server.served[OLD.api_version]
        server.end_watches()
        await until(lambda: changes == ["+a", "-a"])
        assert absent == [{"Route"}, set(), {"Route"}]
        assert source.resource("Route") is None


@in_event_loop
async def test_objects_outlive_the_version_through_which_they_were_read():
    async with ApiServer() as server:
        server.served[OLD.api_version] = {"routes"}
        server.put("routes", "a")
        async with following(server) as (source, changes, _):
            await source.synced()
            server.served[NEW.api_version] = server.served.pop(OLD.api_version)
            server.end_watches()
            await until(lambda: len(changes) == 2)
            assert (changes, source.resource("Route")) == (["+a", "+a"], NEW)


@in_event_loop
async def test_a_passing_404_drops_nothing():
    async with ApiServer() as server:
        server.served[NEW.api_version] = {"routes"}
        server.put("routes", "a")
        async with following(server) as (source, changes, _):
            await source.synced()
            server.intercept = lambda request: refuse(404) if request.path.endswith("routes") else None
            server.end_watches()
            await until(lambda: sum(request.path.endswith("routes") for request in server.requests) > 3)
            server.intercept = lambda request: None
            server.put("routes", "b")
            await until(lambda: "+b" in changes)
            assert "-a" not in changes


@in_event_loop
async def test_the_first_sync_waits_for_every_kind():
    async with ApiServer() as server:
        server.served[NEW.api_version] = {"routes"}
        server.put("routes", "route")
        server.put("secrets", "secret")
        server.intercept = lambda request: refuse(403) if request.path.endswith("secrets") else None
        async with following(server) as (source, changes, _):
            synced = asyncio.create_task(source.synced())
            await until(lambda: changes and len(server.calls("GET", limit="20")) >= 2)
            assert not synced.done()
            server.intercept = lambda request: None
            await synced
            assert changes == ["+route", "+secret"]


@in_event_loop
async def test_watching_can_be_limited_to_namespaces():
    async with ApiServer() as server:
        for name in "abc":
            server.put("secrets", name, namespace=name)
        async with following(server, ["a", "c"]) as (source, changes, _):
            await source.synced()
    assert sorted(changes) == ["+a", "+c"]
    assert all("/namespaces/" in request.path for request in server.calls("GET", watch="true"))


@in_event_loop
async def test_a_kind_is_read_afresh_when_its_crd_changes_and_again_when_that_watch_ends():
    async with ApiServer() as server:
        server.served[NEW.api_version] = {"routes"}
        server.put("routes", "route")
        server.put("secrets", "secret")
        async with following(server) as (source, changes, _):
            await source.synced()
            changes.clear()
            source.read_afresh("routes.example.test")
            await until(lambda: changes == ["+route"])
            server.end_watches()
            await until(lambda: changes == ["+route"] * 2)
            server.end_watches()
            server.put("routes", "other")
            await until(lambda: "+other" in changes)
            assert changes == ["+route", "+route", "+other"]
