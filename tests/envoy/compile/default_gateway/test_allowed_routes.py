"""A namespace that a listener refuses gets at none of its hosts by an Ingress or an HTTPProxy."""

import pytest

from tests.support.documents import document, gateway, gateway_api, https, listener, route, rule
from tests.support.fates import fate
from tests.support.ingress import extension_service, host, ingress, path, simple_proxy, tls
from tests.support.pki import Certificate
from tests.support.policies import addresses

HOST, FREE = "shop.example.com", "blog.example.com"
OURS, THEIRS = Certificate(HOST), Certificate("*.example.com")
EVERYONE = {"allowedRoutes": {"namespaces": {"from": "All"}}}


def serve(live, listeners, *more, hostnames=(HOST,)):
    basics = OURS.secret(), THEIRS.secret("team/tls"), live.backends("shop", "team/guest")
    live.become(
        gateway(*listeners), basics, route("shop", rule("shop", "/cart"), hostnames=list(hostnames)), more
    )


def answers(live, hostname=HOST):
    return [
        fate(live, hostname, each, tls=secure) for secure in (False, True) for each in ("/cart/pay", "/x")
    ]


def tcp_proxy(fqdn):
    root = simple_proxy("team/guest", fqdn, {"/": "guest"})
    root["spec"]["virtualhost"]["tls"] = {"passthrough": True}
    root["spec"]["tcpproxy"] = {"services": [{"name": "guest", "port": 80}]}
    return root


def guest_ingress(hostname):
    paths = path("guest", "/cart/pay"), path("guest")
    return ingress("team/guest", host(hostname, *paths), tls=tls("tls", hostname))


GUESTS = {
    "an Ingress": guest_ingress,
    "an authorization server": lambda fqdn: [
        extension_service("team/auth", "absent"),
        simple_proxy(
            "team/guest", fqdn, {"/": "guest"}, "tls", authorization={"extensionRef": {"name": "auth"}}
        ),
    ],
    "a bad cidr": lambda fqdn: simple_proxy("team/guest", fqdn, {"/": "guest"}, ipAllowPolicy=addresses("?")),
    "a tcpproxy": tcp_proxy,
}
LISTENERS = {
    "named": [listener(hostname=HOST), https(hostname=HOST)],
    "unnamed": [listener(), https()],
    "named on one port": [listener(**EVERYONE), https(hostname=HOST)],
}


@pytest.mark.parametrize("hostname", [HOST, "*.example.com"])
@pytest.mark.parametrize("guest", GUESTS)
@pytest.mark.parametrize("listeners", LISTENERS)
def test_it_has_no_effect_on_the_host_and_is_told(live, listeners, guest, hostname):
    serve(live, LISTENERS[listeners], GUESTS[guest](hostname))
    assert answers(live) == ["shop", 404, "shop", 404]
    with live.connect(443, tls=True, sni=HOST) as connection:
        assert connection.getpeercert(binary_form=True) == OURS.der
    kind = "Ingress" if guest == "an Ingress" else "HTTPProxy"
    assert any("allowedRoutes" in each for each in live.findings(f"{kind}/team/guest"))


@pytest.mark.parametrize("hostname", [FREE, "*.example.com"])
@pytest.mark.parametrize("listeners", LISTENERS)
def test_it_serves_the_hosts_that_gateway_api_leaves_alone(live, listeners, hostname):
    serve(live, LISTENERS[listeners], guest_ingress(hostname))
    assert answers(live, FREE) == ["guest"] * 4


def test_a_default_backend_takes_no_misses_of_the_host(live):
    serve(live, LISTENERS["unnamed"], ingress("team/guest", default="guest"))
    assert [fate(live, HOST, "/x"), fate(live, FREE, "/x")] == [404, "guest"]


def test_the_host_still_falls_through_to_routes_with_no_hostname(live):
    rest = route("rest", rule("shop", "/x"))
    serve(
        live, LISTENERS["unnamed"], rest, simple_proxy("team/guest", "*.example.com", {"/": "guest"}, "tls")
    )
    assert answers(live) == ["shop"] * 4


def test_a_rule_with_no_host_takes_nothing_from_a_route_with_no_hostname(live):
    serve(
        live,
        [listener()],
        ingress("team/guest", {"http": {"paths": [path("guest", "/cart/pay")]}}),
        hostnames=[],
    )
    assert fate(live, HOST, "/cart/pay") == "shop"
    assert "allowedRoutes" in live.findings("Ingress/team/guest")[0]


def test_a_wildcard_of_a_route_has_the_names_under_it(live):
    serve(live, LISTENERS["unnamed"], guest_ingress(HOST), hostnames=["*.example.com"])
    assert answers(live) == ["shop", 404, "shop", 404]


def test_a_label_that_the_listener_selects_lets_the_namespace_in(live):
    selected = {"namespaces": {"from": "Selector", "selector": {"matchLabels": {"edge": "yes"}}}}
    namespaces = [document("v1", "Namespace", "default", labels={"edge": "yes"})]
    serve(live, [listener(hostname=HOST, allowedRoutes=selected)], namespaces, guest_ingress(HOST))
    assert fate(live, HOST, "/cart/pay") == "shop"
    live.put(document("v1", "Namespace", "team", labels={"edge": "yes"}))
    assert fate(live, HOST, "/cart/pay") == "guest"


def test_a_narrower_listener_may_let_in_whom_a_broader_refuses(live):
    listeners = listener(hostname="*.example.com"), listener("blog", hostname=FREE, **EVERYONE)
    serve(live, listeners, guest_ingress(FREE))
    assert fate(live, FREE) == "guest"


def test_a_listener_set_keeps_its_hostname_too(live):
    own = gateway_api(
        "ListenerSet", "own", parentRef={"name": "gateway"}, listeners=[listener(hostname=FREE)]
    )
    edge = gateway(listener(**EVERYONE), allowedListeners={"namespaces": {"from": "Same"}})
    live.become(edge, own, live.backends("team/guest"), guest_ingress(FREE))
    assert fate(live, FREE) == 404


def test_a_refused_root_does_not_hold_the_name_against_a_younger_one(live):
    older = simple_proxy("team/guest", HOST, {"/": "guest"})
    older["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z"
    serve(live, [listener(hostname=HOST)], older, simple_proxy("own", HOST, {"/x": "shop"}))
    assert fate(live, HOST, "/x") == "shop"


def test_a_port_with_no_http_gets_no_route_table_for_a_host_that_is_kept_from_a_wildcard(live):
    passthrough = listener("tls", 443, "TLS", hostname=HOST, tls={"mode": "Passthrough"})
    serve(live, [listener(), passthrough], ingress("team/guest", default="guest"))
    assert {key.port.number for key, _ in live.model.hosts.items()} == {80}
