"""Who a RoutePolicy lets in, through a real Envoy."""

import itertools
import json

import pytest

from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from tests.support.credentials import secret
from tests.support.documents import backend, backend_ref, document, gateway, route, rule
from tests.support.features import external_auth, grant, pairs
from tests.support.httpproxy import Issuer, extension, provider
from tests.support.policies import EVERYONE, addresses, child, policy, ruled, uses
from tests.support.rate_limits import RateLimitServer
from tests.support.servers import (
    GrpcAuthServer,
    HttpServer,
    Reply,
    grpc_channel,
    grpc_fate,
    refusing_port,
)

MAIN, OTHER = Issuer(), Issuer()
KEYS = MAIN.secret(), OTHER.secret("other")
LOOPBACK, ELSEWHERE = addresses("127.0.0.0/8"), addresses("192.0.2.0/24")
AUTH = {"extensionRef": {"name": "auth"}}


def site(live, *more, **spec):
    """The policy guards `/in` and the gRPC service `In`. All else is open."""
    calls = ruled("app", matches=[{"method": {"service": "In"}}])
    live.become(
        [gateway(), live.backends("app", "open"), policy(**spec)],
        route("web", ruled("app", "/in"), rule("open")),
        route("calls", calls, rule("open"), kind="GRPCRoute"),
        more,
    )


def fates(live, **headers):
    """Of a request and of a call."""
    assert live.get().fate == "open"
    with grpc_channel(live) as channel:
        return live.get(path="/in", headers=headers).fate, grpc_fate(channel, "/In/Get", **headers)


PASSED, DENIED = ("app", "app"), (403, "PERMISSION_DENIED")
UNKNOWN, LIMITED = (401, "UNAUTHENTICATED"), (429, "UNAVAILABLE")


@pytest.mark.parametrize(
    ("spec", "fate"),
    [
        ({"ipAllowPolicy": ELSEWHERE + LOOPBACK}, PASSED),
        ({"ipAllowPolicy": ELSEWHERE}, DENIED),
        ({"ipAllowPolicy": addresses("192.0.2.1", source="Remote")}, DENIED),
        ({"ipDenyPolicy": ELSEWHERE}, PASSED),
        ({"ipDenyPolicy": LOOPBACK}, DENIED),
    ],
)
def test_ip_lists_are_not_fooled_by_a_header(live, spec, fate):
    site(live, **spec)
    assert fates(live, **{"x-forwarded-for": "192.0.2.1"}) == fate


def test_a_lone_provider_is_required_with_its_claims(live):
    site(live, KEYS, jwtProviders=[provider(issuer="me", audiences=["shop"])])
    claims = {"iss": "me", "aud": "shop"}
    assert fates(live, **MAIN.bearer(**claims)) == PASSED
    assert fates(live) == fates(live, **OTHER.bearer(**claims)) == UNKNOWN
    assert fates(live, **MAIN.bearer(**claims, exp=1000)) == UNKNOWN
    assert fates(live, **MAIN.bearer(iss="you", aud="shop")) == UNKNOWN
    assert fates(live, **MAIN.bearer(iss="me", aud="bank")) == DENIED


@pytest.mark.parametrize(
    ("choice", "wanted"),
    [({}, [PASSED, UNKNOWN]), ({"require": "other"}, [UNKNOWN, PASSED]), ({"disabled": True}, [PASSED] * 2)],
)
def test_which_of_several_providers_is_required(live, choice, wanted):
    providers = [provider(default=True), provider("other", "other")]
    site(live, KEYS, jwtProviders=providers, jwtVerificationPolicy=choice)
    assert [fates(live, **each.bearer()) for each in (MAIN, OTHER)] == wanted


@pytest.mark.parametrize("forward", [False, True])
def test_keys_from_a_server_and_whether_the_backend_sees_the_token(live, forward):
    with HttpServer("keys", lambda _: Reply(body=json.dumps({"keys": [MAIN.key]}).encode())) as server:
        remote = {"uri": f"http://127.0.0.1:{server.port}/keys", "timeout": "10s"}
        site(live, jwtProviders=[{"name": "main", "remoteJWKS": remote, "forwardJWT": forward}])
        assert [fates(live, **each.bearer()) for each in (MAIN, OTHER)] == [PASSED, UNKNOWN]
        assert ("authorization" in live.get(path="/in", headers=MAIN.bearer()).seen["headers"]) == forward


