"""Affinity, hashing, backend TLS, passthrough, mirrors, and corrections of responses."""

import contextlib

import pytest

from tests.support.credentials import secret
from tests.support.documents import backend, endpoint_slice, service
from tests.support.live import Live, eventually
from tests.support.nginx_controller import CLASS, UNNAMED, app
from tests.support.pki import Certificate
from tests.support.servers import HttpServer, Reply

AUTHORITY = Certificate("authority")
CLIENT = AUTHORITY.issue("proxy")
SECRET = secret("own", **{"ca.crt": AUTHORITY.pem, "tls.crt": CLIENT.pem, "tls.key": CLIENT.key_pem})


@pytest.fixture(scope="module")
def live():
    with Live(**UNNAMED) as instance:
        yield instance


@pytest.fixture(scope="module")
def pods():
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(HttpServer(f"pod-{number}")) for number in range(3)]
        slices = [endpoint_slice("app", each.port, suffix=each.name) for each in servers]
        yield [service("app", {"name": "web", "port": 80}), *slices]


def serve(live, *more, **annotations):
    live.become(CLASS, app(**annotations), *more)
    assert live.findings("Ingress/web") == []


def test_a_cookie_keeps_a_session(live, pods):
    attributes = {
        "domain": ".example.com",
        "samesite": "lax",
        "secure": "true",
        "max_age": "60",
        "name": "route",
    }
    named = {f"session_cookie_{key}": value for key, value in attributes.items()}
    serve(live, pods, prefix="/shop", affinity="cookie", affinity_mode="persistent", **named)
    first = live.get(path="/shop")
    cookie, *rest = first.headers["set-cookie"].split("; ")
    assert cookie.startswith("route=")
    assert set(rest) == {
        "Max-Age=60",
        "Path=/shop",
        "HttpOnly",
        "Domain=example.com",
        "Secure",
        "SameSite=Lax",
    }
    assert {live.get(path="/shop/a", headers={"cookie": cookie}).fate for _ in range(12)} == {first.fate}


@pytest.mark.parametrize(
    ("key", "target", "header"),
    [
        ("$request_uri", "/{key}", ""),
        ("$uri", "/{key}?{noise}", ""),
        ("$arg_userId", "/{noise}?userId={key}", ""),
        ("${cookie_user}-text", "/{noise}", "a={noise}; user={key}"),
        ("$http_cookie$host", "/{noise}", "{key}"),
    ],
)
def test_a_key_is_hashed(live, pods, key, target, header):
    def fate(**values):
        return live.get(path=target.format(**values), headers={"cookie": header.format(**values)}).fate

    serve(live, pods, upstream_hash_by=key)
    assert len({fate(key="a", noise=number) for number in range(12)}) == 1
    assert len({fate(key=number, noise="a") for number in range(20)}) > 1


