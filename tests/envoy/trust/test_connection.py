"""Real Envoy against the real xDS server, over TLS. Only the API server is a stand-in."""

import asyncio
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta

import grpc
import pytest
from aiohttp import web

from isoline.controller.envoys.credentials import AUTHORITY_SECRET, ProxyAuthenticator, ServerCertificate
from isoline.identity import Ref
from isoline.render.output import Update
from isoline.render.settings import RenderSettings
from isoline.trust import authority
from isoline.trust.tokens import AUDIENCE, Account
from isoline.xds.delta.server import DiscoveryServer
from tests.support import client
from tests.support.api_server import ApiServer, in_event_loop, refuse, until
from tests.support.documents import gateway, listener, route, rule
from tests.support.features import filter_
from tests.support.load import http_load
from tests.support.pod_envoy import PodEnvoy, eventually_off_loop, fetch
from tests.support.servers import free_ports
from tests.support.world import World

SHOP, BLOG = Ref("Gateway", "shop", "web"), Ref("Gateway", "blog", "web")
ACCOUNTS = {SHOP: Account("shop", "isoline-web"), BLOG: Account("blog", "isoline-web")}
NOW = datetime.now(UTC)


class ReviewingApiServer(ApiServer):
    """Knows the tokens in `namespaces`, each of the account `isoline-web` in that namespace."""

    def __init__(self):
        super().__init__()
        self.namespaces = {"shop-token": "shop", "blog-token": "blog"}
        self.reviewed = []
        self.is_down = False

    async def _handle(self, request):
        if not request.path.endswith("/tokenreviews"):
            return await super()._handle(request)
        token = (await request.json())["spec"]["token"]
        self.reviewed.append(token)
        if self.is_down:
            return refuse(503)
        if token not in self.namespaces:
            return web.json_response({"status": {"error": "invalid"}})
        user = {"username": f"system:serviceaccount:{self.namespaces[token]}:isoline-web"}
        return web.json_response({"status": {"authenticated": True, "audiences": [AUDIENCE], "user": user}})


class Controller(AsyncExitStack):
    async def start(self, authority_made_at=None):
        self.api = await self.enter_async_context(ReviewingApiServer())
        self.client = await self.enter_async_context(self.api.client())
        self.bundles, self.accounts = [], dict(ACCOUNTS)
        self.certificate = ServerCertificate(self.client, "system", self.bundles.append)
        if authority_made_at:
            await self.certificate.refresh(authority_made_at)
        self.discovery = DiscoveryServer(ProxyAuthenticator(self.client, self.accounts.get))
        self.discovery.publish({gateway: Update() for gateway in ACCOUNTS})
        server = grpc.aio.server()
        self.discovery.add_to(server)
        self.port = server.add_secure_port("127.0.0.1:0", await self.certificate.load())
        await server.start()
        self.push_async_callback(server.stop, None)

    def envoy(self, gateway, token, bundle=None):
        return self.enter_context(PodEnvoy(gateway, self.port, bundle or self.bundles[-1], token)).start()


@in_event_loop
async def test_a_proxy_gets_its_own_gateway_and_no_other(caplog):
    async with Controller() as controller:
        await controller.start()
        impostor = controller.envoy(SHOP, "blog-token")
        await eventually_off_loop(lambda: controller.api.reviewed.count("blog-token") >= 3)
        assert controller.discovery.sessions() == {}
        assert not await asyncio.to_thread(impostor.is_ready, timeout=0.5)
        (refusal,) = (line for line in caplog.messages if "Refused" in line)
        assert "system:serviceaccount:blog:isoline-web" in refusal
        assert "blog-token" not in caplog.text

        await eventually_off_loop(controller.envoy(SHOP, "shop-token").is_ready)
        assert len(controller.discovery.sessions()[SHOP]) == 1


@in_event_loop
async def test_a_proxy_follows_its_token_without_a_restart():
    async with Controller() as controller:
        await controller.start()
        envoy = controller.envoy(SHOP, "expired-token")
        await eventually_off_loop(lambda: controller.api.reviewed)
        envoy.project(controller.bundles[-1], "shop-token")
        await eventually_off_loop(envoy.is_ready)


@pytest.fixture
def frequent_reviews(monkeypatch):
    monkeypatch.setattr("isoline.controller.envoys.credentials.REVIEW_SECONDS", 0.05)


class Shop:
    """One Envoy, which redirects to a host that shows which configuration it has."""

    def __init__(self, controller):
        self._controller, self.port = controller, free_ports(80)[80]
        self._world = World(render=RenderSettings(bind_address="127.0.0.1", access_log=False))
        self.publish("first")
        self.envoy = controller.envoy(SHOP, "shop-token")

    def publish(self, version):
        redirect = filter_("RequestRedirect", hostname=version)
        web = route("shop/web", rule(filters=[redirect]), parentRefs=[{"name": "web"}])
        changes = self._world.put(gateway(listener(port=self.port), name="shop/web"), web)
        self._controller.discovery.publish(changes.updates)

    def version(self):
        answer = client.request("127.0.0.1", self.port, "example.com")
        return answer.headers["location"].split("/")[2].partition(":")[0]

    async def session(self):
        await eventually_off_loop(self.envoy.is_ready)
        (session,) = await until(lambda: self._controller.discovery.sessions_of(SHOP))
        return session


