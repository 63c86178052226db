"""The same cluster on kind, for any Linux with Docker. Commands run in the network namespace of its node."""

import base64
import json
import shutil
import subprocess
import sys
from pathlib import Path

from testcluster import addresses, startup
from testcluster.commands import announce, run
from testcluster.instance import Instance

_NODE_IMAGE = "kindest/node:v1.34.3"
_RESOLVER = f"nameserver {addresses.SERVICES[0][10]}\nsearch cluster.local\noptions ndots:5\n"
# What loadbalancer.py reads.
_CREDENTIALS = {
    "ca.crt": "certificate-authority-data",
    "admin.crt": "client-certificate-data",
    "admin.key": "client-key-data",
}
_CONFIGURATION = {
    "apiVersion": "kind.x-k8s.io/v1alpha4",
    "kind": "Cluster",
    "networking": {"ipFamily": "dual", "serviceSubnet": ",".join(map(str, addresses.SERVICES))},
    # For small-cpu-requests.yaml.
    "featureGates": {"MutatingAdmissionPolicy": True},
    "runtimeConfig": {"admissionregistration.k8s.io/v1beta1": "true"},
}


class KindCluster(Instance):
    def create(self, *, previous_crds: bool) -> None:
        startup.fetch_test_programs()
        announce(f"Starting the kind cluster '{self.name}'")
        self.remove()
        self.state.mkdir(mode=0o700, parents=True)
        (self.state / "kind.json").write_text(json.dumps(_CONFIGURATION))
        (self.state / "resolv.conf").write_text(_RESOLVER)
        files = (f"--config={self.state}/kind.json", f"--kubeconfig={self.state}/kubeconfig")
        run("kind", "create", "cluster", f"--name={self.name}", f"--image={_NODE_IMAGE}", "--wait=5m", *files)
        # kind's kubeconfig has the port that Docker publishes, which the node itself does not see.
        self.run(
            "kubectl", "config", "set-cluster", f"kind-{self.name}", f"--server={addresses.API_SERVER_URL}"
        )
        startup.apply_manifests(self, previous_crds=previous_crds)
        self._start_load_balancer()

    def build_and_load(self, checkout: Path, image: str) -> None:
        announce(f"Building {image}")
        run("docker", "build", f"--tag={image}", checkout)
        run("kind", "load", "docker-image", f"--name={self.name}", image)

    def command(self, *command: str | Path) -> tuple[str | Path, ...]:
        pid = run("docker", "inspect", "--format={{.State.Pid}}", f"{self.name}-control-plane").strip()
        with_cluster_dns = ("sh", "-c", 'mount --bind "$0" /etc/resolv.conf && exec "$@"')
        entering = ("nsenter", f"--target={pid}", "--net", "unshare", "--mount", *with_cluster_dns)
        return (*entering, self.state / "resolv.conf", *self.environment(), *command)

    def remove(self) -> None:
        if self.state.exists():
            run("kind", "delete", "cluster", f"--name={self.name}", f"--kubeconfig={self.state}/kubeconfig")
            shutil.rmtree(self.state)

    def _start_load_balancer(self) -> None:
        """It ends with this process."""
        kubeconfig = json.loads(self.run("kubectl", "config", "view", "--raw", "--output=json"))
        fields = kubeconfig["clusters"][0]["cluster"] | kubeconfig["users"][0]["user"]
        for name, field in _CREDENTIALS.items():
            (self.state / name).write_bytes(base64.b64decode(fields[field]))
        command = self.command(sys.executable, "-m", "testcluster.loadbalancer", self.state)
        subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *command])
