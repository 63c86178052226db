import compileall
import contextlib
import functools
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path

import click

import isoline
from bench import files
from bench.cluster import controllers, hosts, machine, manifests, plot, report, shapes
from bench.cluster.api import fresh_cluster
from bench.cluster.results import Results
from testcluster.commands import CHECKOUT, announce

SIZES = {
    "hosts": (5000, 100, 500, 1000),
    "throughput": (5000, 100, 500),
    "wide": (100, 5000),
    "proxies": (1000,),
    "certificates": (100, 5000),
    "nginx": (100, 5000),
    "files": (50_000,),
    "paths": (100, 1000),
    "includes": (100, 1000),
    "listenersets": (100, 1000),
    "gateways": (1, 200),
}
"""In the order in which they run: those behind the targets come first."""
_WITHIN_HOSTS = ("throughput", "wide", "proxies")
_OF_PEERS = {"hosts": (5000, 100), "throughput": (5000, 100)}
_SHAPES = {
    "certificates": shapes.Certificates,
    "nginx": shapes.NginxCertificates,
    "paths": shapes.Paths,
    "includes": shapes.Includes,
    "listenersets": shapes.ListenerSets,
    "gateways": shapes.Gateways,
}


@dataclass
class Run:
    plan: dict[str, tuple[int, ...]]
    seconds: float
    logs: Path
    results: Results
    isoline: controllers.Isoline | None
    peers: list[controllers.Peer]
    backend: int
    """The process that answers for every Service."""

    def wants(self, scenario, size):
        return size in self.plan.get(scenario, ())

    @contextlib.contextmanager
    def cluster(self, with_peer, gateway=None):
        """With one Gateway, which is isoline's, and one namespace for routes."""
        with fresh_cluster(self.logs) as api:
            api.each(api.create, [manifests.gateway(), manifests.namespace("team-0")])
            for peer in self.peers if with_peer else ():
                peer.prepare(api)
            if self.isoline:
                self.isoline.prepare(api)
            api.update(gateway or manifests.gateway())
            yield api

    def steps(self):
        asked = (size for name in ("hosts", *_WITHIN_HOSTS) for size in self.plan.get(name, ()))
        for size in dict.fromkeys(asked):
            yield f"hosts at {size}", functools.partial(hosts.measure, self, size)
        for name, sizes in self.plan.items():
            if name in _SHAPES:
                yield name, functools.partial(shapes.measure, _SHAPES[name], self, sorted(sizes))
            elif name == "files":
                yield from ((f"files at {size}", functools.partial(self._from_files, size)) for size in sizes)

    def _from_files(self, size):
        record = self.results.recorder("isoline", size)
        figures = files.end_to_end(size, False, machine.BACKEND)
        record("new route from a file (ms)", figures["edit to 200 (ms)"], files.CHANGES)
        record("cold start to all routes serving (s)", figures["start-up (s)"])
        record("controller memory (MB)", figures["isoline (MB)"])
        record("Envoy memory (MB)", figures["Envoy (MB)"])
        share = figures["Envoy's share (ms)"]
        self.results.recorder("floor", size)("Envoy's share (ms)", share, files.CHANGES)


def _plan(_context, _parameter, choices):
    plan = {}
    for choice in choices:
        name, _, sizes = choice.partition("=")
        if name not in SIZES or (
            sizes and not all(each.isdigit() and int(each) for each in sizes.split(","))
        ):
            raise click.BadParameter(f"{choice!r} is not NAME or NAME=SIZE,SIZE. Names: {', '.join(SIZES)}")
        plan[name] = tuple(map(int, sizes.split(","))) if sizes else SIZES[name]
    return plan


@click.command()
@click.argument("plan", nargs=-1, metavar="[SCENARIO[=SIZE,...]]...", callback=_plan)
@click.option("--output", type=Path, default=CHECKOUT / ".cache/bench", help="For results, plot and logs.")
@click.option("--keep", is_flag=True, help="Add to the results that are there.")
@click.option("--seconds", default=5.0, help="After which a series of slow changes stops.")
@click.option(
    "--peer",
    "peers",
    type=(str, str, str),
    multiple=True,
    metavar="CLASS CONTROLLER COMMAND",
    help="In place of Traefik. It gets KUBECONFIG and ENVOY, and must serve port 8080. Repeat it for more.",
)
@click.option("--no-peer", is_flag=True, help="Measure isoline alone.")
@click.option("--peers-only", is_flag=True, help="Measure the peers alone, in `hosts` and `throughput`.")
@click.option("--show", is_flag=True, help="Measure nothing, and print the results that are there.")
def main(plan, output, keep, seconds, peers, no_peer, peers_only, show):
    """Measure isoline beside peers and the floor. Exits with 1 if a scenario fails or a target is missed."""
    if peers_only and (no_peer or plan.keys() - _OF_PEERS.keys()):
        raise click.UsageError("--peers-only takes the scenarios hosts and throughput, and not --no-peer")
    results, completed = Results(output / "results.json", keep or show), True
    if not show:
        machine.enter_namespaces()
        compileall.compile_dir(Path(isoline.__file__).parent, quiet=1)  # As pip does when it installs.
        logs = output / "logs"
        logs.mkdir(parents=True, exist_ok=True)
        traefik = controllers.TRAEFIK, controllers.TRAEFIK_CONTROLLER, controllers.traefik_command(logs)
        others = [] if no_peer else [controllers.Peer(logs, *each) for each in peers or [traefik]]
        own, default = (None, _OF_PEERS) if peers_only else (controllers.Isoline(logs), SIZES)
        with machine.backends(logs / "backends.log") as backend:
            completed = _measure(Run(plan or default, seconds, logs, results, own, others, backend.pid))
    if not results.figures:
        raise click.ClickException(f"{output} has no results")
    (output / "latency.svg").write_text(plot.latency(results))
    verdicts = report.verdicts(results)
    tables = report.details(results), report.peers_table(results), report.targets_table(verdicts)
    print(*filter(None, tables), f"Results and plot: {output}", sep="\n\n")
    # Only a default run owes a figure for every target.
    owed = verdicts if not (plan or peers or no_peer or peers_only or show) else report.measured(verdicts)
    sys.exit(not (completed and all(each.met for each in owed)))


def _measure(run):
    """Whether every scenario ran to its end. Ctrl-C keeps what has been measured."""
    failed = False
    with contextlib.suppress(KeyboardInterrupt):
        for name, step in run.steps():
            announce(f"Measuring {name}")
            try:
                step()
            except Exception:
                traceback.print_exc()
                failed = True
        return not failed
    return False


main()
