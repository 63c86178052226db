"""Conditions, precedence, inclusion, and the answers that the proxy gives itself."""

import pytest

from tests.support.client import exchange
from tests.support.documents import gateway, listener, route, rule
from tests.support.httpproxy import (
    answer,
    header,
    include,
    networks,
    proxy,
    reasons,
    root,
    service,
    state,
    to,
)


def test_path_conditions_and_their_precedence(site):
    routes = [to("a", "/"), to("b", "/x"), answer(201, "/x/y"), to("c", {"regex": "/x/[0-9]+"})]
    for ordered in routes, routes[::-1]:
        site.serve(root(*ordered, answer(202, {"exact": "/x/1"})))
        paths = "/", "/xyz", "/X", "/x/yz", "/x/12", "/x/12a", "/x/1", "/x/1?q"
        assert site.fates(*paths) == ["a", "b", "a", 201, "c", "b", 202, 202]


HEADER_TESTS = pytest.mark.parametrize(
    ("test", "taken"),
    [
        ({"present": True}, {"ab", "AB", "abc", "x"}),
        ({"notpresent": True}, {None}),
        ({"exact": "ab"}, {"ab"}),
        ({"exact": "ab", "ignoreCase": True}, {"ab", "AB"}),
        ({"notexact": "ab"}, {"AB", "abc", "x"}),
        ({"notexact": "ab", "treatMissingAsEmpty": True}, {"AB", "abc", "x", None}),
        ({"contains": "b"}, {"ab", "abc"}),
        ({"notcontains": "b", "ignoreCase": True}, {"x"}),
        ({"regex": "a."}, {"ab"}),
    ],
)
HEADER_VALUES = "ab", "AB", "abc", "x", None


@pytest.fixture(params=["route", "include"])
def choosing(request):
    """Makes a site that sends what meets a condition to `b`, and the rest to `a`."""
    if request.param == "route":
        return lambda condition: root(to("b", condition), to("a"))
    return lambda condition: [root(to("a"), includes=[include("child", condition)]), proxy("child", to("b"))]


@HEADER_TESTS
def test_header_conditions(site, choosing, test, taken):
    site.serve(choosing(header("X-Tier", **test)))
    assert {v for v in HEADER_VALUES if site.get(headers={"x-tier": v} if v else {}).fate == "b"} == taken


@pytest.mark.parametrize(
    ("test", "taken"),
    [
        ({"present": True}, {"q=ab", "q=AB", "q=abc", "q=cab"}),
        ({"exact": "ab"}, {"q=ab"}),
        ({"exact": "ab", "ignoreCase": True}, {"q=ab", "q=AB"}),
        ({"prefix": "ab"}, {"q=ab", "q=abc"}),
        ({"suffix": "ab"}, {"q=ab", "q=cab"}),
        ({"contains": "c"}, {"q=abc", "q=cab"}),
        ({"regex": ".b."}, {"q=abc"}),
    ],
)
def test_query_conditions(site, choosing, test, taken):
    site.serve(choosing({"queryParameter": {"name": "q", **test}}))
    queries = "q=ab", "q=AB", "q=abc", "q=cab", "Q=ab"
    assert {each for each in queries if site.get(path=f"/?{each}").fate == "b"} == taken


@pytest.mark.parametrize("test", [{"exact": "POST"}, {"regex": "POST|PUT"}], ids=str)
def test_a_method_outranks_more_headers_and_exact_stays_exact(site, test):
    both = header("x", present=True), header("y", present=True)
    site.serve(root(to("a", header(":method", **test)), to("b", *both), to("c", {"exact": "/e"}, both[0])))
    assert [site.get(method=each, headers={"x": "1", "y": "1"}).fate for each in ("POST", "GET")] == [
        "a",
        "b",
    ]
    assert site.fates("/e", "/ee", headers={"x": "1"}) == ["c", 404]


