"""The command line and configuration of each program in the cluster."""

import json
import resource
import sys
from collections.abc import Iterable
from pathlib import Path

from testcluster import addresses
from testcluster.isolation import BRIDGE

PAUSE_IMAGE = "registry.k8s.io/pause:3.10"
MAX_PODS = 250


def configure_daemons(state: Path) -> dict[str, list[str]]:
    """Write the configuration files, and return each daemon's command by name."""
    return {
        "etcd": ["etcd", "--data-dir=/var/lib/etcd", "--unsafe-no-fsync", "--log-level=warn"],
        "kube-apiserver": _api_server(state),
        "kube-controller-manager": _controller_manager(state),
        "kube-scheduler": ["kube-scheduler", *_sole_client(state)],
        "containerd": _containerd(state),
        "kubelet": _kubelet(state),
        "kube-proxy": _kube_proxy(state),
        "coredns": _coredns(state),
        "loadbalancer": [sys.executable, "-m", "testcluster.loadbalancer", str(state)],
    }


def _api_server(state: Path) -> list[str]:
    return [
        "kube-apiserver",
        "--etcd-servers=http://127.0.0.1:2379",
        f"--advertise-address={addresses.NODE[0]}",
        f"--tls-cert-file={state}/server.crt",
        f"--tls-private-key-file={state}/server.key",
        f"--client-ca-file={state}/ca.crt",
        "--authorization-mode=RBAC",
        # Strict clusters, OpenShift for one, demand permission for owner references.
        "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
        f"--service-cluster-ip-range={_commas(addresses.SERVICES)}",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file={state}/service-accounts.key",
        f"--service-account-signing-key-file={state}/service-accounts.key",
        f"--kubelet-client-certificate={state}/admin.crt",
        f"--kubelet-client-key={state}/admin.key",
        "--kubelet-preferred-address-types=InternalIP",
        # For small-cpu-requests.yaml.
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ]


def _sole_client(state: Path) -> list[str]:
    return [
        f"--kubeconfig={state}/kubeconfig",
        "--leader-elect=false",
        "--secure-port=0",
        "--kube-api-qps=200",
        "--kube-api-burst=400",
    ]


def _controller_manager(state: Path) -> list[str]:
    return [
        "kube-controller-manager",
        *_sole_client(state),
        f"--root-ca-file={state}/ca.crt",
        f"--service-account-private-key-file={state}/service-accounts.key",
        "--flex-volume-plugin-dir=/var/lib/volume-plugins",
    ]


def _containerd(state: Path) -> list[str]:
    bridge = {
        "type": "bridge",
        "bridge": BRIDGE,
        "isGateway": True,
        "hairpinMode": True,
        "ipam": {
            "type": "host-local",
            "ranges": [[{"subnet": str(network)}] for network in addresses.PODS],
            "routes": [{"dst": str(network.supernet(new_prefix=0))} for network in addresses.PODS],
        },
    }
    host_ports = {"type": "portmap", "capabilities": {"portMappings": True}}
    (state / "cni").mkdir()
    network = {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge, host_ports]}
    (state / "cni/pods.conflist").write_text(json.dumps(network))
    (state / "containerd.toml").write_text(f"""\
version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "/var/lib/containerd/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE_IMAGE}"
restrict_oom_score_adj = true
cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{state}/cni" }}
""")
    return ["containerd", f"--config={state}/containerd.toml"]


def _kubelet(state: Path) -> list[str]:
    configuration = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "cgroupDriver": "cgroupfs",
        "failCgroupV1": False,
        "failSwapOn": False,
        # Without CAP_SYS_RESOURCE, root can neither lower this score nor raise this limit.
        "oomScoreAdj": 0,
        "maxOpenFiles": resource.getrlimit(resource.RLIMIT_NOFILE)[1],
        "authentication": {"x509": {"clientCAFile": f"{state}/ca.crt"}},
        "tlsCertFile": f"{state}/server.crt",
        "tlsPrivateKeyFile": f"{state}/server.key",
        "clusterDNS": [addresses.NODE[0]],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "volumePluginDir": "/var/lib/volume-plugins",
        "maxPods": MAX_PODS,
        # A collected image could not be pulled again.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "100Mi"},
    }
    (state / "kubelet.json").write_text(json.dumps(configuration))
    return [
        "kubelet",
        f"--config={state}/kubelet.json",
        f"--kubeconfig={state}/kubeconfig",
        f"--node-ip={_commas(addresses.NODE)}",
    ]


def _kube_proxy(state: Path) -> list[str]:
    configuration = {
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": f"{state}/kubeconfig"},
        "mode": "iptables",
        "clusterCIDR": _commas(addresses.PODS),
        "oomScoreAdj": 0,
        # Zeros leave the machine's connection tracking settings alone.
        "conntrack": {"maxPerCore": 0, "min": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
    }
    (state / "kube-proxy.json").write_text(json.dumps(configuration))
    return ["kube-proxy", f"--config={state}/kube-proxy.json"]


def _coredns(state: Path) -> list[str]:
    (state / "Corefile").write_text(f"""\
. {{
    bind {addresses.NODE[0]}
    kubernetes cluster.local in-addr.arpa ip6.arpa {{
        kubeconfig {state}/kubeconfig test
    }}
}}
""")
    return ["coredns", "-conf", f"{state}/Corefile"]


def _commas(values: Iterable[object]) -> str:
    return ",".join(map(str, values))
