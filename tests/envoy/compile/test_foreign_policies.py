"""Protections on Gateways and routes that we cannot enforce close what they cover."""

import pytest

from tests.support import httpproxy, ingress
from tests.support.documents import GROUP, document, gateway, gateway_api, listener, route, rule
from tests.support.servers import stream_fate

HOST, OTHER = "example.com", "other.org"
PARENTS = [{"name": "isoline"}]
FILTERS = {"requests": [{"type": "ExternalAuth", "externalAuth": {"protocol": "HTTP"}}]}
JWT = {"jwt": {"providers": [{"name": "staff"}]}}
BROAD = route("broad", rule("a"), parentRefs=PARENTS)
ADMIN = route("admin", rule("b", "/admin", name="users"), rule("b", "/help"), parentRefs=PARENTS)
ADMIN["metadata"]["labels"] = {"tier": "staff"}


def edge(*more, **own):
    listeners = listener("own", hostname=HOST, **own), listener(), *more
    return gateway(*listeners, name="isoline", allowedListeners={"namespaces": {"from": "All"}})


def listener_set(**fields):
    listeners = [listener("added", hostname="added.org", **fields)]
    added = route("added", rule("c"), parentRefs=[{"kind": "ListenerSet", "name": "set"}])
    return gateway_api("ListenerSet", "set", parentRef={"name": "isoline"}, listeners=listeners), added


def target(kind, name, **fields):
    return {"group": GROUP, "kind": kind, "name": name, **fields}


def security(name="guard", kind="SecurityPolicy", version="gateway.envoyproxy.io/v1alpha1", **spec):
    return document(version, kind, name, spec=spec)


def early_headers(**changes):
    headers = {"earlyRequestHeaders": changes}
    return security(kind="ClientTrafficPolicy", targetRef=target("Gateway", "isoline"), headers=headers)


def fates(site):
    return [site.get(each).fate for each in (HOST, OTHER, "added.org")]


def test_a_listeners_invalid_filters_close_it_for_every_api(site):
    guests = (
        ingress.ingress("web", ingress.host(HOST, ingress.path("b", "/web"))),
        httpproxy.root(httpproxy.to("b", "/proxy")),
    )
    site.serve(edge(filters=FILTERS), listener_set(), guests, route("all", rule("a"), parentRefs=PARENTS))
    assert (fates(site), site.fates("/web", "/proxy")) == ([500, "a", "c"], [500, 500])
    assert site.verdicts("Gateway/isoline", listener="own")["Programmed"] == "False/Invalid"
    assert "externalAuth.backendRef: is required" in site.findings("Gateway/isoline")[0]
    for name in "HTTPRoute/all", "Ingress/web", "HTTPProxy/root":
        assert any(each.startswith("error") and "is closed" in each for each in site.findings(name))


def test_so_do_those_in_a_listener_set(site):
    site.serve(edge(), listener_set(filters=FILTERS), BROAD)
    assert fates(site) == ["a", "a", 500]


def test_a_listener_that_loses_a_conflict_closes_nothing(site):
    rival = [listener("rival", hostname=HOST, filters=FILTERS)]
    parent = {"name": "isoline", "namespace": "default"}
    site.serve(edge(), gateway_api("ListenerSet", "team/set", parentRef=parent, listeners=rival), BROAD)
    assert site.fates("/") == ["a"]


ON_ADMIN = target("HTTPRoute", "admin")
KGATEWAY = {"kind": "TrafficPolicy", "version": "gateway.kgateway.dev/v1alpha1"}


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (security(targetRef=ON_ADMIN, **JWT), [500, 500]),
        (security(targetRefs=[ON_ADMIN | {"sectionName": "users"}], novelty={}), [500, "b"]),
        (
            security(targetSelectors=[{"kind": "HTTPRoute", "matchLabels": {"tier": "staff"}}], **JWT),
            [500, 500],
        ),
        (security(kind="EnvoyExtensionPolicy", targetRefs=[ON_ADMIN], lua=[{}]), [500, 500]),
        (security(kind="AuthPolicy", version="kuadrant.io/v1", targetRef=ON_ADMIN, rules={}), [500, 500]),
        (
            security(kind="RateLimitPolicy", version="kuadrant.io/v1", targetRef=ON_ADMIN, limits={}),
            [500] * 2,
        ),
        (security(kind="BackendTrafficPolicy", targetRef=ON_ADMIN, rateLimit={}), [500, 500]),
        (security(kind="BackendTrafficPolicy", targetRef=ON_ADMIN, requestBuffer={}), [500, 500]),
        (security(**KGATEWAY, targetRefs=[ON_ADMIN], extAuth={}), [500, 500]),
    ],
)
def test_a_policy_on_a_route_closes_the_rules_that_it_covers(site, policy, expected):
    site.serve(edge(), BROAD, ADMIN, policy)
    assert site.fates("/admin", "/help", "/") == [*expected, "a"]
    name = f"{policy['kind']}/guard"
    assert site.findings("HTTPRoute/admin")[0].endswith(f"can enforce {policy['kind']}/default/guard")
    assert "closes HTTPRoute/default/admin" in site.findings(name)[0]
    site.delete(name)
    assert (site.fates("/admin"), site.findings("HTTPRoute/admin")) == (["b"], [])


