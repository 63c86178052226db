"""Key pairs as people bring them: each has one kind of key, name, extension, field, chain and PEM layout."""

import base64
import random
from typing import NamedTuple

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from tests.support.odd_certificates import (
    AUTHORITY,
    CLIENT_AUTH,
    FALSE,
    NULL,
    SERVER_AUTH,
    TRUE,
    Odd,
    alternative_names,
    attribute,
    bits,
    day,
    der,
    ec_key,
    extension,
    key_usage,
    name,
    number,
    oid,
    pem,
    private,
    public,
    purposes,
    rsa_key,
    rsa_key_of,
    seq,
)

ROOT = Odd("root", AUTHORITY, days=(-900, 900))
UPPER = Odd("upper", AUTHORITY, issuer=ROOT)
LOWER = Odd("lower", AUTHORITY, issuer=UPPER)
ANY_HOST = "*.example.com"
_EC, _P256, _RSA, _PSS = (
    "1.2.840.10045.2.1",
    "1.2.840.10045.3.1.7",
    "1.2.840.113549.1.1.1",
    "1.2.840.113549.1.1.10",
)


class Pair(NamedTuple):
    kind: str
    chain: str
    key: str


def _point(key, form=PublicFormat.UncompressedPoint):
    return key.public_key().public_bytes(Encoding.X962, form)


def _spelt_out_p256():
    p, order = 2**256 - 2**224 + 2**192 + 2**96 - 1, ec.SECP256R1.group_order
    base = ec.derive_private_key(1, ec.SECP256R1())
    x, y = (at := base.public_key().public_numbers()).x, at.y
    curve = seq(*(der(0x04, each.to_bytes(32)) for each in (p - 3, (y * y - x**3 + 3 * x) % p)))
    field = seq(oid("1.2.840.10045.1.1"), number(p))
    return seq(number(1), field, curve, der(0x04, _point(base)), number(order), number(1))


def _ec_public(parameters, form=PublicFormat.UncompressedPoint):
    key = ec_key()
    return {"key": key, "public_key": seq(seq(oid(_EC), parameters), bits(_point(key, form)))}


def _ec_private(parameters):
    key = ec_key()
    secret = der(0x04, key.private_numbers().private_value.to_bytes(32))
    return {"key": key, "key_pem": pem("EC PRIVATE KEY", seq(number(1), secret, der(0xA0, parameters)))}


def _rsa_public(*algorithm):
    key = rsa_key(2048)
    numbers = key.public_key().public_bytes(Encoding.DER, PublicFormat.PKCS1)
    return {"key": key, "public_key": seq(seq(*algorithm), bits(numbers))}


def _damaged_rsa():
    key = rsa_key(2048)
    content = bytearray(key.private_bytes(Encoding.DER, PrivateFormat.TraditionalOpenSSL, NoEncryption()))
    content[-200] ^= 1
    return {"key": key, "key_pem": pem("RSA PRIVATE KEY", bytes(content))}


def _written(key, form, encryption):
    return {"key": key, "key_pem": key.private_bytes(Encoding.PEM, form, encryption).decode()}


def _mersenne(p, q, e=65537):
    return {"key": rsa_key_of(2**p - 1, 2**q - 1, e)}


def _exponent(e):
    numbers = rsa_key(2048).private_numbers()
    return {"key": rsa_key_of(numbers.p, numbers.q, e)}


