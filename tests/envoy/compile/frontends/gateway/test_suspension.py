"""A Gateway that is no longer accepted: its Envoys follow all that its parameters do not decide."""

import pytest

from isoline.model.rules import closed_answer
from isoline.xds.delta.session import Session
from tests.support import httpproxy as h
from tests.support.credentials import secret
from tests.support.documents import backend, document, endpoint_slice, gateway, https, listener, route, rule
from tests.support.features import listener_set, section
from tests.support.ingress import host, ingress, path
from tests.support.live import Live, eventually
from tests.support.pki import Certificate
from tests.support.policies import addresses, attached, policy, ruled, target
from tests.support.world import World, ref_of

ABSENT = {"parametersRef": {"group": "isoline.dev", "kind": "GatewayParameters", "name": "absent"}}
PARENT = [{"name": "isoline"}]
HOSTS = ("route.org", "set.org", "proxy.org", "ingress.org")


def edge(**spec):
    sets = {"namespaces": {"from": "All"}}
    return gateway(listener(), https(), name="isoline", allowedListeners=sets, **spec)


@pytest.fixture
def suspended():
    with Live() as live:
        live.become(
            edge(),
            Certificate("route.org").secret(),
            live.backends(*(name.removesuffix(".org") for name in HOSTS), "other"),
            route("route", rule("route"), hostnames=["route.org"], parentRefs=PARENT),
            listener_set("set", listener(hostname="set.org"), parent="isoline"),
            route("set", rule("set"), parentRefs=section("http", "set", kind="ListenerSet")),
            h.root(h.to("proxy"), fqdn="proxy.org"),
            ingress("ingress", host("ingress.org", path("ingress"))),
        )
        live.put(edge(infrastructure=ABSENT))
        yield live


def test_every_apis_endpoints_follow_their_pods(suspended):
    for name in HOSTS:
        service = name.removesuffix(".org")
        assert suspended.get(name).fate == service
        suspended.put(endpoint_slice(service, suspended.echo_port("rolled")))
        eventually(lambda name=name: suspended.get(name).fate == "rolled", f"{name} to follow", seconds=10)


def test_a_renewed_certificate_is_served(suspended):
    def shown():
        with suspended.connect(443, tls=True, sni="route.org") as connection:
            return connection.getpeercert(binary_form=True)

    renewed = Certificate("route.org")
    suspended.put(renewed.secret())
    eventually(lambda: shown() == renewed.der, "the new certificate", seconds=10)


def test_routes_protections_and_keys_are_still_revoked(suspended):
    def becomes(name, fate, **request):
        eventually(lambda: suspended.get(name, **request).fate == fate, f"{name} to be {fate}", seconds=20)

    suspended.put(route("route", rule("other"), hostnames=["route.org"], parentRefs=PARENT))
    becomes("route.org", "other")
    suspended.delete("Ingress/ingress")
    becomes("ingress.org", 404)
    keys = attached("keys", target("isoline"), apiKeyPolicy={"secretName": "keys"})
    suspended.put(keys, secret("keys", ann="apple", bob="pear"))
    becomes("route.org", 401, tls=True)
    becomes("route.org", "other", headers={"x-api-key": "apple"})
    suspended.put(secret("keys", bob="pear"))
    becomes("route.org", 401, headers={"x-api-key": "apple"})


def test_an_envoy_that_reconnects_follows_with_the_listeners_that_it_has(monkeypatch):
    def sessions():
        return live.on_loop(live.fleet.discovery.sessions_of, ref_of("Gateway/isoline"))

    def hang_up_once(session, now):
        if session is first:
            raise ConnectionAbortedError
        return flush(session, now)

    with Live() as live:
        site = (
            live.backends("a", "b"),
            route("a", rule("a"), parentRefs=PARENT),
            Certificate("a.org").secret(),
        )
        live.become(edge(infrastructure=ABSENT), parameters(), site)
        live.delete("GatewayParameters/absent")
        (first,), flush = sessions(), Session.flush
        monkeypatch.setattr(Session, "flush", hang_up_once)
        denied = addresses("192.0.2.1/32", source="Remote")
        live.put(
            route("a", rule("b"), parentRefs=PARENT), attached("deny", target("isoline"), ipDenyPolicy=denied)
        )
        eventually(lambda: live.get("a.org", tls=True).fate == "b", "the new route", seconds=20)
        assert first not in sessions()
        eventually(lambda: live.get(headers={"x-forwarded-for": "192.0.2.1"}).fate == 403, seconds=20)