def test_a_child_adds_to_the_parents_token_check_and_cannot_disable_it(live):
    live.become(
        [gateway(), live.backends("shop/cart"), MAIN.secret(), MAIN.secret("shop/keys")],
        policy(delegationPolicy=EVERYONE, jwtProviders=[provider(issuer="me")]),
        policy("shop/more", jwtProviders=[provider(audiences=["shop"], forwardJWT=True)]),
        policy("shop/less", jwtVerificationPolicy={"disabled": True}),
        route("parent", ruled(name="shop")),
        child("shop/cart", ruled("cart", "/more", by="more"), ruled("cart", "/less", by="less")),
    )
    tokens = {}, MAIN.bearer(iss="you", aud="shop"), MAIN.bearer(iss="me"), MAIN.bearer(iss="me", aud="shop")
    assert [[live.get(path=path, headers=each).fate for each in tokens] for path in ("/more", "/less")] == [
        [401, 401, 403, "cart"],
        [401, 401, "cart", "cart"],
    ]
    assert "authorization" not in live.get(path="/more", headers=tokens[-1]).seen["headers"]


def by_key(request):
    return Reply(200, {"x-user": "ann"}) if request.headers.get("authorization") == "key" else Reply(403)


def test_a_grpc_authorization_server(live):
    with GrpcAuthServer(by_key) as server:
        spec = AUTH | {
            "authPolicy": {"context": {"zone": "staff"}},
            "withRequestBody": {"maxRequestBytes": 9},
        }
        site(live, extension("auth", server.port), authorization=spec)
        assert (fates(live), fates(live, authorization="key")) == (DENIED, PASSED)
        answer = live.get(path="/in", method="POST", body="hello", headers={"authorization": "key"})
        assert answer.seen["headers"]["x-user"] == "ann"
        assert (server.requests[-1].context, server.requests[-1].text) == ({"zone": "staff"}, "hello")
        live.put(policy(authorization=AUTH | {"authPolicy": {"disabled": True}}))
        assert fates(live) == PASSED


def test_an_http_authorization_server(live):
    settings = {"pathPrefix": "/check", "allowedUpstreamHeaders": [{"exact": "x-user"}]}
    with HttpServer("auth", by_key) as server:
        spec = AUTH | {"serviceType": "http", "httpSettings": settings}
        site(live, extension("auth", server.port, protocol="http/1.1"), authorization=spec)
        assert (fates(live), fates(live, authorization="key")) == (DENIED, PASSED)
        assert live.get(path="/in", headers={"authorization": "key"}).seen["headers"]["x-user"] == "ann"
        assert server.requests[-1].path == "/check/in"


@pytest.mark.parametrize(("fail_open", "fate"), [(False, DENIED), (True, PASSED)])
def test_an_authorization_server_that_is_down(live, fail_open, fate):
    with refusing_port() as port:
        site(live, extension("auth", port), authorization=AUTH | {"failOpen": fail_open})
        assert fates(live) == fate


def test_another_namespaces_authorization_server_needs_a_grant(live):
    with GrpcAuthServer(by_key) as server:
        spec = {"extensionRef": {"name": "auth", "namespace": "staff"}}
        site(live, extension("staff/auth", server.port), authorization=spec)
        assert live.verdicts("RoutePolicy/policy")["ResolvedRefs"] == "False/RefNotPermitted"
        assert fates(live, authorization="key") == (500, "UNAVAILABLE")
        permit = grant("staff", "RoutePolicy", "ExtensionService", group="projectcontour.io")
        permit["spec"]["from"][0]["group"] = "isoline.dev"
        live.put(permit)
        assert (fates(live), fates(live, authorization="key")) == (DENIED, PASSED)


