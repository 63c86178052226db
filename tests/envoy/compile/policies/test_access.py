"""Claims as headers, access rules and CSRF protection. `explain` must agree with Envoy on each request."""

import pytest

from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from tests.support.documents import backend, gateway, listener, route, rule
from tests.support.features import external_auth
from tests.support.httpproxy import Issuer, provider
from tests.support.policies import policy, ruled, uses
from tests.support.servers import HttpServer, Reply

ISSUER = Issuer()
TOKENS = {"jwtProviders": [provider()]}
RULES = [
    {"methods": ["GET", "HEAD"], "scopes": ["read", "orders"]},
    {"claims": [{"claim": "realm.roles", "values": ["admin", "7"]}, {"claim": "ok", "values": ["true"]}]},
    {"methods": ["PUT"], "claims": [{"claim": "https://a.org/team", "values": ["shop"]}]},
]


def serve(live, *specs, more=()):
    policies = [policy(f"policy-{position}", **spec) for position, spec in enumerate(specs)]
    web = route("web", rule("app", filters=[uses(each["metadata"]["name"]) for each in policies]))
    live.become(gateway(), live.backends("app"), ISSUER.secret(), web, policies, more)


def ask(live, method, headers):
    """Envoy's answer, and what `explain` expects."""
    request = parse_request("example.com", method, [f"{name}: {value}" for name, value in headers.items()])
    answer, expected = live.get(method=method, headers=headers), explain(live.model, request)
    assert (expected.status or 200) == answer.status
    return answer, expected


def allow(*rules):
    return {"accessPolicy": {"allow": list(rules)}}


def sets(claim, **fields):
    return {"jwtProviders": [provider(claimHeaders=[{"claim": claim, "header": "X-Claim"}], **fields)]}


@pytest.mark.parametrize(
    ("claim", "claims", "value"),
    [
        ("sub", {"sub": "ann 100%"}, "ann 100%"),
        ("a.b", {"a": {"b": ["x", 12345678901, None, False, 0.5, {"c": 1}, "y"]}}, "x,12345678901,false,y"),
        ("https://a.org/ok", {"https://a.org/ok": False}, "false"),
        *(("a", {"a": each}, None) for each in ("", " a", "a\r\nx-admin: 1", "a\0b", {"b": "c"}, [], None)),
        ("a.b", {"a": "b"}, None),
        ("a", {}, None),
    ],
    ids=repr,
)
def test_a_claim_replaces_every_copy_of_its_header(live, claim, claims, value):
    serve(live, sets(claim))
    answer, expected = ask(live, "GET", ISSUER.bearer(**claims) | {"x-claim": "eve", "x_claim": "eve"})
    for headers in answer.seen["headers"], dict(expected.likeliest.sent.headers):
        got = [headers.get(name) for name in ("x-claim", "x_claim", "x-admin")]
        assert got == [value, None, None]


def test_the_outer_policy_decides_a_headers_claim(live):
    serve(live, sets("sub"), sets("name"))
    assert ask(live, "GET", ISSUER.bearer(sub="ann", name="bob"))[0].seen["headers"]["x-claim"] == "ann"


@pytest.mark.parametrize("names", [["Host"], ["x-isoline-marks"], ["x-a", "X_A"]], ids=str)
def test_a_bad_header_closes_the_rule(live, names):
    headers = [{"claim": "sub", "header": each} for each in names]
    serve(live, {"jwtProviders": [provider(claimHeaders=headers)]})
    assert live.get(headers=ISSUER.bearer(sub="ann")).fate == 500
    assert f"claimHeaders[{len(names) - 1}].header" in live.findings("RoutePolicy/policy-0")[0]


