"""Error pages, as clients see them."""

import http.client
import shutil
import socket
import subprocess
import threading

import pytest

from isoline.model.policies.error_pages import MAX_PAGE_BYTES
from tests.support.client import exchange
from tests.support.credentials import secret
from tests.support.documents import backend, document, gateway, route, rule, service
from tests.support.policies import addresses, attached, policy, ruled, setting
from tests.support.servers import HttpServer, Reply, grpc_channel, grpc_fate

TEXT = "<h1>Désolé</h1> 100% %REQ(cookie)% ]] \\0 {x}\n" * 500
PAGE = TEXT.encode()
STORED = {"configMap": {"name": "pages", "key": "sorry"}}
SERVED = {"service": {"name": "pages", "port": 80, "path": "/sorry?a=1"}}


def stored(**entries):
    return document("v1", "ConfigMap", "pages", data=entries or {"sorry": TEXT})


def pages(*statuses, source=STORED, **fields):
    return {"errorPagePolicy": {"pages": [{"statuses": list(statuses), **source, **fields}]}}


def seen(answer):
    return answer.status, answer.body


@pytest.fixture
def app():
    """Answers /STATUS/SIZE."""

    def answer(request):
        _, status, size = request.path.split("/")
        headers = {"etag": '"1"', "content-encoding": "br", "retry-after": "7", "content-type": "a/b"}
        return Reply(int(status), headers, b"x" * int(size))

    with HttpServer("app", answer) as server:
        yield backend("app", server.port)


@pytest.mark.parametrize("hostnames", [[], ["example.com"]])
def test_a_backends_error_gets_the_page_and_keeps_its_other_headers(live, app, hostnames):
    web = route("web", ruled("app"), rule("app", prefix="/502"), hostnames=hostnames)
    live.become(gateway(), app, web, stored(), policy(**pages(500, 502)))
    with live.connect() as connection:
        for size in (1, 5_000_000, 3):
            answer = exchange(connection, "example.com", f"/500/{size}")
            assert seen(answer) == (500, PAGE)
    assert answer.headers["content-type"] == "text/html; charset=utf-8"
    assert answer.headers["retry-after"] == "7"
    assert not {"etag", "content-encoding"} & answer.headers.keys()
    for status in (200, 404, 502):
        assert seen(live.get(path=f"/{status}/2")) == (status, b"xx")


def test_the_proxys_own_errors_get_the_page(live):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        web = route(
            "web",
            rule("empty", prefix="/empty"),
            rule("silent", prefix="/slow", timeouts={"request": "50ms"}),
            ruled("silent", prefix="/keys", by="keys"),
            ruled("silent", prefix="/denied", by="denied"),
            ruled("silent", prefix="/closed", by="missing"),
        )
        live.become(
            [gateway(), web, service("empty"), backend("silent", silent.getsockname()[1]), stored()],
            [policy("keys", apiKeyPolicy={"secretName": "keys"}), secret("keys", ann="key")],
            policy("denied", ipAllowPolicy=addresses("192.0.2.0/24")),
            attached(**pages(401, 403, 404, 500, 503, 504), responseHeadersPolicy=setting(x_edge="1")),
        )
        statuses = {"/empty": 503, "/slow": 504, "/keys": 401, "/denied": 403, "/closed": 500, "/other": 404}
        for path, status in statuses.items():
            answer = live.get(path=path)
            assert (*seen(answer), answer.headers["x-edge"]) == (status, PAGE, "1"), path


def test_a_host_with_no_route_gets_the_gateways_page(live):
    live.become(gateway(), stored(), attached(**pages(404)))
    assert seen(live.get("unknown.example.com")) == (404, PAGE)


def test_head_gets_no_body_and_grpc_stays_grpc(live, app):
    web = route("web", rule("empty"), rule("app", prefix="/503"))
    live.become(gateway(), web, app, service("empty"), stored(), attached(**pages(503)))
    with live.connect() as connection:
        assert seen(exchange(connection, "example.com", method="HEAD")) == (503, b"")
        assert seen(exchange(connection, "example.com")) == (503, PAGE)
    with grpc_channel(live) as channel:
        assert grpc_fate(channel, "/shop.Cart/Get") == "UNAVAILABLE"
    call = live.get(path="/503/1", method="POST", headers={"content-type": "application/grpc"})
    assert seen(call) == (503, b"x")


def test_a_service_serves_the_page_and_learns_only_the_status(live):
    with HttpServer("pages", lambda _: Reply(200, {"content-type": "text/x-sorry"}, PAGE)) as server:
        live.become(gateway(), backend("pages", server.port), attached(**pages(404, source=SERVED)))
        answer = live.get(path="/private", method="POST", headers={"cookie": "private"}, body=b"private")
    assert (*seen(answer), answer.headers["content-type"]) == (404, PAGE, "text/x-sorry")
    (request,) = server.requests
    assert (request.method, request.path, request.headers["x-status-code"]) == ("GET", "/sorry?a=1", "404")
    assert "private" not in repr(request)


@pytest.mark.parametrize(
    "reply",
    [None, Reply(500), Reply(302, {"location": "/"}), Reply(body=b"x" * 300_000), "late"],
    ids=range(5),
)
def test_a_page_that_cannot_be_fetched_changes_nothing(live, reply):
    done = threading.Event()
    with HttpServer("pages", lambda _: done.wait(20) and None if reply == "late" else reply) as server:
        spec = pages(403, source=SERVED) | {"ipAllowPolicy": addresses("192.0.2.0/24")}
        web = route("web", ruled("app"))
        live.become(gateway(), live.backends("app"), backend("pages", server.port), web, policy(**spec))
        assert seen(live.get()) == (403, b"RBAC: access denied")
        done.set()


