"""How far a rule's protections reach into the other routes that its requests could match."""

import pytest

from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from tests.support.configured import compiling
from tests.support.documents import backend, gateway, listener, route, rule
from tests.support.httpproxy import extension
from tests.support.ingress import simple_proxy
from tests.support.policies import addresses, policy, ruled, uses
from tests.support.servers import grpc_channel, grpc_fate
from tests.support.world import World

HOST = "a.example.com"
NOBODY = policy(ipAllowPolicy=addresses("192.0.2.0/24"))
LOOKALIKE = "Application/grpc;x"


def calls(by="policy", **method):
    guarded = ruled("app", by=by, matches=[{"method": method}] if method else [])
    return route("calls", guarded, kind="GRPCRoute", hostnames=[HOST])


def serve(live, *routes):
    live.become(gateway(), live.backends("app", "other", appProtocol="kubernetes.io/h2c"), NOBODY, routes)


def post(live, path, content_type="application/json", host=HOST):
    """Its fate, with which `explain` must agree."""
    fate = live.get(host, path, method="POST", headers={"content-type": content_type}).fate
    request = parse_request(host + path, "POST", [f"content-type: {content_type}"])
    (outcome,) = explain(live.model, request).outcomes
    assert outcome.status == (fate if isinstance(fate, int) else None)
    return fate


@pytest.mark.parametrize("hostnames", [[HOST], ["*.example.com"], []], ids=str)
@pytest.mark.parametrize("by", ["policy", "absent"])
def test_an_open_http_route_is_no_way_to_a_protected_grpc_service(live, hostnames, by):
    serve(live, calls(by, service="Shop"), route("pages", rule("app"), hostnames=hostnames))
    fates = [post(live, "/Shop/Get"), post(live, "/Shop/Get", LOOKALIKE), post(live, "/Shop%2FGet")]
    assert fates == [403, 403, 400]
    assert [post(live, path) for path in ("/", "/Shops")] == ["app", "app"]
    assert "GRPCRoute/default/calls" in live.conditions("HTTPRoute/pages")["Accepted"]["message"]


@pytest.mark.parametrize("method", [{}, {"method": "Get"}], ids=str)
def test_a_rule_that_names_no_service_keeps_only_what_looks_like_a_call(live, method):
    serve(live, calls(**method), route("pages", rule("app"), hostnames=[HOST]))
    types = LOOKALIKE, "Application/GRPC", "application/grpc-web", "application/json"
    assert [post(live, "/Shop/Get", each) for each in types] == [403, 403, 403, "app"]


@pytest.mark.parametrize(
    ("pages", "fate"),
    [(rule("other"), "other"), (ruled("app", by="local"), "app"), (rule("app", "/Bank"), 404)],
    ids=["another backend", "its own protection", "other paths"],
)
def test_an_http_route_that_opens_nothing_is_left_alone(live, pages, fate):
    local = policy("local", ipAllowPolicy=addresses("127.0.0.0/8"))
    serve(live, local, calls(service="Shop"), route("pages", pages, hostnames=[HOST]))
    assert post(live, "/Shop/Get") == fate
    assert live.findings("HTTPRoute/pages") == []


def test_a_refusal_for_one_path_leaves_the_others_to_another_teams_backend(live):
    ways = route("ways", rule("app", "/Shop/Health"), rule("app", "/Shop/Get"), hostnames=[HOST])
    serve(live, calls(service="Shop"), ways, route("pages", rule("other"), hostnames=[HOST]))
    paths = "/Shop/Health", "/Shop/Get", "/Shop/cart"
    assert [post(live, each) for each in paths] == [403, 403, "other"]


@pytest.mark.parametrize(
    ("method", "match"),
    [
        ({"service": "Shop"}, {"path": {"value": "/Shop/Get"}, "method": "PUT"}),
        ({"service": "Shop"}, {"path": {"type": "RegularExpression", "value": "/Shop/[0-9]+"}}),
        ({"service": "Shop", "method": "Get"}, {"path": {"value": "/Shop/Put"}}),
        ({}, {"path": {"value": "/api"}}),
    ],
    ids=["a method", "a regex", "another call", "no service"],
)
def test_a_refusal_leaves_what_the_open_rule_would_not_have_taken(live, method, match):
    way = route("way", rule("app", matches=[match]), hostnames=[HOST])
    serve(live, calls(**method), way, route("pages", rule("other"), hostnames=[HOST]))
    assert (post(live, "/Shop/Get", LOOKALIKE), live.findings("HTTPRoute/pages")) == ("other", [])


