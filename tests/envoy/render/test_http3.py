"""HTTP/3: what is offered, what holds over it, and which hosts stay on TCP."""

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from isoline.provision.manifests import manifests
from isoline.provision.pod import Installation
from tests.support import documents as d
from tests.support import httpproxy as h
from tests.support import policies as p
from tests.support.credentials import basic, bcrypted, htpasswd
from tests.support.features import core_ref
from tests.support.http3 import Http3
from tests.support.live import eventually
from tests.support.parameters import spec
from tests.support.pki import Certificate
from tests.support.world import World, ref_of

AUTHORITY = Certificate("authority")
SECRET = AUTHORITY.issue("*.example.com").secret()
OFFER = 'h3=":443"; ma=86400'
SHOP = "shop.example.com"
VALIDATING = {"frontend": {"default": {"validation": {"caCertificateRefs": [core_ref("ConfigMap", "ca")]}}}}


def edge(*listeners, http3=True, parameters=None, **fields):
    own = {"protocolPolicy": {"http3": http3}} | (parameters or {})
    named = {"parametersRef": {"group": "isoline.dev", "kind": "GatewayParameters", "name": "edge"}}
    return [
        d.document("isoline.dev/v1alpha1", "GatewayParameters", "edge", spec=own),
        d.gateway(d.listener(), *listeners or [d.https()], infrastructure=named, **fields),
        SECRET,
        AUTHORITY.config_map(),
    ]


def fate(live, server_name, host=None, **options):
    """None if there is no connection."""
    with Http3(live, server_name, **options) as connection:
        try:
            return connection.request(host).fate
        except ConnectionError:
            return None


def is_refused(live, server_name):
    """Envoy leaves a handshake unanswered if it has no chain for the name."""
    return fate(live, server_name, patience=1) is None


def test_it_is_offered_on_the_declared_port_and_serves_the_same_routes(live):
    site = live.backends("a", "b"), d.route("a", d.rule("a"), hostnames=[SHOP]), d.route("b", d.rule("b"))
    live.become(edge(http3=False), site)
    assert "alt-svc" not in live.get(SHOP, tls=True).headers
    assert is_refused(live, SHOP)
    live.become(edge(), site)
    eventually(lambda: live.get(SHOP, tls=True).headers.get("alt-svc") == OFFER)
    assert "alt-svc" not in live.get(SHOP).headers
    assert eventually(lambda: fate(live, SHOP)) == "a"
    assert fate(live, "other.example.com") == "b"
    with Http3(live, SHOP) as connection:
        answer = connection.request(headers={"x-isoline-scope": "tcp-443/*"})
    assert (answer.fate, answer.headers["alt-svc"]) == ("a", OFFER)
    assert answer.seen["headers"]["x-forwarded-proto"] == "https"
    assert not [name for name in answer.seen["headers"] if name.startswith("x-isoline")]


def test_policies_hold_and_a_limit_has_one_bucket_for_both_transports(live):
    specs = {
        "denied": {"ipDenyPolicy": p.addresses("127.0.0.0/8", source="Remote")},
        "password": {"basicAuthPolicy": {"secretName": "users"}},
        "upload": {"requestBodyPolicy": {"maxBytes": 10}},
        "limited": {"rateLimitPolicy": {"local": {"requests": 2, "unit": "hour"}}},
    }
    live.become(
        edge(),
        live.backends("a"),
        htpasswd(ann=bcrypted("pear")),
        p.attached(responseHeadersPolicy=p.setting(x_baseline="1")),
        [p.policy(name, **each) for name, each in specs.items()],
        d.route("shop", *(p.ruled("a", f"/{name}", name) for name in specs), hostnames=[SHOP]),
    )
    eventually(lambda: fate(live, SHOP))
    with Http3(live, SHOP) as connection:
        get, password = connection.request, {"authorization": basic("ann", "pear")["Authorization"]}
        assert get(path="/denied", headers={"x-forwarded-for": "192.0.2.1"}).fate == 403
        assert get(path="/password").fate == 401
        assert get(path="/x/../password").fate == 401
        assert get(path="/password", headers=password).headers["x-baseline"] == "1"
        assert get(path="/password", headers=password).fate == "a"
        assert [get(path="/upload", method="POST", body=b"x" * size).fate for size in (10, 11)] == ["a", 413]
        assert [live.get(SHOP, "/limited", tls=True).fate, get(path="/limited").fate] == ["a", "a"]
        assert get(path="/limited").fate == 429


