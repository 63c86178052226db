"""A route's `isoline.dev/Ready` when its Gateway is replaced while no controller runs."""

import json

from isoline.model.reports import READY
from tests.support.cluster import eventually
from tests.support.site import Installation, gateway, parents_of

REDIRECT = {"type": "RequestRedirect", "requestRedirect": {"hostname": "example.com"}}
ROUTE = {
    "apiVersion": "gateway.networking.k8s.io/v1",
    "kind": "HTTPRoute",
    "metadata": {"name": "web"},
    "spec": {"parentRefs": [{"name": "edge"}], "rules": [{"filters": [REDIRECT]}]},
}


def test_a_route_is_ready_again_only_with_the_envoys_of_the_successor(cluster):
    def ready():
        conditions = parents_of(cluster, "httproute/web")[0]["conditions"]
        return {each["type"]: each for each in conditions}[READY]

    def is_ready_on_this_gateway():
        found = ready()
        return (
            found["status"] == "True" and cluster.get("gateway/edge")["metadata"]["uid"] in found["message"]
        )

    cluster.apply(gateway())
    cluster.apply(json.dumps(ROUTE))
    eventually(is_ready_on_this_gateway)

    isoline = Installation(cluster)
    replicas = isoline.cluster.get("deployment/isoline")["spec"]["replicas"]
    try:
        isoline.scale(0)
        cluster.delete("gateway/edge")
        # So that the successor's Envoys cannot start until the route has been seen to wait for them.
        cluster.kubectl("create", "quota", "no-pods", "--hard=pods=0")
        cluster.apply(gateway())
        assert ready()["status"] == "True"
    finally:
        isoline.scale(replicas)
    eventually(lambda: ready()["status"] == "False")

    # A new Deployment, since the old one's ReplicaSet backs off for longer after each refusal.
    cluster.delete("resourcequota/no-pods")
    cluster.delete("deployment/isoline-edge", "--wait=false")
    eventually(is_ready_on_this_gateway)
