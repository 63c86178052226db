"""Throwaway certificates, for where a key pair is needed and nobody has to trust it."""

import functools
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from isoline.model.gateways import KeyPair


@functools.cache
def own_key_pair() -> KeyPair:
    """One for each process, since a key that every replica could compute would be no secret."""
    return self_signed(
        "isoline default certificate", datetime(2020, 1, 1, tzinfo=UTC), datetime(2099, 1, 1, tzinfo=UTC)
    )


def self_signed(common_name: str, start: datetime, end: datetime, *hostnames: str) -> KeyPair:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name[:64])])
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), start, end)
    if names := [x509.DNSName(each) for each in hostnames if each]:
        builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
    key_pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return KeyPair(builder.sign(key, SHA256()).public_bytes(Encoding.PEM), key_pem, end.timestamp())
