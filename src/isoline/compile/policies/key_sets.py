"""JSON Web Key Sets, cut down to the keys that Envoy is sure to accept."""

import base64
import json
from collections.abc import Iterable, Mapping
from typing import Any

from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

_CURVES = {
    "P-256": (ec.SECP256R1, "ES256"),
    "P-384": (ec.SECP384R1, "ES384"),
    "P-521": (ec.SECP521R1, "ES512"),
}
_PUBLIC_MEMBERS = {"RSA": ("n", "e"), "EC": ("crv", "x", "y"), "OKP": ("crv", "x"), "oct": ("k",)}
_HASH_SIZES = (256, 384, 512)


def usable_keys(keys: Iterable[object]) -> bytes | None:
    """A key set with no private members, or None if no key can verify a signature."""
    usable = [public for key in keys if isinstance(key, dict) and (public := _public(key))]
    return json.dumps({"keys": usable}, sort_keys=True).encode() if usable else None


def _public(key: Mapping[str, Any]) -> dict[str, str] | None:
    try:
        kept = {name: key[name].rstrip("=") for name in ("kty", *_PUBLIC_MEMBERS[key["kty"]])}
        kept |= {name: key[name] for name in ("kid", "alg") if key.get(name)}
        if not all(isinstance(value, str) and value.isascii() for value in kept.values()):
            return None
        algorithms = _algorithms(kept)
    except (AttributeError, KeyError, TypeError, ValueError):
        return None
    return kept if algorithms and kept.get("alg", algorithms[0]) in algorithms else None


def _algorithms(key: Mapping[str, str]) -> list[str]:
    """The algorithms that the key can verify. Raises if the key is malformed."""
    match key["kty"]:
        case "RSA":
            exponent, modulus = _number(key["e"]), _number(key["n"])
            sound = exponent in (3, 65537) and modulus % 2 and 1024 <= modulus.bit_length() <= 8192
            rsa.RSAPublicNumbers(exponent, modulus).public_key()
            return [f"{family}{size}" for family in ("RS", "PS") for size in _HASH_SIZES if sound]
        case "EC":
            curve, algorithm = _CURVES[key["crv"]]
            ec.EllipticCurvePublicNumbers(_number(key["x"]), _number(key["y"]), curve()).public_key()
            return [algorithm]
        case "OKP":
            ed25519.Ed25519PublicKey.from_public_bytes(_decoded(key["x"]))
            return ["EdDSA"] if key["crv"] == "Ed25519" else []
    return [f"HS{size}" for size in _HASH_SIZES if _decoded(key["k"])]


def _number(text: str) -> int:
    return int.from_bytes(_decoded(text))


def _decoded(text: str) -> bytes:
    if "+" in text or "/" in text:
        raise ValueError("not base64url")
    return base64.b64decode(text + "=" * (-len(text) % 4), altchars="-_", validate=True)
