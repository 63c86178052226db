"""Peers that an ordinary TLS library talks to, as clients and as backends."""

import shutil
import socket
import ssl
import subprocess

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from tests.support import client
from tests.support.documents import backend, document, gateway, https, listener, route, rule
from tests.support.features import core_ref, tls_policy
from tests.support.live import Live, eventually
from tests.support.odd_certificates import AUTHORITY, Odd, alternative_names, ec_key, rsa_key
from tests.support.pki import Certificate, client_context
from tests.support.servers import HttpServer, free_ports
from tests.support.tls import handshake

VERSIONS = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3
KEYS = {
    "P-256": ec_key(),
    "P-384": ec_key(ec.SECP384R1),
    "P-521": ec_key(ec.SECP521R1),
    "Ed25519": ed25519.Ed25519PrivateKey.generate(),
    "RSA": rsa_key(2048),
}
ROOT, NAMES = Odd("root", AUTHORITY), alternative_names("app.internal")
SERVER = Certificate("example.com")
VALIDATING = {"frontend": {"default": {"validation": {"caCertificateRefs": [core_ref("ConfigMap", "ca")]}}}}

each_version = pytest.mark.parametrize("version", VERSIONS, ids=lambda each: each.name)


@pytest.fixture(scope="module")
def live():
    with Live() as instance:
        yield instance


def serve(live, *documents, bundle=ROOT.pem):
    authorities = document("v1", "ConfigMap", "ca", data={"ca.crt": bundle})
    live.become(authorities, route("app", rule("app")), documents)


def as_backend(live, peer, version, curve=None, bundle=ROOT.pem):
    with HttpServer("app", certificate=peer) as server:
        server.socket.context.maximum_version = version
        if curve:
            server.socket.context.set_ecdh_curve(curve)
        serve(live, gateway(), backend("app", server.port), tls_policy(), bundle=bundle)
        return live.get().fate


def ask(live, context, session=None, host="example.com"):
    try:
        with (
            live.connect(443) as plain,
            context.wrap_socket(plain, server_hostname=host, session=session) as secure,
        ):
            return client.exchange(secure, host).fate, secure.session
    except (ssl.SSLError, ConnectionError):
        return None, None


def context_of(peer, version):
    context = client_context(peer)
    context.maximum_version = version
    return context


def as_client(live, peer, version, bundle=ROOT.pem):
    serve(live, gateway(https(), tls=VALIDATING), SERVER.secret(), live.backends("app"), bundle=bundle)
    return ask(live, context_of(peer, version))[0]


@each_version
@pytest.mark.parametrize("kind", KEYS)
def test_a_peer_may_have_any_usual_key(live, kind, version):
    root = Odd("root", AUTHORITY, key=KEYS[kind])
    peer = Odd("peer", NAMES, issuer=root, key=KEYS[kind])
    assert as_backend(live, peer, version, bundle=root.pem) == "app"
    assert as_client(live, peer, version, bundle=root.pem) == "app"


@each_version
@pytest.mark.parametrize("kind", KEYS)
def test_a_listener_may_have_any_usual_key(live, kind, version):
    own = Odd("example.com", key=KEYS[kind])
    secret = document("v1", "Secret", "tls", stringData={"tls.crt": own.pem, "tls.key": own.key_pem})
    serve(live, gateway(https()), secret, live.backends("app"))
    assert handshake(live, "example.com", version).certificate == own.der


@pytest.mark.parametrize("curve", ["X25519", "prime256v1", "secp384r1", "secp521r1"])
def test_a_peer_may_know_one_curve_alone(live, curve):
    peer = Odd("peer", NAMES, issuer=ROOT, key=KEYS["RSA"])
    assert [as_backend(live, peer, each, curve) for each in VERSIONS] == ["app", "app"]
    serve(live, gateway(https()), Certificate("example.com", key=KEYS["RSA"]).secret(), live.backends("app"))
    assert all(handshake(live, "example.com", each, curve=curve) for each in VERSIONS)


def test_backends_are_offered_a_post_quantum_key_first(live):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(client.TIMEOUT)
        serve(live, gateway(), backend("app", server.getsockname()[1]), tls_policy())
        with live.connect() as connection:
            connection.sendall(b"GET / HTTP/1.1\r\nhost: example.com\r\n\r\n")
            with server.accept()[0] as accepted:
                hello = accepted.recv(1 << 14)
    x25519_mlkem768, x25519 = b"\x11\xec", b"\x00\x1d"
    assert x25519_mlkem768 + x25519 in hello


@each_version
def test_clients_are_validated_against_more_authorities_than_a_handshake_can_name(live, version):
    bundle = ROOT.pem + "".join(Odd(f"{n:0200}", AUTHORITY, key=ROOT.key).pem for n in range(330))
    assert as_client(live, Odd("peer", issuer=ROOT), version, bundle) == "app"
    assert as_client(live, Odd("stranger"), version, bundle) is None
    assert as_client(live, None, version, bundle) is None


