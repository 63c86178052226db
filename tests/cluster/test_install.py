"""The chart, the plain manifests and docs/install.md."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from deploy.generate import CHART, MANIFESTS, plain_manifests
from tests.support.cluster import KubectlError, eventually
from tests.support.docs import examples
from tests.support.site import Installation, helm, wait_until_served

FIRST_GATEWAY, SELF_MANAGED_VALUES, SELF_MANAGED_ENVOY = examples("install.md")


def can(cluster, *action):
    try:
        return cluster.kubectl("auth", "can-i", *action, "--as=system:serviceaccount:isoline-system:isoline")
    except KubectlError:
        return False


def test_the_first_gateway_serves(cluster):
    cluster.apply(FIRST_GATEWAY)
    cluster.start_echo()
    wait_until_served(cluster.gateway_address("edge"), "/")


def test_the_plain_manifests_are_the_chart(whole_cluster):
    assert MANIFESTS.read_text() == plain_manifests(), "run `make manifests`"
    # The file's Namespace enforces the restricted standard, so a pod that broke it would bring a warning.
    options = ("--server-side", "--force-conflicts", "--dry-run=server", "--warnings-as-errors")
    whole_cluster.kubectl("apply", *options, f"--filename={MANIFESTS}")


@pytest.mark.parametrize(
    "value", ["replica=3", "replicas=many", "config.gateway=edge", "config.xds.port=443"]
)
def test_the_chart_refuses_a_bad_value(value):
    assert "schema" in helm("template", CHART, f"--set={value}").stderr


def test_the_class_is_left_out_only_if_the_cluster_is_known_to_lack_gateway_api():
    assert "kind: GatewayClass" in helm("template", CHART).stdout
    rendered = helm("template", CHART, "--api-versions=apps/v1/Deployment").stdout
    assert "kind: Deployment" in rendered
    assert "kind: GatewayClass" not in rendered


def test_the_usual_values_reach_objects_that_the_api_server_accepts(whole_cluster):
    values = """
    image: {pullSecrets: [registry]}
    affinity: {nodeAffinity: {}}
    podSecurityContext: {fsGroup: 7}
    securityContext: {readOnlyRootFilesystem: false}
    env: [{name: TZ, value: UTC}]
    volumes: [{name: scratch, emptyDir: {}}]
    volumeMounts: [{name: scratch, mountPath: /scratch}]
    serviceAccount: {annotations: {example.com/role: edge}}
    serviceMonitor: {enabled: true, labels: {release: prometheus}}
    networkPolicy: {enabled: true, metricsFrom: [{namespaceSelector: {}}]}
    """
    rendered = yaml.safe_load_all(helm("template", CHART, "--values=-", stdin=values).stdout)
    ours = {each["kind"]: each for each in rendered if each and each["metadata"]["name"] == "isoline"}
    pod = ours["Deployment"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    assert (pod["securityContext"]["fsGroup"], pod["securityContext"]["runAsNonRoot"]) == (7, True)
    assert container["securityContext"]["readOnlyRootFilesystem"] is False
    added = container["env"][-1], container["volumeMounts"][-1], pod["volumes"][-1]
    assert [each["name"] for each in added] == ["TZ", "scratch", "scratch"]
    assert pod["affinity"] == {"nodeAffinity": {}}
    assert ours["ServiceAccount"]["metadata"]["annotations"] == {"example.com/role": "edge"}
    assert ours["ServiceMonitor"]["metadata"]["labels"]["release"] == "prometheus"
    assert yaml.safe_load(ours["ConfigMap"]["data"]["config.yaml"])["envoy"]["pullSecrets"] == ["registry"]
    checked = yaml.safe_dump_all([ours["Deployment"], ours["NetworkPolicy"]])
    options = "--server-side", "--force-conflicts", "--dry-run=server", "--filename=-"
    whole_cluster.kubectl("apply", *options, stdin=checked)


def test_self_managed_envoys_serve_under_narrower_roles(cluster, namespace):
    values = (
        SELF_MANAGED_VALUES.replace("web/", f"{namespace}/")
        + f"  watchNamespaces: [{namespace}, isoline-system]\n"
    )
    command = [Path(sys.executable).with_name("isoline"), "bootstrap", f"--gateway={namespace}/edge"]
    bootstrap = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert can(cluster, "create", "deployments")
    try:
        upgrade = helm("upgrade", "isoline", CHART, "--reuse-values", "--values=-", "--wait", stdin=values)
        assert upgrade.returncode == 0, upgrade.stderr
        assert not can(cluster, "create", "deployments")
        assert not can(cluster.within("kube-system"), "list", "secrets")
        Installation(cluster).wait_until_whole()
        cluster.apply(FIRST_GATEWAY)
        cluster.start_echo()
        cluster.kubectl("create", "configmap", "envoy", f"--from-literal=envoy.json={bootstrap}")
        eventually(lambda: cluster.get("configmap/isoline-edge"))
        cluster.apply(SELF_MANAGED_ENVOY)
        wait_until_served(cluster.gateway_address("edge"), "/")
        assert {each["metadata"]["name"] for each in cluster.get("deployments")} == {"echo", "envoy"}
    finally:
        rollback = helm("rollback", "isoline", "--wait")
        assert rollback.returncode == 0, rollback.stderr
        Installation(cluster).wait_until_whole()