_OLD_FORM, _LOCK = PrivateFormat.TraditionalOpenSSL, BestAvailableEncryption(b"x")
KEYS = {
    "P-256": lambda: {"key": ec_key()},
    "P-224": lambda: {"key": ec_key(ec.SECP224R1)},
    "P-384": lambda: {"key": ec_key(ec.SECP384R1)},
    "P-521": lambda: {"key": ec_key(ec.SECP521R1)},
    "secp256k1": lambda: {"key": ec_key(ec.SECP256K1)},
    "brainpool": lambda: {"key": ec_key(ec.BrainpoolP256R1)},
    "curve spelt out in the certificate": lambda: _ec_public(_spelt_out_p256()),
    "curve spelt out in the key": lambda: _ec_private(_spelt_out_p256()),
    "key without its public half": lambda: _ec_private(oid(_P256)),
    "compressed point": lambda: _ec_public(oid(_P256), PublicFormat.CompressedPoint),
    "SEC 1": lambda: _written(ec_key(), _OLD_FORM, NoEncryption()),
    "Ed25519": lambda: {"key": ed25519.Ed25519PrivateKey.generate()},
    "Ed448": lambda: {"key": ed448.Ed448PrivateKey.generate()},
    "RSA-1024": lambda: {"key": rsa_key(1024)},
    "RSA-2047": lambda: {"key": rsa_key(2047)},
    "RSA-2048": lambda: {"key": rsa_key(2048)},
    "RSA-4484": lambda: _mersenne(2203, 2281),
    "RSA-8676": lambda: _mersenne(4253, 4423),
    "RSA-19630": lambda: _mersenne(9689, 9941),
    "RSA with a 33-bit exponent": lambda: _exponent(2**32 + 15),
    "RSA with a 61-bit exponent": lambda: _exponent(2**61 - 1),
    "RSA-PSS": lambda: _rsa_public(oid(_PSS)),
    "RSA without its NULL": lambda: _rsa_public(oid(_RSA)),
    "PKCS 1": lambda: _written(rsa_key(2048), _OLD_FORM, NoEncryption()),
    "damaged RSA": _damaged_rsa,
    "encrypted": lambda: _written(ec_key(), PrivateFormat.PKCS8, _LOCK),
    "encrypted the old way": lambda: _written(ec_key(), _OLD_FORM, _LOCK),
    "OpenSSH": lambda: _written(ec_key(), PrivateFormat.OpenSSH, NoEncryption()),
    "another's key": lambda: {"key": ec_key(), "public_key": public(ec_key())},
}

_HOSTS, _NO_CN = alternative_names(ANY_HOST), name("Shop", "2.5.4.10")
NAMES = {
    "CN and SAN": ("shop", _HOSTS),
    "CN alone": ("shop",),
    "SAN alone": (_NO_CN, _HOSTS),
    "empty subject": (seq(), _HOSTS),
    "no name": (_NO_CN,),
    "empty CN": ("", _HOSTS),
    "blank CN": (" ", _HOSTS),
    "long CN": ("x" * 200, _HOSTS),
    "star in a PrintableString": (name("*.a_b", tag=0x13), _HOSTS),
    "Latin-1": (name(b"m\xfcller", tag=0x14), _HOSTS),
    "BMPString": (name("shop".encode("utf-16-be"), tag=0x1E), _HOSTS),
    "bad UTF-8": (name(b"m\xfcller"), _HOSTS),
    "long country": (name("Norway", "2.5.4.6", 0x13), _HOSTS),
    "unsorted attributes": (seq(der(0x31, attribute("zzz"), attribute("a", "2.5.4.10"))), _HOSTS),
    "address alone": (_NO_CN, alternative_names(der(0x87, bytes([192, 0, 2, 1])))),
    "URI alone": (_NO_CN, alternative_names(der(0x86, b"spiffe://shop/app"))),
    "mailbox alone": (_NO_CN, alternative_names(der(0x81, b"a@example.com"))),
    "empty SAN": (_NO_CN, alternative_names()),
    "CN and empty SAN": ("shop", alternative_names()),
    "CN and malformed SAN": ("shop", extension("2.5.29.17", b"DNS:shop")),
    "malformed name in a SAN": (_NO_CN, alternative_names(der(0xA4, NULL), ANY_HOST)),
    "SAN twice": (_NO_CN, _HOSTS, _HOSTS),
    "CN and SAN twice": ("shop", _HOSTS, _HOSTS),
    "upper case": ("shop", alternative_names(ANY_HOST.upper())),
    "UTF-8 in a SAN": ("shop", alternative_names("müller.test", ANY_HOST)),
    "empty DNS name": ("shop", alternative_names("", ANY_HOST)),
    "odd address": ("shop", alternative_names(der(0x87, b"12345"), ANY_HOST)),
    "EDI party": ("shop", alternative_names(der(0xA5, der(0xA1, der(0x0C, b"x"))), ANY_HOST)),
    "other name": ("shop", alternative_names(der(0xA0, oid("1.2.3"), der(0xA0, der(0x0C, b"x"))), ANY_HOST)),
    "many names": ("shop", alternative_names(*(f"n{n}.test" for n in range(500)), ANY_HOST)),
}

