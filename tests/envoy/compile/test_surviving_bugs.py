"""A server's compiler, with an exception put into each call of each stage in turn."""

import functools

import pytest

from isoline.api.contour.security import AuthorizationServer, ExtensionReference
from isoline.compile.settings import ContourSettings
from isoline.pipeline import Pipeline
from isoline.render.output import Kind
from isoline.render.routes.nacks import split
from isoline.xds.snapshot import Snapshot
from tests.support import ingress
from tests.support.documents import backend, gateway, https, listener, route, rule
from tests.support.features import client_validation, external_auth, tls_policy
from tests.support.httpproxy import Issuer, extension, include, networks, provider, proxy, root, secure, to
from tests.support.live import Live, eventually
from tests.support.pki import Certificate
from tests.support.policies import addresses, child, policy, ruled
from tests.support.world import World, ref_of

GATEWAY = ref_of("Gateway/gateway")
CERTIFICATE, ISSUER = Certificate("*.example.com"), Issuer()
NOBODY = "192.0.2.0/24"
GLOBAL_AUTHORIZATION = AuthorizationServer(extension_ref=ExtensionReference(namespace="default", name="auth"))


@pytest.fixture(autouse=True)
def surviving(monkeypatch):
    monkeypatch.setattr("tests.support.world.Pipeline", functools.partial(Pipeline, survive_bugs=True))
    monkeypatch.setattr("isoline.pipeline.log.disabled", True)
    # A closed host has no filters, so its listener could rightly choose other chains.
    monkeypatch.setattr("isoline.render.routes.idle_filters._WORTH_THE_TEST", 0)


def on(name):
    return {"hostnames": [f"{name}.example.com"]}


def routes(protected):
    """Hosts of every API under a wildcard, which would take the requests of any that went missing."""
    allow = {"ipAllowPolicy": networks(NOBODY)} if protected else {}
    tokens = {"jwtProviders": [provider(default=True)]} if protected else {}
    foreign = {"nginx.ingress.kubernetes.io/auth-url": "http://auth.test"} if protected else {}
    return [
        route("rest", rule("rest")),
        route("direct", rule("a", filters=[external_auth()] if protected else []), **on("direct")),
        policy(**{"ipAllowPolicy": addresses(NOBODY)} if protected else {}),
        route("by-policy", ruled("a"), **on("by-policy")),
        policy("open", delegationPolicy={}),
        route("parent", ruled(by="open", name="shop"), **on("parent")),
        child("child", ruled("a", "/child")),
        root(fqdn="proxy.example.com", includes=[include("leaf")]),
        proxy("leaf", to("a", **allow)),
        secure(to("a"), name="secure", fqdn="secure.example.com", **tokens),
        ingress.ingress("old", ingress.host("old.example.com", ingress.path("a")), annotations=foreign),
    ]


def site(protected_routes=False, protected_gateway=False):
    tls = {"tls": {"frontend": {"default": client_validation("ca")}}} if protected_gateway else {}
    listeners = listener(), https(hostname="*.example.com"), listener("db", 5432, "TCP")
    return [
        gateway(*listeners, **tls),
        [CERTIFICATE.secret(), CERTIFICATE.config_map(), ISSUER.secret()],
        [backend("a", 8001), backend("rest", 8002), extension("auth", 8003)],
        [tls_policy(target="a")] if protected_gateway else [],
        route("db", rule("a"), kind="TCPRoute"),
        routes(protected_routes),
    ]


class Server:
    """`bug` is the place of a stage and a key, for which that stage raises."""

    def __init__(self, **settings):
        self.world, self.snapshot = World(**settings), Snapshot()
        self.bug, self.calls = None, set()
        for place, stage in enumerate(self.world.pipeline.graph._stages):
            stage.function = functools.partial(self._call, place, stage.function)

    def _call(self, place, function, key, *arguments):
        self.calls.add((place, key))
        if (place, key) == self.bug:
            raise RuntimeError("a bug")
        return function(key, *arguments)

    def become(self, documents, bug=None):
        self.bug, self.calls = bug, set()
        self.changes = self.world.become(documents)
        if update := self.changes.updates.get(GATEWAY):
            self.snapshot.apply(update)
        return self.snapshot


def is_closed(part):
    return len(split(part.routes)) == 1 and b"not-compiled" in part.routes


