"""`isoline serve` where the cluster is not as the chart leaves it."""

import json
import time

import pytest

from isoline.identity import GATEWAY_CONTROLLER, Ref
from tests.support.cluster import eventually
from tests.support.controller import Controller, write_kubeconfig
from tests.support.pod_envoy import PodEnvoy
from tests.support.servers import free_ports
from tests.support.site import Installation, SteadyLoad, gateway, parents_of, route, wait_until_served

GRPC_ROUTES = "customresourcedefinition/grpcroutes.gateway.networking.k8s.io"
GRPC_ROUTE = """
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata: {name: api}
spec: {parentRefs: [{name: edge}]}
"""


@pytest.fixture
def kubeconfig(cluster, tmp_path):
    """For the ServiceAccount `controller` in the test's namespace, which starts with no permission."""
    cluster.kubectl("create", "serviceaccount", "controller")
    token = cluster.kubectl("create", "token", "controller").strip()
    ours = json.loads(cluster.kubectl("config", "view", "--minify", "--flatten", "--output=json"))
    return write_kubeconfig(
        tmp_path / "kubeconfig", ours["clusters"][0]["cluster"], {"token": token}, cluster.namespace
    )


@pytest.fixture
def grant(cluster):
    """Gives that account the chart's cluster-wide role, and the rest within its own namespace alone."""
    account = f"--serviceaccount={cluster.namespace}:controller"

    def grant():
        cluster.kubectl(
            "create", "clusterrolebinding", cluster.namespace, "--clusterrole=isoline-cluster", account
        )
        cluster.kubectl("create", "rolebinding", "reads", "--clusterrole=isoline-namespaces", account)
        cluster.kubectl("create", "role", "own", "--verb=get,create,update", "--resource=secrets,leases")
        cluster.kubectl("create", "rolebinding", "own", "--role=own", account)

    yield grant
    cluster.delete(f"clusterrolebinding/{cluster.namespace}")


@pytest.fixture
def no_other_controller(cluster):
    isoline = Installation(cluster)
    replicas = len(isoline.pods())
    isoline.scale(0)
    yield
    cluster.delete("gateways", "--all")
    isoline.scale(replicas)


@pytest.fixture
def plain_class(cluster):
    """The chart's class has parameters, in a namespace that this test's controller does not watch."""
    spec = {"controllerName": GATEWAY_CONTROLLER}
    metadata = {"name": cluster.namespace}
    cluster.apply(
        json.dumps(
            {
                "apiVersion": "gateway.networking.k8s.io/v1",
                "kind": "GatewayClass",
                "metadata": metadata,
                "spec": spec,
            }
        )
    )
    yield cluster.namespace
    cluster.delete(f"gatewayclass/{cluster.namespace}")


def attached_routes(cluster):
    return cluster.get("gateway/edge")["status"]["listeners"][0]["attachedRoutes"]


def test_a_crd_is_noticed_when_it_is_removed_and_when_it_is_installed(cluster):
    crd = cluster.get(GRPC_ROUTES)
    crd["metadata"] = {key: crd["metadata"][key] for key in ("name", "annotations")}
    isoline = Installation(cluster)
    cluster.apply(gateway())
    cluster.apply(GRPC_ROUTE)
    eventually(lambda: attached_routes(cluster) == 1)
    try:
        cluster.delete(GRPC_ROUTES)
        eventually(lambda: attached_routes(cluster) == 0)
        eventually(lambda: "no longer serves GRPCRoute" in isoline.cluster.kubectl("logs", isoline.leader()))
    finally:
        cluster.apply(json.dumps(crd))
        cluster.wait(GRPC_ROUTES, "Established")
    eventually(lambda: cluster.apply(GRPC_ROUTE) is None)
    eventually(lambda: parents_of(cluster, "grpcroute/api") and attached_routes(cluster) == 1)


def test_missing_permissions_and_a_missing_gateway_are_one_message_each(cluster, kubeconfig, grant, tmp_path):
    options = ("--gateway", f"{cluster.namespace}/absent")
    with Controller(tmp_path, kubeconfig, *options, watchNamespaces=[cluster.namespace]) as controller:
        eventually(controller.complaints)
        time.sleep(3)  # Every watch retries several times in this.
        [complaint] = controller.complaints()
        assert "list secrets" in complaint
        assert f"system:serviceaccount:{cluster.namespace}:controller" in complaint
        assert controller.get("/readyz")[0] == 503

        grant()
        eventually(lambda: controller.get("/readyz")[0] == 200)
        [complaint] = controller.complaints()[1:]
        assert complaint.startswith(f"Gateway {cluster.namespace}/absent does not exist.")


def test_one_gateway_on_the_users_envoy(
    cluster, kubeconfig, grant, no_other_controller, plain_class, tmp_path
):
    grant()
    for manifest in (
        gateway("edge", plain_class),
        gateway("other", plain_class),
        route("web"),
        route("elsewhere", ["other"]),
    ):
        cluster.apply(manifest)
    cluster.kubectl("create", "serviceaccount", "envoy")
    cluster.kubectl("create", "service", "clusterip", "envoy", "--tcp=80")
    cluster.start_echo()
    port, xds_port = free_ports("health", "xds").values()
    controller = Controller(
        tmp_path,
        kubeconfig,
        f"--gateway={cluster.namespace}/edge",
        watchNamespaces=[cluster.namespace],
        xds={"address": "127.0.0.1", "port": xds_port},
        selfManaged={"serviceAccount": "envoy", "service": f"{cluster.namespace}/envoy", "ports": {80: port}},
    )
    with controller:
        assert cluster.gateway_address("edge") == cluster.get("service/envoy")["spec"]["clusterIP"]
        trust = json.loads(
            eventually(lambda: cluster.get("configmap/isoline-edge")["data"]["xds-authority.json"])
        )
        bundle = trust["resources"][0]["validation_context"]["trusted_ca"]["inline_string"]
        token = cluster.kubectl("create", "token", "envoy", "--audience=isoline.dev/xds").strip()
        with PodEnvoy(Ref("Gateway", cluster.namespace, "edge"), xds_port, bundle, token).start():
            wait_until_served("127.0.0.1", "/web", port)
            with SteadyLoad("127.0.0.1", "/web", port) as load:
                controller.crash()
                cluster.apply(route("new"))
                controller.start()
                wait_until_served("127.0.0.1", "/new", port)
                load.send_more()
            assert set(load.outcomes) == {200}, load.outcomes
        eventually(lambda: parents_of(cluster, "httproute/new"))
        assert controller.complaints() == []
    assert parents_of(cluster, "httproute/elsewhere") == []
    assert "listeners" not in cluster.get("gateway/other")["status"]
    assert [each["metadata"]["name"] for each in cluster.get("deployments")] == ["echo"]
