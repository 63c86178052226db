"""What happens to a request on its way to a backend, and to the response on its way back."""

import re

import pytest

from tests.support.client import exchange
from tests.support.documents import backend
from tests.support.httpproxy import answer, opaque, root, secure, service, setting, to
from tests.support.live import eventually
from tests.support.pki import Certificate
from tests.support.servers import HttpServer, Reply, grpc_channel, grpc_fate

UPGRADE = {
    "connection": "upgrade",
    "upgrade": "websocket",
    "sec-websocket-version": "13",
    "sec-websocket-key": "MDEyMzQ1Njc4OWFiY2RlZg==",
}


@pytest.fixture
def app():
    with HttpServer("app") as server:
        yield server


def test_header_policies_of_routes_and_services(site, app):
    app.behaviour = lambda _: Reply(200, {"x-one": "1", "x-two": "2", "x-kept": "3"})
    own = {
        "requestHeadersPolicy": setting(
            x_both="service", x_to="%CONTOUR_SERVICE_NAME%:%CONTOUR_SERVICE_PORT%"
        )
        | {"remove": ["x-a"]},
        "responseHeadersPolicy": setting(x_service="s") | {"remove": ["X-One"]},
    }
    site.serve(
        backend("app", app.port),
        root(
            to(
                service("app", **own),
                requestHeadersPolicy=setting(x_both="%CONTOUR_NAMESPACE% %REQ(x-c)% 5% %NOPE%")
                | {"remove": ["x-b"]},
                responseHeadersPolicy=setting(x_route="%PROTOCOL%") | {"remove": ["x-two"]},
            )
        ),
    )
    reply = site.get(headers={"x-a": "a", "x-b": "b", "x-c": "c", "x-both": "client"})
    seen = app.requests[0].headers
    assert (seen["x-both"], seen["x-to"]) == ("default c 5% %NOPE%", "app:80")
    assert seen.keys() & {"x-a", "x-b", "x-c"} == {"x-c"}
    assert re.fullmatch(r"t=\d{10}\.\d{3}", seen["x-request-start"])
    ours = {name: value for name, value in reply.headers.items() if re.fullmatch("x-[a-z]+", name)}
    assert ours == {"x-kept": "3", "x-service": "s", "x-route": "HTTP/1.1"}


def test_host_rewrites(site):
    site.serve(
        root(
            to("a", requestHeadersPolicy=setting(Host="route.internal")),
            to(service("a", requestHeadersPolicy=setting(host="service.internal")), "/service"),
            to("a", "/header", requestHeadersPolicy=setting(Host="%REQ(x-host)%")),
        )
    )
    hosts = [
        site.get(path=p, headers={"x-host": "h.org"}).seen["headers"]["host"]
        for p in ("/", "/service", "/header")
    ]
    assert hosts == ["route.internal", "service.internal", "h.org"]


def test_cookie_rewrites(site, app):
    app.behaviour = lambda request: Reply(200, {"set-cookie": request.headers["x-cookie"]})
    changes = {
        "name": "id",
        "pathRewrite": {"value": "/r"},
        "domainRewrite": {"value": "r.org"},
        "secure": True,
        "sameSite": "Lax",
    }
    own = {
        "name": "id",
        "pathRewrite": {"value": "/s"},
        "domainRewrite": {"value": "s.org"},
        "secure": False,
        "sameSite": "None",
    }
    site.serve(
        backend("app", app.port),
        root(
            to("app", cookieRewritePolicies=[changes]),
            to(service("app", cookieRewritePolicies=[own]), "/own"),
            to(
                service("app", cookieRewritePolicies=[{"name": "id", "secure": False}]),
                "/both",
                cookieRewritePolicies=[changes],
            ),
            to("app", "/none"),
            fqdn="*.example.com",
        ),
    )

    def rewritten(path, cookie="id=1; path=/; HttpOnly; Secure"):
        return site.get("a.example.com", path, headers={"x-cookie": cookie}).headers["set-cookie"]

    assert rewritten("/") == "id=1; HttpOnly; Path=/r; Domain=r.org; Secure; SameSite=Lax"
    assert rewritten("/own") == "id=1; HttpOnly; Path=/s; Domain=s.org; SameSite=None"
    assert rewritten("/both") == "id=1; HttpOnly; Path=/r; Domain=r.org; SameSite=Lax"
    assert rewritten("/none") == "id=1; path=/; HttpOnly; Secure"
    assert rewritten("/", "other=1; Path=/") == "other=1; Path=/"


