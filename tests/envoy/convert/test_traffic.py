"""A real Envoy answers alike before and after."""

import pytest

from tests.support import ingress as i
from tests.support.conversion import convert
from tests.support.documents import backend
from tests.support.httpproxy import (
    Issuer,
    answer,
    extension,
    header,
    include,
    networks,
    opaque,
    provider,
    proxy,
    root,
    secure,
    service,
    setting,
    to,
)
from tests.support.pki import Certificate
from tests.support.servers import GrpcAuthServer, HttpServer, Reply

CERTIFICATE = Certificate("example.com")
UPGRADE = {
    "connection": "upgrade",
    "upgrade": "websocket",
    "sec-websocket-version": "13",
    "sec-websocket-key": "MDEyMzQ1Njc4OWFiY2RlZg==",
}
_SHOWN = ("location", "x-out", "content-encoding", "access-control-allow-origin")


def outcome(answer):
    """All of an answer but what changes from one request to the next."""
    shown = {name: answer.headers[name] for name in _SHOWN if name in answer.headers}
    if isinstance(answer.fate, int):
        return (
            answer.status,
            answer.body if answer.status == 200 and "content-encoding" not in shown else b"",
            shown,
        )
    seen = answer.seen
    headers = {
        name: name in ("x-request-id", "x-request-start") or value for name, value in seen["headers"].items()
    }
    return answer.fate, seen | {"headers": headers}, shown


def alike(live, documents, requests):
    """The fates of requests, each a path or the arguments of `get`, once all are known to stay the same."""
    documents = [CERTIFICATE.secret(), live.backends("a", "b", "c", "team/b"), documents]
    requests = [{"path": each} if isinstance(each, str) else each for each in requests]
    result = convert(documents)
    assert result.kept == [], result.report
    live.become(documents)
    before = [outcome(live.get(**each)) for each in requests]
    live.put(result.documents)
    if [outcome(live.get(**each)) for each in requests] != before:
        assert "until it is deleted" in result.report
    live.become(result.documents)
    assert [outcome(live.get(**each)) for each in requests] == before
    return [each[0] for each in before]


def test_prefixes_of_characters_keep_their_order(live):
    routes = to("a"), to("b", "/blog"), to("c", "/blogger"), to("a", "/blog/x/"), to("c", {"regex": "/b.*9"})
    paths = ["/", "/blog", "/blogs", "/blogger", "/blogger/1", "/bloggers", "/blog/x", "/blog/x/", "/blogs9"]
    assert alike(live, root(*routes), paths) == ["a", "b", "b", "c", "c", "c", "b", "a", "c"]


def test_header_and_query_conditions(live):
    query = {"queryParameter": {"name": "v", "prefix": "2.", "ignoreCase": True}}
    routes = (
        to("a"),
        to("b", header("x-os", contains="i.s")),
        to("c", query),
        to("c", header(":method", exact="PUT")),
    )
    requests = [
        {"headers": {"x-os": "my i.s"}},
        {"headers": {"x-os": "ios"}},
        "/?v=2.1",
        "/?v=21",
        {"method": "PUT"},
    ]
    assert alike(live, root(*routes), requests) == ["b", "a", "c", "a", "c"]


def test_rewrites_headers_and_answers(live):
    routes = [
        to("a", "/api", pathRewritePolicy={"replacePrefix": [{"replacement": "/v2"}]}),
        to(
            service("b", requestHeadersPolicy=setting(x_in="100%")),
            "/h",
            responseHeadersPolicy=setting(x_out="1"),
        ),
        to("c", "/host", requestHeadersPolicy=setting(host="inner.example")),
        answer(200, "/ping", body="pong"),
        {
            "conditions": [{"prefix": "/old"}],
            "requestRedirectPolicy": {"hostname": "new.example", "prefix": "/new"},
        },
    ]
    paths = ["/api", "/api/", "/api/x?y=1", "/h", "/host", "/ping", "/old/x", "/other"]
    assert alike(live, root(*routes), paths) == ["a", "a", "a", "b", "c", 200, 302, 404]


def test_what_httpproxy_does_unasked(live):
    routes = to("a"), to("b", "/socket", enableWebsockets=True)
    requests = [
        {"headers": UPGRADE},
        {"path": "/socket", "headers": UPGRADE},
        {"headers": {"accept-encoding": "gzip"}},
    ]
    assert alike(live, root(*routes), requests) == [403, 101, 200]


def test_tls_and_its_redirect(live):
    requests = ["/x?y", "/open", {"tls": True}, {"tls": True, "path": "/open"}]
    assert alike(live, secure(to("a"), to("b", "/open", permitInsecure=True)), requests) == [
        301,
        "b",
        "a",
        "b",
    ]