@pytest.mark.parametrize("method", [{}, {"service": "Shop"}, {"service": "Shop", "method": "Get"}], ids=str)
def test_a_broken_grpc_rule_takes_nothing_from_a_route_to_another_service(live, method):
    serve(live, calls("absent", **method), route("pages", rule("other"), hostnames=[HOST]))
    assert [post(live, "/Shop/Get"), post(live, "/Shop/Get", LOOKALIKE)] == ["other", "other"]
    assert live.findings("HTTPRoute/pages") == []


def test_a_broken_grpc_rule_cannot_name_another_teams_service_to_close_it(live):
    theirs = ruled(by="absent", matches=[{"method": {"service": "Shop"}}])
    theirs["backendRefs"] = [{"name": "app", "namespace": "default", "port": 80}]
    everyone = listener(allowedRoutes={"namespaces": {"from": "All"}})
    serve(live, gateway(everyone), route("team/calls", theirs, kind="GRPCRoute"), route("pages", rule("app")))
    assert post(live, "/Shop/Get") == "app"


def test_a_grpc_rule_that_only_refuses_does_so_for_its_namespace(live):
    refusing = ruled(by="refuse", matches=[{"method": {"service": "Shop", "method": "Drop"}}])
    refuse = policy("refuse", directResponsePolicy={"statusCode": 403})
    serve(live, refuse, route("calls", refusing, kind="GRPCRoute"), route("pages", rule("app")))
    assert [post(live, "/Shop/Drop"), post(live, "/Shop/Get")] == [403, "app"]


@pytest.mark.parametrize("service", [{}, {"service": "Shop"}], ids=str)
def test_each_rule_causes_one_refusal_and_one_warning_at_most(service):
    rules = [
        ruled("app", by="absent", matches=[{"method": service | {"method": f"M{i}x{j}"}} for j in range(8)])
        for i in range(16)
    ]
    tests = [[{"headers": [{"name": "tenant", "value": f"{i}x{j}"}]}] for i in range(10) for j in range(10)]
    pages = [route(f"r{i}", *(rule("app", matches=each) for each in tests[i::10])) for i in range(10)]
    world = World(gateway(), backend("app", 1), route("calls", *rules, kind="GRPCRoute"), pages)
    ((_, host),) = world.model.hosts.items()
    assert (len(host.rules), len(host.conflicts)) == (128 + 100 + 128, 1)


@pytest.mark.parametrize("path", ["/", "/Shop", "/Shop/Get"])
def test_a_route_is_not_told_of_a_refusal_for_requests_that_it_never_had(live, path):
    way = route("way", rule("app", path), hostnames=[HOST])
    serve(live, calls(service="Shop"), way, route("pages", rule("other"), hostnames=["*.example.com"]))
    assert (post(live, "/Shop/Get"), live.findings("HTTPRoute/pages")) == (403, [])


def test_a_path_that_only_begins_like_a_service_is_no_way_to_it(live):
    way = route("way", rule("app", "/shop"), hostnames=[HOST])
    serve(live, calls(service="shop.v1.Cart"), way, route("pages", rule("other"), hostnames=[HOST]))
    assert [post(live, each) for each in ("/shop.v1.Cart/Get", "/shop/cart")] == ["other", "app"]
    assert live.findings("HTTPRoute/way") == live.findings("HTTPRoute/pages") == []


def test_a_route_for_another_spelling_of_a_service_is_no_way_to_it(live):
    serve(live, calls(service="Shop"), route("way", rule("app", "/Shop;x"), hostnames=[HOST]))
    assert post(live, "/Shop;x/Get", LOOKALIKE) == 403


def test_a_route_beside_a_narrow_refusal_is_not_told(live):
    way = route("way", rule("app", matches=[{"path": {"value": "/Shop/Health"}, "method": "PUT"}]))
    serve(live, calls(service="Shop"), way, route("pages", rule("other", "/Shop/cart")))
    assert [post(live, each) for each in ("/Shop/Health", "/Shop/cart")] == [404, "other"]
    assert live.get(HOST, "/Shop/Health", method="PUT").fate == 403
    assert live.findings("HTTPRoute/pages") == []


