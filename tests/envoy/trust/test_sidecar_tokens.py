"""`isoline serve` with real sidecars, against the stand-in API server."""

import base64
import json
import signal

import pytest
from aiohttp import web

from isoline.render.bootstrap import bootstrap
from isoline.trust import authority, tokens
from tests.support.api_server import ApiServer, in_event_loop, until
from tests.support.documents import rule, service
from tests.support.features import filter_
from tests.support.networks import needs_root
from tests.support.pod_envoy import eventually_off_loop
from tests.support.proxyless import service_parent
from tests.support.sidecars import BACKENDS, Pod, node
from tests.support.view import View
from tests.unit.controller.test_serve import install, serving

ORDERS = "10.96.0.1"


def review(namespace, audience=tokens.SIDECAR_AUDIENCE, user="system:serviceaccount:{}:any"):
    status = {"authenticated": True, "audiences": [audience], "user": {"username": user.format(namespace)}}
    return {"status": status}


@pytest.mark.parametrize(
    "found",
    [
        {"status": {}},
        review("blog"),
        review("shop", audience=tokens.AUDIENCE),
        review("shop", user="{}"),
        review("shop", user="system:serviceaccount:{}:a:b"),
    ],
)
def test_only_a_sidecar_token_of_an_account_in_the_namespace_proves_it(found):
    assert tokens.why_no_sidecar(review("shop"), "shop") is None
    assert tokens.why_no_sidecar(found, "shop")


class ReviewingApiServer(ApiServer):
    """Each token is the name of its namespace."""

    async def _handle(self, request):
        if not request.path.endswith("/tokenreviews"):
            return await super()._handle(request)
        spec = (await request.json())["spec"]
        return web.json_response(review(spec["token"], *spec["audiences"]))

    def put_route(self, namespace, location, generation=1):
        redirect = rule(filters=[filter_("RequestRedirect", hostname=location)])
        spec = {"parentRefs": [service_parent(namespace="default")], "rules": [redirect]}
        self.put("httproutes", "route", namespace, spec=spec, metadata={"generation": generation})

    def ready(self, namespace):
        parents = self.objects["httproutes", namespace, "route"].get("status", {}).get("parents", ())
        found = (each for parent in parents for each in parent["conditions"] if "Ready" in each["type"])
        return next(((each["reason"], each["observedGeneration"]) for each in found), None)

    def trust_bundle(self):
        (stored,) = self.objects["secrets", "default", "isoline-xds-authority"]["data"].values()
        return authority.trust_bundle(authority.load(base64.b64decode(stored)))


def start(pod, namespace, token, port, bundle):
    for name, content in bootstrap.credential_files(bundle, str(pod.folder)).items():
        (pod.folder / name).write_text(json.dumps(content))
    (pod.folder / bootstrap.TOKEN_FILE).write_text(token)
    return pod.start(
        namespace, bootstrap.RemoteServer(BACKENDS, port, authority.SERVER_NAME, str(pod.folder))
    )


def replica(server, folder, port):
    (folder := folder / str(port)).mkdir(exist_ok=True)
    return serving(server.url, folder, mesh={"enabled": True}, xds={"address": BACKENDS, "port": port})


@needs_root
@in_event_loop
async def test_a_sidecar_gets_its_namespace_makes_routes_ready_and_outlives_the_controller(tmp_path):
    def locations():
        return [pod.get(ORDERS).headers["location"] for pod in (shop, blog)]

    with node(), Pod(0) as shop, Pod(1) as blog, Pod(2) as liar:
        async with ReviewingApiServer() as server:
            install(server, "", "discovery.k8s.io", "gateway.networking.k8s.io")
            server.put("services", "orders", **service("orders", clusterIP=ORDERS))
            server.put_route("default", "producer")
            server.put_route("shop", "consumer")
            async with replica(server, tmp_path, 8001) as leader:
                await until(lambda: server.ready("default") == server.ready("shop") == ("NoProxies", 1))
                start(liar, "shop", "blog", 8001, server.trust_bundle())
                await until(lambda: any("as a sidecar in 'shop'" in each for each in leader.complaints()))
                async with replica(server, tmp_path, 8002):
                    start(blog, "blog", "blog", 8002, server.trust_bundle())
                    await until(lambda: server.ready("default") == ("Ready", 1))
                    assert server.ready("shop") == ("NoProxies", 1)
                    start(shop, "shop", "shop", 8001, server.trust_bundle())
                    await until(lambda: server.ready("shop") == ("Ready", 1))
                    await eventually_off_loop(lambda: shop.is_ready() and blog.is_ready())
                    assert locations() == ["http://consumer/", "http://producer/"]

                    blog.envoy.send_signal(signal.SIGSTOP)
                    server.put_route("default", "edited", generation=2)
                    await until(lambda: server.ready("default") == ("Pending", 2))
                    blog.envoy.send_signal(signal.SIGCONT)
                    await until(lambda: server.ready("default") == ("Ready", 2))
                    check_view(View(leader.port("the live view")))
                    assert not liar.is_ready()
            assert locations() == ["http://consumer/", "http://edited/"]

            server.remove("httproutes", "route", "shop")
            async with replica(server, tmp_path, 8001):
                await eventually_off_loop(lambda: locations() == ["http://edited/"] * 2)


def check_view(view):
    shown = view.ask("overview")
    assert [each["gateway"] for each in shown["proxies"]] == ["Mesh/blog/sidecars", "Mesh/shop/sidecars"]
    assert {each["id"]: each["listeners"] for each in shown["routes"]} == {
        "HTTPRoute/default/route": ["Mesh/sidecars#orders.default.svc:80"],
        "HTTPRoute/shop/route": ["Mesh/shop/sidecars#orders.default.svc:80"],
    }
    asked = view.ask("explain", url="http://orders.default/", gateway="Mesh/shop/sidecars")
    assert asked["location"] == "http://consumer/"
    assert asked["candidates"] == ["Mesh/default/sidecars", "Mesh/shop/sidecars"]