def test_protections_hold_on_every_spelling(live):
    issuer = Issuer()
    routes = [
        to("a", jwtVerificationPolicy={"disabled": True}),
        to("b", "/api"),
        to("c", "/ops/", jwtVerificationPolicy={"disabled": True}, ipAllowPolicy=networks("10.0.0.0/8")),
    ]
    site = secure(*routes, jwtProviders=[provider(default=True)])
    paths = ["/", "/api", "/apis", "/%2fapis", "/ops/x", "/ops%2fx", "/ops"]
    requests = [{"path": each, "tls": True} for each in paths]
    requests.append({"path": "/apis", "tls": True, "headers": issuer.bearer()})
    assert alike(live, [issuer.secret(), site], requests) == ["a", 401, 401, 400, 403, 400, "a", "b"]


def test_an_include_becomes_a_child_under_its_roots_authorization(live):
    with GrpcAuthServer(lambda request: Reply(200 if "x-user" in request.headers else 401)) as server:
        authorization = {"extensionRef": {"namespace": "admin", "name": "auth"}}
        documents = [
            extension("admin/auth", server.port),
            root(to("a"), includes=[include("team/shop", "/shop")], authorization=authorization),
            proxy("team/shop", to("b"), to("b", "/cart")),
        ]
        parent = convert(documents).of("HTTPRoute")["team/shop"]["spec"]["parentRefs"][0]
        assert (parent["kind"], parent["name"]) == ("HTTPRoute", "root")
        known = [{"path": each, "headers": {"x-user": "u"}} for each in ("/", "/shop/x", "/shops")]
        assert alike(live, documents, [*known, "/shop/x", "/shops"]) == ["a", "b", "b", 401, 401]


def test_ingresses_with_a_wildcard_and_a_default_backend(live):
    documents = [
        i.ingress(
            "one", i.host("example.com", i.path("a", "/a", port="web")), tls=i.tls("tls", "example.com")
        ),
        i.ingress("team/two", i.host("example.com", i.path("b", "/a/b", "Exact"))),
        i.ingress("wild", i.host("*.example.com", i.path("b", "/w"))),
        i.ingress("rest", default="c"),
    ]
    hosts = [
        {"host": name, "path": path} for name in ("x.example.com", "y.x.example.com") for path in ("/w", "/")
    ]
    requests = ["/a/x", "/a/b", "/ab", {"tls": True, "path": "/a/b"}, *hosts]
    assert alike(live, documents, requests) == ["a", "b", 404, "b", "b", 404, "c", "c"]


@pytest.mark.parametrize(
    "tls", [{"passthrough": True}, {"secretName": "tls"}], ids=["passthrough", "terminated"]
)
def test_a_tcp_proxy(live, tls):
    site = root(tls=tls, tcpproxy={"services": [service("b")]})
    assert alike(live, site, [{"tls": True}]) == ["b"]


def test_a_kept_host_serves_beside_converted_ones(live):
    strict = secure(to("a"), name="strict", tls={"minimumProtocolVersion": "1.3"})
    result = convert(CERTIFICATE.secret(), live.backends("a", "b"), strict, root(to("b"), fqdn="b.example"))
    assert result.kept == ["default/strict"]
    live.become(result.documents)
    assert [live.get(tls=True).fate, live.get().fate, live.get("b.example").fate] == ["a", 301, "b"]


@pytest.mark.parametrize(("name", "fate"), [("app.internal", "app"), ("other.internal", 503)])
def test_a_backends_certificate_is_still_verified(live, name, fate):
    authority = Certificate("authority")
    with HttpServer("app", certificate=authority.issue("app.internal")) as app:
        target = service("app", protocol="tls", validation={"caSecret": "ca", "subjectName": name})
        documents = [backend("app", app.port), opaque("ca", "ca.crt", authority.pem), root(to(target))]
        result = convert(documents)
        assert (result.kept, list(result.of("BackendTLSPolicy"))) == ([], ["default/app-80"])
        for each in documents, result.documents:
            live.become(each)
            assert live.get().fate == fate


def test_a_wildcard_under_tls_and_an_acme_solver(live):
    app, challenge = "app.example.com", "/.well-known/acme-challenge/1"
    web = i.ingress(
        "web",
        i.host(app, i.path("a"), i.path("b", challenge, "Exact")),
        tls=i.tls("tls", "*.example.com"),
        annotations={"ingress.kubernetes.io/force-ssl-redirect": "true"},
    )
    requests = [{"host": app, "path": path, "tls": tls} for tls in (False, True) for path in ("/", challenge)]
    assert alike(live, web, requests) == [301, "b", "a", "b"]
