"""The hashes that htpasswd writes."""

import base64
import hashlib
import hmac

import bcrypt

_APR1 = b"$apr1$"
_BCRYPT_BYTES = 72
"""bcrypt reads no more of a password."""
_DIGITS = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
_APR1_BYTE_ORDER = (12, 6, 0, 13, 7, 1, 14, 8, 2, 15, 9, 3, 5, 10, 4, 11)


def is_password(password: bytes, hashed: bytes) -> bool:
    if hashed.startswith(b"{SHA}"):
        return hmac.compare_digest(hashed[5:], base64.b64encode(hashlib.sha1(password).digest()))
    if hashed.startswith(_APR1):
        _, _, salt, expected = hashed.split(b"$")
        return hmac.compare_digest(expected, _apr1(password, salt))
    try:
        return bcrypt.checkpw(password[:_BCRYPT_BYTES], hashed)
    except ValueError:  # A salt that no htpasswd writes.
        return False


def _apr1(password: bytes, salt: bytes) -> bytes:
    """The MD5 scheme of crypt(3), under Apache's name."""
    length = len(password)
    filler = (_md5(password, salt, password) * (length // 16 + 1))[:length]
    by_bit = (b"\0" if length >> bit & 1 else password[:1] for bit in range(length.bit_length()))
    digest = _md5(password, _APR1, salt, filler, *by_bit)
    for turn in range(1000):
        first, last = (password, digest) if turn % 2 else (digest, password)
        digest = _md5(first, salt if turn % 3 else b"", password if turn % 7 else b"", last)
    number = int.from_bytes(bytes(digest[each] for each in _APR1_BYTE_ORDER), "little")
    return bytes(_DIGITS[number >> shift & 63] for shift in range(0, 128, 6))


def _md5(*parts: bytes) -> bytes:
    return hashlib.md5(b"".join(parts)).digest()
