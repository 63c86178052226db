"""A team's own keys and servers cannot lift, spend or read what another namespace has set up."""

import pytest

from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from isoline.render.state import client_buckets
from tests.support.credentials import secret
from tests.support.documents import backend_ref, document, gateway, listener, route, rule
from tests.support.httpproxy import Issuer, extension, provider, root, to
from tests.support.logins import Provider, Visitor
from tests.support.policies import EVERYONE, attached, child, parent_ref, policy, ruled, setting, target, uses
from tests.support.rate_limits import RateLimitServer, limits_grant
from tests.support.servers import GrpcAuthServer, HttpServer, Reply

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


def test_a_teams_many_credentials_refill_no_other_teams_bucket(live, monkeypatch):
    monkeypatch.setattr(client_buckets, "MAX_CLIENTS", 2)
    routes = route("web", ruled("app", "/ours")), route("b/web", ruled("app", "/theirs"))
    serve(live, attached("small", **limit(1)), routes, policy(**TOKENS), policy("b/policy", **TOKENS))
    assert status(live, OURS, "/ours", sub="ann") == 200
    assert [status(live, THEIRS, "/theirs", sub=each) for each in "abcda"] == [200] * 5
    assert status(live, OURS, "/ours", sub="ann") == 429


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


def counting(header):
    entry = {"requestHeader": {"headerName": header, "descriptorKey": "key"}}
    return {"rateLimitPolicy": {"global": {"descriptors": [{"entries": [entry]}]}}}


def counted_by(limits, name="gateway", **of_listener):
    service = {"rateLimitServicePolicy": {"extensionService": "limits"}}
    reference = {"group": "isoline.dev", "kind": "GatewayParameters", "name": "own"}
    return [
        document("isoline.dev/v1alpha1", "GatewayParameters", "own", spec=service),
        gateway(listener(**EVERYONE, **of_listener), name=name, infrastructure={"parametersRef": reference}),
        extension("limits", limits.port),
        limits_grant("b"),
    ]


KEYS = {"apiKeyPolicy": {"secretName": "clients"}}
SERVER = {"extensionRef": {"name": "auth"}}
HTTP_SERVER = {
    "serviceType": "http",
    "httpSettings": {
        "allowedAuthorizationHeaders": [{"prefix": "x-"}],
        "allowedUpstreamHeaders": [{"exact": "x-user"}],
    },
}
TOKEN = THEIRS.bearer(iss="company")


@pytest.mark.parametrize(
    ("outer", "inner", "headers"),
    [
        (KEYS, counting("x-api-key"), {"x-api-key": "apple"}),
        (
            KEYS,
            counting("x-api-key") | {"authorization": SERVER | {"authPolicy": {"context": {"a": "b"}}}},
            {"x-api-key": "apple"},
        ),
        (KEYS | counting("x-api-key"), {}, {"x-api-key": "apple"}),
        (counting("authorization"), TOKENS, TOKEN),
    ],
    ids=["team's limit", "context", "Gateway's limit", "token"],
)
def test_only_the_rate_limit_service_gets_a_credential_that_a_limit_counts(live, outer, inner, headers):
    ((name, value),) = headers.items()
    copying = setting(x_one=f"%REQ({name})%", x_two=f"%REQ(x-isoline-counted-{name})%")
    web = route("b/web", ruled(backendRefs=[backend_ref("app", filters=[uses("copying")])]))
    with GrpcAuthServer(lambda _: Reply()) as auth, RateLimitServer() as limits:
        live.become(
            [counted_by(limits), live.backends("b/app"), web, extension("b/auth", auth.port)],
            [attached(**outer), secret("clients", ann="apple"), THEIRS.secret("b/keys")],
            policy("b/policy", **{"authorization": SERVER} | inner),
            policy("b/copying", requestHeadersPolicy=copying),
        )
        seen = live.get(headers=headers).seen["headers"]
    assert [descriptors for _, descriptors in limits.requests] == [[[("key", value)]]]
    (asked,) = auth.requests
    assert value not in repr([asked.headers, seen])


