"""The webhook's server and its certificates, against the stand-in API server."""

import asyncio
import base64
import ssl
from datetime import UTC, datetime, timedelta

import aiohttp

from isoline.api.kinds import KINDS
from isoline.config.keys import Admission
from isoline.controller.admission.webhook import Webhook
from isoline.controller.envoys.credentials import ServerCertificate
from isoline.controller.ingest.contents import Contents
from isoline.trust import authority
from tests.support.admission import Cluster, admission_review, bad_regex
from tests.support.api_server import in_event_loop, running, until
from tests.support.documents import route
from tests.support.httpproxy import Issuer, opaque, provider
from tests.support.policies import policy
from tests.unit.controller.test_serve import CLASS, GATEWAY, cluster, serving
from tests.unit.deploy.test_manifests import shipped

KEY = ("validatingwebhookconfigurations", "", "isoline")
LOOPBACK = {"enabled": True, "address": "127.0.0.1", "port": 0}
BROKEN = admission_review(route("r", bad_regex(), parentRefs=[{"name": "edge"}]))


def install(server):
    server.served["admissionregistration.k8s.io/v1"] = {KEY[0]}
    server.put(KEY[0], "isoline", "", webhooks=[{"clientConfig": {"service": {"name": "isoline"}}}])


def client_config(server):
    return server.objects[KEY]["webhooks"][0]["clientConfig"]


async def call(port, config, path=None, **body):
    """As an API server does, trusting nothing but the bundle."""
    tls = ssl.create_default_context(cadata=base64.b64decode(config["caBundle"]).decode())
    url = f"https://127.0.0.1:{port}{path or config['service']['path']}"
    async with (
        aiohttp.ClientSession() as session,
        session.post(url, ssl=tls, server_hostname="isoline.default.svc", **body) as response,
    ):
        return (await response.json())["response"] if response.ok else response.status


@in_event_loop
async def test_the_controller_registers_itself_and_refuses_from_the_live_state(tmp_path):
    async with cluster() as server:
        install(server)
        server.put("gatewayclasses", "isoline", "", spec=CLASS)
        server.put("gateways", "edge", spec=GATEWAY)
        async with serving(server.url, tmp_path, admission=LOOPBACK) as controller:
            await until(lambda: "caBundle" in client_config(server))
            port, config = await until(lambda: controller.port("admission")), client_config(server)
            assert "RE2" in (await call(port, config, json=BROKEN))["status"]["message"]
            assert await call(port, config, "/", json=BROKEN) == 404
            assert await call(port, config, data=b'{"request": 1}') == 400
            assert not controller.messages("error")


PAUSE_UNTIL_REVIEWED = """
from isoline.controller import reconciler
from isoline.controller.admission.webhook import Webhook
from isoline.identity import Ref
from isoline.incremental import Graph
import logging

settling, review, asked = Graph.settling, Webhook._review, []

def pausing(graph):
    if any(Ref("HTTPRoute", "default", "slow") in stage.dirty for stage in graph._stages):
        logging.getLogger("isoline").info("Pausing.")
        while not asked:
            yield
        yield from [None] * 100
    yield from settling(graph)

async def noting(webhook, request):
    await request.read()
    asked.append(request)
    return await review(webhook, request)

Graph.settling, Webhook._review, reconciler._TURN_SECONDS = pausing, noting, -1
"""


@in_event_loop
async def test_a_review_waits_for_a_paused_compile(tmp_path):
    async with cluster() as server:
        install(server)
        server.put("gatewayclasses", "isoline", "", spec=CLASS)
        server.put("gateways", "edge", spec=GATEWAY)
        async with serving(
            server.url, tmp_path, prelude=PAUSE_UNTIL_REVIEWED, admission=LOOPBACK
        ) as controller:
            await until(lambda: "caBundle" in client_config(server))
            port = await until(lambda: controller.port("admission"))
            server.put("httproutes", "slow", spec={"parentRefs": [{"name": "edge"}]})
            await until(lambda: "Pausing." in controller.messages("info"))
            assert "RE2" in (await call(port, client_config(server), json=BROKEN))["status"]["message"]
            assert not controller.messages("error")


@in_event_loop
async def test_a_renewal_never_leaves_the_api_server_without_trust(caplog):
    caplog.set_level("INFO", "isoline.controller.admission.webhook")
    async with cluster() as server, server.client() as client:
        install(server)
        world = Cluster()
        contents = Contents(client, world.pipeline.graph, world.pipeline.objects)
        webhook = Webhook(client, "default", Admission(**LOOPBACK), world.reviewer, contents, asyncio.Lock())
        certificate = ServerCertificate(client, "default", lambda _: None)
        certificate.on_renewal = webhook.renew
        now = datetime.now(UTC)
        due = now - authority.SIGNING_DELAY - timedelta(days=1)
        await certificate.refresh(due - authority.LIFETIME + authority.RENEW_BEFORE - timedelta(days=1))
        async with running(webhook.serve()):
            (port,) = (await until(lambda: caplog.records))[0].args
            await webhook.register()
            for time in due, now:  # A successor is published, and then it signs.
                stale = client_config(server) | {"service": dict(client_config(server)["service"])}
                await certificate.refresh(time)
                await webhook.register()
                assert client_config(server) != stale
                for config in stale, client_config(server):
                    assert (await call(port, config, json=BROKEN))["allowed"]
            writes = len(server.calls("PUT"))
            await webhook.register()
            assert len(server.calls("PUT")) == writes


def test_the_chart_sends_every_kind_that_can_be_ours():
    (webhook,) = shipped("ValidatingWebhookConfiguration")[0]["webhooks"]
    sent = {(*each["apiGroups"], plural) for each in webhook["rules"] for plural in each["resources"]}
    nobodys = {
        "ClusterTrustBundle",
        "EndpointSlice",
        "IngressClass",
        "ReferenceGrant",
        "TLSCertificateDelegation",
    }
    assert sent == {(kind.group, kind.plural) for kind in KINDS if kind.group and kind.kind not in nobodys}


@in_event_loop
async def test_a_review_sees_the_data_of_a_secret_that_nothing_used_so_far(tmp_path):
    async with cluster() as server:
        install(server)
        server.put("secrets", "keys", stringData=Issuer().secret()["stringData"])
        server.put("secrets", "empty", stringData=opaque("empty", "jwks", '{"keys": []}')["stringData"])
        async with serving(server.url, tmp_path, admission=LOOPBACK) as controller:
            await until(lambda: "caBundle" in client_config(server))
            port, config = await until(lambda: controller.port("admission")), client_config(server)

            async def warnings(secret):
                review = admission_review(policy(jwtProviders=[provider(secret=secret, default=True)]))
                return (await call(port, config, json=review))["warnings"]

            assert await warnings("keys") == []
            [warning] = await warnings("empty")
            assert "has no key that can verify a token" in warning
