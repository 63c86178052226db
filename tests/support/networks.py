"""A node and a pod as two network namespaces with no way out, and the pod's injected containers."""

import ctypes
import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from testcluster.programs import install_debian_packages
from tests.support.pod_envoy import ENVOY

NODE = ("10.200.0.1", "fd00:200::1")
POD = ("10.200.0.2", "fd00:200::2")

_CLONE_NEWNET = 0x40000000


needs_root = pytest.mark.skipif(
    not os.environ.get("CI") and (os.geteuid() != 0 or not shutil.which("iptables")),
    reason="network namespaces need root on Linux, and iptables",
)


def own_network():
    return Path("/proc/thread-self/ns/net").open("rb")


def _call(function, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), function)


@contextmanager
def inside(network=None):
    """The sockets, threads and processes that this thread makes are of that network, or of a new one."""
    with own_network() as before:
        if network:
            _call("setns", network.fileno(), _CLONE_NEWNET)
        else:
            _call("unshare", _CLONE_NEWNET)
        try:
            yield
        finally:
            _call("setns", before.fileno(), _CLONE_NEWNET)


def new_node():
    if os.environ.get("CI"):
        install_debian_packages(("iproute2", "iptables"))
    return inside()


def _ip(*commands):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def _link(name, addresses):
    ipv4, ipv6 = addresses
    own = f"address add {ipv4}/24 dev {name}", f"address add {ipv6}/64 dev {name} nodad"
    _ip("link set lo up", f"link set {name} up", *own)


@contextmanager
def on_a_node(cluster_ips):
    """Gives the pod's network. In place of kube-proxy, the node itself has the cluster IPs."""
    with ExitStack() as stack:
        stack.enter_context(new_node())
        with inside():
            pod = stack.enter_context(own_network())
        _ip(f"link add node type veth peer name pod netns /proc/{os.getpid()}/fd/{pod.fileno()}")
        _link("node", NODE)
        _ip(*(f"address add {each} dev lo" for each in cluster_ips))
        with inside(pod):
            _link("pod", POD)
            _ip(*(f"route add default via {each}" for each in NODE))
        yield pod


def command_of(container, volumes):
    """Runs a container's command with its user, capabilities and `volumes`, a folder for each by name."""
    security = container["securityContext"]
    added = "".join(f",+{each.lower()}" for each in security["capabilities"].get("add", ()))
    user = security["runAsUser"]
    confined = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", "--no-new-privs"]
    program, *arguments = container["command"] + container.get("args", [])
    mounts = {each["mountPath"]: volumes[each["name"]] for each in container.get("volumeMounts", ())}
    script = ["mount -t tmpfs tmpfs /run", f"touch /run/envoy; mount --bind '{ENVOY}' /run/envoy"]
    script += [f"mkdir -p {path}; mount --bind '{folder}' {path}" for path, folder in mounts.items()]
    return [
        *("unshare", "--mount", "sh", "-ec", "\n".join([*script, 'exec "$@"']), "sh"),
        *(*confined, f"--bounding-set=-all{added}", program.replace("/usr/local/bin/", "/run/")),
        *(each.replace("$(POD_IP)", POD[0]).replace("$(POD_NAME)", "app-1") for each in arguments),
    ]
