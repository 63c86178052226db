"""Client certificates, ListenerSets and default Gateways."""

import ssl

import pytest

from tests.support.documents import gateway, https, listener, route, rule
from tests.support.features import client_validation, listener_set, section
from tests.support.live import accepts, eventually
from tests.support.pki import Certificate

AUTHORITY, STRANGER = Certificate("authority"), Certificate("stranger")
CLIENTS = {"trusted": AUTHORITY.issue("client"), "untrusted": STRANGER.issue("client"), "none": None}
SECRETS = (AUTHORITY.issue("*.example.com").secret(), AUTHORITY.config_map(), STRANGER.config_map("stranger"))
OPEN_TO_SETS = {"namespaces": {"from": "All"}}


def admitted(live, host="a.example.com", **way):
    def is_served(certificate):
        try:
            return live.get(host, tls=True, certificate=certificate, **way).fate == "app"
        except (ssl.SSLError, ConnectionError):
            return False

    return {name for name, certificate in CLIENTS.items() if is_served(certificate)}


def validate(live, frontend, *listeners, hostnames=()):
    site = gateway(*listeners or [https()], tls={"frontend": frontend})
    live.become(site, SECRETS, live.backends("app"), route("app", rule("app"), hostnames=list(hostnames)))


@pytest.mark.parametrize("hostname", ["a.example.com", "*.example.com"])
def test_only_trusted_clients_get_in_by_any_way(live, hostname):
    listeners = https(), https("wild", hostname="*.example.com")
    validate(live, {"default": client_validation("ca")}, *listeners, hostnames=[hostname])
    eventually(lambda: admitted(live, sni=None) == set())  # Envoy swaps a listener after acknowledging it.
    for host in "a.example.com", "A.Example.com:443":
        assert admitted(live, host) == admitted(live, host, sni="b.example.com") == {"trusted"}
        assert admitted(live, host, sni=None) == set()


def test_a_client_without_a_server_name_is_checked_too(live):
    validate(live, {"default": client_validation("ca")})
    eventually(lambda: admitted(live, sni=None) == {"trusted"})


def test_the_insecure_fallback_lets_everybody_in(live):
    validate(live, {"default": client_validation("ca", mode="AllowInsecureFallback")})
    eventually(lambda: admitted(live) == set(CLIENTS))


def test_a_ports_own_setting_replaces_the_default(live):
    ports = [{"port": 8443, "tls": client_validation("stranger")}, {"port": 9443, "tls": {}}]
    listeners = [https(f"port-{port}", port=port) for port in (443, 8443, 9443)]
    validate(live, {"default": client_validation("ca"), "perPort": ports}, *listeners)
    expected = {443: {"trusted"}, 8443: {"untrusted"}, 9443: set(CLIENTS)}
    eventually(lambda: {port: admitted(live, port=port) for port in expected} == expected)


def test_a_new_authority_takes_effect_and_a_lost_one_closes_the_port(live):
    validate(live, {"default": client_validation("ca")}, https(), listener())
    live.put(STRANGER.config_map("ca"))
    eventually(lambda: admitted(live) == {"untrusted"})
    live.delete("ConfigMap/ca")
    eventually(lambda: not accepts(live.address, 443 + live.offset))
    assert live.get().fate == "app"


def test_a_listener_set_adds_listeners_for_the_routes_that_name_it(live):
    own = STRANGER.issue("shop.example.com")
    live.become(
        gateway(
            https(), allowedListeners=OPEN_TO_SETS, tls={"frontend": {"default": client_validation("ca")}}
        ),
        listener_set("shop/set", https(hostname="shop.example.com"), listener(port=8080)),
        [SECRETS, own.secret("shop/tls"), live.backends("main", "shop/app")],
        route("main", rule("main")),
        route("shop/app", rule("app"), parentRefs=[{"kind": "ListenerSet", "name": "set"}]),
    )
    assert live.get(port=8080).fate == "app"
    eventually(lambda: admitted(live, "shop.example.com") == {"trusted"})
    assert live.get(tls=True, certificate=CLIENTS["trusted"]).fate == "main"
    with live.connect(443, tls=True, sni="shop.example.com", certificate=CLIENTS["trusted"]) as connection:
        assert connection.getpeercert(binary_form=True) == own.der


def test_the_next_listener_set_takes_over_a_hostname(live):
    years = {"old": 2020, "new": 2021}
    live.become(
        gateway(allowedListeners=OPEN_TO_SETS),
        [listener_set(name, listener(hostname="example.com"), created=year) for name, year in years.items()],
        [route(name, rule(name), parentRefs=section("http", name, kind="ListenerSet")) for name in years],
        live.backends(*years),
    )
    assert live.get().fate == "old"
    live.delete("ListenerSet/old")
    assert live.get().fate == "new"


@pytest.mark.parametrize(
    ("scope", "asked", "fate"), [("All", "All", "app"), ("None", "All", 404), ("All", None, 404)]
)
def test_a_default_gateway_serves_the_routes_that_ask(live, scope, asked, fate):
    orphan = route("app", rule("app"), parentRefs=[], useDefaultGateways=asked)
    live.become(gateway(defaultScope=scope), live.backends("app"), orphan)
    assert live.get().fate == fate
