"""A Secret's key pair, CA bundle and revocation lists, checked for all that Envoy would refuse.

Each ValueError's message goes after the name of the Secret or ConfigMap.
"""

from collections import defaultdict
from collections.abc import Mapping

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_der_private_key,
    load_der_public_key,
)
from cryptography.x509.oid import ExtensionOID, PublicKeyAlgorithmOID

from isoline.model.certificates import pem, x509
from isoline.model.gateways import KeyPair

_CURVES = ("secp256r1", "secp384r1", "secp521r1")
_KEY_LABELS = ("PRIVATE KEY", "RSA PRIVATE KEY", "EC PRIVATE KEY")
_UNREADABLE = (ValueError, TypeError, UnsupportedAlgorithm)
_MUST_STAPLE = bytes.fromhex("3003020105")


def read_key_pair(data: Mapping[str, bytes]) -> KeyPair:
    if not data.get("tls.crt"):
        raise ValueError("has no tls.crt")
    try:
        leaf, *issuers = x509.certificates(data["tls.crt"])
    except ValueError:
        raise ValueError("has a tls.crt that is not PEM certificates") from None
    if not data.get("tls.key"):
        raise ValueError("has no tls.key")
    try:
        first, *_ = pem.blocks(data["tls.key"], *_KEY_LABELS)
        # The library's own check of an RSA key takes 50 ms; _check_key does the part that Envoy does.
        key = load_der_private_key(first.der, password=None, unsafe_skip_rsa_key_validation=True)
    except _UNREADABLE:
        raise ValueError("has a tls.key that is not an unencrypted PEM private key") from None
    _check_key(key)
    _check_leaf(leaf, key)
    # Encoded again, so that Envoy reads exactly what was checked.
    chain = b"".join(each.text for each in (leaf, *issuers))
    key_text = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    expires = leaf.not_after.timestamp()
    return KeyPair(_one_copy(chain, data["tls.crt"]), _one_copy(key_text, data["tls.key"]), expires)


def _one_copy(encoded: bytes, original: bytes) -> bytes:
    return original if encoded == original else encoded


def check_for_servers(pair: KeyPair) -> None:
    """Envoy has more requirements for a server certificate than for a client certificate."""
    leaf = x509.leaf(pair.chain)
    if leaf.extension(ExtensionOID.TLS_FEATURE) == _MUST_STAPLE:
        raise ValueError("has a certificate that requires OCSP stapling, which is not supported")
    if leaf.common_name == "":
        raise ValueError("has a certificate whose common name is empty")
    if leaf.common_name is None and not leaf.alternative_names(x509.DNS_NAME, x509.URI, x509.IP_ADDRESS):
        raise ValueError(
            "has a certificate with no common name, and no DNS, IP or URI name in subjectAltName"
        )


def _check_key(key: PrivateKeyTypes) -> None:
    if isinstance(key, ed25519.Ed25519PrivateKey):
        return
    if isinstance(key, ec.EllipticCurvePrivateKey) and key.curve.name in _CURVES:
        return
    if not isinstance(key, rsa.RSAPrivateKey) or not 2048 <= key.key_size <= 16384:
        raise ValueError(
            "must have an RSA key of 2048 to 16384 bits, an ECDSA key on P-256, P-384 or P-521, "
            "or an Ed25519 key"
        )
    k = key.private_numbers()
    n, e = k.public_numbers.n, k.public_numbers.e
    if not 2 <= e.bit_length() <= 33:
        raise ValueError("must have an RSA key whose exponent has 2 to 33 bits")
    if not (
        min(k.p, k.q) > 1
        and k.p * k.q == n
        and k.d < n
        and k.iqmp < k.p
        and k.iqmp * k.q % k.p == 1
        and all(k.d % (p - 1) == d and d * e % (p - 1) == 1 for p, d in ((k.p, k.dmp1), (k.q, k.dmq1)))
    ):
        raise ValueError("has a damaged tls.key")


