"""`isoline serve` for one Gateway, against the stand-in API server."""

import asyncio
import json

from isoline.render.proxyless.bootstrap import client_bootstrap
from tests.support.api_server import in_event_loop, until
from tests.support.controller import total
from tests.support.documents import backend
from tests.support.proxyless import GRPCIO, Caller, Pod, service_parent, split
from tests.unit.controller.test_serve import cluster, get, serving

ON = {"enabled": True, "address": "127.0.0.1", "port": 0}


def parents(server):
    return server.objects["grpcroutes", "default", "orders"].get("status", {}).get("parents")


@in_event_loop
async def test_the_key_opens_the_port_and_status_follows_the_service_parent(tmp_path, request):
    pod = Pod("own")
    request.addfinalizer(pod.stop)
    async with cluster() as server:
        for plural, manifest in zip(("services", "endpointslices"), backend("orders", pod.port), strict=True):
            server.put(plural, "orders", **manifest)
        server.put(
            "grpcroutes", "orders", spec={"parentRefs": [service_parent()], "rules": [split(orders=1)]}
        )
        async with serving(server.url, tmp_path) as controller:
            await until(lambda: controller.port("xDS"))
            assert not controller.port("gRPC clients")
        assert not parents(server)

        async with serving(server.url, tmp_path, proxyless=ON) as controller:
            await until(lambda: parents(server))
            assert [each["type"] for each in parents(server)[0]["conditions"]] == ["Accepted", "ResolvedRefs"]
            bootstrap = client_bootstrap("127.0.0.1", controller.port("gRPC clients"), None)
            with Caller(GRPCIO, json.dumps(bootstrap)) as caller:
                await asyncio.to_thread(caller.settles_on, "own")
                assert total((await get(controller, "/metrics"))[1], "isoline_grpc_clients") == 1
                server.put("grpcroutes", "orders", spec={}, status={"parents": parents(server)})
                await until(lambda: not parents(server))
                controller.process.terminate()  # With a client connected, it must still log only records.
                await until(lambda: controller.process.poll() is not None)
        assert not [each for each in controller.complaints() if "Gateway" not in each]
