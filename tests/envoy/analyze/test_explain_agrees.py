"""`explain` says what real Envoy does, for generated requests to generated sites.

The status, the Location and the backend are compared, and for plain HTTP also the path and every header that
the backend gets. No request has a client certificate. ISOLINE_TEST_REQUESTS sets how many are sent.
"""

import random
from collections import Counter

import pytest

from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.features import PROTECTIONS
from isoline.analyze.simulate.requests import parse_request
from isoline.model.edge import Edge
from isoline.render.settings import HttpSettings
from tests.support.documents import flatten, gateway
from tests.support.generate_ingress import ON_THE_GATEWAY
from tests.support.httpproxy import header, root, to
from tests.support.live import Live
from tests.support.random_sites import Sites
from tests.support.wire import REQUESTS, Wire, agrees, over_http3, predictions

FOR_EACH_SITE = 100


def compare(live, limits, seeds, edge=None):
    """How often each kind of answer and of object came up."""
    seen, wrong = Counter(), []
    for seed in seeds:
        sites = Sites(random.Random(seed), live.echo_port, limits_port=limits.port)
        live.become(list(sites.fixtures()), sites.site())
        with Wire(live, http2=seed % 3 == 2) as wire:
            for _ in range(FOR_EACH_SITE):
                request = sites.probe()
                explanation, observed = explain(live.model, request, edge=edge), wire.send(request)
                expected = predictions(explanation)
                if not any(agrees(observed, each, request) for each in expected):
                    wrong.append(f"seed {seed}: {request}\n  Envoy:   {observed}\n  explain: {expected}")
                    print(wrong[-1], flush=True)  # A long run shows it at once.
                seen["forwarded" if observed.backend else observed.status] += 1
                seen.update([f"page for {observed.status}"] if observed.page else [])
                seen[explanation.rule and explanation.rule.origin.ref.kind] += bool(explanation.rule)
                for each in explanation.likeliest.policies:
                    seen["exception" if each.excepted else f"{each.layer} layer"] += 1
                if observed.backend:
                    seen.update(
                        f"past {each.name}"
                        for each in explanation.likeliest.steps
                        if each.name in PROTECTIONS
                    )
    assert not wrong, f"{len(wrong)} requests differ:\n" + "\n".join(wrong[:10])
    return seen


@pytest.mark.timeout(300 + REQUESTS // 50)
def test_with_the_default_settings(live, limits):
    seen = compare(live, limits, range(REQUESTS // FOR_EACH_SITE))
    print(f"{REQUESTS} requests agree: {dict(seen)}")
    assert {"HTTPRoute", "GRPCRoute", "TLSRoute", "HTTPProxy", "Ingress"} <= seen.keys()
    assert {"forwarded", 301, 302, 400, 403, 404, 421, 500, 503} <= seen.keys()
    assert {401, "past JWT", "past global rate limit"} <= seen.keys()
    assert {"Gateway layer", "listener layer", "route layer", "rule layer", "exception"} <= seen.keys()
    assert {413, "past body limit", "page for 404", "page for 500"} <= seen.keys()
    assert limits.requests


def test_over_http3(live, limits):
    seen = Counter()
    for seed in range(12):
        sites = Sites(random.Random(seed), live.echo_port, limits_port=limits.port)
        fixtures, site = list(flatten(sites.fixtures())), sites.site()
        for each in fixtures:
            if each["kind"] == "GatewayParameters":
                each["spec"]["protocolPolicy"] = {"http3": True}
        live.become(fixtures, site)
        for request in (sites.probe() for _ in range(FOR_EACH_SITE)):
            explanation = explain(live.model, request)
            is_offered = request.is_tls and explanation.arrived and "infrastructure" in site[0]["spec"]
            if is_offered and request.server_name and not request.values("upgrade"):
                observed = over_http3(live, request)
                assert any(agrees(observed, each, request) for each in predictions(explanation)), (
                    seed,
                    request,
                    observed,
                )
                seen["forwarded" if observed.backend else observed.status] += 1
    assert {"forwarded", 400, 403, 404, 421, 500} <= seen.keys()


def test_a_condition_on_the_path_header_sees_the_query(live):
    site = root(to("a", header(":path", contains="?beta")), to("b"))
    live.become(gateway(), live.backends("a", "b"), site)
    for target, backend in ("/x?beta", "a"), ("/x?stable", "b"):
        explanation = explain(live.model, parse_request(f"example.com{target}"))
        assert live.get(path=target).fate == explanation.likeliest.upstream.service.name == backend


@pytest.mark.parametrize("edge", [Edge(False, "reject"), Edge(True, "redirect")], ids=str)
def test_with_other_handling_of_paths(limits, edge):
    http = HttpSettings(
        merge_slashes=edge.merge_slashes,
        escaped_slashes=edge.escaped_slashes,
    )
    with Live(render={"http": http}, contour=ON_THE_GATEWAY) as live:
        assert compare(live, limits, range(-4, 0), edge)["forwarded"]
