"""A host that cannot be served keeps its name: its requests fail, and reach nobody else."""

import pytest

from tests.support.documents import gateway, gateway_api, https, listener, route, rule
from tests.support.fates import NO_CONNECTION, fate
from tests.support.ingress import host, ingress, path, simple_proxy, tls
from tests.support.pki import Certificate

HOST, WILDCARD = "shop.example.com", "*.example.com"
OWN, WILD = Certificate(HOST), Certificate(WILDCARD)
MISMATCHED = OWN.secret("own")
MISMATCHED["stringData"]["tls.key"] = WILD.key_pem


def on(section, name, backend, **fields):
    return route(name, rule(backend), parentRefs=[{"name": "gateway", "sectionName": section}], **fields)


def serve(live, *objects):
    live.become(WILD.secret("wild"), live.backends("shop", "other"), objects)


def test_a_listener_keeps_its_hostname_through_a_bad_rotation(live):
    edge = gateway(https("own", "own", hostname=HOST), https("wild", "wild", hostname=WILDCARD))
    serve(live, edge, OWN.secret("own"), on("own", "shop", "shop"), on("wild", "other", "other"))
    assert fate(live, HOST, tls=True) == "shop"
    live.put(MISMATCHED)
    assert fate(live, HOST, tls=True) == NO_CONNECTION
    assert fate(live, HOST, tls=True, sni="a.example.com") == 421
    assert fate(live, "a.example.com", tls=True) == "other"
    live.put(OWN.secret("own"))
    assert fate(live, HOST, tls=True) == "shop"


NOT_ACCEPTED = pytest.mark.parametrize(
    "own",
    [
        [listener("own", hostname=HOST, allowedRoutes={"namespaces": {"from": "Nobody"}})],
        [listener("own", hostname=HOST), listener("twin", hostname=HOST)],
    ],
    ids=["invalid", "conflicted"],
)


@NOT_ACCEPTED
def test_a_listener_that_is_not_accepted_keeps_its_hostname(live, own):
    serve(live, gateway(*own, listener("wild")), on("own", "shop", "shop"), on("wild", "other", "other"))
    assert [fate(live, HOST), fate(live, "a.example.com")] == [404, "other"]


@NOT_ACCEPTED
def test_it_keeps_it_from_a_younger_listener_set_too(live, own):
    def listener_set(name, created, backend, *listeners):
        return [
            gateway_api(
                "ListenerSet", name, created, parentRef={"name": "gateway"}, listeners=list(listeners)
            ),
            route(name, rule(backend), parentRefs=[{"kind": "ListenerSet", "name": name}]),
        ]

    edge = gateway(listener(), allowedListeners={"namespaces": {"from": "Same"}})
    rivals = listener("same", hostname=HOST), listener("free", hostname="a.example.com")
    serve(live, edge, listener_set("old", 2020, "shop", *own), listener_set("new", 2021, "other", *rivals))
    assert [fate(live, HOST), fate(live, "a.example.com")] == [404, "other"]
    assert live.verdicts("ListenerSet/new", listener="same")["Conflicted"] == "True/HostnameConflict"
    live.delete("ListenerSet/old")
    assert fate(live, HOST) == "other"


GUESTS = {
    "Ingress": ingress("shop", host(HOST, path("shop")), tls=tls("own", HOST)),
    "HTTPProxy": simple_proxy("shop", HOST, {"/": "shop"}, "own"),
}
PASSTHROUGH = listener("wild", 443, "TLS", hostname=WILDCARD, tls={"mode": "Passthrough"})
BROADER = {
    "a route": [gateway(https("wild", "wild")), on("wild", "other", "other")],
    "an Ingress": [
        gateway(listener("wild", 443, "projectcontour.io/https")),
        ingress("other", host(WILDCARD, path("other")), tls=tls("wild", WILDCARD)),
    ],
    "a TLSRoute": [gateway(PASSTHROUGH), on("wild", "other", "other", kind="TLSRoute", hostnames=[WILDCARD])],
}


@pytest.mark.parametrize("broader", BROADER)
@pytest.mark.parametrize("kind", GUESTS)
def test_the_other_apis_keep_their_names_too(live, kind, broader):
    serve(live, BROADER[broader], OWN.secret("own"), GUESTS[kind])
    assert fate(live, HOST, tls=True) == "shop"
    live.put(MISMATCHED)
    assert fate(live, HOST, tls=True) in (NO_CONNECTION, 404, 500)
    assert fate(live, "a.example.com", tls=True) == "other"


def test_a_host_with_its_own_certificate_keeps_the_routes_of_a_listener_without_one(live):
    admin = route("admin", rule("other", "/admin"), hostnames=[HOST])
    serve(live, gateway(https(secret="absent")), OWN.secret("own"), GUESTS["Ingress"], admin)
    assert [fate(live, HOST, each, tls=True) for each in ("/", "/admin")] == ["shop", "other"]


@pytest.mark.parametrize("absent", ["certificate", "authority"])
def test_a_listener_that_cannot_serve_still_demands_client_certificates(live, absent):
    validation = {"caCertificateRefs": [{"group": "", "kind": "ConfigMap", "name": "ca"}]}
    edge = gateway(
        https(secret="absent" if absent == "certificate" else "wild"),
        https("other", "wild", hostname="a.example.com"),
        tls={"frontend": {"default": {"validation": validation}}},
    )
    authority = [] if absent == "authority" else WILD.config_map()
    serve(live, edge, authority, OWN.secret("own"), GUESTS["Ingress"])
    with pytest.raises(OSError):
        live.get(HOST, tls=True)
