"""Envoy compares a query as it was sent, and clients differ in which characters they percent-encode."""

import re

from msgspec.structs import replace

from isoline.model.matching.matches import ValueKind, ValueMatch

_MAX_BYTES = 256  # A longer value could make a regex that Envoy refuses.
_ESCAPE_OR_ESCAPABLE = re.compile(r"(%[0-9A-Fa-f]{2}|[^A-Za-z0-9._-])")


def in_any_encoding(parameter: ValueMatch) -> ValueMatch:
    """A test for `a/b c` that also takes `a%2Fb+c`. A value that no client would encode is left as it is."""
    parts = _ESCAPE_OR_ESCAPABLE.split(parameter.value)
    if parameter.kind is not ValueKind.EXACT or len(parts) == 1 or len(parameter.value.encode()) > _MAX_BYTES:
        return parameter
    pattern = "".join(_spellings(part) if i % 2 else re.escape(part) for i, part in enumerate(parts))
    flags = "(?i)" * parameter.ignore_case
    return replace(parameter, kind=ValueKind.REGEX, value=flags + pattern, ignore_case=False)


def _spellings(text: str) -> str:
    if len(text) > 1:
        return f"(?i:{text})"
    escapes = "".join(f"%{byte:02X}" for byte in text.encode())
    return f"(?:(?i:{escapes})|{re.escape('+' if text == ' ' else text)})"
