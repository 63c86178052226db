"""A Kubernetes cluster as a user sees it: through kubectl, with the kubeconfig in KUBECONFIG."""

import json
import subprocess
import time

# Generous, because a node with two busy cores starts pods slowly.
PATIENCE = 180

# The conformance suite's backend. It answers HTTP on port 3000 with JSON that describes the request.
ECHO_IMAGE = "registry.k8s.io/gateway-api/conformance/echo-basic:v0.2.0"


class KubectlError(Exception):
    pass


def eventually(check, timeout=PATIENCE):
    """Repeat `check` until it returns something true, and return that.

    A failed assertion, a failed connection or kubectl call, and a missing key all mean "not yet".
    """
    deadline = time.monotonic() + timeout
    while True:
        try:
            result = check()
            assert result, f"{check.__name__} still returns {result!r} after {timeout} s"
            return result
        except (AssertionError, KubectlError, LookupError, OSError):
            if time.monotonic() > deadline:
                raise
        time.sleep(0.5)


class Cluster:
    """Calls go to `namespace`, if there is one. A resource is `kind` or `kind/name`, as in kubectl."""

    def __init__(self, namespace=None):
        self.namespace = namespace

    def within(self, namespace):
        return Cluster(namespace)

    def kubectl(self, *arguments, stdin=""):
        scope = [f"--namespace={self.namespace}"] if self.namespace else []
        done = subprocess.run(["kubectl", *scope, *arguments], input=stdin, capture_output=True, text=True)
        if done.returncode != 0:
            raise KubectlError(f"kubectl {' '.join(arguments)}: {done.stderr}")
        return done.stdout

    def apply(self, manifests):
        self.kubectl("apply", "--server-side", "--force-conflicts", "--filename=-", stdin=manifests)

    def get(self, resource, *options):
        """One object for `kind/name`; a list of objects for `kind`."""
        found = json.loads(self.kubectl("get", resource, "--output=json", *options))
        return found if "/" in resource else found["items"]

    def delete(self, resource, *options):
        self.kubectl("delete", resource, "--ignore-not-found", f"--timeout={PATIENCE}s", *options)

    def wait(self, resource, condition, timeout=PATIENCE):
        """Wait until `kind/name` exists and has the condition: `Programmed` or `Programmed=False`."""
        for goal in ("create", f"condition={condition}"):
            self.kubectl("wait", resource, f"--for={goal}", f"--timeout={timeout}s")

    def gateway_address(self, name):
        self.wait(f"gateway/{name}", "Programmed")
        return eventually(lambda: self.get(f"gateway/{name}")["status"]["addresses"][0]["value"])

    def start_echo(self, name="echo", replicas=1):
        """Run the echo backend as a Deployment, with a Service of the same name on port 80."""
        self.kubectl("create", "deployment", name, f"--image={ECHO_IMAGE}", f"--replicas={replicas}")
        self.kubectl("expose", "deployment", name, "--port=80", "--target-port=3000")
        self.kubectl("rollout", "status", f"deployment/{name}", f"--timeout={PATIENCE}s")
