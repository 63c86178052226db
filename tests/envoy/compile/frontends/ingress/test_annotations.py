"""Contour's annotations on Ingresses and Services."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.documents import backend
from tests.support.ingress import annotated, host, ingress, path
from tests.support.live import DEADLINE, eventually
from tests.support.pki import Certificate
from tests.support.servers import HttpServer, Reply, grpc_channel, grpc_fate
from tests.support.world import World

APP = "example.com"
UPGRADE = {
    "connection": "upgrade",
    "upgrade": "websocket",
    "sec-websocket-version": "13",
    "sec-websocket-key": "dGhlIHNhbXBsZSBub25jZQ==",
}


def web(**annotations):
    names = {name.replace("_", "-"): value for name, value in annotations.items()}
    return ingress("web", host(APP, path("app")), annotations=names)


def annotated_backend(port, annotations):
    service, endpoints = backend("app", port)
    return annotated(service, annotations), endpoints


@pytest.fixture
def stalling():
    """A backend that holds requests for /stall until the test ends or sets `release`."""
    release = threading.Event()
    with HttpServer(
        "app", lambda request: (request.path != "/stall" or release.wait(DEADLINE)) and Reply()
    ) as server:
        server.release = release
        yield server
        release.set()


@pytest.mark.parametrize("name", ["response_timeout", "request_timeout"])
def test_the_response_timeout(live, stalling, name):
    live.become(backend("app", stalling.port), web(**{name: "50ms"}))
    assert live.get(APP, "/stall").status == 504


@pytest.mark.parametrize(
    ("annotations", "limit"),
    [({}, "15000"), ({"response_timeout": "soon"}, "15000"), ({"response_timeout": "infinity"}, None)],
)
def test_the_timeout_that_the_backend_is_told_of(live, annotations, limit):
    live.become(live.backends("app"), web(**annotations))
    assert live.get(APP).seen["headers"].get("x-envoy-expected-rq-timeout-ms") == limit


@pytest.mark.parametrize(
    ("annotations", "tries"),
    [
        ({}, 1),
        ({"num_retries": "3"}, 1),
        ({"retry_on": "5xx"}, 2),
        ({"retry_on": "reset, gateway-error", "num_retries": "3"}, 4),
        ({"retry_on": "5xx", "num_retries": "-1"}, 1),
        ({"retry_on": "reset"}, 1),
    ],
)
def test_retries(live, annotations, tries):
    with HttpServer("app", lambda _: Reply(503)) as server:
        live.become(backend("app", server.port), web(**annotations))
        assert (live.get(APP).status, len(server.requests)) == (503, tries)


def test_a_try_that_takes_too_long_is_made_again(live, stalling):
    live.become(
        backend("app", stalling.port),
        web(retry_on="5xx", per_try_timeout="500ms", response_timeout="infinity"),
    )
    assert live.get(APP, "/stall").status == 504
    assert eventually(lambda: len(stalling.requests) == 2)


def test_websockets_work_on_the_listed_paths_alone(live):
    paths = path("app", "/chat/"), path("app")
    live.become(
        live.backends("app"),
        ingress("web", host(APP, *paths), annotations={"websocket-routes": "/a, /chat/"}),
    )
    assert [live.get(APP, each, headers=UPGRADE).status for each in ("/chat", "/")] == [101, 403]


def test_a_service_can_ask_for_http2_by_port_name(live):
    live.become(annotated_backend(live.echo_port("app"), {"upstream-protocol.h2c": "other,web"}), web())
    with grpc_channel(live) as channel:
        assert grpc_fate(channel, "/shop.Cart/Add") == "app"


def test_a_service_can_ask_for_tls_by_port_number(live):
    with HttpServer("app", certificate=Certificate("app")) as server:
        live.become(annotated_backend(server.port, {"upstream-protocol.tls": "80"}), web())
        assert live.get(APP).fate == "app"


def test_a_service_can_limit_its_requests(live, stalling):
    live.become(annotated_backend(stalling.port, {"max-requests": "1"}), web())
    with ThreadPoolExecutor() as pool:
        first = pool.submit(live.get, APP, "/stall")
        eventually(lambda: stalling.requests)
        refused = live.get(APP)
        stalling.release.set()
    assert (first.result().status, refused.status, refused.headers["x-envoy-overloaded"]) == (
        200,
        503,
        "true",
    )


@pytest.mark.parametrize(
    ("annotations", "warning"),
    [
        ({"response_timeout": "soon"}, "response-timeout: is ignored: it must be a duration"),
        ({"retry_on": "5xx,503"}, "retry-on: '503' is not a kind of failure"),
        ({"retry_on": "5xx", "num_retries": "many"}, "num-retries: is ignored"),
        ({"per_try_timeout": "1s"}, "per-try-timeout: has no effect without projectcontour.io/retry-on"),
        ({"tls_minimum_protocol_version": "1.1"}, "tls-minimum-protocol-version: is ignored"),
        ({"websocket_route": "/"}, 'did you mean "projectcontour.io/websocket-routes"?'),
    ],
)
def test_an_annotation_without_effect_gets_a_warning(annotations, warning):
    (finding,) = World(backend("app", 1), web(**annotations)).findings("Ingress/web")
    assert finding.startswith("warning: metadata.annotations.projectcontour.io/")
    assert warning in finding


def test_another_controllers_annotation_gets_a_warning():
    tuned = web()
    tuned["metadata"]["annotations"] = {
        "nginx.ingress.kubernetes.io/proxy-buffer-size": "8k",
        "ingress.kubernetes.io/force-ssl-redirect": "true",
        "cert-manager.io/issuer": "acme",
    }
    (finding,) = World(backend("app", 1), tuned).findings("Ingress/web")
    assert finding.startswith(
        "warning: metadata.annotations.nginx.ingress.kubernetes.io/proxy-buffer-size: has no effect here"
    )


NGINX = "nginx.ingress.kubernetes.io/"


@pytest.mark.parametrize(
    ("key", "value", "closes"),
    [
        (NGINX + "auth-url", "http://auth", True),
        (NGINX + "auth-tls-secret", "default/ca", True),
        (NGINX + "whitelist-source-range", "10.0.0.0/8", True),
        (NGINX + "denylist-source-range", "0.0.0.0/0", True),
        (NGINX + "server-snippet", "location /admin { deny all; }", True),
        ("ingress.kubernetes.io/auth-type", "basic", True),
        ("nginx.org/basic-auth-secret", "users", True),
        ("nginx.com/jwt-key", "keys", True),
        ("haproxy.org/allow-list", "10.0.0.0/8", True),
        ("alb.ingress.kubernetes.io/inbound-cidrs", "10.0.0.0/8", True),
        ("traefik.ingress.kubernetes.io/router.middlewares", "default-staff@kubernetescrd", True),
        ("konghq.com/plugins", "staff", True),
        (NGINX + "whitelist-source-range", "0.0.0.0/0, ::/0", False),  # As on cert-manager's solvers.
        (NGINX + "limit-rps", "5", True),
        (NGINX + "limit-rpm", "5", True),
        (NGINX + "limit-connections", "5", True),
        ("haproxy.org/rate-limit-requests", "5", True),
        ("nginx.org/limit-req-rate", "5r/s", True),
        (NGINX + "limit-rps", "0", False),
        (NGINX + "enable-global-auth", "false", False),
        (NGINX + "auth-url", "", False),
        (NGINX + "auth-realm", "Staff", False),
        (NGINX + "limit-whitelist", "10.0.0.0/8", False),
        (NGINX + "configuration-snippet", "add_header X-Frame-Options deny;", False),
        ("alb.ingress.kubernetes.io/auth-type", "none", False),
    ],
)
def test_another_controllers_protection_closes_the_paths(live, key, value, closes):
    guarded = ingress("web", host(APP, path("app", "/admin")), annotations={key: value})
    live.become(live.backends("app"), guarded, ingress("open", host(APP, path("app"))))
    fates = [live.get(APP, each).fate for each in ("/admin", "/%2Fadmin", "/")]
    sibling = 500 if key.endswith(("auth-tls-secret", "server-snippet")) else "app"
    assert fates == ([500, 400, sibling] if closes else ["app"] * 3)
    (finding,) = live.findings("Ingress/web")
    assert finding.startswith(f"{'error' if closes else 'warning'}: metadata.annotations.{key}: ")


def test_a_closed_ingress_leaves_no_path_that_only_nginx_can_read_to_a_broader_one(live):
    lookahead = path("app", "/admin/(?!public).*") | {"pathType": "ImplementationSpecific"}
    guarded = ingress("web", host(APP, lookahead), annotations={NGINX + "auth-url": "http://a"})
    live.become(live.backends("app"), guarded, ingress("open", host(APP, path("app"))))
    assert [live.get(APP, each).fate for each in ("/admin/users", "/")] == [500, "app"]


def test_an_unreadable_regex_keeps_its_place_and_spares_other_paths(live):
    lookahead = path("app", "/admin/(?!public|static).*", "ImplementationSpecific")
    guarded = ingress("web", host(APP, lookahead), annotations={NGINX + "auth-url": "http://a"})
    others = path("app", "/admin/(.*)", "ImplementationSpecific"), path("app", "/shop")
    live.become(live.backends("app"), guarded, ingress("open", host(APP, *others)))
    assert [live.get(APP, each).fate for each in ("/admin/users", "/shop")] == [500, "app"]


def test_a_closed_ingress_closes_its_default_backend_too(live):
    live.become(
        live.backends("app"), ingress("web", default="app", annotations={NGINX + "auth-url": "http://a"})
    )
    assert live.get(APP).fate == 500


@pytest.mark.parametrize(
    ("annotations", "wanted"),
    [
        ({NGINX + "proxy-body-size": "1k"}, 413),
        ({"nginx.org/client-max-body-size": "1K"}, 413),
        ({NGINX + "configuration-snippet": "client_max_body_size 1024;"}, 413),
        ({NGINX + "proxy-body-size": "0"}, "app"),
    ],
)
def test_another_controllers_body_limit_holds(live, annotations, wanted):
    live.become(live.backends("app"), ingress("web", host(APP, path("app")), annotations=annotations))
    fates = [live.get(APP, method="POST", body=b"a" * size).fate for size in (1024, 1025)]
    assert fates == ["app", wanted]


def test_a_snippet_still_keeps_out_the_headers_that_it_overwrote_or_hid(live):
    snippet = """
        proxy_set_header X-Real-IP $remote_addr;
        proxy_set_header "X-Role" guest;
        proxy_set_header X-Kept $http_x_kept;
        proxy_set_header Host $host;
        proxy_set_header Connection upgrade;
        proxy_set_header X-Forwarded-Proto $scheme;
        proxy_hide_header X-Debug;
        more_clear_headers -s 200 "X-Version" X-Trace;
    """
    web = ingress("web", host(APP, path("app")), annotations={NGINX + "configuration-snippet": snippet})
    sent = dict.fromkeys(("x-debug", "x-version", "x-trace", "x-shown"), "a")
    with HttpServer("app", lambda _: Reply(200, sent)) as server:
        live.become(backend("app", server.port), web)
        answer = live.get(APP, headers=dict.fromkeys(("x-real-ip", "x-role", "x_role", "x-kept"), "forged"))
        (seen,) = server.requests
    assert [name for name, value in seen.headers.items() if value == "forged"] == ["x-kept"]
    assert (seen.headers["host"], seen.headers["x-forwarded-proto"]) == (APP, "http")
    assert sent.keys() & answer.headers.keys() == {"x-shown"}
