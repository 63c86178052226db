"""Certificates and revocation lists, read as strictly as Envoy's TLS library reads them, and no more.

`cryptography.x509` refuses some that work everywhere, and cannot read one extension without all the others.
Whatever is malformed raises ValueError.
"""

import functools
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, NamedTuple

from cryptography.hazmat import asn1
from cryptography.x509.oid import ExtensionOID, NameOID, ObjectIdentifier

from isoline.model.certificates import pem

_TRUSTED_CERTIFICATE = "TRUSTED CERTIFICATE"
"""OpenSSL's form, in which a certificate is followed by what it is trusted for."""
CERTIFICATE_LABELS = "CERTIFICATE", "X509 CERTIFICATE", _TRUSTED_CERTIFICATE
_REVOCATIONS_LABEL = "X509 CRL"

DIGITAL_SIGNATURE, KEY_CERT_SIGN = 0, 5
"""Bits of keyUsage."""
DNS_NAME, URI, IP_ADDRESS = b"\x82", b"\x86", b"\x87"
"""Tags of alternative names."""
OBJECT_IDENTIFIER = b"\x06"

_BOOLEAN, _SEQUENCE, _SET = b"\x01", b"\x30", b"\x31"
_ENCODINGS = {b"\x0c": "utf-8", b"\x1e": "utf-16-be", b"\x1c": "utf-32-be"} | dict.fromkeys(
    (b"\x12", b"\x13", b"\x14", b"\x16"), "latin-1"
)
_OTHER_VALUES = {b"\x03", b"\x04", b"\x15", b"\x19", b"\x1a", b"\x1b", _SEQUENCE}
_OTHER_NAME, _MAILBOX, _X400, _DIRECTORY, _EDI_PARTY, _REGISTERED = (
    bytes([n]) for n in b"\xa0\x81\xa3\xa4\xa5\x88"
)

Name = tuple[tuple[ObjectIdentifier, str], ...]
"""In lower case and with single spaces, as names are compared."""
_Time = asn1.UTCTime | asn1.GeneralizedTime


@asn1.sequence
class _Signed:
    content: asn1.TLV
    algorithm: list[asn1.TLV]
    signature: asn1.BitString


@asn1.sequence
class _Attribute:
    kind: ObjectIdentifier
    value: asn1.TLV


@asn1.sequence
class _Validity:
    start: _Time
    end: _Time


@asn1.sequence
class _PublicKey:
    algorithm: list[asn1.TLV]
    key: asn1.BitString


@asn1.sequence
class _Certificate:
    version: Annotated[int | None, asn1.Explicit(0)]
    serial_number: int
    algorithm: list[asn1.TLV]
    issuer: list[asn1.TLV]
    validity: _Validity
    subject: list[asn1.TLV]
    public_key: _PublicKey
    issuer_id: Annotated[asn1.BitString | None, asn1.Implicit(1)]
    subject_id: Annotated[asn1.BitString | None, asn1.Implicit(2)]
    extensions: Annotated[list[list[asn1.TLV]] | None, asn1.Explicit(3)]


@asn1.sequence
class _Revoked:
    serial_number: int
    date: _Time
    extensions: list[list[asn1.TLV]] | None


@asn1.sequence
class _RevocationList:
    version: int | None
    algorithm: list[asn1.TLV]
    issuer: list[asn1.TLV]
    this_update: _Time
    next_update: asn1.UTCTime | asn1.GeneralizedTime | None
    revoked: list[_Revoked] | None
    extensions: Annotated[list[list[asn1.TLV]] | None, asn1.Explicit(0)]


@asn1.sequence
class _Trust:
    trusted: list[ObjectIdentifier] | None
    rejected: Annotated[list[ObjectIdentifier] | None, asn1.Implicit(0)]
    alias: str | None
    key_id: bytes | None


@asn1.sequence
class _AuthorityKey:
    key_id: Annotated[bytes | None, asn1.Implicit(0)]
    issuer: Annotated[list[asn1.TLV] | None, asn1.Implicit(1)]
    serial_number: Annotated[int | None, asn1.Implicit(2)]