@in_event_loop
async def test_a_stream_ends_with_its_token_and_a_renewed_one_takes_over_under_load(frequent_reviews):
    async with Controller() as controller:
        await controller.start()
        shop, tokens = Shop(controller), controller.api.namespaces
        first = await shop.session()
        with http_load(lambda: client.connect("127.0.0.1", shop.port), "example.com") as load:
            tokens["renewed-token"] = "shop"
            shop.envoy.project(controller.bundles[-1], "renewed-token")
            del tokens["shop-token"]
            await until(lambda: first not in controller.discovery.sessions_of(SHOP))
            shop.publish("second")
            await eventually_off_loop(lambda: shop.version() == "second")

            del tokens["renewed-token"]
            await until(lambda: not controller.discovery.sessions())
            shop.publish("third")
            controller.api.reviewed.clear()
            await until(lambda: len(controller.api.reviewed) >= 2)
            assert await asyncio.to_thread(shop.version) == "second"
        assert set(load.fates) == {302}


@in_event_loop
async def test_a_stream_lasts_through_an_outage_of_the_api_server(frequent_reviews):
    async with Controller() as controller:
        await controller.start()
        shop = Shop(controller)
        session = await shop.session()
        controller.api.is_down = True
        controller.api.reviewed.clear()
        await until(lambda: len(controller.api.reviewed) >= 5)
        shop.publish("second")
        await eventually_off_loop(lambda: shop.version() == "second")
        controller.api.is_down = False
        controller.api.reviewed.clear()
        await until(lambda: len(controller.api.reviewed) >= 2)
        assert controller.discovery.sessions_of(SHOP) == [session]


@pytest.mark.parametrize("successor", [None, Account("shop", "isoline-web", "another-uid")])
@in_event_loop
async def test_a_stream_gets_nothing_more_once_its_account_is_gone(successor):
    async with Controller() as controller:
        await controller.start()
        shop = Shop(controller)
        await shop.session()
        controller.accounts[SHOP] = successor
        shop.publish("second")
        await until(lambda: not controller.discovery.sessions())
        await eventually_off_loop(lambda: shop.envoy.stat("cluster.isoline-xds.upstream_rq_total") >= 3)
        assert await asyncio.to_thread(shop.version) == "first"


@in_event_loop
async def test_a_proxy_shows_its_token_only_to_a_server_that_it_trusts():
    async with Controller() as controller:
        await controller.start()
        envoy = controller.envoy(SHOP, "shop-token", authority.trust_bundle(authority.renewed([], NOW)))
        await eventually_off_loop(lambda: envoy.stat("cluster.isoline-xds.ssl.fail_verify_error") >= 2)
        assert controller.api.reviewed == []
        envoy.project(controller.bundles[-1], "shop-token")
        await eventually_off_loop(envoy.is_ready)


@in_event_loop
async def test_a_running_server_moves_to_the_successor_authority():
    async with Controller() as controller:
        await controller.start(authority_made_at=NOW - timedelta(days=300))
        old, both = controller.bundles
        await eventually_off_loop(controller.envoy(SHOP, "shop-token", old).is_ready)
        await controller.certificate.refresh(NOW + timedelta(days=8))
        await eventually_off_loop(controller.envoy(SHOP, "shop-token", both.removeprefix(old)).is_ready)


@in_event_loop
async def test_replicas_that_start_together_share_one_authority():
    async with ApiServer() as api, api.client() as client:
        bundles = []
        await asyncio.gather(*(ServerCertificate(client, "system", bundles.append).load() for _ in range(3)))
        assert len(api.calls("POST")) > 1
        assert len(bundles) == 3
        assert len(set(bundles)) == 1


@in_event_loop
async def test_a_damaged_secret_is_replaced():
    async with ApiServer() as api, api.client() as client:
        api.put("secrets", AUTHORITY_SECRET, "system", data={"authorities.pem": "bm9uc2Vuc2U="})
        bundles = []
        for _ in range(2):
            await ServerCertificate(client, "system", bundles.append).load()
        assert bundles[0] == bundles[1]
        assert len(api.calls("PUT")) == 1


@in_event_loop
async def test_the_monitoring_ports_open_nothing_else_of_the_admin_interface():
    async with Controller() as controller:
        await controller.start()
        envoy = controller.envoy(SHOP, "shop-token")
        await eventually_off_loop(envoy.is_ready)
        metrics = envoy.port("isoline-metrics")
        status, text = fetch(metrics, "/stats/prometheus")
        assert status == 200
        assert 'envoy_control_plane_connected_state{isoline_gateway="shop/web"} 1' in text
        for port in (metrics, envoy.port("isoline-readiness")):
            for path in ("/config_dump", "/stats/prometheus?filter=x", "/stats/prometheus/../../config_dump"):
                assert fetch(port, path)[0] == 404
            for path in ("/healthcheck/fail", "/drain_listeners", "/quitquitquit", "/stats/prometheus"):
                assert fetch(port, path, "POST")[0] == 404
        assert envoy.is_ready()


@in_event_loop
async def test_grpc_is_handed_each_certificate_once():
    """Replacing one during another connection's handshake can crash the process."""
    async with ApiServer() as api, api.client() as client:
        certificate = ServerCertificate(client, "system", lambda _: None)
        await certificate.load()
        assert certificate._fetch() is None
        await certificate.refresh(NOW + 2 * authority.LIFETIME)
        assert certificate._fetch() is not None
        assert certificate._fetch() is None


@in_event_loop
async def test_a_replaced_gateways_proxies_stop_counting_at_once():
    async with Controller() as controller:
        await controller.start()
        shop = Shop(controller)
        session = await shop.session()
        controller.discovery.check_permits(SHOP)
        assert controller.discovery.sessions_of(SHOP) == [session]
        del controller.accounts[SHOP]
        controller.discovery.check_permits(SHOP)
        assert controller.discovery.sessions() == {}
        await eventually_off_loop(lambda: shop.envoy.stat("control_plane.connected_state") == 0)