@pytest.mark.parametrize("is_counted", [True, False], ids=["stays", "leaves"])
def test_a_counted_key_reaches_nobody_when_a_server_reroutes(live, is_counted):
    moved = [{"headers": [{"name": "x-user", "value": "staff"}]}]
    rules = ruled("app"), (ruled if is_counted else rule)("app", matches=moved)
    web = route(
        "b/web", *rules, hostnames=["example.com"], parentRefs=[{"name": "isoline", "namespace": "default"}]
    )
    proxy = root(to("app", "/other"), name="b/root", fqdn="example.com", authorization=SERVER | HTTP_SERVER)
    with (
        HttpServer("auth", lambda _: Reply(headers={"x-user": "staff"})) as auth,
        RateLimitServer() as limits,
    ):
        live.become(
            [counted_by(limits, "isoline"), live.backends("b/app"), web, proxy],
            [attached("baseline", target("isoline"), **KEYS), secret("clients", ann="apple")],
            [
                policy("b/policy", **counting("x-api-key")),
                extension("b/auth", auth.port, protocol="http/1.1"),
            ],
        )
        seen = live.get(headers={"x-api-key": "apple"}).seen["headers"]
    assert [descriptors for _, descriptors in limits.requests] == [[[("key", "apple")]]] * is_counted
    assert seen["x-user"] == "staff"
    assert "apple" not in repr([auth.requests[0].headers, seen])


def test_a_server_does_not_take_a_counted_header_for_a_claim(live):
    claims = {"jwtProviders": [provider(claimHeaders=[{"claim": "sub", "header": "x-user"}])]}
    with GrpcAuthServer(lambda _: Reply()) as auth, RateLimitServer() as limits:
        live.become(
            [counted_by(limits), live.backends("b/app"), route("b/web", ruled("app"))],
            [attached(**counting("x-user")), THEIRS.secret("b/keys"), extension("b/auth", auth.port)],
            policy("b/policy", authorization=SERVER, **claims),
        )
        assert live.get(headers={"x-user": "admin"} | THEIRS.bearer(sub="bob")).status == 200
    assert "x-user" not in auth.requests[0].headers


def test_a_teams_server_cannot_change_what_a_listeners_filter_counts_by(live):
    with GrpcAuthServer(lambda _: Reply(headers={"x-user": "bob"})) as auth, RateLimitServer() as limits:
        live.become(
            [counted_by(limits, filters={"requests": [uses()]}), policy(**counting("x-user"))],
            [live.backends("b/app"), route("b/web", ruled("app")), extension("b/auth", auth.port)],
            policy("b/policy", authorization=SERVER),
        )
        assert live.get(headers={"x-user": "ann"}).status == 200
        live.put(policy("b/policy", authorization=SERVER | {"authPolicy": {"context": {"a": "b"}}}))
        assert live.get(headers={"x-user": "ann"}).status == 500
    assert limits.requests[0][1] == [[("key", "ann")]]
    assert "counts requests by a header" in str(live.findings("HTTPRoute/b/web"))


@pytest.mark.parametrize(("is_grpc", "user"), [(True, "ann"), (False, "ann"), (False, None)])
def test_a_teams_key_does_not_count_for_a_header_that_the_gateways_server_sets(live, is_grpc, user):
    def naming(_):
        return Reply(headers={"x-user": user} if user else {})

    check, protocol = (SERVER, "h2c") if is_grpc else (SERVER | HTTP_SERVER, "http/1.1")
    with (
        GrpcAuthServer(naming) if is_grpc else HttpServer("auth", naming) as auth,
        RateLimitServer() as limits,
    ):
        live.become(
            [counted_by(limits), live.backends("b/app"), route("b/web", ruled("app"))],
            [
                attached(authorization=check, **counting("x-user")),
                extension("auth", auth.port, protocol=protocol),
            ],
            [
                policy("b/policy", apiKeyPolicy={"secretName": "own", "header": "x-user"}),
                secret("b/own", a="bob"),
            ],
        )
        assert live.get(headers={"x-user": "bob"}).status == 200
    assert [descriptors for _, descriptors in limits.requests] == ([[[("key", user)]]] if user else [])
