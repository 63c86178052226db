"""RE2 expressions as automata that can be run side by side, one byte at a time.

RE2 only says whether a text matches, and `diff` has to find the texts. A state is the sequence of pieces
that are left to match (Antimirov's partial derivatives). Expressions must be valid, and texts have no line
breaks.
"""

import functools
import string

from isoline.model.matching.regex_syntax import Group, Piece, Repeat, parse

Bytes = int
"""A set, with a bit for each byte and one for the end of the text."""

END: Bytes = 1 << 256
START = END
"""What comes before the first byte."""
WORD: Bytes = sum(1 << ord(each) for each in string.ascii_letters + string.digits + "_")
_ANYTHING: Bytes = (END << 1) - 1

State = tuple[Piece, ...]


@functools.lru_cache(maxsize=16384)
def first_state(pattern: str) -> State:
    whole = parse(pattern)
    return whole.alternatives[0] if len(whole.alternatives) == 1 else (whole,)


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
            case Group(alternatives):
                pending += [(each + rest, allowed) for each in alternatives]
            case Repeat(piece, least, most):
                if least == 0:
                    pending.append((rest, allowed))
                if most != 0:
                    pending.append(
                        ((piece, Repeat(piece, max(least - 1, 0), most and most - 1), *rest), allowed)
                    )
    return tuple((taken, rest) for rest, taken in found.items() if taken)


def _after_anchor(anchor: str, before: Bytes) -> Bytes:
    if anchor in ("^", r"\A"):
        return _ANYTHING if before == START else 0
    if anchor in ("$", r"\z"):
        return END
    return _ANYTHING ^ WORD if (before == WORD) == (anchor == r"\b") else WORD
