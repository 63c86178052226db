"""Furnishes an instance's fresh namespaces, so that nothing in them changes or reaches the machine."""

import json
import socket
from pathlib import Path

from testcluster import addresses, cgroups
from testcluster.commands import run

NODE_NAME = "node"
BRIDGE = "cni0"

# Kubelet insists on these values, but they are machine-wide. It gets plain files in their place.
_KUBELET_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}
# These belong to the network namespace.
_NETWORK_SYSCTLS = (
    "net/ipv4/ip_forward",
    "net/ipv6/conf/all/forwarding",
    "net/bridge/bridge-nf-call-iptables",
    "net/bridge/bridge-nf-call-ip6tables",
)


def isolate(state: Path) -> None:
    socket.sethostname(NODE_NAME)
    cgroups.join([Path(each) for each in json.loads((state / "cgroups.json").read_text())])
    cgroups.unshare()
    (_mount_cgroups_2 if cgroups.is_version_2() else _mount_cgroups_1)()
    _mount_private_files(state)
    run("mount", "--make-rshared", "/")
    _make_network()


def _mount_cgroups_2() -> None:
    run("mount", "-t", "sysfs", "sysfs", "/sys")
    run("mount", "-t", "cgroup2", "cgroup2", cgroups.ROOT)
    # A cgroup that holds a process can give no controller to the pods' cgroups.
    daemons = cgroups.ROOT / "daemons"
    daemons.mkdir()
    cgroups.join([daemons])
    cgroups.delegate(cgroups.ROOT)


def _mount_cgroups_1() -> None:
    """Mounted again from inside the cgroup namespace, each hierarchy shows only our subtree."""
    mounted = [each for each in cgroups.hierarchies() if cgroups.mount_point(each).is_dir()]
    run("mount", "-t", "sysfs", "sysfs", "/sys")
    run("mount", "-t", "tmpfs", "tmpfs", cgroups.ROOT)
    for controllers in mounted:
        target = cgroups.mount_point(controllers)
        target.mkdir()
        if not controllers:
            run("mount", "-t", "cgroup2", "cgroup2", target)
        else:
            options = f"none,{controllers}" if controllers.startswith("name=") else controllers
            run("mount", "-t", "cgroup", "-o", options, "cgroup", target)


def _mount_private_files(state: Path) -> None:
    files = {f"/proc/sys/{name}": f"{value}\n" for name, value in _KUBELET_SYSCTLS.items()}
    files["/etc/hosts"] = f"127.0.0.1 localhost\n::1 localhost\n{addresses.NODE[0]} {NODE_NAME}\n"
    files["/etc/resolv.conf"] = f"nameserver {addresses.NODE[0]}\nsearch cluster.local\noptions ndots:5\n"
    for target, text in files.items():
        private = state / "root" / target.lstrip("/")
        private.parent.mkdir(parents=True, exist_ok=True)
        private.write_text(text)
        run("mount", "--bind", private, target)
    for target in ("/var/lib", "/var/log"):
        private = state / "root" / target.lstrip("/")
        private.mkdir(parents=True)
        run("mount", "--bind", private, target)
    run("mount", "-t", "tmpfs", "tmpfs", "/run")


def _make_network() -> None:
    """One bridge holds the node and its pods. There is no default route and no other interface."""
    run("ip", "link", "set", "lo", "up")
    # Without an address of its own, a bridge changes its MAC as pods come and go.
    run("ip", "link", "add", BRIDGE, "address", "02:00:0a:c8:00:01", "up", "type", "bridge")
    for address, pods in zip(addresses.NODE, addresses.PODS, strict=True):
        usable_at_once = ["nodad"] if pods.version == 6 else []
        run("ip", "address", "add", f"{address}/{pods.prefixlen}", "dev", BRIDGE, *usable_at_once)
    for network in (*addresses.SERVICES, *addresses.LOAD_BALANCERS):
        run("ip", "route", "add", str(network), "dev", BRIDGE)
        # A packet that kube-proxy does not yet translate would leave an entry in the connection tracker,
        # and a later connection from the same port would follow that entry to nowhere.
        iptables = "iptables" if network.version == 4 else "ip6tables"
        for chain in "OUTPUT", "FORWARD":
            run(iptables, "--append", chain, "--destination", str(network), "--jump", "REJECT")
    for name in _NETWORK_SYSCTLS:
        Path("/proc/sys", name).write_text("1")
