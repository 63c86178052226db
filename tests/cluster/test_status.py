import json
import time

import pytest

from isoline.identity import GATEWAY_CONTROLLER
from tests.support.cluster import eventually
from tests.support.documents import document
from tests.support.site import Installation, ask, gateway, parents_of, route, wait_until_served

THEIR_CONDITION = {
    "type": "example.test/Scanned",
    "status": "True",
    "reason": "Clean",
    "message": "",
    "observedGeneration": 1,
    "lastTransitionTime": "2025-01-01T00:00:00Z",
}
THEIR_ENTRY = {
    "parentRef": {"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "theirs"},
    "controllerName": "example.test/other",
    "conditions": [THEIR_CONDITION | {"type": "Accepted"}],
}


@pytest.fixture
def address(cluster):
    cluster.apply(gateway())
    cluster.apply(route("web", ["edge", "theirs"]))
    cluster.start_echo()
    address = cluster.gateway_address("edge")
    wait_until_served(address, "/web")
    return address


def append_status(cluster, resource, path, value):
    patch = json.dumps([{"op": "add", "path": f"/status/{path}/-", "value": value}])
    cluster.kubectl("patch", resource, "--subresource=status", "--type=json", f"--patch={patch}")


def versions(cluster, *resources):
    return [cluster.get(resource)["metadata"]["resourceVersion"] for resource in resources]


def test_the_class_supports_the_installed_crds(cluster):
    cluster.wait("gatewayclass/isoline", "SupportedVersion")


def test_no_status_is_written_in_a_quiet_minute(cluster, address):
    isoline = Installation(cluster)
    watched = ("gatewayclass/isoline", "gateway/edge", "httproute/web")
    # What other tests left behind would still be changing.
    eventually(lambda: all(each["status"]["phase"] == "Active" for each in cluster.get("namespaces")))
    eventually(lambda: isoline.metric("isoline_status_pending") == 0)
    # The counter also shows writes that change nothing, which a resourceVersion would hide.
    before = versions(cluster, *watched), isoline.metric("isoline_status_writes_total")
    assert before[1] > 0
    time.sleep(60)
    assert (versions(cluster, *watched), isoline.metric("isoline_status_writes_total")) == before


def test_no_status_is_written_to_routes_when_pods_scale(cluster, address):
    isoline = Installation(cluster)
    eventually(lambda: parents_of(cluster, "httproute/web"))
    # An empty policy replaces the class's fixed number of pods.
    reference = {"group": "isoline.dev", "kind": "GatewayParameters", "name": "edge"}
    parameters = document(
        "isoline.dev/v1alpha1", reference["kind"], f"{cluster.namespace}/edge", spec={"scalingPolicy": {}}
    )
    cluster.apply(json.dumps(parameters))
    patch = json.dumps({"spec": {"infrastructure": {"parametersRef": reference}}})
    cluster.kubectl("patch", "gateway/edge", "--type=merge", f"--patch={patch}")
    eventually(lambda: cluster.get("deployment/isoline-edge")["status"]["readyReplicas"] == 2)
    before = versions(cluster, "httproute/web")

    def scale_envoys(replicas):
        cluster.kubectl("scale", "deployment/isoline-edge", f"--replicas={replicas}")
        eventually(lambda: cluster.get("deployment/isoline-edge")["status"]["readyReplicas"] == replicas)

    scale_envoys(3)
    for replicas, answer in ((0, 503), (3, 200)):
        cluster.kubectl("scale", "deployment/echo", f"--replicas={replicas}")
        eventually(lambda answer=answer: ask(address, "/web")[0] == answer)
    scale_envoys(1)
    eventually(lambda: isoline.metric("isoline_status_pending") == 0)
    assert versions(cluster, "httproute/web") == before


def test_a_second_controllers_status_survives_ours_coming_and_going(cluster):
    cluster.apply(route("web", ["edge", "theirs"]))
    theirs = json.dumps({"status": {"parents": [THEIR_ENTRY]}})
    cluster.kubectl("patch", "httproute/web", "--subresource=status", "--type=merge", f"--patch={theirs}")
    cluster.apply(gateway())
    eventually(lambda: len(parents_of(cluster, "httproute/web")) == 2)
    held, ours = parents_of(cluster, "httproute/web")
    assert (held, ours["controllerName"]) == (THEIR_ENTRY, GATEWAY_CONTROLLER)

    cluster.wait("gateway/edge", "Accepted")
    append_status(cluster, "gateway/edge", "conditions", THEIR_CONDITION)
    cluster.apply(route("web", ["theirs"]))
    eventually(lambda: parents_of(cluster, "httproute/web") == [THEIR_ENTRY])
    eventually(lambda: cluster.get("gateway/edge")["status"]["listeners"][0]["attachedRoutes"] == 0)
    assert THEIR_CONDITION in cluster.get("gateway/edge")["status"]["conditions"]