@pytest.mark.parametrize("fqdn", ["a.example.com", "*.example.com"])
def test_websockets_are_off_unless_enabled(site, fqdn):
    for routes, statuses in (
        ([to("a")], [403, 403]),
        ([to("a"), to("a", "/ws", enableWebsockets=True)], [403, 101]),
    ):
        site.serve(root(*routes, fqdn=fqdn))
        assert site.fates("/", "/ws", host="A.example.com", headers=UPGRADE) == statuses


def test_time_limits_of_a_request(site, app, silent):
    app.behaviour = silent
    routes = [
        to("app", f"/{key}", timeoutPolicy={"response": "infinity", key: "50ms"})
        for key in ("response", "idle")
    ]
    site.serve(backend("app", app.port), root(*routes))
    assert [site.get(path=path).body for path in ("/response", "/idle")] == [
        b"upstream request timeout",
        b"stream timeout",
    ]


def test_an_idle_connection_to_a_backend_is_closed(site):
    site.serve(root(to("c", timeoutPolicy={"idleConnection": "500ms"})))
    assert site.get().fate == "c"
    eventually(
        lambda: re.search(
            r"default/c/.*upstream_cx_idle_timeout: 1", site.admin("/stats?filter=idle_timeout")
        )
    )


@pytest.mark.parametrize(
    ("policy", "status", "tries"),
    [
        (None, 500, 1),
        ({}, 500, 2),
        ({"count": 3}, 500, 4),
        ({"count": -1}, 500, 1),
        ({}, 409, 1),
        ({"retryOn": ["retriable-4xx"]}, 409, 2),
        ({"retryOn": ["retriable-status-codes"], "retriableStatusCodes": [418]}, 418, 2),
    ],
    ids=str,
)
def test_retries(site, app, policy, status, tries):
    app.behaviour = lambda _: Reply(status)
    site.serve(backend("app", app.port), root(to("app", retryPolicy=policy)))
    assert (site.get().status, len(app.requests)) == (status, tries)


def test_a_try_that_takes_too_long_is_given_up(site, app, silent):
    app.behaviour = lambda request: silent(request) if len(app.requests) == 1 else Reply()
    site.serve(backend("app", app.port), root(to("app", retryPolicy={"count": 30, "perTryTimeout": "200ms"})))
    assert site.get().fate == "app"


def test_mirrors(site, app):
    routes = (
        to(["a", service("app", mirror=True)]),
        to(["a", service("app", mirror=True, weight=50)], "/half"),
    )
    site.serve(backend("app", app.port), root(*routes))
    with site.connect() as connection:
        assert {exchange(connection, "example.com", path).fate for path in ["/half"] * 40 + ["/"] * 5} == {
            "a"
        }
    eventually(lambda: sum(each.path == "/" for each in app.requests) == 5)
    assert 0 < sum(each.path == "/half" for each in app.requests) < 40
    assert app.requests[0].headers["host"] == "example.com-shadow"


@pytest.mark.parametrize("protocol", ["h2", "h2c"])
def test_http2_backends(site, protocol):
    site.serve(root(to(service("a", protocol=protocol))))
    with grpc_channel(site) as channel:
        assert grpc_fate(channel, "/shop.Cart/Add") == "a"


def test_tls_to_backends(site):
    authority = Certificate("authority")

    def checking(path, secret, *names):
        validation = {"caSecret": secret, "subjectName": names[0]} | (
            {"subjectNames": list(names)} if names[1:] else {}
        )
        return to(service("app", protocol="tls", validation=validation), path)

    with HttpServer("app", certificate=authority.issue("app.internal")) as app:
        site.serve(
            backend("app", app.port),
            opaque("ca", "ca.crt", authority.pem),
            opaque("other", "ca.crt", Certificate("other").pem),
            root(
                to(service("app", protocol="tls"), requestHeadersPolicy=setting(Host="sni.internal")),
                checking("/good", "ca", "app.internal"),
                checking("/second", "ca", "x.internal", "app.internal"),
                checking("/name", "ca", "x.internal"),
                checking("/authority", "other", "app.internal"),
                checking("/absent", "absent", "app.internal"),
            ),
        )
        assert site.fates("/", "/good", "/second", "/name", "/authority", "/absent") == ["app"] * 3 + [
            503,
            503,
            500,
        ]
        assert app.server_names[:2] == ["sni.internal", None]


