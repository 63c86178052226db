"""A listener's `filters`."""

import re

import pytest

from tests.support import httpproxy, ingress
from tests.support.documents import backend, document, gateway, https, listener, route, rule
from tests.support.features import external_auth, filter_, grant, listener_set, pairs
from tests.support.pki import Certificate
from tests.support.servers import GrpcAuthServer, HttpServer, Reply, refusing_port

HOST, ALICE, BOB = "example.com", {"authorization": "alice"}, {"authorization": "bob"}
CHECK = external_auth(allowedResponseHeaders=["x-user"])
NOBODY = {"ipAllowPolicy": [{"cidr": "192.0.2.0/24", "source": "Peer"}]}
ONCE = {"rateLimitPolicy": {"local": {"requests": 1, "unit": "hour"}}}


def names_the_user(request):
    user = request.headers.get("authorization")
    return Reply(200, {"x-user": user}) if user else Reply(401)


@pytest.fixture
def auth():
    with HttpServer("auth", names_the_user) as server:
        yield server


def edge(*filters, hostname="*.com", make=listener):
    own = make("own", hostname=hostname, filters={"requests": list(filters)})
    return gateway(own, listener(), allowedListeners={"namespaces": {"from": "All"}})


def policy(name="policy", **spec):
    return document("isoline.dev/v1alpha1", "RoutePolicy", name, spec=spec)


def use(name="policy"):
    return filter_("ExtensionRef", group="isoline.dev", kind="RoutePolicy", name=name)


def app(*rules, name="app", **spec):
    return route(name, *rules, **spec)


def only_for(user, service, **fields):
    return rule(service, matches=[{"headers": pairs(x_user=user)}], **fields)


def serve(live, port, *documents):
    live.become(live.backends("a", "b"), backend("auth", port), *documents)


def test_every_request_of_every_api_is_checked_on_that_listener_only(live, auth):
    guests = (
        ingress.ingress("web", ingress.host("web.com", ingress.path("b", "/web"))),
        httpproxy.root(httpproxy.to("b", "/proxy")),
    )
    serve(
        live, auth.port, edge(CHECK), guests, app(rule("a", "/app"), rule("a", "/.well-known/acme-challenge"))
    )
    ways = {
        ("a.com", "/app"): "a",
        ("a.com", "/.well-known/acme-challenge/x"): "a",
        ("web.com", "/web"): "b",
        (HOST, "/proxy"): "b",
        (HOST, "/none"): 404,
        ("a.com", "/none"): 404,
    }
    assert {live.get(*way).fate for way in ways} == {401}
    assert {way: live.get(*way, headers=ALICE).fate for way in ways} == ways
    assert live.get("other.org", "/app").fate == "a"
    assert set(live.verdicts("Gateway/gateway", listener="own").values()) == {
        f"True/{each}" for each in ("Accepted", "ResolvedRefs", "Programmed")
    }


@pytest.mark.parametrize("protocol", ["HTTP", "GRPC"])
def test_routes_match_on_the_servers_headers_and_not_the_clients(live, protocol):
    with (
        HttpServer("auth", names_the_user) if protocol == "HTTP" else GrpcAuthServer(names_the_user) as server
    ):
        routes = app(only_for("alice", "a"), hostnames=[HOST]), app(only_for("bob", "b"), name="wide")
        serve(live, server.port, edge(CHECK if protocol == "HTTP" else external_auth("GRPC")), routes)
        for claimed in {}, {"x-user": "alice"}, {"x-user": "bob"}:
            users = ALICE, BOB, {"authorization": "eve"}, {}
            assert [live.get(headers=each | claimed).fate for each in users] == ["a", "b", 404, 401]


def test_the_rule_that_matches_in_the_end_keeps_its_protections(live, auth):
    routes = app(only_for("alice", "a"), hostnames=[HOST]), app(rule("b", filters=[use()]), name="wide")
    serve(live, auth.port, edge(CHECK), routes, policy(**NOBODY))
    assert live.get(headers=BOB | {"x-user": "alice"}).fate == 403


def test_a_rule_that_only_the_servers_header_selects_keeps_its_rate_limit(live, auth):
    serve(live, auth.port, edge(CHECK), app(only_for("alice", "a", filters=[use()])), policy(**ONCE))
    assert live.get(headers={"x-user": "alice"}).fate == 401
    assert [live.get(headers=ALICE).fate for _ in range(2)] == ["a", 429]


def test_a_route_policy_has_one_bucket_for_the_listener(live, auth):
    serve(live, auth.port, edge(use(), CHECK), app(rule("a", "/a"), rule("b")), policy(**ONCE))
    assert [live.get(*way, headers=ALICE).fate for way in (("a.com", "/a"), ("b.com", "/"))] == ["a", 429]


