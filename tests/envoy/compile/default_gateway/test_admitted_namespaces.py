"""Namespaces that a listener admits share a host by precedence, and affect each other in no other way."""

import ssl

import pytest

from tests.support import httpproxy as h
from tests.support.documents import gateway, https, listener, route, rule
from tests.support.fates import fate
from tests.support.ingress import extension_service, host, ingress, path, tls
from tests.support.pki import Certificate
from tests.support.tls import handshake

HOST, WILDCARD, FREE = "shop.example.com", "*.example.com", "blog.example.com"
OURS, THEIRS, CLIENTS = Certificate(HOST), Certificate(WILDCARD), Certificate("clients", is_authority=True)
OLD, NEW = 2020, 2021
EVERYONE = {"allowedRoutes": {"namespaces": {"from": "All"}}}
NOBODY = h.networks("192.0.2.1")
VALIDATES = {"secretName": "tls", "clientValidation": {"caSecret": "ca"}}


def shop_route(created):
    return route("shop", rule("shop", "/cart"), hostnames=[HOST], created=created)


def shop_ingress(created):
    return ingress("shop", host(HOST, path("shop", "/cart")), tls=tls("tls", HOST), created=created)


def shop_wildcard_entry(created):
    return ingress("shop", host(HOST, path("shop", "/cart")), tls=tls("tls", WILDCARD), created=created)


SHOPS = {
    "a route": (shop_route, https(**EVERYONE)),
    "a route of a named listener": (shop_route, https(hostname=HOST, **EVERYONE)),
    "a route of a wildcard listener": (shop_route, https(hostname=WILDCARD, **EVERYONE)),
    "an Ingress": (shop_ingress, listener("https", 443, "projectcontour.io/https", **EVERYONE)),
    "an Ingress with a wildcard entry": (shop_wildcard_entry, https(**EVERYONE)),
}


def guest_root(fqdn, created=NEW, **fields):
    return h.root(h.to("guest", "/guest"), name="team/guest", fqdn=fqdn, created=created, **fields)


def guest_ingress(hostname):
    annotations = {"tls-minimum-protocol-version": "1.3", "ingress.kubernetes.io/force-ssl-redirect": "true"}
    rules = host(hostname, path("guest", "/guest"))
    return ingress("team/guest", rules, tls=tls("tls", hostname), annotations=annotations, created=NEW)


POLICIES = {
    "an address list": {"ipAllowPolicy": NOBODY},
    "a bad cidr": {"ipAllowPolicy": h.networks("?")},
    "an authorization server": {"authorization": {"extensionRef": {"name": "auth"}}},
}
CONNECTIONS = {
    "client validation": lambda fqdn: guest_root(fqdn, tls=VALIDATES),
    "a tcpproxy": lambda fqdn: guest_root(
        fqdn, tls={"passthrough": True}, tcpproxy={"services": [h.service("guest")]}
    ),
    "TLS versions": lambda fqdn: guest_root(fqdn, tls={"secretName": "tls", "minimumProtocolVersion": "1.3"}),
    "an Ingress": guest_ingress,
}


def serve(live, shop, guest, created=OLD):
    make, secure = SHOPS[shop]
    live.become(
        gateway(listener(**EVERYONE), secure),
        OURS.secret(),
        THEIRS.secret("team/tls"),
        h.opaque("team/ca", "ca.crt", CLIENTS.pem),
        live.backends("shop", "team/guest"),
        extension_service("team/auth", "absent"),
        make(created),
        guest,
    )


def answers(live, where="/cart", hostname=HOST):
    return [fate(live, hostname, where, tls=secure) for secure in (False, True)]


def assert_needs_a_certificate(live, hostname):
    with pytest.raises(OSError):
        live.get(hostname, "/guest", tls=True, sni=hostname)
    known = CLIENTS.issue("client")
    assert live.get(hostname, "/guest", tls=True, sni=hostname, certificate=known).fate == "guest"


