"""The ExternalAuth filter, against real servers of both protocols."""

import time

import pytest

from tests.support.client import exchange
from tests.support.documents import backend, backend_ref, gateway, https, listener, route, rule, service
from tests.support.features import external_auth, filter_
from tests.support.pki import Certificate
from tests.support.servers import GrpcAuthServer, HttpServer, Reply, refusing_port

ALICE = {"authorization": "alice"}


def only_alice(request):
    if request.headers.get("authorization") == "alice":
        return Reply(200, {"x-user": "alice", "x-role": "admin"})
    return Reply(401, {"www-authenticate": "Basic"})


@pytest.fixture(params=["HTTP", "GRPC"])
def protocol(request):
    return request.param


@pytest.fixture
def auth(protocol):
    with HttpServer("auth", only_alice) if protocol == "HTTP" else GrpcAuthServer(only_alice) as server:
        yield server


def protect(live, port, *filters, **spec):
    live.become(
        gateway(listener(), https()),
        Certificate("example.com").secret(),
        live.backends("app", "open"),
        backend("auth", port),
        route("app", rule("app", "/private", filters=list(filters)), **spec),
        route("open", rule("open")),
        route("neighbour", rule("open", "/other"), hostnames=["near.example.com"]),
    )


def test_a_slow_server_has_the_whole_time_limit_for_one_try(live):
    with HttpServer("auth", lambda _: time.sleep(0.5) or Reply()) as slow:
        protect(live, slow.port, external_auth("HTTP"))
        assert (live.get(path="/private").fate, len(slow.requests)) == ("app", 1)


def test_the_server_decides(live, auth, protocol):
    copied = {"allowedResponseHeaders": ["x-user"]} if protocol == "HTTP" else {}
    protect(live, auth.port, external_auth(protocol, **copied))
    denied = live.get(path="/private")
    assert (denied.status, denied.headers["www-authenticate"]) == (401, "Basic")
    allowed = live.get(path="/private", headers=ALICE | {"x-user": "root"})
    assert (allowed.fate, allowed.seen["headers"]["x-user"]) == ("app", "alice")


@pytest.mark.parametrize("hostnames", [["near.example.com"], ["*.example.com"], []], ids=str)
def test_every_way_to_the_rule_is_checked_and_no_other(live, auth, protocol, hostnames):
    protect(live, auth.port, external_auth(protocol), hostnames=hostnames)
    for host in "near.example.com", "NEAR.Example.com:443":
        for way in {}, {"tls": True}, {"tls": True, "sni": None}, {"tls": True, "sni": "else.org"}:
            assert live.get(host, "/private", **way).fate == 401
            assert live.get(host, "/private", headers=ALICE, **way).fate == "app"
            asked = len(auth.requests)
            assert [live.get(host, path, **way).fate for path in ("/other", "/")] == ["open", "open"]
            assert len(auth.requests) == asked


def test_each_request_of_a_connection_is_checked(live, auth, protocol):
    protect(live, auth.port, external_auth(protocol))
    upgrade = {"connection": "upgrade", "upgrade": "websocket"}
    with live.connect() as connection:
        fates = [
            exchange(connection, "a.org", "/private", headers=each).fate for each in (ALICE, {}, upgrade)
        ]
    assert fates == ["app", 401, 401]


@pytest.mark.parametrize("path", ["//private", "/x/../private", "/%70rivate", "/private?a=b", "/private/"])
def test_other_spellings_of_the_path_are_checked(live, path):
    with HttpServer("auth", only_alice) as auth:
        protect(live, auth.port, external_auth())
        assert live.get(path=path).fate == 401


@pytest.mark.parametrize("server", ["auth", "absent"])
def test_no_spelling_gets_around_a_rule_whether_it_works_or_is_closed(live, server):
    prefixes = ["/a/b", "/%7Eme", "/caf%C3%A9", "/users:purge"]
    checked = ["/a/b", "/~me", "/%7eme/x", "/caf%C3%A9", "/caf%c3%a9", "/users:purge"]
    refused = ["/a%2fb", "/x/..%2fa/b", "/a;x/b", "/a/b;x/c", "/;/a/b", "/users%3apurge"]
    others = ["/a/bc;x", "/a;x/c", "/a;b", "/caf%C3%A8", "/users%3alist"]
    with HttpServer("auth", only_alice) as auth:
        protect(live, auth.port)
        live.put(route("app", *(rule("app", p, filters=[external_auth(server=server)]) for p in prefixes)))
        fates = {path: live.get(path=path).fate for path in checked + refused + others}
    assert fates == (
        dict.fromkeys(checked, 401 if server == "auth" else 500)
        | dict.fromkeys(refused, 400)
        | dict.fromkeys(others, "open")
    )


