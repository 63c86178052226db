"""One suite for both sources of objects, and what the controller holds of Secrets and ConfigMaps."""

import asyncio
import json

import pytest
from click.testing import CliRunner

from isoline.cli.main import main
from isoline.controller.ingest.contents import Contents
from isoline.controller.ingest.intake import Intake
from isoline.controller.observe.metrics import Metrics
from tests.envoy.controller.test_ready import redirect
from tests.support import client
from tests.support.api_server import ApiServer, in_event_loop, refuse, until
from tests.support.documents import gateway, route
from tests.support.httpproxy import Issuer, provider
from tests.support.load import Load
from tests.support.policies import policy, uses
from tests.support.replicas import ask, fleet
from tests.support.servers import free_ports
from tests.support.source_contract import CASES, HOLDERS, USERS
from tests.support.world import World, ref_of
from tests.unit.controller.test_serve import CLASS, cluster, install, serving


def from_files(folder):
    (file := folder / "site.json").write_text(
        json.dumps({"apiVersion": "v1", "kind": "List", "items": HOLDERS + USERS})
    )
    objects = json.loads(CliRunner().invoke(main, ["check", str(file), "-o", "json"]).stdout)["objects"]
    return {each["metadata"]["name"]: each["status"] for each in objects}


async def from_cluster(folder, are_used_later):
    def plural(manifest):
        return {"RoutePolicy": "routepolicies"}.get(manifest["kind"], f"{manifest['kind'].lower()}s")

    def put(manifests):
        for each in manifests:
            server.put(plural(each), each["metadata"]["name"], **each)

    def statuses():
        stored = (server.objects[plural(each), "default", each["metadata"]["name"]] for each in USERS)
        return {each["metadata"]["name"]: each.get("status", {}) for each in stored}

    async with cluster() as server:
        install(server, "isoline.dev")
        server.put("gatewayclasses", "isoline", "", spec=CLASS)
        put(HOLDERS if are_used_later else HOLDERS + USERS)
        async with serving(server.url, folder) as controller:
            await until(lambda: controller.port("xDS"))
            put(USERS if are_used_later else [])
            await until(lambda: all(case.verdict(statuses()) is not None for case in CASES))
            return statuses()


@pytest.fixture(scope="module", params=["files", "cluster", "cluster, used later"])
def statuses(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    if request.param == "files":
        return from_files(folder)
    return asyncio.run(from_cluster(folder, "later" in request.param))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_an_object_means_the_same_from_every_source(statuses, case):
    assert case.verdict(statuses) is case.is_usable


@in_event_loop
async def test_a_move_to_a_secret_that_was_never_used_fails_no_request_even_if_the_fetch_does(tmp_path):
    def refuse_fetches(request):
        is_fetch = request.query.get("fieldSelector") == "metadata.name=new"
        return refuse(500) if is_fetch else usual(request)

    issuer = Issuer()
    token = issuer.bearer()
    async with fleet(tmp_path) as f:
        guarded = redirect("web")
        guarded["filters"].append(uses())
        f.apply(gateway(), issuer.secret("old"), issuer.secret("new"), route("web", guarded))
        f.apply(policy(jwtProviders=[provider(secret="old", default=True)]))
        replica = await f.start_replica(free_ports(80))
        await f.start_envoy("envoy", replica)
        await f.becomes("HTTPRoute/web", "Ready")

        def call():
            return client.request("127.0.0.1", replica.ports[80], "example.com", headers=token).status

        with Load(call) as load:
            usual, f.server.intercept = f.server.intercept, refuse_fetches
            f.apply(policy(jwtProviders=[provider(secret="new", default=True)]))
            await until(lambda: len(f.server.calls("GET", fieldSelector="metadata.name=new")) >= 2)
            f.server.remove("secrets", "old")
            f.server.intercept = usual
            f.apply(route("later", redirect("later", "/later")))
            await f.becomes("HTTPRoute/later", "Ready")
        assert (set(load.fates), (await ask(replica, "/")).status) == ({302}, 401)


@in_event_loop
async def test_data_is_held_only_while_something_reads_it():
    keys, world, intake = ref_of("Secret/keys"), World(), Intake(Metrics())
    graph, objects = world.pipeline.graph, world.pipeline.objects
    async with ApiServer() as server, server.client() as api:
        contents = Contents(api, graph, objects)
        intake.is_read = contents.is_read

        async def held():
            records = intake.take().records
            world.pipeline.apply(records)
            while await contents.complete(records):
                graph.settle()
            return set(objects.find(keys).data)

        def write():
            stored = server.put("secrets", "keys", stringData=Issuer().secret()["stringData"])
            intake.put(keys, json.dumps(stored).encode())

        write()
        assert await held() == set()
        world.put(policy(jwtProviders=[provider()]))
        assert await held() == {"jwks"}
        write()
        assert await held() == {"jwks"}
        world.delete("RoutePolicy/policy")
        assert await held() == set()
        assert len(server.calls("GET")) == 1
