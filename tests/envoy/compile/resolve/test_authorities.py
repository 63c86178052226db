"""CA bundles, towards clients and towards backends."""

import itertools
import ssl

import pytest

from tests.support.documents import backend, document, gateway, https, listener, route, rule
from tests.support.features import core_ref, tls_policy
from tests.support.live import Live
from tests.support.odd_certificates import (
    AUTHORITY,
    Odd,
    alternative_names,
    der,
    extension,
    key_usage,
    pem,
    seq,
)
from tests.support.pki import Certificate
from tests.support.servers import HttpServer

EXPIRED, NAMES = (-90, -1), alternative_names("app.internal")
ROOT = Odd("root", AUTHORITY, days=(-1, 900))
OTHERS = [Odd(f"{letter} other", AUTHORITY).pem for letter in "azbycx"]


@pytest.fixture(scope="module")
def live():
    with Live() as instance:
        yield instance


def trusted(live, peer, *bundles):
    """As a client and as a backend, with one ConfigMap for each of the bundles."""
    holders = [document("v1", "ConfigMap", f"ca{n}", data={"ca.crt": each}) for n, each in enumerate(bundles)]
    references = {"caCertificateRefs": [core_ref("ConfigMap", f"ca{n}") for n in range(len(bundles))]}
    with HttpServer("app", certificate=peer) as server:
        live.become(
            gateway(listener(), https(), tls={"frontend": {"default": {"validation": references}}}),
            [Certificate("example.com").secret(), holders, tls_policy(**references)],
            [live.backends("plain"), backend("app", server.port)],
            route("app", rule("plain"), rule("app", prefix="/app")),
        )
        try:
            as_client = live.get(tls=True, certificate=peer).fate == "plain"
        except (ssl.SSLError, ConnectionError):
            as_client = False
        return as_client, live.get(path="/app").fate == "app"


def key_id(text):
    return extension("2.5.29.14", der(0x04, text))


def issued_by(text):
    return extension("2.5.29.35", seq(der(0x80, text)))


@pytest.mark.parametrize("same_key", [True, False])
@pytest.mark.parametrize("others", [0, 1, 6])
def test_an_expired_root_does_not_hide_its_renewal(live, same_key, others):
    old, peer = (
        Odd("root", AUTHORITY, key=ROOT.key if same_key else None, days=EXPIRED),
        Odd("a", NAMES, issuer=ROOT),
    )
    for first, second in itertools.permutations((old.pem, ROOT.pem)):
        assert trusted(live, peer, first + "".join(OTHERS[:others]) + second) == (True, True)
        assert trusted(live, peer, first, second + "".join(OTHERS[:others])) == (True, True)
    assert trusted(live, peer, old.pem) == (False, False)


def test_an_expired_intermediate_does_not_hide_its_renewal(live):
    new = Odd("middle", AUTHORITY, key_id(b"1"), issuer=ROOT)
    old = Odd("middle", AUTHORITY, key_id(b"1"), issuer=ROOT, key=new.key, days=EXPIRED)
    for bundle in itertools.permutations((old.pem, new.pem, ROOT.pem)):
        assert trusted(live, Odd("a", NAMES, issued_by(b"1"), issuer=new), "".join(bundle)) == (True, True)


def test_both_keys_of_a_root_are_trusted_while_they_overlap(live):
    roots = {
        text: Odd("root", AUTHORITY, key_id(text), days=(-1, end)) for text, end in ((b"1", 9), (b"2", 90))
    }
    bundle = "".join(each.pem for each in roots.values())
    for text, root in roots.items():
        assert trusted(live, Odd("a", NAMES, issued_by(text), issuer=root), bundle) == (True, True)


def test_a_peers_own_certificates_are_all_trusted(live):
    old = Odd("a", NAMES, key_usage(0x80), days=(-9, 9))
    new = Odd("a", NAMES, key_usage(0x80), key=old.key)
    assert [trusted(live, each, old.pem + new.pem) for each in (old, new)] == [(True, True)] * 2


def test_an_intermediate_is_trusted_without_its_root(live):
    middle = Odd("middle", AUTHORITY, issuer=ROOT)
    assert trusted(live, Odd("a", NAMES, issuer=middle), middle.pem) == (True, True)
    assert trusted(live, Odd("a", NAMES, issuer=ROOT), middle.pem) == (False, False)


def test_a_revocation_list_in_the_bundle_is_enforced(live):
    good, revoked = (Odd("a", NAMES, issuer=ROOT) for _ in range(2))
    bundle = ROOT.pem + pem("X509 CRL", ROOT.revocations(revoked))
    assert [trusted(live, each, bundle) for each in (good, revoked)] == [(True, True), (False, False)]
