"""A host on which many rules follow redirects is rendered in another way, and must answer alike."""

import pytest

from tests.support.documents import backend
from tests.support.httpproxy import answer, networks, root, secure, to
from tests.support.servers import HttpServer, Reply

OWN = "https://a.example.com"
FATES = {
    "/b": "b",
    f"/go?{OWN}/b": "b",
    f"/go?{OWN}/teapot": 418,
    f"/go?{OWN}/private": 403,
    f"/go?{OWN}/unrouted": 302,
    "/go?https://A.example.com/b": "b",
    "/go?https://A.example.com/private": 403,
    "/go?https://other.org/": 302,
    "/go?https://a.other.org/": 302,
    "/go?http://a.example.com/b": 302,
    f"/go?{OWN}/go?{OWN}/b": "b",
    f"/go?{OWN}/go?{OWN}/go?{OWN}/go?{OWN}/b": 302,
    f"/go?{OWN}/once?{OWN}/b": "b",
    f"/once?{OWN}/go?{OWN}/b": "b",
    f"/once?{OWN}/once?{OWN}/once": 302,
}


@pytest.fixture
def app():
    def redirecting(request):
        target = request.path.partition("?")[2]
        return Reply(302, {"location": target}) if target else Reply()

    with HttpServer("app", redirecting) as server:
        yield server


def following(prefix, **policy):
    return to("app", prefix, internalRedirectPolicy={"maxInternalRedirects": 3, **policy})


def padding(count):
    return [following(f"/p{number}") for number in range(count)]


@pytest.mark.parametrize("more", [0, 20])
@pytest.mark.parametrize("fqdn", ["a.example.com", "*.example.com"])
def test_redirects_are_followed_within_the_host(site, app, fqdn, more):
    routes = (
        following("/go"),
        following("/once", denyRepeatedRouteRedirect=True),
        to("b", "/b"),
        to("b", "/private", ipAllowPolicy=networks("192.0.2.1")),
        answer(418, "/teapot"),
    )
    others = [
        secure(to("c"), *padding(more), name=f"other{number}", fqdn=name)
        for number, name in enumerate(["other.org", "*.other.org"])
    ]
    site.serve(backend("app", app.port), secure(*routes, *padding(more), fqdn=fqdn), others)
    forged = {"x-isoline-redirect": "1"}
    answers = {path: site.get("a.example.com", path, tls=True, headers=forged) for path in FATES}
    assert {path: each.fate for path, each in answers.items()} == FATES
    messages = [*answers.values(), *app.requests]
    assert not [name for each in messages for name in each.headers if "isoline" in name]


def test_without_tls(site, app):
    site.serve(backend("app", app.port), root(following("/go"), to("b", "/b"), *padding(20)))
    assert site.fates("/go?http://example.com/b", "/go?http://other.org/b") == ["b", 302]
