"""The main scenario: a host, a Service and an EndpointSlice for each route."""

import contextlib
import functools
import itertools
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from bench.cluster import manifests, proxies, throughput, wide
from bench.cluster.floor import Floor
from bench.cluster.machine import ALSO_BLUE, BACKEND, GREEN, STATUS_OF, cpu_seconds, rest
from bench.cluster.manifests import host_route, name_of
from bench.cluster.probe import Probe, Series
from bench.envoy_share import EnvoyShare
from bench.site import hostname
from bench.timing import resident_megabytes
from isoline.model.reports import READY

CHANGES, CHANGES_UNDER_CHURN = 40, 200
CHURN_PER_SECOND = 100
_CHURNERS = 4
_STARTS = 3


def measure(run, size):
    spare = size + CHANGES + CHANGES_UNDER_CHURN
    routes = [host_route(number) for number in range(size)]
    with run.cluster(with_peer=True) as api:
        api.each(api.create, manifests.teams(spare)[1:])
        api.each(api.create, [each for number in range(spare) for each in manifests.backend(name_of(number))])
        api.each(api.create, routes)
        if run.isoline:
            _first_start(run, api, size)
            _measure_isoline(run, api, size)
        for peer in run.peers:
            seconds = peer.take_over(api, routes)
            if run.isoline:
                run.results.recorder("floor", size)("all statuses written (s)", seconds)
            _measure_peer(run, api, peer, size)


def _first_start(run, api, size):
    """No route has a status yet. Every later start finds its own, as a peer does."""
    record = run.results.recorder("isoline", size)
    with run.isoline.start(api) as started:
        Probe().until(200, hostname(0))
        written = api.last_write(host_route(0))
        while not _all_ready(api):
            if time.perf_counter() - started.since > 600:
                raise TimeoutError("some routes never became ready")
            written = api.last_write(host_route(0))
        record("all statuses written (s)", written - started.since)
        record("controller memory after writing them (MB)", resident_megabytes(started.controller))


def _all_ready(api):
    def is_ready(route):
        conditions = route.get("status", {}).get("parents", [{}])[0].get("conditions", ())
        return any((each["type"], each["status"]) == (READY, "True") for each in conditions)

    return all(map(is_ready, api.all_like(host_route(0))))


def _measure_isoline(run, api, size):
    record, probe = run.results.recorder("isoline", size), Probe()
    with _serving(run, api, run.isoline, size) as started:
        if run.wants("hosts", size):
            _idle(started, record)
            added = _new_routes_beside_floor(run, api, started, probe, size)
            _memory(started, record)
            if size == max(run.plan["hosts"]):
                _under_churn(api, started, probe, size, record, run.seconds)
            _other_changes(api, started, probe, added, record, run.seconds)
        if run.wants("wide", size):
            wide.measure(api, started, record, run.seconds)
        if run.wants("proxies", size):
            proxies.measure(api, started, run.isoline.volume, size, record, run.seconds)


def _measure_peer(run, api, peer, size):
    record, probe, added = run.results.recorder(peer.name, size), Probe(), []
    with _serving(run, api, peer, size) as started:
        if run.wants("hosts", size):
            added = _new_routes(api, started, probe, size, record, 2 * run.seconds)
            _memory(started, record)
            if run.isoline and size == max(run.plan["hosts"]):
                _under_churn(api, started, probe, size, record, run.seconds)
    api.each(api.delete, map(host_route, added))


@contextlib.contextmanager
def _serving(run, api, controller, size):
    """Times the starts and the requests, while the site has exactly that size. The last start stays."""
    record, times = run.results.recorder(controller.name, size), []
    for _ in range(_STARTS - 1 if run.wants("hosts", size) else 0):
        rest([api.pid], window=0.3)
        with controller.start(api) as started:
            times.append(_until_all_serve(size) - started.since)
    rest([api.pid], window=0.3)
    with controller.start(api) as started:
        times.append(_until_all_serve(size) - started.since)
        if run.wants("hosts", size):
            record("cold start to all routes serving (s)", statistics.median(times), len(times))
        rest([*started.pids, api.pid], window=0.3)
        if run.wants("throughput", size):
            throughput.measure(run, api, started, record)
            rest([*started.pids, api.pid], window=0.3)
        yield started


