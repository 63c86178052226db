"""A baseline and a password on a managed Gateway."""

import json
import subprocess

from tests.support import client
from tests.support.cluster import PATIENCE, eventually
from tests.support.controller import ISOLINE
from tests.support.credentials import basic, bcrypted, htpasswd
from tests.support.policies import attached, setting, target
from tests.support.site import gateway, route, wait_until_served


def apply(cluster, manifest):
    manifest["metadata"]["namespace"] = cluster.namespace
    cluster.apply(json.dumps(manifest))


def wait_until_ready(cluster, resource):
    subprocess.run([ISOLINE, "wait", resource, "-n", cluster.namespace, f"--timeout={PATIENCE}s"], check=True)


def test_the_first_request_after_ready_meets_the_baseline_and_the_password(cluster):
    cluster.apply(gateway())
    cluster.apply(route("app"))
    cluster.start_echo()
    address = cluster.gateway_address("edge")
    wait_until_served(address, "/app")

    def ask(headers=()):
        return client.request(address, 80, "example.com", "/app", headers=headers)

    for value in "first", "second":
        apply(cluster, attached("baseline", target("edge"), responseHeadersPolicy=setting(x_baseline=value)))
        wait_until_ready(cluster, "routepolicy/baseline")
        assert ask().headers["x-baseline"] == value

    policy = cluster.get("routepolicy/baseline")
    (ancestor,) = policy["status"]["ancestors"]
    assert (ancestor["ancestorRef"]["kind"], ancestor["ancestorRef"]["name"]) == ("Gateway", "edge")
    conditions = {
        each["type"]: (each["status"], each["observedGeneration"]) for each in ancestor["conditions"]
    }
    assert conditions["Accepted"] == conditions["isoline.dev/Ready"] == ("True", 2)
    eventually(lambda: "baseline" in json.dumps(cluster.get("httproute/app")["status"]))

    apply(cluster, htpasswd(ann=bcrypted("pear")))
    apply(cluster, attached("staff", target("app", "HTTPRoute"), basicAuthPolicy={"secretName": "users"}))
    wait_until_ready(cluster, "routepolicy/staff")
    assert ask().status == 401
    eventually(lambda: ask(basic("ann", "pear")).status == 200)  # The pod's verifier starts on demand.
    assert ask(basic("ann", "apple")).status == 401
    answer = ask(basic("ann", "pear"))
    assert (answer.headers["x-baseline"], "Authorization" in answer.seen["headers"]) == ("second", False)
