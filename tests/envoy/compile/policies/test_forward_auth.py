"""Forward authentication, as clients, servers and backends see it."""

import time

import pytest

from isoline.compile.resolve.services import Services
from isoline.render.listeners import relay
from isoline.render.listeners.internal_listeners import RELAY
from isoline.render.state import state
from tests.support.credentials import secret
from tests.support.documents import backend, gateway, route, rule
from tests.support.live import Live
from tests.support.logins import ask
from tests.support.pki import Certificate
from tests.support.policies import attached, policy, ruled
from tests.support.servers import HttpServer, Reply, refusing_port

URL = "http://auth.default.svc.cluster.local/check"


def decide(request):
    """As the client's x-answer says."""
    headers = {"x-user": "ann", "x-other": "1", "set-cookie": "a=1", "Set-Cookie": "b=2; Path=/"}
    headers |= {"www-authenticate": "Bearer", "location": "/elsewhere"}
    return Reply(int(request.headers.get("x-answer", 202)), headers, b"for the proxy alone")


@pytest.fixture
def server():
    with HttpServer("auth", decide) as running:
        yield running


def serve(live, server, *others, **fields):
    web = route("web", ruled("app"), rule("app", prefix="/open"))
    guard = policy(forwardAuthPolicy={"url": URL} | fields)
    live.become(gateway(), live.backends("app"), backend("auth", server.port), web, guard, *others)


def test_the_server_is_asked_at_its_url_with_the_headers_and_no_body(live, server):
    headers = [{"name": "X-Tenant", "value": "${header.x-id}@${hostname}"}, {"name": "x-real-ip"}]
    serve(live, server, url=URL + "?to=${escapedPath}&id=${header.x-id}", requestHeaders=headers)
    forged = {"x-forwarded-uri": "/open", "x_original_url": "/open", "x-real-ip": "10.0.0.1"}
    sent = {"cookie": "s=1", "x-id": "a b#${host}"} | forged
    answer = live.get("Example.com:80", "/a%20b?c=d&e", method="POST", headers=sent, body="text")
    assert (answer.fate, answer.seen["method"]) == ("app", "POST")
    (asked,) = server.requests
    assert (asked.method, asked.body) == ("GET", b"")
    assert asked.path == "/check?to=%2Fa%2520b%3Fc%3Dd%26e&id=a%20b%23${host}"
    expected = {
        "host": "auth.default.svc.cluster.local",
        "cookie": "s=1",
        "x-tenant": "a b#${host}@example.com",
        "x-original-url": "http://Example.com:80/a%20b?c=d&e",
        "x-original-method": "POST",
        "x-forwarded-uri": "/a%20b?c=d&e",
        "x-forwarded-for": "127.0.0.1",
    }
    assert asked.headers.items() >= expected.items()
    assert not [
        name for name in asked.headers if name in ("x_original_url", "x-real-ip") or "isoline" in name
    ]


def test_only_2xx_lets_a_request_in(live, server):
    serve(live, server)
    answers = {each: live.get(headers={"x-answer": each}) for each in (200, 299, 302, 401, 403, 404, 503)}
    assert [each.fate for each in answers.values()] == ["app", "app", 500, 401, 403, 500, 500]
    assert answers[401].headers["www-authenticate"] == "Bearer"
    assert not any(b"proxy alone" in each.body or "location" in each.headers for each in answers.values())
    assert live.get(path="/open", headers={"x-answer": 403}).fate == "app"


def test_a_401_leads_to_the_sign_in_page(live, server):
    serve(live, server, signInURL="https://login.example.com/?rd=${scheme}://${host}${escapedPath}")
    status, headers, _ = ask(live, "/a?b=c", {"host": "example.com", "x-answer": "401"})
    assert (status, headers["location"]) == (
        302,
        "https://login.example.com/?rd=http://example.com%2Fa%3Fb%3Dc",
    )
    assert headers.get_all("set-cookie") == ["a=1", "b=2; Path=/"]
    assert live.get(headers={"x-answer": 403}).status == 403


@pytest.mark.parametrize("on_errors", [True, False])
def test_the_servers_cookies_reach_the_client(live, server, on_errors):
    serve(live, server, cookiesOnErrors=on_errors)
    assert live.get().headers["set-cookie"] == "a=1,b=2; Path=/"
    assert ("set-cookie" in live.get(headers={"x-answer": 403}).headers) == on_errors


