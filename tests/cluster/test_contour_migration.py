"""The move that docs/contour-migration.md describes, which ends on a cluster without Gateway API."""

import json

import pytest

from deploy.generate import CHART
from isoline.api import crd
from tests.support import client
from tests.support.cluster import PATIENCE, eventually
from tests.support.docs import examples
from tests.support.documents import flatten
from tests.support.ingress import host, ingress, path, simple_proxy
from tests.support.site import Installation, run_helm

SHADOW_VALUES = examples("contour-migration.md")[0]
OUR_CRDS = crd.definitions(crd.HTTPPROXY_GROUP)
# This one stands for a CRD of Contour's, which Helm would refuse to adopt.
(CONTOURS_CRD,) = (each for each in OUR_CRDS if each["spec"]["names"]["kind"] == "ExtensionService")
CONTOURS_ADDRESS = {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}
SHARED = ("httpproxy/web", "ingress/web")


def crds(cluster, group):
    return [each for each in cluster.get("customresourcedefinitions") if group in each["spec"]["group"]]


def names(definitions):
    return {each["metadata"]["name"] for each in definitions}


def apply(cluster, *manifests):
    cluster.apply(json.dumps({"apiVersion": "v1", "kind": "List", "items": list(flatten(manifests))}))


def delete_crds(cluster, definitions):
    cluster.delete("customresourcedefinitions", *names(definitions))


@pytest.fixture
def gateway_crds(cluster):
    """Afterwards they are back, and the release is as it was."""
    revision = json.loads(run_helm("status", "isoline", "--output=json"))["version"]
    definitions = crds(cluster, "gateway.networking.")
    yield definitions
    for each in definitions:
        each["metadata"] = {key: each["metadata"][key] for key in ("name", "annotations")}
    apply(cluster, definitions)
    cluster.kubectl("wait", "--for=condition=Established", "customresourcedefinitions", "--all")
    delete_crds(cluster, [CONTOURS_CRD])
    run_helm("rollback", "isoline", revision, "--wait")
    Installation(cluster).wait_until_whole()
    cluster.wait("gatewayclass/isoline", "Accepted")


def test_a_shadow_serves_and_writes_nothing_and_then_takes_over(cluster, namespace, gateway_crds):
    isoline = Installation(cluster)

    def upgrade(*flags, values=""):
        # One replica that stays alone is the quickest to roll.
        run_helm(
            "upgrade",
            "isoline",
            CHART,
            "--reuse-values",
            "--set=replicas=1",
            "--values=-",
            *flags,
            stdin=values,
        )

    upgrade("--set=httpProxyCRDs.install=false,gatewayClass.create=false", values=SHADOW_VALUES)
    assert names(crds(cluster, crd.HTTPPROXY_GROUP)) == names(OUR_CRDS), "Helm must never delete a CRD"
    delete_crds(cluster, [CONTOURS_CRD])
    apply(cluster, CONTOURS_CRD)
    upgrade("--set=httpProxyCRDs.install=true")
    assert CONTOURS_CRD["metadata"]["name"] not in run_helm("get", "manifest", "isoline")
    delete_crds(cluster, gateway_crds)
    cluster.start_echo()
    isoline.wait_until_whole()

    proxy = simple_proxy(f"{namespace}/web", "proxy.test", {"/": "echo"})
    web = ingress(f"{namespace}/web", host("ingress.test", path("echo"), path("absent", "/broken")))
    for each in proxy, web:
        each["spec"]["ingressClassName"] = "contour"
    apply(cluster, proxy, web)
    for each in SHARED:
        patch = json.dumps({"status": CONTOURS_ADDRESS})
        cluster.kubectl("patch", each, "--subresource=status", "--type=merge", f"--patch={patch}")
    before = [cluster.get(each) for each in SHARED]

    address = isoline.built_in_address()
    isoline.cluster.kubectl("rollout", "status", "deployment/isoline-built-in", f"--timeout={PATIENCE}s")

    def answers():
        asked = ("proxy.test", "/"), ("ingress.test", "/"), ("ingress.test", "/broken")
        return [client.request(address, 80, *each) for each in asked]

    def envoys():
        pods = isoline.cluster.get("pods", "--selector=app.kubernetes.io/component=envoy")
        return {
            pod["metadata"]["uid"]: pod["status"]["initContainerStatuses"][0]["restartCount"] for pod in pods
        }

    def events():
        return cluster.get("events", "--field-selector=involvedObject.kind=Ingress")

    eventually(lambda: [each.status for each in answers()] == [200, 200, 503])
    eventually(lambda: isoline.metric("isoline_status_pending") == 0)
    assert isoline.metric("isoline_status_writes_total") == 0
    assert ([cluster.get(each) for each in SHARED], events()) == (before, [])

    shadows_envoys = envoys()
    upgrade("--set=config.shadow=false,config.serverHeaderTransformation=pass_through")
    for each in SHARED:
        eventually(
            lambda each=each: cluster.get(each)["status"]["loadBalancer"] == {"ingress": [{"ip": address}]}
        )
    status = cluster.get("httpproxy/web")["status"]
    assert (status["currentStatus"], status["conditions"][0]["status"]) == ("valid", "True")
    (event,) = eventually(events)
    assert f"Service/{namespace}/absent does not exist" in event["message"]

    # The same Envoys have the new setting.
    eventually(lambda: "server" not in answers()[0].headers)
    assert [each.status for each in answers()] == [200, 200, 503]
    assert envoys() == shadows_envoys != {}
