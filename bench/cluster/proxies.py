"""A hundred more proxies. They only speak xDS: as many Envoys would measure the machine instead."""

import asyncio
import json
import threading
import time

import grpc
from envoy.config.route.v3.scoped_route_pb2 import ScopedRouteConfiguration
from envoy.service.discovery.v3.ads_pb2_grpc import AggregatedDiscoveryServiceStub
from envoy.service.discovery.v3.discovery_pb2 import DeltaDiscoveryRequest

from bench.cluster import manifests
from bench.cluster.controllers import XDS_PORT
from bench.cluster.machine import rest
from bench.cluster.probe import Series, until
from bench.site import hostname
from bench.timing import resident_megabytes
from isoline.render.bootstrap.bootstrap import GATEWAY_METADATA, TOKEN_FILE
from isoline.render.output import Kind
from isoline.trust.authority import SERVER_NAME

PROXIES = 100
_CHANGES = 20
_OPTIONS = [
    ("grpc.ssl_target_name_override", SERVER_NAME),
    ("grpc.use_local_subchannel_pool", 1),  # A connection for each proxy.
    ("grpc.max_receive_message_length", -1),
]


def measure(api, started, volume, size, record, seconds):
    fleet, stop = [_Proxy(f"proxy-{number}", volume) for number in range(PROXIES)], threading.Event()

    async def run_fleet():
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(proxy.run()) for proxy in fleet]
            while not stop.is_set():
                await asyncio.sleep(0.2)
            for task in tasks:
                task.cancel()

    def until_all(check):
        done = until(lambda: not thread.is_alive() or all(map(check, fleet)), "every proxy")
        if not thread.is_alive():
            raise RuntimeError("a simulated proxy failed")
        return done

    def add(number):
        api.create(manifests.host_route(number))
        return until_all(lambda proxy: hostname(number) in proxy.hosts)

    thread = threading.Thread(target=asyncio.run, args=[run_fleet()])
    start = time.perf_counter()
    thread.start()
    try:
        whole = until_all(lambda proxy: proxy.is_whole)
        record(f"{PROXIES} proxies: all configured (s)", whole - start)
        rest(started.pids, window=0.3)
        series = Series(started, range(size, size + _CHANGES), add, seconds)
        record(f"{PROXIES} proxies: new route on all (ms)", series.median, len(series.done))
        record(f"{PROXIES} proxies: controller CPU per new route (ms)", series.cpu, len(series.done))
        record(f"{PROXIES} proxies: controller memory (MB)", resident_megabytes(started.controller))
    finally:
        stop.set()
        thread.join()
    api.each(api.delete, map(manifests.host_route, series.done))


class _Proxy:
    """Acknowledges everything, and asks for the endpoints of clusters and the tables of scopes."""

    def __init__(self, name, volume):
        self._name, self._volume = name, volume
        self._tables, self._awaited, self._listens = set(), set(), False
        self.hosts = set()

    @property
    def is_whole(self):
        return self._listens and self._tables and not self._awaited

    async def run(self):
        trusted = json.loads((self._volume / "xds-authority.json").read_text())["resources"][0]
        bundle = trusted["validation_context"]["trusted_ca"]["inline_string"].encode()
        metadata = [
            (GATEWAY_METADATA, f"default/{manifests.GATEWAY}"),
            ("authorization", f"Bearer {(self._volume / TOKEN_FILE).read_text()}"),
        ]
        credentials = grpc.ssl_channel_credentials(bundle)
        async with grpc.aio.secure_channel(f"127.0.0.1:{XDS_PORT}", credentials, _OPTIONS) as channel:
            stream = AggregatedDiscoveryServiceStub(channel).DeltaAggregatedResources(metadata=metadata)
            for kind in Kind.CLUSTER, Kind.LISTENER, Kind.SCOPE:
                await stream.write(DeltaDiscoveryRequest(type_url=kind, node={"id": self._name}))
            async for response in stream:
                for request in self._answers(response):
                    await stream.write(request)

    def _answers(self, response):
        names = {each.name for each in response.resources}
        if response.type_url == Kind.CLUSTER and names:
            yield DeltaDiscoveryRequest(type_url=Kind.ENDPOINTS, resource_names_subscribe=names)
        elif response.type_url == Kind.SCOPE:
            scopes = (ScopedRouteConfiguration.FromString(each.resource.value) for each in response.resources)
            if new := {scope.route_configuration_name for scope in scopes} - self._tables:
                self._awaited |= new
                self._tables |= new
                yield DeltaDiscoveryRequest(type_url=Kind.TABLE, resource_names_subscribe=new)
            self.hosts.update(name.partition("/")[2] for name in names)
        elif response.type_url == Kind.TABLE:
            self._awaited -= names
        self._listens |= response.type_url == Kind.LISTENER
        yield DeltaDiscoveryRequest(type_url=response.type_url, response_nonce=response.nonce)