def test_the_backend_gets_identity_headers_only_from_the_server(live, server):
    serve(live, server, identityHeaders=["X-User", "x-groups"])
    seen = live.get(headers={"x-user": "eve", "x_user": "eve", "x-groups": "admin"}).seen["headers"]
    assert seen["x-user"] == "ann"
    assert not {"x_user", "x-groups", "x-other"} & seen.keys()


@pytest.mark.parametrize(("network", "fate"), [("127.0.0.0/9", "app"), ("127.128.0.0/9", 401), ("::/0", 401)])
def test_an_exempt_client_is_not_asked_about_and_has_no_identity(live, server, network, fate):
    serve(live, server, exemptClients=[network], identityHeaders=["x-user"])
    answer = live.get(headers={"x-answer": 401, "x-user": "eve"})
    assert answer.fate == fate and b"eve" not in answer.body


def test_every_layers_server_must_agree_and_the_outer_identity_wins(live, server):
    def outer_answer(request):
        return Reply(403 if "x-banned" in request.headers else 200, {"x-user": "outer"})

    with HttpServer("outer", outer_answer) as outer:
        fields = {"url": f"http://127.0.0.1:{outer.port}", "identityHeaders": ["x-user"]}
        serve(live, server, attached(forwardAuthPolicy=fields), identityHeaders=["x-user"])
        assert live.get().seen["headers"]["x-user"] == "outer"
        assert live.get(headers={"x-banned": 1}).status == live.get(headers={"x-answer": 403}).status == 403


def test_a_large_body_waits_for_a_slow_server(live, server):
    server.behaviour = lambda _: time.sleep(0.3) or Reply()
    with HttpServer("app") as app:
        serve(live, server, backend("app", app.port))
        assert live.get(method="POST", body=b"x" * 8_000_000).fate == "app"
        assert len(app.requests[0].body) == 8_000_000


def test_a_lost_connection_is_tried_again_and_a_failing_server_keeps_everybody_out(live, server):
    server.behaviour = lambda _: Reply() if server.requests[1:] else None
    serve(live, server, timeout="1s")
    assert live.get().fate == "app"
    server.behaviour = lambda _: time.sleep(1.5) or Reply()
    assert live.get().status == 500
    with refusing_port() as port:
        live.put(backend("auth", port))
        assert live.get().status == 500


def test_a_certificate_is_verified_unless_the_policy_says_otherwise(live):
    authority, url = Certificate("authority"), "https://auth.default.svc:80"
    validation = {"caSecret": "ca", "subjectName": "auth.example.com"}
    with HttpServer("auth", certificate=authority.issue("auth.example.com")) as secure:
        for fields, fate in (
            ({}, 500),
            ({"validation": validation}, "app"),
            ({"skipVerification": True}, "app"),
        ):
            serve(live, secure, secret("ca", **{"ca.crt": authority.pem}), url=url, **fields)
            assert live.get().fate == fate


def test_in_a_cluster_the_proxy_does_not_connect_to_a_name_that_leads_to_loopback(server, monkeypatch):
    """The compiler cannot see through DNS, so it is made blind to the address of the test's own server."""
    monkeypatch.setattr(Services, "destination_error", lambda *_: None)
    monkeypatch.setattr(Services, "allows_local_addresses", False)
    with Live() as live:
        serve(live, server, url=f"http://127.0.0.1:{server.port}/check")
        assert (live.get().status, server.requests) == (500, [])


def test_a_server_that_is_not_local_is_asked_through_the_relay(server, monkeypatch):
    monkeypatch.setattr(Services, "destination_error", lambda *_: None)
    monkeypatch.setattr(Services, "allows_local_addresses", False)
    monkeypatch.setitem(state.LISTENERS, RELAY, relay.listener(["127.0.0.2/32"]))
    with Live() as live:
        serve(live, server, url=f"http://127.0.0.1:{server.port}/check", identityHeaders=["x-user"])
        assert live.get().seen["headers"]["x-user"] == "ann"
        assert live.get(headers={"x-answer": 403}).headers["set-cookie"] == "a=1,b=2; Path=/"
    assert server.requests[0].headers["x-forwarded-for"] == "127.0.0.1"
    assert not any("isoline" in name for name in server.requests[0].headers)
