"""Under steady load, no change fails a request or closes a connection."""

import itertools
import socket

import grpc
import pytest

from isoline.xds.delta import session
from tests.support.documents import backend_ref, gateway, https, listener, route, rule
from tests.support.load import Load, http_load
from tests.support.pki import Certificate

HOST = "app.example.com"
AUTHORITY = Certificate("authority")
CERTIFICATES = [AUTHORITY.issue("*.example.com") for _ in range(2)]
GATEWAY = gateway(https(hostname="*.example.com"))
ROUNDS = 12
_serial = itertools.count()


@pytest.fixture(autouse=True)
def _remove_clusters_soon(monkeypatch):
    monkeypatch.setattr(session, "CLUSTER_LINGER", 0.05)


def app(*rules, name="app", host=HOST, **spec):
    return route(name, *rules, hostnames=[host], **spec)


# Each gives the objects of round `n`. Both backends are new in every round; `wrong` must get no request.
UPDATES = {
    "swap a backend": lambda n, right, wrong: [app(rule(right))],
    "reorder rules": lambda n, right, wrong: [app(*[rule(right, "/shop"), rule(wrong)][:: (-1) ** n])],
    "add a narrower route": lambda n, right, wrong: [
        app(rule(right)),
        [app(rule(right, "/shop"), name="narrow")] * (n % 2),
    ],
    "move a rule between objects": lambda n, right, wrong: [
        app(rule(right, "/shop"), name=f"app-{n}"),
        app(rule(wrong), name="rest"),
    ],
    "move between wildcard and exact": lambda n, right, wrong: [
        app(rule(right), host=[HOST, "*.example.com"][n % 2])
    ],
    "move a rule to the wildcard and back": lambda n, right, wrong: [
        app(rule(wrong, "/other"), *[rule(right, "/shop")] * (n % 2)),
        app(rule(wrong if n % 2 else right), name="wild", host="*.example.com"),
    ],
    "rotate a certificate": lambda n, right, wrong: [app(rule(right)), CERTIFICATES[n % 2].secret()],
    "add a listener": lambda n, right, wrong: [
        app(rule(right)),
        gateway(*GATEWAY["spec"]["listeners"], *[https("own", hostname=HOST), listener()][: 2 * (n % 2)]),
    ],
}


def fresh_backends(live):
    right, wrong = (f"{name}-{next(_serial)}" for name in ("right", "wrong"))
    return right, wrong, live.backends(right, wrong)


@pytest.mark.parametrize("update", UPDATES.values(), ids=UPDATES)
def test_http(live, update):
    def step(n):
        right, wrong, backends = fresh_backends(live)
        live.become(GATEWAY, CERTIFICATES[0].secret(), backends, update(n, right, wrong))
        return right

    expected = {step(0)}
    with http_load(lambda: live.connect(443, tls=True, sni=HOST), HOST, "/shop") as load:
        for n in range(1, ROUNDS):
            expected.add(step(n))
            load.let_run()
    assert set(load.fates) == expected


def test_a_rotated_certificate_is_served_to_new_connections(live):
    for certificate in CERTIFICATES:
        live.become(GATEWAY, certificate.secret())
        with live.connect(443, tls=True, sni=HOST) as connection:
            assert connection.getpeercert(binary_form=True) == certificate.der


def test_grpc(live):
    def step():
        right, _, backends = fresh_backends(live)
        live.become(gateway(), backends, route("app", rule(right), kind="GRPCRoute"))
        return f"default/{right}:80"

    def call():
        _, details = channel.unary_unary("/shop.Cart/Add").with_call(b"x", timeout=20)
        return dict(details.initial_metadata())["echo-service"]

    expected = {step()}
    target = f"{live.address}:{80 + live.offset}"
    with grpc.insecure_channel(target, [("grpc.enable_http_proxy", 0)]) as channel, Load(call, call) as load:
        for _ in range(ROUNDS):
            expected.add(step())
            load.let_run()
    assert set(load.fates) == expected


@pytest.mark.parametrize("protocol", ["TCP", "TLS"])
def test_streams(live, protocol):
    tls = {"tls": {"mode": "Passthrough"}} if protocol == "TLS" else {}

    def step():
        right, _, backends = fresh_backends(live)
        stream = route("app", rule(right), kind=f"{protocol}Route", **({"hostnames": [HOST]} if tls else {}))
        live.become(gateway(listener("stream", 9000, protocol, **tls)), backends, stream)
        return f"default/{right}:80 ping".encode()

    def ping(connection):
        connection.sendall(b"ping")
        return connection.recv(100)

    def connect():
        return live.connect(9000, tls=bool(tls), sni=HOST)

    def on_new_connection():
        with connect() as connection:
            return ping(connection)

    expected = {step(), b"ping"}
    with connect() as lasting, Load(lambda: ping(lasting), on_new_connection) as load:
        for _ in range(ROUNDS):
            expected.add(step())
            load.let_run()
    assert set(load.fates) == expected


def test_a_datagram_flow_survives_a_shift_of_weights(live):
    def step(weight):
        shares = [backend_ref("old"), backend_ref("new", weight=weight)]
        udp = route("app", rule(backendRefs=shares), kind="UDPRoute")
        live.become(gateway(listener("udp", 9000, "UDP")), live.backends("old", "new", protocol="UDP"), udp)

    def ping():
        flow.send(b"ping")
        return flow.recv(100)

    step(0)
    with socket.socket(type=socket.SOCK_DGRAM) as flow:
        flow.settimeout(20)
        flow.connect((live.address, 9000 + live.offset))
        with Load(ping) as load:
            for weight in range(100, 100 + ROUNDS):
                step(weight)
                load.let_run()
    assert set(load.fates) == {b"default/old:80 ping"}
