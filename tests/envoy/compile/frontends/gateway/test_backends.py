"""Weights, protocols and the endpoints behind a Service."""

import socket

import pytest
from websockets.sync.client import connect

from tests.support.documents import backend_ref, endpoint_slice, gateway, route, rule, service
from tests.support.features import grant
from tests.support.servers import HttpServer

APP = (gateway(), route("app", rule("app")))


def fates(live, draws=40):
    return [live.get().fate for _ in range(draws)]


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ({"a": 1, "b": 0}, {"a"}),
        ({"a": 1, "absent": 1}, {"a", 500}),
        ({"a": 1, "empty": 1}, {"a", 503}),
        ({"a": 1, "absent": 0}, {"a"}),
        ({"a": 0}, {500}),
        ({}, {500}),
    ],
)
def test_a_broken_backend_fails_its_own_share(live, weights, expected):
    references = [backend_ref(name, weight=weight) for name, weight in weights.items()]
    live.become(
        gateway(), live.backends("a", "b"), service("empty"), route("app", rule(backendRefs=references))
    )
    assert set(fates(live)) == expected


def test_weights_split_between_services_whatever_their_size(live):
    pods = [endpoint_slice("b", live.echo_port(name), suffix=name) for name in "xyz"]
    references = [backend_ref("a", weight=3), backend_ref("b")]
    live.become(gateway(), live.backends("a", "b"), pods, route("app", rule(backendRefs=references)))
    assert 118 <= fates(live, 200).count("a") <= 182


def test_a_grant_opens_another_namespace_until_it_is_deleted(live):
    elsewhere = route("app", rule(backendRefs=[backend_ref("app", namespace="shop")]))
    live.become(gateway(), live.backends("shop/app"), elsewhere, grant("shop", "HTTPRoute", "Service"))
    assert live.get().fate == "app"
    live.delete("ReferenceGrant/shop/grant")
    assert live.get().fate == 500


@pytest.mark.parametrize("protocol", ["kubernetes.io/h2c", "kubernetes.io/ws", "http"])
def test_the_app_protocol_picks_http2(live, protocol):
    live.become(APP, live.backends("app", appProtocol=protocol))
    answer = live.get()
    assert (answer.fate, "echo-service" in answer.headers) == ("app", protocol == "kubernetes.io/h2c")


@pytest.mark.parametrize("hostnames", [["example.com"], []], ids=str)
def test_a_websocket_passes(live, hostnames):
    live.become(gateway(), live.backends("app"), route("app", rule("app"), hostnames=hostnames))
    with connect("ws://example.com/", sock=live.connect(), close_timeout=0) as stream:
        stream.send("hello")
        assert stream.recv() == "default/app:80 hello"


def test_a_ports_name_selects_the_endpoints_in_every_slice(live):
    ports = [{"name": "admin", "port": 81}, {"name": "web", "port": 80, "targetPort": 1}]
    slices = [
        endpoint_slice("app", live.echo_port(name), suffix=name, port_name=port_name)
        for name, port_name in (("a", "web"), ("b", "web"), ("c", "admin"))
    ]
    without_endpoints = endpoint_slice("app", 1) | {"endpoints": None}
    live.become(APP, service("app", *ports, clusterIP="None"), slices, without_endpoints)
    assert set(fates(live)) == {"a", "b"}


READY, STARTING = {}, {"ready": False}
DRAINING = {"ready": False, "serving": True, "terminating": True}


@pytest.mark.parametrize(
    ("a", "b", "fate"),
    [(READY, DRAINING, "a"), (STARTING, DRAINING, "b"), (STARTING, DRAINING | {"serving": False}, 503)],
)
def test_terminating_endpoints_serve_only_when_none_is_ready(live, a, b, fate):
    slices = [
        endpoint_slice(
            "app", live.echo_port(name), {"addresses": ["127.0.0.1"], "conditions": state}, suffix=name
        )
        for name, state in (("a", a), ("b", b))
    ]
    live.become(APP, service("app"), slices)
    assert set(fates(live, 10)) == {fate}


def test_an_external_name_is_resolved(live):
    external = service("app", type="ExternalName", externalName="localhost")
    live.become(
        gateway(), external, route("app", rule(backendRefs=[backend_ref("app", live.echo_port("far"))]))
    )
    assert live.get().fate == "far"


def test_an_endpoint_can_be_ipv6(live):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    with HttpServer("six", address="::1") as server:
        slice_ = endpoint_slice("app", server.port, {"addresses": ["0:0:0:0:0:0:0:1"]}) | {
            "addressType": "IPv6"
        }
        live.become(APP, service("app"), slice_)
        assert live.get().fate == "six"
