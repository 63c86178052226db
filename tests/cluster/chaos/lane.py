"""One host under steady traffic, which takes one update after another."""

import itertools
from typing import NamedTuple

from tests.support import documents as d
from tests.support import features as f
from tests.support.judge import Expectation
from tests.support.pki import Certificate

GATEWAY = {"name": "isoline", "namespace": "isoline-system"}
"""The default Gateway, since HTTPProxy and Ingress attach to no other."""
AUTHORITY = Certificate("authority")
EVERYONE = {"allowedRoutes": {"namespaces": {"from": "All"}}}
FIRST_PORT, PORT_COUNT = 8000, 64


class Backend(NamedTuple):
    """A new Service, so Envoy has no cluster for it yet. Its answer is the port that it leads to."""

    name: str
    port: int

    @property
    def answer(self):
        return str(self.port)


class Lane:
    """Between updates, the HTTPRoute `route_name` sends `/shop` to `backend`."""

    def __init__(self, site, name, tls, grpc):
        self.site, self.name, self.grpc = site, name, grpc
        self.domain = f"{name}.chaos.test"
        self.answers = Expectation(f"app.{self.domain}", tls)
        self.certificates = Expectation(self.answers.host, tls)
        self.newcomer = Expectation(f"new-{self.domain}", False, "404")
        self.route_name, self.backend, self.certificate = name, None, None
        self._serial, self._ports = itertools.count(), itertools.cycle(range(PORT_COUNT))

    @property
    def kinds(self):
        stream = "grpc" if self.grpc else "websocket"
        return "http1", "http2", stream, f"{stream}-held"

    def unique(self, word):
        return f"{self.name}-{word}-{next(self._serial)}"

    def next_port(self):
        return FIRST_PORT + next(self._ports)

    async def new_backend(self, plain=False):
        backend = Backend(self.unique("backend"), self.next_port())
        await self.site.apply(self.service(backend, plain=plain), self.endpoints(backend))
        return backend

    async def retire(self, backend):
        await self.site.delete(f"Service/{backend.name}", f"EndpointSlice/{backend.name}")

    async def change(self, answers, *documents, delete=()):
        """Write these, and return once every healthy proxy gives one of `answers`."""
        async with self.site.clients.changing(self.answers, *answers):
            await self.site.apply(*documents)
            await self.site.delete(*delete)

    async def settle_on(self, backend, *documents, delete=()):
        """Go back to the plain route, with a new backend."""
        await self.change(
            [backend.answer], self.route(d.rule(backend.name, "/shop")), *documents, delete=delete
        )
        old, self.backend = self.backend, backend
        if old:
            await self.retire(old)

    def route(self, *rules, name=None, host=None):
        hostnames = [host or self.answers.host]
        return d.route(name or self.route_name, *rules, hostnames=hostnames, parentRefs=[GATEWAY])

    def service(self, backend, ports=None, plain=False):
        protocol = {"appProtocol": "kubernetes.io/h2c"} if self.grpc and not plain else {}
        ports = [{"name": name, "port": port, **protocol} for name, port in (ports or {"web": 80}).items()]
        return d.service(backend.name, *ports, clusterIP="None")

    def endpoints(self, backend, ports=None):
        endpoints = ({"addresses": [address]} for address in self.site.backend_addresses)
        ports = [{"name": name, "port": port} for name, port in (ports or {"web": backend.port}).items()]
        return d.endpoint_slice(backend.name, backend.port, *endpoints) | {"ports": ports}

    def secret(self, name):
        """A new certificate's name, and its Secret beside the Gateway."""
        common_name = self.unique("certificate")
        secret = AUTHORITY.issue(common_name, f"*.{self.domain}").secret(f"{GATEWAY['namespace']}/{name}")
        return common_name, secret

    async def listen(self, *more):
        """Each lane owns its listeners, so lanes can edit the Gateway at the same time."""
        own = d.https(self.name, self.name, hostname=f"*.{self.domain}", **EVERYONE)
        gateway = d.gateway(own, *more, name="{namespace}/{name}".format_map(GATEWAY))
        await self.site.apply(gateway, manager=self.name)


def marked(rule, mark):
    """The rule, with a header that its backend adds to the answer."""
    return rule | {"filters": [f.filter_("RequestHeaderModifier", set=f.pairs(x_mark=mark))]}
