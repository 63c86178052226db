"""The conditions of `if`, as tests of one request header."""

import re
from collections.abc import Iterable

from isoline.compile.frontends.ingress_nginx.snippets.syntax import SnippetError
from isoline.compile.regexes import regex_error
from isoline.model.matching.matches import ValueKind, ValueMatch
from isoline.model.matching.regex_syntax import members, set_bits, tokens

_HEADERS = {
    "$request_method": ":method",
    "$request_uri": ":path",
    "$scheme": "x-forwarded-proto",
    "$content_type": "content-type",
}
_PARTS = {"$uri": (":path", "?"), "$host": ("host", ":")}
"""The header that each is the start of, and the character that ends it there."""
_UNRESERVED = members("[-.~0-9A-Z_a-z]")
"""Envoy decodes only these."""


def condition(arguments: tuple[str, ...]) -> ValueMatch:
    words = list(arguments)
    if not (words and words[0].startswith("(") and words[-1].endswith(")")):
        raise SnippetError("an if has no condition")
    words[0] = words[0][1:]
    words[-1] = words[-1][:-1]
    match words[not words[0] : None if words[-1] else -1]:
        case [variable]:
            return compared(variable, "!~", "^0?$")
        case [variable, "=" | "!=" as operator, value] if "$" not in value:
            return compared(variable, operator, value)
        case [variable, "~" | "~*" | "!~" | "!~*" as operator, value]:
            return compared(variable, operator, value)
    raise SnippetError("an if does not compare one variable with a text or a regular expression")


def compared(variable: str, operator: str, value: str) -> ValueMatch:
    negated, is_regex = operator.startswith("!"), "~" in operator
    pattern = _valid(value or "^") if is_regex else f"^{re.escape(value)}$"
    flags = "(?i)" * (operator.endswith("*") or variable == "$host")
    if variable in _PARTS:
        name, end = _PARTS[variable]
        return ValueMatch(
            name, ValueKind.REGEX, _valid(flags + _before(end, pattern, negated)), negated=negated
        )
    if not (name := _HEADERS.get(variable) or header_of(variable)):
        raise SnippetError(f"an if tests {variable:.40}")
    if not is_regex and value:
        return ValueMatch(name, ValueKind.EXACT, value, negated=negated, absent_is_empty=negated)
    whole = searched(pattern, ignore_case=bool(flags))
    return ValueMatch(name, ValueKind.REGEX, whole, negated=negated, absent_is_empty=True)


def searched(pattern: str, ignore_case: bool) -> str:
    """nginx looks for a pattern anywhere in a text, and Envoy matches all of it."""
    return _valid(f"{'(?i)' * ignore_case}.*?(?:{_valid(pattern)}).*")


def listed(variable: str, keys: Iterable[str]) -> ValueMatch:
    """Whether the variable matches any key of a `map`: a regular expression after `~`, or else a text."""

    def pattern(key: str) -> str:
        if key.startswith("~"):
            return f"(?i:{_valid(key[2:])})" if key[1:2] == "*" else f"(?:{_valid(key[1:])})"
        return f"(?i:^{re.escape(key)}$)"

    return compared(variable, "~", "|".join(map(pattern, keys)))


def header_of(variable: str) -> str:
    found = re.fullmatch(r"\$http_(\w+)", variable, re.ASCII)
    return found[1].lower().replace("_", "-") if found else ""


def _valid(pattern: str) -> str:
    if error := regex_error(pattern):
        raise SnippetError(f"a pattern {error}")
    return pattern


def _before(end: str, pattern: str, negated: bool) -> str:
    """Searches for the pattern in only the text before `end`. nginx has decoded a path, and Envoy has not."""

    def confined(kind: str | None, text: str) -> str:
        if kind == "anchor" and text in ("$", r"\z"):
            return f"(?:[{end}].*)?$"
        if kind != "set" or not (bits := members(text)) & ~_UNRESERVED:
            return text
        if bits == 1 << ord("/"):
            return "(?:(?:/|%2[fF])+)"  # nginx has merged them.
        # A test mostly refuses, so in doubt it holds. With a bare `%`, `[^/]+` would take `%2F`.
        plain = bits & ~(1 << ord(end) | negated << ord("%"))
        # Where case is ignored, `[^a]` must not become a list that has `A`.
        listed = (
            f"[^{_ranges(~plain % (1 << 256))}]" if text[:2] == "[^" or not plain else f"[{_ranges(plain)}]"
        )
        return f"(?:{listed}|%(?i:{_in_hex(bits)}))" if end == "?" else listed

    return f"[^{end}]*(?:{''.join(confined(*token) for token in tokens(pattern))}).*"


def _ranges(bits: int) -> str:
    runs = re.finditer("1+", f"{bits:b}"[::-1])
    return "".join(rf"\x{run.start():02x}" + rf"-\x{run.end() - 1:02x}" * (len(run[0]) > 1) for run in runs)


def _in_hex(bits: int) -> str:
    firsts: dict[str, str] = {}
    for first in range(16):
        if seconds := "".join(f"{each:x}" for each in set_bits(bits >> 16 * first & 0xFFFF)):
            firsts[seconds] = f"{firsts.get(seconds, '')}{first:x}"
    return "|".join(f"[{first}][{second}]" for second, first in firsts.items())
