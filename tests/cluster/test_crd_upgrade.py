"""Gateway API's CRDs are upgraded under a running controller, and under load.

The cluster must start on the previous release: upstream guards against downgrades, and they lose fields.
"""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.cookies import SimpleCookie

import pytest

from isoline.model.reports import READY
from testcluster import gomodule
from tests.support.cluster import KubectlError, eventually
from tests.support.site import Installation, SteadyLoad, gateway, parents_of, route, wait_until_served

CURRENT = "v1.7.1"
NEW_COOKIE = {"cookie": {"name": "visit", "path": "/new"}}


def route_with_session(name, persistence):
    document = json.loads(route(name))
    document["spec"]["rules"][0]["sessionPersistence"] = persistence
    return json.dumps(document)


def cookies(address, path):
    with closing(http.client.HTTPConnection(address, timeout=30)) as connection:
        connection.request("GET", path)
        return SimpleCookie(connection.getresponse().getheader("Set-Cookie", ""))


def supported_version(cluster):
    conditions = cluster.get("gatewayclass/isoline")["status"]["conditions"]
    found = {each["type"]: each for each in conditions}["SupportedVersion"]
    return found["status"], found["message"].removeprefix("The Gateway API CRDs are of ")


def restart_counts(cluster):
    isoline = Installation(cluster)
    pods = [*cluster.get("pods"), *(isoline.cluster.get(f"pod/{name}") for name in isoline.pods())]
    return {
        (pod["metadata"]["name"], each["name"]): each["restartCount"]
        for pod in pods
        for each in (*pod["status"].get("initContainerStatuses", ()), *pod["status"]["containerStatuses"])
    }


def upgrade(cluster):
    """Returns when the API server has ended the watches of HTTPRoutes, which use the old schema."""
    watch = "/apis/gateway.networking.k8s.io/v1/httproutes?watch=true&timeoutSeconds=30"
    with ThreadPoolExecutor() as pool:
        watching = pool.submit(cluster.kubectl, "get", "--raw", watch)
        files = (f"--filename={each}" for each in gomodule.gateway_api_crds())
        cluster.kubectl("apply", "--server-side", *files)
        watching.result()


def test_no_request_fails_and_a_new_field_then_works(whole_cluster, cluster):
    crd = whole_cluster.get("crd/httproutes.gateway.networking.k8s.io")
    installed = crd["metadata"]["annotations"]["gateway.networking.k8s.io/bundle-version"]
    assert installed == gomodule.PREVIOUS_GATEWAY_API, "start the cluster with `up --previous-crds`"
    Installation(cluster).wait_until_whole()
    eventually(lambda: supported_version(cluster) == ("True", installed))

    cluster.apply(gateway())
    cluster.apply(route("plain"))
    cluster.apply(route_with_session("old", {"sessionName": "before"}))
    with pytest.raises(KubectlError, match="cookie"):
        cluster.apply(route_with_session("new", NEW_COOKIE))
    cluster.start_echo()
    address = cluster.gateway_address("edge")
    cluster.kubectl("rollout", "status", "deployment/isoline-edge", "--timeout=180s")
    wait_until_served(address, "/plain")
    eventually(lambda: "before" in cookies(address, "/old"))
    running = restart_counts(cluster)

    with SteadyLoad(address, "/plain") as plain, SteadyLoad(address, "/old") as old:
        upgrade(whole_cluster)
        eventually(lambda: supported_version(cluster) == ("True", CURRENT), timeout=30)
        # The controller now gets this route as the new CRD shows it: with no name, and with no `cookie`.
        cluster.kubectl("annotate", "httproute/old", "example.test/touched=true")
        cluster.apply(route_with_session("new", NEW_COOKIE))
        eventually(lambda: cookies(address, "/new")["visit"]["path"] == "/new", timeout=30)
        plain.send_more()
        old.send_more()
    assert (set(plain.outcomes), set(old.outcomes)) == ({200}, {200}), (plain.outcomes, old.outcomes)

    def is_ready(name):
        conditions = parents_of(cluster, f"httproute/{name}")[0]["conditions"]
        return {each["type"] for each in conditions if each["status"] == "True"} >= {"Accepted", READY}

    eventually(lambda: all(map(is_ready, ("plain", "old", "new"))), timeout=30)
    assert restart_counts(cluster) == running
