"""Where a real grpcio client sends its calls."""

import grpc
import pytest
from envoy.service.discovery.v3.discovery_pb2 import DiscoveryRequest, DiscoveryResponse

from isoline.render.output import Kind
from isoline.xds.delta.server import ADS_SERVICE
from isoline.xds.sotw.server import MAX_NAMES
from tests.support.client import TIMEOUT
from tests.support.documents import backend_ref, endpoint_slice, gateway, https, rule, service
from tests.support.features import filter_, pairs
from tests.support.live import eventually
from tests.support.pki import Certificate
from tests.support.proxyless import TARGET, service_parent, service_route, split
from tests.support.servers import grpc_channel, grpc_fate
from tests.support.xds_live import ProxylessLive

GET = "/shop.Orders/Get"
TAGGING = filter_("RequestHeaderModifier", set=pairs(tag="1"))


@pytest.fixture(scope="module")
def live():
    with ProxylessLive() as live:
        yield live


def fates(live, method=GET, calls=1, target=TARGET, namespace=None, **metadata):
    with live.dial(target, namespace) as channel:
        return {grpc_fate(channel, method, **metadata) for _ in range(calls)}


def calls(backend, headers=(), **method):
    return rule(backend, matches=[{"headers": list(headers)} | ({"method": method} if method else {})])


def test_a_service_with_no_routes_balances_over_its_ready_endpoints(live):
    ready, unready = (
        {"addresses": ["127.0.0.1"]},
        {"addresses": ["127.0.0.1"], "conditions": {"ready": False}},
    )
    pods = {"a": ready, "b": ready, "c": unready}
    slices = [
        endpoint_slice("orders", live.echo_port(name), each, suffix=name) for name, each in pods.items()
    ]
    live.become(service("orders"), slices)
    with live.dial() as channel:
        eventually(lambda: {grpc_fate(channel, GET) for _ in range(6)} == {"a", "b"})


@pytest.mark.parametrize(
    "target", ["orders:80", "orders.default:80", "Orders.default.svc:80", "orders.default.svc.corp.test.:80"]
)
def test_every_dns_name_of_the_service_works(live, target):
    live.become(live.backends("orders"))
    assert fates(live, target=target, namespace="default") == {"orders"}


@pytest.mark.parametrize(
    ("target", "hint"),
    [
        ("orders.default:81", "default/orders/81"),
        ("orders.default", "NAME.NAMESPACE:PORT"),
        ("orders:80", "NAME"),
    ],
)
def test_a_wrong_name_fails_with_a_hint_and_not_by_time_out(live, target, hint):
    live.become(live.backends("orders"))
    with live.dial(target) as channel, pytest.raises(grpc.RpcError) as failure:
        channel.unary_unary(GET)(b"", TIMEOUT)
    assert failure.value.code() is grpc.StatusCode.UNAVAILABLE
    assert hint in failure.value.details()


def test_a_service_that_appears_later_is_found(live):
    live.become()
    with live.dial() as channel:
        assert grpc_fate(channel, GET) == "UNAVAILABLE"
        live.put(live.backends("orders"))
        eventually(lambda: grpc_fate(channel, GET) == "orders")


@pytest.mark.parametrize(
    ("method", "taken", "left"),
    [
        ({"service": "a.Shop", "method": "Get"}, "/a.Shop/Get", "/a.Shop/GetAll"),
        ({"service": "a.Shop"}, "/a.Shop/Put", "/a.Shops/Put"),
        ({"method": "Get"}, "/b.Bank/Get", "/b.Bank/GetAll"),
        ({"type": "RegularExpression", "service": "a|b"}, "/b/Put", "/ab/Get"),
    ],
)
def test_a_method_match_takes_its_calls_and_the_rest_fail(live, method, taken, left):
    live.become(live.backends("orders", "a"), service_route("a", calls("a", **method)))
    assert [fates(live, taken), fates(live, left)] == [{"a"}, {"UNAVAILABLE"}]


def test_headers_match_exactly_or_by_regex_and_all_must(live):
    both = [*pairs(Tier="gold"), {"type": "RegularExpression", "name": "region", "value": "eu-.*"}]
    live.become(live.backends("orders", "a", "b"), service_route("a", rule("b"), calls("a", both)))
    with live.dial() as channel:
        assert grpc_fate(channel, GET, tier="gold", region="eu-west") == "a"
        assert grpc_fate(channel, GET, tier="gold", region="neu-west") == "b"
        assert grpc_fate(channel, GET, region="eu-west") == "b"


