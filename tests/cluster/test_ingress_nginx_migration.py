"""The move in docs/guides/from-ingress-nginx.md. A Deployment with no pods stands for ingress-nginx."""

import json
import subprocess

import pytest

from deploy.generate import CHART
from tests.support import client
from tests.support.cluster import eventually
from tests.support.controller import ISOLINE
from tests.support.documents import document
from tests.support.ingress import host, ingress, ingress_class, path
from tests.support.site import Installation, run_helm

OLD_ADDRESS = {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}


@pytest.fixture
def old_controller(cluster, namespace):
    """Afterwards its class is gone, and the release is as it was."""
    revision = json.loads(run_helm("status", "isoline", "--output=json"))["version"]
    labels = {"app": "old"}
    arguments = ["/nginx-ingress-controller", "--configmap=$(POD_NAMESPACE)/settings"]
    pod = {"containers": [{"name": "controller", "image": "absent", "args": arguments}]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    spec = {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}
    for each in (
        document("apps/v1", "Deployment", f"{namespace}/old", spec=spec),
        document("v1", "ConfigMap", f"{namespace}/settings", data={"force-ssl-redirect": "true"}),
        ingress_class("nginx", "k8s.io/ingress-nginx"),
    ):
        cluster.apply(json.dumps(each))
    yield
    cluster.delete("ingressclass", "nginx")
    run_helm("rollback", "isoline", revision, "--wait")
    Installation(cluster).wait_until_whole()


def test_the_checks_values_make_a_shadow_that_takes_over_and_steps_back(cluster, namespace, old_controller):
    isoline = Installation(cluster)
    cluster.start_echo()
    web = ingress(f"{namespace}/web", host("nginx.test", path("echo")), ingressClassName="nginx")
    cluster.apply(json.dumps(web))

    def set_old_address():
        patch = json.dumps({"status": OLD_ADDRESS})
        cluster.kubectl("patch", "ingress/web", "--subresource=status", "--type=merge", f"--patch={patch}")

    def upgrade(values):
        flags = "--reuse-values", "--set=replicas=1", "--values=-"
        run_helm("upgrade", "isoline", CHART, *flags, stdin=json.dumps(values))
        isoline.wait_until_whole()

    def is_served_in_silence():
        # The redirect comes from the ConfigMap.
        eventually(lambda: client.request(address, 80, "nginx.test", "/").status == 308)
        eventually(lambda: isoline.metric("isoline_status_pending") == 0)
        return cluster.get("ingress/web")["status"] == OLD_ADDRESS

    set_old_address()
    command = [ISOLINE, "check", "--cluster", "--from-ingress-nginx", "--output=json"]
    report = json.loads(subprocess.run(command, capture_output=True, text=True, timeout=120).stdout)
    assert report["ingresses"] == [{"object": f"Ingress/{namespace}/web", "outcome": "same", "reasons": []}]

    old_class = cluster.get("ingressclass/nginx")
    upgrade(report["values"])
    address = isoline.cluster.get("service/isoline-built-in")["status"]["loadBalancer"]["ingress"][0]["ip"]
    assert is_served_in_silence()

    upgrade({"config": {"shadow": False}})
    eventually(lambda: cluster.get("ingress/web")["status"]["loadBalancer"] == {"ingress": [{"ip": address}]})

    upgrade({"config": {"shadow": True}})
    set_old_address()
    assert is_served_in_silence()
    assert cluster.get("ingressclass/nginx") == old_class
