"""TLS versions, ciphers, curves and ALPN, towards clients and towards backends."""

import re
import ssl

import pytest

from tests.support.configured import configured
from tests.support.documents import backend, gateway, https, route, rule
from tests.support.edge import APP, CERTIFICATE, serve, serving
from tests.support.pki import Certificate
from tests.support.servers import HttpServer
from tests.support.tls import handshake

TLS_1_2, TLS_1_3 = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3
STRONG, WEAK = "ECDHE-ECDSA-AES256-GCM-SHA384", "ECDHE-ECDSA-AES128-SHA"


def versions(live):
    return [each.version for version in (TLS_1_2, TLS_1_3) if (each := handshake(live, APP, version))]


def ciphers(live):
    return [each for each in (STRONG, WEAK) if handshake(live, APP, TLS_1_2, each)]


def test_the_defaults(usual):
    assert versions(serve(usual)) == ["TLSv1.2", "TLSv1.3"]
    assert ciphers(usual) == [STRONG]
    assert handshake(usual, APP).protocol == "h2"


def test_the_minimum_holds_for_every_api_and_no_host_can_lower_it():
    with serving("tls: {minimum-protocol-version: 1.3}") as live:
        assert versions(live) == ["TLSv1.3"]
    with configured("tls: {minimum-protocol-version: 1.3}") as live:
        live.become(gateway(https()), CERTIFICATE.secret(), live.backends("app"), route("web", rule("app")))
        assert versions(live) == ["TLSv1.3"]


def test_a_host_whose_versions_are_all_forbidden_harms_no_other():
    with configured("tls: {minimum-protocol-version: 1.3}") as live:
        serve(live, annotations={"tls-maximum-protocol-version": "1.2"})
        assert "TLSv1.2" not in versions(live)
        assert live.get(APP).fate == "app"


def test_the_maximum_the_ciphers_and_the_curves():
    config = f"tls: {{maximum-protocol-version: '1.2', cipher-suites: [{WEAK}], ecdh-curves: [P-256]}}"
    with serving(config) as live:
        assert ciphers(live) == [WEAK]
        assert handshake(live, APP, TLS_1_3) is None
        agreed = [bool(handshake(live, APP, ciphers=WEAK, curve=each)) for each in ("prime256v1", "X25519")]
        assert agreed == [True, False]


def test_http2_can_be_turned_off():
    with serving("default-http-versions: [HTTP/1.1]") as live:
        assert handshake(live, APP).protocol == "http/1.1"
        assert live.get(APP, tls=True).fate == "app"


def test_a_fingerprint_can_go_to_the_backend():
    config = """
    tls: {fingerprint: {ja3: true, ja4: true}}
    policy:
      applyToIngress: true
      request-headers: {set: {x-client: "%TLS_JA3_FINGERPRINT% %TLS_JA4_FINGERPRINT%"}}
    """
    with serving(config) as live:
        assert re.fullmatch(r"[0-9a-f]{32} t13\w+", live.get(APP, tls=True).seen["headers"]["x-client"])


@pytest.mark.parametrize(
    ("settings", "fate"),
    [("{}", "app"), ("{minimum-protocol-version: 1.3}", 503), (f"{{cipher-suites: [{WEAK}]}}", 503)],
)
def test_the_settings_towards_backends(settings, fate):
    with HttpServer("app", certificate=Certificate("app")) as server:
        server.socket.context.maximum_version = TLS_1_2
        server.socket.context.set_ciphers(STRONG)
        secure = backend("app", server.port, appProtocol="https")
        with serving(f"cluster: {{upstream-tls: {settings}}}", secure) as live:
            assert live.get(APP).fate == fate


def test_envoy_shows_its_client_certificate_to_backends():
    authority = Certificate("authority")
    client = authority.issue("envoy")
    with HttpServer("app", certificate=Certificate("app"), clients=authority) as server:
        manifests = backend("app", server.port, appProtocol="https"), client.secret("vault/envoy")
        with serving("tls: {envoy-client-certificate: {namespace: vault, name: envoy}}", *manifests) as live:
            assert live.get(APP).fate == "app"
    assert server.requests[0].peer_certificate == client.der
