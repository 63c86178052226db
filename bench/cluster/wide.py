"""Changes to one object that bear on many routes."""

import contextlib
import itertools
import threading
import time

from bench.cluster import manifests
from bench.cluster.machine import rest
from bench.cluster.probe import Probe, Series, served_with, until
from bench.site import hostname
from tests.support import documents
from tests.support.pki import Certificate

_REPEATS = 6
_HEALTH_PORT = 8000


def measure(api, started, record, seconds):
    probe = Probe()

    def settle(_):
        api.last_write(manifests.host_route(0), silence=0.3)
        rest(started.pids)

    def alternate(name, host, switch_on, switch_off, status_when_off):
        def change(on):
            switch_on() if on else switch_off()
            return probe.until(200 if on else status_when_off, host)

        states = itertools.islice(itertools.cycle([False, True]), _REPEATS)
        series = Series(started, states, change, seconds, settle)
        record(f"{name} (ms)", series.median, len(series.done))
        record(f"{name}, controller CPU (ms)", series.cpu, len(series.done))
        if not series.done[-1]:
            settle(change(True))

    wildcard = manifests.route("team-0/wildcard", "*.example.com", to=documents.backend_ref("host-0"))
    api.create(wildcard)
    settle(probe.until(200, "any.example.com"))
    alternate(
        "wildcard route over all hosts",
        "any.example.com",
        lambda: api.create(wildcard),
        lambda: api.delete(wildcard),
        404,
    )
    api.delete(wildcard)
    _shared_certificate(api, started, record, seconds)
    _on_a_hundred_routes(api, probe, settle, alternate)


def _on_a_hundred_routes(api, probe, settle, alternate):
    to = documents.backend_ref("host-0", namespace="team-0")
    routes = [manifests.route(f"guests/r{n}", f"guest-{n}.example.com", to=to) for n in range(100)]
    source = {"group": documents.GROUP, "kind": "HTTPRoute", "namespace": "guests"}
    grant = documents.gateway_api(
        "ReferenceGrant", "team-0/guests", to=[{"group": "", "kind": "Service"}], **{"from": [source]}
    )
    admitted, barred = manifests.namespace("guests"), manifests.namespace("guests", {"bench": "barred"})
    api.create(admitted)
    api.each(api.create, [grant, *routes])
    host = "guest-99.example.com"
    settle(probe.until(200, host))
    alternate(
        "Namespace label over 100 routes", host, lambda: api.update(admitted), lambda: api.update(barred), 404
    )
    alternate(
        "ReferenceGrant over 100 routes", host, lambda: api.create(grant), lambda: api.delete(grant), 500
    )
    api.each(api.delete, [*routes, grant])


@contextlib.contextmanager
def _health_checked(record):
    """Shows whether a long compile starves the rest of the controller."""
    probe, stop, times = Probe(port=_HEALTH_PORT), threading.Event(), []

    def check():
        while not (times and stop.wait(0.02)):
            start = time.perf_counter()
            times.append(probe.until(200, "localhost", "/healthz") - start)

    thread = threading.Thread(target=check)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    record("slowest health check during a new listener (ms)", max(times) * 1000, len(times))


def _shared_certificate(api, started, record, seconds):
    def rotate(certificate):
        api.update(certificate.secret())
        return until(lambda: served_with(certificate, hostname(0)), "the new certificate")

    def listen(*listeners):
        api.update(manifests.gateway() | {"spec": {"listeners": listeners}})

    first, *later = (Certificate("*.example.com") for _ in range(_REPEATS + 1))
    api.create(first.secret())
    with _health_checked(record):
        start = time.perf_counter()
        listen(manifests.HTTP, manifests.HTTPS)
        served = until(lambda: served_with(first, hostname(0)), "the HTTPS listener")
    record("a new listener for all routes (ms)", (served - start) * 1000)
    rest(started.pids, window=0.3)
    series = Series(started, later, rotate, seconds)
    record("shared certificate (ms)", series.median, len(series.done))
    listen(manifests.HTTP)
    api.delete(first.secret())
    rest(started.pids, window=0.3)
