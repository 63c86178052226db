"""A controller that adds sidecars, on the stand-in API server, and the API server's part in admission."""

import base64
import copy
import json
import ssl
from contextlib import asynccontextmanager

import aiohttp

from tests.support.api_server import until
from tests.unit.controller.test_serve import cluster, serving

SERVICE_CIDRS = ["10.96.0.0/16", "fd00:96::/112"]
_CONFIGURATIONS = ("validatingwebhookconfigurations", "mutatingwebhookconfigurations")


@asynccontextmanager
async def injecting(folder, service_cidrs=SERVICE_CIDRS, **config):
    """Gives the API server, the controller, and a function that answers as `admit` does."""
    async with cluster() as server:
        server.served["admissionregistration.k8s.io/v1"] = set(_CONFIGURATIONS)
        server.served.setdefault("networking.k8s.io/v1", set()).add("servicecidrs")
        if service_cidrs:
            server.put("servicecidrs", "kubernetes", "", spec={"cidrs": service_cidrs})
        for plural in _CONFIGURATIONS:
            server.put(plural, "isoline", "", webhooks=[{"clientConfig": {"service": {"name": "isoline"}}}])
        admission = {"enabled": True, "address": "127.0.0.1", "port": 0}
        config = {"admission": admission, "mesh": {"enabled": True, "ipv6": True}} | config
        async with serving(server.url, folder, **config) as controller:

            def registration():
                return server.objects[_CONFIGURATIONS[1], "", "isoline"]["webhooks"][0]["clientConfig"]

            await until(lambda: "caBundle" in registration())
            port = await until(lambda: controller.port("admission"))
            yield server, controller, lambda pod: admit(port, registration(), pod)


async def admit(port, registration, pod):
    """The pod as it would be stored, or the message of its refusal."""
    tls = ssl.create_default_context(cadata=base64.b64decode(registration["caBundle"]).decode())
    url = f"https://127.0.0.1:{port}{registration['service']['path']}"
    review = {"request": {"uid": "1", "namespace": "default", "object": pod}}
    async with (
        aiohttp.ClientSession(raise_for_status=True) as session,
        session.post(url, ssl=tls, server_hostname="isoline.default.svc", json=review) as response,
    ):
        answer = (await response.json())["response"]
    if not answer["allowed"]:
        return answer["status"]["message"]
    return patched(pod, json.loads(base64.b64decode(answer.get("patch", "W10="))))


def patched(pod, patch):
    pod = copy.deepcopy(pod)
    for step in patch:
        assert step["op"] == "add"
        match step["path"].split("/"):
            case ["", "spec", field]:
                pod["spec"][field] = step["value"]
            case ["", "spec", field, place]:
                assert int(place) <= len(pod["spec"][field])
                pod["spec"][field].insert(int(place), step["value"])
    return pod


def pod(**spec):
    return {"metadata": {"generateName": "app-"}, "spec": {"containers": [{"name": "app"}]} | spec}