def test_cors(site):
    policy = {
        "allowOrigin": ["https://A.org", r"https://.*\.b\.org", "https://*.c.org"],
        "allowMethods": ["GET", "PUT"],
        "allowHeaders": ["x-in"],
        "exposeHeaders": ["x-out"],
        "allowCredentials": True,
        "allowPrivateNetwork": True,
        "maxAge": "10m",
    }
    site.serve(root(to("a"), answer(204, "/own"), corsPolicy=policy))

    def granted(origin, path="/", method="GET", **more):
        headers = {"origin": origin} | {
            f"access-control-request-{k.replace('_', '-')}": v for k, v in more.items()
        }
        reply = site.get(path=path, method=method, headers=headers)
        prefix = "access-control-"
        return {
            name.removeprefix(prefix): value
            for name, value in reply.headers.items()
            if name.startswith(prefix)
        }

    for path in "/", "/own":
        for origin in "https://a.org", "https://x.b.org":
            assert granted(origin, path) == {
                "allow-origin": origin,
                "allow-credentials": "true",
                "expose-headers": "x-out",
            }
        assert granted("https://x.c.org", path) == granted("https://xc.org", path) == {}
    asked = {
        "origin": "https://a.org",
        "access-control-request-method": "PUT",
        "access-control-request-private-network": "true",
    }
    preflight = site.get(method="OPTIONS", headers=asked).headers
    names = "allow-methods", "allow-headers", "max-age", "allow-private-network"
    assert [preflight[f"access-control-{name}"] for name in names] == ["GET, PUT", "x-in", "600", "true"]
    assert site.get(method="OPTIONS", headers=asked | {"origin": "https://else.org"}).fate == "a"


def redirecting(request):
    """To the URL in the query, with the status in the path's last segment."""
    path, _, target = request.path.partition("?")
    return Reply(int(path.rpartition("/")[2]), {"location": target}) if target else Reply()


@pytest.mark.parametrize("fqdn", ["a.example.com", "*.example.com"])
@pytest.mark.parametrize(
    ("policy", "path", "fate"),
    [
        (None, "/302?https://a.example.com/b", 302),
        ({}, "/302?https://a.example.com/b", "b"),
        ({}, "/301?https://a.example.com/b", 301),
        ({"redirectResponseCodes": [301]}, "/301?https://a.example.com/b", "b"),
        ({}, "/302?https://a.example.com/302?https://a.example.com/b", 302),
        ({"maxInternalRedirects": 2}, "/302?https://a.example.com/302?https://a.example.com/b", "b"),
        ({"maxInternalRedirects": 3}, "/302?https://a.example.com/302?https://a.example.com/", "app"),
        (
            {"maxInternalRedirects": 3, "denyRepeatedRouteRedirect": True},
            "/302?https://a.example.com/302?https://a.example.com/",
            302,
        ),
        ({}, "/302?http://a.example.com/b", 302),
        ({"allowCrossSchemeRedirect": "Always"}, "/302?http://a.example.com/b", "b"),
        ({"allowCrossSchemeRedirect": "SafeOnly"}, "/302?http://a.example.com/b", "b"),
    ],
    ids=str,
)
def test_internal_redirects(site, app, fqdn, policy, path, fate):
    app.behaviour = redirecting
    site.serve(
        backend("app", app.port), secure(to("app", internalRedirectPolicy=policy), to("b", "/b"), fqdn=fqdn)
    )
    assert site.get("a.example.com", path, tls=True).fate == fate


def test_an_internal_redirect_reaches_nothing_that_the_client_could_not(site, app):
    app.behaviour = redirecting
    following = to("app", internalRedirectPolicy={"allowCrossSchemeRedirect": "SafeOnly"})
    private = to("b", "/private", ipAllowPolicy=[{"source": "Peer", "cidr": "192.0.2.1"}])
    site.serve(
        backend("app", app.port), secure(following, private), secure(to("c"), name="other", fqdn="other.org")
    )
    targets = "example.com/private", "other.org/"
    assert site.fates(*(f"/302?https://{each}" for each in targets), tls=True) == [403, 302]
    site.serve(backend("app", app.port), root(following, to("b", "/b")))
    assert site.fates("/302?https://example.com/b", "/302?http://example.com/b") == [302, "b"]
