"""The CORS filter."""

import pytest

from tests.support.documents import gateway, route, rule
from tests.support.features import filter_

ORIGIN = "https://app.org"


@pytest.fixture(params=["forward", "redirect"])
def allow(live, request):
    def configure(origins=(ORIGIN,), **settings):
        cors = filter_("CORS", allowOrigins=list(origins), **settings)
        if request.param == "forward":
            api = rule("app", "/api", filters=[cors])
        else:
            api = rule(prefix="/api", filters=[cors, filter_("RequestRedirect", scheme="https")])
        live.become(gateway(), live.backends("app"), route("app", api, rule("app")))
        return 200 if request.param == "forward" else 302

    return configure


def granted(answer):
    prefix = "access-control-"
    return {name.removeprefix(prefix): value for name, value in answer.headers.items() if prefix in name}


def preflight(live, origin=ORIGIN, path="/api"):
    asked = {"access-control-request-method": "PUT", "access-control-request-headers": "x-a"}
    return live.get(path=path, method="OPTIONS", headers={"origin": origin, **asked})


def test_the_gateway_answers_a_preflight(live, allow):
    allow(allowMethods=["GET", "PUT"], allowHeaders=["x-a", "x-b"], maxAge=60)
    answer = preflight(live)
    assert (answer.status, answer.body) == (200, b"")
    assert granted(answer) == {
        "allow-origin": ORIGIN,
        "allow-methods": "GET, PUT",
        "allow-headers": "x-a, x-b",
        "max-age": "60",
    }


def test_an_answer_is_shared_with_an_allowed_origin(live, allow):
    status = allow(allowCredentials=True, exposeHeaders=["x-a", "x%b"])
    answer = live.get(path="/api", headers={"origin": ORIGIN})
    assert answer.status == status
    assert granted(answer) == {
        "allow-origin": ORIGIN,
        "allow-credentials": "true",
        "expose-headers": "x-a, x%b",
    }


@pytest.mark.parametrize("headers", [{"origin": ORIGIN}, {"origin": "https://b.org"}, {}], ids=str)
def test_caches_are_told_that_answers_depend_on_the_origin(live, allow, headers):
    status = allow()
    answer = live.get(path="/api", headers=headers)
    assert (answer.status, answer.headers["vary"]) == (status, "Origin")


def test_with_credentials_no_answer_has_a_wildcard(live, allow):
    allow(["*"], allowCredentials=True, allowMethods=["*"], allowHeaders=["*"], exposeHeaders=["*"])
    assert granted(preflight(live)) == {
        "allow-origin": ORIGIN,
        "allow-credentials": "true",
        "allow-methods": "PUT",
        "allow-headers": "x-a",
        "max-age": "5",
    }


@pytest.mark.parametrize(
    ("pattern", "allowed", "refused"),
    [
        ("https://app.org:443", ["https://app.org"], ["http://app.org", "https://app.org:8443", "*"]),
        ("https://*.app.org", ["https://a.b.app.org"], ["https://app.org", "https://a.app.org.evil.org"]),
        ("https://*.app.org", [], ["https://a.appxorg", "https://a.app.org:8443", "null"]),
        ("http://*:8080", ["http://a.org:8080"], ["http://a.org", "https://a.org:8080"]),
        ("*", ["http://a.org:1", "null"], []),
    ],
)
def test_which_origins_are_allowed(live, allow, pattern, allowed, refused):
    allow([pattern])
    for origin in allowed + refused:
        for answer in preflight(live, origin), live.get(path="/api", headers={"origin": origin}):
            assert granted(answer).get("allow-origin") == (origin if origin in allowed else None)


def test_a_neighbouring_rule_leaves_preflights_to_its_backend(live, allow):
    allow()
    answer = preflight(live, path="/other")
    assert (answer.fate, granted(answer)) == ("app", {})