def parameters(**spec):
    spec = {"clientAddressPolicy": {"trustedHops": 1}} | spec
    return document("isoline.dev/v1alpha1", "GatewayParameters", "absent", spec=spec)


@pytest.mark.parametrize(
    ("mistake", "is_readable"),
    [
        ({"scalingPolicy": {"replicas": -1}}, True),
        ({"imagePolicy": {"image": "envoy"}}, True),
        ({"clientAddressPolicy": {"trustedHops": -1}}, False),
        (None, False),
    ],
    ids=str,
)
def test_the_client_stays_who_it_was(mistake, is_readable):
    def fate(address):
        return live.get(headers={"x-forwarded-for": address}).fate

    with Live() as live:
        site = live.backends("a"), route("a", rule("a"), parentRefs=PARENT), Certificate("a.org").secret()
        live.become(edge(infrastructure=ABSENT), parameters(), site)
        live.put(parameters(**mistake)) if mistake else live.delete("GatewayParameters/absent")
        assert not dict(live.model.proxies.items())
        assert {port.client_address.is_guess for _, port in live.model.all_ports.items()} == {not is_readable}
        live.put(attached("deny", target("isoline"), ipDenyPolicy=addresses("192.0.2.1/32", source="Remote")))
        eventually(lambda: fate("192.0.2.1") == 403, "the new list", seconds=20)
        assert fate("192.0.2.2") == "a"


def test_a_kept_listener_ends_a_deleted_stream():
    def fate():
        try:
            return live.get("a.org", tls=True).fate
        except OSError:
            return "closed"

    ending = https() | {"protocol": "TLS", "tls": https()["tls"] | {"mode": "Terminate"}}
    with Live() as live:
        live.become(
            gateway(ending, name="isoline", infrastructure=ABSENT),
            parameters(),
            Certificate("a.org").secret(),
            live.backends("a"),
            [
                route(name, rule("a"), kind="TLSRoute", hostnames=[f"{name}.org"], parentRefs=PARENT)
                for name in "ab"
            ],
        )
        live.delete("GatewayParameters/absent")
        assert fate() == "a"
        live.delete("TLSRoute/a")
        eventually(lambda: fate() == "closed", "the stream to end", seconds=20)
        assert live.get("b.org", tls=True).fate == "a"


def test_what_a_kept_listener_may_not_enforce_is_closed():
    validation = {"caCertificateRefs": [{"group": "", "kind": "ConfigMap", "name": "ca"}]}
    limit = {"global": {"descriptors": [{"entries": [{"remoteAddress": {}}]}]}}
    world = World(
        edge(infrastructure=ABSENT, tls={"frontend": {"default": {"validation": validation}}}),
        Certificate("ca").config_map(),
        Certificate("a.org").secret(),
        backend("a", 1),
        policy(rateLimitPolicy=limit),
        route("a", rule("a"), ruled("a", "/limited"), hostnames=["a.org"], parentRefs=PARENT),
    )
    closed = {
        (key.port.number, each.match.path): each.action == closed_answer()
        for key, host in world.model.hosts.items()
        for each in host.rules
    }
    assert closed == {(80, ""): False, (80, "/limited"): True, (443, ""): True, (443, "/limited"): True}


def test_one_that_was_never_accepted_serves_everything_once_it_is():
    with Live() as live:
        live.become(edge(infrastructure=ABSENT), live.backends("a"), route("a", rule("a"), parentRefs=PARENT))
        assert not dict(live.model.ports.items())
        live.put(edge())
        assert live.get().fate == "a"