def test_a_protection_of_the_whole_port_counts_for_a_broader_hosts_rules_too():
    parents = [{"name": "isoline"}]
    shop = rule("app", matches=[{"method": {"service": "Shop"}}])
    world = World(
        gateway(name="isoline"),
        backend("app", 1),
        extension("auth", 2),
        route("calls", shop, kind="GRPCRoute", hostnames=[HOST], parentRefs=parents),
        route("pages", rule("app"), parentRefs=parents),
        **compiling("globalExtAuth: {extensionService: default/auth}"),
    )
    (outcome,) = explain(world.model, parse_request(f"{HOST}/Shop/Get", "POST", [])).outcomes
    assert (outcome.status, world.findings("HTTPRoute/pages")) == (None, [])


def test_a_broader_hosts_own_protection_opens_no_way_to_a_service():
    parents = [{"name": "isoline"}]
    shop = ruled("app", by="policy", matches=[{"method": {"service": "Shop"}}])
    world = World(
        gateway(name="isoline"),
        backend("app", 1),
        NOBODY,
        route("calls", shop, kind="GRPCRoute", hostnames=[HOST], parentRefs=parents),
        route("pages", rule("app"), hostnames=["*.example.com"], parentRefs=parents),
        simple_proxy("wild", "*.example.com", {"/blog": "app"}, ipDenyPolicy=addresses("203.0.113.9/32")),
    )
    (outcome,) = explain(world.model, parse_request(f"{HOST}/Shop/Get", "POST", [])).outcomes
    assert outcome.status == 403


def test_a_protected_rule_with_a_broken_regex_keeps_its_place_and_spares_other_paths(live):
    def regex(value):
        return [{"path": {"type": "RegularExpression", "value": value}}]

    guarded = route("admin", ruled("app", by="policy", matches=regex("/admin/(?!a|b).*")), hostnames=[HOST])
    others = route("open", rule("app", matches=regex("/admin/(.*)")), rule("app", "/shop"), hostnames=[HOST])
    serve(live, guarded, others)
    assert [live.get(HOST, each).fate for each in ("/admin/users", "/shop")] == [500, "app"]


def test_an_httpproxy_route_with_a_broken_regex_keeps_its_place_and_spares_other_paths(live):
    def leading(**condition):
        return {"conditions": [condition], "services": [{"name": "app", "port": 80}]}

    root = simple_proxy("root", HOST, {"/shop": "app"})
    guarded = leading(regex="/admin/(?!a|b).*") | {"ipAllowPolicy": addresses("192.0.2.0/24")}
    root["spec"]["routes"] += [guarded, leading(regex="/admin/(.*)")]
    live.become(live.backends("app"), root)
    assert [live.get(HOST, each).fate for each in ("/admin/users", "/shop")] == [500, "app"]


def test_calls_that_pass_the_protection_are_served(live):
    local = policy("local", ipAllowPolicy=addresses("127.0.0.0/8"))
    serve(live, local, calls("local", service="Shop"), route("pages", rule("app")))
    with grpc_channel(live, HOST) as channel:
        assert grpc_fate(channel, "/Shop/Get") == "app"


def test_a_narrower_host_outranks_a_wildcards_protected_rule_where_it_has_a_rule(live):
    wide = route("wide", ruled("app", "/admin"), ruled("app", "/staff"), hostnames=["*.example.com"])
    serve(live, wide, route("narrow", rule("other", "/admin"), hostnames=[HOST]))
    assert [live.get(HOST, path).fate for path in ("/admin", "/staff", "/;/staff")] == ["other", 403, 400]
    assert live.get("b.example.com", "/admin").fate == 403


@pytest.mark.parametrize("protected", [0, 1])
def test_other_spellings_are_always_refused_where_one_backend_of_a_rule_is_protected(live, protected):
    shared = rule("app", "/a/b")
    shared["backendRefs"] = [{"name": "app", "port": 80}, {"name": "other", "port": 80}]
    shared["backendRefs"][protected]["filters"] = [uses()]
    serve(live, route("pages", shared, rule("app"), hostnames=[HOST]))
    assert {live.get(HOST, "/a%2fb").fate for _ in range(40)} == {400}
    assert {live.get(HOST, "/a/b").fate for _ in range(40)} == {403, ("other", "app")[protected]}