@pytest.mark.parametrize("created", [2019, NEW])
@pytest.mark.parametrize("policies", POLICIES)
@pytest.mark.parametrize(("shop", "kind"), [("a route", "HTTPRoute"), ("an Ingress", "Ingress")])
def test_a_roots_policies_cover_no_other_namespace_but_for_its_ip_list_on_a_newer_ingress(
    live, shop, kind, policies, created
):
    own = ingress("team/own", host(HOST, path("guest", "/own")))
    serve(live, shop, [guest_root(HOST, created, **POLICIES[policies]), own])
    is_behind_list = (kind, created) == ("Ingress", 2019) and "ipAllowPolicy" in POLICIES[policies]
    is_closed = (kind, created) == ("Ingress", 2019) and not is_behind_list
    plain = fate(live, HOST, "/guest") if is_behind_list else "shop"
    assert answers(live) == [plain, 500 if is_closed else plain]
    assert {fate(live, HOST, "/guest"), fate(live, HOST, "/own")} <= {403, 500}
    told = "the IP list of" if is_behind_list else "is not covered by"
    assert any(told in each for each in live.findings(f"{kind}/shop"))
    is_root_told = any(f"{kind}/default/shop" in each for each in live.findings("HTTPProxy/team/guest"))
    assert is_root_told != is_behind_list


PROVIDER = {"name": "staff", "remoteJWKS": {"uri": "http://127.0.0.1:1/keys"}}


@pytest.mark.parametrize(
    ("fields", "closes"),
    [
        (POLICIES["an authorization server"], True),
        ({"authorization": {"extensionRef": {"name": "absent"}}}, True),
        ({"authorization": {"extensionRef": {"name": "auth"}, "authPolicy": {"disabled": True}}}, False),
        ({"jwtProviders": [PROVIDER | {"default": True}]}, True),
        ({"jwtProviders": [PROVIDER]}, False),
    ],
)
def test_an_older_roots_check_closes_a_newer_namespaces_ingress_over_tls(live, fields, closes):
    challenge = "/.well-known/acme-challenge/token"
    solver = ingress("solver", host(HOST, path("shop", challenge, "Exact")), created=NEW)
    serve(live, "an Ingress", [guest_root(HOST, 2019, tls={"secretName": "tls"}, **fields), solver])
    assert answers(live) == ["shop", 500 if closes else "shop"]
    assert fate(live, HOST, challenge) == "shop"
    told = [each for each in live.findings("Ingress/shop") if each.startswith("error")]
    assert ["is closed, because HTTPProxy/team/guest" in each for each in told] == [True] * closes
    assert not any(each.startswith("error") for each in live.findings("Ingress/solver"))


def test_a_broken_regex_spares_another_namespaces_narrower_paths(live):
    def matching(backend, value):
        return rule(backend, matches=[{"path": {"type": "RegularExpression", "value": value}}])

    guarded = matching("guest", "/(?!cart).*") | {"filters": [{"type": "Unknown"}]}
    rules = guarded, rule("guest", "/cart/admin"), rule("guest", "/own")
    guest = route("team/guest", *rules, hostnames=[HOST], created=NEW)
    guest["spec"]["parentRefs"][0]["namespace"] = "default"
    serve(live, "a route", [guest, route("all", rule("shop"), hostnames=[HOST])])
    paths = "/cart", "/cart/admin", "/own", "/other"
    assert [fate(live, HOST, each) for each in paths] == ["shop", 500, 500, 500]


@pytest.mark.parametrize("hostname", [HOST, WILDCARD])
@pytest.mark.parametrize("guest", CONNECTIONS)
@pytest.mark.parametrize("shop", SHOPS)
def test_a_newcomer_does_not_change_the_hosts_connections(live, shop, guest, hostname):
    serve(live, shop, CONNECTIONS[guest](hostname))
    assert answers(live) == ["shop", "shop"]
    assert handshake(live, HOST, ssl.TLSVersion.TLSv1_2).certificate == OURS.der
    if hostname == HOST:
        kind = "Ingress" if guest == "an Ingress" else "HTTPProxy"
        assert any("loses this host's TLS" in each for each in live.findings(f"{kind}/team/guest"))


