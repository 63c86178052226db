"""What comes from Go modules: the conformance suite, its echo backend, the CRDs and our test programs."""

import json
import os
from pathlib import Path

from testcluster import programs
from testcluster.cache import cached
from testcluster.commands import CHECKOUT, run

_MODULE = CHECKOUT / "conformance"
_XDS_CLIENT = CHECKOUT / "tests/cluster/xds-client"
_TRAFFIC = CHECKOUT / "tests/cluster/chaos/traffic"
_BUILD_FLAGS = ("-trimpath", "-buildvcs=false", "-ldflags=-s -w")


def gateway_api_crds() -> list[Path]:
    """The experimental channel, file by file, because its kustomization leaves out XBackend."""
    return sorted(source("sigs.k8s.io/gateway-api").glob("config/crd/experimental/gateway.*.yaml"))


def source(module: str) -> Path:
    return Path(json.loads(_go("mod", "download", "-json", module))["Dir"])


def echo_basic() -> Path:
    def build(folder: Path) -> None:
        _go("build", *_BUILD_FLAGS, "-o", folder, "sigs.k8s.io/gateway-api/conformance/echo-basic")

    return cached("echo-basic", _contents("go.*"), build) / "echo-basic"


def suite() -> Path:
    def build(folder: Path) -> None:
        _go("test", "-c", "-vet=off", *_BUILD_FLAGS, "-o", folder / "conformance.test")

    return cached("conformance-suite", _contents("go.*") + _contents("*.go"), build) / "conformance.test"


def test2json() -> Path:
    """Go's converter from a test binary's output to the events of `go test -json`."""

    def build(folder: Path) -> None:
        _go("build", *_BUILD_FLAGS, "-o", folder, "cmd/test2json")

    return cached("test2json", _contents("go.*"), build) / "test2json"


def xds_client() -> Path:
    return _own_program(_XDS_CLIENT)


def traffic() -> Path:
    """The fault suite's clients and backend."""
    return _own_program(_TRAFFIC)


def _own_program(module: Path) -> Path:
    def build(folder: Path) -> None:
        _go("build", *_BUILD_FLAGS, "-o", folder, module=module)

    return cached(module.name, _contents("*go*", module), build) / module.name


def _contents(pattern: str, module: Path = _MODULE) -> list[bytes]:
    return [path.read_bytes() for path in sorted(module.glob(pattern))]


def _go(*arguments: str | Path, module: Path = _MODULE) -> str:
    return run("nice", programs.go(), *arguments, cwd=module, env=os.environ | {"CGO_ENABLED": "0"})