@asn1.sequence
class _Scope:
    place: Annotated[list[asn1.TLV] | None, asn1.Implicit(0)]
    only_users: Annotated[bool | None, asn1.Implicit(1)]
    only_authorities: Annotated[bool | None, asn1.Implicit(2)]
    only_reasons: Annotated[asn1.BitString | None, asn1.Implicit(3)]
    indirect: Annotated[bool | None, asn1.Implicit(4)]
    only_attributes: Annotated[bool | None, asn1.Implicit(5)]


@asn1.sequence
class _OtherName:
    kind: ObjectIdentifier
    value: Annotated[asn1.TLV, asn1.Explicit(0)]


class Extension(NamedTuple):
    kind: ObjectIdentifier
    critical: bool
    value: bytes


class Algorithm(NamedTuple):
    oid: ObjectIdentifier
    parameters: bytes


class Certificate:
    def __init__(self, der: bytes) -> None:
        signed = asn1.decode_der(_Signed, der)
        content = signed.content.parse(_Certificate)
        version = content.version or 0
        has_ids = content.issuer_id is not None or content.subject_id is not None
        if not (2 if content.extensions is not None else int(has_ids)) <= version <= 2:
            raise ValueError("its version does not fit")
        _algorithm(content.algorithm)
        self.der, self.signature_algorithm = der, _algorithm(signed.algorithm).oid
        self.issuer, self.subject = _name(content.issuer), _name(content.subject)
        self.subject_size = sum(len(asn1.encode_der(each)) for each in content.subject)
        self.not_before = content.validity.start.as_datetime()
        self.not_after = content.validity.end.as_datetime()
        self.public_key = asn1.encode_der(content.public_key)
        self.key_bytes = content.public_key.key.as_bytes()
        self.key_algorithm = _algorithm(content.public_key.algorithm)
        self.extensions = [*map(_extension, content.extensions or ())]

    @property
    def text(self) -> bytes:
        return pem.Block("CERTIFICATE", self.der).text

    @property
    def common_name(self) -> str | None:
        return next((text for kind, text in self.subject if kind == NameOID.COMMON_NAME), None)

    @property
    def is_authority(self) -> bool:
        constraints = self.extension(ExtensionOID.BASIC_CONSTRAINTS)
        first = asn1.decode_der(list[asn1.TLV], constraints)[:1] if constraints else []
        return any(each.tag_bytes == _BOOLEAN and any(each.data) for each in first)

    def is_current(self, now: datetime) -> bool:
        return self.not_before <= now <= self.not_after

    def extension(self, kind: ObjectIdentifier) -> bytes | None:
        return next((each.value for each in self.extensions if each.kind == kind), None)

    def allows(self, bit: int) -> bool:
        usage = self.extension(ExtensionOID.KEY_USAGE)
        if usage is None:
            return True
        return any(byte & 0x80 >> bit for byte in asn1.decode_der(asn1.BitString, usage).as_bytes()[:1])

    def alternative_names(self, *tags: bytes) -> list[bytes]:
        """Envoy reads a subjectAltName that is malformed, or is there twice, as none."""
        try:
            (only,) = (each for each in self.extensions if each.kind == ExtensionOID.SUBJECT_ALTERNATIVE_NAME)
            names = asn1.decode_der(list[asn1.TLV], only.value)
            check_general_names(names)
        except ValueError:
            return []
        return [bytes(each.data) for each in names if each.tag_bytes in tags]


class RevocationList:
    def __init__(self, der: bytes) -> None:
        signed = asn1.decode_der(_Signed, der)
        content = signed.content.parse(_RevocationList)
        extensions = [content.extensions, *(each.extensions for each in content.revoked or ())]
        if [] in extensions or content.version not in ((1,) if any(extensions) else (None, 1)):
            raise ValueError("its version does not fit its extensions")
        _algorithm(content.algorithm)
        _algorithm(signed.algorithm)
        self.omits_authorities = False
        for each in map(_extension, content.extensions or ()):
            if each.kind == ExtensionOID.AUTHORITY_KEY_IDENTIFIER:
                check_general_names(asn1.decode_der(_AuthorityKey, each.value).issuer or ())
            elif each.kind == ExtensionOID.ISSUING_DISTRIBUTION_POINT:
                scope = asn1.decode_der(_Scope, each.value)
                self.omits_authorities = bool(scope.only_users)
                for place in scope.place or ():
                    _check_place(place)
        self.der, self.issuer = der, _name(content.issuer)
        self.this_update = content.this_update.as_datetime()
        self.next_update = content.next_update.as_datetime() if content.next_update else None
        self.critical = {
            each.kind for part in extensions for each in map(_extension, part or ()) if each.critical
        }

    @property
    def text(self) -> bytes:
        return pem.Block(_REVOCATIONS_LABEL, self.der).text


