"""Timing changes from the outside, as a client sees them."""

import contextlib
import http.client
import socket
import statistics
import time

from bench.cluster.machine import cpu_seconds, rest
from bench.cluster.manifests import HTTP_PORT, HTTPS_PORT
from tests.support import client
from tests.support.pki import client_context

_DEADLINE = 300
_SHORTEST_PAUSE = 0.0005
_FEWEST_SAMPLES = 3
_TLS = client_context()


def until(check, what):
    """When `check` first holds. It is asked less often as time passes, so that it starves nothing."""
    start = time.perf_counter()
    while not check():
        if (waited := time.perf_counter() - start) > _DEADLINE:
            raise TimeoutError(f"waited {_DEADLINE} s for {what}")
        time.sleep(min(max(_SHORTEST_PAUSE, waited / 50), 0.05))
    return time.perf_counter()


class Probe:
    """A client with one connection, which it opens again when it must."""

    def __init__(self, address="127.0.0.1", port=HTTP_PORT):
        self._address, self._connection = (address, port), None

    def status(self, host, path="/"):
        try:
            self._connection = self._connection or client.connect(*self._address)
            return client.exchange(self._connection, host, path).status
        except (OSError, http.client.HTTPException):
            self._connection = None
            return None

    def until(self, status, host, path="/"):
        return until(lambda: self.status(host, path) == status, f"{status} from {host}{path}")


def served_with(certificate, host):
    """Whether a new connection gets that certificate, and a 200."""
    with (
        contextlib.suppress(OSError, http.client.HTTPException),
        socket.create_connection(("127.0.0.1", HTTPS_PORT), client.TIMEOUT) as plain,
    ):
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with _TLS.wrap_socket(plain, server_hostname=host) as connection:
            if connection.getpeercert(binary_form=True) == certificate.der:
                return client.exchange(connection, host).status == 200
    return False


class Series:
    """Makes one change for each item, until the items or the seconds run out.

    `change` returns when its effect was first seen. The controller gets to rest in between, and the CPU time
    is all that it used meanwhile, except during `beside`, which runs before each change.
    """

    def __init__(self, started, items, change, seconds, between=None, beside=None):
        self.done, self.times = [], []
        deadline, cpu, pids = time.monotonic() + seconds, 0, started.pids
        for item in items:
            if beside:
                beside()
            cpu_before, start = cpu_seconds(started.controller), time.perf_counter()
            self.times.append((change(item) - start) * 1000)
            self.done.append(item)
            time.sleep(started.pause)
            between(item) if between else rest(pids)
            cpu += cpu_seconds(started.controller) - cpu_before
            if time.monotonic() > deadline and len(self.done) >= _FEWEST_SAMPLES:
                break
        self.cpu = cpu * 1000 / len(self.done)
        self.median = statistics.median(self.times)

    @property
    def p99(self):
        """By nearest rank, so the slowest of fewer than a hundred."""
        return sorted(self.times)[len(self.times) * 99 // 100 - (len(self.times) % 100 == 0)]