@each_version
def test_a_session_ends_with_the_trust_in_its_authority(live, version):
    other = Odd("other", AUTHORITY)
    context = context_of(Odd("peer", issuer=other), version)
    as_client(live, None, version, ROOT.pem + other.pem)
    fate, session = ask(live, context)
    assert [fate, ask(live, context, session)[0]] == ["app", "app"]
    as_client(live, None, version, ROOT.pem)
    assert ask(live, context, session)[0] is None


@each_version
def test_a_session_of_an_open_port_does_not_pass_client_validation(live, version):
    listeners = https(), https("open", port=8443)
    tls = {"frontend": VALIDATING["frontend"] | {"perPort": [{"port": 8443, "tls": {}}]}}
    serve(live, gateway(*listeners, tls=tls), SERVER.secret(), live.backends("app"))
    context = context_of(None, version)
    with context.wrap_socket(live.connect(8443), server_hostname="example.com") as secure:
        assert client.exchange(secure, "example.com").fate == "app"
        session = secure.session
    assert ask(live, context, session)[0] is None


def test_server_names_are_compared_without_case(live):
    serve(live, gateway(https(hostname="example.com")), SERVER.secret(), live.backends("app"))
    assert ask(live, client_context(), host="EXAMPLE.Com")[0] == "app"
    shouting = Odd("peer", alternative_names("APP.Internal"), issuer=ROOT)
    assert as_backend(live, shouting, VERSIONS[1]) == "app"


def test_a_listener_shows_the_certificate_that_fits_the_name_and_the_client(live):
    first, second = Certificate("a.test"), Certificate("b.test")
    with_rsa, with_ec = Certificate("c.test", key=KEYS["RSA"]), Certificate("c.test")
    secrets = [each.secret(f"s{n}") for n, each in enumerate((first, second, with_rsa, with_ec))]
    references = [{"name": name} for name in ("s0", "absent", "s1", "s2", "s3")]
    serve(live, gateway(listener("https", 443, "HTTPS", tls={"certificateRefs": references})), secrets)
    shown = [handshake(live, each).certificate for each in ("a.test", "b.test", "c.test")]
    assert shown == [first.der, second.der, with_ec.der]
    only_rsa = handshake(live, "c.test", VERSIONS[0], "ECDHE-RSA-AES128-GCM-SHA256")
    assert only_rsa.certificate == with_rsa.der


@pytest.mark.parametrize("hostname", ["b.example.com", "*.example.com"])
@pytest.mark.parametrize("name", ["B.Example.com", "*.EXAMPLE.com"])
def test_a_certificate_may_name_the_host_in_capitals(live, hostname, name):
    first, second = Certificate("a.example.com"), Certificate(name)
    references = {"certificateRefs": [{"name": "first"}, {"name": "second"}]}
    secure = listener("https", 443, "HTTPS", hostname=hostname, tls=references)
    serve(live, gateway(secure), first.secret("first"), second.secret("second"))
    assert handshake(live, "b.example.com").certificate == second.der
    if hostname.startswith("*"):
        assert handshake(live, "a.example.com").certificate == first.der


def test_one_secret_serves_a_name_on_two_ports(live):
    stream = https("tcp", port=8443, hostname="example.com") | {"protocol": "TLS"}
    serve(live, gateway(https(hostname="example.com"), stream), SERVER.secret(), live.backends("app"))
    assert live.get(tls=True).fate == "app"
    assert live.verdicts("Gateway/gateway", listener="tcp")["ResolvedRefs"] == "True/ResolvedRefs"


@pytest.mark.skipif(not shutil.which("openssl"), reason="only its test server renegotiates")
def test_a_backend_may_ask_for_the_client_certificate_after_the_request(live, tmp_path):
    peer, (port,) = Odd("peer", NAMES, issuer=ROOT), free_ports(443).values()
    (pair := tmp_path / "pair.pem").write_text(peer.pem + peer.key_pem)
    command = ["openssl", "s_server", "-accept", f"127.0.0.1:{port}", "-cert", pair, "-tls1_2", "-state"]
    log = tmp_path / "log"
    with (
        log.open("wb") as output,
        subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stdout=output, stderr=output) as server,
    ):
        try:
            eventually(lambda: "ACCEPT" in log.read_text(), "the backend")
            showing = gateway(tls={"backend": {"clientCertificateRef": {"name": "tls"}}})
            serve(live, showing, SERVER.secret(), backend("app", port), tls_policy())
            with live.connect() as connection:
                connection.sendall(b"GET /late HTTP/1.1\r\nhost: example.com\r\n\r\n")
                eventually(lambda: "GET /late" in log.read_text(), "the request")
                server.stdin.write(b"R\n")
                eventually(lambda: log.read_text().count("write finished") > 1, "a second handshake")
                server.stdin.write(b"HTTP/1.1 204 No Content\r\n\r\n")
                assert connection.recv(1024).startswith(b"HTTP/1.1 204")
        finally:
            server.kill()
    assert "example.com" in log.read_text().partition("depth=0")[2]
