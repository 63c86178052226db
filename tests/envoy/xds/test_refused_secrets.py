"""A certificate that the compiler lets through and Envoy refuses harms only those who name it."""

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from isoline.model.gateways import KeyPair
from isoline.nack_owners import owners_of
from isoline.render.tls import transport_sockets
from tests.support.documents import gateway, https, route, rule
from tests.support.features import tls_policy
from tests.support.httpproxy import secure, to
from tests.support.live import Live, accepts, eventually
from tests.support.pki import Certificate
from tests.support.tls import handshake
from tests.support.world import ref_of

GATEWAY = ref_of("Gateway/gateway")
FIRST, RENEWED, OTHER, BAD = (Certificate("*.example.com") for _ in range(4))
TOO_SHORT = Certificate("*.example.com", key=rsa.generate_private_key(65537, 1024))


@pytest.fixture
def live(monkeypatch):
    """BAD passes the compiler, and reaches Envoy with a key that is too short for it."""
    render = transport_sockets.secret

    def spoil(name, pair):
        is_bad = pair.chain == BAD.pem.encode()
        return render(name, KeyPair(TOO_SHORT.pem.encode(), TOO_SHORT.key_pem.encode()) if is_bad else pair)

    monkeypatch.setattr(transport_sockets, "secret", spoil)
    with Live() as instance:
        instance.expect_refusals = True
        yield instance


def named(name, *secrets):
    references = [{"name": each} for each in secrets]
    return https(name, hostname=f"{name}.example.com") | {"tls": {"certificateRefs": references}}


def site(live, good, other, *of_mixed, more=()):
    listeners = [named("api", "good"), named("mixed", *of_mixed), named("www", "good"), *more]
    routes = [route(name, rule("a"), hostnames=[f"{name}.example.com"]) for name in ("api", "mixed", "www")]
    live.become(gateway(*listeners), good.secret("good"), other.secret("other"), live.backends("a"), routes)
    eventually(lambda: accepts(live.address, 443 + live.offset))


def shown(live, *names):
    found = (handshake(live, f"{name}.example.com") for name in names)
    return [each and each.certificate for each in found]


def refusals(live):
    def read():
        return [each for session in live.fleet.discovery.sessions_of(GATEWAY) for each in session.refusals()]

    return live.on_loop(read)


@pytest.mark.parametrize("order", [("good", "other"), ("other", "good")], ids="-".join)
def test_a_refused_certificate_spares_a_secret_that_shares_its_listener(live, order):
    site(live, FIRST, BAD, *order)
    assert shown(live, "api", "www") == [FIRST.der] * 2
    site(live, RENEWED, BAD, *order)
    assert shown(live, "api", "www") == [RENEWED.der] * 2

    [refused] = refusals(live)
    assert (refused.what, "2048" in refused.message) == ("secret default/other", True)
    found = owners_of(live.pipeline, GATEWAY, refused)
    assert found.at_fault == {(GATEWAY, ""), (GATEWAY, "mixed")}
    assert found.affected == {ref_of("HTTPRoute/mixed")}

    site(live, FIRST, BAD, "good")
    assert (shown(live, "api", "mixed", "www"), refusals(live)) == ([FIRST.der] * 3, [])
    site(live, RENEWED, BAD, "good")
    assert shown(live, "api", "mixed", "www") == [RENEWED.der] * 3


def test_a_refused_renewal_leaves_the_last_certificate_until_it_is_mended(live):
    site(live, FIRST, OTHER, "other", "good")
    for mended in (OTHER, FIRST):
        site(live, RENEWED, BAD, "other", "good")
        assert shown(live, "api", "www") == [RENEWED.der] * 2
        assert shown(live, "mixed")[0] in (OTHER.der, RENEWED.der)
        assert [each.what for each in refusals(live)] == ["secret default/other"]
        site(live, FIRST, mended, "other")
        assert (shown(live, "api", "mixed"), refusals(live)) == ([FIRST.der, mended.der], [])


def test_the_port_takes_new_listeners_while_a_secret_is_refused(live):
    site(live, FIRST, BAD, "other", "good")
    site(live, FIRST, BAD, "other", "good", more=[named("late", "other", "good"), named("new", "good")])
    assert shown(live, "new") == [FIRST.der]
    assert [each.what for each in refusals(live)] == ["secret default/other"]


def test_a_host_with_a_refused_certificate_is_told_and_no_other(live):
    hosts = [
        secure(to("a"), name=name, fqdn=f"{name}.example.com", tls={"secretName": name})
        for name in ("api", "bad", "www")
    ]
    secrets = [FIRST.secret("api"), BAD.secret("bad"), OTHER.secret("www")]
    live.become(hosts, secrets, live.backends("a"))
    eventually(lambda: accepts(live.address, 443 + live.offset))
    assert shown(live, "api", "www") == [FIRST.der, OTHER.der]
    ((proxy, [session]),) = live.fleet.discovery.sessions().items()
    [refused] = live.on_loop(lambda: list(session.refusals()))
    assert owners_of(live.pipeline, proxy, refused).at_fault == {(ref_of("HTTPProxy/bad"), "")}
    live.put(RENEWED.secret("bad"))
    assert (shown(live, "bad"), live.refusals) == ([RENEWED.der], [])


def test_a_refused_client_certificate_is_told_to_its_gateway_and_can_be_mended(live):
    edge = gateway(tls={"backend": {"clientCertificateRef": {"name": "client"}}})
    verified = Certificate("app.internal")
    others = [verified.config_map(), live.backends("a", "b", "c"), tls_policy(target="a")]
    routes = [route(name, rule(name, f"/{name}")) for name in "abc"]
    live.become(edge, BAD.secret("client"), others, routes)
    live.put(tls_policy("late", target="b"))
    eventually(lambda: accepts(live.address, 80 + live.offset))
    assert live.get(path="/c").fate == "c"
    [refused] = refusals(live)
    assert owners_of(live.pipeline, GATEWAY, refused) == (
        {(GATEWAY, "")},
        {ref_of("HTTPRoute/a"), ref_of("HTTPRoute/b")},
    )
    live.put(OTHER.secret("client"))
    assert refusals(live) == []
