"""The scoped layout is only faster: it answers as the plain one does."""

import random
import ssl

import pytest

from isoline.render.settings import Layout
from tests.support.documents import gateway
from tests.support.generate import SERVICES
from tests.support.generate_proxy import ON_THE_GATEWAY, ProxyGenerator
from tests.support.live import Live

VOLATILE = {"date", "x-request-id", "x-request-start", "x-envoy-upstream-service-time", "content-length"}
ADDRESSES = {"x-forwarded-for", "x-envoy-external-address"}


@pytest.fixture(scope="module")
def both():
    with (
        Live(Layout.SCOPED, contour=ON_THE_GATEWAY) as scoped,
        Live(Layout.PLAIN, contour=ON_THE_GATEWAY) as plain,
    ):
        yield scoped, plain


def outcome(live, request):
    try:
        answer = live.get(**request)
    except (ssl.SSLError, ConnectionError):
        return "no connection", None, None
    seen = answer.seen if answer.status == 200 else {"headers": {}}
    steady = [
        {k: v for k, v in each.items() if k not in VOLATILE | ADDRESSES}
        for each in (answer.headers, seen["headers"])
    ]
    return answer.fate, seen.get("path"), steady


@pytest.mark.parametrize("seed", range(15))
def test_both_layouts_answer_alike(both, seed):
    chance = random.Random(seed)
    generate = ProxyGenerator(chance, {name: both[0].echo_port(name) for name in SERVICES})
    basics = generate.basics()
    narrower = [
        generate.listener() | {"name": f"extra-{n}", "hostname": name}
        for n, name in enumerate(generate.hostnames())
    ]
    listeners = basics[0]["spec"]["listeners"] + [
        each for each in narrower if (each["port"] == 80) == (each["protocol"] == "HTTP")
    ]
    routes = [generate.http_route(generate.plain_rule) for _ in range(12)]
    routes += [generate.ingress() for _ in range(seed % 3 * 2)]
    routes += [make(steady=True) for make in [generate.root, generate.child] * (seed % 4)]
    for live in both:
        live.become(basics, gateway(*listeners), routes)
    fates = set()
    for _ in range(100):
        request = generate.request() | generate.maybe(tls=True) | generate.maybe(0.2, sni="a.example.com")
        scoped, plain = (outcome(live, request) for live in both)
        assert scoped == plain, request
        fates.add(scoped[0])
    assert len(fates) > 1
