"""BackendTLSPolicy, client certificates towards backends, and XBackend."""

import pytest

from tests.support.documents import backend, gateway, listener, route, rule
from tests.support.features import core_ref, external_auth, tls_policy, xbackend, xbackend_ref
from tests.support.live import Live
from tests.support.pki import Certificate
from tests.support.servers import HttpServer

AUTHORITY = Certificate("authority")
SERVER = AUTHORITY.issue("app.internal", "spiffe://shop/app", "a.b.pods.internal")
CLIENT = AUTHORITY.issue("gateway.internal")
SITE = (gateway(), route("app", rule("app")), AUTHORITY.config_map())


@pytest.fixture
def server():
    with HttpServer("app", certificate=SERVER) as running:
        yield running


def names(**by_type):
    return [{"type": type_, type_.lower(): name} for type_, name in by_type.items()]


@pytest.mark.parametrize(
    ("validation", "fate"),
    [
        ({}, "app"),
        ({"hostname": "other.internal"}, 503),
        ({"hostname": "other.internal", "subjectAltNames": names(URI="spiffe://shop/app")}, "app"),
        ({"subjectAltNames": names(URI="spiffe://shop/db", Hostname="app.internal")}, "app"),
        ({"subjectAltNames": names(Hostname="*.pods.internal")}, "app"),
        ({"subjectAltNames": names(Hostname="other.internal")}, 503),
        ({"caCertificateRefs": [core_ref("ConfigMap", "stranger")]}, 503),
        ({"wellKnownCACertificates": "System"}, 503),
    ],
)
def test_the_backend_must_prove_its_name(live, server, validation, fate):
    stranger = Certificate("stranger").config_map("stranger")
    live.become(SITE, stranger, backend("app", server.port), tls_policy(**validation))
    assert live.get().fate == fate
    assert server.server_names[0] == validation.get("hostname", "app.internal")


def test_the_systems_authorities_can_be_trusted(server, tmp_path):
    (bundle := tmp_path / "bundle.pem").write_text(AUTHORITY.pem)
    with Live(render={"system_authorities": str(bundle)}) as live:
        live.become(SITE, backend("app", server.port), tls_policy(wellKnownCACertificates="System"))
        assert live.get().fate == "app"


@pytest.mark.parametrize(
    "validation",
    [
        {"caCertificateRefs": [core_ref("ConfigMap", "absent")]},
        {"caCertificateRefs": [core_ref("ConfigMap", "ca"), core_ref("Pod", "ca")]},
        {"wellKnownCACertificates": "example.com/bundle"},
        {"hostname": "not a name"},
    ],
)
def test_a_broken_policy_never_falls_back_to_plaintext(live, validation):
    live.become(SITE, live.backends("app"), tls_policy(**validation))
    assert live.get().fate == 500
    assert live.verdicts("HTTPRoute/app")["ResolvedRefs"] == "False/InvalidPolicy"


def test_a_new_authority_takes_effect(live, server):
    live.become(SITE, backend("app", server.port), tls_policy())
    assert live.get().fate == "app"
    live.put(Certificate("another").config_map())
    assert live.get().fate == 503


@pytest.mark.parametrize(("port_name", "fate"), [("web", "app"), ("admin", 503)])
def test_a_policy_for_the_port_outranks_an_older_one_for_the_service(live, server, port_name, fate):
    whole = tls_policy("whole", created=2020, hostname="other.internal")
    live.become(SITE, backend("app", server.port), whole, tls_policy(created=2021, port_name=port_name))
    assert live.get().fate == fate


def test_the_gateway_shows_its_client_certificate(live):
    with HttpServer("app", certificate=SERVER, clients=AUTHORITY) as server:
        live.become(SITE, backend("app", server.port), tls_policy(), CLIENT.secret("client"))
        assert live.get().fate == 503
        live.put(gateway(tls={"backend": {"clientCertificateRef": {"name": "absent"}}}))
        assert live.get().fate == 503
        assert live.conditions("Gateway/gateway")["ResolvedRefs"]["status"] == "False"
        live.put(gateway(tls={"backend": {"clientCertificateRef": {"name": "client"}}}))
        assert live.get().fate == "app"
    assert server.requests[-1].peer_certificate == CLIENT.der


def test_a_policy_covers_authorization_servers_and_tcp_routes(live, server):
    live.become(
        gateway(listener(), listener("tcp", 9000, "TCP")),
        [AUTHORITY.config_map(), backend("app", server.port), tls_policy(), live.backends("web")],
        route("web", rule("web", filters=[external_auth(server="app")])),
        route("tcp", rule("app"), kind="TCPRoute"),
    )
    assert [live.get(port=port).fate for port in (80, 9000)] == ["web", "app"]


@pytest.mark.parametrize("protocol", ["HTTP", "H2C"])
def test_an_xbackend_is_found_by_dns(live, protocol):
    outside = xbackend("localhost", live.echo_port("far"), protocol=protocol)
    live.become(gateway(), outside, route("app", {"backendRefs": [xbackend_ref()]}))
    answer = live.get()
    assert (answer.fate, "echo-service" in answer.headers) == ("far", protocol == "H2C")


@pytest.mark.parametrize(("mode", "fate"), [("ClientAndServer", "app"), ("ServerOnly", 503)])
def test_an_xbackend_has_its_own_tls(live, mode, fate):
    tls = {"mode": mode, "validation": tls_policy()["spec"]["validation"]}
    if mode == "ClientAndServer":
        tls["clientCertificateRef"] = {"name": "client"}
    with HttpServer("app", certificate=SERVER, clients=AUTHORITY) as server:
        live.become(
            [gateway(), AUTHORITY.config_map(), CLIENT.secret("client")],
            xbackend("localhost", server.port, tls=tls),
            route("app", {"backendRefs": [xbackend_ref()]}),
        )
        assert live.get().fate == fate
