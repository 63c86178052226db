"""A header that the gateway vouches for never comes from the client, in any spelling."""

import pytest
from msgspec.structs import replace

from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from tests.support.configured import compiling
from tests.support.documents import backend, backend_ref, gateway, listener, route, rule
from tests.support.features import external_auth, filter_, pairs
from tests.support.httpproxy import extension, header, root, secure, service, setting, to
from tests.support.ingress import host, ingress, path
from tests.support.live import Live, eventually
from tests.support.pki import Certificate
from tests.support.servers import GrpcAuthServer, HttpServer, Reply

FORGED = {"x-user": "admin", "X_User": "admin", "x.user": "admin", "x_other": "mine"}
ALICE = Reply(200, {"x-user": "alice"})
HOSTNAMES = pytest.mark.parametrize("hostnames", [["example.com"], []], ids=["exact", "wildcard"])


@pytest.fixture
def auth():
    with HttpServer("auth") as server:
        yield server


def serve(live, *documents):
    live.become(gateway(), live.backends("app", "admin"), *documents)


def arriving(live, headers=FORGED, **options):
    seen = live.get(headers=headers, **options).seen["headers"]
    return {name: value for name, value in seen.items() if name in {"x-user", *map(str.lower, headers)}}


def predicted(live, headers=FORGED):
    sent = tuple((name.lower(), value) for name, value in headers.items())
    outcome = explain(live.model, replace(parse_request("example.com/"), headers=sent)).likeliest
    return {name: value for name, value in outcome.sent.headers if name in {"x-user", *dict(sent)}}


def http_server(*copied, **fields):
    settings = {"allowedUpstreamHeaders": list(copied)}
    return {"extensionRef": {"name": "auth"}, "serviceType": "http", "httpSettings": settings, **fields}


@HOSTNAMES
def test_an_http_server_alone_sets_what_is_listed(live, auth, hostnames):
    check = external_auth(allowedResponseHeaders=["X-User"])
    serve(live, backend("auth", auth.port), route("app", rule("app", filters=[check]), hostnames=hostnames))
    assert arriving(live) == predicted(live) == {"x_other": "mine"}
    auth.behaviour = lambda _: ALICE
    assert arriving(live) == {"x-user": "alice", "x_other": "mine"}


def test_the_server_still_sees_a_header_that_it_replaces(live, auth):
    check = external_auth(allowedResponseHeaders=["authorization"])
    serve(live, backend("auth", auth.port), route("app", rule("app", filters=[check])))
    assert arriving(live, {"authorization": "outer"}) == {}
    auth.behaviour = lambda request: Reply(200, {"authorization": f"in {request.headers['authorization']}"})
    assert arriving(live, {"authorization": "outer"}) == {"authorization": "in outer"}


@pytest.mark.parametrize(("reply", "user"), [(Reply(), None), (ALICE, "alice")])
def test_a_second_server_gets_only_what_the_first_sent(live, auth, reply, user):
    auth.behaviour = lambda _: reply
    listed = {"allowedResponseHeaders": ["x-user"]}
    checks = [external_auth(**listed), external_auth(server="second", allowedHeaders=["x-user"], **listed)]
    with HttpServer("second") as second:
        servers = backend("auth", auth.port), backend("second", second.port)
        serve(live, servers, route("app", rule("app", filters=checks)))
        assert arriving(live).get("x-user") == second.requests[0].headers.get("x-user") == user


@pytest.mark.parametrize("name", ["x-user", "x_user"])
@pytest.mark.parametrize("api", ["HTTPRoute", "HTTPProxy", "HTTPProxy with a context"])
def test_what_a_grpc_server_sets_stands_alone(live, name, api):
    context = {"authPolicy": {"context": {"k": "v"}}} if "context" in api else {}
    site = root(to("app"), authorization={"extensionRef": {"name": "auth"}, **context})
    if api == "HTTPRoute":
        site = route("app", rule("app", filters=[external_auth("GRPC")]))
    with GrpcAuthServer(lambda _: Reply(200, {name: "alice"})) as server:
        serve(live, extension("auth", server.port), site)
        for headers in FORGED, dict(reversed(FORGED.items())):
            assert arriving(live, headers) == {name: "alice", "x_other": "mine"}


@pytest.mark.parametrize(
    "copied",
    [{"exact": "X-USER", "ignoreCase": True}, {"prefix": "x-u"}, {"suffix": "-user"}, {"contains": "-us"}],
    ids=str,
)
def test_an_httpproxys_patterns_also_when_the_server_fails_open(live, auth, copied):
    server = extension("auth", auth.port, protocol="http/1.1")
    serve(live, server, root(to("app"), authorization=http_server(copied, failOpen=True)))
    assert predicted(live) == {"x_other": "mine"}
    for reply, user in (Reply(), {}), (ALICE, {"x-user": "alice"}), (Reply(500), {}), (None, {}):
        auth.behaviour = lambda _, reply=reply: reply
        assert arriving(live) == {"x_other": "mine", **user}


def test_a_broad_pattern_leaves_what_the_proxy_needs(live, auth):
    auth.behaviour = lambda _: Reply(200, {"te": "gzip", "expect": "x", "proxy-authorization": "x"})
    server = extension("auth", auth.port, protocol="http/1.1")
    serve(live, server, root(to("app"), authorization=http_server({"contains": "e"})))
    seen = live.get(method="POST", body=b"text", headers=FORGED).seen
    assert (seen["body"], seen["headers"]["x-forwarded-proto"]) == ("text", "http")
    assert not seen["headers"].keys() & {"x-user", "te", "expect", "proxy-authorization"}