def _check_leaf(leaf: x509.Certificate, key: PrivateKeyTypes) -> None:
    if leaf.key_algorithm.oid == PublicKeyAlgorithmOID.RSASSA_PSS:
        raise ValueError("has a certificate for an RSA-PSS key, which Envoy cannot use; make a plain RSA key")
    is_ec = leaf.key_algorithm.oid == PublicKeyAlgorithmOID.EC_PUBLIC_KEY
    if is_ec and leaf.key_algorithm.parameters[:1] != x509.OBJECT_IDENTIFIER:
        raise ValueError("has a certificate with explicit curve parameters; Envoy needs a named curve")
    try:
        public_key = load_der_public_key(leaf.public_key)
        may_sign = not is_ec or leaf.allows(x509.DIGITAL_SIGNATURE)
    except _UNREADABLE:
        raise ValueError("has a malformed key or keyUsage in the first certificate in tls.crt") from None
    if public_key != key.public_key():
        raise ValueError("has a tls.key that does not belong to the first certificate in tls.crt")
    # An elliptic curve's point may be compressed. Any other key has one right encoding.
    if not is_ec and leaf.public_key != public_key.public_bytes(
        Encoding.DER, PublicFormat.SubjectPublicKeyInfo
    ):
        raise ValueError("has a malformed key in the first certificate in tls.crt")
    if not may_sign:
        raise ValueError("has a certificate for an ECDSA key whose keyUsage lacks digitalSignature")


def read_authorities(data: Mapping[str, bytes]) -> bytes:
    """The bundle in `ca.crt`. Revocation lists in it are kept, and Envoy enforces them."""
    if not (text := data.get("ca.crt")):
        raise ValueError("has no ca.crt")
    return read_bundle(text, "ca.crt")


def read_bundle(text: bytes, key: str) -> bytes:
    try:
        if x509.certificates(text):
            return without_renewed(text)
    except ValueError:
        pass
    raise ValueError(f"has a {key} that is not PEM certificates")


def read_revocations(text: bytes) -> bytes:
    try:
        if lists := _revocations(text):
            return lists
    except ValueError:
        pass
    raise ValueError("has a crl.pem that is not PEM revocation lists")


def without_renewed(bundle: bytes) -> bytes:
    """Drops each CA certificate that a renewed one in the bundle replaces.

    Envoy tries only one of the CAs that fit a peer, even if it has expired. So among those that Envoy cannot
    tell apart, only the last to expire is kept. This needs no clock.
    """
    found = {block: x509.certificate(block) for block in pem.blocks(bundle, *x509.CERTIFICATE_LABELS)}
    kept: dict[x509.Name, list[x509.Certificate]] = defaultdict(list)
    for block, each in sorted(found.items(), key=lambda item: item[1].not_after, reverse=True):
        if not _may_issue(each):
            continue
        if any(_renews(later, each) for later in kept[each.subject]):
            del found[block]
        else:
            kept[each.subject].append(each)
    return b"".join(block.text for block in found) + _revocations(bundle)


def _revocations(text: bytes) -> bytes:
    return b"".join(each.text for each in x509.revocation_lists(text))


def _may_issue(certificate: x509.Certificate) -> bool:
    """A certificate that cannot issue others is a peer's own, which Envoy matches byte for byte."""
    try:
        is_own_issuer = certificate.subject == certificate.issuer
        return certificate.allows(x509.KEY_CERT_SIGN) and (is_own_issuer or certificate.is_authority)
    except ValueError:
        return False


def _renews(later: x509.Certificate, earlier: x509.Certificate) -> bool:
    one, other = (each.extension(ExtensionOID.SUBJECT_KEY_IDENTIFIER) for each in (later, earlier))
    if later.public_key == earlier.public_key:
        return one == other or None in (one, other)
    return one == other and later.not_after > earlier.not_after
