"""A proxy's request rate, as a share of that of an Envoy with one route and one cluster.

The machine's speed drifts from second to second. So rounds are short, and each is divided by the minimal
Envoy's round next to it.
"""

import math
import re
import signal
import statistics
import subprocess
import time
from typing import NamedTuple

from bench.cluster import machine, manifests
from bench.cluster.probe import Probe
from bench.site import hostname
from tests.support import documents

HOSTS = {"exact host": hostname(0), "wildcard": "any.example.com"}
_MINIMAL_PORT = 8090
_FEWEST_PAIRS, _MOST_PAIRS = 20, 60
_NARROW_ENOUGH = 0.04
_INTERRUPT_AFTER = 0.15
"""wrk takes only whole seconds. Interrupted, it reports at its next tick, so a round takes 0.2 s."""


class Round(NamedTuple):
    rate: float
    cpu: float


def measure(api, started, record, logs):
    wildcard = manifests.route("team-0/wildcard", "*.example.com", to=documents.backend_ref("host-0"))
    api.create(wildcard)
    with machine.envoy(_minimal(), logs / "minimal.log") as minimal:
        cases = {name: (manifests.HTTP_PORT, host) for name, host in HOSTS.items()}
        cases["minimal Envoy"] = _MINIMAL_PORT, hostname(0)
        for port, host in cases.values():
            Probe(port=port).until(200, host)
        machine.rest([*started.pids, api.pid], window=0.3)
        pids = dict.fromkeys(HOSTS, started.envoy or started.controller) | {"minimal Envoy": minimal.pid}
        rounds = alternate(lambda name: _load(pids[name], *cases[name]))
    api.delete(wildcard)
    Probe().until(404, HOSTS["wildcard"])  # Or it would answer for the next new host.
    for name, figures in rounds.items():
        rate, cpu = map(statistics.median, zip(*figures, strict=True))
        record(f"{name} (requests/s)", rate, len(figures))
        record(f"{name}, proxy CPU per request (µs)", cpu, len(figures))
    for name in HOSTS:
        shares = _shares(rounds, name)
        record(f"{name} / minimal Envoy", statistics.median(shares), len(shares), median_interval(shares))


def alternate(load):
    """Rounds by name. The minimal Envoy's is between the other two, which take turns to go first."""
    first, last = HOSTS
    rounds = {first: [], "minimal Envoy": [], last: []}
    for name in rounds:
        load(name)  # Warms up.
    for pair in range(1, _MOST_PAIRS + 1):
        for name in rounds if pair % 2 else reversed(rounds):
            rounds[name].append(load(name))
        if pair >= _FEWEST_PAIRS and pair % 2 == 0:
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


def _load(pid, port, host):
    options = ["--threads=1", "--connections=32", "--duration=1s", f"--header=Host: {host}"]
    command = [machine.installed("wrk"), *options, f"http://127.0.0.1:{port}/"]
    before = machine.cpu_seconds(pid)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
        time.sleep(_INTERRUPT_AFTER)
        wrk.send_signal(signal.SIGINT)
        output = wrk.stdout.read()
    cpu = machine.cpu_seconds(pid) - before
    if wrk.returncode or "Non-2xx" in output or "Socket errors" in output:
        raise RuntimeError(f"requests for {host} failed:\n{output}")
    rate, count = re.search(r"Requests/sec:\s*(\S+)", output)[1], re.search(r"(\d+) requests in", output)[1]
    # A proxy that stalls for a whole round has a rate of 0.
    return Round(max(float(rate), 1), cpu * 1e6 / max(int(count), 1))


def _minimal():
    endpoint = {"endpoint": {"address": machine.socket_address(machine.BLUE, machine.BACKEND_PORT)}}
    assignment = {"cluster_name": "backend", "endpoints": [{"lb_endpoints": [endpoint]}]}
    listener = machine.static_listener("127.0.0.1", _MINIMAL_PORT, {"route": {"cluster": "backend"}})
    cluster = {"name": "backend", "load_assignment": assignment}
    return {"static_resources": {"listeners": [listener], "clusters": [cluster]}}