@functools.lru_cache(maxsize=8)  # A chain's leaf is read again for each check, and chains share issuers.
def certificate(block: pem.Block) -> Certificate:
    if block.label != _TRUSTED_CERTIFICATE:
        return Certificate(block.der)
    first, *trust = _elements(block.der)
    for each in trust:
        each.parse(_Trust)
    return Certificate(asn1.encode_der(first))


def certificates(text: bytes) -> list[Certificate]:
    return [certificate(each) for each in pem.blocks(text, *CERTIFICATE_LABELS)]


@functools.lru_cache(maxsize=1)  # Several checks of one certificate come in a row.
def leaf(chain: bytes) -> Certificate:
    return certificate(pem.blocks(chain, *CERTIFICATE_LABELS)[0])


def revocation_lists(text: bytes) -> list[RevocationList]:
    return [RevocationList(each.der) for each in pem.blocks(text, _REVOCATIONS_LABEL)]


def _retagged(tag: bytes, content: bytes) -> bytes:
    return tag + asn1.encode_der(content)[1:]


def _elements(content: bytes) -> list[asn1.TLV]:
    """Splits concatenated DER values."""
    return asn1.decode_der(list[asn1.TLV], _retagged(_SEQUENCE, content))


def _extension(parts: list[asn1.TLV]) -> Extension:
    """Some authorities spell FALSE out, or write TRUE as 1, both of which DER forbids."""
    kind, *flags, value = parts
    if [(each.tag_bytes, len(each.data)) for each in flags] not in ([], [(_BOOLEAN, 1)]):
        raise ValueError("an extension is malformed")
    return Extension(kind.parse(ObjectIdentifier), any(any(each.data) for each in flags), value.parse(bytes))


def check_general_names(names: Iterable[asn1.TLV]) -> None:
    for name in names:
        tag, content = name.tag_bytes, bytes(name.data)
        if tag == _DIRECTORY:
            _name(asn1.decode_der(list[asn1.TLV], content))
        elif tag == _OTHER_NAME:
            asn1.decode_der(_OtherName, _retagged(_SEQUENCE, content))
        elif tag == _REGISTERED:
            asn1.decode_der(ObjectIdentifier, _retagged(OBJECT_IDENTIFIER, content))
        elif tag == _EDI_PARTY:
            if [each.tag_bytes for each in _elements(content)] not in ([b"\xa1"], [b"\xa0", b"\xa1"]):
                raise ValueError("an EDI party is malformed")
        elif tag not in (DNS_NAME, URI, IP_ADDRESS, _MAILBOX, _X400):
            raise ValueError("a name is of no known kind")


def _check_place(place: asn1.TLV) -> None:
    """Where a revocation list is published: full names, or a part of its issuer's."""
    if place.tag_bytes == b"\xa0":
        check_general_names(_elements(bytes(place.data)))
    elif place.tag_bytes != b"\xa1":
        raise ValueError("a distribution point is malformed")


def _algorithm(identifier: list[asn1.TLV]) -> Algorithm:
    oid, *parameters = identifier
    if len(parameters) > 1:
        raise ValueError("an algorithm has too many parameters")
    return Algorithm(oid.parse(ObjectIdentifier), b"".join(map(asn1.encode_der, parameters)))


def _name(parts: Iterable[asn1.TLV]) -> Name:
    name = []
    for part in parts:
        if part.tag_bytes != _SET or not part.data:
            raise ValueError("a name is malformed")
        for attribute in (each.parse(_Attribute) for each in _elements(bytes(part.data))):
            value, encoding = bytes(attribute.value.data), _ENCODINGS.get(attribute.value.tag_bytes)
            if not encoding and attribute.value.tag_bytes not in _OTHER_VALUES:
                raise ValueError("a name is malformed")
            text = value.decode(encoding) if encoding else value.hex()
            name.append((attribute.kind, " ".join(text.lower().split()) or text))
    return tuple(name)