def test_a_local_limit_has_a_bucket_for_each_rule(live):
    limit = {"requests": 1, "unit": "hour", "burst": 1, "responseHeadersToAdd": pairs(retry_after="60")}
    site(live, rateLimitPolicy={"local": limit})
    assert [fates(live) for _ in range(3)] == [PASSED, PASSED, LIMITED]
    assert live.get(path="/in").headers["retry-after"] == "60"
    live.put(policy(rateLimitPolicy={"local": {"requests": 1, "unit": "hour", "responseStatusCode": 503}}))
    assert [live.get(path="/in").fate for _ in range(2)] == ["app", 503]


def test_a_global_limit_is_counted_by_the_gateways_service(live):
    entries = [
        {"genericKey": {"value": "in"}},
        {"requestHeader": {"headerName": "user", "descriptorKey": "u"}},
    ]
    site(live, rateLimitPolicy={"global": {"descriptors": [{"entries": entries}]}})
    assert "has no rate-limit service" in live.conditions("HTTPRoute/web")["ResolvedRefs"]["message"]
    assert live.get(path="/in").fate == 500

    service = {"rateLimitServicePolicy": {"extensionService": "limits", "domain": "shop"}}
    reference = {"group": "isoline.dev", "kind": "GatewayParameters", "name": "own"}
    live.put(
        document("isoline.dev/v1alpha1", "GatewayParameters", "own", spec=service),
        gateway(infrastructure={"parametersRef": reference}),
    )
    assert fates(live, user="ann") == (500, "UNAVAILABLE")
    with RateLimitServer(limit=2) as server:
        live.put(extension("limits", server.port))
        assert [fates(live, user=each) for each in ("ann", "ann", "bob")] == [PASSED, LIMITED, PASSED]
    assert server.requests[0] == ("shop", [[("generic_key", "in"), ("u", "ann")]])


@pytest.mark.parametrize(
    ("backend", "answer", "status", "counted"),
    [
        ("app", {}, 429, True),
        (None, {"directResponsePolicy": {"statusCode": 202}}, 202, False),
        ("absent", {}, 500, False),
    ],
)
def test_explain_lists_a_global_limit_only_where_envoy_asks_the_service(
    live, backend, answer, status, counted
):
    service = {"rateLimitServicePolicy": {"extensionService": "limits", "domain": "shop"}}
    reference = {"group": "isoline.dev", "kind": "GatewayParameters", "name": "own"}
    limit = {"global": {"descriptors": [{"entries": [{"genericKey": {"value": "in"}}]}]}}
    with RateLimitServer(limit=0) as server:
        live.become(
            document("isoline.dev/v1alpha1", "GatewayParameters", "own", spec=service),
            gateway(infrastructure={"parametersRef": reference}),
            extension("limits", server.port),
            live.backends("app"),
            policy(rateLimitPolicy=limit, **answer),
            route("web", ruled(backend)),
        )
        assert live.get().fate == status
    (outcome,) = explain(live.model, parse_request("example.com")).outcomes
    assert ("global rate limit" in [step.name for step in outcome.steps]) == counted


def limited_parent(live, limits, entry, *children):
    service = {"rateLimitServicePolicy": {"extensionService": "limits", "domain": "shop"}}
    reference = {"group": "isoline.dev", "kind": "GatewayParameters", "name": "own"}
    live.become(
        document("isoline.dev/v1alpha1", "GatewayParameters", "own", spec=service),
        gateway(infrastructure={"parametersRef": reference}),
        [extension("limits", limits.port), live.backends("app")],
        policy(
            delegationPolicy=EVERYONE, rateLimitPolicy={"global": {"descriptors": [{"entries": [entry]}]}}
        ),
        route("parent", ruled(None, "/", name="shop")),
        children,
    )


BY_USER = {"requestHeader": {"headerName": "X-User", "descriptorKey": "u"}}
IF_ANN = {
    "requestHeaderValueMatch": {
        "headers": [{"name": "x-user", "exact": "ann"}],
        "expectMatch": True,
        "value": "a",
    }
}


