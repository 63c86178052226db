"""The syntax of RE2 expressions, for the questions that RE2 itself does not answer."""

import functools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import re2

from isoline.model.matching.matches import REGEX_OPTIONS, Match, PathKind

QUOTED = r"\\Q.*?(?:\\E|\Z)"
OPEN_CLASS = r"\[\^?+\]?+(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])*+"
"""A character class, up to its closing bracket."""

_TOKEN = re.compile(
    rf"(?P<quoted>{QUOTED})"
    r"|(?P<flags>\(\?[-imsU]*[:)])|(?P<open>\((?:\?P?<\w+>)?)|(?P<close>\))|(?P<bar>\|)"
    r"|(?P<repeat>(?:[*+?]|\{(?:0|[1-9][0-9]*)(?:,(?:0|[1-9][0-9]*)?)?\})\??)"
    r"|(?P<anchor>[$^]|\\[AzbB])"
    rf"|(?P<set>{OPEN_CLASS}\]|\\[pPx]\{{[\w^]*\}}|\\[pP]\w|\\x\w\w|\\[0-7]{{1,3}}|\\.|[^\[])"
    r"|(?P<unclosed>.+)",
    re.DOTALL,
)
_COUNTS = {"*": "0,", "+": "1,", "?": "0,1"}
_LONGEST_BOUND = 256
_ALPHABET = (1 << 26) - 1
_ANY_BYTE, _QUESTION_MARK = (1 << 256) - 1, 1 << ord("?")


@dataclass(frozen=True, eq=False)
class Group:
    alternatives: tuple[tuple["Piece", ...], ...]


class Repeat(NamedTuple):
    piece: "Piece"
    least: int
    most: int | None


Piece = int | str | Group | Repeat
"""An integer is a set of bytes, as `members` gives it. A string is an anchor."""


def tokens(pattern: str) -> Iterator[tuple[str | None, str]]:
    """Each token's kind and text, which has one character for each byte. A `set` matches one byte.

    The expression may be invalid.
    """
    for token in _TOKEN.finditer(pattern.encode(errors="surrogatepass").decode("latin-1")):
        if token.lastgroup == "quoted":
            yield from (("set", rf"\x{ord(each):02x}") for each in token[0][2:].removesuffix(r"\E"))
        else:
            yield token.lastgroup, token[0]


def parse(pattern: str, ignore_case: bool = False) -> Group:
    """The expression must be valid."""
    alternatives: list[list[Piece]] = [[]]
    enclosing: list[tuple[list[list[Piece]], bool]] = []
    for kind, text in tokens(pattern):
        pieces = alternatives[-1]
        match kind:
            case "set":
                pieces.append(members(text, ignore_case))
            case "anchor":
                pieces.append(text)
            case "bar":
                alternatives.append([])
            case "repeat" if pieces:
                least, comma, most = _COUNTS.get(text[0], text.strip("{}?")).partition(",")
                pieces[-1] = Repeat(pieces[-1], int(least), int(most or least) if most or not comma else None)
            case "open" | "flags":
                if not text.endswith(")"):
                    enclosing.append((alternatives, ignore_case))
                    alternatives = [[]]
                if kind == "flags":
                    on, _, off = text.partition("-")
                    ignore_case = "i" not in off and (ignore_case or "i" in on)
            case "close":
                group = Group(tuple(map(tuple, alternatives)))
                alternatives, ignore_case = enclosing.pop()
                alternatives[-1].append(group)
    return Group(tuple(map(tuple, alternatives)))


@functools.lru_cache(maxsize=1024)
def members(one_byte: str, ignore_case: bool = False) -> int:
    """The bytes that a `set` token matches, as a bit for each."""
    if len(one_byte) == 1 and one_byte != "." and not ignore_case:
        return 1 << ord(one_byte)
    expression = re2.compile(f"(?{'i' * ignore_case}:{one_byte})".encode("latin-1"), REGEX_OPTIONS)
    return sum(1 << byte for byte in range(256) if expression.fullmatch(bytes([byte])))


@functools.lru_cache(maxsize=1024)
def means_case(pattern: str) -> bool:
    """Whether the valid expression has `(?-i)`, or a class that takes a capital without its small letter."""
    for kind, text in tokens(pattern):
        if kind == "flags" and "i" in text.partition("-")[2]:
            return True
        if kind == "set" and (matched := members(text)).bit_count() > 1:
            capitals, small = (matched >> ord(first) & _ALPHABET for first in "Aa")
            if capitals & ~small:
                return True
    return False


def without_queries(pattern: str) -> str:
    """The valid expression, changed to match no `?`. It can then be tested on a path with its query."""

    def narrowed(one_byte: str) -> str:
        if not members(one_byte) & _QUESTION_MARK:
            return one_byte
        # With (?i), a class ignores case before it is negated, so a negated one must stay so.
        is_negated = one_byte.startswith(("[^", "."))
        listed = members(one_byte) ^ _QUESTION_MARK ^ _ANY_BYTE * is_negated
        escapes = "".join(rf"\x{each:02x}" for each in set_bits(listed))
        return f"[{'^' * is_negated}{escapes}]" if listed else r"[^\x00-\xff]"

    changed = "".join(narrowed(text) if kind == "set" else text for kind, text in tokens(pattern))
    return changed.encode("latin-1").decode()


def set_bits(bits: int) -> Iterator[int]:
    """The positions of the ones, from the lowest."""
    while bits:
        yield (bits & -bits).bit_length() - 1
        bits &= bits - 1


@functools.lru_cache(maxsize=4096)
def bounds(pattern: str) -> tuple[bytes, bytes] | None:
    """Every text that matches sorts between these two. None if RE2 finds no such bounds."""
    try:
        lowest, highest = re2.compile(pattern.encode(), REGEX_OPTIONS).possiblematchrange(_LONGEST_BOUND)
    except re2.error:
        return None
    return lowest, highest


def path_start(match: Match) -> str:
    """The text that every matching path starts with."""
    if match.path_kind is not PathKind.REGEX:
        return match.path
    extremes = [each.decode("latin-1") for each in bounds(match.path) or ()]
    return os.path.commonprefix(extremes)  # noqa: RUF071
