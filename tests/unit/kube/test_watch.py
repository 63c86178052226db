import logging
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from isoline.kube import client as client_module
from isoline.kube import watch as watch_module
from isoline.kube.client import Selection
from isoline.kube.resource import ApiResource
from isoline.kube.watch import Watch
from tests.support.api_server import ApiServer, in_event_loop, refuse, running, until

MAPS = ApiResource("v1", "ConfigMap", "configmaps")


@asynccontextmanager
async def watching(server, *selection):
    """Gives the changes so far, as "+name" and "-name"."""
    changes = []
    async with server.client() as client:
        watch = Watch(client, MAPS, lambda ref, raw: changes.append("-+"[bool(raw)] + ref.name), *selection)
        async with running(watch.run()):
            await until(watch.synced.is_set)
            yield changes


def errors(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize("streaming", ["works", "error", "ignored"])
@in_event_loop
async def test_lists_then_follows_however_the_server_takes_a_streaming_list(streaming, monkeypatch, caplog):
    monkeypatch.setattr(client_module, "PAGE_SIZE", 2)
    async with ApiServer() as server:
        server.streaming = streaming
        for name in "abcde":
            server.put("configmaps", name)
        async with watching(server) as changes:
            assert changes == ["+a", "+b", "+c", "+d", "+e"]
            server.remove("configmaps", "b")
            await until(lambda: changes[5:] == ["-b"])
    assert len(server.calls("GET", limit="2")) == (0 if streaming == "works" else 3)
    assert errors(caplog) == []


@pytest.mark.parametrize("streaming", ["works", "error"])
@in_event_loop
async def test_a_relist_after_410_yields_only_differences(streaming, caplog):
    async with ApiServer() as server:
        server.streaming = streaming
        for name in ("same", "edited", "gone"):
            server.put("configmaps", name)
        async with watching(server) as changes:
            changes.clear()
            server.end_watches()
            server.put("configmaps", "edited", data={"a": "b"})
            server.put("configmaps", "new")
            server.remove("configmaps", "gone")
            server.compact()
            await until(lambda: changes)
            assert changes == ["+edited", "+new", "-gone"]
    assert len(server.calls("GET", sendInitialEvents="true")) == (2 if streaming == "works" else 1)
    assert errors(caplog) == []


@in_event_loop
async def test_resumes_from_a_bookmark_without_listing():
    async with ApiServer() as server, watching(server):
        version = server.bookmark()
        server.compact()
        server.end_watches()
        await until(lambda: server.calls("GET", resourceVersion=version))
        assert len(server.requests) == 2


@in_event_loop
async def test_a_list_that_expires_between_pages_starts_again(monkeypatch):
    monkeypatch.setattr(client_module, "PAGE_SIZE", 1)
    async with ApiServer() as server:
        server.streaming = "error"
        server.put("configmaps", "a")
        server.put("configmaps", "b")

        def expire_once(request):
            if "continue" in request.query and ("configmaps", "default", "a") in server.objects:
                server.remove("configmaps", "a")
                return refuse(410)
            return None

        server.intercept = expire_once
        async with watching(server) as changes:
            assert changes == ["+a", "+b", "-a"]


@in_event_loop
async def test_an_event_may_be_longer_than_any_buffer():
    async with ApiServer() as server, watching(server) as changes:
        server.put("configmaps", "big", data={"text": "x" * 3_000_000})
        server.put("configmaps", "small")
        await until(lambda: changes == ["+big", "+small"])


@in_event_loop
async def test_a_silent_connection_is_replaced_quietly(monkeypatch, caplog):
    monkeypatch.setattr(watch_module, "WATCH_SECONDS", 1)
    monkeypatch.setattr(watch_module, "GRACE_SECONDS", 0.2)
    monkeypatch.setattr(watch_module, "STEADY_SECONDS", 0.1)
    async with ApiServer() as server, watching(server):  # This server never honours timeoutSeconds.
        await until(lambda: len(server.calls("GET", watch="true")) >= 2)
    assert errors(caplog) == []


@in_event_loop
async def test_selectors_and_the_namespace_reach_the_server():
    async with ApiServer() as server:
        server.put("configmaps", "mine", "team")
        server.put("configmaps", "theirs", "other")
        async with watching(server, Selection("team", "app=web", "type!=a/b")) as changes:
            assert changes == ["+mine"]
    assert server.calls("GET", labelSelector="app=web", fieldSelector="type!=a/b")


@pytest.mark.parametrize("answer", [lambda: refuse(503), lambda: web.Response(text="<html>\n")])
@in_event_loop
async def test_a_lasting_failure_is_logged_once_and_so_is_its_end(answer, caplog):
    caplog.set_level(logging.INFO, "isoline")
    async with ApiServer() as server:
        server.intercept = lambda request: answer() if len(server.requests) <= 4 else None
        async with watching(server):
            await until(lambda: "work again" in caplog.text)
    assert [record.levelname for record in caplog.records if "isoline" in record.name] == ["ERROR", "INFO"]


@in_event_loop
async def test_a_watch_that_opens_only_to_fail_is_logged_once(monkeypatch, caplog):
    monkeypatch.setattr(watch_module, "STEADY_SECONDS", 600)
    failure = '{"type": "ERROR", "object": {"code": 500, "message": "etcd is away"}}\n'
    async with ApiServer() as server, watching(server):
        server.intercept = lambda request: web.Response(text=failure)
        server.end_watches()
        await until(lambda: len(server.requests) >= 5)
    [message] = errors(caplog)
    assert "etcd is away" in message
