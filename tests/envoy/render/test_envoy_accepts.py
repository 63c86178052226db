"""Envoy takes whatever the compiler emits, and a bystander never notices."""

import random

import pytest

from tests.support.documents import route, rule
from tests.support.generate import HOSTILE, SERVICES, Generator
from tests.support.generate_proxy import ON_THE_GATEWAY, ProxyGenerator
from tests.support.ingress import host, ingress, path
from tests.support.live import Live


@pytest.fixture(scope="module")
def live():
    with Live(contour=ON_THE_GATEWAY) as instance:
        yield instance


def bystander(live):
    return [route("bystander", rule("bystander"), hostnames=["bystander.net"]), live.backends("bystander")]


@pytest.mark.parametrize("seed", range(12))
def test_generated_objects_of_every_kind(live, seed):
    generate = ProxyGenerator(random.Random(seed), hostility=0.03 * (seed % 4))
    live.become(generate.basics())
    for _ in range(12):
        live.put([generate.anything() for _ in range(8)])
        assert not live.refusals


@pytest.mark.parametrize("seed", range(12))
def test_hostile_routes_spare_a_bystander(live, seed):
    generate = ProxyGenerator(
        random.Random(seed), {name: live.echo_port(name) for name in SERVICES}, hostility=0.05
    )
    live.become(generate.basics(), bystander(live))
    for _ in range(12):
        makers = (
            [generate.http_route] * 6
            + [generate.grpc_route, generate.ingress, generate.root] * 2
            + [generate.child]
        )
        live.put([generate.spoil(make()) for make in makers])
        assert live.get("bystander.net").fate == "bystander"


def free_text_rules(text):
    """Each place where a user's own text reaches Envoy."""
    header = [{"name": "x-text", "value": text}]
    whole, prefix = (
        {"type": f"Replace{kind}", f"replace{kind}": text} for kind in ("FullPath", "PrefixMatch")
    )
    for kind in "Exact", "RegularExpression":
        yield rule("one", matches=[{"path": {"type": kind, "value": text}}])
        yield rule("one", matches=[{"headers": [{"type": kind, **header[0]}]}])
        yield rule("one", matches=[{"queryParams": [{"type": kind, **header[0]}]}])
    for changes in {"set": header}, {"add": [{"name": text, "value": "x"}]}, {"remove": [text]}:
        for side in "request", "response":
            yield rule(
                "one", filters=[{"type": f"{side.title()}HeaderModifier", f"{side}HeaderModifier": changes}]
            )
    for change in whole, prefix:
        yield rule("one", "/a", filters=[{"type": "URLRewrite", "urlRewrite": {"path": change}}])
        yield rule(None, "/a", filters=[{"type": "RequestRedirect", "requestRedirect": {"path": change}}])
    strip = {"path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": "/"}}
    yield rule(
        "one", matches=[{"path": {"value": text}}], filters=[{"type": "URLRewrite", "urlRewrite": strip}]
    )
    yield rule("one", sessionPersistence={"sessionName": text, "type": "Header"})
    yield rule("one", sessionPersistence={"sessionName": text})
    yield rule("one", timeouts={"request": text}, retry={"backoff": text})


def free_text_ingresses(text):
    for n, type_ in enumerate(("Exact", "Prefix", "ImplementationSpecific")):
        paths = (path("one", each, type_) for each in (text, f"/{text}"))
        annotations = dict.fromkeys(("response-timeout", "per-try-timeout", "num-retries"), text)
        annotations["retry-on"] = f"5xx,{text}"
        yield ingress(f"i{n}", host(f"i{n}.example.com", *paths, path("one")), annotations=annotations)


@pytest.mark.parametrize("text", HOSTILE, ids=range(len(HOSTILE)))
def test_hostile_text_in_every_free_field(live, text):
    routes = [
        route(f"r{n}", each, hostnames=[f"h{n}.example.com"]) for n, each in enumerate(free_text_rules(text))
    ]
    live.become(Generator(random.Random(0)).basics(), bystander(live), routes, *free_text_ingresses(text))
    assert live.get("bystander.net").fate == "bystander"
