"""Whatever a namespace that the listeners refuse may write, no request to another team's host changes."""

import os
import random

import pytest

from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from isoline.model.matching.hostnames import covers
from tests.support import documents as d
from tests.support import proxy_samples as samples
from tests.support.fates import NO_CONNECTION
from tests.support.generate import HOSTNAMES, PATHS, SERVICES
from tests.support.generate_proxy import ON_THE_GATEWAY, ProxyGenerator
from tests.support.ingress import annotated
from tests.support.live import Live
from tests.support.pki import Certificate
from tests.support.policies import addresses, policy, uses
from tests.support.world import World

SEEDS = int(os.environ.get("ISOLINE_TEST_SEEDS", "120"))
OUTSIDER = "outsider"
CERTIFICATE = Certificate("*.example.com")
NAMES = sorted({each.replace("*", "x") for each in HOSTNAMES})
VOLATILE = {"date", "x-request-id", "x-request-start", "x-envoy-upstream-service-time", "content-length"}
INSIDERS = {
    "matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [OUTSIDER]}]
}
FOREIGN_PROTECTIONS = [
    {f"nginx.ingress.kubernetes.io/{each}": "deny all;"} for each in ("auth-url", "server-snippet")
]


class Scene(ProxyGenerator):
    def site(self):
        """The objects of the teams that are let in, and the names that are theirs."""
        allowed = {"allowedRoutes": {"namespaces": {"from": "Selector", "selector": INSIDERS}}}
        listeners = [
            make(f"{make.__name__}-{position}", **allowed, **({"hostname": name} if name else {}))
            for make in (d.listener, d.https)
            for position, name in enumerate(self.hostnames() + [None] * (self.random.random() < 0.7))
        ] or [d.listener(**allowed)]
        routes = [
            d.route(self.name(f"route{n}"), *self.some(self.plain_rule, least=1), hostnames=self.hostnames())
            for n in range(4)
        ]
        theirs = [each["hostname"] for each in listeners if "hostname" in each]
        if any("hostname" not in each for each in listeners):
            theirs += [name for each in routes for name in each["spec"]["hostnames"]]
        objects = [self.basics(), d.gateway(*listeners), routes, self.some(lambda: self.root(steady=True), 1)]
        objects += self.some(self.ingress, 1)
        return objects, [name for name in NAMES if any(covers(each, name) for each in theirs)]

    def outsider(self):
        makers = [self.ingress, self.root] * 3 + [self.tcp_proxy, self.child, self.protected, self.anything]
        made = (self.spoil(self.pick(makers)()) for _ in range(8))
        backends = [d.backend(f"{OUTSIDER}/{name}", self.ports[OUTSIDER]) for name in SERVICES]
        closed = policy(ipAllowPolicy=addresses(self.pick(["192.0.2.0/24", "nonsense"])))
        basics = [CERTIFICATE.secret(), samples.references(), backends, closed]
        return [
            each | {"metadata": each["metadata"] | {"namespace": OUTSIDER}}
            for each in d.flatten([basics, *made])
            if each["kind"] not in ("GatewayClass", "IngressClass", "Namespace", "Gateway")
        ]

    def protected(self):
        kind = self.pick(["HTTPRoute", "GRPCRoute", "Ingress"])
        if kind == "Ingress":
            return annotated(self.ingress(), self.pick(FOREIGN_PROTECTIONS))
        guarded = d.rule(self.pick(SERVICES), filters=[uses(self.pick(["policy", "absent"]))])
        return d.route("guarded", guarded, kind=kind, hostnames=self.hostnames())


def requests(names):
    return [(name, path, tls) for name in names for path in PATHS for tls in (False, True)]


def explained(world, host, path, tls):
    request = parse_request(f"{'https' if tls else 'http'}://{host}{path}", "GET", [])
    outcomes = explain(world.model, request).outcomes
    return [(each.status, each.location, each.upstream, each.sent, each.steps) for each in outcomes]


def answered(live, host, path, tls):
    try:
        answer = live.get(host, path, tls=tls)
    except OSError:
        return NO_CONNECTION
    seen = answer.seen if isinstance(answer.fate, str) else {"headers": {}}
    steady = [
        {k: v for k, v in each.items() if k not in VOLATILE} for each in (answer.headers, seen["headers"])
    ]
    return answer.fate, seen.get("path"), steady


def assert_unmoved(world, ports, seed, ask):
    scene = Scene(random.Random(seed), ports)
    site, names = scene.site()
    world.become(site)
    before = {each: ask(world, *each) for each in requests(names)}
    scene.hostility = scene.pick([0, 0, 0.03])
    world.become(site, scene.outsider())
    assert {each: ask(world, *each) for each in before} == before
    return len(before)


def test_by_the_model():
    world, ports = World(contour=ON_THE_GATEWAY), dict.fromkeys([*SERVICES, OUTSIDER], 8080)
    assert sum(assert_unmoved(world, ports, seed, explained) for seed in range(SEEDS)) > SEEDS * 20


@pytest.fixture(scope="module")
def live():
    with Live(contour=ON_THE_GATEWAY) as instance:
        yield instance


def test_by_envoy(live):
    ports = {name: live.echo_port(name) for name in (*SERVICES, OUTSIDER)}
    assert sum(assert_unmoved(live, ports, seed, answered) for seed in range(SEEDS // 8)) > SEEDS * 2
