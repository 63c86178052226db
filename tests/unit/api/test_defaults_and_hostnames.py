"""Where a schema alone gives another verdict than an API server, or than the specification's text."""

import pytest

from isoline.api.decode import decode
from tests.support.documents import document, endpoint_slice, gateway, listener, route, rule, service
from tests.support.world import World


@pytest.mark.parametrize(
    ("empty", "absent"),
    [
        (service("app", type=""), service("app")),
        (service("app", {"port": 80, "protocol": ""}), service("app", {"port": 80})),
        (document("v1", "Secret", "key", type=""), document("v1", "Secret", "key")),
    ],
)
def test_an_empty_string_gets_the_api_servers_default(empty, absent):
    assert decode(empty) == decode(absent)
    assert not decode(empty).problems


@pytest.mark.parametrize(
    "manifest",
    [endpoint_slice("app", 80, protocol=""), route("app", {"matches": [{"path": {"type": ""}}]})],
)
def test_an_empty_string_that_the_api_server_keeps_is_an_error(manifest):
    assert decode(manifest).problems


@pytest.mark.parametrize("kind", ["HTTPRoute", "GRPCRoute"])
def test_an_address_is_no_hostname_for_a_route(kind):
    world = World(gateway(), route("app", rule(), kind=kind, hostnames=["192.0.2.1"]))
    assert world.verdicts(f"{kind}/app")["Accepted"] == "False/UnsupportedValue"
    assert "error: spec.hostnames[0]: must be a DNS name, not an IP address" in world.findings(f"{kind}/app")
    world.put(route("app", rule(), kind=kind, hostnames=["192.0.2.1.nip.io", "node1"]))
    assert world.verdicts(f"{kind}/app")["Accepted"] == "True/Accepted"


def test_an_address_is_no_hostname_for_a_listener():
    world = World(gateway(listener(), listener("address", hostname="192.0.2.1")))
    accepted = [
        world.conditions("Gateway/gateway", name)["Accepted"]["status"] for name in ("http", "address")
    ]
    assert accepted == ["True", "False"]
