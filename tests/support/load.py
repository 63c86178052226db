"""Steady traffic on connections that are never reopened."""

import collections
import contextlib
import threading

from tests.support.client import exchange
from tests.support.live import eventually

MOST_REQUESTS = 2_000_000


class Load:
    """`call` makes one request and returns its fate. The first exception is a fate too, and the last."""

    def __init__(self, *calls):
        self.fates = collections.Counter()
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._counts = [0] * len(calls)
        self._threads = [threading.Thread(target=self._repeat, args=each) for each in enumerate(calls)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        self.let_run()
        return self

    def __exit__(self, *_):
        try:
            self.let_run()
        finally:
            self._stop.set()
            for thread in self._threads:
                thread.join()

    def let_run(self, requests=3):
        wanted = [count + requests for count in self._counts]
        pairs = list(enumerate(self._threads))
        eventually(
            lambda: all(self._counts[n] >= wanted[n] or not each.is_alive() for n, each in pairs), "traffic"
        )

    def _repeat(self, number, call):
        while not self._stop.is_set() and self._counts[number] < MOST_REQUESTS:
            try:
                fate = call()
            except Exception as error:
                self._record(repr(error))
                return
            self._record(fate)
            self._counts[number] += 1

    def _record(self, fate):
        with self._lock:
            self.fates[fate] += 1


@contextlib.contextmanager
def http_load(connect, host, path="/", connections=3):
    """POSTs, since Envoy would hide a lost backend connection by repeating a GET."""
    with contextlib.ExitStack() as stack:
        opened = [stack.enter_context(connect()) for _ in range(connections)]
        yield stack.enter_context(
            Load(*(lambda each=each: exchange(each, host, path, "POST").fate for each in opened))
        )
