"""An `https` key server without `validation` must be one that the system trusts."""

import ipaddress

import pytest
from cryptography import x509

from tests.envoy.compile.frontends.httpproxy.test_tokens import MAIN, publishing, remote
from tests.support.contour_site import Site
from tests.support.pki import Certificate
from tests.support.servers import HttpServer

PUBLIC, PRIVATE = Certificate("public authority"), Certificate("private authority")
LOOPBACK = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    bundle = tmp_path_factory.mktemp("system") / "roots.pem"
    bundle.write_text(PUBLIC.pem)
    with Site(render={"system_authorities": str(bundle)}) as instance:
        yield instance


@pytest.mark.parametrize(
    ("host", "issuer", "name", "fate"),
    [
        ("localhost", PUBLIC, "localhost", "a"),
        ("localhost", PUBLIC, "example.org", 401),
        ("localhost", PRIVATE, "localhost", 401),
        ("127.0.0.1", PUBLIC, LOOPBACK, "a"),
        ("127.0.0.1", PUBLIC, "localhost", 401),
        ("127.0.0.1", PRIVATE, LOOPBACK, 401),
    ],
)
def test_the_issuer_and_the_name_are_checked(site, host, issuer, name, fate):
    with HttpServer("keys", publishing(MAIN), certificate=issuer.issue("keys", name)) as server:
        site.serve(remote(server.port, "https", host))
        assert site.get(tls=True, headers=MAIN.bearer()).fate == fate
