"""Compression as a policy, for the routes of every API."""

import gzip

import pytest

from isoline.render.settings import HttpSettings
from tests.support import httpproxy as h
from tests.support import ingress as i
from tests.support.documents import backend, gateway, route, rule
from tests.support.generate_ingress import ON_THE_GATEWAY
from tests.support.live import Live
from tests.support.policies import attached, policy, ruled
from tests.support.servers import HttpServer, Reply

TEXT = b"Some text that repeats. " * 100
HOSTS = ("route.test", "ingress.test", "proxy.test")


@pytest.fixture(scope="module")
def live():
    with Live(contour=ON_THE_GATEWAY) as instance:
        yield instance


@pytest.fixture
def site():
    def answer(request):
        return Reply(200, {"content-type": request.path[1:] or "text/html"}, TEXT)

    with HttpServer("app", answer) as server:
        yield [
            [gateway(), backend("app", server.port), route("web", rule("app"), hostnames=[HOSTS[0]])],
            [i.ingress("web", i.host(HOSTS[1], i.path("app"))), h.root(h.to("app"), fqdn=HOSTS[2])],
        ]


def using(algorithm):
    return {"compressionPolicy": {"algorithm": algorithm}}


def encoding(live, host, path="/", accepted="gzip, br, zstd"):
    answer = live.get(host, path, headers={"accept-encoding": accepted})
    assert answer.status == 200
    assert (answer.body == TEXT) == ("content-encoding" not in answer.headers)
    return answer.headers.get("content-encoding")


@pytest.mark.parametrize(
    ("algorithm", "token"), [("gzip", "gzip"), ("brotli", "br"), ("zstd", "zstd"), ("disabled", None)]
)
def test_a_gateways_policy_decides_for_all_three_apis(live, site, algorithm, token):
    live.become(site)
    assert [encoding(live, host) for host in HOSTS] == [None, "gzip", "gzip"]
    live.put(attached(**using(algorithm)))
    assert [encoding(live, host) for host in HOSTS] == [token] * 3
    assert encoding(live, HOSTS[0], accepted="identity") is None


def test_the_innermost_layer_wins_and_only_text_is_compressed(live, site):
    rules = ruled("app", "/text/css", by="off"), ruled("app", "/text/xml", by="other"), rule("app")
    own = policy("off", **using("disabled")), policy("other", **using("brotli"))
    live.become(site, route("any", *rules), own, attached(compressionPolicy={}))
    found = {
        "/": "gzip",
        "/text/css": None,
        "/text/xml": "br",
        "/image/png": None,
        "/text/event-stream": None,
    }
    assert {path: encoding(live, "wildcard.test", path) for path in found} == found
    assert gzip.decompress(live.get(headers={"accept-encoding": "gzip"}).body) == TEXT


def test_a_policy_works_where_the_installation_compresses_nothing(site):
    with Live(contour=ON_THE_GATEWAY, render={"http": HttpSettings(compression=None)}) as live:
        live.become(site, attached(exceptions=[{"kind": "Ingress", "name": "web"}], compressionPolicy={}))
        assert [encoding(live, host) for host in HOSTS] == ["gzip", None, "gzip"]
