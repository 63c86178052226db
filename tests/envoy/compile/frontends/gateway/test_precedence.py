"""Which rule wins where two could take a request."""

import pytest

from tests.support.documents import gateway, listener, route, rule
from tests.support.features import pairs

HOST = "abc.example.com"


def test_the_first_rule_wins_whatever_the_order_of_its_headers(live):
    first = rule("a", matches=[{"headers": pairs(two="2", one="1")}])
    second = rule("b", matches=[{"headers": pairs(one="1", two="2")}])
    live.become(gateway(), live.backends("a", "b"), route("app", first, second))
    assert live.get(headers={"one": "1", "two": "2"}).fate == "a"


def test_the_first_rule_wins_even_with_a_missing_backend(live):
    live.become(gateway(), live.backends("b"), route("app", rule("absent"), rule("b")))
    assert live.get().fate == 500


@pytest.mark.parametrize(
    ("own", "broad"), [(HOST, "*.example.com"), ("*.example.com", "*.com")], ids=["exact", "wildcard"]
)
def test_a_routes_own_hostname_ranks_it_and_not_the_intersection(live, own, broad):
    live.become(
        gateway(listener(hostname=own)),
        live.backends("older", "newer"),
        route("older", rule("older", "/path/prefix"), rule("older"), hostnames=[broad], created=2020),
        route("newer", rule("newer", "/path"), hostnames=[own], created=2021),
    )
    assert [live.get(HOST, path).fate for path in ("/path/prefix", "/other")] == ["newer", "older"]


def test_a_grpc_service_name_can_be_the_authority(live):
    live.become(gateway(), live.backends("a"), route("app", rule("a")))
    assert live.get("gateway_api_conformance.echo_basic.grpcecho.GrpcEcho").fate == "a"
