"""What comes from Go modules: the conformance suite, its echo backends, the CRDs and our test programs."""

import json
import os
from pathlib import Path

from testcluster import programs
from testcluster.cache import cached
from testcluster.commands import CHECKOUT, run

PREVIOUS_GATEWAY_API = "v1.6.1"
"""The release from which the CRD upgrade is tested. conformance/go.mod pins the current one."""

_GATEWAY_API = "sigs.k8s.io/gateway-api"
_RATE_LIMIT_SERVICE = "github.com/envoyproxy/ratelimit/src/service_cmd@v1.4.1-0.20260122083618-3fb702589d36"
_MODULE = CHECKOUT / "conformance"
_ECHO_ADVANCED = _MODULE / "echo-advanced"
_XDS_CLIENT = CHECKOUT / "tests/cluster/xds-client"
_TRAFFIC = CHECKOUT / "tests/cluster/chaos/traffic"
# Go fetches this release itself, as a module.
_TOOLCHAIN = "go1.27.3"
_BUILD_FLAGS = ("-trimpath", "-buildvcs=false", "-ldflags=-s -w")


def gateway_api_crds() -> list[Path]:
    return _experimental_install(source(_GATEWAY_API))


def previous_gateway_api_crds() -> list[Path]:
    return _experimental_install(source(f"{_GATEWAY_API}@{PREVIOUS_GATEWAY_API}"))


def _experimental_install(release: Path) -> list[Path]:
    """The files that upstream joins into experimental-install.yaml: CRDs and admission policies."""
    return sorted(release.glob("config/crd/experimental/gateway.*.yaml"))


def source(module: str) -> Path:
    return Path(json.loads(_go("mod", "download", "-json", module))["Dir"])


def echo_basic() -> Path:
    def build(folder: Path) -> None:
        _go("build", *_BUILD_FLAGS, "-o", folder, "sigs.k8s.io/gateway-api-conformance-images/echo-basic")

    return cached("echo-basic", _contents("go.*"), build) / "echo-basic"


def echo_advanced() -> Path:
    """The folder of Istio's test application: `server` and `client`."""

    def build(folder: Path) -> None:
        _go("build", *_BUILD_FLAGS, "-o", folder, "tool", module=_ECHO_ADVANCED)

    return cached("echo-advanced", _contents("go.*", _ECHO_ADVANCED), build)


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


def rate_limit_service() -> Path:
    """Envoy's own."""

    def build(folder: Path) -> None:
        _go("install", *_BUILD_FLAGS, _RATE_LIMIT_SERVICE, GOBIN=str(folder))

    return cached("ratelimit", _RATE_LIMIT_SERVICE, build) / "service_cmd"


def _own_program(module: Path) -> Path:
    def build(folder: Path) -> None:
        _go("build", *_BUILD_FLAGS, "-o", folder, module=module)

    return cached(module.name, _contents("*go*", module), build) / module.name


def _contents(pattern: str, module: Path = _MODULE) -> list[bytes]:
    return [path.read_bytes() for path in sorted(module.glob(pattern))]


def _go(*arguments: str | Path, module: Path = _MODULE, **variables: str) -> str:
    environment = os.environ | {"CGO_ENABLED": "0", "GOTOOLCHAIN": _TOOLCHAIN} | variables
    return run("nice", programs.go(), *arguments, cwd=module, env=environment)
