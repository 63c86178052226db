"""Real sidecars, each in a network namespace with its iptables rule, joined to a private node.

The node has all cluster IPs and backend addresses. A server on a cluster IP itself stands for kube-proxy.
"""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
from pathlib import Path

from isoline.local.echo import Identity
from isoline.model.sidecars import sidecars_in
from isoline.render.bootstrap import sidecar
from isoline.trust.tokens import claimed_gateway, claimed_namespace
from isoline.xds.delta.server import Permit
from tests.support import client, documents
from tests.support.live import Live, accepts, eventually
from tests.support.networks import inside, new_node, own_network
from tests.support.pod_envoy import ENVOY

BACKENDS = "10.244.0.1"


def _run(*commands, **options):
    for command in commands:
        subprocess.run(command.split(), check=True, env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}, **options)


@contextlib.contextmanager
def node():
    with new_node():
        _run("ip link set lo up", "ip address add 10.96.0.0/16 dev lo", f"ip address add {BACKENDS} dev lo")
        yield


class Pod(contextlib.ExitStack):
    """Make it on the node. All its TCP is redirected, except to loopback and by the sidecar."""

    def __init__(self, number, ipv6=False, redirects=True):
        super().__init__()
        self.address, gateway, link = f"10.245.{number}.2", f"10.245.{number}.1", f"pod{number}"
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        with inside():
            self.network = self.enter_context(own_network())
        peer = f"peer name eth0 netns /proc/{os.getpid()}/fd/{self.network.fileno()}"
        _run(f"ip link add {link} type veth {peer}", f"ip address add {gateway}/24 dev {link}")
        _run(f"ip link set {link} up")
        # By group, so that Envoy stays root and can read the checkout.
        rule = f"-t nat -A OUTPUT -p tcp ! -o lo -m owner ! --gid-owner {sidecar.USER}"
        rule += f" -j REDIRECT --to-ports {sidecar.OUTBOUND_PORT}"
        with inside(self.network):
            _run("ip link set lo up", f"ip address add {self.address}/24 dev eth0", "ip link set eth0 up")
            _run(f"ip route add default via {gateway}")
            if redirects:
                _run(f"iptables {rule}")
            if ipv6:
                _run("ip address add fd00:245::2/64 dev eth0 nodad", "ip -6 route add default dev eth0")
                _run(f"ip6tables {rule}")

    def start(self, namespace, server):
        config = sidecar.sidecar_bootstrap(namespace, server, self.address, str(self.folder / "admin.sock"))
        options = ["--disable-hot-restart", "--concurrency", "1", "--log-level", "error"]
        command = [ENVOY, *options, "--service-node", self.address, "--config-yaml", json.dumps(config)]
        with inside(self.network):
            self.envoy = subprocess.Popen(command, group=sidecar.USER, stdout=subprocess.DEVNULL)
        self.callback(self.envoy.wait)
        self.callback(self.envoy.kill)
        return self

    def is_ready(self):
        """As the kubelet asks."""
        place = self.address, sidecar.READINESS_PORT
        return accepts(*place) and client.request(*place, "pod", "/ready").status == 200

    def connect(self, address, port=80):
        with inside(self.network):
            return client.connect(address, port)

    def get(self, address, path="/", port=80, host="any", **options):
        with self.connect(address, port) as connection:
            return client.exchange(connection, host, path, **options)

    def admin(self, path):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.folder / "admin.sock"))
            return client.exchange(connection, "admin", path).body.decode()


async def _trust_claim(_, claim):
    namespace = claimed_namespace(claim)
    return Permit(sidecars_in(namespace) if namespace else claimed_gateway(claim))


class Mesh(Live):
    """Use it inside `node()`. Changes return once every sidecar has them."""

    def __init__(self, **settings):
        self._pods, self._cluster_ips = [], {}
        super().__init__(mesh=True, **settings)
        self.fleet.discovery._authenticate = _trust_claim

    def __exit__(self, *_):
        for pod in self._pods:
            pod.close()
        super().__exit__()

    def pod(self, namespace="default", **options):
        self._pods.append(pod := Pod(len(self._pods), **options))
        eventually(pod.start(namespace, str(self.fleet._socket)).is_ready, "the sidecar")
        return pod

    def echo(self, name, address=BACKENDS, port=0):
        listening = socket.create_server((address, port))
        self._run(self._stand_ins._serve(listening, Identity(name, "default", port)))
        return listening.getsockname()[1]

    def cluster_ip(self, name):
        """Its port 80 answers as `NAME-by-kube-proxy`."""
        if name not in self._cluster_ips:
            self._cluster_ips[name] = address = f"10.96.0.{len(self._cluster_ips) + 1}"
            self.echo(f"{name}-by-kube-proxy", address, 80)
        return self._cluster_ips[name]

    def service(self, name, *ports, target_port=None):
        endpoint = {"addresses": [BACKENDS]}
        return [
            documents.service(name, *ports, clusterIP=self.cluster_ip(name)),
            documents.endpoint_slice(name, target_port or self.echo(name), endpoint),
        ]

    def _sessions(self):
        return [each for sessions in self.fleet.discovery.sessions().values() for each in sessions]

    def _apply(self, resources):
        changes = super()._apply(resources)
        eventually(
            lambda: self.on_loop(lambda: all(each.settled for each in self._sessions())), "the sidecars"
        )
        assert not self.refusals, self.refusals
        return changes
