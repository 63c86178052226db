"""A Gateway that is no longer accepted: its Envoys keep their routing, and follow pods and certificates."""

import pytest

from tests.support import httpproxy as h
from tests.support.documents import endpoint_slice, gateway, https, listener, route, rule
from tests.support.features import listener_set, section
from tests.support.ingress import host, ingress, path
from tests.support.live import Live, eventually
from tests.support.pki import Certificate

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


def test_routing_waits_until_it_is_accepted_again(suspended):
    suspended.put(route("route", rule("other"), hostnames=["route.org"], parentRefs=PARENT))
    suspended.put(endpoint_slice("proxy", suspended.echo_port("rolled")))
    eventually(lambda: suspended.get("proxy.org").fate == "rolled", seconds=10)
    assert suspended.get("route.org").fate == "route"
    suspended.put(edge())
    assert [suspended.get(name).fate for name in HOSTS] == ["other", "set", "rolled", "ingress"]


def test_one_that_was_never_accepted_serves_everything_once_it_is():
    with Live() as live:
        live.become(edge(infrastructure=ABSENT), live.backends("a"), route("a", rule("a"), parentRefs=PARENT))
        assert not dict(live.model.ports.items())
        live.put(edge())
        assert live.get().fate == "a"