@pytest.mark.parametrize("shop", SHOPS)
def test_a_newcomer_is_not_served_without_the_client_validation_that_it_wants(live, shop):
    serve(live, shop, guest_root(HOST, tls=VALIDATES))
    assert answers(live, "/guest") == [301, 500]


@pytest.mark.parametrize("shop", ["a route", "a route of a wildcard listener"])
def test_a_wildcard_keeps_its_client_validation_where_no_route_names_the_host(live, shop):
    serve(live, shop, guest_root(WILDCARD, tls=VALIDATES))
    assert fate(live, HOST, "/guest", tls=True) == 404
    assert_needs_a_certificate(live, FREE)
    assert any("loses this host's TLS" in each for each in live.findings("HTTPProxy/team/guest"))


@pytest.mark.parametrize("shop", SHOPS)
def test_a_newcomer_does_not_lift_an_older_roots_client_validation(live, shop):
    serve(live, shop, guest_root(HOST, OLD, tls=VALIDATES), created=NEW)
    assert_needs_a_certificate(live, HOST)


@pytest.mark.parametrize("shop", ["a route", "an Ingress with a wildcard entry"])
def test_a_newcomer_does_not_lift_a_wildcards_client_validation_from_its_namespaces_route(live, shop):
    parents = [{"name": "gateway", "namespace": "default"}]
    own = route("team/own", rule("guest", "/guest"), hostnames=[HOST], parentRefs=parents, created=OLD)
    serve(live, shop, [guest_root(WILDCARD, OLD, tls=VALIDATES), own], created=NEW)
    assert_needs_a_certificate(live, HOST)


@pytest.mark.parametrize("shop", SHOPS)
def test_a_newcomer_is_not_served_below_the_version_of_tls_that_it_wants(live, shop):
    serve(live, shop, CONNECTIONS["TLS versions"](HOST))
    assert answers(live, "/guest") == [301, 500]
    assert any("allows an older version" in each for each in live.findings("HTTPProxy/team/guest"))


def test_the_stricter_version_of_tls_wins_within_a_namespace(live):
    serve(live, "an Ingress", [guest_root(FREE, tls={"secretName": "tls"}), guest_ingress(FREE)])
    assert fate(live, FREE, "/guest", tls=True) == "guest"
    assert handshake(live, FREE, ssl.TLSVersion.TLSv1_2) is None


@pytest.mark.parametrize(("namespace", "over_tls"), [("default", "guest"), ("team", "shop")])
def test_a_roots_certificate_serves_only_its_own_namespaces_ingresses(live, namespace, over_tls):
    login = ingress(f"{namespace}/login", host(FREE, path("shop", "/guest/login")), created=2022)
    serve(
        live, "an Ingress", [guest_root(FREE, tls={"secretName": "tls"}), login, live.backends("team/shop")]
    )
    assert answers(live, "/guest/login", FREE) == ["shop", over_tls]
    told = any("without a tls entry" in each for each in live.findings(f"Ingress/{namespace}/login"))
    assert told == (namespace == "default")


@pytest.mark.parametrize("policies", POLICIES)
def test_another_namespaces_solver_works_on_a_roots_host(live, policies):
    token = "/.well-known/acme-challenge/token"
    solver = ingress("solver", host(FREE, path("shop", token, "Exact")), created=2022)
    serve(live, "an Ingress", [guest_root(FREE, tls={"secretName": "tls"}, **POLICIES[policies]), solver])
    assert fate(live, FREE, token) == "shop"


def test_another_namespaces_root_does_not_spend_a_childs_tokens(live):
    limited = h.proxy("child", h.to("shop", rateLimitPolicy={"local": {"requests": 2, "unit": "hour"}}))
    includes = [{"name": "child", "namespace": "default"}]
    roots = h.root(fqdn="own.example.com", includes=includes), guest_root(FREE, includes=includes)
    serve(live, "a route", [limited, roots])
    for hostname in FREE, "own.example.com":
        assert [live.get(hostname).fate for _ in range(3)] == ["shop", "shop", 429]
