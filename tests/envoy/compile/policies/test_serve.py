"""Policies and children under `isoline serve`, with a real Envoy and the stand-in API server."""

import asyncio

from isoline.model.reports import AFFECTED
from isoline.status.obstacles import obstacles_in
from tests.envoy.controller.test_ready import redirect, target_of
from tests.support.api_server import in_event_loop, until
from tests.support.credentials import secret
from tests.support.documents import gateway, route
from tests.support.httpproxy import Issuer, provider
from tests.support.library import config_map, transcoding
from tests.support.policies import attached, child, policy, ruled, setting, target
from tests.support.replicas import ask, fleet, ready_of
from tests.support.servers import free_ports


@in_event_loop
async def test_status_is_written_and_a_child_is_ready_without_touching_its_relatives(tmp_path):
    def accepted(name):
        conditions = f.stored(f"RoutePolicy/{name}").get("status", {}).get("conditions", ())
        return next((each["status"] for each in conditions if each["type"] == "Accepted"), None)

    issuer, relatives = Issuer(), ("HTTPRoute/parent", "HTTPRoute/sibling", "RoutePolicy/policy")
    async with fleet(tmp_path) as f:
        f.apply(
            gateway(),
            policy(delegationPolicy={}),
            policy("needy", jwtProviders=[provider()], grpcPolicy=transcoding()),
            route("parent", ruled(None, "/shop", name="shop")),
            child("sibling", redirect("sibling", "/shop/sibling")),
        )
        replica = await f.start_replica(free_ports(80))
        f.set_roster("envoy")
        await f.start_envoy("envoy", replica)
        await until(lambda: (accepted("policy"), accepted("needy")) == ("True", "False"))
        f.apply(issuer.secret(), config_map())
        await until(lambda: accepted("needy") == "True")
        for name in relatives[:2]:
            await f.becomes(name, "Ready")

        before = [f.writes(name) for name in relatives]
        for version in "v1", "v2":
            f.apply(child("cart", redirect(version, "/shop/cart")))
            await f.becomes("HTTPRoute/cart", "Ready")
            assert await target_of(replica, "/shop/cart") == version
        assert [f.writes(name) for name in relatives] == before
        assert (await ask(replica, "/shop/other")).status == 404


@in_event_loop
async def test_keys_are_read_once_a_policy_names_their_secret_and_follow_its_edits(tmp_path):
    async with fleet(tmp_path) as f:
        f.apply(gateway(), secret("keys", ann="apple"), route("web", redirect("open", "/")))
        replica = await f.start_replica(free_ports(80))
        f.set_roster("envoy")
        await f.start_envoy("envoy", replica)
        answers = policy(apiKeyPolicy={"secretName": "keys"}, directResponsePolicy={"statusCode": 202})
        f.apply(answers, route("web", ruled()))
        await f.becomes("HTTPRoute/web", "Ready")

        async def status(key):
            return (await ask(replica, "/", headers={"x-api-key": key})).status

        assert (await status("apple"), await status("fig")) == (202, 401)
        f.apply(secret("keys", ann="fig"))
        async with asyncio.timeout(60):
            while await status("fig") != 202:
                await asyncio.sleep(0.01)
        assert await status("apple") == 401


@in_event_loop
async def test_a_policy_is_ready_once_served_and_an_edit_writes_to_no_route(tmp_path):
    def baseline(value):
        return attached(responseHeadersPolicy=setting(x_edge=value))

    def affected():
        (parent,) = f.stored("HTTPRoute/web")["status"]["parents"]
        return [each["message"] for each in parent["conditions"] if each["type"] == AFFECTED]

    async with fleet(tmp_path) as f:
        f.apply(gateway(), route("web", redirect("web", "/")), baseline("0"), policy("unused"))
        f.apply(attached("lost", target("absent", "HTTPRoute")))
        replica = await f.start_replica(free_ports(80))
        await f.becomes("RoutePolicy/baseline", "NoProxies", "Gateway/default/gateway")
        f.set_roster("envoy")
        await f.start_envoy("envoy", replica)
        await f.becomes("HTTPRoute/web", "Ready")
        await f.becomes("RoutePolicy/unused", "Unused")
        await f.becomes("RoutePolicy/lost", "NotAccepted", "does not exist")
        assert affected() == ["Covered by RoutePolicy/default/baseline"]

        before = f.writes("HTTPRoute/web")
        for value in "12":
            f.apply(baseline(value))
            await f.becomes("RoutePolicy/baseline", "Ready")
            assert (await ask(replica, "/")).headers["x-edge"] == value
        stored = f.stored("RoutePolicy/baseline")
        (ancestor,) = stored["status"]["ancestors"]
        assert (ancestor["ancestorRef"]["name"], ready_of(ancestor)["status"]) == ("gateway", "True")
        assert obstacles_in(stored) == []
        assert f.writes("HTTPRoute/web") == before

        f.apply(route("absent", redirect("absent", "/absent")))
        await f.becomes("RoutePolicy/lost", "Ready")
        assert len(f.stored("RoutePolicy/lost")["status"]["ancestors"]) == 1
