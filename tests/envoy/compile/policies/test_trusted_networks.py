"""Who the client is, behind proxies that are trusted by their networks."""

import pytest
from msgspec.structs import replace

from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from tests.support.documents import document, gateway, route
from tests.support.live import Live, eventually
from tests.support.policies import addresses, policy, ruled

PARAMETERS = {"parametersRef": {"group": "isoline.dev", "kind": "GatewayParameters", "name": "edge"}}
NEAR = {"trustedNetworks": ["127.0.0.0/8", "10.0.0.0/8"]}
CASES = [
    (NEAR, {"x-forwarded-for": "198.51.100.1, 192.0.2.1, 10.0.0.1"}, 200),
    (NEAR, {"x-forwarded-for": "192.0.2.1, 198.51.100.1, 10.0.0.1"}, 403),
    (NEAR, {"x-forwarded-for": "192.0.2.1, nonsense"}, 403),
    (NEAR, {}, 403),
    ({"trustedNetworks": ["10.0.0.0/8"]}, {"x-forwarded-for": "192.0.2.1"}, 403),
    (NEAR | {"header": "X-Client"}, {"x-client": "192.0.2.1", "x-forwarded-for": "198.51.100.1"}, 200),
    (NEAR | {"header": "X-Client"}, {"x-forwarded-for": "192.0.2.1"}, 403),
    ({"trustedHops": 1, "header": "X-Client"}, {"x-client": "192.0.2.1, 10.0.0.1"}, 403),
]


@pytest.fixture(scope="module")
def live():
    with Live() as instance:
        yield instance


@pytest.mark.parametrize(("source", "headers", "status"), CASES)
def test_the_client_is_the_nearest_address_that_is_not_trusted(live, source, headers, status):
    live.become(
        gateway(infrastructure=PARAMETERS),
        document("isoline.dev/v1alpha1", "GatewayParameters", "edge", spec={"clientAddressPolicy": source}),
        live.backends("app"),
        route("web", ruled("app")),
        policy(ipAllowPolicy=addresses("192.0.2.1", source="Remote")),
    )
    forged = headers | {"x-envoy-external-address": "forged", "x-envoy-original-url": "forged"}
    eventually(lambda: live.get(headers=forged).status == status, seconds=10)
    assert b"forged" not in live.get(headers=forged).body
    request = replace(parse_request("example.com"), client="127.0.0.1", headers=tuple(forged.items()))
    assert (explain(live.model, request).outcomes[0].status or 200) == status
