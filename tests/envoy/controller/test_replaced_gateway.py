"""A Gateway that is replaced by another of the same name, with whole controllers and real Envoys."""

from tests.support.api_server import in_event_loop, until
from tests.support.documents import gateway, route, rule
from tests.support.features import filter_
from tests.support.replicas import fleet
from tests.support.servers import free_ports

WEB = "HTTPRoute/web"


def replace_gateway(f, uid):
    manifest = gateway()
    f.server.put("gateways", "gateway", spec=manifest["spec"], metadata={"uid": uid, "generation": 1})


@in_event_loop
async def test_routes_wait_for_the_envoys_of_the_successor(tmp_path):
    async with fleet(tmp_path) as f:
        replace_gateway(f, "first")
        f.apply(route("web", rule(filters=[filter_("RequestRedirect", hostname="example.com")])))
        replica = await f.start_replica(free_ports(80))
        envoy = await f.start_envoy("old", replica)
        await f.becomes(WEB, "Ready", "first")

        envoy.process.kill()
        await f.stop(replica)
        replace_gateway(f, "second")
        replica = await f.start_replica(free_ports(80))
        await f.becomes(WEB, "NoProxies")
        envoy = await f.start_envoy("new", replica)
        await f.becomes(WEB, "Ready", "second")

        envoy.process.kill()
        await until(lambda: any("disconnected" in each for each in replica.messages()))
        replace_gateway(f, "third")
        await f.becomes(WEB, "NoProxies")
