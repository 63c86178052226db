"""A port's appProtocol is honoured, or the route is told that it cannot be."""

import grpc
import pytest

from tests.support.documents import backend, gateway, listener, route, rule
from tests.support.features import tls_policy
from tests.support.ingress import ingress
from tests.support.live import DEADLINE
from tests.support.pki import Certificate
from tests.support.servers import GrpcServer, HttpServer, grpc_channel
from tests.support.world import World

AUTHORITY = Certificate("authority")
SERVER = AUTHORITY.issue("app.internal")
RESOLVED, UNSUPPORTED = "True/ResolvedRefs", "False/UnsupportedProtocol"


@pytest.mark.parametrize("name", ["kubernetes.io/wss", "HTTPS"])
def test_a_tls_port_gets_nothing_until_it_has_a_policy(live, name):
    with HttpServer("app", certificate=SERVER) as server:
        live.become(gateway(), route("app", rule("app")), backend("app", server.port, appProtocol=name))
        assert (live.get().fate, live.verdicts("HTTPRoute/app")["ResolvedRefs"]) == (500, UNSUPPORTED)
        live.put(AUTHORITY.config_map(), tls_policy())
        assert (live.get().fate, live.verdicts("HTTPRoute/app")["ResolvedRefs"]) == ("app", RESOLVED)


@pytest.mark.parametrize(
    ("kind", "section", "name", "verdict"),
    [
        ("HTTPRoute", "http", "kubernetes.io/ws", RESOLVED),
        ("HTTPRoute", "http", "http-web", RESOLVED),
        ("HTTPRoute", "http", "kubernetes.io/h3", UNSUPPORTED),
        ("GRPCRoute", "http", "kubernetes.io/h2c", RESOLVED),
        ("GRPCRoute", "http", "kubernetes.io/ws", UNSUPPORTED),
        ("GRPCRoute", "http", "grpcs", UNSUPPORTED),
        ("TCPRoute", "tcp", "https", RESOLVED),
        ("TLSRoute", "passthrough", "kubernetes.io/wss", RESOLVED),
        ("TLSRoute", "terminate", "kubernetes.io/wss", UNSUPPORTED),
        ("TLSRoute", "terminate", "postgresql", RESOLVED),
    ],
)
def test_what_each_kind_of_route_can_speak(kind, section, name, verdict):
    edge = gateway(
        listener(),
        listener("tcp", 9000, "TCP"),
        listener("passthrough", 443, "TLS", tls={"mode": "Passthrough"}),
        listener("terminate", 8443, "TLS", tls={"mode": "Terminate", "certificateRefs": [{"name": "tls"}]}),
    )
    spec = {"parentRefs": [{"name": "gateway", "sectionName": section}]}
    spec |= {"hostnames": ["app.internal"]} if kind == "TLSRoute" else {}
    app = route("app", rule("app"), kind=kind, **spec)
    world = World(edge, SERVER.secret(), backend("app", 1, appProtocol=name), app)
    assert world.verdicts(f"{kind}/app") == {"Accepted": "True/Accepted", "ResolvedRefs": verdict}


@pytest.mark.parametrize("name", ["kubernetes.io/wss", "HTTPS", "wss", "tls"])
def test_an_ingress_speaks_tls_to_a_tls_port(live, name):
    with HttpServer("app", certificate=SERVER) as server:
        live.become(ingress("app", default="app"), backend("app", server.port, appProtocol=name))
        assert live.get().fate == "app"


def test_an_ingress_speaks_http2_over_tls_to_a_grpcs_port(live):
    answers = grpc.unary_unary_rpc_method_handler(lambda message, context: b"over TLS")
    with GrpcServer([grpc.method_handlers_generic_handler("App", {"Get": answers})], 1, SERVER) as server:
        live.become(ingress("app", default="app"), backend("app", server.port, appProtocol="grpcs"))
        with grpc_channel(live) as channel:
            assert channel.unary_unary("/App/Get")(b"", timeout=DEADLINE) == b"over TLS"
