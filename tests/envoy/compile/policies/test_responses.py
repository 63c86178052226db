"""Headers that a policy adds to responses, and its corrections of URLs and cookies."""

from tests.support.documents import backend, gateway, route, rule
from tests.support.policies import policy, ruled
from tests.support.servers import HttpServer, Reply

ODD = """max-age=60, "a') % b\\"""


def test_a_header_is_added_beside_the_backends_and_can_spare_errors(live):
    added = [{"name": "vary", "value": "origin"}, {"name": "x-cache", "value": ODD, "exceptErrors": True}]
    with HttpServer("app", lambda request: Reply(int(request.path[1:]), {"vary": "accept"})) as app:
        added_by = policy(responseHeadersPolicy={"add": added})
        live.become(gateway(), backend("app", app.port), route("web", ruled("app")), added_by)
        good, bad = live.get(path="/200").headers, live.get(path="/404").headers
    assert (good["vary"], good["x-cache"]) == ("accept,origin", ODD)
    assert (bad["vary"], bad.get("x-cache")) == ("accept,origin", None)


def test_a_bad_added_header_is_left_out_alone(live):
    added = [{"name": "a", "value": "%PROTOCOL%", "exceptErrors": True}, {"name": "b", "value": "%PROTOCOL%"}]
    targets = [{"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "gateway"}]
    spec = {"targetRefs": targets, "responseHeadersPolicy": {"add": added}}
    live.become(gateway(), live.backends("app"), route("web", rule("app")), policy(**spec))
    headers = live.get().headers
    assert (headers.get("a"), headers["b"]) == (None, "HTTP/1.1")
    assert "add[0].value" in str(live.findings("RoutePolicy/policy"))


def test_urls_and_cookies_are_corrected(live):
    sent = {
        "location": "http://app:8080/a?b=%20",
        "refresh": "3; URL=http://app:8080/c",
        "set-cookie": "path=/in/x; domain=.App.Internal; Path=/in/x",
        "Set-Cookie": "other=1; Domain=elsewhere; Path=/out",
    }
    rewrite = {
        "location": {"match": "http://app:8080/", "replacement": "/100%/"},
        "cookieDomain": {"match": "app.internal", "replacement": "example.com"},
        "cookiePath": {"match": "/in/", "replacement": "/"},
    }
    with HttpServer("app", lambda _: Reply(302, sent)) as app:
        rewriting = policy(responseRewritePolicy=rewrite)
        live.become(gateway(), backend("app", app.port), route("web", ruled("app")), rewriting)
        headers = live.get().headers
    assert (headers["location"], headers["refresh"]) == ("/100%/a?b=%20", "3; URL=/100%/c")
    assert headers["set-cookie"] == f"path=/in/x; domain=example.com; Path=/x,{sent['Set-Cookie']}"
