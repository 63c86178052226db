"""The promise of `isoline.dev/Ready`: once it is seen, the first request to each Envoy gets the change."""

import asyncio
import http.client
import json
import time
from dataclasses import dataclass, field

from isoline.kube.client import Selection
from isoline.kube.resource import ApiResource
from isoline.kube.watch import Watch
from isoline.status.obstacles import obstacles_in
from tests.support import client
from tests.support.api_server import running
from tests.support.documents import GROUP, backend_ref, gateway, https, listener, route, rule
from tests.support.pki import Certificate

_FIRST_BACKEND_PORT = 8000
TLS_PORTS = range(8443, 8447)
RESOURCES = {kind: ApiResource(f"{GROUP}/v1", kind, f"{kind.lower()}s") for kind in ("Gateway", "HTTPRoute")}
_PATIENCE = 180


@dataclass
class Tally:
    misses: list = field(default_factory=list)
    requests: int = 0
    seconds: list = field(default_factory=list)
    """From sending each change to seeing it ready."""


def _route(name, mark, backend_port, **parent):
    header = {"set": [{"name": "x-change", "value": str(mark)}]}
    marked = rule(
        backendRefs=[backend_ref("backend", backend_port)],
        filters=[{"type": "ResponseHeaderModifier", "responseHeaderModifier": header}],
    )
    return route(name, marked, hostnames=[f"{name}.test"], parentRefs=[{"name": "gateway", **parent}])


def backend_ports(count):
    """Of the Service `backend`: enough for each of so many changes to have a cluster that no Envoy knows."""
    return range(_FIRST_BACKEND_PORT, _FIRST_BACKEND_PORT + count + 1)


def first_objects(**gateway_spec):
    secrets = [Certificate("web.test").secret(f"tls-{port}") for port in TLS_PORTS]
    return [*secrets, gateway(**gateway_spec), _route("web", "first", _FIRST_BACKEND_PORT)]


def _changes(count, gateway_spec):
    """Each is a manifest, then the port, the host and the mark of a request that shows it.

    Of every ten, three edit a route, three move it to a new cluster, three add a route with a new host
    and a new cluster, and one opens a TLS port with another certificate.
    """
    mark, backend_port = "first", _FIRST_BACKEND_PORT
    for n, unused_port in enumerate(backend_ports(count)[1:]):
        if n % 10 == 9:
            port = TLS_PORTS[n // 10 % len(TLS_PORTS)]
            yield (
                gateway(listener(), https(secret=f"tls-{port}", port=port), **gateway_spec),
                port,
                "web.test",
                mark,
            )
        elif n % 10 % 3 == 2:
            yield _route(f"r{n}", n, unused_port, sectionName="http"), 80, f"r{n}.test", n
        else:
            mark, backend_port = n, unused_port if n % 10 % 3 else backend_port
            yield _route("web", mark, backend_port), 80, "web.test", mark


def _ask(address, port, host, tls):
    try:
        answer = client.request(address, port, host, tls=tls)
    except (OSError, http.client.HTTPException) as error:
        return repr(error)
    return answer.status, answer.headers.get("x-change")


async def ask_after_each_change(api, namespace, apply, envoys, count, **gateway_spec):
    """`apply` stores a manifest and returns its generation. An Envoy maps a port to where it listens."""
    stored, changed, tally = {}, asyncio.Event(), Tally()

    def observe(ref, raw):
        stored[ref.kind, ref.name] = raw and json.loads(raw)
        changed.set()

    async def until_ready(key, generation):
        while obstacles_in(stored.get(key)) or stored[key]["metadata"]["generation"] != generation:
            changed.clear()
            await changed.wait()

    async with running(
        *(Watch(api, each, observe, Selection(namespace)).run() for each in RESOURCES.values())
    ):
        for manifest, port, host, mark in _changes(count, gateway_spec):
            key, started = (manifest["kind"], manifest["metadata"]["name"]), time.monotonic()
            try:
                await asyncio.wait_for(until_ready(key, await apply(manifest)), _PATIENCE)
            except TimeoutError:
                raise AssertionError(f"{key} never became ready: {obstacles_in(stored.get(key))}") from None
            tally.seconds.append(time.monotonic() - started)
            answers = await asyncio.gather(
                *(asyncio.to_thread(_ask, *envoy(port), host, port != 80) for envoy in envoys)
            )
            tally.requests += len(answers)
            tally.misses += [(key, mark, answer) for answer in answers if answer != (200, str(mark))]
    return tally
