"""Real grpc-go and grpcio clients over xds:///, against the installed controller and from files."""

import contextlib
import json

from testcluster import gomodule
from tests.support.cluster import ECHO_IMAGE, PATIENCE, eventually
from tests.support.documents import document, service
from tests.support.proxyless import (
    GRPCIO,
    Caller,
    follow_a_rollout_from_files,
    printed_bootstrap,
    service_route,
    split,
)
from tests.support.site import parents_of

ECHO = "/gateway_api_conformance.echo_basic.grpcecho.GrpcEcho/Echo"


def backend(name, edition):
    """Its replies name its edition."""
    container = {
        "name": "echo",
        "image": ECHO_IMAGE,
        "env": [{"name": "GRPC_ECHO_SERVER", "value": "1"}, {"name": "POD_NAME", "value": edition}],
        "readinessProbe": {"tcpSocket": {"port": 3000}, "periodSeconds": 1, "timeoutSeconds": 10},
        "lifecycle": {"preStop": {"sleep": {"seconds": 8}}},
    }
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return [
        document("apps/v1", "Deployment", name, spec=spec),
        service(name, {"port": 80, "targetPort": 3000}, selector={"app": name}),
    ]


def test_grpc_go_follows_weights_pods_and_a_restart_from_files(tmp_path):
    follow_a_rollout_from_files([gomodule.xds_client()], tmp_path)


def test_both_clients_follow_a_weight_shift_and_a_pod_roll(cluster, namespace):
    def apply(*manifests):
        for each in manifests:
            each["metadata"]["namespace"] = namespace
        cluster.apply("\n---\n".join(map(json.dumps, manifests)))

    def all_settle_on(*editions):
        for caller in callers:
            caller.settles_on(*editions)

    def accepted():
        (parent,) = parents_of(cluster, "grpcroute/orders") or [{}]
        assert parent["parentRef"] == {"group": "", "kind": "Service", "name": "orders"}
        return next(each for each in parent["conditions"] if each["type"] == "Accepted")

    ports = cluster.within("isoline-system").get("service/isoline")["spec"]["ports"]
    assert "proxyless" in [port["name"] for port in ports], "install the chart with proxyless.enabled=true"
    apply(*backend("orders", "first-edition"), *backend("next", "second-edition"))
    cluster.kubectl("rollout", "status", "deployments", f"--timeout={PATIENCE}s")
    bootstrap, target = printed_bootstrap(), f"orders.{namespace}.svc.cluster.local:80"
    for name in "orders", "next":  # A client that dials before any pod is ready rightly fails.
        with Caller(GRPCIO, bootstrap, f"{name}.{namespace}:80", ECHO) as probe:
            eventually(lambda: probe.replies)

    with contextlib.ExitStack() as stack:
        commands = [GRPCIO, [gomodule.xds_client()]]
        callers = [stack.enter_context(Caller(command, bootstrap, target, ECHO)) for command in commands]
        all_settle_on("first-edition")
        apply(service_route("orders", split(orders=1, next=1)))
        all_settle_on("first-edition", "second-edition")
        eventually(lambda: accepted()["status"] == "True")
        apply(service_route("orders", split(orders=0, next=1)))
        all_settle_on("second-edition")

        (old,) = cluster.get("pods", "--selector=app=next")
        apply(*backend("next", "third-edition"))
        cluster.kubectl("wait", f"pod/{old['metadata']['name']}", "--for=delete", f"--timeout={PATIENCE}s")
        all_settle_on("third-edition")

        cluster.delete("grpcroute/orders")
        all_settle_on("first-edition")
        print([len(caller.replies) for caller in callers], "calls, none failed")