_FEATURES = "1.3.6.1.5.5.7.1.24"
EXTENSIONS = {
    "none": (),
    "signs": (key_usage(0xA0),),
    "only enciphers": (key_usage(0x20),),
    "only signs certificates": (key_usage(0x04), AUTHORITY),
    "malformed keyUsage": (extension("2.5.29.15", NULL),),
    "for both ends": (purposes(SERVER_AUTH, CLIENT_AUTH),),
    "for servers": (purposes(SERVER_AUTH),),
    "for clients": (purposes(CLIENT_AUTH),),
    "malformed purposes": (extension("2.5.29.37", NULL),),
    "malformed basicConstraints": (extension("2.5.29.19", NULL),),
    "CA:FALSE spelt out": (extension("2.5.29.19", seq(FALSE)),),
    "empty issuerAltName": (extension("2.5.29.18", seq()),),
    "malformed policies": (extension("2.5.29.32", b"x"),),
    "empty authorityInfoAccess": (extension("1.3.6.1.5.5.7.1.1", seq()),),
    "unknown": (extension("1.2.3.4", b"x"),),
    "unknown twice": (extension("1.2.3.4", b"x"),) * 2,
    "unknown and critical": (extension("1.2.3.4", b"x", TRUE),),
    "not critical, spelt out": (extension("1.2.3.4", b"x", FALSE),),
    "critical, spelt as 1": (extension("2.5.29.19", seq(), der(0x01, b"\1")),),
    "must staple": (extension(_FEATURES, seq(number(5))),),
    "another TLS feature": (extension(_FEATURES, seq(number(17))),),
}

FIELDS = {
    "usual": {},
    "serial 0": {"serial_number": number(0)},
    "negative serial": {"serial_number": number(-5)},
    "long serial": {"serial_number": number(2**300)},
    "padded serial": {"serial_number": der(0x02, b"\0\1")},
    "version 1": {"version": b""},
    "version 4": {"version": der(0xA0, number(3))},
    "unique ids": {"ids": der(0x81, b"\0a") + der(0x82, b"\0b")},
    "expired": {"days": (-9, -1)},
    "not yet valid": {"days": (2, 90)},
    "never expires": {"validity": seq(day(-1), der(0x18, b"99991231235959Z"))},
    "time without seconds": {"validity": seq(der(0x17, b"2001010000Z"), day(90))},
    "SHA-1": {"signing": {"digest": hashes.SHA1}},
    "NULL after ECDSA": {"signing": {"parameters": NULL}},
}

_EXPIRED = Odd("upper", AUTHORITY, issuer=ROOT, key=UPPER.key, days=(-9, -1))
_NO_AUTHORITY = Odd("upper", extension("2.5.29.19", seq()), issuer=ROOT, key=UPPER.key)
_STRANGE = Odd("strange", AUTHORITY, public_key=seq(seq(oid("1.2.3")), bits(b"x")), serial_number=number(-1))
CHAINS = {
    "leaf alone": (ROOT, "", ""),
    "with its root": (ROOT, "", ROOT.pem),
    "in order": (LOWER, "", LOWER.pem + UPPER.pem),
    "out of order": (LOWER, "", ROOT.pem + UPPER.pem + LOWER.pem),
    "repeated": (UPPER, "", UPPER.pem * 2),
    "leaf last": (UPPER, UPPER.pem, ""),
    "wrong intermediate": (LOWER, "", UPPER.pem),
    "expired intermediate": (UPPER, "", _EXPIRED.pem),
    "expired before its renewal": (UPPER, "", _EXPIRED.pem + UPPER.pem),
    "intermediate that is no authority": (UPPER, "", _NO_AUTHORITY.pem),
    "unknown key in a spare": (UPPER, "", UPPER.pem + _STRANGE.pem),
    "damaged intermediate": (UPPER, "", pem("CERTIFICATE", UPPER.der[:-9])),
    "cut intermediate": (UPPER, "", UPPER.pem[:200]),
}


