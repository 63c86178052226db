"""The view of whole controllers, with real Envoys."""

import asyncio
import json
import signal
import socket

import grpc
import pytest

from isoline.trust.authority import SERVER_NAME
from tests.envoy.controller.test_ready import BAD_REGEX, UNCHECKED_REGEXES, redirect, two_of_each, web
from tests.support.api_server import in_event_loop, until
from tests.support.documents import gateway
from tests.support.live import eventually
from tests.support.replicas import fleet
from tests.support.servers import free_ports
from tests.support.view import View

TELL_OF_IMPORTS = """
import logging, sys
def tell(event, arguments):
    if event == "import" and arguments[0].startswith(("isoline.analyze", "isoline.view")):
        logging.getLogger("isoline.test").info("imports %s", arguments[0])
sys.addaudithook(tell)
"""


def view_of(replica):
    return View(replica.port("the live view"))


async def shows(replica, **states):
    def overview():
        found = view_of(replica).ask("overview")
        return {each["name"]: each["state"] for each in found["proxies"]} == states and found

    return await asyncio.to_thread(eventually, overview, states)


@in_event_loop
async def test_every_replica_shows_every_proxy(tmp_path):
    async with two_of_each(tmp_path, UNCHECKED_REGEXES) as f:
        for replica in f.leader, f.follower:
            overview = await shows(replica, near="current", far="current")
            assert overview["problems"] == []
            assert overview["gateways"][0]["addresses"] == ["192.0.2.100"]

        f.set_roster("near", "far", "absent")
        f.near.process.send_signal(signal.SIGSTOP)
        try:
            f.apply(web("second"))
            await shows(f.follower, near="lagging", far="current", absent="disconnected")
            done = await asyncio.to_thread(view_of(f.follower).status)
        finally:
            f.near.process.send_signal(signal.SIGCONT)
        assert done.returncode == 0
        assert "proxy absent takes traffic but is not connected" in done.stdout

        f.set_roster("near", "far")
        f.apply(web("third", redirect("bad") | {"matches": BAD_REGEX}))
        await shows(f.follower, near="refusing", far="refusing")
        done = await asyncio.to_thread(eventually, lambda: failed(view_of(f.follower).status("-ojson")))
        assert [(each["id"], each["status"]) for each in done["routes"]] == [
            ("HTTPRoute/default/web", "error")
        ]
        assert "Envoy refuses a rule" in done["problems"][0]["message"]

        credentials = grpc.ssl_channel_credentials(f.trust_bundle().encode())
        options = [("grpc.ssl_target_name_override", SERVER_NAME), ("grpc.enable_http_proxy", 0)]
        async with grpc.aio.secure_channel(
            f"127.0.0.1:{f.leader.port('xDS')}", credentials, options
        ) as channel:
            with pytest.raises(grpc.aio.AioRpcError, match="not a replica"):
                await channel.unary_unary("/isoline.v1.RollCall/Take")(b"")

        f.leader.crash()
        overview = await shows(f.follower, far="refusing")
        assert any("does not answer" in each["message"] for each in overview["problems"])


def failed(done):
    return done.returncode == 1 and json.loads(done.stdout)


@in_event_loop
async def test_nothing_is_loaded_until_somebody_looks_and_the_view_is_optional(tmp_path):
    async with fleet(tmp_path) as f:
        f.apply(gateway(), web("first"))
        replica = await f.start_replica(free_ports(80), TELL_OF_IMPORTS)
        await f.becomes("HTTPRoute/web", "NoProxies")
        assert not any(each.startswith("imports") for each in replica.messages())
        overview = await shows(replica)
        assert [each["message"] for each in overview["problems"]] == ["no Envoy is connected"]
        assert {"imports isoline.view.builder", "imports isoline.analyze.explain.explain"} <= {
            *replica.messages()
        }

        with socket.create_server(("127.0.0.1", 0)) as taken:
            ui = {"port": taken.getsockname()[1]}
            crowded = await f.start_replica(free_ports(80), ui=ui)
            blind = await f.start_replica(free_ports(80), ui=ui | {"enabled": False})
        await until(lambda: any("There is no live view" in each for each in crowded.complaints()))
        assert not any("live view" in each for each in blind.messages())
