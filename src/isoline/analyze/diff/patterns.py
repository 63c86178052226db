"""RE2 expressions as automata that can be run side by side, one byte at a time.

RE2 only says whether a text matches, and `diff` has to find the texts. So this reads an expression's
structure, and still asks RE2 what each character class holds. A state is the sequence of pieces that are
left to match (Antimirov's partial derivatives). Expressions must be valid, and texts have no line breaks.
"""

import functools
import re
import string
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from isoline.model.matching.regex_syntax import members, quoted_sets, tokens

Bytes = int
"""A set, with a bit for each byte and one for the end of the text."""

END: Bytes = 1 << 256
START = END
"""What comes before the first byte."""
WORD: Bytes = sum(1 << ord(each) for each in string.ascii_letters + string.digits + "_")
_ANYTHING: Bytes = (END << 1) - 1

_COUNTS = {"*": "0,", "+": "1,", "?": "0,1"}


@dataclass(frozen=True, eq=False)
class _Choice:
    options: tuple["State", ...]


class _Repeat(NamedTuple):
    piece: "_Piece"
    least: int
    most: int | None


_Piece = Bytes | str | _Choice | _Repeat
"""A string is an anchor."""
State = tuple[_Piece, ...]


@functools.lru_cache(maxsize=16384)
def parse(pattern: str) -> State:
    return _group(tokens(pattern), ignore_case=False)


@functools.lru_cache(maxsize=65536)
def moves(state: State, before: Bytes) -> tuple[tuple[Bytes, State], ...]:
    """What may come next, each with the state after it. `before` is START, WORD or, for other bytes, 0."""
    found: dict[State, Bytes] = {}
    pending, seen = [(state, _ANYTHING)], set()
    while pending:
        pieces, allowed = item = pending.pop()
        if not allowed or item in seen:
            continue
        seen.add(item)
        first, rest = (pieces[0] if pieces else END), pieces[1:]
        match first:
            case int():
                found[rest] = found.get(rest, 0) | first & allowed
            case str():
                pending.append((rest, allowed & _after_anchor(first, before)))
            case _Choice(options):
                pending += [(option + rest, allowed) for option in options]
            case _Repeat(piece, least, most):
                if least == 0:
                    pending.append((rest, allowed))
                if most != 0:
                    pending.append(
                        ((piece, _Repeat(piece, max(least - 1, 0), most and most - 1), *rest), allowed)
                    )
    return tuple((taken, rest) for rest, taken in found.items() if taken)


def _after_anchor(anchor: str, before: Bytes) -> Bytes:
    if anchor in ("^", r"\A"):
        return _ANYTHING if before == START else 0
    if anchor in ("$", r"\z"):
        return END
    return _ANYTHING ^ WORD if (before == WORD) == (anchor == r"\b") else WORD


def _group(rest: Iterator[re.Match[str]], ignore_case: bool) -> State:
    options: list[list[_Piece]] = [[]]
    for token in rest:
        text, pieces = token[0], options[-1]
        match token.lastgroup:
            case "close":
                break
            case "bar":
                options.append([])
            case "open":
                pieces.append(_Choice((_group(rest, ignore_case),)))
            case "flags":
                on, _, off = text.partition("-")
                changed = "i" not in off and (ignore_case or "i" in on)
                if text.endswith(":"):
                    pieces.append(_Choice((_group(rest, changed),)))
                else:
                    ignore_case = changed
            case "repeat":
                least, comma, most = _COUNTS.get(text[0], text.strip("{}?")).partition(",")
                pieces[-1] = _Repeat(
                    pieces[-1], int(least), int(most) if most else None if comma else int(least)
                )
            case "anchor":
                pieces.append(text)
            case "quoted":
                pieces += [members(each, ignore_case) for each in quoted_sets(text)]
            case _:
                pieces.append(members(text, ignore_case))
    return tuple(options[0]) if len(options) == 1 else (_Choice(tuple(map(tuple, options))),)
