"""What an unquoted YAML scalar means to kubectl, which follows neither YAML 1.1 nor 1.2."""

import math
import re

Scalar = str | int | float | bool | None

_WORDS: dict[str, Scalar] = {
    spelling: value
    for value, words in (
        (True, ("y", "yes", "on", "true")),
        (False, ("n", "no", "off", "false")),
        (None, ("", "~", "null")),
    )
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_WORDS |= {sign + word: float(f"{sign}inf") for sign in ("", "+", "-") for word in (".inf", ".Inf", ".INF")}
_WORDS |= dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan)

_PREFIXED_INTEGER = re.compile(r"[-+]?0(?:[xX][0-9a-fA-F]+|[oO][0-7]+|[bB][01]+)")
_OCTAL = re.compile(r"[-+]?0[0-7]*")
_DECIMAL = re.compile(r"[-+]?[1-9][0-9]{0,19}")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")


def resolve(text: str) -> Scalar:
    if text in _WORDS:
        return _WORDS[text]
    if (first := text[0]) not in "0123456789+-.":
        return text
    if first != "0" and len(text) < 19 and text.isascii() and text.isdigit():  # Most numbers.
        return int(text)
    if text.startswith("._"):
        return text
    digits = text.replace("_", "")
    for pattern, base in ((_DECIMAL, 10), (_OCTAL, 8), (_PREFIXED_INTEGER, 0)):
        if pattern.fullmatch(digits) and -(2**63) <= (integer := int(digits, base)) < 2**64:
            return integer
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def as_key(scalar: str | int | float | bool) -> str:
    """Keys become strings on their way to JSON: `on` is "true" and `0x10` is "16"."""
    return str(scalar).lower() if isinstance(scalar, bool) else str(scalar)
