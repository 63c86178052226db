"""Why a verifying peer would refuse a certificate that Envoy loads and presents."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime

from cryptography.hazmat import asn1
from cryptography.x509.oid import (
    ExtendedKeyUsageOID,
    ExtensionOID,
    ObjectIdentifier,
    PublicKeyAlgorithmOID,
    SignatureAlgorithmOID,
)

from isoline.model.certificates import x509

_KNOWN_TO_PEERS = {
    ExtensionOID.BASIC_CONSTRAINTS,
    ExtensionOID.KEY_USAGE,
    ExtensionOID.EXTENDED_KEY_USAGE,
    ExtensionOID.SUBJECT_ALTERNATIVE_NAME,
    ExtensionOID.CERTIFICATE_POLICIES,
    ExtensionOID.CRL_DISTRIBUTION_POINTS,
    ExtensionOID.NAME_CONSTRAINTS,
    ExtensionOID.POLICY_CONSTRAINTS,
    ExtensionOID.POLICY_MAPPINGS,
    ExtensionOID.INHIBIT_ANY_POLICY,
}
_WEAK_SIGNATURES = {
    SignatureAlgorithmOID.RSA_WITH_MD5,
    SignatureAlgorithmOID.RSA_WITH_SHA1,
    SignatureAlgorithmOID.ECDSA_WITH_SHA1,
    SignatureAlgorithmOID.DSA_WITH_SHA1,
}
_UNCOMPRESSED = b"\x04"
_LONGEST_KEY = 8192 // 8 + 16
"""In bytes, with the exponent."""


def verification_errors(chain: Sequence[x509.Certificate], for_server: bool, now: datetime) -> Iterator[str]:
    """The leaf's validity period and hostnames are checked elsewhere."""
    leaf = chain[0]
    try:
        yield from (f"the certificate {each}" for each in _leaf_errors(leaf, for_server))
        yield from (f"the certificate {each}" for each in _common_errors(leaf, for_server))
        issuers = list(_issuers(chain, now))
        for issuer in issuers:
            if issuer.subject != issuer.issuer:  # Peers use their own copy of a root.
                found = *_issuer_errors(issuer, now), *_common_errors(issuer, for_server)
                yield from (f"the intermediate certificate {issuer.common_name!r} {each}" for each in found)
    except ValueError:
        yield "a certificate has a malformed extension, so peers that verify it will refuse it"
        return
    # Only public authorities log what they issue, and they never issue from a root.
    is_public = leaf.extension(ExtensionOID.PRECERT_SIGNED_CERTIFICATE_TIMESTAMPS)
    if not issuers and leaf.subject != leaf.issuer and (is_public or len(chain) > 1):
        yield "the certificate is not followed by its issuer's, so peers cannot verify it"


def _leaf_errors(leaf: x509.Certificate, for_server: bool) -> Iterator[str]:
    if not leaf.allows(x509.DIGITAL_SIGNATURE):
        yield "has a keyUsage without digitalSignature, which many peers refuse"
    kind = leaf.key_algorithm.oid
    if kind == PublicKeyAlgorithmOID.EC_PUBLIC_KEY and not leaf.key_bytes.startswith(_UNCOMPRESSED):
        yield "has a key in compressed form, which many peers refuse"
    if len(leaf.key_bytes) > _LONGEST_KEY:
        yield "has an RSA key of more than 8192 bits, which many peers refuse"
    if for_server and kind == PublicKeyAlgorithmOID.ED25519:
        yield "has an Ed25519 key, which browsers refuse"


def _issuer_errors(issuer: x509.Certificate, now: datetime) -> Iterator[str]:
    if not issuer.is_current(now):
        yield f"is valid only from {issuer.not_before:%Y-%m-%d} to {issuer.not_after:%Y-%m-%d}"
    if not (issuer.is_authority and issuer.allows(x509.KEY_CERT_SIGN)):
        yield "is not allowed to issue certificates"


def _common_errors(certificate: x509.Certificate, for_server: bool) -> Iterator[str]:
    if certificate.signature_algorithm in _WEAK_SIGNATURES and certificate.subject != certificate.issuer:
        yield "is signed with SHA-1 or MD5, which peers refuse"
    for kind, count in Counter(each.kind for each in certificate.extensions).items():
        if count > 1 and kind in _KNOWN_TO_PEERS:
            yield f"has the extension {kind.dotted_string} twice, which peers refuse"
    for each in certificate.extensions:
        if each.critical and each.kind not in _KNOWN_TO_PEERS:
            yield f"has the critical extension {each.kind.dotted_string}, which peers do not know"
        elif each.kind == ExtensionOID.SUBJECT_ALTERNATIVE_NAME:
            x509.check_general_names(asn1.decode_der(list[asn1.TLV], each.value))
        elif each.kind == ExtensionOID.BASIC_CONSTRAINTS:
            asn1.decode_der(list[asn1.TLV], each.value)
    purposes = certificate.extension(ExtensionOID.EXTENDED_KEY_USAGE)
    needed = ExtendedKeyUsageOID.SERVER_AUTH if for_server else ExtendedKeyUsageOID.CLIENT_AUTH
    if purposes is not None and needed not in asn1.decode_der(list[ObjectIdentifier], purposes):
        name, peers = ("serverAuth", "clients") if for_server else ("clientAuth", "backends")
        yield f"has an extendedKeyUsage without {name}, so {peers} will refuse it"


def _issuers(chain: Sequence[x509.Certificate], now: datetime) -> Iterator[x509.Certificate]:
    """The issuers, from the leaf's upwards. Peers accept them in any order in the chain."""
    last, *rest = chain
    by_subject = {each.subject: each for each in sorted(rest, key=lambda each: each.is_current(now))}
    while last.subject != last.issuer and last.issuer in by_subject:
        yield (last := by_subject.pop(last.issuer))
