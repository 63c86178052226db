"""TCPRoute, TLSRoute and UDPRoute."""

import contextlib
import select
import ssl

import pytest

from tests.support.documents import (
    backend_ref,
    endpoint_slice,
    gateway,
    https,
    listener,
    route,
    rule,
    service,
)
from tests.support.features import section
from tests.support.live import Live, eventually
from tests.support.pki import Certificate
from tests.support.servers import stream_fate, udp_flow

DRAWS = 40
CERTIFICATE = Certificate("*.example.com")
TCP, UDP = listener("tcp", 9000, "TCP"), listener("udp", 9000, "UDP")
PASSTHROUGH = listener("pass", 443, "TLS", tls={"mode": "Passthrough"})


def split(kind, name="split", **weights):
    references = [backend_ref(backend, weight=weight) for backend, weight in weights.items()]
    return route(name, {"backendRefs": references}, kind=kind)


def tcp_fate(live, port=9000, **options):
    try:
        with live.connect(port, **options) as connection:
            return stream_fate(connection)
    except (ssl.SSLError, ConnectionResetError):
        return None


def udp_fate(live):
    with udp_flow(live, 9000) as flow:
        return stream_fate(flow)


def wait_for_udp(live):
    def answers():
        with udp_flow(live, 9000) as flow, contextlib.suppress(TimeoutError):
            flow.settimeout(0.1)
            return stream_fate(flow)

    eventually(answers, "the UDP port")


@pytest.mark.parametrize(
    ("weights", "fates"),
    [
        ({"a": 1, "b": 1}, {"a", "b"}),
        ({"a": 1, "b": 0}, {"a"}),
        ({"a": 1, "absent": 1}, {"a", None}),
        ({"empty": 1}, {None}),
        ({"a": 0}, {None}),
    ],
)
def test_tcp_connections_are_split_by_weight(live, weights, fates):
    live.become(gateway(TCP), live.backends("a", "b"), service("empty"), split("TCPRoute", **weights))
    assert {tcp_fate(live) for _ in range(DRAWS)} == fates


def test_a_backend_takes_more_clients_than_envoy_would_allow(live):
    live.become(
        gateway(TCP, UDP),
        live.backends("a"),
        live.backends("b", protocol="UDP"),
        split("TCPRoute", a=1),
        split("UDPRoute", b=1),
    )
    wait_for_udp(live)
    for connect, fate in (lambda: live.connect(9000), "a"), (lambda: udp_flow(live, 9000), "b"):
        with contextlib.ExitStack() as held:
            assert {stream_fate(held.enter_context(connect())) for _ in range(1030)} == {fate}


def test_a_datagram_larger_than_an_ethernet_frame_passes_both_ways(live):
    live.become(gateway(UDP), live.backends("b", protocol="UDP"), split("UDPRoute", b=1))
    wait_for_udp(live)
    with udp_flow(live, 9000) as flow:
        flow.send(b"x" * 8000)
        assert flow.recv(9000).endswith(b"x" * 8000)


def test_the_oldest_route_of_a_listener_gets_its_traffic(live):
    routes = [route(n, rule(n), kind="TCPRoute", created=year) for n, year in (("a", 2021), ("b", 2020))]
    live.become(gateway(TCP), live.backends("a", "b"), routes)
    assert tcp_fate(live) == "b"
    live.delete("TCPRoute/b")
    assert tcp_fate(live) == "a"
    live.delete("TCPRoute/a")
    assert tcp_fate(live) is None


def test_a_route_change_keeps_open_connections(live):
    live.become(gateway(TCP), live.backends("a", "b"), split("TCPRoute", a=1))
    with live.connect(9000) as connection:
        assert stream_fate(connection) == "a"
        live.put(split("TCPRoute", b=1))
        assert tcp_fate(live) == "b"
        connection.sendall(b"more")
        assert connection.recv(16) == b"more"


def test_the_narrowest_server_name_picks_a_passthrough_route(live):
    hosts = {"exact": "app.example.com", "wild": "*.example.com", "absent": "broken.example.com"}
    routes = [route(name, rule(name), kind="TLSRoute", hostnames=[host]) for name, host in hosts.items()]
    live.become(gateway(PASSTHROUGH), live.backends("exact", "wild"), routes)
    fates = {
        "app.example.com": "exact",
        "APP.example.com": "exact",
        "a.b.example.com": "wild",
        "broken.example.com": None,
        "example.com": None,
        None: None,
    }
    eventually(lambda: {sni: tcp_fate(live, 443, tls=True, sni=sni) for sni in fates} == fates)


