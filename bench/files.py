"""`make bench`: what one new host costs `isoline run`, at 100 and at 5,000 hosts. Linux only."""

import contextlib
import gc
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench import site
from bench.envoy_share import EnvoyShare
from bench.timing import children, resident_megabytes, until_open, until_served
from tests.support.live import Live, private_address
from tests.support.world import World

SIZES = (100, 5000)
CHANGES = 60
PAUSE = 0.05


def compile_times(hosts, tls):
    """From decoded objects to xDS bytes."""
    pipeline, everything = World().pipeline, site.resources(site.whole_site(hosts, tls, ("127.0.0.1", 8080)))
    changes = [
        site.resources(site.host_documents(number, ("127.0.0.1", 8080)))
        for number in range(hosts, hosts + CHANGES)
    ]
    times = []
    gc.disable()  # As in `isoline run` while it starts.
    for change in [everything, *changes]:
        start = time.perf_counter()
        pipeline.apply(change)
        times.append(time.perf_counter() - start)
    gc.enable()
    return {"compile all (ms)": times[0] * 1000, "compile one (ms)": statistics.median(times[1:]) * 1000}


def end_to_end(hosts, tls, backend):
    """Envoy's share is sampled before each change, so that both meet the machine at the same speed."""
    with tempfile.TemporaryDirectory() as folder, EnvoyShare(hosts, tls, backend) as envoy_share:
        site.write_site(Path(folder), hosts, tls, backend)
        envoy_share.until_loaded()
        return _run(hosts, tls, backend, Path(folder), envoy_share)


def _run(hosts, tls, backend, folder, envoy_share):
    address, offset = private_address()
    command = [
        sys.executable,
        "-m",
        "isoline",
        "run",
        folder,
        "--bind",
        address,
        "--port-offset",
        str(offset),
    ]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process, contextlib.ExitStack() as stack:
        stack.callback(process.terminate)
        until_open(address, offset + (443 if tls else 80))
        connection = stack.enter_context(site.connect(address, offset, tls))
        started = until_served(connection, site.hostname(hosts - 1)) - start
        times, shares = [], []
        for number in range(hosts, hosts + CHANGES):
            time.sleep(PAUSE)
            shares.append(envoy_share.sample())
            time.sleep(PAUSE)
            text = site.as_yaml(site.host_documents(number, backend))
            start = time.perf_counter()
            (folder / f"host-{number}.yaml").write_text(text)
            times.append(until_served(connection, site.hostname(number)) - start)
        return {
            "edit to 200 (ms)": statistics.median(times) * 1000,
            "slowest edit (ms)": max(times) * 1000,
            "start-up (s)": started,
            "isoline (MB)": resident_megabytes(process.pid),
            "Envoy (MB)": sum(map(resident_megabytes, children(process.pid))),
            "Envoy's share (ms)": statistics.median(shares),
        }


def measure(hosts, tls, backend):
    return end_to_end(hosts, tls, backend) | compile_times(hosts, tls)


def targets(small, large):
    """Each as its name, the measured value and its limit."""
    edit = large["edit to 200 (ms)"]
    yield "edit at 5,000 / edit at 100", edit / small["edit to 200 (ms)"], 2
    yield "edit / Envoy's share", edit / large["Envoy's share (ms)"], 5
    yield "compile one / compile all", large["compile one (ms)"] / large["compile all (ms)"], 1 / 500
    yield "isoline (MB)", large["isoline (MB)"], 150


def main():
    with Live() as backends:
        backend = "127.0.0.1", backends.echo_port("echo")
        runs = {
            (scheme, hosts): measure(hosts, scheme == "HTTPS", backend)
            for scheme in ("HTTP", "HTTPS")
            for hosts in SIZES
        }
    print(f"{'':20}", *(f"{f'{scheme} {hosts}':>12}" for scheme, hosts in runs))
    for name in next(iter(runs.values())):
        print(f"{name:20}", *(f"{run[name]:12.2f}" for run in runs.values()))
    missed = False
    for scheme in "HTTP", "HTTPS":
        for name, value, limit in targets(*(runs[scheme, hosts] for hosts in SIZES)):
            missed |= value > limit
            print(f"{'MISSED' if value > limit else 'met':6} {scheme:5} {name}: {value:.4g}, limit {limit:g}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
