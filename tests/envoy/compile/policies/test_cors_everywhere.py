"""CORS headers on every response."""

from tests.support.credentials import htpasswd, sha1
from tests.support.documents import gateway, route
from tests.support.features import filter_
from tests.support.policies import policy, ruled


def serve(live, *origins):
    cors = {"allowOrigin": list(origins), "allowMethods": ["GET,PUT", "POST"], "everyResponse": True}
    web = route(
        "web",
        ruled("app"),
        ruled("app", prefix="/locked", by="locked"),
        ruled(prefix="/moved", filters=[filter_("RequestRedirect", hostname="example.org")]),
    )
    locked = policy("locked", corsPolicy=cors, basicAuthPolicy={"secretName": "users"})
    live.become(
        gateway(), live.backends("app"), web, policy(corsPolicy=cors), locked, htpasswd(ann=sha1("a"))
    )


def shared(answer):
    return answer.fate, *(
        answer.headers.get(f"access-control-allow-{each}") for each in ("origin", "methods")
    )


def test_a_star_is_sent_as_it_is_with_every_answer(live):
    serve(live, "*")
    for path, fate in ("/", "app"), ("/locked", 401), ("/moved", 302):
        assert shared(live.get(path=path)) == (fate, "*", "GET,PUT, POST")
        assert shared(live.get(path=path, method="OPTIONS")) == (204, "*", "GET,PUT, POST")
    assert b"isoline" not in live.get().body


def test_other_origins_pass_without_the_headers(live):
    serve(live, "https://a.example", r"https://b\d\.example")
    for origin in "https://A.example", "https://b1.example":
        assert shared(live.get(method="OPTIONS", headers={"origin": origin}))[:2] == (204, origin)
        assert shared(live.get(headers={"origin": origin}))[:2] == ("app", origin)
    for headers in {}, {"origin": "https://a.example.org"}, {"x-isoline-allowed-origin": "true"}:
        assert shared(live.get(method="OPTIONS", headers=headers)) == ("app", None, None)
        assert live.get(path="/locked", method="OPTIONS", headers=headers).status == 401
