"""Preflights for rules that match a method or headers."""

import pytest

from isoline.analyze.diff.diff import diff
from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from tests.support import policies
from tests.support.documents import backend, gateway, route, rule
from tests.support.features import external_auth, filter_, pairs
from tests.support.generate_ingress import ON_THE_GATEWAY
from tests.support.httpproxy import header, root, to
from tests.support.live import Live
from tests.support.world import World

SHOP, BLOG = "https://shop.org", "https://blog.org"
ALLOWED, REFUSED = "allowed", "refused"


def matching(path="/cart", *filters, backend="cart", origin=SHOP, kind="PathPrefix", **match):
    cors = [filter_("CORS", allowOrigins=[origin], allowMethods=["*"], allowHeaders=["*"])] if origin else []
    return rule(
        backend, matches=[{"path": {"type": kind, "value": path}, **match}], filters=[*cors, *filters]
    )


@pytest.fixture(params=[[], ["example.com"]], ids=["wildcard", "host"])
def serve(live, request):
    def become(*rules, beside=()):
        site = route("app", *rules, hostnames=request.param)
        live.become(gateway(), live.backends("cart", "other", "auth"), site, beside)

    return become


@pytest.fixture
def ask(live):
    """The proxy's verdict, or else the fate of the request. `explain` must say the same."""

    def send(method="PUT", path="/cart", origin=SHOP, names=None):
        given = {"origin": origin, "access-control-request-method": method}
        headers = {name: value for name, value in given.items() if value}
        headers |= {"access-control-request-headers": names} if names else {}
        answer = live.get(path=path, method="OPTIONS", headers=headers)
        fate = answer.fate
        if fate == 200:
            fate = ALLOWED if answer.headers.get("access-control-allow-origin") == origin else REFUSED
        request = parse_request(f"example.com{path}", "OPTIONS", map(": ".join, headers.items()))
        outcome = explain(live.model, request).likeliest
        told = outcome.status or outcome.upstream.service.name
        if told == 200:
            told = ALLOWED if "allows its origin" in outcome.cause.text else REFUSED
        assert told == fate
        return fate

    return send


def test_a_rule_for_one_method_answers_the_preflights_for_that_method(serve, ask):
    serve(matching(method="PUT", queryParams=pairs(v="1")))
    assert [ask(path="/cart/1?v=1"), ask(path="/cart?v=1", origin=BLOG)] == [ALLOWED, REFUSED]
    assert [ask("DELETE", "/cart?v=1"), ask(path="/cart?v=2"), ask(path="/carts?v=1")] == [404] * 3


def test_each_method_has_its_own_rules_policy(serve, ask):
    serve(matching(method="PUT"), matching(method="DELETE", origin=BLOG), matching("/", origin="*"))
    assert [ask("PUT"), ask("PUT", origin=BLOG)] == [ALLOWED, REFUSED]
    assert [ask("DELETE"), ask("DELETE", origin=BLOG)] == [REFUSED, ALLOWED]


def test_other_options_requests_stay_with_their_rule(serve, ask):
    serve(matching(method="PUT"), matching(headers=pairs(x_v="2")), rule("other"))
    assert [ask(), ask("GET", names="x-v")] == [ALLOWED] * 2
    assert [ask(None), ask(origin=None), ask("DELETE"), ask("GET", names="x-v2")] == ["other"] * 4
    assert ask("GET", origin=BLOG, names="x-v") == "other"


def test_a_rule_for_options_on_the_same_path_keeps_the_preflights(serve, ask):
    serve(matching(method="PUT"), matching(method="OPTIONS", backend="other", origin=None))
    assert ask() == "other"


def test_a_preflight_must_name_the_headers_of_the_match(serve, ask):
    serve(matching(headers=pairs(x_a="1", x_b="1")))
    assert [ask(names="x-a,x-b"), ask(names="accept, X-B, X-A, x-c")] == [ALLOWED] * 2
    assert [ask(), ask(names="x-a"), ask(names="x-a,x-b", origin=BLOG)] == [404, 404, REFUSED]


