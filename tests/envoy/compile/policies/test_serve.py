"""Policies and children under `isoline serve`, with a real Envoy and the stand-in API server."""

import asyncio

from tests.envoy.controller.test_ready import redirect, target_of
from tests.support.api_server import in_event_loop, until
from tests.support.credentials import secret
from tests.support.documents import gateway, route
from tests.support.httpproxy import Issuer, provider
from tests.support.library import config_map, transcoding
from tests.support.policies import child, policy, ruled
from tests.support.replicas import ask, fleet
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
