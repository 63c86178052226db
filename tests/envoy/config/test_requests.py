"""What Envoy does to every request, by default and by the configuration file."""

import gzip
import re

import pytest

from isoline.analyze.simulate.arrival import Rejection, arrive
from isoline.analyze.simulate.requests import parse_request
from isoline.model.edge import Edge
from isoline.model.gateways import ClientAddress
from tests.support.configured import configured
from tests.support.documents import backend, gateway, route, rule
from tests.support.edge import APP, raw, serve, serving
from tests.support.ingress import host, ingress, path, simple_proxy
from tests.support.servers import HttpServer, Reply

TUNED = """
disableMergeSlashes: true
disableAllowChunkedLength: true
escapedSlashes: reject
serverHeaderTransformation: pass_through
compression: {algorithm: disabled}
network: {num-trusted-hops: 1}
"""
HEADER_POLICY = """
policy:
  request-headers:
    set: {x-to: "%CONTOUR_NAMESPACE%/%CONTOUR_SERVICE_NAME%:%CONTOUR_SERVICE_PORT%", x-share: 50%}
    remove: [x-secret]
  response-headers:
    set: {x-protocol: "%PROTOCOL%"}
    remove: [x-envoy-upstream-service-time]
"""
FORWARDED = {"x-forwarded-for": "192.0.2.7", "x-forwarded-proto": "https"}
CHUNKED_WITH_LENGTH = (
    b"POST / HTTP/1.1\r\nHost: example.com\r\nConnection: close\r\n"
    b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n"
)


@pytest.fixture(scope="module")
def tuned():
    with configured(TUNED) as live:
        yield live


@pytest.fixture
def both(usual, tuned):
    return serve(usual), serve(tuned)


def test_dots_are_resolved_and_slashes_merged_unless_that_is_off(both):
    assert [live.get(APP, "/a/../b//c").seen["path"] for live in both] == ["/b/c", "/b//c"]


def test_escaped_slashes_are_kept_refused_or_redirected(both):
    usual, tuned = both
    assert usual.get(APP, "/a%2Fb").seen["path"] == "/a%2Fb"
    assert tuned.get(APP, "/a%2Fb").status == 400
    with serving("escapedSlashes: redirect") as live:
        answer = live.get(APP, "/a%2Fb")
    assert (answer.status, answer.headers["location"]) == (307, "/a/b")


@pytest.mark.parametrize(
    ("setting", "seen"),
    [("", "root"), ("headersWithUnderscores: drop", None), ("headersWithUnderscores: reject", 400)],
)
def test_a_header_with_an_underscore_is_kept_dropped_or_refused_as_explain_says(setting, seen):
    request = parse_request(APP, headers=["x_user: root"])
    with serving(setting) as live:
        answer = live.get(APP, headers=dict(request.headers))
    assert (answer.seen["headers"].get("x_user") if answer.status == 200 else answer.status) == seen
    arrived = arrive(request, Edge(underscores=setting.partition(" ")[2] or "keep"), ClientAddress())
    assert (arrived.status if isinstance(arrived, Rejection) else dict(arrived.headers).get("x_user")) == seen


def test_the_port_of_a_host_is_ignored_but_forwarded(usual):
    assert serve(usual).get(f"{APP}:8080").seen["headers"]["host"] == f"{APP}:8080"


def test_only_trusted_hops_may_speak_for_the_client(both):
    usual, tuned = (live.get(APP, headers=FORWARDED).seen["headers"] for live in both)
    assert usual["x-forwarded-for"].startswith("192.0.2.7,")
    assert (usual["x-envoy-external-address"], usual["x-forwarded-proto"]) == ("127.0.0.1", "http")
    assert (tuned["x-envoy-external-address"], tuned["x-forwarded-proto"]) == ("192.0.2.7", "https")


