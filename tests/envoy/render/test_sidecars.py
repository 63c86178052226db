"""Calls from pods with real sidecars."""

import collections
import contextlib
import json
import socket
import threading

import pytest

from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from isoline.model.sidecars import sidecars_in
from isoline.render.bootstrap.sidecar import OUTBOUND_PORT
from isoline.render.proxyless.bootstrap import client_bootstrap
from isoline.xds.sotw.server import serve_clients
from tests.support import client, proxyless
from tests.support.documents import backend_ref, document, gateway, route, rule, service
from tests.support.features import filter_, pairs
from tests.support.live import eventually
from tests.support.networks import inside, needs_root
from tests.support.policies import attached, policy, ruled, setting, target
from tests.support.proxyless import GRPCIO, Caller, service_parent, service_route, split
from tests.support.sidecars import BACKENDS, Mesh, node
from tests.support.world import ref_of

pytestmark = needs_root

UNROUTED = "orders-by-kube-proxy"


@pytest.fixture(scope="module")
def mesh():
    with node(), Mesh(proxyless=True, mesh_ipv6=True) as mesh:
        mesh.home, mesh.other = mesh.pod(ipv6=True), mesh.pod("other")
        mesh.services = [mesh.service(name) for name in ("orders", "cart", "v1", "v2")]
        mesh.orders, mesh.cart = mesh.cluster_ip("orders"), mesh.cluster_ip("cart")
        yield mesh


def on(parent, *rules, name="route", **fields):
    return route(name, *rules, parentRefs=[service_parent(parent, **fields)])


def consumer(*rules):
    return on("orders", *rules, name="other/consumer", namespace="default")


def to(name):
    return {"backendRefs": [backend_ref(name, namespace="default")]}


def test_the_address_selects_the_route_and_the_host_header_does_not(mesh):
    mesh.become(mesh.services, on("orders", rule("v1", "/one"), rule("v2", "/two")))
    for pod in mesh.home, mesh.other:
        assert [pod.get(mesh.orders, path, host="cart").fate for path in ("/one", "/two", "/")] == [
            "v1",
            "v2",
            404,
        ]
        assert pod.get(mesh.cart, "/one", host="orders").fate == "cart-by-kube-proxy"
    assert mesh.home.get(BACKENDS, "/one", mesh.echo("pod"), host="orders").fate == "pod"


def test_each_address_of_a_dual_stack_service_is_routed(mesh):
    addresses = [mesh.orders, "fd00:96:0::1"]
    mesh.become(mesh.services, on("orders", rule("v1")))
    mesh.put(service("orders", clusterIP=mesh.orders, clusterIPs=addresses))
    assert [mesh.home.get(each).fate for each in addresses] == ["v1", "v1"]


def test_a_consumer_route_replaces_the_producers_for_its_namespace_alone(mesh):
    def fates():
        return [pod.get(mesh.orders).fate for pod in (mesh.home, mesh.other)]

    mesh.become(mesh.services, consumer(to("v2")))
    assert fates() == [UNROUTED, "v2"]
    assert "other/consumer" not in mesh.home.admin("/config_dump")
    mesh.put(on("orders", rule("v1")))
    assert fates() == ["v1", "v2"]
    mesh.delete("HTTPRoute/other/consumer")
    assert fates() == ["v1", "v1"]


def test_no_edit_fails_a_request_or_cuts_a_connection(mesh):
    mesh.become(mesh.services, on("orders", rule("v1")))
    fates, done = [], threading.Event()

    def call(kept):
        while not done.is_set() and len(fates) < 100_000:
            fates.extend([client.exchange(kept, "orders").fate, mesh.other.get(mesh.orders).fate])

    with mesh.other.connect(mesh.orders) as routed, mesh.other.connect(mesh.cart) as passed:
        assert client.exchange(passed, "cart").fate == "cart-by-kube-proxy"
        caller = threading.Thread(target=call, args=[routed])
        caller.start()
        steps = [
            ([on("orders", rule("v2")), on("cart", rule("v1"), name="cart")], "v2"),
            ([], UNROUTED),
            ([consumer(to("v1"))], "v1"),
            ([on("orders", rule("v2"))], "v2"),
            ([], UNROUTED),
            ([on("orders", rule("v1"))], "v1"),
        ]
        try:
            for routes, fate in steps * 3:
                mesh.become(mesh.services, routes)
                eventually(lambda fate=fate: fates[-4:] == [fate] * 4, f"calls to reach {fate}")
        finally:
            done.set()
            caller.join()
        assert client.exchange(passed, "cart").fate == "cart-by-kube-proxy"
    assert set(fates) == {"v1", "v2", UNROUTED}


def test_a_port_without_a_route_passes_any_protocol(mesh):
    ports = {"name": "web", "port": 80}, {"name": "tcp-mail", "port": 25}
    mesh.become(mesh.services, on("orders", rule("v1")))
    mesh.put(service("orders", *ports, clusterIP=mesh.orders))
    with socket.create_server((mesh.orders, 25)) as server, mesh.home.connect(mesh.orders, 25) as caller:
        server.settimeout(client.TIMEOUT)
        with server.accept()[0] as called:
            called.sendall(b"220 I speak first")
            assert caller.recv(100) == b"220 I speak first"
            caller.shutdown(socket.SHUT_WR)
            assert called.recv(100) == b""
            called.sendall(b"and last")
            assert caller.recv(100) == b"and last"
    with mesh.home.connect("127.0.0.1", OUTBOUND_PORT) as looping:
        assert looping.recv(1) == b""


