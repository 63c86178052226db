"""`explain` names the true reason when a request is kept from another team's routes."""

import pytest

from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from tests.support.documents import backend, gateway, https, listener, route, rule
from tests.support.generate_ingress import ON_THE_GATEWAY
from tests.support.ingress import host, ingress, path, simple_proxy, tls
from tests.support.pki import Certificate
from tests.support.policies import EVERYONE, addresses, policy, ruled
from tests.support.world import World

HOST, WILDCARD = "shop.example.com", "*.example.com"
WILD = Certificate(WILDCARD)


def cause(url, *objects):
    basics = WILD.secret(), WILD.secret("team/tls"), backend("shop", 8080), backend("team/guest", 8080)
    world = World(basics, objects, contour=ON_THE_GATEWAY)
    (outcome,) = explain(world.model, parse_request(url, "POST", [])).outcomes
    return outcome.cause


@pytest.mark.parametrize(
    ("scheme", "listeners", "error"),
    [
        ("https", [https("own", "absent", hostname=HOST), https()], "Secret/default/absent"),
        (
            "http",
            [listener("own", hostname=HOST), listener("twin", hostname=HOST), listener()],
            "listeners[0]",
        ),
        ("http", [listener("own"), listener("twin"), listener(hostname="example.org")], "listeners[0]"),
    ],
)
def test_a_listener_that_cannot_serve(scheme, listeners, error):
    found = cause(f"{scheme}://{HOST}/", gateway(*listeners), route("shop", rule("shop")))
    assert found.text.startswith("the listener for this name has an error")
    assert error in found.findings[0].message


@pytest.mark.parametrize(
    "guest",
    [
        ingress("shop", host(HOST, path("shop")), tls=tls("absent", HOST)),
        simple_proxy("shop", HOST, {"/": "shop"}, "absent"),
    ],
    ids=lambda each: each["kind"],
)
def test_a_host_without_its_certificate_under_a_tls_route(guest):
    edge = gateway(listener(), listener("wild", 443, "TLS", tls={"mode": "Passthrough"}))
    found = cause(
        f"https://{HOST}/", edge, route("wide", rule("shop"), kind="TLSRoute", hostnames=[WILDCARD]), guest
    )
    assert "cannot serve this name" in found.text
    assert "Secret/default/absent" in found.findings[0].message


def test_a_name_that_a_wildcard_may_not_serve():
    edge = gateway(listener(hostname=HOST), listener("guests", 443, "projectcontour.io/https", **EVERYONE))
    guest = ingress("team/guest", host(WILDCARD, path("guest")), tls=tls("tls", WILDCARD))
    assert "spec.listeners[0], whose allowedRoutes" in cause(f"https://{HOST}/", edge, guest).text


def test_a_call_that_would_get_around_its_protection():
    calls = route("calls", ruled("shop", matches=[{"method": {"service": "Shop"}}]), kind="GRPCRoute")
    office = policy(ipAllowPolicy=addresses("192.0.2.0/24"))
    found = cause(f"http://{HOST}/Shop/Get", gateway(), office, calls, route("pages", rule("shop")))
    assert found.fix == "Send it as gRPC, or give the HTTP rule the same protections."
