"""Spellings of a path that RFC 3986 calls equal, such as `%c3` and `%C3`.

Envoy decodes unreserved characters, but passes other escapes on in the case that the client chose. So a
path with such an escape is matched by a regex.
"""

import functools
import re
import string
from urllib.parse import quote

import re2

from isoline.model.matching.matches import REGEX_OPTIONS, Match, PathKind, with_plain_unreserved
from isoline.model.matching.regex_syntax import OPEN_CLASS, QUOTED

_ESCAPE = re.compile("%[0-9a-fA-F]{2}")
_DIGITS = r"[0-9a-fA-F]|\[[-0-9a-fA-F]+\]"
_IN_A_REGEX = re.compile(
    rf"\\?%(?P<digits>(?:{_DIGITS}){{1,2}})"
    rf"|{QUOTED}|\\.|{OPEN_CLASS}\]?",  # Inside these, % starts no escape.
    re.DOTALL,
)
_ENDINGS = {PathKind.EXACT: "", PathKind.PREFIX: ".*", PathKind.SEGMENTS: "(?:/.*)?"}


@functools.lru_cache(maxsize=64)  # Most rules have one of a few paths.
def normal_spelling(path: str) -> str:
    """Normalizes a rule's exact path or prefix, so that equivalent ones compare and rank as equal."""
    escaped = with_plain_unreserved(quote(path, string.punctuation, errors="replace"))
    return _ESCAPE.sub(lambda escape: escape[0].upper(), escaped)


def in_either_case(pattern: str) -> str:
    """Rewrites a regex so that its percent-escapes match in either case."""

    def digit(found: re.Match[str]) -> str:
        return found[0] if found[0].isdigit() else f"(?i:{found[0]})"

    def token(found: re.Match[str]) -> str:
        return f"%{re.sub(_DIGITS, digit, found['digits'])}" if found["digits"] else found[0]

    return _IN_A_REGEX.sub(token, pattern) if "%" in pattern else pattern


def whole_path(pattern: str) -> str:
    return f"^(?:{in_either_case(pattern)})$"


def literal_pattern(path: str) -> str:
    return in_either_case(re.escape(path))


def prefix_pattern(match: Match) -> str:
    return literal_pattern(match.path) + _ENDINGS[match.path_kind]


def path_pattern(match: Match) -> str | None:
    """The regex that Envoy needs for the match's path, or None if a plain comparison will do."""
    if match.path_kind is PathKind.REGEX:
        return in_either_case(match.path)
    if "%" not in match.path or literal_pattern(match.path) == re.escape(match.path):
        return None
    return prefix_pattern(match)


def takes_path(match: Match, path: str) -> bool:
    if match.path_kind is PathKind.REGEX:
        found = re2.fullmatch(in_either_case(match.path).encode(), path.encode(), REGEX_OPTIONS)
        return found is not None and f"{path}/".startswith(f"{match.under}/")
    if match.path_kind is PathKind.SEGMENTS:
        return f"{path}/".startswith(f"{match.path}/")
    return path == match.path if match.path_kind is PathKind.EXACT else path.startswith(match.path)