def test_a_new_server_name_keeps_the_connections_of_the_others(live):
    first, second = (route(name, rule(name), kind="TLSRoute", hostnames=[f"{name}.org"]) for name in "ab")
    live.become(gateway(PASSTHROUGH), live.backends("a", "b"), first)
    eventually(lambda: tcp_fate(live, 443, tls=True, sni="a.org"))
    with live.connect(443, tls=True, sni="a.org") as connection:
        assert stream_fate(connection) == "a"
        live.put(second)
        eventually(lambda: tcp_fate(live, 443, tls=True, sni="b.org") == "b")
        connection.sendall(b"more")
        assert connection.recv(16) == b"more"


def test_one_port_passes_through_terminates_and_serves_https(live):
    terminating = listener("end", 443, "TLS", hostname="end.example.com", tls=https()["tls"])
    live.become(
        gateway(PASSTHROUGH | {"hostname": "pass.example.com"}, terminating, https(hostname="*.example.com")),
        CERTIFICATE.secret(),
        live.backends("pass", "end", "web"),
        [route(n, rule(n), kind="TLSRoute", hostnames=[f"{n}.example.com"]) for n in ("pass", "end")],
        route("web", rule("web"), parentRefs=section("https")),
    )
    eventually(lambda: tcp_fate(live, 443, tls=True, sni="end.example.com"))
    for name in "pass", "end":
        with live.connect(443, tls=True, sni=f"{name}.example.com") as connection:
            assert stream_fate(connection) == name
            assert (connection.getpeercert(binary_form=True) == CERTIFICATE.der) == (name == "end")
    assert live.get("web.example.com", tls=True).fate == "web"
    assert live.get("pass.example.com", tls=True, sni="web.example.com").fate == 421


def test_udp_flows_are_split_between_backends_whatever_their_size(live):
    pods = [endpoint_slice("b", live.echo_port(n, udp=True), suffix=n, protocol="UDP") for n in "xyz"]
    backends = live.backends("a", "b", "never", protocol="UDP")
    live.become(gateway(UDP), backends, pods, split("UDPRoute", a=3, b=1, never=0))
    wait_for_udp(live)
    with contextlib.ExitStack() as flows:
        fates = [stream_fate(flows.enter_context(udp_flow(live, 9000))) for _ in range(100)]
    assert 65 <= fates.count("a") <= 85
    assert set(fates) == {"a", "b", "x", "y", "z"}


def test_a_broken_udp_backend_drops_its_share(live):
    live.become(gateway(UDP), live.backends("a", protocol="UDP"), split("UDPRoute", a=1, absent=1))
    wait_for_udp(live)
    with contextlib.ExitStack() as stack:
        flows = [stack.enter_context(udp_flow(live, 9000)) for _ in range(DRAWS)]
        for flow in flows:
            flow.send(b"ping")
        eventually(lambda: len(select.select(flows, [], [], 0)[0]) >= DRAWS // 4)
        assert len(select.select(flows, [], [], 0)[0]) <= DRAWS * 3 // 4


def test_a_route_change_keeps_udp_flows(live):
    live.become(gateway(UDP), live.backends("a", "b", protocol="UDP"), split("UDPRoute", a=1))
    wait_for_udp(live)
    with udp_flow(live, 9000) as flow:
        assert stream_fate(flow) == "a"
        live.put(split("UDPRoute", a=1, b=999))
        eventually(lambda: udp_fate(live) == "b")
        assert {stream_fate(flow) for _ in range(10)} == {"a"}


def test_echo_backends_answer_every_kind_of_stream():
    with Live(echo_backends=True) as live:
        live.become(
            gateway(TCP, UDP, PASSTHROUGH),
            split("TCPRoute", tcp=1),
            split("UDPRoute", udp=1),
            route("tls", rule("tls"), kind="TLSRoute", hostnames=["a.org"]),
        )
        wait_for_udp(live)
        fates = [tcp_fate(live), udp_fate(live), tcp_fate(live, 443, tls=True, sni="a.org")]
    assert fates == ["tcp", "udp", "tls"]