def test_a_listener_set_has_filters_too_and_a_server_that_is_down_refuses(live):
    added = listener("added", hostname="added.org", filters={"requests": [CHECK]})
    attached = route("added", rule("a"), parentRefs=[{"kind": "ListenerSet", "name": "set"}])
    with refusing_port() as port:
        serve(live, port, edge(), listener_set("set", added), attached, app(rule("b")))
        assert [live.get(host, headers=ALICE).fate for host in ("added.org", HOST)] == [403, "b"]


def test_filters_change_no_filter_chain(live, auth):
    def listener_updates():
        return re.findall(r"listener_(?:added|modified|in_place_updated): \d+", live.admin("/stats"))

    serve(live, auth.port, edge(make=https), app(rule("a")), Certificate(HOST).secret())
    before = listener_updates()
    live.put(edge(CHECK, make=https))
    assert [live.get(tls=True, headers=each).fate for each in ({}, ALICE)] == [401, "a"]
    assert listener_updates() == before != []


def test_a_rule_with_more_servers_than_fit_is_closed(live, auth):
    plain = external_auth()
    rules = rule("a", "/one", filters=[plain]), rule("a", "/two", filters=[plain, plain])
    serve(live, auth.port, edge(CHECK, plain), app(*rules))
    assert [live.get(path=path, headers=ALICE).fate for path in ("/one", "/two")] == ["a", 500]
    assert "authorization servers than fit" in live.findings("HTTPRoute/app")[0]


def test_a_tcpproxy_is_no_way_around_the_filters(live, auth):
    proxy = document(
        "projectcontour.io/v1",
        "HTTPProxy",
        "stream",
        spec={
            "virtualhost": {"fqdn": HOST, "tls": {"passthrough": True}},
            "tcpproxy": {"services": [{"name": "a", "port": 80}]},
        },
    )
    serve(live, auth.port, edge(make=https), proxy, Certificate(HOST).secret())
    assert live.get(tls=True).fate == "a"
    live.put(edge(CHECK, make=https))
    assert not any(stream.shares for _, stream in live.model.streams.items())
    assert any("is closed" in each for each in live.findings("HTTPProxy/stream"))


ELSEWHERE = filter_(
    "ExternalAuth", protocol="HTTP", http={}, backendRef={"name": "auth", "namespace": "far", "port": 80}
)


@pytest.mark.parametrize(
    ("filters", "condition", "reason"),
    [
        ([external_auth(server="absent")], "ResolvedRefs", "InvalidListenerFilterRef"),
        ([use("absent")], "ResolvedRefs", "InvalidListenerFilterRef"),
        ([ELSEWHERE], "ResolvedRefs", "RefNotPermitted"),
        ([CHECK, use()], "Accepted", "InvalidListenerFilterOrder"),
        ([external_auth(), CHECK], "Accepted", "InvalidListenerFilterOrder"),
        ([external_auth(allowedResponseHeaders=["Host"])], "Accepted", "InvalidListenerFilter"),
        ([use("answer")], "Accepted", "InvalidListenerFilter"),
        ([{"type": "Novelty"}], "Accepted", "InvalidListenerFilter"),
    ],
)
def test_what_cannot_be_built_closes_the_listener(live, auth, filters, condition, reason):
    policies = policy(**ONCE), policy("answer", directResponsePolicy={"statusCode": 403})
    serve(live, auth.port, edge(*filters), app(rule("a")), policies)
    assert [live.get(host, headers=ALICE).fate for host in (HOST, "other.org")] == [500, "a"]
    verdicts = live.verdicts("Gateway/gateway", listener="own")
    assert (verdicts[condition], verdicts["Programmed"]) == (f"False/{reason}", "False/Invalid")
    assert len(live.findings("Gateway/gateway")) == 1


def test_a_misspelling_of_filters_closes_the_listener(live, auth):
    serve(live, auth.port, gateway(listener(filter={"requests": [CHECK]})), app(rule("a")))
    assert live.get(headers=ALICE).fate == 500


def test_a_grant_lets_a_gateway_use_a_server_elsewhere(live, auth):
    far = backend("far/auth", auth.port), grant("far", "Gateway", "Service")
    serve(live, auth.port, edge(ELSEWHERE), app(rule("a")), far)
    assert [live.get(headers=each).fate for each in ({}, ALICE)] == [401, "a"]


def test_a_rules_server_with_a_context_follows_the_rule_that_matches_in_the_end(live, auth):
    own = policy(authorization={"extensionRef": {"name": "strict"}, "authPolicy": {"context": {"a": "b"}}})
    with GrpcAuthServer(lambda _: Reply(418)) as strict:
        rules = only_for("alice", "a", filters=[use()]), rule("b")
        serve(live, auth.port, edge(CHECK), app(*rules), own, httpproxy.extension("strict", strict.port))
        for claimed in {}, {"x-user": "alice"}:
            assert [live.get(headers=each | claimed).fate for each in (ALICE, BOB)] == [418, "b"]
