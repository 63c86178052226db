"""A team's own keys and servers cannot lift, spend or read what another namespace has set up."""

import pytest

from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from tests.support.credentials import secret
from tests.support.documents import backend_ref, gateway, listener, route, rule
from tests.support.httpproxy import Issuer, extension, provider, root, to
from tests.support.logins import Provider, Visitor
from tests.support.policies import EVERYONE, attached, child, parent_ref, policy, ruled, uses
from tests.support.servers import HttpServer, Reply

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

OURS, THEIRS = Issuer(), Issuer()
TOKENS = {"jwtProviders": [provider(issuer="company")]}
ADMINS = {"accessPolicy": {"allow": [{"claims": [{"claim": "role", "values": ["admin"]}]}]}}
ORIGIN = "http://example.com"


@pytest.fixture
def login():
    with Provider.running() as instance:
        instance.user("ann", email="ann@example.com")
        yield instance


def serve(live, *more):
    keys = OURS.secret(), THEIRS.secret("b/keys")
    live.become(gateway(listener(**EVERYONE)), live.backends("app", "b/app"), keys, more)


def status(live, issuer, path="/", **claims):
    headers = issuer.bearer(iss="company", **claims)
    request = parse_request(f"example.com{path}", headers=[": ".join(each) for each in headers.items()])
    answer = live.get(path=path, headers=headers)
    assert answer.status in (explain(live.model, request).status or 200, 429)
    return answer.status


def test_a_gateways_access_rules_take_only_its_own_namespaces_tokens(live):
    routes = route("web", ruled("app", "/ours")), route("b/web", ruled("app", "/theirs"))
    serve(live, attached(**ADMINS), routes, policy(**TOKENS), policy("b/policy", **TOKENS))
    assert status(live, OURS, "/ours", role="admin") == 200
    assert status(live, THEIRS, "/theirs", role="admin") == 403


def test_a_childs_token_does_not_meet_its_parents_access_rules(live):
    delegates = {"delegationPolicy": {"allowedRoutes": {"namespaces": {"from": "All"}}}}
    parent = route("parent", ruled(prefix="/shop", name="shop"))
    kid = child("b/child", ruled("app", "/shop"), parentRefs=[parent_ref()])
    for access, expected in ({}, 200), (ADMINS, 403):
        serve(live, parent, kid, policy(**delegates, **access), policy("b/policy", **TOKENS))
        assert status(live, THEIRS, "/shop", role="admin") == expected


@pytest.mark.parametrize(
    "checked",
    [ruled("app"), rule(backendRefs=[backend_ref("app", filters=[uses()])])],
    ids=["rule", "backend"],
)
def test_a_teams_access_rules_take_the_gateways_token(live, checked):
    serve(live, attached(**TOKENS), route("b/web", checked), policy("b/policy", **ADMINS))
    assert [status(live, OURS, role=each) for each in ("admin", "guest")] == [200, 403]


def limit(requests):
    return {"rateLimitPolicy": {"local": {"requests": requests, "unit": "hour", "per": {"credential": {}}}}}


@pytest.mark.parametrize("name", ["ann", "ann" * 50], ids=len)
def test_a_teams_token_spends_no_other_teams_limit(live, name):
    routes = route("web", ruled("app", "/ours")), route("b/web", ruled("app", "/theirs"))
    serve(live, attached("fair", **limit(1)), routes, policy(**TOKENS), policy("b/policy", **TOKENS))
    asked = [(THEIRS, "/theirs")] * 2 + [(OURS, "/ours")] * 2
    assert [status(live, *each, sub=name) for each in asked] == [200, 429, 200, 429]


@pytest.mark.parametrize(
    "theirs", [TOKENS, {"apiKeyPolicy": {"secretName": "clients"}}], ids=["token", "key"]
)
def test_a_teams_credentials_multiply_no_outer_limit(live, request, theirs):
    keys = attached("keys", apiKeyPolicy={"secretName": "clients", "header": "x-outer"})
    secrets = secret("clients", ann="apple", bob="pear"), secret("b/clients", a="a", b="b")
    fair = attached(f"fair-{request.node.callspec.id}", **limit(1))
    serve(live, keys, fair, secrets, route("b/web", ruled("app")), policy("b/policy", **theirs))
    asked = (
        {"x-outer": outer, "x-api-key": name} | THEIRS.bearer(iss="company", sub=name)
        for outer, name in (("apple", "a"), ("apple", "b"), ("pear", "b"))
    )
    assert [live.get(headers=each).status for each in asked] == [200, 429, 200]


def test_a_teams_token_replaces_neither_a_logins_subject_nor_its_headers(live, login):
    spec, client = login.client(ORIGIN, "baseline")
    email = {"claimHeaders": [{"claim": "email", "header": "x-email"}]}
    routes = route("web", rule("app", "/ours")), route("b/web", ruled("app", "/theirs"))
    theirs = policy("b/policy", jwtProviders=[provider(**email)])
    serve(live, attached(oidcPolicy=spec | email, **limit(2)), client, routes, theirs)
    ann = Visitor(live, login)
    assert ann.visit("/ours") == 200
    assert ann.get("/theirs", **THEIRS.bearer(sub="1", email="eve@example.com")) == 200
    assert ann.seen["headers"]["x-email"] == "ann@example.com"
    assert ann.get("/theirs", **THEIRS.bearer(sub="2")) == 429


@pytest.mark.parametrize(("namespace", "is_own"), [("default", True), ("b", False)])
def test_only_its_own_namespaces_server_gets_a_logins_cookies(live, login, namespace, is_own):
    spec, client = login.client(ORIGIN)
    staff = [{"path": {"value": "/b/staff"}, "headers": [{"name": "x-user", "value": "staff"}]}]
    rules = ruled("app", "/app"), ruled("app", matches=staff)
    web = route("web", *rules, hostnames=["example.com"], created=2020, parentRefs=[{"name": "isoline"}])
    with HttpServer("auth", lambda _: Reply(headers={"x-user": "staff"})) as server:
        asked = {"allowedAuthorizationHeaders": [{"exact": "cookie"}]}
        settings = asked | {"allowedUpstreamHeaders": [{"exact": "x-user"}]}
        check = {"extensionRef": {"name": "auth"}, "serviceType": "http", "httpSettings": settings}
        proxy = root(to("app", "/b"), name=f"{namespace}/root", fqdn="example.com", authorization=check)
        auth = extension(f"{namespace}/auth", server.port, protocol="http/1.1")
        edge = gateway(listener(**EVERYONE), name="isoline")
        live.become(edge, live.backends("app", "b/app"), web, client, policy(oidcPolicy=spec), proxy, auth)
        ann = Visitor(live, login)
        ann.cookies["theme"] = "dark"
        assert (ann.visit("/app"), ann.get("/b")) == (200, 200)
        assert ann.seen["headers"]["cookie"] == "theme=dark"
        assert ann.get("/b/staff") == (200 if is_own else 302)
        assert "theme=dark" in repr(server.requests)
        assert ("__Host-" in repr(server.requests)) == is_own
