"""A key pair that Envoy would refuse is named on the listener, and never sent."""

from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, ed448, rsa
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, Encoding, PrivateFormat

from isoline.analyze.lint.certificates import certificate_warnings
from tests.support.documents import document, gateway, https
from tests.support.key_pair_kinds import key_pairs
from tests.support.pki import Certificate
from tests.support.world import World

GOOD, OTHER = Certificate("good"), Certificate("other")
LOCKED_KEY = GOOD.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, BestAvailableEncryption(b"x")).decode()
ODD_PAIRS = key_pairs(seed=1, mixtures=0)
MUST_STAPLE = x509.TLSFeature([x509.TLSFeatureType.status_request])


def issued(**options):
    certificate = GOOD.issue("example.com", **options)
    return certificate.pem, certificate.key_pem


def world_with(chain, key):
    return World(
        gateway(https()), document("v1", "Secret", "tls", stringData={"tls.crt": chain, "tls.key": key})
    )


@pytest.mark.parametrize(
    ("pair", "cause"),
    [
        pytest.param(("", GOOD.key_pem), "has no tls.crt", id="no certificate"),
        pytest.param((GOOD.pem, ""), "has no tls.key", id="no key"),
        pytest.param((GOOD.key_pem, GOOD.pem), "not PEM certificates", id="swapped"),
        pytest.param((GOOD.pem[:90] + GOOD.pem[160:], GOOD.key_pem), "not PEM certificates", id="cut"),
        pytest.param((GOOD.pem, LOCKED_KEY), "not an unencrypted PEM private key", id="encrypted"),
        pytest.param((OTHER.pem + GOOD.pem, GOOD.key_pem), "does not belong to the first", id="mismatch"),
        pytest.param(issued(key=rsa.generate_private_key(65537, 1024)), "2048 to 16384", id="RSA-1024"),
        pytest.param(issued(key=ec.generate_private_key(ec.SECP256K1())), "P-256", id="secp256k1"),
        pytest.param(issued(key=ed448.Ed448PrivateKey.generate()), "must have an RSA key", id="Ed448"),
        pytest.param(issued(extensions=[MUST_STAPLE]), "OCSP stapling", id="must-staple"),
    ],
)
def test_a_bad_pair(pair, cause):
    world = world_with(*pair)
    condition = world.conditions("Gateway/gateway", listener="https")["ResolvedRefs"]
    assert condition["reason"] == "InvalidCertificateRef"
    assert cause in condition["message"]
    assert "-----" not in condition["message"]
    assert not list(world.model.key_pairs.items())


@pytest.mark.parametrize(
    "key", [rsa.generate_private_key(65537, 2048), ec.generate_private_key(ec.SECP384R1())]
)
def test_a_good_pair_keeps_its_chain_and_nothing_else(key):
    leaf, key_pem = issued(key=key)
    ((_, pair),) = world_with(f"subject=example.com\n{leaf}\n{GOOD.pem}", key_pem).model.key_pairs.items()
    assert pair.chain.decode() == leaf + GOOD.pem


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("no name", "no common name"),
        ("empty CN", "common name is empty"),
        ("curve spelt out in the certificate", "explicit curve parameters"),
        ("RSA-PSS", "RSA-PSS"),
        ("only enciphers", "keyUsage lacks digitalSignature"),
    ],
)
def test_the_listener_says_what_envoy_would_refuse(kind, cause):
    pair = next(each for each in ODD_PAIRS if each.kind == kind)
    condition = world_with(pair.chain, pair.key).conditions("Gateway/gateway", listener="https")[
        "ResolvedRefs"
    ]
    assert (condition["status"], cause in condition["message"]) == ("False", True)


def test_a_public_certificate_without_its_intermediate_gets_a_warning():
    logged = x509.UnrecognizedExtension(
        x509.oid.ExtensionOID.PRECERT_SIGNED_CERTIFICATE_TIMESTAMPS, b"\4\2\0\0"
    )
    leaf, key = issued(extensions=[logged])
    found = [
        [each.message for each in certificate_warnings(world_with(chain, key).model, datetime.now(UTC))]
        for chain in (leaf, leaf + GOOD.pem)
    ]
    assert found == [["the certificate is not followed by its issuer's, so peers cannot verify it"], []]