def test_a_wildcard_covers_one_label_and_a_root_keeps_its_misses(site):
    site.serve(
        gateway(listener(), name="isoline"),
        route("rest", rule("c"), parentRefs=[{"name": "isoline"}]),
        root(to("a"), name="wild", fqdn="*.example.com"),
        root(to("b", "/b"), fqdn="www.example.com"),
    )
    hosts = "x.example.com", "X.example.com:80", "x.y.example.com", "www.example.com", "example.com"
    assert [site.get(each).fate for each in hosts] == ["a", "a", 404, 404, "c"]


def test_includes_merge_conditions_across_namespaces(site):
    site.serve(
        root(to("a"), includes=[include("team/mid", "/one/", header("x", exact="1"))]),
        proxy("team/mid", to("b", "/"), includes=[include("default/leaf", "/two"), include("default/again")]),
        proxy("leaf", to("c"), answer(201, {"exact": "/e"}), answer(202, {"regex": "/[0-9]|/other"})),
        proxy("again", answer(203, "/")),
    )
    paths = "/one", "/one/", "/one/twos", "/one/two/e", "/one/two/7", "/one/two/other", "/other"
    assert site.fates(*paths, headers={"x": "1"}) == ["a", "b", "c", 201, 202, 202, "a"]
    assert site.fates("/one/two", headers={"x": "2"}) == ["a"]
    assert reasons(site, "again", "warnings") == ["RouteError/Overruled"]
    assert {state(site, each) for each in ("root", "team/mid", "leaf", "again")} == {"valid"}


def test_broken_includes_harm_only_themselves(site):
    site.serve(
        root(to("a"), includes=[include("mid", "/m"), include("twin", "/m"), include("absent")]),
        proxy(
            "mid",
            to("b"),
            includes=[include("absent", "/gone"), include("root", "/root"), include("mid", "/m")],
        ),
        proxy("twin", to("c")),
    )
    assert site.fates("/", "/m", "/m/gone", "/gone", "/m/root", "/m/m") == ["a", "b", 502, "a", 502, "b"]
    assert state(site, "twin") == "orphaned"


@pytest.mark.parametrize("kind", ["exact", "regex"])
def test_an_include_can_only_have_a_prefix(site, kind):
    site.serve(root(to("a"), includes=[include("child", {kind: "/c"})]), proxy("child", to("c")))
    assert (site.fates("/c"), reasons(site)) == (["a"], ["IncludeError/PathMatchConditionsNotValid"])


@pytest.mark.parametrize(
    ("condition", "beside"), [({"exact": "/c"}, "a"), ("c", "a"), ({"regex": "/c.*"}, 500)], ids=str
)
def test_a_skipped_include_hands_no_protected_route_to_a_broader_one(site, condition, beside):
    site.serve(
        root(to("a"), includes=[include("child", condition)]),
        proxy("child", to("c", "/open"), includes=[include("inner", "/x"), include("absent", "/gone")]),
        proxy("inner", to("c", "/admin", ipAllowPolicy=networks("127.0.0.0/8"))),
    )
    assert site.fates("/", "/c/x/admin", "/c/open", "/c/gone") == ["a", 500, beside, beside]
    assert [state(site, each) for each in ("root", "child", "inner")] == ["invalid", "orphaned", "orphaned"]


def test_a_bad_route_closes_its_own_match(site):
    bad = to("b", "/bad", pathRewritePolicy={"replacePrefix": [{"replacement": "/"}] * 2})
    site.serve(
        root(to("a"), bad, to("b", {"regex": "/("}), includes=[include("child", "/c")]),
        proxy("child", to("c"), bad),
    )
    assert site.fates("/", "/bad", "/c", "/c/bad") == ["a", 500, "c", 500]


def test_the_class_decides_whether_an_object_exists(site):
    def classed(manifest, name):
        return manifest | {"spec": manifest["spec"] | {"ingressClassName": name}}

    site.serve(
        classed(root(to("c"), name="older", created=2020), "other"),
        classed(root(to("a"), includes=[include("child", "/c")]), "isoline"),
        classed(proxy("child", to("c")), "other"),
    )
    assert site.fates("/", "/c") == ["a", 502]
    assert site.status("HTTPProxy/older") is None


