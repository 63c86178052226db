"""Regexes for the paths that become a given one once a backend decodes them and drops `;parameters`."""

import functools
import itertools
import re
from urllib.parse import unquote_to_bytes

import re2

from isoline.model.matching.matches import REGEX_OPTIONS, PathKind, with_plain_unreserved
from isoline.model.matching.path_escapes import in_either_case
from isoline.model.matching.regex_syntax import members, tokens

SEPARATOR = "(?:/|%2f|%5c)"
_SLASH = f"(?i:{SEPARATOR})"
_PARAMETERS = "(?:;[^/?]*)?"
_SLASHES = f"(?:{_PARAMETERS}{_SLASH})+"
_LONGEST_GUARDED = 256
_ESCAPABLE = [byte for byte in range(0x20, 0x7F) if with_plain_unreserved(f"%{byte:02x}") != chr(byte)]
"""Envoy has decoded the rest of ASCII's printable characters."""
_ANY_ODD_PATH = "(?s).*[%;].*"


def spellings(kind: PathKind, whole_path: str) -> str:
    if kind is PathKind.REGEX:
        return _of_regex(in_either_case(whole_path))
    path = whole_path[:_LONGEST_GUARDED]
    regex = _SLASHES.join(map(_in_any_spelling, path.split("/")))
    if kind is PathKind.PREFIX or path != whole_path:
        return f"{regex}.*"
    return regex + (_PARAMETERS if kind is PathKind.EXACT else f"(?:(?:;|{_SLASH}).*)?")


def _in_any_spelling(segment: str) -> str:
    return "".join(map(_plain_or_escaped, unquote_to_bytes(segment.encode(errors="replace"))))


def _plain_or_escaped(byte: int) -> str:
    plain, escaped = re.escape(chr(byte)), f"%(?i:{byte:02x})"
    if with_plain_unreserved(f"%{byte:02x}") == chr(byte):
        return plain
    return f"(?:{plain}|{escaped})" if ord("!") <= byte <= ord("~") else escaped


@functools.lru_cache(maxsize=1024)
def _of_regex(pattern: str) -> str:
    pieces = itertools.pairwise([*tokens(pattern), ("", "")])
    spelt = "".join(_piece(kind, text, following) for (kind, text), (_, following) in pieces)
    regex = f"(?:{spelt.encode('latin-1').decode()}){_PARAMETERS}"
    try:
        re2.compile(regex.encode(), REGEX_OPTIONS)
    except re2.error:  # The widened regex exceeds RE2's memory limit.
        return _ANY_ODD_PATH
    return regex


def _piece(kind: str | None, text: str, following: str) -> str:
    if kind == "anchor" and text in ("$", r"\z"):
        return f"(?:{_PARAMETERS}$)"
    if kind != "set":
        return text
    matched = members(text)
    if matched == 1 << ord("/"):
        return f"(?:{_SLASHES})"
    if matched >> ord("%") & matched >> ord("2") & 1 and following[:1] in ("*", "+"):
        return text  # Like `.*`, this set already matches escapes character by character.
    if len(text) == 1 and not text.isascii():  # A byte of a character that clients can only send escaped.
        return rf"(?:\x{ord(text):02x}|%(?i:{ord(text):02x}))"
    escapes = "|".join(f"{byte:02x}" for byte in _ESCAPABLE if matched >> byte & 1)
    return f"(?:{text}|%(?i:{escapes}))" if escapes else text
