"""An installation with no setting for it, where user IDs are assigned and where there is IPv6 alone."""

import json

import pytest

from tests.support import client
from tests.support.cluster import PATIENCE, KubectlError, eventually
from tests.support.ingress import host, ingress, path
from tests.support.site import Installation, gateway, route, wait_until_served

USER = 1000770000
ENVOYS = "--selector=isoline.dev/workload"
# As OpenShift does: a user that no image knows, in the root group.
ASSIGNING = """
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: assigned-users}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  matchConditions:
    - name: ours
      expression: >-
        has(object.metadata.labels) &&
        ("isoline.dev/workload" in object.metadata.labels || request.namespace == "isoline-system")
  reinvocationPolicy: Never
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: "add", path: "/spec/securityContext/runAsUser", value: USER},
           JSONPatch{op: "add", path: "/spec/securityContext/runAsGroup", value: 0},
           JSONPatch{op: "add", path: "/spec/securityContext/fsGroup", value: USER}]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: assigned-users}
spec: {policyName: assigned-users}
""".replace("USER", str(USER))


def serve_both(cluster):
    """A Gateway's address and the built-in one, once each answers."""
    cluster.apply(gateway())
    cluster.apply(route("app"))
    web = ingress(f"{cluster.namespace}/web", host("platform.test", path("echo")), ingressClassName="isoline")
    cluster.apply(json.dumps(web))
    cluster.start_echo()
    edge, built_in = cluster.gateway_address("edge"), Installation(cluster).built_in_address()
    wait_until_served(edge, "/app")
    eventually(lambda: client.request(built_in, 80, "platform.test", "/").status == 200)
    return edge, built_in


def restart(isoline):
    isoline.cluster.kubectl("rollout", "restart", "deployment/isoline")
    isoline.wait_until_whole()


@pytest.fixture
def isoline(cluster):
    """The controller, once it and all new Envoys get an assigned user."""
    installation = Installation(cluster)

    def assigns():
        options = "--image=none", "--dry-run=server", "--output=json"
        return str(USER) in installation.cluster.kubectl("run", "probe", *options)

    cluster.apply(ASSIGNING)
    try:
        eventually(assigns)
        restart(installation)
        yield installation
    finally:
        cluster.kubectl("delete", "--filename=-", stdin=ASSIGNING)
        eventually(lambda: not assigns())
        restart(installation)


def test_everything_serves_as_an_assigned_user(cluster, isoline):
    serve_both(cluster)
    for each in (*cluster.get("deployments", ENVOYS), *isoline.cluster.get("deployments")):
        assert "runAsUser" not in json.dumps(each["spec"])
    own_user = "python", "-c", "import os; print(os.getuid())"
    assert isoline.cluster.kubectl("exec", "deployment/isoline", "--", *own_user).strip() == str(USER)

    # The drain container reaches Envoy's admin socket, which only their one user may open.
    cluster.kubectl("rollout", "status", "deployment/isoline-edge", f"--timeout={PATIENCE}s")
    script = (
        "import os; from isoline.provision.drain import _ask; "
        "print(os.getuid(), bool(_ask('/var/run/isoline/admin/envoy.sock', 'GET /ready')))"
    )
    answer = cluster.kubectl("exec", "deployment/isoline-edge", "-c", "drain", "--", "python", "-c", script)
    assert answer.split() == [str(USER), "True"]


def test_everything_serves_with_ipv6_alone(cluster):
    if cluster.within("default").get("service/kubernetes")["spec"]["ipFamilies"] != ["IPv6"]:
        pytest.skip("run `make test-ipv6`")
    assert all(":" in address for address in serve_both(cluster))
    (pod, *_) = cluster.get("pods", ENVOYS)
    assert [":" in each["ip"] for each in pod["status"]["podIPs"]] == [True]
    pod_path = f"/api/v1/namespaces/{cluster.namespace}/pods/{pod['metadata']['name']}"
    assert "envoy_http" in cluster.kubectl("get", "--raw", f"{pod_path}:19002/proxy/stats/prometheus")
    assert Installation(cluster).metric("isoline_leader") == 1

    def is_ready():
        """This needs each replica's link to the leader."""
        conditions = cluster.get("httproute/app")["status"]["parents"][0]["conditions"]
        return {each["type"]: each["status"] for each in conditions}["isoline.dev/Ready"] == "True"

    eventually(is_ready)
    malformed = json.loads(route("malformed"))
    malformed["spec"]["rules"][0]["matches"] = [{"path": {"type": "RegularExpression", "value": "("}}]
    with pytest.raises(KubectlError, match="denied the request"):
        cluster.apply(json.dumps(malformed))