def test_the_rule_that_an_authorization_server_selects_has_its_headers_and_rules(live):
    matches = [{"headers": [{"name": "x-user", "value": "staff"}]}]
    web = route("web", ruled("app", by="staff", matches=matches), ruled("app"))
    policies = policy(**TOKENS), policy("staff", **sets("sub"), **allow({"scopes": ["staff"]}))
    with HttpServer("auth", lambda _: Reply(headers={"x-user": "staff"})) as server:
        edge = gateway(listener(filters={"requests": [external_auth(allowedResponseHeaders=["x-user"])]}))
        live.become(edge, live.backends("app"), backend("auth", server.port), ISSUER.secret(), web, policies)
        assert live.get(headers=ISSUER.bearer(sub="bob")).fate == 403
        headers = ISSUER.bearer(sub="ann", scope="staff") | {"x-claim": "eve"}
        assert live.get(headers=headers).seen["headers"]["x-claim"] == "ann"


@pytest.mark.parametrize(
    ("method", "claims", "status"),
    [
        *(("GET", {"scope": each}, 200) for each in ("read orders", "a orders b read c", ["orders", "read"])),
        ("GET", {"scp": ["read", "orders"]}, 200),
        *(("GET", {"scope": each}, 403) for each in ("read", "reader orders", "read,orders", "")),
        ("POST", {"scope": "read orders"}, 403),
        *(
            ("POST", {"realm": {"roles": each}, "ok": True}, 200)
            for each in ("admin", ["a", "admin"], 7, [7])
        ),
        *(("POST", {"realm": {"roles": each}, "ok": True}, 403) for each in ("a admin", [["admin"]], {}, 8)),
        ("POST", {"realm": {"roles": "admin"}, "ok": False}, 403),
        ("POST", {"realm.roles": "admin", "ok": "true"}, 403),
        ("PUT", {"https://a.org/team": "shop"}, 200),
        ("GET", {}, 403),
    ],
    ids=repr,
)
def test_a_request_must_meet_one_access_rule(live, method, claims, status):
    serve(live, TOKENS | allow(*RULES))
    assert ask(live, method, ISSUER.bearer(**claims))[0].status == status


def test_with_no_verified_token_only_methods_count(live):
    serve(live, allow({"methods": ["GET"]}, {"scopes": ["write"]}))
    token = ISSUER.bearer(scope="write")
    assert [ask(live, method, token)[0].status for method in ("GET", "POST")] == [200, 403]


def test_every_policys_rules_must_pass(live):
    serve(live, TOKENS | allow({"scopes": ["a"]}), allow({"scopes": ["b"]}))
    tokens = (ISSUER.bearer(scope=each) for each in ("a", "b", "a b"))
    assert [ask(live, "GET", each)[0].status for each in tokens] == [403, 403, 200]


def test_a_token_for_one_provider_grants_nothing_at_another(live):
    other = Issuer()
    inner = {"jwtProviders": [provider(secret="other", issuer="inner")]} | allow({"scopes": ["a"]})
    serve(live, {"jwtProviders": [provider(issuer="outer")]}, inner, more=[other.secret("other")])
    token = other.bearer(iss="inner")["authorization"].removeprefix("Bearer ")
    assert live.get(path=f"/?access_token={token}", headers=ISSUER.bearer(iss="outer", scope="a")).fate == 401


@pytest.mark.parametrize(
    ("method", "origin", "status"),
    [
        *(("POST", each, 200) for each in (None, "http://example.com", "https://partner.org")),
        *((each, "https://evil.org", 403) for each in ("POST", "PUT", "PATCH", "DELETE")),
        *(
            ("POST", each, 403)
            for each in ("null", "http://partner.org", "http://example.com:81", "http://é")
        ),
        ("POST", "https://example.com.evil.org", 403),
        ("GET", "https://evil.org", 200),
    ],
)
def test_another_origins_page_changes_nothing(live, method, origin, status):
    serve(live, {"csrfPolicy": {"additionalOrigins": ["https://partner.org"]}})
    assert ask(live, method, {"origin": origin} if origin else {})[0].status == status


def test_an_inner_policy_trusts_no_further_origin(live):
    serve(live, {"csrfPolicy": {}}, {"csrfPolicy": {"additionalOrigins": ["https://partner.org"]}})
    assert ask(live, "POST", {"origin": "https://partner.org"})[0].status == 403
