"""The command line: `python -m testcluster --help`."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import click

from testcluster import addresses, last_release, release
from testcluster.cache import locked
from testcluster.commands import CHECKOUT, ClusterError, announce
from testcluster.conformance import all_tests, run_conformance
from testcluster.instance import Instance
from testcluster.kind import KindCluster
from testcluster.startup import load_image, start_cluster, upgrade_crds

Stages = dict[str, Callable[[], bool]]

_FAULT_SUITE = ("tests/cluster/chaos/test_faults.py", "--verbose", "--capture=no")
_WITHOUT_FAULT_SUITE = f"--ignore={CHECKOUT / 'tests/cluster/chaos'}"
_STATIC_ADDRESSES = (
    f"-usable-address={addresses.USABLE_STATIC_ADDRESS}",
    f"-unusable-address={addresses.UNUSABLE_STATIC_ADDRESS}",
)


@click.group()
@click.option("--name", default="dev", show_default=True, help="Which cluster; several can run at once.")
@click.pass_context
def main(context: click.Context, name: str) -> None:
    """A real one-node Kubernetes cluster for testing isoline. Needs root on Debian."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]*", name):
        raise click.BadParameter("use lower-case letters, digits and dashes", param_hint="--name")
    context.obj = Instance(name)
    # Exiting by exception lets the clean-up run.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))


@main.command()
@click.option("--bare", is_flag=True, help="Leave isoline out.")
@click.option("--previous-crds", is_flag=True, help="Start with the Gateway API release before this one.")
@click.pass_obj
def up(instance: Instance, bare: bool, previous_crds: bool) -> None:
    """Start the cluster, unless it is running, and install isoline."""
    if instance.is_running():
        announce(f"The cluster '{instance.name}' is already running")
    else:
        start_cluster(instance, outlive_caller=True, previous_crds=previous_crds)
    if not bare:
        release.deploy(instance)


@main.command()
@click.argument("helm_arguments", nargs=-1)
@click.pass_obj
def deploy(instance: Instance, helm_arguments: tuple[str, ...]) -> None:
    """Build isoline's image from the checkout, and install or upgrade the chart."""
    release.deploy(instance, helm_arguments)


@main.command()
@click.pass_obj
def down(instance: Instance) -> None:
    """Remove the cluster."""
    instance.remove()


@main.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
@click.pass_obj
def execute(instance: Instance, command: tuple[str, ...]) -> None:
    """Run a command where kubectl, helm and the cluster's addresses work."""
    wrapped = instance.command(*command)
    os.execvp(wrapped[0], wrapped)


@main.command()
@click.argument("archive", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.pass_obj
def load(instance: Instance, archive: Path) -> None:
    """Give the node an image from an OCI or Docker archive."""
    load_image(instance, archive)


@main.command()
@click.option(
    "--run",
    "selected",
    multiple=True,
    metavar="TEST",
    help="Run just this test, or those that match, as in 'Mesh*'. May be repeated.",
)
@click.option("--list", "list_only", is_flag=True, help="Name the tests and stop.")
@click.option(
    "--kubeconfig",
    type=click.Path(exists=True, dir_okay=False),
    help="Test this cluster, where isoline is already installed, in place of the local one.",
)
@click.argument("suite_flags", nargs=-1)
@click.pass_obj
def conformance(
    instance: Instance,
    selected: tuple[str, ...],
    list_only: bool,
    kubeconfig: str | None,
    suite_flags: tuple[str, ...],
) -> None:
    """Run the official Gateway API conformance suite. A skipped test counts as failed."""

    def reach_by_kubeconfig(*command: str | Path) -> tuple[str | Path, ...]:
        return ("env", f"KUBECONFIG={kubeconfig}", *command)

    if list_only:
        print("\n".join(all_tests()))
        return
    if kubeconfig:
        passed = run_conformance(instance.name, reach_by_kubeconfig, selected, suite_flags)
    else:
        passed = run_conformance(
            instance.name, instance.command, selected, (*_STATIC_ADDRESSES, *suite_flags)
        )
    sys.exit(0 if passed else 1)


@main.command()
@click.option("--kind", "on_kind", is_flag=True, help="Use kind and Docker, and leave out the fault suite.")
@click.pass_obj
def test(named: Instance, on_kind: bool) -> None:
    """Run the upgrades, the cluster tests, conformance and the short fault suite on a new cluster."""
    instance = KindCluster(f"{named.name}-kind") if on_kind else Instance(f"{named.name}-test")
    stages: Stages = {
        "the upgrade from the last release": lambda: _test_upgrade(instance),
        "the CRD upgrade": lambda: _test_crd_upgrade(instance),
        "the cluster tests": lambda: _pytest(instance, "tests/cluster", _WITHOUT_FAULT_SUITE),
        "the conformance suite": lambda: run_conformance(
            instance.name, instance.command, (), _STATIC_ADDRESSES
        ),
        # Last, since it leaves the release upgraded.
        "the fault suite": lambda: _pytest(instance, *_FAULT_SUITE),
    }
    if on_kind:
        del stages["the fault suite"]
    _run_on_new_cluster(instance, stages, previous_crds=True)


@main.command()
@click.option("--minutes", type=click.IntRange(min=1), default=20, show_default=True, help="Of churn.")
@click.option("--seed", type=int, default=1, show_default=True, help="Decides the order of the updates.")
@click.pass_obj
def chaos(named: Instance, minutes: int, seed: int) -> None:
    """Run the long form of the fault suite on a new cluster."""
    instance = Instance(f"{named.name}-chaos")
    os.environ.update(CHAOS_MINUTES=str(minutes), CHAOS_SEED=str(seed))

    def faults() -> bool:
        release.deploy(instance)
        return _pytest(instance, *_FAULT_SUITE)

    _run_on_new_cluster(instance, {"the fault suite": faults})


def _pytest(instance: Instance, path: str, *options: str) -> bool:
    return subprocess.call(instance.command(sys.executable, "-m", "pytest", CHECKOUT / path, *options)) == 0


def _test_upgrade(instance: Instance) -> bool:
    """Ends with this checkout installed afresh."""
    release.build_and_load(instance, last_release.checkout(), last_release.IMAGE)
    release.build_and_load(instance)
    passed = _pytest(instance, "tests/cluster/test_upgrade.py")
    release.deploy(instance)
    return passed


def _test_crd_upgrade(instance: Instance) -> bool:
    passed = _pytest(instance, "tests/cluster/test_crd_upgrade.py")
    if not passed:  # The later stages need the current CRDs all the same.
        upgrade_crds(instance)
    return passed


def _run_on_new_cluster(instance: Instance, stages: Stages, *, previous_crds: bool = False) -> None:
    with locked(f"cluster-{instance.name}"):
        try:
            if isinstance(instance, KindCluster):
                instance.create(previous_crds=previous_crds)
            else:
                start_cluster(instance, outlive_caller=False, previous_crds=previous_crds)
            failed = _failed_stages(instance, stages)
        finally:
            instance.remove()
    if failed:
        raise ClusterError(f"{' and '.join(failed)} failed")


def _failed_stages(instance: Instance, stages: Stages) -> list[str]:
    failed = []
    for stage, passes in stages.items():
        announce(f"Starting {stage}")
        if not passes():
            failed.append(stage)
            release.show_diagnostics(instance)
    return failed


if __name__ == "__main__":
    main(prog_name="python -m testcluster")
