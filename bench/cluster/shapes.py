"""Sites of other shapes. Each is built to a size, and then timed as it grows by one more."""

import contextlib
import functools
import http.client
import os
import signal

from bench.cluster import manifests
from bench.cluster.machine import rest
from bench.cluster.probe import Probe, Series, served_with, until
from bench.site import hostname
from bench.timing import resident_megabytes
from tests.support import client, documents, ingress
from tests.support.documents import document
from tests.support.pki import Certificate
from tests.support.tls import resumes

_CHANGES = 15
_BACKEND = documents.backend_ref("backend")


@functools.cache
def _certificate(number):
    return Certificate(hostname(number))


def _is_served(number):
    return served_with(_certificate(number), hostname(number))


def _is_served_in_capitals(number):
    return served_with(_certificate(number), hostname(number).title())


def _is_resumed(number):
    with contextlib.suppress(OSError, http.client.HTTPException):
        return resumes(lambda: client.connect("127.0.0.1", manifests.HTTPS_PORT), hostname(number))
    return False


_HANDSHAKES = {
    "first handshakes with no controller": _is_served,  # So it comes first.
    "resumed handshakes": _is_resumed,
    "handshakes with a capitalised name": _is_served_in_capitals,
}


class Shape:
    """`member` gives a member's manifests. The last is the one whose creation is timed."""

    title: str
    gateway = manifests.gateway()
    has_peer = False
    has_certificates = False

    def __init__(self):
        self._probe = Probe()

    def foundation(self, members):
        return []

    def serves(self, number):
        return _is_served(number)


class Paths(Shape):
    title, has_peer = "paths on one host", True

    def member(self, number):
        return [manifests.route(f"team-0/path-{number}", hostname(0), f"/{number}", _BACKEND)]

    def serves(self, number):
        return self._probe.status(hostname(0), f"/{number}") == 200


class Includes(Paths):
    title, has_peer = "HTTPProxy includes", False

    def foundation(self, members):
        includes = [{"name": f"child-{n}", "conditions": [{"prefix": f"/{n}"}]} for n in range(members)]
        return [self._proxy("root", virtualhost={"fqdn": hostname(0)}, includes=includes)]

    def member(self, number):
        return [self._proxy(f"child-{number}", routes=[{"services": [_BACKEND]}])]

    def _proxy(self, name, **spec):
        return document("projectcontour.io/v1", "HTTPProxy", f"team-0/{name}", spec=spec)


class Certificates(Shape):
    title, has_certificates = "Ingresses with a certificate each", True
    gateway = manifests.gateway(manifests.HTTP, manifests.GUEST_HTTPS)

    def member(self, number):
        name, host = f"host-{number}", hostname(number)
        rule = ingress.host(host, ingress.path("backend"))
        site = ingress.ingress(
            f"team-0/{name}", rule, tls=ingress.tls(name, host), ingressClassName="isoline"
        )
        return [_certificate(number).secret(f"team-0/{name}"), site]


class NginxCertificates(Certificates):
    """The class that isoline always takes gets ingress-nginx's controller, so no setting differs."""

    title = "ingress-nginx's Ingresses with a certificate each"

    def foundation(self, members):
        return [ingress.ingress_class("isoline", "k8s.io/ingress-nginx")]


class ListenerSets(Shape):
    title, has_certificates = "ListenerSets with a certificate each", True
    gateway = manifests.gateway(allowedListeners={"namespaces": {"from": "All"}})

    def member(self, number):
        name, host = f"host-{number}", hostname(number)
        listeners = documents.gateway_api(
            "ListenerSet",
            f"team-0/{name}",
            parentRef={"name": manifests.GATEWAY, "namespace": "default"},
            listeners=[documents.https(secret=name, port=manifests.HTTPS_PORT, hostname=host)],
        )
        route = manifests.route(f"team-0/{name}", host, "/", _BACKEND, {"kind": "ListenerSet", "name": name})
        return [_certificate(number).secret(f"team-0/{name}"), route, listeners]


class Gateways(Shape):
    """Only the first has an Envoy, so the new member is a route on that one."""

    title = "Gateways"

    def member(self, number):
        return [manifests.route(f"team-0/host-{number}", hostname(number), to=_BACKEND)]

    def existing(self, number):
        parent = {"name": f"gateway-{number}", "namespace": "default"}
        route = manifests.route(f"team-0/other-{number}", hostname(number), to=_BACKEND, parent=parent)
        return [manifests.gateway(name=parent["name"]), route] if number else self.member(0)

    def serves(self, number):
        return self._probe.status(hostname(number)) == 200


def measure(shape_class, run, sizes):
    shape, built = shape_class(), 0
    existing = getattr(shape, "existing", shape.member)
    with run.cluster(shape.has_peer, shape.gateway) as api:
        api.each(api.create, manifests.backend("team-0/backend"))
        for size in sizes:
            foundation = shape.foundation(size + _CHANGES)
            api.each(api.update if built else api.create, foundation)
            api.each(api.create, [each for number in range(built, size) for each in existing(number)])
            built = size
            _grow(run, api, shape, run.isoline, size)
        for peer in run.peers if shape.has_peer else ():
            peer.take_over(api, [existing(number)[-1] for number in range(built)])
            _grow(run, api, shape, peer, built)


def _grow(run, api, shape, controller, size):
    def add(number):
        api.create(members[number][-1])
        return until(lambda: shape.serves(number), f"member {number}")

    record = run.results.recorder(controller.name, size)
    members = {number: shape.member(number) for number in range(size, size + _CHANGES)}
    prepared = [each for member in members.values() for each in member[:-1]]
    api.each(api.create, prepared)
    with controller.start(api) as started:
        served = until(lambda: shape.serves(0), "the first member")
        record(f"{shape.title}: cold start (s)", served - started.since)
        api.last_write(members[size][-1])
        rest([*started.pids, api.pid], window=0.5, longest=120)
        series = Series(started, members, add, run.seconds)
        record(f"{shape.title}: one more (ms)", series.median, len(series.done))
        record(f"{shape.title}: controller CPU (ms)", series.cpu, len(series.done))
        if shape.has_certificates:
            record(f"{shape.title}: Envoy memory (MB)", resident_megabytes(started.envoy))
            os.kill(started.controller, signal.SIGTERM)
            os.waitid(os.P_PID, started.controller, os.WEXITED | os.WNOWAIT)
            hosts = range(1, size, max(size // 50, 1))
            for name, check in _HANDSHAKES.items():
                record(f"{shape.title}: {name} (%)", 100 * sum(map(check, hosts)) / len(hosts), len(hosts))
    api.each(api.delete, [*prepared, *(members[number][-1] for number in series.done)])