def test_weights(site):
    def fates(*services):
        site.serve(root(to(list(services))))
        with site.connect() as connection:
            return {exchange(connection, "example.com").fate for _ in range(40)}

    assert fates("a", "b") == {"a", "b"}
    assert fates(service("a", weight=1), "b") == {"a"}
    assert fates(service("a", weight=2**32 - 1), service("b", weight=2**32 - 1)) == {"a", "b"}
    assert fates("a", service("absent", weight=9), service("b", port=81)) == {"a"}
    assert fates("absent") == {503}


@pytest.mark.parametrize(
    ("prefix", "replacement", "rewrites"),
    [
        ("/foo", "/bar", {"/foo": "/bar", "/foo/x?q=1": "/bar/x?q=1", "/foosball": "/barsball"}),
        ("/foo", "/", {"/foo": "/", "/foo/": "/", "/foo/v1": "/v1"}),
        ("/foo/", "/bar", {"/foo": "/bar", "/foo/type": "/bar/type"}),
        ("/foo", "/bar/", {"/foosball": "/barsball", "/foo/type": "/bar/type"}),
        ("/", "/v1/", {"/": "/v1/", "/x": "/v1/x"}),
    ],
    ids=str,
)
def test_prefix_replacement(site, prefix, replacement, rewrites):
    site.serve(root(to("a", prefix, pathRewritePolicy={"replacePrefix": [{"replacement": replacement}]})))
    assert {path: site.get(path=path).seen["path"] for path in rewrites} == rewrites


def test_a_replacement_is_picked_by_the_whole_prefix_and_takes_from_no_other_route(site):
    policy = {"replacePrefix": [{"prefix": "/v1", "replacement": "/old"}, {"replacement": "/new"}]}
    site.serve(
        root(
            to("b", "/v1", header("x", present=True)), includes=[include("api", "/v1"), include("api", "/v2")]
        ),
        proxy("api", to("a", pathRewritePolicy=policy)),
    )
    assert [site.get(path=path).seen["path"] for path in ("/v1/x", "/v2/x")] == ["/old/x", "/new/x"]
    assert site.fates("/v1/x", headers={"x": "1"}) == ["b"]


def test_routes_that_share_a_replaced_prefix_keep_its_last_slash(site):
    strip = {"pathRewritePolicy": {"replacePrefix": [{"replacement": "/"}]}}
    site.serve(root(to("a"), to("b", "/api/", **strip), to("c", "/api/", header("x", present=True), **strip)))
    assert site.fates("/api/x", "/api", "/api-docs") == ["b", "a", "a"]
    assert site.get(path="/api/x").seen["path"] == "/x"


@pytest.mark.parametrize(
    ("policy", "status", "location"),
    [
        ({}, 302, "http://example.com:81/old/x?q=1"),
        ({"hostname": "example.org", "statusCode": 308}, 308, "http://example.org/old/x?q=1"),
        ({"scheme": "https", "port": 8443, "statusCode": 301}, 301, "https://example.com:8443/old/x?q=1"),
        ({"path": "/new"}, 302, "http://example.com:81/new?q=1"),
        ({"prefix": "/new"}, 302, "http://example.com:81/new/x?q=1"),
    ],
    ids=str,
)
def test_redirects(site, policy, status, location):
    site.serve(root({"conditions": [{"prefix": "/old"}], "requestRedirectPolicy": policy}))
    reply = site.get("example.com:81", "/old/x?q=1")
    assert (reply.status, reply.headers["location"]) == (status, location)


def test_direct_responses(site):
    site.serve(
        root(
            answer(418, body="100% %REQ(x)%"),
            answer(200, "/full", body="é" * 2048),
            answer(200, "/big", body="é" * 2049),
        )
    )
    assert (site.get().status, site.get().body) == (418, b"100% %REQ(x)%")
    assert site.fates("/full", "/big") == [200, 500]
