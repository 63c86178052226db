"""Sidecars in real pods: who gets one, and that pods start and stop with no failed request."""

import json
import subprocess
from collections import Counter

import pytest

from isoline.model.reports import READY
from tests.support.cluster import ECHO_IMAGE, PATIENCE, eventually
from tests.support.documents import document, route, rule, service
from tests.support.features import filter_, pairs
from tests.support.site import Installation, parents_of

ASK = """
import signal, time, urllib.request
def ask():
    with urllib.request.urlopen("http://echo/", b"body", timeout=30) as response:
        return response.headers.get("x-way", "unrouted")
"""
# It calls from its first moment, and for 3 s after it is told to stop.
KEEP_ASKING = """
ends = [time.monotonic() + 600]
signal.signal(signal.SIGTERM, lambda *_: ends.append(time.monotonic() + 3))
while time.monotonic() < min(ends):
    try:
        print(ask())
    except Exception as error:
        print(repr(error))
    time.sleep(0.05)
print("ended")
"""
SERVER = {
    "name": "echo",
    "image": ECHO_IMAGE,
    "readinessProbe": {"tcpSocket": {"port": 3000}, "periodSeconds": 1, "timeoutSeconds": 10},
    "lifecycle": {"preStop": {"sleep": {"seconds": 8}}},
}


def apply(cluster, *manifests):
    for each in manifests:
        each["metadata"]["namespace"] = cluster.namespace
    cluster.apply("\n---\n".join(map(json.dumps, manifests)))


def deployment(name, container):
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return document("apps/v1", "Deployment", name, spec=spec)


def caller(cluster, name, script):
    """isoline's own image has Python."""
    pod = Installation(cluster).cluster.get("deployment/isoline")["spec"]["template"]["spec"]
    return {"name": name, "image": pod["containers"][0]["image"], "command": ["python", "-uc", ASK + script]}


def roll_out(cluster):
    cluster.kubectl("rollout", "status", "deployments", f"--timeout={PATIENCE}s")


def added_to_a_pod(cluster, *options):
    trial = ("run", "trial", f"--image={ECHO_IMAGE}", "--dry-run=server", "--output=json", *options)
    pod = json.loads(eventually(lambda: cluster.kubectl(*trial)))
    return [each["name"] for each in pod["spec"].get("initContainers", ())]


def opt_in(cluster):
    cluster.kubectl("label", f"namespace/{cluster.namespace}", "isoline.dev/mesh=enabled")
    eventually(lambda: added_to_a_pod(cluster) == ["isoline-redirect", "isoline-envoy"])


@pytest.fixture
def mesh(cluster):
    """The namespace has opted in, and its Service `echo` has a route that is Ready."""

    def is_ready():
        conditions = parents_of(cluster, "httproute/echo")[0]["conditions"]
        return any((each["type"], each["status"]) == (READY, "True") for each in conditions)

    opt_in(cluster)
    marking = rule("echo", filters=[filter_("ResponseHeaderModifier", set=pairs(**{"x-way": "routed"}))])
    apply(
        cluster,
        deployment("echo", SERVER),
        service("echo", {"port": 80, "targetPort": 3000}, selector={"app": "echo"}),
        route("echo", marking, parentRefs=[{"group": "", "kind": "Service", "name": "echo"}]),
    )
    roll_out(cluster)
    eventually(is_ready)
    return cluster


def test_only_pods_that_opt_in_change(cluster):
    assert added_to_a_pod(cluster) == []
    opt_in(cluster)
    assert added_to_a_pod(cluster, "--labels=isoline.dev/mesh=disabled") == []
    assert added_to_a_pod(cluster, "--labels=isoline.dev/workload=isoline-edge") == []
    assert added_to_a_pod(cluster, '--overrides={"spec": {"hostNetwork": true}}') == []


def test_a_job_finishes_and_its_init_container_reaches_the_network(mesh):
    pod = {
        "restartPolicy": "Never",
        "initContainers": [caller(mesh, "first", "print(ask())")],
        "containers": [caller(mesh, "work", "print(ask())")],
    }
    apply(mesh, document("batch/v1", "Job", "once", spec={"template": {"spec": pod}}))
    mesh.wait("job/once", "Complete")
    (done,) = mesh.get("pods", "--selector=job-name=once", "--field-selector=status.phase=Succeeded")
    logs = [
        mesh.kubectl("logs", done["metadata"]["name"], f"--container={each}") for each in ("first", "work")
    ]
    assert logs == ["unrouted\n", "routed\n"]


def test_no_request_fails_while_pods_roll_or_the_controller_is_away(mesh, tmp_path):
    followers = {}

    def follow_the_new_client():
        roll_out(mesh)
        (name,) = {pod["metadata"]["name"] for pod in mesh.get("pods", "--selector=app=client")} - {
            *followers
        }
        with (tmp_path / name).open("w") as log:
            command = ["kubectl", f"--namespace={mesh.namespace}", "logs", "--follow", name, "-c", "client"]
            followers[name] = subprocess.Popen(command, stdout=log)
        let_run()

    def outcomes():
        return Counter(line for name in followers for line in (tmp_path / name).read_text().splitlines())

    def let_run():
        before = outcomes().total()
        eventually(lambda: outcomes().total() > before + 20)

    isoline = Installation(mesh)
    replicas = len(isoline.pods())
    apply(mesh, deployment("client", caller(mesh, "client", KEEP_ASKING)))
    follow_the_new_client()
    (server,) = mesh.get("pods", "--selector=app=echo")
    mesh.kubectl("rollout", "restart", "deployments")
    follow_the_new_client()
    eventually(lambda: server["metadata"]["name"] not in mesh.kubectl("get", "pods", "--output=name"))
    try:
        isoline.scale(0)
        let_run()
    finally:
        isoline.scale(replicas)
    let_run()
    mesh.delete("deployment/client")
    for follower in followers.values():
        follower.wait(PATIENCE)
    assert outcomes() == {"routed": outcomes()["routed"], "ended": 2}
