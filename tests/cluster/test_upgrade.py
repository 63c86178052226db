"""The last release is installed, used, upgraded under load as docs/upgrades.md says, and removed.

The cluster must have both images and no release.
"""

import http.client
import json
import time
from contextlib import ExitStack, closing

import pytest

from deploy.generate import CHART
from isoline.model.reports import READY
from testcluster import last_release
from testcluster.build import VERSION
from tests.support.cluster import eventually
from tests.support.documents import flatten
from tests.support.ingress import host, ingress, path, simple_proxy
from tests.support.load import Load
from tests.support.pki import Certificate, client_context
from tests.support.site import Installation, parents_of, run_helm

VALUES = f"""
image: {{tag: {last_release.COMMIT}}}
podLabels: {{testcluster/keeps-cpu-request: "true"}}
httpProxyCRDs: {{install: true}}
gatewayClass:
  parameters: {{drainPolicy: {{timeoutSeconds: 20}}}}
builtInEnvoy:
  workers: 1
  service: {{annotations: {{example.test/team: platform}}}}
config:
  disableAllowChunkedLength: true
  tlsChains: shared
  routeTables: scoped
"""
OBJECTS = """
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge}
spec:
  gatewayClassName: isoline
  listeners:
    - {name: http, protocol: HTTP, port: 80}
    - {name: https, protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: tls}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: web}
spec:
  parentRefs: [{name: edge}]
  hostnames: [exact.test, "*.wildcard.test"]
  rules:
    - backendRefs: [{name: echo, port: 80}]
    - matches: [{path: {value: /private}}]
      filters:
        - {type: ExtensionRef, extensionRef: {group: isoline.dev, kind: RoutePolicy, name: office}}
      backendRefs: [{name: echo, port: 80}]
---
apiVersion: isoline.dev/v1alpha1
kind: RoutePolicy
metadata: {name: office}
spec:
  ipAllowPolicy: [{cidr: 192.0.2.0/24, source: Peer}]
"""


@pytest.fixture
def installed(cluster):
    chart = last_release.checkout() / "charts/isoline"
    run_helm("install", "isoline", chart, "--create-namespace", "--values=-", "--wait", stdin=VALUES)
    yield Installation(cluster)
    cluster.delete("gateway/edge")
    run_helm("uninstall", "isoline", "--wait")
    cluster.delete("namespace/isoline-system")
    cluster.kubectl("delete", f"--filename={CHART}/crds")


def caller(stack, address, hostname, path="/", tls=False):
    """On one connection, until the server asks for a new one. POST, since Envoy may repeat a GET."""
    connection = (
        http.client.HTTPSConnection(address, timeout=30, context=client_context())
        if tls
        else http.client.HTTPConnection(address, timeout=30)
    )
    stack.enter_context(closing(connection))

    def call():
        time.sleep(0.02)
        connection.request("POST", path, headers={"host": hostname})
        response = connection.getresponse()
        response.read()
        return f"{hostname}{path}", response.status

    return call


def images_of(cluster):
    pods = [*cluster.get("pods"), *cluster.within("isoline-system").get("pods")]
    containers = (
        each for pod in pods for each in (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"])
    )
    return {each["image"].rpartition(":")[2] for each in containers if "isoline" in each["image"]}


def test_no_request_fails_and_all_that_was_stored_carries_over(cluster, namespace, installed):
    cluster.apply(OBJECTS)
    others = (
        Certificate("exact.test").secret(f"{namespace}/tls"),
        simple_proxy(f"{namespace}/web", "proxy.test", {"/": "echo"}),
        ingress(f"{namespace}/web", host("ingress.test", path("echo")), ingressClassName="isoline"),
    )
    cluster.apply(json.dumps({"apiVersion": "v1", "kind": "List", "items": list(flatten(others))}))
    cluster.start_echo()

    def stored():
        service = installed.cluster.get("service/isoline-built-in")
        secrets = installed.cluster.get("secrets", "--selector=owner!=helm")
        return (
            cluster.gateway_address("edge"),
            service["status"]["loadBalancer"]["ingress"][0]["ip"],
            service["metadata"]["annotations"]["example.test/team"],
            {each["metadata"]["name"]: each["data"] for each in secrets},
            cluster.get("routepolicy/office")["spec"],
        )

    before = stored()
    edge, built_in = before[:2]
    expected = {
        (edge, "exact.test", "/", False): 200,
        (edge, "exact.test", "/", True): 200,
        (edge, "a.wildcard.test", "/", False): 200,
        (edge, "a.wildcard.test", "/private", False): 403,
        (built_in, "proxy.test", "/", False): 200,
        (built_in, "ingress.test", "/", False): 200,
    }
    with ExitStack() as stack:
        for target, status in expected.items():
            eventually(lambda target=target, status=status: caller(stack, *target)()[1] == status)
        with Load(*(caller(stack, *target) for target in expected)) as load:
            cluster.kubectl("apply", "--server-side", "--force-conflicts", f"--filename={CHART}/crds")
            run_helm(
                "upgrade",
                "isoline",
                CHART,
                "--reset-then-reuse-values",
                f"--set=image.tag={VERSION}",
                "--wait",
            )
            eventually(lambda: images_of(cluster) == {VERSION}, timeout=300)
    assert set(load.fates) == {(name + at, status) for (_, name, at, _), status in expected.items()}, (
        load.fates
    )
    assert stored() == before

    cluster.kubectl("patch", "httproute/web", "--type=merge", '--patch={"spec": {"hostnames": ["new.test"]}}')

    def is_ready():
        conditions = parents_of(cluster, "httproute/web")[0]["conditions"]
        return any(
            (each["type"], each["status"], each["observedGeneration"]) == (READY, "True", 2)
            for each in conditions
        )

    eventually(is_ready)
    with ExitStack() as stack:
        assert caller(stack, edge, "new.test")() == ("new.test/", 200)
