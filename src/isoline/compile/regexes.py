"""Regular expressions, judged by the engine that Envoy uses."""

import functools
import re

import re2

from isoline.model.matching.matches import REGEX_OPTIONS
from isoline.model.matching.regex_syntax import tokens

MAX_PROGRAM_SIZE = 10_000
"""RE2's measure of cost. A request pays it for each byte in the worst case."""

_LONGEST_START = 256
_WIDENED = re.compile(r"(?:\(\?i\))?([-\w/]*)\.\*\?", re.ASCII)
# A quantifier reaches back over flags and empty quotes.
_START = re.compile(r"\^?((?:[-\w/](?!(?:\+|\(\?[-\w]*\)|\\Q\\E)*[?*{]))*)", re.ASCII)


@functools.lru_cache(maxsize=16384)  # A host's are added up again for a change to any one of its rules.
def _size_or_error(pattern: str) -> int | str:
    try:
        return int(re2.compile(pattern.encode(), REGEX_OPTIONS).programsize)
    except (re2.error, UnicodeError) as error:
        return f"is not a valid RE2 regular expression: {_text(error)}"
    finally:
        re2.purge()


def program_size(pattern: str) -> int:
    return size if isinstance(size := _size_or_error(pattern), int) else 0


def regex_error(pattern: str) -> str | None:
    size = _size_or_error(pattern) if pattern else "must not be empty"
    if isinstance(size, str):
        return size
    if size > MAX_PROGRAM_SIZE:
        return f"is too costly a regular expression: its RE2 program size is {size}, over {MAX_PROGRAM_SIZE}"
    return None


def widened(pattern: str) -> str:
    """A valid expression that matches all that a broken one can have meant, and as little else as is sure."""
    return f"{literal_start(pattern)[:_LONGEST_START]}.*?"


def widened_start(pattern: str) -> str | None:
    """The literal start of what `widened` gave, which its lazy `.*?` marks. None for another expression."""
    found = _WIDENED.fullmatch(pattern)
    return found[1] if found else None


def literal_start(pattern: str) -> str:
    """Some text that everything it matches starts with."""
    start = _START.match(pattern)
    return start[1] if start and not may_start_anew(pattern) else ""


def may_start_anew(pattern: str) -> bool:
    """Whether it has an alternative outside every group. In doubt, it has."""
    if "|" not in pattern or r"\Q" in pattern:
        return "|" in pattern
    depth = 0
    for kind, text in tokens(pattern):
        depth += (kind in ("open", "flags") and not text.endswith(")")) - (kind == "close")
        if depth < 0 or kind == "unclosed" or (kind == "bar" and depth == 0):
            return True
    return depth > 0


def _text(error: Exception) -> str:
    cause = error.args[0]
    return cause.decode(errors="replace") if isinstance(cause, bytes) else str(error)