def test_of_rules_that_differ_in_a_value_the_one_that_allows_the_origin_answers(serve, ask):
    serve(matching(headers=pairs(x_tenant="shop")), matching(headers=pairs(x_tenant="blog"), origin=BLOG))
    origins = SHOP, BLOG, "https://else.org"
    assert [ask(origin=each, names="x-tenant") for each in origins] == [ALLOWED, ALLOWED, REFUSED]


def test_a_rule_on_a_cookie_gets_only_the_preflights_that_no_other_takes(serve, ask):
    serve(matching(headers=pairs(cookie="beta=1")), rule("other"))
    assert ask() == "other"
    serve(matching(headers=pairs(cookie="beta=1")))
    assert ask() == ALLOWED


@pytest.mark.parametrize(("kind", "path"), [("PathPrefix", "/cart/pay"), ("RegularExpression", "/cart/p.*")])
def test_a_rule_approves_nothing_for_a_narrower_one_without_cors(serve, ask, kind, path):
    narrower = [matching(path, kind=kind, method=each, origin=None) for each in ("PUT", "DELETE")]
    serve(matching(method="PUT"), *narrower, rule("other"))
    assert [ask(), ask(path="/cart/pay"), ask("DELETE", "/cart/pay")] == [ALLOWED, REFUSED, "other"]


def test_no_preflight_reaches_a_protected_backend_or_skips_an_address_list(serve, ask, live):
    office = policies.policy("office", ipAllowPolicy=[{"source": "Peer", "cidr": "10.0.0.0/8"}])
    checked = matching("/cart", external_auth(server="absent"), method="DELETE")
    elsewhere = policies.policy("shop", corsPolicy={"allowOrigin": [SHOP], "allowMethods": ["PUT"]})
    serve(
        checked,
        matching("/office", policies.uses("office"), method="PUT"),
        matching("/cart", policies.uses("shop"), external_auth(), method="PUT", origin=None),
        beside=[office, elsewhere],
    )
    assert [ask(), ask(origin=BLOG), ask("DELETE"), ask(path="/office")] == [ALLOWED, 404, 404, 403]
    asking = {"origin": SHOP, "access-control-request-method": "PUT"}
    assert live.get(path="/cart", headers=asking).status == 404


def test_a_child_answers_only_for_requests_that_its_parent_gives_it(serve, ask):
    parent = matching("/cart", policies.uses("open"), origin=None, method="PUT") | {"name": "shop"}
    delegating = policies.policy("open", delegationPolicy=policies.EVERYONE)
    child = policies.child("child", matching("/"), parentRefs=[policies.parent_ref("app")])
    serve(parent, rule("other"), beside=[delegating, child])
    assert [ask(), ask("DELETE"), ask(path="/blog")] == [ALLOWED, "other", "other"]


def test_diff_shows_the_preflights_that_a_new_policy_answers():
    def model(origin):
        return World(
            gateway(), backend("cart", 8080), route("app", matching(method="PUT", origin=origin))
        ).model

    (preflight,) = (
        each.example for each in diff(model(None), model(SHOP)) if each.example.method == "OPTIONS"
    )
    assert preflight.values("access-control-request-method") == ["PUT"]


def test_an_httpproxy_route_answers_for_its_conditions():
    cors = {"allowOrigin": [r"https://sh.p\.org"], "allowMethods": ["PUT"]}
    asking = {"access-control-request-method": "PUT", "access-control-request-headers": "x-v"}
    with Live(contour=ON_THE_GATEWAY) as live:
        site = root(to("cart", header(":method", exact="PUT"), header("x-v", exact="2")), to("other"))
        site["spec"]["virtualhost"]["corsPolicy"] = cors
        live.become(gateway(), live.backends("cart", "other"), site)
        assert live.get(method="OPTIONS", headers=asking | {"origin": BLOG}).fate == "other"
        del site["spec"]["routes"][1]
        live.become(gateway(), live.backends("cart"), site)
        assert live.get(method="OPTIONS", headers=asking | {"origin": SHOP}).status == 200
