"""Certificates and revocation lists of every shape, written in DER since no library would issue them."""

import base64
import datetime
import functools
import itertools
import textwrap

from cryptography.hazmat import asn1
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519, padding, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from cryptography.x509 import ObjectIdentifier

from tests.support.pki import Certificate

NOW = datetime.datetime.now(datetime.UTC)
NULL, TRUE, FALSE = b"\x05\x00", b"\x01\x01\xff", b"\x01\x01\x00"
SERVER_AUTH, CLIENT_AUTH = "1.3.6.1.5.5.7.3.1", "1.3.6.1.5.5.7.3.2"
_serial_numbers = itertools.count(1000)


def der(tag, *parts):
    return bytes([tag]) + asn1.encode_der(b"".join(parts))[1:]


def seq(*parts):
    return der(0x30, *parts)


def oid(dotted):
    return asn1.encode_der(ObjectIdentifier(dotted))


def number(value):
    return asn1.encode_der(value)


def bits(content):
    return der(0x03, b"\0", content)


def day(offset):
    moment = NOW + datetime.timedelta(days=offset)
    if moment.year < 2050:
        return der(0x17, f"{moment:%y%m%d%H%M%SZ}".encode())
    return der(0x18, f"{moment:%Y%m%d%H%M%SZ}".encode())


def attribute(text, kind="2.5.4.3", tag=0x0C):
    return seq(oid(kind), der(tag, text if isinstance(text, bytes) else text.encode()))


def name(*arguments, **options):
    return seq(der(0x31, attribute(*arguments, **options)))


def extension(kind, value, critical=b""):
    return seq(oid(kind), critical, der(0x04, value))


def alternative_names(*names):
    """Text is a DNS name."""
    return extension("2.5.29.17", seq(*(der(0x82, n.encode()) if isinstance(n, str) else n for n in names)))


def key_usage(byte):
    unused = (byte & -byte).bit_length() - 1
    return extension("2.5.29.15", der(0x03, bytes([unused, byte])), TRUE)


def purposes(*oids):
    return extension("2.5.29.37", seq(*map(oid, oids)))


AUTHORITY = extension("2.5.29.19", seq(TRUE), TRUE)


def pem(label, content, width=64):
    lines = textwrap.wrap(base64.b64encode(content).decode(), width)
    return "\n".join((f"-----BEGIN {label}-----", *lines, f"-----END {label}-----\n"))


def ec_key(curve=ec.SECP256R1):
    return ec.generate_private_key(curve())


@functools.cache
def rsa_key(size):
    return rsa.generate_private_key(65537, size)


@functools.cache
def rsa_key_of(p, q, e=65537):
    """Known primes make a large key at once."""
    d = pow(e, -1, (p - 1) * (q - 1))
    numbers = rsa.RSAPrivateNumbers(
        p, q, d, d % (p - 1), d % (q - 1), pow(q, -1, p), rsa.RSAPublicNumbers(e, p * q)
    )
    return numbers.private_key(unsafe_skip_rsa_key_validation=True)


def public(key):
    return key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)


def private(key, form=PrivateFormat.PKCS8):
    return key.private_bytes(Encoding.PEM, form, NoEncryption()).decode()


def signed(key, content, digest=hashes.SHA256, parameters=b""):
    """`content` maps the signature's algorithm to what is signed."""
    if isinstance(key, ed25519.Ed25519PrivateKey | ed448.Ed448PrivateKey):
        kind, how = "1.3.101.112" if isinstance(key, ed25519.Ed25519PrivateKey) else "1.3.101.113", ()
    elif isinstance(key, rsa.RSAPrivateKey):
        kind, how, parameters = "1.2.840.113549.1.1.11", (padding.PKCS1v15(), digest()), NULL
    else:
        kind, how = "1.2.840.10045.4." + ("1" if digest is hashes.SHA1 else "3.2"), (ec.ECDSA(digest()),)
    algorithm = seq(oid(kind), parameters)
    return seq(content(algorithm), algorithm, bits(key.sign(content(algorithm), *how)))


class Odd:
    """A certificate with any fields. Without an issuer it signs itself."""

    def __init__(self, subject, *extensions, issuer=None, key=None, days=(-1, 90), signing=None, **raw):
        self.subject, self.key = name(subject) if isinstance(subject, str) else subject, key or ec_key()
        self.serial_number = raw.get("serial_number") or number(next(_serial_numbers))
        signer = issuer or self

        def content(algorithm):
            return seq(
                raw.get("version", der(0xA0, number(2))),
                self.serial_number,
                algorithm,
                signer.subject,
                raw.get("validity") or seq(*map(day, days)),
                self.subject,
                raw.get("public_key") or public(self.key),
                raw.get("ids", b""),
                der(0xA3, seq(*extensions)) if extensions else b"",
            )

        self.der = signed(signer.key, content, **signing or {})
        self.pem, self.key_pem = pem("CERTIFICATE", self.der), private(self.key)

    load_into = Certificate.load_into

    def revocations(self, *revoked, extensions=(), entry=b"", days=(-1, 30), version=b"\x02\x01\x01"):
        entries = [seq(each.serial_number, day(-1), entry and seq(entry)) for each in revoked]

        def content(algorithm):
            return seq(
                version,
                algorithm,
                self.subject,
                *map(day, days),
                seq(*entries) if entries else b"",
                der(0xA0, seq(*extensions)) if extensions else b"",
            )

        return signed(self.key, content)
