"""`virtualhost.tls` and `tcpproxy`."""

import ssl

import pytest

from isoline.compile.settings import ContourSettings
from isoline.identity import Ref
from tests.support.contour_site import CERTIFICATE, Site
from tests.support.documents import backend
from tests.support.httpproxy import (
    HOST,
    delegation,
    include,
    opaque,
    proxy,
    reasons,
    revocations,
    root,
    secure,
    service,
    state,
    to,
)
from tests.support.pki import Certificate
from tests.support.servers import HttpServer, stream_fate
from tests.support.tls import handshake

AUTHORITY = Certificate("authority")
ALICE, BOB = AUTHORITY.issue("alice.org", "spiffe://example.com/alice"), AUTHORITY.issue("bob.org")
STRANGER = Certificate("other").issue("stranger.org")
FALLBACK = Certificate("fallback")
CA = opaque("ca", "ca.crt", AUTHORITY.pem)
NEIGHBOUR = secure(to("c"), name="neighbour", fqdn="neighbour.org")


@pytest.fixture(scope="module")
def site():
    with Site(contour=ContourSettings(fallback_certificate=Ref("Secret", "admin", "fallback"))) as instance:
        yield instance


def over_tls(site, host=HOST, **options):
    try:
        return site.get(host, tls=True, **options).fate
    except (ssl.SSLError, ConnectionError):
        return None


def test_plain_http_is_redirected_unless_permitted(site):
    site.serve(
        secure(to("a", "/a"), to("b", "/open", permitInsecure=True), includes=[include("absent", "/gone")])
    )
    assert handshake(site, HOST).certificate == CERTIFICATE.der
    assert site.fates("/a", "/open", "/gone", "/", tls=True) == ["a", "b", 502, 404]
    assert site.fates("/a", "/open", "/gone", "/") == [301, "b", 301, 404]
    assert site.get(path="/a?q=1").headers["location"] == "https://example.com/a?q=1"


def test_a_secret_of_another_namespace_needs_a_delegation(site):
    theirs = Certificate(HOST)
    site.serve(NEIGHBOUR, theirs.secret("admin/shared"), secure(to("a"), tls={"secretName": "admin/shared"}))
    assert (handshake(site, HOST), site.get().fate, reasons(site)) == (
        None,
        404,
        ["TLSError/DelegationNotPermitted"],
    )
    site.put(delegation("admin/shared", "default"))
    assert handshake(site, HOST).certificate == theirs.der


@pytest.mark.parametrize(
    ("tls", "accepted"),
    [
        ({}, [True, True]),
        ({"minimumProtocolVersion": "1.3"}, [False, True]),
        ({"maximumProtocolVersion": "1.2"}, [True, False]),
    ],
    ids=str,
)
def test_protocol_versions(site, tls, accepted):
    site.serve(secure(to("a"), tls=tls))
    assert [
        bool(handshake(site, HOST, each)) for each in (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3)
    ] == accepted