def test_a_clients_copy_selects_no_route(live, auth):
    routes = to("app"), to("admin", header("x-user", exact="admin"))
    server = extension("auth", auth.port, protocol="http/1.1")
    serve(live, server, root(*routes, authorization=http_server({"exact": "x-user"})))
    assert live.get(headers=FORGED).fate == "app"
    auth.behaviour = lambda _: Reply(200, {"x-user": "admin"})
    assert live.get().fate == "admin"


def test_a_removal_never_leads_to_a_rule_whose_checks_were_not_met(live, auth):
    check = external_auth(allowedResponseHeaders=["x-user"])
    by_header = rule("app", matches=[{"headers": [{"name": "x-user", "value": "admin"}]}], filters=[check])
    serve(live, backend("auth", auth.port), route("app", by_header, rule("admin")))
    assert live.get(headers=FORGED).fate == "app"


def test_the_configured_server_vouches_for_an_ingress_too():
    with (
        GrpcAuthServer(lambda _: ALICE) as server,
        Live(**compiling("globalExtAuth: {extensionService: default/auth}")) as live,
    ):
        live.become(
            live.backends("app"),
            extension("auth", server.port),
            ingress("app", host("example.com", path("app"))),
        )
        assert arriving(live) == {"x-user": "alice", "x_other": "mine"}


@HOSTNAMES
@pytest.mark.parametrize("on_backend", [False, True])
@pytest.mark.parametrize(
    ("changes", "left"),
    [
        ({"set": pairs(x_user="guest")}, {"x-user": "guest"}),
        ({"set": [{"name": "x_user", "value": "guest"}]}, {"x_user": "guest"}),
        ({"remove": ["X-User"]}, {}),
        ({"remove": ["x_user"]}, {"x-user": "admin"}),
    ],
    ids=str,
)
def test_a_header_modifier_covers_every_spelling(live, hostnames, on_backend, changes, left):
    filters = [filter_("RequestHeaderModifier", **changes)]
    references = [backend_ref("app", filters=filters), backend_ref("admin", weight=0)]
    modified = rule(backendRefs=references) if on_backend else rule("app", filters=filters)
    serve(live, route("app", modified, hostnames=hostnames))
    assert arriving(live) == predicted(live) == {"x_other": "mine", **left}


@pytest.mark.parametrize(
    ("values", "left"),
    [
        ({"x_user": "%REQ(x-absent)%"}, {}),
        ({"x_user": "%REQ(x-absent)%", "x_claimed": "%REQ(x-user)%"}, {"x-user": ""}),
        ({"x_user": "%REQ(x-user):2%"}, {"x-user": "ad"}),
    ],
    ids=str,
)
def test_a_value_that_turns_out_empty_leaves_no_copy_from_the_client(live, values, left):
    serve(live, root(to("app", requestHeadersPolicy=setting(**values))))
    assert arriving(live) == predicted(live) == {"x_other": "mine", **left}


def test_what_the_proxy_writes_has_no_other_spelling(live):
    names = (
        "x_forwarded_for x-forwarded_proto X_Forwarded.Client-Cert x_envoy_internal x-envoy-external_address"
    )
    headers = dict.fromkeys([*names.split(), "x-isoline-new", "x_forwarded_other"], "forged")
    serve(live, route("app", rule("app")))
    assert arriving(live, headers) == predicted(live, headers) == {"x_forwarded_other": "forged"}


def test_a_header_modifier_cannot_write_internal_headers(live):
    modifier = filter_("RequestHeaderModifier", set=pairs(x_isoline_scope="a"), add=pairs(x_isoline_new="b"))
    serve(live, route("app", rule("app", filters=[modifier])))
    assert not [name for name in live.get().seen["headers"] if "isoline" in name]


@pytest.mark.parametrize("fqdn", ["a.example.com", "*.example.com"])
def test_no_internal_header_leaves_a_route_that_follows_redirects(live, auth, fqdn):
    def redirecting(request):
        moved = {"location": f"https://a.example.com{request.path[:-1]}", "x-isoline-chain": "forged"}
        return Reply(302, moved) if request.path != "/" else Reply()

    with HttpServer("app", redirecting) as app, HttpServer("mirror") as mirror:
        following = to(
            ["app", service("mirror", mirror=True)], internalRedirectPolicy={"maxInternalRedirects": 2}
        )
        check = http_server({"exact": "x-user"})
        check["httpSettings"]["allowedAuthorizationHeaders"] = [{"prefix": "x-"}]
        live.become(
            gateway(listener(), listener("tls", 443, "projectcontour.io/https")),
            Certificate("example.com").secret(),
            [backend(each.name, each.port) for each in (app, mirror)],
            extension("auth", auth.port, protocol="http/1.1"),
            secure(following, fqdn=fqdn, authorization=check),
        )
        answers = [
            live.get("a.example.com", each, tls=True, headers={"x-isoline-new": "1"})
            for each in ("/12", "/123")
        ]
        assert [each.fate for each in answers] == ["app", 302]
        eventually(lambda: len(mirror.requests) == 6)
    messages = [*answers, *app.requests, *mirror.requests, *auth.requests]
    assert not [name for each in messages for name in each.headers if "isoline" in name]