def test_it_fails_closed(live, auth, protocol):
    protect(live, auth.port, external_auth(protocol))
    auth.behaviour = lambda _: None
    fates = {"failing": live.get(path="/private", headers=ALICE).fate}
    with refusing_port() as port:
        live.put(backend("auth", port))
        fates["down"] = live.get(path="/private", headers=ALICE).fate
    live.delete("EndpointSlice/auth")
    fates["no endpoints"] = live.get(path="/private", headers=ALICE).fate
    live.delete("Service/auth")
    fates["absent"] = live.get(path="/private", headers=ALICE).fate
    assert fates == {"failing": 403, "down": 403, "no endpoints": 403, "absent": 500}


@pytest.mark.parametrize("status", [201, 302, 404, 500])
def test_only_200_allows(live, status):
    with HttpServer("auth", lambda _: Reply(status)) as auth:
        protect(live, auth.port, external_auth())
        assert live.get(path="/private").fate == (403 if status == 500 else status)


def test_every_one_of_several_servers_must_allow(live, auth, protocol):
    with HttpServer("second", lambda request: Reply(402 if "poor" in request.path else 200)) as second:
        protect(live, auth.port, external_auth(protocol), external_auth(server="second"))
        live.put(backend("second", second.port))
        assert live.get(path="/private").fate == 401
        assert [live.get(path=f"/private/{who}", headers=ALICE).fate for who in ("poor", "rich")] == [
            402,
            "app",
        ]


def test_a_redirect_is_checked_too(live, auth, protocol):
    protect(live, auth.port)
    filters = [external_auth(protocol), filter_("RequestRedirect", hostname="secret.org")]
    live.put(route("app", rule(prefix="/private", filters=filters)))
    assert [live.get(path="/private", headers=each).status for each in ({}, ALICE)] == [401, 302]


def test_a_backends_own_filter_guards_that_backend_alone(live, auth, protocol):
    protect(live, auth.port)
    references = [backend_ref("app", filters=[external_auth(protocol)]), backend_ref("open")]
    live.put(route("app", rule(prefix="/private", backendRefs=references), hostnames=["*.example.com"]))
    assert {live.get("NEAR.example.com", "/private").fate for _ in range(40)} == {401, "open"}


@pytest.mark.parametrize("allowed", [[], ["X-One"]], ids=str)
def test_which_headers_the_server_sees(live, auth, protocol, allowed):
    protect(live, auth.port, external_auth(protocol, allowedHeaders=allowed))
    live.get(path="/private", tls=True, headers=ALICE | {"x-one": "1", "x-two": "2"})
    (request,) = auth.requests
    assert ("x-one" in request.headers) == (bool(allowed) or protocol == "GRPC")
    assert ("x-two" in request.headers) == (not allowed and protocol == "GRPC")
    assert not [name for name in request.headers if name.startswith("x-isoline")]


def test_an_http_server_gets_the_method_host_and_prefixed_path(live):
    with HttpServer("auth", only_alice) as auth:
        protect(live, auth.port, external_auth(path="/check/", allowedResponseHeaders=["X-User"]))
        seen = live.get(path="/private?q=1", method="POST", body=b"text", headers=ALICE).seen
    (asked,) = auth.requests
    assert (asked.method, asked.path, asked.headers["host"]) == ("POST", "/check/private?q=1", "example.com")
    assert (asked.body, seen["body"]) == (b"", "text")
    assert seen["headers"].keys() & {"x-user", "x-role"} == {"x-user"}


def test_without_a_list_nothing_is_copied(live):
    control = {"upgrade": "h2c", "te": "gzip", "expect": "x", "proxy-authorization": "x", "host": "evil.org"}
    reply = Reply(200, {"content-type": "text/html", "x-user": "alice", **control})
    with HttpServer("auth", lambda _: reply) as auth:
        protect(live, auth.port, external_auth())
        seen = live.get(path="/private", method="POST", body=b"{}", headers={"content-type": "a/json"}).seen
    kept = {"content-type": "a/json", "content-length": "2", "host": "example.com"}
    assert {name: value for name, value in seen["headers"].items() if name in {*kept, *reply.headers}} == kept