def _until_all_serve(size):
    probe = Probe()
    served = probe.until(200, hostname(size - 1))
    for number in range(0, size, max(size // 250, 1)):
        if probe.status(hostname(number)) != 200:
            served = probe.until(200, hostname(number))
    return served


def _idle(started, record):
    before = cpu_seconds(started.controller)
    time.sleep(2)
    record("controller CPU when idle (ms/s)", (cpu_seconds(started.controller) - before) * 1000 / 2)


def _memory(started, record):
    record("controller memory (MB)", resident_megabytes(started.controller))
    if started.envoy:
        record("Envoy memory (MB)", resident_megabytes(started.envoy))


def _add(api, probe, number):
    api.create(host_route(number))
    return probe.until(200, hostname(number))


def _new_routes_beside_floor(run, api, started, probe, size):
    with EnvoyShare(size, False, BACKEND) as envoy_share:
        envoy_share.until_loaded()
        floor, record = Floor(api, envoy_share, started.pids), run.results.recorder("isoline", size)
        added = _new_routes(api, started, probe, size, record, 4 * run.seconds, floor.sample)
        floor.finish(run.results.recorder("floor", size))
    return added


def _new_routes(api, started, probe, size, record, seconds, beside=None):
    """Returns their numbers. They are still there."""
    writes = api.status_writes()
    rest([api.pid])
    add = functools.partial(_add, api, probe)
    added = Series(started, range(size, size + CHANGES), add, seconds, beside=beside)
    api.last_write(host_route(0))
    record("new route (ms)", added.median, len(added.done))
    record("controller CPU per new route (ms)", added.cpu, len(added.done))
    record("status writes per new route", (api.status_writes() - writes) / len(added.done))
    return added.done


def _other_changes(api, started, probe, added, record, seconds):
    def edit(number):
        api.update(host_route(number, "/moved"))
        return probe.until(404, hostname(number))

    def move_endpoint(number):
        api.update(manifests.endpoints(name_of(number), GREEN))
        return probe.until(STATUS_OF[GREEN], hostname(number), "/moved")

    def delete(number):
        api.delete(host_route(number))
        return probe.until(404, hostname(number), "/moved")

    rest([api.pid])
    numbers = added
    for name, change in ("edit", edit), ("endpoint change", move_endpoint), ("delete", delete):
        series = Series(started, numbers, change, seconds)
        record(f"{name} (ms)", series.median, len(numbers := series.done))
    api.each(api.delete, map(host_route, added[len(numbers) :]))
    api.each(api.update, [manifests.endpoints(name_of(number)) for number in added])


def _under_churn(api, started, probe, size, record, seconds):
    def take_back(number):
        api.delete(host_route(number))
        probe.until(404, hostname(number))
        time.sleep(0.02 + started.pause)

    numbers = range(size + CHANGES, size + CHANGES + CHANGES_UNDER_CHURN)
    with _churning(api, size, record):
        series = Series(started, numbers, functools.partial(_add, api, probe), 3 * seconds, take_back)
    record("new route under churn (ms)", series.median, len(series.done))
    record("new route under churn, 99th percentile (ms)", series.p99, len(series.done))
    rest(started.pids, window=0.3)


@contextlib.contextmanager
def _churning(api, size, record):
    """Host after host gets another endpoint. They answer as before."""
    turns, stop, start = itertools.count(), threading.Event(), time.monotonic()

    def churn():
        for turn in turns:
            if stop.wait(start + turn / CHURN_PER_SECOND - time.monotonic()):
                return
            lap, number = divmod(turn, size)
            api.update(manifests.endpoints(name_of(number), ALSO_BLUE[(first + lap) % len(ALSO_BLUE)]))

    first = int(start)  # So that a second controller's churn does not repeat the first one's.
    with ThreadPoolExecutor(_CHURNERS) as pool:
        churners = [pool.submit(churn) for _ in range(_CHURNERS)]
        try:
            yield
        finally:
            stop.set()
    for each in churners:
        each.result()
    record("churn achieved (changes/s)", (next(turns) - _CHURNERS) / (time.monotonic() - start))