@pytest.mark.parametrize("entry", [BY_USER, IF_ANN], ids=["value", "match"])
@pytest.mark.parametrize("protocol", ["HTTP", "GRPC"])
def test_a_childs_server_cannot_change_what_the_parent_counts_by(live, protocol, entry):
    serial = itertools.count()

    def renaming(_):
        return Reply(200, {"x-user": f"user-{next(serial)}", "x-role": "admin"})

    auth = HttpServer("auth", renaming) if protocol == "HTTP" else GrpcAuthServer(renaming)
    copied = {"allowedResponseHeaders": ["x-user", "x-role"]} if protocol == "HTTP" else {}
    with auth, RateLimitServer(limit=1) as limits:
        checked = child("child", rule("app", filters=[external_auth(protocol, **copied)]))
        limited_parent(live, limits, entry, backend("auth", auth.port), checked)
        first, second = (live.get(headers={"x-user": "ann"}) for _ in range(2))
    assert (first.seen["headers"]["x-role"], second.fate) == ("admin", 429)


def test_a_childs_server_with_a_context_is_closed_under_a_parent_that_counts_by_a_header(live):
    with GrpcAuthServer(lambda _: Reply()) as auth, RateLimitServer() as limits:
        own = policy("own", authorization=AUTH | {"authPolicy": {"context": {"a": "b"}}})
        limited_parent(
            live, limits, BY_USER, extension("auth", auth.port), own, child("child", ruled("app", by="own"))
        )
        assert live.get().fate == 500
    assert "cannot have a context" in live.findings("HTTPRoute/child")[0]


def test_a_childs_token_check_cannot_hide_the_header_that_the_parent_counts_by(live):
    entry = {"requestHeader": {"headerName": "authorization", "descriptorKey": "u"}}
    with RateLimitServer(limit=1) as limits:
        own = policy("own", jwtProviders=[provider()])
        limited_parent(live, limits, entry, KEYS, own, child("child", ruled("app", by="own")))
        first, second = (live.get(headers=MAIN.bearer()) for _ in range(2))
    assert ("authorization" in first.seen["headers"], second.fate) == (False, 429)


@pytest.mark.parametrize(
    "spec",
    [
        {"apiKeyPolicy": {"secretName": "clients", "header": "x-user"}},
        {"apiKeyPolicy": {"secretName": "clients", "header": "x_user", "forwardKey": True}},
        {"apiKeyPolicy": {"secretName": "clients", "clientHeader": "x_user"}},
        {"jwtProviders": [provider(claimHeaders=[{"claim": "sub", "header": "x-user"}])]},
    ],
    ids=["key", "spelling", "name", "claim"],
)
def test_a_childs_credentials_cannot_change_what_the_parent_counts_by(live, spec):
    headers = dict.fromkeys(("x-user", "x_user", "x-api-key"), "apple") | MAIN.bearer(sub="bob")
    with RateLimitServer() as limits:
        own = policy("own", **spec), secret("clients", ann="apple"), child("child", ruled("app", by="own"))
        limited_parent(live, limits, BY_USER, KEYS, *own)
        seen = live.get(headers=headers).seen["headers"]
    assert [descriptors for _, descriptors in limits.requests] == [[[("u", "apple")]]]
    assert ("x-user" in seen) == ("forwardKey" in spec.get("apiKeyPolicy", ()))


def test_a_later_policy_cannot_loosen_an_earlier_one(live):
    site(live, policy("all", ipAllowPolicy=addresses("0.0.0.0/0")), ipAllowPolicy=ELSEWHERE)
    live.put(route("web", ruled("app", "/in", filters=[uses("all")]), ruled("app", by="all")))
    assert [live.get(path=path).fate for path in ("/in", "/")] == [403, "app"]


def test_a_backends_policy_covers_its_share_alone(live):
    site(live, ipAllowPolicy=ELSEWHERE)
    live.put(route("web", rule(backendRefs=[backend_ref("app", filters=[uses()]), backend_ref("open")])))
    assert {live.get().fate for _ in range(40)} == {403, "open"}