def test_a_host_that_validates_clients_or_is_passed_through_stays_on_tcp(live):
    validation = {"clientValidation": {"caSecret": "ca"}}
    name = "staff.example.com"
    passthrough = d.listener("tls", 443, "TLS", hostname="db.example.com", tls={"mode": "Passthrough"})
    live.become(
        edge(d.https(), passthrough),
        live.backends("a", "b"),
        d.route("all", d.rule("a")),
        h.opaque("ca", "ca.crt", AUTHORITY.pem),
        h.secure(h.to("b"), fqdn=name, tls=validation),
    )
    answer = live.get(name, tls=True, certificate=AUTHORITY.issue("ann"))
    assert (answer.fate, answer.headers.get("alt-svc")) == ("b", None)
    assert eventually(lambda: fate(live, SHOP)) == "a"
    assert all(is_refused(live, each) for each in (name, name.upper(), "db.example.com"))
    assert fate(live, SHOP, host=name) == 421


@pytest.mark.parametrize("hostname", [SHOP, "*.example.com"])
def test_an_open_connection_loses_a_host_that_begins_to_validate_clients(live, hostname):
    site = live.backends("a"), d.route("a", d.rule("a"), hostnames=[SHOP])
    listeners = [d.https(hostname=hostname)]
    live.become(edge(*listeners), site)
    eventually(lambda: fate(live, SHOP) == "a")
    with Http3(live, SHOP) as connection:
        assert connection.request().fate == "a"
        live.become(edge(*listeners, tls=VALIDATING), site)
        assert connection.request().fate == 421


def test_a_new_host_or_certificate_leaves_open_connections_alone(live):
    shop, site = d.https(hostname=SHOP), [live.backends("a"), d.route("a", d.rule("a"))]
    live.become(edge(shop), site)
    eventually(lambda: fate(live, SHOP) == "a")
    with Http3(live, SHOP) as connection:
        assert connection.request().fate == "a"
        live.put(edge(shop, d.https("new", "new", hostname="new.example.com")))
        keys = {
            rsa.generate_private_key(65537, 2048): "a",
            ec.generate_private_key(ec.SECP384R1()): "a",
            ed25519.Ed25519PrivateKey.generate(): None,
        }
        for key, expected in keys.items():
            live.put(AUTHORITY.issue("new.example.com", key=key).secret("new"))
            eventually(lambda expected=expected: fate(live, "new.example.com", patience=1) == expected)
            assert live.get("new.example.com", tls=True).fate == connection.request().fate == "a"
        live.put(AUTHORITY.issue("new.example.com").secret("new"))
        eventually(lambda: fate(live, "new.example.com") == "a")


@pytest.mark.parametrize("hostname", [SHOP, "*.example.com"])
def test_it_is_offered_only_while_the_handshake_can_succeed(live, hostname):
    live.become(edge(d.https(hostname=hostname)), live.backends("a"), d.route("a", d.rule("a")))
    for key, offer in (ed25519.Ed25519PrivateKey.generate(), None), (None, OFFER):
        live.put(AUTHORITY.issue(hostname, key=key).secret())
        eventually(lambda offer=offer: live.get(SHOP, tls=True).headers.get("alt-svc") == offer)


def test_it_is_not_offered_for_a_host_that_is_limited_to_tls_1_2(live):
    old = h.secure(h.to("a"), fqdn="old.example.com", tls={"maximumProtocolVersion": "1.2"})
    live.become(edge(), live.backends("a"), d.route("a", d.rule("a")), old)
    eventually(lambda: live.get(SHOP, tls=True).headers.get("alt-svc") == OFFER)
    answer = live.get("old.example.com", tls=True)
    assert (answer.fate, answer.headers.get("alt-svc")) == ("a", None)


def service_ports(world):
    proxy = world.model.proxies.get(ref_of("Gateway/gateway"))
    service = manifests(proxy, spec("{}"), Installation("xds", 1, "envoy", "isoline"), "")["Service"]
    return {each["name"]: each["targetPort"] for each in service["spec"]["ports"]}


def test_the_service_gets_the_udp_port_unless_a_listener_has_it():
    world = World(edge(d.https(), d.https("second", port=8443), d.listener("udp", 8443, "UDP")))
    ports = service_ports(world)
    assert ports.keys() == {"tcp-80", "tcp-443", "udp-443", "tcp-8443", "udp-8443"}
    assert ports["udp-443"] == ports["tcp-443"]
    assert [key.number for key, port in world.model.ports.items() if port.http3] == [443]


@pytest.mark.parametrize(
    "policy", [{"proxyProtocol": True}, {"trustedHops": 1}, {"trustedNetworks": ["10.0.0.0/8"]}], ids=str
)
def test_it_stays_off_behind_another_proxy(policy):
    world = World(edge(parameters={"clientAddressPolicy": policy}))
    assert service_ports(world).keys() == {"tcp-80", "tcp-443"}
    assert any("HTTP/3 stays off" in each for each in world.findings("Gateway/gateway"))
