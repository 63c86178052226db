"""isoline's Helm release in an instance."""

import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from testcluster.build import IMAGE, build_image
from testcluster.commands import CHECKOUT, ClusterError, announce
from testcluster.instance import Instance
from testcluster.kind import KindCluster
from testcluster.startup import load_image

RELEASE = "isoline"
NAMESPACE = "isoline-system"
GATEWAY_CLASS = "isoline"

CHART = CHECKOUT / "charts/isoline"
_KUBECTL = ("kubectl", f"--namespace={NAMESPACE}")
_HELM = ("helm", f"--namespace={NAMESPACE}")
_TIMEOUT = "--timeout=300s"
_OPTIONAL_FEATURES = "--set=proxyless.enabled=true,mesh.enabled=true,httpProxyCRDs.install=true"
# With the test cluster's tiny CPU request, a busy node starves the controller until it loses its Lease.
_OWN_CPU_REQUEST = "--set-string=podLabels.testcluster/keeps-cpu-request=true"
# One node holds an Envoy for every Gateway, and its load balancer notices a pod at once.
_SMALL = '{"scalingPolicy":{"replicas":1},"drainPolicy":{"delaySeconds":5}}'
_SMALL_ENVOYS = f"--set-json=gatewayClass.parameters={_SMALL},builtInEnvoy.parameters={_SMALL}"


def build_and_load(instance: Instance, checkout: Path = CHECKOUT, image: str = IMAGE) -> None:
    if isinstance(instance, KindCluster):
        instance.build_and_load(checkout, image)
        return
    with tempfile.TemporaryDirectory() as scratch:
        build_image(Path(scratch, "image.tar"), checkout, image)
        load_image(instance, Path(scratch, "image.tar"))


def deploy(instance: Instance, helm_arguments: Sequence[str] = ()) -> None:
    """Build the image, install the chart as the README says, and turn on what the tests need beyond that."""
    helm_arguments = (_OPTIONAL_FEATURES, _OWN_CPU_REQUEST, _SMALL_ENVOYS, *helm_arguments)
    installed = RELEASE in instance.run(*_HELM, "list", "--short").split()
    build_and_load(instance)
    announce("Installing the chart")
    try:
        if installed:
            _upgrade(instance, helm_arguments)
        else:
            instance.run("env", f"--chdir={CHECKOUT}", *_readme_install())
            instance.run(*_HELM, "upgrade", RELEASE, CHART, "--wait", _TIMEOUT, *helm_arguments)
        accepted = ("--for=condition=Accepted", f"gatewayclass/{GATEWAY_CLASS}")
        instance.run("kubectl", "wait", *accepted, _TIMEOUT)
    except ClusterError:
        show_diagnostics(instance)
        raise
    announce("isoline is running")


def show_diagnostics(instance: Instance) -> None:
    """Print what explains most failures. Any of it may be unavailable, which is no new error."""

    def show(*arguments: str) -> None:
        announce(f"kubectl {' '.join(arguments)}")
        subprocess.run(instance.command(*_KUBECTL, "--request-timeout=20s", *arguments), check=False)

    show("get", "pods,gateways", "--all-namespaces")
    show("get", "events", "--field-selector=type=Warning")
    pods = instance.command(*_KUBECTL, "get", "pods", "--output=name")
    for pod in subprocess.run(pods, stdout=subprocess.PIPE, text=True, check=False).stdout.split():
        show("logs", pod, "--all-containers", "--tail=200")
        show("logs", pod, "--all-containers", "--tail=50", "--previous")


def _readme_install() -> list[str]:
    lines = (CHECKOUT / "README.md").read_text().splitlines()
    (command,) = (line for line in lines if line.startswith("helm install "))
    return shlex.split(command)


def _upgrade(instance: Instance, helm_arguments: Sequence[str]) -> None:
    # Helm installs a chart's crds/ folder once and never upgrades it.
    if (CHART / "crds").is_dir():
        apply = ("apply", "--server-side", "--force-conflicts", f"--filename={CHART}/crds")
        instance.run("kubectl", *apply)
    instance.run(*_HELM, "upgrade", RELEASE, CHART, "--reset-values", *helm_arguments)
    # The image keeps its tag, so nothing else would replace the pods.
    controller = ("deployment", "--selector=app.kubernetes.io/managed-by=Helm")
    instance.run(*_KUBECTL, "rollout", "restart", *controller)
    instance.run(*_KUBECTL, "rollout", "status", *controller, _TIMEOUT)
