"""A list that says who gets in must not admit everybody once its last entry is gone."""

import pytest

from tests.support.documents import backend, gateway, route
from tests.support.httpproxy import Issuer, provider, secure, to
from tests.support.pki import Certificate
from tests.support.policies import attached, policy, ruled
from tests.support.world import World

ISSUER = Issuer()


def allowing(**rule):
    return {"jwtProviders": [provider()], "accessPolicy": {"allow": [rule]}}


@pytest.mark.parametrize(
    ("field", "spec"),
    [
        ("ipAllowPolicy", {"ipAllowPolicy": []}),
        ("ipAllowPolicy", {"ipAllowPolicy": [], "ipDenyPolicy": [{"source": "Peer", "cidr": "192.0.2.1"}]}),
        ("jwtProviders", {"jwtProviders": []}),
        ("audiences", {"jwtProviders": [provider(audiences=[])]}),
        ("methods", allowing(methods=[], scopes=["read"])),
        ("scopes", allowing(methods=["GET"], scopes=[])),
        ("claims", allowing(methods=["GET"], claims=[])),
    ],
)
@pytest.mark.parametrize("on_gateway", [False, True])
def test_it_closes_the_rules_of_a_route_policy(live, field, spec, on_gateway):
    policies = [policy(), attached("guard", **spec)] if on_gateway else policy(**spec)
    live.become(gateway(), live.backends("app"), ISSUER.secret(), route("web", ruled("app")), policies)
    assert live.get(headers=ISSUER.bearer(scope="read")).fate == 500
    (finding,) = live.findings("RoutePolicy/guard" if on_gateway else "RoutePolicy/policy")
    assert f"{field}: must not be empty" in finding


def test_an_httpproxy_keeps_its_meaning_and_is_told():
    site = secure(to("app", ipAllowPolicy=[]), ipAllowPolicy=[], jwtProviders=[provider(audiences=[])])
    world = World(backend("app", 80), ISSUER.secret(), Certificate("example.com").secret("tls"), site)
    assert [
        each.removesuffix(": is empty, so it restricts nothing")
        for each in sorted(world.findings("HTTPProxy/root"))
    ] == [
        "warning: spec.routes[0].ipAllowPolicy",
        "warning: spec.virtualhost.ipAllowPolicy",
        "warning: spec.virtualhost.jwtProviders[0].audiences",
    ]