@pytest.mark.parametrize("name", ["Upgrade", "TE", "Expect", "Proxy-Authorization", "Host", "HTTP2-Settings"])
def test_a_control_header_in_the_list_closes_the_rule(live, name):
    protect(live, live.echo_port("auth"), external_auth(allowedResponseHeaders=["x-user", name]))
    assert live.get(path="/private").fate == 500


def test_what_the_servers_connection_header_names_is_not_copied(live):
    reply = Reply(200, {"connection": "keep-alive, X-Hop", "x-hop": "1", "x-user": "alice"})
    with HttpServer("auth", lambda _: reply) as auth:
        protect(live, auth.port, external_auth(allowedResponseHeaders=["x-hop", "x-user"]))
        assert live.get(path="/private").seen["headers"].keys() & reply.headers.keys() == {"x-user"}


def test_a_grpc_server_cannot_reframe_the_request(live):
    reply = Reply(200, {"upgrade": "h2c", "te": "gzip", "expect": "x", "x-isoline-x": "1", "x-user": "alice"})
    with GrpcAuthServer(lambda _: reply) as auth:
        protect(live, auth.port, external_auth("GRPC"))
        assert live.get(path="/private").seen["headers"].keys() & reply.headers.keys() == {"x-user"}


@pytest.mark.parametrize("status", [200, 302])
def test_the_servers_cookies_go_to_the_client(live, status):
    reply = Reply(status, {"set-cookie": "part0=a", "Set-Cookie": "part1=b"})
    with HttpServer("auth", lambda _: reply) as auth, HttpServer("app") as app:
        app.behaviour = lambda _: Reply(200, {"set-cookie": "cart=c"})
        protect(live, auth.port, external_auth())
        live.put(backend("app", app.port))
        cookies = live.get(path="/private").headers["set-cookie"].split(",")
    assert sorted(cookies) == ["cart=c"] * (status == 200) + ["part0=a", "part1=b"]
    assert not [each for each in app.requests if "set-cookie" in each.headers]


def test_a_server_that_closes_its_connection_is_asked_again(live):
    replies = [Reply(), None, Reply()]
    with HttpServer("auth", lambda _: replies.pop(0)) as auth:
        protect(live, auth.port, external_auth())
        with live.connect() as connection:
            assert [exchange(connection, "a.org", "/private").fate for _ in range(2)] == ["app", "app"]


def test_a_body_is_forwarded_up_to_the_limit_and_refused_beyond(live, auth, protocol):
    protect(live, auth.port, external_auth(protocol, forward_body=8))
    answers = [live.get(path="/private", method="POST", body=b"x" * size, headers=ALICE) for size in (8, 9)]
    assert [answer.fate for answer in answers] == ["app", 413]
    assert [request.body for request in auth.requests] == [b"x" * 8]


def test_a_preflight_needs_no_credentials_and_reaches_no_backend(live, auth, protocol):
    protect(live, auth.port, external_auth(protocol), filter_("CORS", allowOrigins=["https://a.org"]))
    for origin in "https://a.org", "https://b.org":
        headers = {"origin": origin, "access-control-request-method": "GET"}
        answer = live.get(path="/private", method="OPTIONS", headers=headers)
        assert (answer.status, answer.body) == (200, b"")
    assert live.get(path="/private", method="OPTIONS", headers={"origin": "https://a.org"}).fate == 401


@pytest.mark.parametrize("hostnames", [["near.example.com"], ["*.example.com"]], ids=str)
@pytest.mark.parametrize(
    "broken",
    [
        filter_("ExtensionRef", group="example.com", kind="Firewall", name="x"),
        {"type": "Firewall"},
        external_auth(server="portless"),
        external_auth(allowedHeaders=["not a name"]),
    ],
    ids=["extension", "unknown type", "no such port", "bad header"],
)
def test_a_protection_that_cannot_be_built_closes_its_rule(live, broken, hostnames):
    protect(live, live.echo_port("auth"), broken, hostnames=hostnames)
    live.put(service("portless", {"port": 81}))
    for host in "near.example.com", "NEAR.Example.com:443":
        for way in {}, {"tls": True, "sni": None}, {"tls": True, "sni": "else.org"}:
            assert [live.get(host, path, **way).fate for path in ("/private", "/")] == [500, "open"]
