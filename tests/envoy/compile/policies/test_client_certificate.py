"""Rules that need a client certificate, on a listener that lets everybody in."""

import ssl
from urllib.parse import unquote

import pytest

from tests.support.client import exchange
from tests.support.documents import gateway, https, listener, route, rule
from tests.support.features import client_validation
from tests.support.live import eventually
from tests.support.pki import Certificate, client_context
from tests.support.policies import policy, ruled

AUTHORITY = Certificate("authority")
ANN, BOB, EVE = AUTHORITY.issue("ann"), AUTHORITY.issue("bob"), Certificate("stranger").issue("ann")
HEADERS = {name: f"x-{name}" for name in ("verification", "subject", "issuer", "certificate")}


def serve(live, **fields):
    frontend = {"default": client_validation("ca", mode="AllowInsecureFallback")}
    live.become(
        gateway(listener(), https(), tls={"frontend": frontend}),
        AUTHORITY.issue("example.com").secret(),
        AUTHORITY.config_map(),
        live.backends("app"),
        route("web", ruled("app"), rule("app", prefix="/open")),
        policy(clientCertificatePolicy=fields),
    )
    eventually(lambda: live.get(tls=True, certificate=ANN).fate == "app")


def test_only_a_verified_certificate_with_the_right_subject_gets_in(live):
    serve(live, subjectPattern="CN=a.n")
    assert [live.get(tls=True, certificate=each).fate for each in (BOB, EVE, None)] == [403, 400, 400]
    assert live.get(headers={"x-forwarded-proto": "https"}).status == 400
    assert live.get(path="/open", tls=True).fate == "app"


def test_other_clients_can_be_redirected(live):
    serve(live, redirectURL="https://help.example.com/a")
    answer = live.get(tls=True)
    assert (answer.status, answer.headers["location"]) == (302, "https://help.example.com/a")


def test_the_backend_is_told_the_truth(live):
    def told(certificate):
        forged = {"x-subject": "CN=root", "x_verification": "SUCCESS"}
        seen = live.get(tls=True, certificate=certificate, headers=forged).seen["headers"]
        assert "x_verification" not in seen
        return [unquote(seen.get(name, "")) for name in HEADERS.values()]

    serve(live, optional=True, headers=HEADERS)
    assert told(ANN) == ["SUCCESS", "CN=ann", "CN=authority", ANN.pem]
    assert told(EVE)[0].startswith("FAILED")
    assert told(None) == ["NONE", "", "", ""]


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize(("certificate", "fate"), [(ANN, "app"), (EVE, 400)])
def test_a_resumed_session_fares_like_the_first(live, version, certificate, fate):
    serve(live)
    context, session = client_context(certificate), None
    context.maximum_version = version
    for _ in range(2):
        with context.wrap_socket(live.connect(443), server_hostname="example.com", session=session) as secure:
            assert exchange(secure, "example.com").fate == fate
            session = secure.session
