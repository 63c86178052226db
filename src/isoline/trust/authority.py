"""The certificate authorities that sign the xDS server's certificate, and their rotation.

A new authority is in the trust bundle for `SIGNING_DELAY` before it signs, so every Envoy trusts it by then.
Each step depends only on the stored authorities and the time, so replicas agree without talking.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

SERVER_NAME = "xds.isoline.dev"
"""The name in the server's certificate, wherever the server runs. Nobody resolves it."""

LIFETIME = timedelta(days=365)
RENEW_BEFORE = timedelta(days=120)
SIGNING_DELAY = timedelta(days=7)
_CLOCK_SKEW = timedelta(hours=1)
_CERTIFICATE_AND_KEY = re.compile(rb"-----BEGIN CERTIFICATE-----.+?-----END PRIVATE KEY-----", re.DOTALL)


@dataclass(frozen=True)
class KeyPair:
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey = field(repr=False, compare=False)

    def certificate_pem(self) -> bytes:
        return self.certificate.public_bytes(serialization.Encoding.PEM)

    def key_pem(self) -> bytes:
        return self.key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )


def renewed(authorities: Sequence[KeyPair], now: datetime) -> list[KeyPair]:
    """The authorities to trust now, oldest first: none that has expired, and a successor when one is due."""
    valid = [each for each in authorities if each.certificate.not_valid_after_utc > now]
    if not valid or valid[-1].certificate.not_valid_after_utc - now < RENEW_BEFORE:
        valid.append(_new_authority(now))
    return valid


def signer(authorities: Sequence[KeyPair], now: datetime) -> KeyPair:
    """The newest authority that proxies have had time to learn, or else the oldest."""
    known = [each for each in authorities if now - each.certificate.not_valid_before_utc >= SIGNING_DELAY]
    return known[-1] if known else authorities[0]


def server_key_pair(authority: KeyPair, host: str = SERVER_NAME) -> KeyPair:
    key = ec.generate_private_key(ec.SECP256R1())
    issuer = authority.certificate
    certificate = (
        _builder(_name(SERVER_NAME), key, issuer.not_valid_before_utc, issuer.not_valid_after_utc)
        .issuer_name(issuer.subject)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(authority.key, hashes.SHA256())
    )
    return KeyPair(certificate, key)


def trust_bundle(authorities: Sequence[KeyPair]) -> str:
    return b"".join(each.certificate_pem() for each in authorities).decode()


def dump(authorities: Sequence[KeyPair]) -> bytes:
    return b"".join(each.certificate_pem() + each.key_pem() for each in authorities)


def load(pem: bytes) -> list[KeyPair]:
    """Read what `dump` wrote, leaving out whatever is damaged."""
    authorities = []
    for block in _CERTIFICATE_AND_KEY.findall(pem):
        try:
            certificate = x509.load_pem_x509_certificate(block)
            key = serialization.load_pem_private_key(block, password=None)
        except (ValueError, UnsupportedAlgorithm):
            continue
        if isinstance(key, ec.EllipticCurvePrivateKey) and key.public_key() == certificate.public_key():
            authorities.append(KeyPair(certificate, key))
    return authorities


def _new_authority(now: datetime) -> KeyPair:
    key = ec.generate_private_key(ec.SECP256R1())
    # Verifiers look an issuer up by name, so two authorities in one bundle must not share it.
    name = _name(f"isoline xDS authority {now:%Y-%m-%d %H:%M:%S}")
    certificate = (
        _builder(name, key, now - _CLOCK_SKEW, now + LIFETIME)
        .issuer_name(name)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .sign(key, hashes.SHA256())
    )
    return KeyPair(certificate, key)


def _builder(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, start: datetime, end: datetime
) -> x509.CertificateBuilder:
    return x509.CertificateBuilder(
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=start,
        not_valid_after=end,
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