def test_an_error_with_no_body_stays_empty_without_its_page(live):
    with HttpServer("pages", lambda _: Reply(500)) as server:
        for spec in pages(404, source=SERVED), pages(503, source=SERVED):
            live.become(gateway(), backend("pages", server.port), attached(**spec))
            with live.connect() as connection:
                assert [seen(exchange(connection, "example.com")) for _ in range(2)] == [(404, b"")] * 2


def test_a_refused_upload_does_not_go_on_while_its_page_is_fetched(live):
    with HttpServer("app") as app, HttpServer("pages", lambda _: Reply(body=PAGE)) as server:
        spec = pages(413, source=SERVED) | {"requestBodyPolicy": {"maxBytes": 10}}
        servers = backend("app", app.port), backend("pages", server.port)
        live.become(gateway(), servers, route("web", ruled("app")), policy(**spec))
        assert seen(live.get(method="POST", body=b"x" * 50_000)) == (413, PAGE)
        assert not app.requests


@pytest.mark.parametrize("source", [STORED, SERVED], ids=["ConfigMap", "Service"])
def test_a_missing_page_is_reported_and_closes_nothing(live, app, source):
    live.become(gateway(), app, route("web", ruled("app")), policy(**pages(500, source=source)))
    assert [seen(live.get(path=f"/{each}/1")) for each in (200, 500)] == [(200, b"x"), (500, b"x")]
    assert "does not exist, so the page is left out" in str(live.status("RoutePolicy/policy"))


def test_the_innermost_page_wins_status_by_status_and_follows_its_config_map(live, app):
    own = pages(500, source={"configMap": {"name": "pages", "key": "own"}}, contentType="application/json")
    rest = gateway(), app, route("web", ruled("app")), attached(**pages(500, 502)), policy(**own)
    for text in ("{}", "[]"):
        live.become(rest, stored(sorry=TEXT, own=text))
        answer = live.get(path="/500/1")
        assert (answer.body, answer.headers["content-type"]) == (text.encode(), "application/json")
        assert live.get(path="/502/1").body == PAGE


def test_a_connection_outlives_the_policy(live):
    live.become(gateway(), stored())
    with live.connect() as connection:
        for policies, body in ([], b""), ([attached(**pages(404))], PAGE), ([], b""):
            live.become(gateway(), stored(), policies)
            answer = exchange(connection, "example.com")
            assert (*seen(answer), answer.headers.get("connection")) == (404, body, None)


def test_a_backend_that_answers_while_a_refusals_page_is_fetched_is_not_heard(live):
    asked, answered = threading.Event(), threading.Event()

    def late(_):
        asked.set()
        answered.wait(20)
        return Reply(body=PAGE)

    with socket.create_server(("127.0.0.1", 0)) as raw, HttpServer("pages", late) as server:
        raw.settimeout(20)
        spec = pages(413, source=SERVED) | {"requestBodyPolicy": {"maxBytes": 10}}
        servers = backend("raw", raw.getsockname()[1]), backend("pages", server.port)
        live.become(gateway(), servers, route("web", ruled("raw")), policy(**spec))
        with live.connect() as client:
            client.sendall(b"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n")
            with raw.accept()[0] as upstream:
                assert upstream.recv(65536)
                client.sendall(b"b\r\nfar too big\r\n")
                assert asked.wait(20)
                client.sendall(b"0\r\n\r\n")
                upstream.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
                answered.set()
                answer = http.client.HTTPResponse(client)
                answer.begin()
                assert (answer.status, answer.read()) == (413, PAGE)


def test_an_idle_request_gets_the_page(live):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        spec = pages(504) | {"timeoutPolicy": {"idle": "300ms"}}
        web = route("web", ruled("silent"))
        live.become(gateway(), backend("silent", silent.getsockname()[1]), web, stored(), policy(**spec))
        assert seen(live.get()) == (504, PAGE)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize(("path", "status"), [("/other", 404), ("/empty", 503), ("/500/1000000", 500)])
def test_the_largest_page_outgrows_a_streams_window_over_http2(live, app, path, status):
    text = "x" * MAX_PAGE_BYTES
    web = route("web", rule("empty", prefix="/empty"), rule("app", prefix="/500"))
    live.become(gateway(), web, app, service("empty"), stored(sorry=text), attached(**pages(status)))
    url = f"http://{live.address}:{80 + live.offset}{path}"
    command = ["curl", "-s", "--noproxy", "*", "--http2-prior-knowledge", "-w", "%{http_code}", url]
    output = subprocess.run(command, capture_output=True, text=True, timeout=60).stdout
    assert (len(output), output[-3:]) == (len(text) + 3, str(status))


def test_a_service_can_be_told_about_the_request_and_choose_the_status(live, app):
    headers = [
        {"name": "x-about", "value": "${status} ${path} ${header.accept}"},
        {"name": "host", "value": "${host}"},
    ]
    source = {"service": SERVED["service"] | {"requestHeaders": headers, "setsStatus": True}}

    def page(request):
        return Reply(410, {}, f"{request.headers['x-about']} {request.headers['host']}".encode())

    with HttpServer("pages", page) as server:
        web = route("web", ruled("app"))
        live.become(gateway(), app, backend("pages", server.port), web, policy(**pages(404, source=source)))
        answer = live.get(path="/404/3", headers={"accept": "a/${status}"})
        assert seen(answer) == (410, b"404 /404/3 a/${status} example.com")
    live.put(service("pages"), backend("pages", server.port)[1] | {"endpoints": []})
    assert seen(live.get(path="/404/3")) == (404, b"xxx")
