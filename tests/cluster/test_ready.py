"""`isoline.dev/Ready` with three managed Envoys spread over two controller replicas."""

import asyncio
import json
import os
import statistics
import subprocess

import pytest

from isoline.kube.client import Client
from isoline.kube.kubeconfig import find_access
from tests.support.cluster import PATIENCE, eventually
from tests.support.controller import ISOLINE
from tests.support.documents import document, service
from tests.support.first_requests import RESOURCES, ask_after_each_change, backend_ports, first_objects
from tests.support.site import Installation

CHANGES = int(os.environ.get("READY_CHANGES", "30"))
GATEWAY_SPEC = {
    "infrastructure": {
        "parametersRef": {"group": "isoline.dev", "kind": "GatewayParameters", "name": "three"}
    }
}
BOUND_HTTP_PORT = 64592


def within(namespace, manifest):
    return manifest | {"metadata": manifest["metadata"] | {"namespace": namespace}}


def serving_envoys(cluster):
    """The address of each, by name."""
    [endpoints] = cluster.get("endpointslices", "--selector=kubernetes.io/service-name=isoline-gateway")
    return {
        each["targetRef"]["name"]: each["addresses"][0]
        for each in endpoints["endpoints"] or ()
        if each["conditions"]["serving"]
    }


def replicas_of(isoline, envoys):
    """Those replicas that one of these Envoys has connected to."""
    logs = {pod: isoline.cluster.kubectl("logs", pod) for pod in isoline.pods()}
    return {pod for pod, log in logs.items() if any(f"Envoy {name} of" in log for name in envoys)}


@pytest.fixture
def envoys(cluster, namespace):
    parameters = {"scalingPolicy": {"replicas": 3}, "drainPolicy": {"delaySeconds": 0}}
    ports = [{"name": f"p{port}", "port": port, "targetPort": 3000} for port in backend_ports(CHANGES)]
    for manifest in (
        document("isoline.dev/v1alpha1", "GatewayParameters", "three", spec=parameters),
        service("backend", *ports, clusterIP="None", selector={"app": "echo"}),
        *first_objects(**GATEWAY_SPEC),
    ):
        cluster.apply(json.dumps(within(namespace, manifest)))
    cluster.start_echo()
    for _ in range(20):  # kube-proxy picks a replica for each at random.
        eventually(lambda: len(serving_envoys(cluster)) == 3)
        found = serving_envoys(cluster)
        if len(replicas_of(Installation(cluster), found)) == 2:
            return found
        cluster.delete(f"pod/{min(found)}")
        eventually(lambda found=found: min(found) not in serving_envoys(cluster))
    pytest.fail("the Envoys never spread over two replicas")


@pytest.mark.timeout(300 + CHANGES)
def test_the_first_request_to_each_envoy_after_ready_gets_the_change(cluster, namespace, envoys):
    def writes():
        return Installation(cluster).metric("isoline_status_writes_total", kind="HTTPRoute")

    async def measure():
        async with Client(find_access()) as api:

            async def apply(manifest):
                stored = await api.apply(RESOURCES[manifest["kind"]], within(namespace, manifest), "kubectl")
                return stored["metadata"]["generation"]

            targets = [
                lambda port, address=address: (address, BOUND_HTTP_PORT if port == 80 else port)
                for address in envoys.values()
            ]
            return await ask_after_each_change(api, namespace, apply, targets, CHANGES, **GATEWAY_SPEC)

    for target in ("gateway/gateway", "httproute/web"):
        subprocess.run([ISOLINE, "wait", target, "-n", namespace, f"--timeout={PATIENCE}s"], check=True)
    before = writes()
    tally = asyncio.run(measure())
    median, worst = statistics.median(tally.seconds), max(tally.seconds)
    print(f"\n{tally.requests - len(tally.misses)} of {tally.requests} first requests got the change.")
    print(f"Ready came after {median * 1000:.0f} ms (median) and {worst * 1000:.0f} ms (worst).")
    print(f"{writes() - before:.0f} status writes for {CHANGES - CHANGES // 10} changes of routes.")
    assert (tally.misses, tally.requests) == ([], 3 * CHANGES)
