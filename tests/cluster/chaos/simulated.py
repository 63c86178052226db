"""Proxies that speak delta ADS as Envoy does, serve nothing, and remember all that they were sent."""

import asyncio
import json

import grpc
from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.route.v3.scoped_route_pb2 import ScopedRouteConfiguration
from envoy.service.discovery.v3.ads_pb2_grpc import AggregatedDiscoveryServiceStub
from envoy.service.discovery.v3.discovery_pb2 import DeltaDiscoveryRequest

from isoline.render.bootstrap.bootstrap import GATEWAY_METADATA, TOKEN_FILE
from isoline.render.output import Kind
from isoline.trust.authority import SERVER_NAME
from tests.cluster.chaos.lane import GATEWAY

_WILDCARDS = (Kind.CLUSTER, Kind.LISTENER, Kind.SCOPE)
_OPTIONS = [
    ("grpc.ssl_target_name_override", SERVER_NAME),
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # A connection for each proxy.
]


class SimulatedProxy:
    """`volume` holds the credentials of a real Envoy of the same Gateway."""

    def __init__(self, name, address, volume):
        self.name, self._address, self._volume = name, address, volume
        self.versions = {kind: {} for kind in Kind}
        self.received = []
        """The kind and name of every resource that was sent or removed."""
        self._leads = {Kind.ENDPOINTS: {}, Kind.TABLE: {}}
        """What each cluster and scope makes it ask for."""
        self._subscribed = {kind: set() for kind in self._leads}

    @property
    def is_whole(self):
        """Whether it has listeners, and all that its clusters and scopes name."""
        asked = all(set(leads.values()) <= self.versions[kind].keys() for kind, leads in self._leads.items())
        return asked and all(self.versions[kind] for kind in _WILDCARDS)

    async def run(self):
        while True:
            trusted = json.loads((self._volume / "xds-authority.json").read_text())["resources"][0]
            bundle = trusted["validation_context"]["trusted_ca"]["inline_string"].encode()
            credentials = grpc.ssl_channel_credentials(bundle)
            try:
                async with grpc.aio.secure_channel(self._address, credentials, _OPTIONS) as channel:
                    await self._converse(channel)
            except grpc.aio.AioRpcError:
                await asyncio.sleep(1)

    async def _converse(self, channel):
        token = (self._volume / TOKEN_FILE).read_text()
        metadata = [
            (GATEWAY_METADATA, "{namespace}/{name}".format_map(GATEWAY)),
            ("authorization", f"Bearer {token}"),
        ]
        outbox = asyncio.Queue()

        def send(kind, **fields):
            outbox.put_nowait(DeltaDiscoveryRequest(type_url=kind, node={"id": self.name}, **fields))

        async def requests():
            while request := await outbox.get():
                yield request

        for kind in (*_WILDCARDS, *self._leads):
            names = self._subscribed.get(kind, ())
            send(kind, resource_names_subscribe=names, initial_resource_versions=self.versions[kind])
        try:
            stream = AggregatedDiscoveryServiceStub(channel).DeltaAggregatedResources(
                requests(), metadata=metadata
            )
            async for response in stream:
                self._take(Kind(response.type_url), response, send)
                send(response.type_url, response_nonce=response.nonce)
        finally:
            outbox.put_nowait(None)

    def _take(self, kind, response, send):
        led = {Kind.CLUSTER: Kind.ENDPOINTS, Kind.SCOPE: Kind.TABLE}.get(kind)
        for name in response.removed_resources:
            self.received.append((kind.name, name))
            self.versions[kind].pop(name, None)
            self._leads.get(led, {}).pop(name, None)
        for each in response.resources:
            self.received.append((kind.name, each.name))
            self.versions[kind][each.name] = each.version
            if kind is Kind.SCOPE:
                scope = ScopedRouteConfiguration.FromString(each.resource.value)
                self._leads[led][each.name] = scope.route_configuration_name
            elif kind is Kind.CLUSTER and Cluster.FromString(each.resource.value).type == Cluster.EDS:
                self._leads[led][each.name] = each.name
        if led and (wanted := set(self._leads[led].values())) != (before := self._subscribed[led]):
            send(led, resource_names_subscribe=wanted - before, resource_names_unsubscribe=before - wanted)
            self._subscribed[led] = wanted
            self.versions[led] = {name: each for name, each in self.versions[led].items() if name in wanted}
