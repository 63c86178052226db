"""A proxy's request rate, as a share of that of an Envoy with one route and one cluster.

The machine's speed drifts within a second, and so does the way in which threads share cores. So the proxies
take turns of a few milliseconds, with the client and the backend on the same core as they.
"""

import contextlib
import math
import os
import re
import signal
import statistics
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from bench.cluster import machine, manifests
from bench.cluster.probe import Probe
from bench.site import hostname
from tests.support import documents

HOSTS = {"exact host": hostname(0), "wildcard": "any.example.com"}
_MINIMAL_PORT = 8090
_FEWEST_ROUNDS, _MOST_ROUNDS = 16, 40
_NARROW_ENOUGH = 0.03
_TURNS, _TURN_SECONDS, _LEAD_IN_SECONDS = 6, 0.03, 0.005


class Round(NamedTuple):
    rate: float
    cpu: float


def measure(run, api, started, record):
    wildcard = manifests.route("team-0/wildcard", "*.example.com", to=documents.backend_ref("host-0"))
    api.create(wildcard)
    with machine.envoy(_minimal(), run.logs / "minimal.log") as minimal:
        cases = {name: (manifests.HTTP_PORT, host) for name, host in HOSTS.items()}
        cases["minimal Envoy"] = _MINIMAL_PORT, hostname(0)
        for port, host in cases.values():
            Probe(port=port).until(200, host)
        machine.rest([*started.pids, api.pid], window=0.3)
        proxy = started.envoy or started.controller
        pids = dict.fromkeys(HOSTS, proxy) | {"minimal Envoy": minimal.pid}
        with on_one_core(proxy, minimal.pid, run.backend) as core:
            rounds = alternate(
                lambda names: one_round({name: (pids[name], *cases[name]) for name in names}, core)
            )
    api.delete(wildcard)
    Probe().until(404, HOSTS["wildcard"])  # Or it would answer for the next new host.
    for name, figures in rounds.items():
        rate, cpu = map(statistics.median, zip(*figures, strict=True))
        record(f"{name} (requests/s)", rate, len(figures))
        record(f"{name}, proxy CPU per request (µs)", cpu, len(figures))
    for name in HOSTS:
        shares = _shares(rounds, name)
        record(f"{name} / minimal Envoy", statistics.median(shares), len(shares), median_interval(shares))


def alternate(run_round):
    """Rounds by name. The minimal Envoy's turn is between the other two, whose order alternates."""
    first, last = HOSTS
    rounds = {first: [], "minimal Envoy": [], last: []}
    run_round(rounds)  # Warms up.
    for number in range(1, _MOST_ROUNDS + 1):
        for name, figures in run_round(rounds if number % 2 else reversed(rounds)).items():
            rounds[name].append(figures)
        if number >= _FEWEST_ROUNDS and number % 2 == 0:
            intervals = (median_interval(_shares(rounds, name)) for name in HOSTS)
            if all(high - low <= _NARROW_ENOUGH for low, high in intervals):
                break
    return rounds


def median_interval(values):
    """The two values that hold the true median between them with 95% confidence, whatever the noise."""
    ordered, count = sorted(values), len(values)
    rank = 0
    while sum(math.comb(count, below) for below in range(rank + 2)) <= 0.025 * 2**count:
        rank += 1
    return ordered[rank], ordered[-1 - rank]


def _shares(rounds, name):
    return [own.rate / beside.rate for own, beside in zip(rounds[name], rounds["minimal Envoy"], strict=True)]


@contextlib.contextmanager
def on_one_core(*pids):
    def allow(cores):
        for thread in (each for pid in pids for each in Path(f"/proc/{pid}/task").iterdir()):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), cores)

    every = os.sched_getaffinity(0)
    allow({max(every)})
    try:
        yield max(every)
    finally:
        allow(every)


def one_round(cases, core):
    """Each round has new connections, since chance spreads them over a proxy's workers."""
    with contextlib.ExitStack() as stack:
        loads = {name: stack.enter_context(_Load(*case, core)) for name, case in cases.items()}
        for load in [*loads.values()] * _TURNS:
            load.take_turn()
        for load in loads.values():
            load.interrupt()
        return {name: load.result() for name, load in loads.items()}


class _Load(contextlib.AbstractContextManager):
    """A wrk that is stopped between its turns."""

    def __init__(self, proxy, port, host, core):
        self._proxy, self._host, self._turns = proxy, host, []
        options = ["--threads=1", "--connections=32", "--duration=60s", f"--header=Host: {host}"]
        command = [
            "taskset",
            "-c",
            str(core),
            machine.installed("wrk"),
            *options,
            f"http://127.0.0.1:{port}/",
        ]
        self._wrk = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        time.sleep(_TURN_SECONDS)
        self._wrk.send_signal(signal.SIGSTOP)

    def __exit__(self, *_):
        with self._wrk:
            self._wrk.kill()

    def take_turn(self):
        self._wrk.send_signal(signal.SIGCONT)
        time.sleep(_LEAD_IN_SECONDS)  # The requests of the last turn end meanwhile.
        before = self._counters()
        time.sleep(_TURN_SECONDS)
        self._turns.append([now - then for now, then in zip(self._counters(), before, strict=True)])
        self._wrk.send_signal(signal.SIGSTOP)

    def interrupt(self):
        self._wrk.send_signal(signal.SIGCONT)
        self._wrk.send_signal(signal.SIGINT)

    def result(self):
        while self._wrk.poll() is None:  # It ends only if the signal meets its main thread.
            time.sleep(0.005)
            self._wrk.send_signal(signal.SIGINT)
        output = self._wrk.stdout.read()
        if self._wrk.returncode or "Non-2xx" in output or "Socket errors" in output:
            raise RuntimeError(f"requests for {self._host} failed:\n{output}")
        requests, seconds, cpu = map(sum, zip(*self._turns, strict=True))
        requests = max(requests, 1)  # A proxy may stall for a whole round.
        return Round(requests / seconds, cpu * 1e6 / requests)

    def _counters(self):
        """wrk reports only at its end, but it makes one write for each request, and Linux counts those."""
        writes = re.search(r"syscw: (\d+)", Path(f"/proc/{self._wrk.pid}/io").read_text())[1]
        return int(writes), time.perf_counter(), machine.cpu_seconds(self._proxy)


def _minimal():
    endpoint = {"endpoint": {"address": machine.socket_address(machine.BLUE, machine.BACKEND_PORT)}}
    assignment = {"cluster_name": "backend", "endpoints": [{"lb_endpoints": [endpoint]}]}
    listener = machine.static_listener("127.0.0.1", _MINIMAL_PORT, {"route": {"cluster": "backend"}})
    cluster = {"name": "backend", "load_assignment": assignment}
    return {"static_resources": {"listeners": [listener], "clusters": [cluster]}}
