"""Which servers forward authentication may ask, and what it refuses to compile."""

import pytest

from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from isoline.model.policies.forward_auth import ForwardAuth
from tests.support.documents import GROUP, backend, document, gateway, route, service
from tests.support.policies import policy, ruled
from tests.support.world import World

PUBLIC, THEIRS = "https://login.example.com/auth", "http://auth.login.svc/auth"


def in_cluster(*others, **fields):
    ours = document(
        f"{GROUP}/v1", "GatewayClass", "isoline", spec={"controllerName": "isoline.dev/gateway-controller"}
    )
    site = ours, gateway(), backend("app", 8080), service("login/auth"), route("web", ruled("app"))
    return World(site, policy(forwardAuthPolicy=fields), *others, from_files=False, external_names=False)


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        ({"url": "http://login.example.com/auth"}, "url", "public certificate"),
        ({"url": "https://localhost/auth"}, "url", "own pod or node"),
        ({"url": THEIRS}, "url", "no ReferenceGrant"),
        ({"url": "https://${host}/auth"}, "url", "no variable in it"),
        ({"url": PUBLIC + "?${query}"}, "url", "has a variable that is none of"),
        ({"url": PUBLIC, "signInURL": "/${status}"}, "signInURL", "has a variable that is none of"),
        ({"url": PUBLIC, "skipVerification": True}, "skipVerification", "names a Service"),
        ({"url": PUBLIC, "identityHeaders": ["Content_Length"]}, "identityHeaders[0]", "keeps for itself"),
        ({"url": PUBLIC, "requestHeaders": [{"name": "host"}]}, "requestHeaders[0].value", "required"),
        ({"url": PUBLIC, "exemptClients": ["all"]}, "exemptClients[0]", "must be an address"),
        ({"url": PUBLIC, "timeout": "0s"}, "timeout", "more than 0"),
    ],
)
def test_an_error_closes_the_rule(fields, field, words):
    world = in_cluster(**fields)
    (finding,) = world.findings("RoutePolicy/policy")
    assert finding.startswith(f"error: spec.forwardAuthPolicy.{field}: ") and words in finding
    assert explain(world.model, parse_request("example.com")).rule.action.closed


def test_a_granted_service_is_reached_by_its_endpoints():
    source = {"group": "isoline.dev", "kind": "RoutePolicy", "namespace": "default"}
    spec = {"from": [source], "to": [{"group": "", "kind": "Service"}]}
    world = in_cluster(document(f"{GROUP}/v1beta1", "ReferenceGrant", "login/auth", spec=spec), url=THEIRS)
    server = explain(world.model, parse_request("example.com")).rule.policies.get(ForwardAuth).upstream
    assert (server.label, server.address) == ("login/auth:80", None)
