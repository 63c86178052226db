"""Installs the programs that the cluster is made of, where the machine lacks them."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from testcluster.cache import cached, locked
from testcluster.commands import ClusterError, announce, run

KUBERNETES_PACKAGES = (
    "kubernetes-server=1.34.3",
    "kubernetes-node=1.34.3",
    "kubernetes-client=1.34.3",
    "kubernetes-helm=4.2.0",
    "coredns=1.8.4",
)
GO_PACKAGE = "go-nocgo=1.26.3"
OPA_PACKAGE = "opa=1.17.0"
PROMETHEUS_PACKAGE = "prometheus=2.34.0"
DEBIAN_PACKAGES = (
    "buildah",
    "ca-certificates",
    "conntrack",
    "containerd",
    "containernetworking-plugins",
    "iproute2",
    "iptables",
    "mmdebstrap",
    "openssl",
    "runc",
)
# Streaming lists need etcd 3.5, which neither Debian 12 nor conda-forge has.
ETCD_RELEASE = "trixie"
DEBIAN_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
# Debian's folders come first, so that Docker's own containerd and runc are not picked up.
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def install_debian_packages(packages: Sequence[str] = DEBIAN_PACKAGES) -> None:
    with locked("apt"):
        listing = run("dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n").splitlines()
        missing = [package for package in packages if f"{package} installed" not in listing]
        if missing:
            announce(f"Installing {', '.join(missing)}")
            environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
            run("apt-get", "update")
            run("apt-get", "install", "--yes", "--no-install-recommends", *missing, env=environment)


def debian_source(release: str) -> str:
    """A sources.list line for a Debian release, on the mirror that this machine uses."""
    with locked("apt"):
        run("apt-get", "update")
    mirrors = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    if not mirrors:
        raise ClusterError("apt has no Debian mirror among its sources; the test cluster needs Debian")
    return f"deb [signed-by={DEBIAN_KEYRING}] {mirrors[0]} {release} main"


def kubernetes_bin() -> Path:
    """The folder of kubelet, kubectl, the control plane, helm and coredns."""
    return _conda_bin("kubernetes", KUBERNETES_PACKAGES)


def go() -> Path:
    """The machine's Go if it is recent, else conda-forge's. It only fetches and starts the pinned one."""
    if installed := shutil.which("go"):
        version = run(installed, "env", "GOVERSION", cwd=Path("/")).strip().removeprefix("go")
        if [int(part) for part in version.split(".")[:2] if part.isdigit()] >= [1, 26]:
            return Path(installed)
    return _conda_bin("go", (GO_PACKAGE,)) / "go"


def opa() -> Path:
    return _conda_bin("opa", (OPA_PACKAGE,)) / "opa"


def traefik() -> Path:
    return _conda_bin("traefik", ("traefik=3.7.1",)) / "traefik"


def wrk() -> Path:
    return _conda_bin("wrk", ("wrk=4.2.0",)) / "wrk"


def prometheus() -> Path:
    return _conda_bin("prometheus", (PROMETHEUS_PACKAGE,)) / "prometheus"


def grpcurl() -> Path:
    return _conda_bin("grpcurl", ("grpcurl=1.9.3",)) / "grpcurl"


def valkey() -> Path:
    return _conda_bin("valkey", ("valkey-server=9.1.0",)) / "valkey-server"


def etcd() -> Path:
    return cached("etcd", ETCD_RELEASE, _unpack_etcd) / "usr/bin/etcd"


def _conda_bin(name: str, packages: tuple[str, ...]) -> Path:
    def create(folder: Path) -> None:
        if not shutil.which("micromamba"):
            raise ClusterError(f"install micromamba, which fetches {name} from conda-forge")
        channel = ("--override-channels", "--channel", "conda-forge")
        run("micromamba", "create", "--yes", "--prefix", folder / "env", *channel, *packages)

    return cached(name, packages, create) / "env/bin"


def _unpack_etcd(folder: Path) -> None:
    """Download from another release with private apt state, leaving the machine's sources alone."""
    with tempfile.TemporaryDirectory() as scratch:
        state = Path(scratch)
        (state / "lists/partial").mkdir(parents=True)
        (state / "sources.list").write_text(debian_source(ETCD_RELEASE) + "\n")
        apt = (
            "apt-get",
            f"-oDir::Etc::SourceList={state}/sources.list",
            "-oDir::Etc::SourceParts=-",
            f"-oDir::State::Lists={state}/lists",
            f"-oDir::Cache={state}",
        )
        run(*apt, "update")
        run(*apt, "download", "etcd-server", cwd=state)
        run("dpkg-deb", "--extract", next(state.glob("etcd-server_*.deb")), folder)