def _both(change):
    return lambda chain, key: (change(chain), change(key))


def _refolded(text, width):
    lines = text.splitlines(keepends=True)
    fold = lambda line: "\n".join(line[at : at + width] for at in range(0, len(line) - 1, width))  # noqa: E731
    return "".join(line if line.startswith("-") else fold(line).rstrip() + "\n" for line in lines)


def _first_labelled(label):
    return lambda chain, key: (chain.replace(" CERTIFICATE-", f" {label}-", 2), key)


LAYOUTS = {
    "plain": _both(str),
    "CRLF": _both(lambda text: text.replace("\n", "\r\n")),
    "byte order mark": _both(lambda text: "\ufeff" + text),
    "no last newline": _both(str.rstrip),
    "joined without newlines": _both(lambda text: text.replace("-\n-", "--")),
    "one line": _both(lambda text: text.replace("\n", " ")),
    "escaped newlines": _both(lambda text: text.replace("\n", "\\n")),
    "indented": _both(lambda text: text.replace("\n", "\n  ")),
    "trailing spaces": _both(lambda text: text.replace("\n", " \n")),
    "blank lines": _both(lambda text: text.replace("\n", "\n\n")),
    "short lines": _both(lambda text: _refolded(text, 16)),
    "bag attributes": _both(lambda text: text.replace("-----BEGIN", "Bag Attributes\n  name: é\n-----BEGIN")),
    "commented out": lambda chain, key: ("".join(f"# {n}\n" for n in ROOT.pem.splitlines()) + chain, key),
    "key and chain in both": lambda chain, key: (key + chain, chain + key),
    "parameters first": lambda chain, key: (chain, pem("EC PARAMETERS", oid(_P256)) + key),
    "DH parameters last": lambda chain, key: (chain + pem("DH PARAMETERS", seq(number(23), number(2))), key),
    "second key": lambda chain, key: (chain, key + private(ec_key())),
    "old label": _first_labelled("X509 CERTIFICATE"),
    "trusted label": _first_labelled("TRUSTED CERTIFICATE"),
    "request label": _first_labelled("CERTIFICATE REQUEST"),
    "encoded twice": _both(lambda text: base64.b64encode(text.encode()).decode()),
    "swapped": lambda chain, key: (key, chain),
}

_TRAITS = KEYS, NAMES, EXTENSIONS, FIELDS, CHAINS, LAYOUTS
_USUAL = [next(iter(each)) for each in _TRAITS]


def _pair(kinds):
    make_key, names, extensions, fields, chain, layout = (
        each[kind] for each, kind in zip(_TRAITS, kinds, strict=True)
    )
    (issuer, before, after), key = chain, make_key()
    key_pem = key.pop("key_pem", None)
    leaf = Odd(*names, *extensions, issuer=issuer, **key, **fields)
    unusual = ", ".join(kind for kind in kinds if kind not in _USUAL)
    return Pair(unusual or "usual", *layout(before + leaf.pem + after, key_pem or leaf.key_pem))


def key_pairs(seed, mixtures):
    """Each kind by itself, each extension with RSA as well, and some mixtures."""
    choices = {(*_USUAL[:at], kind, *_USUAL[at + 1 :]) for at, each in enumerate(_TRAITS) for kind in each}
    choices |= {("RSA-2048", _USUAL[1], kind, *_USUAL[3:]) for kind in EXTENSIONS}
    choices.add((_USUAL[0], "CN alone", "none", "version 1", *_USUAL[4:]))
    chance = random.Random(seed)
    for _ in range(mixtures):
        choices.add(
            tuple(chance.choice([*each] if chance.random() < 0.4 else [*each][:1]) for each in _TRAITS)
        )
    return [_pair(each) for each in sorted(choices)]
