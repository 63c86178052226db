"""Takes an instance from nothing to a ready node with the upstream images and CRDs."""

from functools import partial
from pathlib import Path

from testcluster import gomodule, programs
from testcluster.commands import ClusterError, announce, retry
from testcluster.images import traffic_image, upstream_images
from testcluster.instance import Instance
from testcluster.isolation import NODE_NAME


def start_cluster(instance: Instance, *, outlive_caller: bool, previous_crds: bool = False) -> None:
    """Leaves nothing behind if it fails or is interrupted."""
    programs.install_debian_packages()
    images = [*upstream_images(), traffic_image()]
    fetch_test_programs()
    announce(f"Starting the cluster '{instance.name}'")
    try:
        instance.start(outlive_caller=outlive_caller)
        _furnish(instance, images, previous_crds)
    except BaseException as error:
        if isinstance(error, ClusterError):
            announce(f"The cluster did not start. Its logs end with:\n{instance.daemon_logs(lines=10)}")
        instance.remove()
        raise
    announce("The node is ready")


def fetch_test_programs() -> None:
    """The tests that use these run where nothing can be downloaded."""
    gomodule.xds_client()
    gomodule.source("sigs.k8s.io/gateway-api/conformance")
    gomodule.source("sigs.k8s.io/gateway-api")
    programs.opa()
    programs.prometheus()


def apply_manifests(instance: Instance, *, previous_crds: bool) -> None:
    crds = gomodule.previous_gateway_api_crds() if previous_crds else gomodule.gateway_api_crds()
    _apply(instance, [*crds, Path(__file__).with_name("small-cpu-requests.yaml")])


def load_image(instance: Instance, archive: Path) -> None:
    instance.run("ctr", "--namespace=k8s.io", "images", "import", archive)


def upgrade_crds(instance: Instance) -> None:
    _apply(instance, gomodule.gateway_api_crds())


def _apply(instance: Instance, manifests: list[Path]) -> None:
    # The HTTPRoute CRD is too large for client-side apply.
    instance.run("kubectl", "apply", "--server-side", *(f"--filename={each}" for each in manifests))
    established = ("kubectl", "wait", "--for=condition=Established", "crd", "--all")
    retry(partial(instance.run, *established), "the CRDs")


def _furnish(instance: Instance, images: list[Path], previous_crds: bool) -> None:
    def await_success(goal: str, *command: str) -> None:
        retry(partial(instance.run, *command), goal)

    await_success("containerd", "ctr", "version")
    for image in images:
        load_image(instance, image)
    await_success("the API server", "kubectl", "get", "--raw=/readyz")
    apply_manifests(instance, previous_crds=previous_crds)
    await_success("the controllers", "kubectl", "get", "serviceaccount", "default")
    await_success("the node", "kubectl", "wait", "--for=condition=Ready", f"node/{NODE_NAME}")
