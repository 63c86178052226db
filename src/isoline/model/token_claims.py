"""The claims of a JSON Web Token, as Envoy reads them."""

from collections.abc import Mapping

Claims = Mapping[str, object]
ClaimPath = tuple[str, ...]
"""A claim's name, and the names of the members that lead from it to a nested value."""
UNKNOWN_CLAIMS: Claims = {}
"""Stands for those of a login, whose cookies are encrypted. Compare by identity."""


def claim_path(name: str) -> ClaimPath:
    """A name with a slash is a URL, whose dots are its own."""
    return (name,) if "/" in name else tuple(name.split("."))


def texts_of(claims: Claims, path: ClaimPath) -> list[str]:
    """A claim's value, or a list's values. Only strings, whole numbers and booleans count."""
    value: object = claims
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    texts = map(_text, value if isinstance(value, list) else [value])
    return [each for each in texts if each is not None]


def _text(value: object) -> str | None:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):  # Envoy holds a number as a double.
        return str(int(value)) if abs(value) < 2**53 and value % 1 == 0 else None
    return value if isinstance(value, str) else None
