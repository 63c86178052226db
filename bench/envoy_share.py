"""Envoy's share of a new host: from handing the xDS server a compiled change, to its first 200.

The server runs in a process of its own, as a controller does, so that it never waits for the client's turn
at the interpreter.
"""

import contextlib
import gc
import subprocess
import sys
import time
from pathlib import Path

from bench import site
from bench.timing import until_open, until_served
from tests.support.live import Live

_PAUSE = 0.05


class EnvoyShare(contextlib.AbstractContextManager):
    """An Envoy with that many hosts, which loads in the background."""

    def __init__(self, hosts, tls, backend):
        self._next, self._tls, self._place = hosts, tls, None
        self._server = subprocess.Popen(
            [sys.executable, "-m", __name__, *map(str, (hosts, int(tls), *backend))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=Path(__file__).parent.parent,
            text=True,
            bufsize=1,
        )

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._server.stdin.close()
        self._server.stdout.close()
        self._server.wait()

    def until_loaded(self):
        address, offset = self._server.stdout.readline().split()
        self._place = address, int(offset)
        until_open(address, int(offset) + (443 if self._tls else 80))
        with site.connect(*self._place, self._tls) as connection:
            until_served(connection, site.hostname(self._next - 1))

    def sample(self):
        """Add a host, and return the milliseconds."""
        number, self._next = self._next, self._next + 1
        print(number, file=self._server.stdin)
        self._server.stdout.readline()
        with site.connect(*self._place, self._tls) as connection:
            time.sleep(_PAUSE)
            start = time.perf_counter()
            print("hand it over", file=self._server.stdin)
            return (until_served(connection, site.hostname(number)) - start) * 1000


def _serve(hosts, tls, backend):
    gc.disable()
    with Live() as live:
        whole = site.resources(site.whole_site(hosts, tls, backend))
        live.on_loop(live.fleet.apply, live.pipeline.apply(whole))
        print(live.address, live.offset, flush=True)
        for line in sys.stdin:
            changes = live.on_loop(
                live.pipeline.apply, site.resources(site.host_documents(int(line), backend))
            )
            print("compiled", flush=True)
            sys.stdin.readline()
            live.on_loop(live.fleet.apply, changes)


if __name__ == "__main__":
    hosts, tls, address, port = sys.argv[1:]
    _serve(int(hosts), bool(int(tls)), (address, int(port)))