def test_the_proxy_protocol_gives_the_client_address_and_is_then_required():
    request = b"GET / HTTP/1.1\r\nHost: example.com\r\nConnection: close\r\n\r\n"
    with serving("network: {use-proxy-protocol: true}") as live:
        answer = raw(live, b"PROXY TCP4 192.0.2.7 192.0.2.1 40000 80\r\n" + request)
        assert b'"x-forwarded-for": "192.0.2.7"' in answer
        assert raw(live, request) == b""


def test_a_request_keeps_its_id_and_gets_its_start_time(usual):
    seen = serve(usual).get(APP, headers={"x-request-id": "mine"}).seen["headers"]
    assert seen["x-request-id"] == "mine"
    assert re.fullmatch(r"t=[0-9]{10}\.[0-9]{3}", seen["x-request-start"])


def test_the_server_header_is_envoys_unless_the_backends_passes_through(both):
    usual, tuned = (live.get(APP).headers["server"] for live in both)
    assert usual == "envoy"
    assert "aiohttp" in tuned


def test_http_1_0_is_routed_by_its_host(usual):
    serve(usual)
    assert raw(usual, b"GET / HTTP/1.0\r\nHost: example.com\r\n\r\n").startswith(b"HTTP/1.0 200")
    assert raw(usual, b"GET / HTTP/1.0\r\n\r\n").startswith(b"HTTP/1.0 404")


def test_a_chunked_request_may_have_a_length_unless_that_is_off(both):
    usual, tuned = (raw(live, CHUNKED_WITH_LENGTH) for live in both)
    assert b'"body": "hi"' in usual
    assert tuned.startswith(b"HTTP/1.1 400")


def test_responses_are_gzipped_unless_that_is_off(both):
    usual, tuned = (live.get(APP, headers={"accept-encoding": "gzip"}) for live in both)
    assert b'"service": "app"' in gzip.decompress(usual.body)
    assert tuned.fate == "app"


@pytest.mark.parametrize(("algorithm", "encoding"), [("brotli", "br"), ("zstd", "zstd")])
def test_another_algorithm_takes_the_place_of_gzip(algorithm, encoding):
    with serving(f"compression: {{algorithm: {algorithm}}}") as live:
        assert live.get(APP, headers={"accept-encoding": encoding}).headers["content-encoding"] == encoding
        assert live.get(APP, headers={"accept-encoding": "gzip"}).fate == "app"


def test_other_content_types_and_gateway_api_routes_are_not_compressed(usual):
    accepting = {"accept-encoding": "gzip"}
    with HttpServer("app" * 20, lambda _: Reply(headers={"content-type": "image/png"})) as server:
        assert (
            "content-encoding"
            not in serve(usual, backend("app", server.port)).get(APP, headers=accepting).headers
        )
    usual.become(gateway(), usual.backends("app"), route("web", rule("app")))
    assert usual.get(APP, headers=accepting).fate == "app"


def test_grpc_web_is_translated(usual):
    serve(usual, usual.backends("app", appProtocol="kubernetes.io/h2c"))
    message = b"\0\0\0\0\4ping"
    headers = {"content-type": "application/grpc-web+proto"}
    answer = usual.get(APP, "/shop.Cart/Add", method="POST", headers=headers, body=message)
    assert answer.body.startswith(message + b"\x80")
    assert b"grpc-status:0" in answer.body


@pytest.mark.parametrize("to_ingress", [False, True])
def test_the_header_policy_is_for_httpproxies_and_on_request_for_ingresses(to_ingress):
    with configured(f"{HEADER_POLICY}  applyToIngress: {to_ingress}") as live:
        live.become(
            live.backends("app"),
            simple_proxy("web", "proxy.test", {"/": "app"}),
            ingress("web", host("ingress.test", path("app"))),
        )
        for name, applies in ("proxy.test", True), ("ingress.test", to_ingress):
            answer = live.get(name, headers={"x-secret": "1"})
            seen = [answer.seen["headers"].get(each) for each in ("x-to", "x-share", "x-secret")]
            assert seen == (["default/app:80", "50%", None] if applies else [None, None, "1"])
            assert (answer.headers.get("x-protocol") == "HTTP/1.1") == applies
            assert ("x-envoy-upstream-service-time" in answer.headers) != applies