def test_a_bad_route_harms_only_calls_to_its_own_service(mesh):
    unreadable = {"matches": [{"path": {"type": "RegularExpression", "value": "("}}], **to("v1")}
    for rules, fate in (
        ([rule("absent")], 500),
        ([ruled("v1", by="absent")], 500),
        ([unreadable], UNROUTED),
        ([unreadable, rule("v1", "/other")], 404),
    ):
        mesh.become(mesh.services, on("cart", rule("v2"), name="good"), on("orders", *rules))
        assert [mesh.home.get(each).fate for each in (mesh.orders, mesh.cart)] == [fate, "v2"]


def test_a_refused_route_closes_only_its_protected_rules(mesh):
    unbuilt = ruled(prefix="/admin", timeouts={"request": "soon"})
    mesh.become(mesh.services, consumer(unbuilt))
    assert mesh.verdicts("HTTPRoute/other/consumer")["Accepted"] == "False/UnsupportedValue"
    assert [mesh.other.get(mesh.orders, path).fate for path in ("/admin", "/")] == [500, UNROUTED]
    mesh.put(on("orders", rule("v1")))
    assert [mesh.other.get(mesh.orders, path).fate for path in ("/admin", "/")] == [500, "v1"]
    assert mesh.home.get(mesh.orders, "/admin").fate == "v1"


def test_settings_apply_and_a_protection_fails_closed_without_its_secret(mesh):
    keys = document("v1", "Secret", "keys", stringData={"shop": "a-very-secret-key-0123456789"})
    mesh.become(
        mesh.services,
        keys,
        policy("keys", apiKeyPolicy={"secretName": "keys", "header": "x-key"}),
        policy("faults", faultInjectionPolicy={"abort": {"status": 418, "percentage": 100}}),
        attached("tag", target("route", "HTTPRoute"), requestHeadersPolicy=setting(x_tag="yes")),
        on("orders", ruled("v1", "/admin", by="keys"), ruled("v1", "/tea", by="faults"), rule("v2")),
    )
    assert mesh.home.get(mesh.orders).seen["headers"]["x-tag"] == "yes"
    assert mesh.home.get(mesh.orders, "/tea").fate == 418
    assert mesh.home.get(mesh.orders, "/admin", headers={"x-key": keys["stringData"]["shop"]}).fate == 500
    assert "credentials" not in mesh.home.admin("/config_dump?resource=dynamic_route_configs")
    assert "internal_listener" not in mesh.home.admin("/config_dump?resource=dynamic_listeners")


def test_explain_says_what_the_backend_and_the_caller_get(mesh):
    moved = rule(prefix="/old", filters=[filter_("RequestRedirect", scheme="https")])
    mesh.become(mesh.services, on("orders", moved, rule("v1")))
    forwarding = {
        "x-forwarded-for": "192.0.2.1",
        "x-forwarded-proto": "https",
        "x-forwarded-client-cert": "a",
    }
    forwarding |= {"x-envoy-external-address": "192.0.2.1"}

    def explained(path, headers):
        request = parse_request(f"http://orders{path}", None, [f"{k}: {v}" for k, v in headers.items()])
        return explain(mesh.model, request, sidecars_in("other"), service=ref_of("Service/orders")).likeliest

    for more in {}, forwarding:
        sent = {"x-request-id": "1", "accept-encoding": "identity", "x-envoy-max-retries": "9"} | more
        seen = mesh.other.get(mesh.orders, host="orders", headers=sent).seen["headers"]
        assert seen == {"host": "orders", **dict(explained("/", sent).sent.headers)}
        assert more.items() <= seen.items()
    location = mesh.other.get(mesh.orders, "/old", host="orders").headers["location"]
    assert location == explained("/old", {}).location == "https://orders/old"


def test_one_grpcroute_splits_alike_in_a_gateway_a_sidecar_and_a_proxyless_client(mesh, request):
    services = [mesh.service("orders")]
    for name in "v1", "v2", "v3":
        services.append(mesh.service(name, target_port=_grpc_backend(name, request)))
    gold = split(v1=3, v2=1) | {"matches": [{"headers": pairs(tier="gold")}]}
    parents = [service_parent(), {"name": "gateway"}]
    mesh.become(gateway(), services, service_route("orders", split(v3=1), gold, parents=parents))
    port = mesh._run(
        mesh._stack.enter_async_context(serve_clients(mesh.pipeline.client_catalog, "127.0.0.1", 0))
    )
    with contextlib.ExitStack() as stack:
        bootstrap = json.dumps(client_bootstrap("127.0.0.1", port, None))
        callers = [
            Caller(GRPCIO, bootstrap),
            Caller(GRPCIO, "", f"{mesh.address}:{80 + mesh.offset}", scheme="ipv4:"),
        ]
        with inside(mesh.home.network):
            callers.append(Caller(GRPCIO, "", f"{mesh.orders}:80", scheme="ipv4:"))
        for caller in callers:
            stack.enter_context(caller)
        for caller in callers:
            eventually(lambda caller=caller: len(caller.replies) >= 600 or caller.failures, "600 calls", 120)
            counts = collections.Counter(reply[-2:] for reply in caller.replies[:600])
            assert not caller.failures and counts.keys() == {"v1", "v2"}
            assert abs(counts["v1"] - 450) < 55  # Five standard deviations.


def _grpc_backend(name, request):
    pod = proxyless.Pod(name, BACKENDS)
    request.addfinalizer(pod.stop)
    return pod.port
