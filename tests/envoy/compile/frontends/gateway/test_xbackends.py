"""XBackend, as Gateway API 1.7 has it."""

import pytest

from isoline.identity import GATEWAY_CONTROLLER
from tests.support.documents import endpoint_slice, gateway, gateway_api, route
from tests.support.features import core_ref, selector_backend, xbackend, xbackend_ref
from tests.support.pki import Certificate
from tests.support.servers import HttpServer
from tests.support.world import World


def site(name="pods", kind="HTTPRoute", **fields):
    return gateway(), route("app", {"backendRefs": [xbackend_ref(name, **fields)]}, kind=kind)


def pods(*endpoints, backend="pods"):
    found = endpoint_slice("generated", 1, *endpoints)
    found["metadata"]["labels"]["isoline.dev/xbackend"] = backend
    return found


def test_either_spelling_of_the_port_works_and_decides_the_spelling_of_the_status(live):
    port = live.echo_port("outside")
    for key, entries in ("port", "parents"), ("number", "ancestors"):
        outside = xbackend("localhost", port)
        outside["spec"]["port"] = {key: port}
        live.become(site("outside"), outside)
        assert live.get().fate == "outside"
        assert list(live.status("XBackend/outside")) == [entries]


def test_a_selector_follows_its_ready_pods(live):
    live.become(site(), selector_backend(live.echo_port("pod")), pods(backend="another"))
    assert live.get().fate == 503
    live.put(pods())
    assert live.get().fate == "pod"
    live.put(pods({"addresses": ["127.0.0.1"], "conditions": {"ready": False}}))
    assert live.get().fate == 503


@pytest.mark.parametrize(
    ("protocol", "fate"), [("HTTP", "app"), ("HTTP11", "app"), ("H2C", 502), ("GRPC", 502)]
)
def test_the_backends_protocol_is_spoken(live, protocol, fate):
    with HttpServer("app") as only_http1:
        live.become(site(), selector_backend(only_http1.port, protocol=protocol), pods())
        assert live.get().fate == fate
    live.become(site(), selector_backend(live.echo_port("pod"), protocol=protocol), pods())
    assert live.get().fate == "pod"


def test_wss_is_http_over_tls_and_cannot_carry_grpc(live):
    authority = Certificate("authority")
    validation = {"hostname": "app.internal", "caCertificateRefs": [core_ref("ConfigMap", "ca")]}
    with HttpServer("app", certificate=authority.issue("app.internal")) as server:
        backend = selector_backend(
            server.port, protocol="WSS", tls={"mode": "ServerOnly", "validation": validation}
        )
        live.become(site(), backend, pods(), authority.config_map())
        assert (live.get().fate, server.server_names[0]) == ("app", "app.internal")
    world = World(site(kind="GRPCRoute"), backend, authority.config_map())
    assert world.verdicts("GRPCRoute/app")["ResolvedRefs"] == "False/UnsupportedProtocol"


def test_a_backend_with_broken_tls_never_gets_plain_text(live):
    validation = {"hostname": "app.internal", "caCertificateRefs": [core_ref("ConfigMap", "absent")]}
    tls = {"mode": "ServerOnly", "validation": validation}
    live.become(site(), selector_backend(live.echo_port("pod"), tls=tls), pods())
    assert live.get().fate == 500


def test_a_session_stays_with_one_pod(live):
    port = live.echo_port("pod")
    live.become(site(), selector_backend(port, sessionPersistence={"type": "Cookie", "cookie": {}}), pods())
    cookie = live.get().headers["set-cookie"].partition(";")[0]
    live.put(pods({"addresses": ["127.0.0.1"]}, {"addresses": [live.address]}))  # The second refuses.
    assert {live.get(headers={"cookie": cookie}).fate for _ in range(10)} == {"pod"}


@pytest.mark.parametrize(
    ("fields", "resolved"), [({"port": 80}, "True/ResolvedRefs"), ({}, "False/BackendNotFound")]
)
def test_a_port_that_the_new_crd_dropped_is_taken_from_the_backend_ref(fields, resolved):
    outside = xbackend("example.org", 80)
    outside["spec"]["port"] = {}
    ours = gateway_api("GatewayClass", "isoline", controllerName=GATEWAY_CONTROLLER)
    world = World(ours, site("outside", **fields), outside, from_files=False, external_names=True)
    assert world.verdicts("HTTPRoute/app")["ResolvedRefs"] == resolved
    assert world.verdicts("XBackend/outside")["isoline.dev/Unsupported"] == "True/UnsupportedValue"
    assert World(site("outside"), outside).verdicts("XBackend/outside") == {"Accepted": "False/Invalid"}
