"""One more proxy, then a hundred. They only speak xDS: as many Envoys would measure the machine instead."""

import contextlib
import json
import queue
import selectors
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from envoy.config.route.v3.scoped_route_pb2 import ScopedRouteConfiguration
from envoy.service.discovery.v3.discovery_pb2 import DeltaDiscoveryRequest, DeltaDiscoveryResponse

from bench.cluster import manifests
from bench.cluster.controllers import XDS_PORT
from bench.cluster.grpc_stream import GrpcStream
from bench.cluster.machine import rest
from bench.cluster.probe import Series
from bench.site import hostname
from bench.timing import resident_megabytes
from isoline.render.bootstrap.bootstrap import GATEWAY_METADATA, TOKEN_FILE
from isoline.render.output import Kind
from isoline.trust.authority import SERVER_NAME
from isoline.xds.delta.server import ADS_SERVICE
from isoline.xds.delta.session import CLUSTER_LINGER

PROXIES = 100
_CHANGES = 20
_DEADLINE = 300
_PAUSE = 0.1
"""Routes that come faster wait for the API server's cache, which would hide what the proxies cost."""


def measure(api, started, volume, size, record, seconds):
    time.sleep(CLUSTER_LINGER)  # No proxy may still hold the clusters of an earlier series' routes.
    for count, title, first in (1, "1 proxy", size), (PROXIES, f"{PROXIES} proxies", size + _CHANGES):
        with _fleet(count, volume) as fleet:

            def add(number, fleet=fleet):
                fleet.expect(hostname(number))
                api.create(manifests.host_route(number))
                return fleet.finished()

            record(f"{title}: all configured (s)", fleet.finished() - fleet.since)
            rest(started.pids, window=0.3)
            series = Series(replace(started, pause=_PAUSE), range(first, first + _CHANGES), add, seconds)
            record(f"{title}: new route on all (ms)", series.median, len(series.done))
            record(f"{title}: controller CPU per new route (ms)", series.cpu, len(series.done))
            record(f"{title}: controller memory (MB)", resident_megabytes(started.controller))
        api.each(api.delete, map(manifests.host_route, series.done))
        rest(started.pids, window=0.3)


@contextlib.contextmanager
def _fleet(count, volume):
    fleet, stop = _Fleet(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(fleet.run, [_Proxy(f"proxy-{number}", volume) for number in range(count)], stop)
        running.add_done_callback(lambda _: fleet.times.put(None))
        try:
            yield fleet
        finally:
            stop.set()
            running.result()


class _Fleet:
    """Runs the proxies, and notes when the last of them has its first configuration, or an expected host."""

    def __init__(self):
        self.since, self.times = time.perf_counter(), queue.SimpleQueue()

    def expect(self, host):
        for proxy in self._proxies:
            proxy.expect(host)
        self._waiting = set(self._proxies)

    def finished(self):
        if (at := self.times.get(timeout=_DEADLINE)) is None:
            raise RuntimeError("a simulated proxy failed")
        return at

    def run(self, proxies, stop):
        self._proxies, self._waiting = proxies, set(proxies)
        with selectors.DefaultSelector() as selector, contextlib.ExitStack() as sockets:
            for proxy in proxies:
                selector.register(sockets.enter_context(proxy.stream.socket), selectors.EVENT_READ, proxy)
            while not stop.is_set():
                for key, _ in selector.select(0.2):
                    key.data.take_responses()
                    if key.data in self._waiting and key.data.has_all:
                        self._waiting.remove(key.data)
                        if not self._waiting:
                            self.times.put(time.perf_counter())


class _Proxy:
    """Acknowledges everything, and asks for the endpoints of clusters and the tables of scopes."""

    def __init__(self, name, volume):
        trusted = json.loads((volume / "xds-authority.json").read_text())["resources"][0]
        metadata = [
            (GATEWAY_METADATA, f"default/{manifests.GATEWAY}"),
            ("authorization", f"Bearer {(volume / TOKEN_FILE).read_text()}"),
        ]
        bundle = trusted["validation_context"]["trusted_ca"]["inline_string"]
        method = f"/{ADS_SERVICE}/DeltaAggregatedResources"
        self.stream = GrpcStream(("127.0.0.1", XDS_PORT), SERVER_NAME, bundle, method, metadata)
        self._tables, self._awaited = set(), set()
        self._host, self._lacking = b"", {Kind.LISTENER, Kind.TABLE}
        """The kinds of response that have yet to name the host."""
        kinds = Kind.CLUSTER, Kind.LISTENER, Kind.SCOPE
        self.stream.write(_request(kind, node={"id": name}) for kind in kinds)

    @property
    def has_all(self):
        return not (self._lacking or self._awaited)

    def expect(self, host):
        self._host, self._lacking = host.encode(), {Kind.TABLE, Kind.SCOPE}

    def take_responses(self):
        self.stream.write(request for message in self.stream.read() for request in self._answers(message))

    def _answers(self, message):
        response = DeltaDiscoveryResponse.FromString(message)
        kind, names = response.type_url, {each.name for each in response.resources}
        if self._host in message:
            self._lacking.discard(kind)
        if kind == Kind.CLUSTER and names:
            yield _request(Kind.ENDPOINTS, resource_names_subscribe=names)
        elif kind == Kind.SCOPE:
            scopes = (ScopedRouteConfiguration.FromString(each.resource.value) for each in response.resources)
            if new := {scope.route_configuration_name for scope in scopes} - self._tables:
                self._awaited |= new
                self._tables |= new
                yield _request(Kind.TABLE, resource_names_subscribe=new)
        elif kind == Kind.TABLE:
            self._awaited -= names
        yield _request(kind, response_nonce=response.nonce)


def _request(kind, **fields):
    return DeltaDiscoveryRequest(type_url=kind, **fields).SerializeToString()