def closed_hosts(served, right):
    """Fails unless every other host is served exactly as it should be."""
    closed = {key for key, part in served.parts.items() if is_closed(part)}
    for key in (served.parts.keys() | right.parts.keys()) - closed:
        assert served.parts.get(key) == right.parts.get(key), key
        for kind in (Kind.CLUSTER, Kind.ENDPOINTS):
            for name in right.parts[key].clusters:
                assert served.resources[kind].get(name) == right.resources[kind].get(name), name
    assert served.resources[Kind.FILTER] == right.resources[Kind.FILTER]
    for name, wanted in right.resources[Kind.LISTENER].items():
        # A closed host may lack its own chain.
        if not any(key[0] == name == "tcp-443" for key in closed):
            assert served.resources[Kind.LISTENER].get(name) == wanted, name
    return {hostname for _, hostname in closed}


@pytest.mark.parametrize(
    ("before", "after", "authorization"),
    [
        ([], site(True), None),
        ([], site(), GLOBAL_AUTHORIZATION),
        (site(), site(True), None),
        (site(), site(protected_gateway=True), None),
    ],
    ids=["first compile", "global authorization", "routes gain protections", "the Gateway does"],
)
def test_whichever_stage_raises_nothing_wrong_is_served_and_the_next_change_mends_it(
    before, after, authorization
):
    settings = {
        "contour": ContourSettings(default_gateway=GATEWAY, global_authorization=authorization),
    }
    healthy, server = Server(**settings), Server(**settings)
    healthy.become(before)
    right, confined = healthy.become(after), 0
    assert right.live
    for bug in sorted(healthy.calls, key=repr):
        server.become(before)
        assert not list(server.world.pipeline.graph.failures())
        served = server.become(after, bug)
        if served.live:
            confined += bool(closed_hosts(served, right))
    assert confined
    server.become(before)
    served = server.become(after)
    assert (served.live, served.parts, served.resources) == (True, right.parts, right.resources)


def test_a_bug_that_a_route_trips_closes_its_own_hosts_and_no_more():
    healthy, server = (Server(contour=ContourSettings(default_gateway=GATEWAY)) for _ in range(2))
    healthy.become(site())
    right, direct = healthy.become(site(True)), ref_of("HTTPRoute/direct")
    found = set()
    for bug in (each for each in healthy.calls if each[1] == direct):
        server.become(site())
        served = server.become(site(True), bug)
        assert served.live
        hosts = closed_hosts(served, right)
        assert server.changes.closed == ({direct} if hosts else set())
        found |= hosts
    assert found == {"direct.example.com"}


def trip(live, key):
    """Every stage raises for that key, until the returned list is emptied."""
    armed = [True]

    def call(function, each, *arguments):
        if armed and each == key:
            raise RuntimeError("a bug")
        return function(each, *arguments)

    for stage in live.pipeline.graph._stages:
        stage.function = functools.partial(call, stage.function)
    return armed


@pytest.mark.parametrize("is_new", [True, False], ids=["new", "edited"])
def test_envoy_answers_500_for_a_route_that_trips_a_bug(is_new):
    def fates():
        return [live.get(f"{name}.example.com").fate for name in ("admin", "other")]

    with Live() as live:
        live.become(gateway(), live.backends("a", "rest"), route("rest", rule("rest")))
        if not is_new:
            live.put(route("admin", rule("a"), **on("admin")))
        armed = trip(live, ref_of("HTTPRoute/admin"))
        live.put(policy(ipAllowPolicy=addresses(NOBODY)), route("admin", ruled("a"), **on("admin")))
        assert fates() == [500, "rest"]
        live.put(route("rest", rule("a")))
        assert fates() == [500, "a"]
        armed.clear()
        live.put(route("admin", ruled("a", "/"), rule("a", "/open"), **on("admin")))
        assert fates() == [403, "a"]


def test_envoy_keeps_its_configuration_while_its_gateway_trips_a_bug():
    with Live() as live:
        live.become(gateway(), live.backends("a", "b"), route("web", rule("a")))
        armed = trip(live, GATEWAY)
        edited = World()
        edited._apply = lambda resources: live.on_loop(live._publish, resources)  # It never settles.
        edited.put(gateway(listener(), listener("more", 81)), route("web", rule("b")))
        [session] = live.fleet.discovery.sessions_of(GATEWAY)
        assert (
            "keeps its last configuration" in live.on_loop(lambda: next(session.pending_changes())).activity
        )
        assert live.get().fate == "a"
        armed.clear()
        live.put(gateway(listener(), listener("more", 82)))
        eventually(lambda: live.get(port=82).fate == "b")