def test_routes_merge_by_specificity_and_then_age(live):
    strongest_first = [
        service_route("method", calls("method", service="shop.Orders", method="Get")),
        service_route("older", calls("older", service="shop.Orders"), created=2020),
        service_route("newer", calls("newer", service="shop.Orders"), created=2021),
        service_route("any", rule("any"), created=2019),
    ]
    names = [each["metadata"]["name"] for each in strongest_first]
    live.become(live.backends("orders", *names), strongest_first)
    for name in [*names, "orders"]:
        assert fates(live) == {name}
        live.delete(f"GRPCRoute/{name}")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (split(a=1, b=1, orders=0), {"a", "b"}),
        (split(a=1, absent=1), {"a", "UNAVAILABLE"}),
        ({"backendRefs": [backend_ref("a"), backend_ref("a")]}, {"a"}),
        (split(a=0), {"UNAVAILABLE"}),
        ({}, {"UNAVAILABLE"}),
    ],
)
def test_weights(live, fields, expected):
    live.become(live.backends("orders", "a", "b"), service_route("a", fields))
    assert fates(live, calls=40) == expected


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_an_external_name_is_a_backend(live, host):
    outside = service("outside", type="ExternalName", externalName=host)
    backends = {"backendRefs": [backend_ref("outside", live.echo_port("far"))]}
    live.become(service("orders"), outside, service_route("a", backends))
    assert fates(live) == {"far"}


@pytest.mark.parametrize("narrowing", [{"port": 81}, {"sectionName": "admin"}])
def test_a_route_for_one_port_leaves_the_others_alone(live, narrowing):
    orders = service("orders", {"name": "web", "port": 80}, {"name": "admin", "port": 81})
    narrow = service_route("a", rule("a"), parents=[service_parent(**narrowing)])
    live.become(orders, endpoint_slice("orders", live.echo_port("own")), live.backends("a"), narrow)
    assert [fates(live), fates(live, target="orders.default:81")] == [{"own"}, {"a"}]


def test_a_route_in_another_namespace_steers_that_namespace_alone(live):
    to_b = {"backendRefs": [backend_ref("b", namespace="default")]}
    live.become(
        live.backends("orders", "a", "b"),
        service_route("owners", calls("a", service="shop.Orders")),
        service_route("team/own", to_b, parents=[service_parent(namespace="default")]),
    )
    assert [fates(live, namespace=each) for each in (None, "other", "team")] == [{"a"}, {"a"}, {"b"}]


def test_one_route_serves_both_parents_and_a_filter_costs_only_the_service(live):
    def both(**fields):
        parents = [{"name": "gateway"}, service_parent()]
        return service_route("a", rule("a", **fields), parents=parents, hostnames=["example.com"])

    live.become(gateway(), live.backends("orders", "a"), both())
    with grpc_channel(live) as through_envoy:
        assert (grpc_fate(through_envoy, GET), fates(live)) == ("a", {"a"})
        live.put(both(filters=[TAGGING]))
        assert (grpc_fate(through_envoy, GET), fates(live)) == ("a", {"orders"})


def test_a_refused_protection_closes_its_rule_and_no_other(live):
    guard = filter_("ExtensionRef", group="a.org", kind="Guard", name="a")
    guarded = calls("a", service="shop.Orders") | {"filters": [guard]}
    live.become(live.backends("orders", "a"), service_route("a", guarded, rule("a")))
    assert [fates(live), fates(live, "/shop.Carts/Get")] == [{"UNAVAILABLE"}, {"orders"}]


def ask(live, *requests, method="StreamAggregatedResources"):
    with grpc.insecure_channel(f"127.0.0.1:{live.xds_port}", [("grpc.enable_http_proxy", 0)]) as channel:
        stream = channel.stream_stream(
            f"/{ADS_SERVICE}/{method}", DiscoveryRequest.SerializeToString, DiscoveryResponse.FromString
        )
        return list(stream(iter(requests), TIMEOUT))


def test_no_secret_and_nothing_of_a_gateway_is_served(live):
    live.become(gateway(https()), Certificate("example.com").secret())
    responses = ask(
        live,
        *(DiscoveryRequest(type_url=kind) for kind in Kind),
        DiscoveryRequest(type_url=Kind.SECRET, resource_names=["default/tls"]),
        DiscoveryRequest(type_url=Kind.LISTENER, resource_names=["tcp-443"]),
    )
    assert [each.type_url for each in responses] == [Kind.LISTENER]
    assert b"default/tls" not in responses[0].SerializeToString()
    with pytest.raises(grpc.RpcError, match="UNIMPLEMENTED"):
        ask(live, DiscoveryRequest(type_url=Kind.SECRET), method="DeltaAggregatedResources")


@pytest.mark.parametrize("names", [list(map(str, range(MAX_NAMES + 1))), ["a" * 1000]], ids=["many", "long"])
def test_a_client_that_asks_too_much_is_cut_off_and_forgotten(live, names):
    live.become()
    modest = DiscoveryRequest(type_url=Kind.TABLE, resource_names=[TARGET])
    with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
        ask(live, modest, DiscoveryRequest(type_url=Kind.CLUSTER, resource_names=names))
    eventually(lambda: live.on_loop(lambda: live.pipeline.graph.size) == 0)
