"""Ingresses with a certificate each, from files: of ingress-nginx's class, and of isoline's for comparison.

python -m bench.ingresses [SIZE]
"""

import contextlib
import gc
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench import site
from bench.files import CHANGES, PAUSE
from bench.timing import children, resident_megabytes, until_open
from tests.support import client, documents, ingress
from tests.support.live import Live, private_address
from tests.support.nginx_controller import CLASS, UNNAMED
from tests.support.pki import Certificate
from tests.support.world import World

SMALL = 100
_ANNOTATIONS = {"nginx.ingress.kubernetes.io/proxy-body-size": "8m"}
"""The commonest one. Every third Ingress has it."""


def member(number, class_name, backend):
    name, host = f"host-{number}", site.hostname(number)
    manifest = ingress.ingress(
        name,
        ingress.host(host, ingress.path(name)),
        tls=ingress.tls(name, host),
        annotations=_ANNOTATIONS if class_name == "nginx" and number % 3 == 0 else {},
        ingressClassName=class_name,
    )
    return [*documents.flatten(documents.backend(name, backend)), Certificate(host).secret(name), manifest]


def compile_times(members):
    """From decoded objects to xDS bytes, in CPU time."""
    pipeline, times = World(CLASS, **UNNAMED).pipeline, []
    everything = site.resources(each for some in members[:-CHANGES] for each in some)
    changes = [everything, *map(site.resources, members[-CHANGES:])]
    gc.disable()  # As in `isoline run` while it starts.
    for change in changes:
        start = time.process_time()
        pipeline.apply(change)
        times.append(time.process_time() - start)
    gc.enable()
    return {"compile all (ms)": times[0] * 1000, "compile one (ms)": statistics.median(times[1:]) * 1000}


def end_to_end(members, folder):
    address, offset = private_address()
    texts = [site.as_yaml(each) for each in members]

    def write(number):
        (folder / f"host-{number}.yaml").write_text(texts[number])

    def until_served(number):
        deadline = time.perf_counter() + 120
        while time.perf_counter() < deadline:
            with contextlib.suppress(OSError):
                if client.request(address, offset + 443, site.hostname(number), tls=True).status == 200:
                    return time.perf_counter()
            time.sleep(0.002)
        raise TimeoutError(f"{site.hostname(number)} is not served")

    size = len(members) - CHANGES
    (folder / "class.yaml").write_text(site.as_yaml([CLASS]))
    for number in range(size):
        write(number)
    options = ["--bind", address, "--port-offset", str(offset), "--ingress-class-name", "nginx"]
    command, start = [sys.executable, "-m", "isoline", "run", folder, *options], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process, contextlib.ExitStack() as stack:
        stack.callback(process.terminate)
        until_open(address, offset + 443)
        started, times = until_served(size - 1) - start, []
        # Later, Envoy also holds each replaced listener while it drains.
        at_rest = sum(map(resident_megabytes, children(process.pid)))
        for number in range(size, len(members)):
            time.sleep(PAUSE)
            start = time.perf_counter()
            write(number)
            times.append(until_served(number) - start)
        return {
            "edit to 200 (ms)": statistics.median(times) * 1000,
            "start-up (s)": started,
            "isoline (MB)": resident_megabytes(process.pid),
            "Envoy (MB)": at_rest,
            "Envoy, edited (MB)": sum(map(resident_megabytes, children(process.pid))),
        }


def measure(class_name, size, backend):
    members = [member(number, class_name, backend) for number in range(size + CHANGES)]
    with tempfile.TemporaryDirectory() as folder:
        return end_to_end(members, Path(folder)) | compile_times(members)


def main(size=5000):
    with Live() as backends:
        runs = {
            f"{name} {each}": measure(name, each, backends.echo_port("echo"))
            for name in ("isoline", "nginx")
            for each in (SMALL, size)
        }
    print(f"{'':20}", *(f"{name:>14}" for name in runs))
    for name in next(iter(runs.values())):
        print(f"{name:20}", *(f"{run[name]:14.2f}" for run in runs.values()))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