@pytest.mark.parametrize(
    ("validation", "admitted"),
    [
        ({"caSecret": "ca"}, {ALICE, BOB}),
        ({"caSecret": "ca", "optionalClientCertificate": True}, {ALICE, BOB, None}),
        ({"caSecret": "ca", "skipClientCertValidation": True}, {ALICE, BOB, STRANGER}),
        ({"skipClientCertValidation": True}, {ALICE, BOB, STRANGER, None}),
        ({"caSecret": "ca", "crlSecret": "crl"}, {ALICE}),
        ({"caSecret": "absent"}, set()),
        ({"caSecret": "ca", "crlSecret": "ca"}, set()),
        ({}, set()),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_client_validation(site, validation, admitted):
    site.serve(
        NEIGHBOUR, CA, revocations(AUTHORITY, BOB), secure(to("a"), tls={"clientValidation": validation})
    )
    assert {
        each for each in (ALICE, BOB, STRANGER, None) if over_tls(site, certificate=each) == "a"
    } == admitted


@pytest.mark.parametrize(("leaf_only", "fate"), [(False, None), (True, "a")])
def test_every_authority_of_a_chain_needs_a_revocation_list_unless_leaf_only(site, leaf_only, fate):
    middle = Certificate("middle", issuer=AUTHORITY, is_authority=True)
    validation = {"caSecret": "ca", "crlSecret": "crl", "crlOnlyVerifyLeafCert": leaf_only}
    authorities = opaque("ca", "ca.crt", AUTHORITY.pem + middle.pem)
    site.serve(authorities, revocations(middle), secure(to("a"), tls={"clientValidation": validation}))
    assert over_tls(site, certificate=middle.issue("carol.org")) == fate


@pytest.mark.parametrize(
    ("detail", "shown"),
    [
        ("subject", 'Subject="CN=alice.org"'),
        ("cert", 'Cert="'),
        ("chain", 'Chain="'),
        ("dns", "DNS=alice.org"),
        ("uri", "URI=spiffe://example.com/alice"),
    ],
)
def test_what_backends_learn_of_a_certificate(site, detail, shown):
    validation = {"caSecret": "ca", "forwardClientCertificate": {detail: True}}
    site.serve(NEIGHBOUR, CA, secure(to("a"), tls={"clientValidation": validation}))
    options = {"tls": True, "certificate": ALICE, "headers": {"x-forwarded-client-cert": "forged"}}
    digest, told = site.get(**options).seen["headers"]["x-forwarded-client-cert"].split(";")
    assert digest.startswith("Hash=")
    assert told.startswith(shown)
    assert "x-forwarded-client-cert" not in site.get("neighbour.org", **options).seen["headers"]


def test_a_certificate_is_asked_for_even_with_no_authority(site):
    validation = {"skipClientCertValidation": True, "forwardClientCertificate": {"dns": True}}
    site.serve(secure(to("a"), tls={"clientValidation": validation}))
    assert (
        site.get(tls=True, certificate=STRANGER)
        .seen["headers"]["x-forwarded-client-cert"]
        .endswith("stranger.org")
    )


def test_the_fallback_certificate_serves_the_hosts_that_ask_for_it(site):
    site.serve(
        NEIGHBOUR, FALLBACK.secret("admin/fallback"), secure(to("a"), tls={"enableFallbackCertificate": True})
    )
    assert (handshake(site, None), reasons(site)) == (None, ["TLSError/FallbackNotDelegated"])
    site.put(delegation("admin/fallback", "*"))
    assert [handshake(site, name).certificate for name in (None, "else.org", HOST)] == [FALLBACK.der] * 2 + [
        CERTIFICATE.der
    ]
    assert [over_tls(site, host, sni=None) for host in (HOST, "neighbour.org")] == ["a", 421]


def stream(site, name=HOST):
    with site.connect(443, tls=True, sni=name) as connection:
        return stream_fate(connection), connection.getpeercert(binary_form=True) == CERTIFICATE.der


def test_tcp_proxies_with_and_without_termination(site):
    tcp = {"services": [service("a", weight=1), service("b")]}
    site.serve(
        NEIGHBOUR,
        secure(to("c", "/open", permitInsecure=True), to("c"), tcpproxy=tcp),
        root(name="through", fqdn="through.org", tls={"passthrough": True}, tcpproxy=tcp),
    )
    assert {stream(site) for _ in range(10)} == {("a", True)}
    assert stream(site, "through.org") == ("a", False)
    assert site.fates("/open", "/") == ["c", 301]
    assert over_tls(site, "neighbour.org") == "c"


@pytest.mark.parametrize("key", ["include", "includes"])
def test_a_tcp_proxy_can_be_handed_over(site, key):
    site.serve(
        NEIGHBOUR,
        secure(tcpproxy={key: {"name": "mid", "namespace": "team"}}),
        proxy("team/mid", tcpproxy={key: {"name": "leaf"}}),
        proxy("team/leaf", tcpproxy={"services": [service("b")]}),
    )
    assert (stream(site), state(site, "team/leaf")) == (("b", True), "valid")
    site.put(proxy("team/leaf", tcpproxy={key: {"name": "mid"}}))
    assert (handshake(site, HOST), reasons(site, "team/leaf")) == (
        None,
        ["TCPProxyIncludeError/IncludeCreatesCycle"],
    )


@pytest.mark.parametrize(("more", "fate"), [(["app.internal"], "app"), ([], None)], ids=str)
def test_a_tcp_proxy_can_speak_tls_to_its_backend(site, more, fate):
    validation = {"caSecret": "ca", "subjectName": "x.internal", "subjectNames": ["x.internal", *more]}
    with HttpServer("app", certificate=AUTHORITY.issue("app.internal")) as app:
        target = service("app", protocol="tls", validation=validation)
        site.serve(CA, backend("app", app.port), secure(tcpproxy={"services": [target]}))
        assert over_tls(site) == fate
