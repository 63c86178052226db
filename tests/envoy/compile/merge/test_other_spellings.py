"""No other way to write a host or a path gets around a protection."""

import pytest

from tests.support.documents import backend_ref, gateway, https, listener, route, rule
from tests.support.fates import fate
from tests.support.features import filter_
from tests.support.pki import Certificate
from tests.support.policies import EVERYONE, addresses, child, policy, ruled

HOST = "shop.example.com"
NOBODY = policy(ipAllowPolicy=addresses("192.0.2.0/24"))
DELEGATES = policy("delegates", delegationPolicy=EVERYONE)


def regex(value):
    return [{"path": {"type": "RegularExpression", "value": value}}]


def serve(live, *routes):
    edge = gateway(listener(), https())
    live.become(edge, Certificate(HOST).secret(), live.backends("shop", "other"), NOBODY, DELEGATES, routes)


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize("broader", [[], ["*.example.com"]], ids=str)
def test_another_spelling_of_a_host_skips_none_of_its_protections(live, broader, tls):
    serve(
        live, route("shop", ruled("shop"), hostnames=[HOST]), route("rest", rule("shop"), hostnames=broader)
    )
    same = f"{HOST}.", f"{HOST}.:80", "SHOP.example.com.", f"{HOST}:"
    assert {fate(live, each, tls=tls, sni=HOST) for each in same} == {403}
    malformed = f"{HOST}..", f"x@{HOST}", f"{HOST}:80:80", "%73hop.example.com", f"{HOST},a.example.com"
    malformed += (f"{HOST}.:8.0",)
    assert {fate(live, each, tls=tls, sni=HOST) for each in malformed} == {400}
    assert fate(live, "a_b.example.com.", tls=tls, sni=HOST) == "shop"


def test_an_address_is_a_host(live):
    serve(live, route("rest", rule("shop")))
    assert {fate(live, each, sni=HOST) for each in ("127.0.0.1:80", "[::1]", "[::1]:80")} == {"shop"}


@pytest.mark.parametrize(
    "pattern",
    [r"/v[0-9]+/admin:all", r"^/v\d/(?i)ADMIN[:!]all$", r"/v[^/;]/\Qadmin:all\E(/.*)?", r"/x|/v1/admin.all"],
)
def test_another_spelling_of_a_protected_regex_is_refused(live, pattern):
    serve(live, route("shop", ruled("shop", matches=regex(pattern)), rule("shop")))
    assert fate(live, HOST, "/v1/admin:all") == 403
    spellings = (
        "/v1%2Fadmin:all",
        "/v1;x/admin:all",
        "/v1/admin%3Aall",
        "/v1/admin:all;x",
        "/%2fv1%5cadmin:all",
    )
    assert {fate(live, HOST, each) for each in spellings} == {400}
    assert {fate(live, HOST, each) for each in ("/v1/a%2Fb", "/v1;x/public", "/v1/admin")} == {"shop"}


def test_so_is_one_of_a_childs_path_under_a_regex_and_none_outside_it(live):
    parent = route(
        "parent", ruled("shop", by="delegates", name="shop", matches=regex("/shop/[a-z].*$")), rule("shop")
    )
    serve(live, parent, child("admin", ruled("shop", "/shop/a/b")))
    paths = "/shop/a/b", "/shop/a%2Fb", "/shop/a;x/b/c?q", "/shop/a%2Fc?q=/b"
    assert [fate(live, HOST, each) for each in paths] == [403, 400, 400, "shop"]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([rule("shop", "/public")], 400),
        ([rule("shop", "/public"), rule("other")], 400),
        ([rule("shop", matches=regex("/public/.*"))], 400),
        ([rule("shop", "/public"), rule("shop")], "shop"),
        ([rule("shop")], "shop"),
    ],
)
def test_a_hidden_dot_segment_reaches_no_path_that_is_not_published(live, rules, expected):
    serve(live, route("shop", *rules))
    assert [fate(live, HOST, each) for each in ("/public/..%2fadmin", "/public/a%2Fb")] == [expected, "shop"]


@pytest.mark.parametrize(
    "guarded",
    [{"prefix": "/api/admin"}, {"matches": regex("/api/adm[a-z]+")}, {"matches": regex("/[a-z]+/admin")}],
    ids=str,
)
def test_another_case_is_refused_only_on_its_way_to_the_same_backend(live, guarded):
    paths = "/api/admin", "/api/ADMIN", "/API/admin", "/api/ADM", "/api/Public"
    for broader, expected in (
        ([rule("shop")], [400, 400, "shop", "shop"]),
        ([rule("other")], ["other"] * 4),
        ([rule("shop", "/api"), rule("other")], [400, "other", "shop", "shop"]),
        ([rule("other", "/api"), rule("shop")], ["other", 400, "other", "other"]),
    ):
        serve(live, route("shop", ruled("shop", **guarded), *broader))
        assert [fate(live, HOST, each) for each in paths] == [403, *expected]