EVERYWHERE = {"kind": "HTTPRoute", "namespaces": {"from": "All"}}


@pytest.mark.parametrize(
    ("policy", "told"),
    [
        (security(targetRef=ON_ADMIN, cors={}), ["warning"]),
        (security(targetSelectors=[{"kind": "HTTPRoute", "matchLabels": {"tier": "web"}}], **JWT), []),
        (security("team/guard", targetRef=ON_ADMIN | {"namespace": "default"}, **JWT), []),
        (security("team/guard", targetSelectors=[EVERYWHERE], **JWT), []),
        (security(kind="ClientTrafficPolicy", targetRef=target("Gateway", "isoline"), http3={}), ["warning"]),
        (early_headers(add=[{"name": "x-via", "value": "edge"}]), ["warning"]),
        (security(kind="BackendTrafficPolicy", targetRef=ON_ADMIN, retry={}), ["warning"]),
        (security(**KGATEWAY, targetRefs=[ON_ADMIN], retry={}), ["warning"]),
    ],
)
def test_any_other_policy_closes_nothing(site, policy, told):
    site.serve(edge(), ADMIN, policy)
    name = "{kind}/{namespace}/{name}".format(kind=policy["kind"], **policy["metadata"])
    assert (site.fates("/admin"), [each.split(":")[0] for each in site.findings(name)]) == (["b"], told)


WHOLE = target("Gateway", "isoline")


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (security(targetRefs=[WHOLE], **JWT), [500, 500, 500]),
        (security(targetSelectors=[{"kind": "Gateway"}], **JWT), [500, 500, 500]),
        (security(targetRefs=[WHOLE | {"sectionName": "own"}], **JWT), [500, "a", "c"]),
        (security(targetRefs=[target("ListenerSet", "set")], **JWT), ["a", "a", 500]),
        (
            security(kind="ClientTrafficPolicy", targetRef=WHOLE, tls={"clientValidation": {}}),
            [500, 500, 500],
        ),
        (security(kind="BackendTrafficPolicy", targetRef=WHOLE, rateLimit={}), [500] * 3),
        (early_headers(remove=["x-user"]), [500] * 3),
        (early_headers(set=[{"name": "x-user", "value": "nobody"}]), [500] * 3),
        (security(kind="AuthorizationPolicy", version="security.istio.io/v1", targetRefs=[WHOLE]), [500] * 3),
    ],
)
def test_a_policy_on_a_gateway_closes_the_listeners_that_it_covers(site, policy, expected):
    site.serve(edge(), listener_set(), BROAD, policy)
    assert fates(site) == expected
    assert site.findings(f"{policy['kind']}/guard")[0].startswith("error: spec.target")


def test_it_closes_an_ingress_that_no_listener_holds(site):
    web = ingress.ingress("web", ingress.host(OTHER, ingress.path("b")))
    site.serve(gateway(listener(hostname=HOST), name="isoline"), web, security(targetRefs=[WHOLE], **JWT))
    assert site.get(OTHER).fate == 500


@pytest.mark.parametrize("covered", [WHOLE, target("TCPRoute", "db")], ids=["Gateway", "TCPRoute"])
def test_it_closes_connections_too(site, covered):
    def fate():
        with site.connect(5432) as connection:
            return stream_fate(connection)

    routes = [route(name, rule("a"), kind="TCPRoute", parentRefs=PARENTS) for name in ("db", "spare")]
    site.serve(edge(listener("db", 5432, "TCP")), routes)
    assert fate() == "a"
    site.put(security(targetRefs=[covered], authorization={"defaultAction": "Deny"}))
    assert fate() is None
    assert any("is closed" in each for each in site.findings("TCPRoute/db"))
