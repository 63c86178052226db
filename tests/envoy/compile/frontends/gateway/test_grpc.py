"""GRPCRoute, with real gRPC clients."""

import grpc
import pytest

from tests.support.client import TIMEOUT
from tests.support.documents import backend_ref, gateway, https, route, rule, service
from tests.support.features import filter_, pairs
from tests.support.live import Live
from tests.support.pki import Certificate
from tests.support.servers import grpc_channel, grpc_fate


def grpc_route(name, *rules, **spec):
    return route(name, *rules, kind="GRPCRoute", **spec)


def calls(backend, headers=(), **method):
    return rule(backend, matches=[{"headers": list(headers)} | ({"method": method} if method else {})])


@pytest.mark.parametrize(
    ("method", "taken", "left"),
    [
        ({"service": "a.Shop", "method": "Get"}, ["/a.Shop/Get"], ["/a.Shop/GetAll", "/axShop/Get"]),
        ({"service": ".a.Shop"}, ["/a.Shop/Put"], ["/a.Shops/Put"]),
        ({"method": "Get"}, ["/b.Bank/Get"], ["/b.Bank/Put"]),
        ({"type": "RegularExpression", "service": "^a|b$"}, ["/a/Get", "/b/Put"], ["/ab/Get"]),
        ({"type": "RegularExpression", "method": "Get.*"}, ["/a/GetAll"], ["/GetA/Put"]),
    ],
)
def test_what_a_method_match_takes(live, method, taken, left):
    live.become(gateway(), live.backends("a"), grpc_route("a", calls("a", **method)))
    with grpc_channel(live) as channel:
        fates = [grpc_fate(channel, each) for each in taken + left]
    assert fates == ["a"] * len(taken) + ["UNIMPLEMENTED"] * len(left)


def test_precedence_goes_by_service_then_method_then_headers(live):
    strongest_first = {
        "both": {"service": "Shop", "method": "GetEverything"},
        "tagged": {"service": "Shop", "headers": pairs(tag="1")},
        "service": {"service": "Shop"},
        "method": {"method": "GetEverything"},
        "any": {},
    }
    routes = [grpc_route(name, calls(name, **match)) for name, match in strongest_first.items()]
    live.become(gateway(), live.backends(*strongest_first), routes)
    with grpc_channel(live) as channel:
        for name in strongest_first:
            assert grpc_fate(channel, "/Shop/GetEverything", tag="1") == name
            live.delete(f"GRPCRoute/{name}")


@pytest.mark.parametrize(
    ("fields", "fates"),
    [
        ({"backendRefs": [backend_ref("a"), backend_ref("b"), backend_ref("c", weight=0)]}, {"a", "b"}),
        ({"backendRefs": [backend_ref("a"), backend_ref("absent")]}, {"a", "UNAVAILABLE"}),
        (rule("empty"), {"UNAVAILABLE"}),
        (
            rule("a", filters=[filter_("ExtensionRef", group="a.org", kind="Guard", name="a")]),
            {"UNAVAILABLE"},
        ),
    ],
)
def test_calls_are_split_and_fail_as_grpc(live, fields, fates):
    live.become(gateway(), live.backends("a", "b", "c"), service("empty"), grpc_route("a", fields))
    with grpc_channel(live) as channel:
        assert {grpc_fate(channel, "/Shop/Get") for _ in range(30)} == fates


def test_a_host_is_shared_with_http_routes(live):
    live.become(
        gateway(),
        live.backends("calls", "pages", appProtocol="kubernetes.io/h2c"),
        grpc_route("calls", calls("calls", service="Shop"), hostnames=["example.com"]),
        route("pages", rule("pages", "/Shop/Get"), rule("pages"), hostnames=["example.com"], created=2020),
    )
    with grpc_channel(live) as channel:
        assert [grpc_fate(channel, each) for each in ("/Shop/Get", "/Bank/Get")] == ["calls", "pages"]
    assert live.get(path="/Shop/Get", method="POST").fate == "pages"


def test_a_stream_over_tls_has_its_filters(live):
    authority = Certificate("authority")
    tagging = filter_("ResponseHeaderModifier", set=pairs(tag="1"))
    secret = authority.issue("example.com").secret()
    live.become(gateway(https()), secret, live.backends("a"), grpc_route("a", rule("a", filters=[tagging])))
    with grpc_channel(
        live, port=443, credentials=grpc.ssl_channel_credentials(authority.pem.encode())
    ) as channel:
        call = channel.stream_stream("/Shop/Chat")(iter([b"one", b"two"]), TIMEOUT)
        assert (list(call), dict(call.initial_metadata())["tag"]) == ([b"one", b"two"], "1")


def test_echo_backends_answer_grpc():
    with Live(echo_backends=True) as live:
        live.become(gateway(), grpc_route("a", rule("absent")))
        with grpc_channel(live) as channel:
            assert grpc_fate(channel, "/Shop/Get") == "absent"