def test_a_narrower_host_hides_no_dot_segment_from_a_wildcards_protection(live):
    own = route("own", rule("shop", matches=[{"method": "GET"}]), hostnames=[HOST])
    serve(live, own)
    assert fate(live, HOST, "/public/..%2fadmin") == "shop"
    live.put(
        route("wide", ruled("shop", "/admin")), route("between", rule("shop", "/x"), hostnames=["*.com"])
    )
    assert fate(live, HOST, "/public/..%2fadmin") == 400


@pytest.mark.parametrize(("own", "expected"), [(rule, 404), (ruled, 500)], ids=["open", "protected"])
def test_a_child_cannot_match_on_a_header_that_its_parent_removes(live, own, expected):
    removes = filter_("RequestHeaderModifier", remove=["cookie"])
    prying = own("shop", matches=[{"headers": [{"name": "Cookie", "value": "a=1"}]}])
    serve(live, route("parent", ruled(by="delegates", name="shop", filters=[removes])), child("pry", prying))
    assert [live.get(headers={"cookie": each}).fate for each in ("a=1", "a=2")] == [expected] * 2
    assert "cannot match on cookie" in live.findings("HTTPRoute/pry")[0]


def hourly(requests):
    return {"rateLimitPolicy": {"local": {"requests": requests, "unit": "hour"}}}


def body(size):
    return {"requestBodyPolicy": {"maxBytes": size}}


@pytest.mark.parametrize(
    ("own", "looser", "as_strict"),
    [
        ({"csrfPolicy": {}}, {"csrfPolicy": {"additionalOrigins": ["https://a.test"]}}, {"csrfPolicy": {}}),
        (hourly(100), hourly(200), hourly(100)),
        (body(10), body(11), body(9)),
    ],
    ids=["csrf", "rate", "body"],
)
def test_another_spelling_skips_no_limit_on_its_way_to_the_same_backend(live, own, looser, as_strict):
    policies = policy("own", **own), policy("looser", **looser), policy("strict", **as_strict)
    odd = "/account;x/delete", "/account%2Fdelete", "/ACCOUNT/delete", "/x/..%2faccount"
    for broader, expected in (
        (rule("shop"), 400),
        (ruled("shop", by="looser"), 400),
        (ruled("shop", by="strict"), "shop"),
        (ruled("shop", by="own"), "shop"),
    ):
        serve(live, policies, route("shop", ruled("shop", "/account", by="own"), broader))
        assert {fate(live, HOST, each) for each in odd} == {expected}
        assert {fate(live, HOST, each) for each in ("/account/a%2Fb;x", "/Other;x")} == {"shop"}
    serve(live, policies, route("shop", ruled("shop", "/account", by="own"), rule("other")))
    assert {fate(live, HOST, each) for each in odd[:3]} == {"other"}


def test_a_regex_that_means_case_keeps_it(live):
    codes = regex("/[A-Z0-9]{8}")
    paths = "/AB12CD34", "/AB12CD34;x", "/products"
    serve(live, route("shop", ruled("shop", matches=codes), rule("shop")))
    assert [fate(live, HOST, each) for each in paths] == [403, 400, "shop"]
    serve(live, policy("own", **body(1)), route("shop", ruled("shop", by="own", matches=codes), rule("shop")))
    assert [fate(live, HOST, each) for each in paths] == ["shop", 400, "shop"]


@pytest.mark.parametrize("pattern", ["/.*", "^/api/(.*)$", "(?i)/.*"])
def test_a_regex_for_a_prefix_takes_no_other_case_past_a_protection(live, pattern):
    exact = [{"path": {"type": "Exact", "value": "/api/admin"}}]
    serve(live, route("shop", ruled("shop", matches=exact), rule("shop", matches=regex(pattern))))
    paths = "/api/admin", "/api/ADMIN", "/api/ADMIN?q", "/api/Public"
    assert [fate(live, HOST, each) for each in paths] == [403, 400, 400, "shop"]


def test_a_backend_without_weight_is_not_published(live):
    refs = [backend_ref("other", weight=1), backend_ref("shop", weight=0)]
    serve(live, route("shop", rule("shop", "/public"), rule() | {"backendRefs": refs}))
    assert fate(live, HOST, "/public/..%2fadmin") == 400
