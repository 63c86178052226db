"""A Gateway with a route to the echo backend, the controller behind it, and traffic through it."""

import http.client
import json
import subprocess
import threading
from collections import Counter
from contextlib import closing

from tests.support.cluster import PATIENCE, eventually
from tests.support.controller import total

_API = "gateway.networking.k8s.io/v1"
_CONTROLLER_PODS = "--selector=app.kubernetes.io/name=isoline,app.kubernetes.io/component=controller"


def gateway(name="edge", gateway_class="isoline"):
    spec = {
        "gatewayClassName": gateway_class,
        "listeners": [{"name": "http", "protocol": "HTTP", "port": 80}],
    }
    return json.dumps({"apiVersion": _API, "kind": "Gateway", "metadata": {"name": name}, "spec": spec})


def route(name, parents=("edge",)):
    """Sends `/name` to the Service `echo`."""
    rule = {"matches": [{"path": {"value": f"/{name}"}}], "backendRefs": [{"name": "echo", "port": 80}]}
    spec = {"parentRefs": [{"name": parent} for parent in parents], "rules": [rule]}
    return json.dumps({"apiVersion": _API, "kind": "HTTPRoute", "metadata": {"name": name}, "spec": spec})


def helm(*arguments, stdin=""):
    command = ["helm", "--namespace=isoline-system", *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True)


def run_helm(*arguments, stdin=""):
    done = helm(*arguments, stdin=stdin)
    assert done.returncode == 0, done.stderr
    return done.stdout


def parents_of(cluster, resource):
    return cluster.get(resource).get("status", {}).get("parents", [])


def ask(address, path, port=80):
    """The response's status and body."""
    with closing(http.client.HTTPConnection(address, port, timeout=30)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read()


def wait_until_served(address, path, port=80):
    eventually(lambda: ask(address, path, port)[0] == 200)


class SteadyLoad:
    """Up to 100 requests a second, each on a new connection. `outcomes` counts statuses and errors."""

    def __init__(self, address, path, port=80):
        self.outcomes = Counter()
        self._target = (address, path, port)
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._send)

    def __enter__(self):
        self._thread.start()
        self.send_more()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()

    def send_more(self):
        sent = self.outcomes.total()
        eventually(lambda: self.outcomes.total() > sent + 20)

    def _send(self):
        for _ in range(100_000):
            if self._done.wait(0.01):
                return
            try:
                self.outcomes[ask(*self._target)[0]] += 1
            except (OSError, http.client.HTTPException) as error:
                self.outcomes[repr(error)] += 1


class Installation:
    """The controller that the chart installed."""

    def __init__(self, cluster):
        self.cluster = cluster.within("isoline-system")

    def pods(self):
        return [pod["metadata"]["name"] for pod in self.cluster.get("pods", _CONTROLLER_PODS)]

    def leader(self):
        return self.cluster.get("lease/isoline")["spec"].get("holderIdentity", "").partition("_")[0]

    def built_in_address(self):
        def address():
            return self.cluster.get("service/isoline-built-in")["status"]["loadBalancer"]["ingress"][0]["ip"]

        return eventually(address)

    def metric(self, name, **labels):
        """The sum over all replicas."""
        paths = (f"/api/v1/namespaces/isoline-system/pods/{pod}:8000/proxy/metrics" for pod in self.pods())
        return sum(total(self.cluster.kubectl("get", "--raw", path), name, **labels) for path in paths)

    def scale(self, replicas):
        self.cluster.kubectl("scale", "deployment/isoline", f"--replicas={replicas}")
        self.wait_until_whole()

    def wait_until_whole(self):
        self.cluster.kubectl("rollout", "status", "deployment/isoline", f"--timeout={PATIENCE}s")
        replicas = self.cluster.get("deployment/isoline")["spec"]["replicas"]
        eventually(lambda: len(self.pods()) == replicas)
        if replicas:
            eventually(lambda: self.metric("isoline_leader") == 1)
