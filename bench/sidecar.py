"""A sidecar's memory and added latency, as the Services without a route grow. It needs root and iptables.

python -m bench.sidecar [--requests N] [SERVICES...]
"""

import argparse
import statistics
import time

from bench.timing import resident_megabytes
from tests.support import client, documents
from tests.support.proxyless import service_parent
from tests.support.sidecars import BACKENDS, Mesh, Pod, node

_ROUNDS = 20


def _unrouted(number):
    name, address = f"idle-{number}", f"10.97.{number // 256}.{number % 256}"
    endpoint = {"addresses": [BACKENDS]}
    return [documents.service(name, clusterIP=address), documents.endpoint_slice(name, 80, endpoint)]


def _microseconds(connection):
    start = time.perf_counter()
    answer = client.exchange(connection, "orders")
    took = time.perf_counter() - start
    if answer.status != 200:
        raise RuntimeError(f"a request got {answer.status}")
    return took * 1e6


def measure(services, requests):
    """Megabytes, and the median microseconds of a request: without a sidecar, passed through and routed."""
    with node(), Mesh(render={"access_log": True}) as mesh, Pod(100, redirects=False) as plain:
        route = documents.route("orders", documents.rule("v1"), parentRefs=[service_parent()])
        mesh.become([mesh.service(name) for name in ("orders", "cart", "v1")], route)
        mesh.put([_unrouted(number) for number in range(services)])
        pod, orders, cart = mesh.pod(), mesh.cluster_ip("orders"), mesh.cluster_ip("cart")
        with plain.connect(cart) as direct, pod.connect(cart) as passed, pod.connect(orders) as routed:
            samples = {connection: [] for connection in (direct, passed, routed)}
            for _ in range(_ROUNDS):  # In turn, so that a busy moment falls on all three.
                for connection, times in samples.items():
                    times += (_microseconds(connection) for _ in range(requests // _ROUNDS))
        return resident_megabytes(pod.envoy.pid), *map(statistics.median, samples.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("services", type=int, nargs="*", default=[5, 5000])
    parser.add_argument("--requests", type=int, default=10_000)
    arguments = parser.parse_args()
    print("| Services without a route | Sidecar's memory | No sidecar | Passed through | Routed |")
    print("|---|---|---|---|---|")
    for services in arguments.services:
        memory, direct, passed, routed = measure(services, arguments.requests)
        added = " | ".join(f"{each - direct:+.0f} µs" for each in (passed, routed))
        print(f"| {services:,} | {memory:.1f} MB | {direct:.0f} µs | {added} |")


if __name__ == "__main__":
    main()