def test_the_services_own_address(live):
    with HttpServer("virtual") as virtual:
        own = service("app", {"name": "web", "port": virtual.port}, clusterIP="127.0.0.1")
        manifest = app(service_upstream="true")
        manifest["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]["port"] = {"name": "web"}
        live.become(CLASS, own, manifest)
        assert live.get().fate == "virtual"


@pytest.mark.parametrize(("name", "fate"), [("app.internal", "app"), ("other.internal", 503)])
def test_a_backend_is_verified_and_shown_a_certificate(live, name, fate):
    settings = {"proxy_ssl_secret": "default/own", "proxy_ssl_verify": "on", "proxy_ssl_server_name": "on"}
    with HttpServer("app", certificate=AUTHORITY.issue("app.internal"), clients=AUTHORITY) as server:
        reached = backend("app", server.port)
        live.become(CLASS, reached, SECRET, app(backend_protocol="HTTPS", proxy_ssl_name=name, **settings))
        assert (live.get().fate, server.server_names[0]) == (fate, name)
    assert [each.peer_certificate for each in server.requests] == [CLIENT.der] * (fate == "app")


@pytest.mark.parametrize("namespace", ["default", "b"])
def test_an_older_ingresss_secret_does_not_displace_another(live, namespace):
    older = app(f"{namespace}/older", "/older", created=2020, proxy_ssl_secret=f"{namespace}/absent")
    own = app(created=2021, backend_protocol="HTTPS", proxy_ssl_secret="own")
    sibling = app("sibling", "/sibling", created=2022, backend_protocol="HTTPS")
    with HttpServer("app", certificate=AUTHORITY.issue("app.internal"), clients=AUTHORITY) as server:
        live.become(CLASS, backend("app", server.port), SECRET, older, own, sibling)
        assert [live.get(path=each).fate for each in ("/", "/sibling")] == [
            "app",
            "app" if namespace == "b" else 503,
        ]


@pytest.mark.parametrize("name", ["default/absent", "other/own", "absent"])
def test_an_unusable_secret_closes_the_paths(live, name):
    reached = backend("app", 1)
    live.become(CLASS, reached, SECRET, app(backend_protocol="HTTPS", proxy_ssl_secret=name))
    assert (live.get().fate, live.get().body) == (503, b"")  # A failure to connect would have a body.
    assert "proxy-ssl-secret" in live.findings("Ingress/web")[0]


def test_passthrough_keeps_to_the_allow_list(live):
    def fate():
        with contextlib.suppress(OSError):
            return live.get(tls=True).fate

    with HttpServer("app", certificate=Certificate("example.com")) as server:
        sibling = app("older", "/other", created=2020)
        serve(live, backend("app", server.port), sibling, ssl_passthrough="true")
        eventually(lambda: fate() == "app")
        live.put(app(ssl_passthrough="true", server_snippet="allow 192.0.2.1; deny all;"))
        eventually(lambda: fate() is None)
        moved = {"permanent_redirect": "https://example.net/", "whitelist_source_range": "192.0.2.1"}
        live.put(app(ssl_passthrough="true", **moved))
        eventually(lambda: fate() == 503)


def test_passthrough_bypasses_no_rate_limit(live):
    live.become(CLASS, live.backends("app"), app(ssl_passthrough="true", limit_rps="1"))
    assert live.get(tls=True).fate == 503
    assert "past the Ingress's rate limit" in str(live.findings("Ingress/web"))


@pytest.mark.parametrize(
    ("sibling", "fate"),
    [
        (app("other", "/other", whitelist_source_range="192.0.2.1"), 403),
        (app("other", "/other", configuration_snippet="return 403;"), 403),
        (app("b/other", "/other", created=2019, permanent_redirect="https://example.net/"), 301),
        (app("b/other", "/other", created=2024, permanent_redirect="https://example.net/"), "app"),
        (app("b/other", "/other", created=2024, auth_tls_secret="b/absent"), "app"),
        (app("other", "/other", whitelist_source_range="0.0.0.0/0,::/0"), "app"),
    ],
)
def test_passthrough_bypasses_no_protection_and_no_older_namespace(live, sibling, fate):
    def found():
        with contextlib.suppress(OSError):
            return live.get(path="/other", tls=True).fate

    with HttpServer("app", certificate=Certificate("example.com")) as server:
        live.become(CLASS, backend("app", server.port), app(created=2020, ssl_passthrough="true"), sibling)
        eventually(lambda: found() == fate, seconds=10)
        assert any("cannot take" in each for each in live.findings("Ingress/web")) == (fate != "app")
        assert live.get(tls=True).fate == ("app" if fate == "app" else 503)


def test_a_mirror(live):
    with HttpServer("copy") as copy:
        target = "http://copy.default.svc.cluster.local$request_uri"
        serve(
            live, live.backends("app"), backend("copy", copy.port), mirror_target=target, mirror_host="a.test"
        )
        assert live.get(path="/a?b", method="POST", body=b"c").fate == "app"
        (seen,) = eventually(lambda: copy.requests)
    assert (seen.path, seen.headers["host"], seen.body) == ("/a?b", "a.test", b"c")


def test_redirects_and_cookies_are_corrected(live):
    sent = {"location": "http://app/in", "set-cookie": "a=1; Path=/; Domain=app"}
    changes = {"proxy_cookie_path": "/ /shop/", "proxy_cookie_domain": "app example.com"}
    with HttpServer("app", lambda _: Reply(302, sent)) as server:
        serve(
            live,
            backend("app", server.port),
            proxy_redirect_from="http://app/",
            proxy_redirect_to="/shop/",
            **changes,
        )
        headers = live.get().headers
    assert (headers["location"], headers["set-cookie"]) == (
        "/shop/in",
        "a=1; Path=/shop/; Domain=example.com",
    )


@pytest.mark.parametrize(
    ("conditions", "tries", "gets", "posts"),
    [
        ("error http_502", "3", 3, 1),
        ("error http_502 non_idempotent", "2", 2, 2),
        ("error http_503", "5", 1, 1),
        ("http_502 off", "3", 1, 1),
    ],
)
def test_the_next_upstream(live, conditions, tries, gets, posts):
    with HttpServer("app", lambda _: Reply(502)) as server:
        serve(
            live, backend("app", server.port), proxy_next_upstream=conditions, proxy_next_upstream_tries=tries
        )
        assert [live.get(method=each).fate for each in ("GET", "POST")] == [502, 502]
    assert [each.method for each in server.requests] == ["GET"] * gets + ["POST"] * posts


def test_a_session_outranks_a_canarys_weight(live):
    canary = app("canary", to="new", canary="true", canary_weight="50")
    serve(live, live.backends("app", "new"), canary, affinity="cookie")
    firsts = {each.fate: each.headers["set-cookie"].split(";")[0] for each in (live.get() for _ in range(30))}
    assert firsts.keys() == {"app", "new"}
    for fate, cookie in firsts.items():
        assert {live.get(headers={"cookie": cookie}).fate for _ in range(10)} == {fate}
