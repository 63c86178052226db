"""Whether RE2 can match a regular expression at a fixed cost for each byte.

It can if the expression needs few states, since it keeps those that it has built. One such as `.*a.{20}`
needs a million, and then nearly every byte of a request costs as much as building one.
"""

import functools
import re

from isoline.model.matching.regex_syntax import Group, Piece, Repeat, parse, set_bits

_DEEPEST = 50
_MAX_STEPS = 60_000
_END = 1
"""In a set of positions, which has a bit for each."""


@functools.lru_cache(maxsize=16384)
def has_few_states(pattern: str) -> bool:
    """For a valid expression. It builds them, and gives up once they outgrow the expression."""
    # One `(?i)` counts for the whole expression.
    whole = parse(pattern, ignore_case=bool(re.search(r"\(\?[msU]*i", pattern)))
    if not _is_shallow(whole, _DEEPEST):
        return False
    positions = _Positions()
    first = positions.add(whole, _END)
    takers = positions.by_byte()
    count = len(positions.follows)
    states, waiting, steps = {first}, [first], min(100 * count + 1000, _MAX_STEPS)
    while waiting:
        state = waiting.pop()
        for taking in {state & each for each in takers}:
            steps -= taking.bit_count()
            if steps < 0 or len(states) > 4 * count + 32:
                return False
            if (after := positions.after(taking)) not in states:
                states.add(after)
                waiting.append(after)
    return True


def _is_shallow(piece: Piece, depth: int) -> bool:
    if isinstance(piece, Repeat):  # Only empty quotes or flags can stand between two repeats.
        return not isinstance(piece.piece, Repeat) and _is_shallow(piece.piece, depth)
    if isinstance(piece, Group):
        return depth > 0 and all(_is_shallow(each, depth - 1) for row in piece.alternatives for each in row)
    return True


class _Positions:
    """One for each byte that the expression can take, with those that may come next."""

    def __init__(self) -> None:
        self._bytes, self.follows = [0], [0]

    def add(self, piece: Piece, then: int) -> int:
        """Returns the positions at which it starts."""
        if isinstance(piece, str):  # Anchors are left out.
            return then
        if isinstance(piece, int):
            self._bytes.append(piece)
            self.follows.append(then)
            return 1 << len(self.follows) - 1
        if isinstance(piece, Repeat):
            return self._add_repeat(piece, then)
        first = 0
        for pieces in piece.alternatives:
            first |= functools.reduce(lambda later, each: self.add(each, later), reversed(pieces), then)
        return first

    def by_byte(self) -> set[int]:
        """For each byte, the positions that take it."""
        by_set: dict[int, int] = {}
        for position, taken in enumerate(self._bytes):
            by_set[taken] = by_set.get(taken, 0) | 1 << position
        alike = {(1 << 256) - 1: 0}
        for taken, positions in by_set.items():
            parts = (
                ((some & taken, takers | positions), (some & ~taken, takers))
                for some, takers in alike.items()
            )
            alike = {some: takers for pair in parts for some, takers in pair if some}
        return set(alike.values())

    def after(self, positions: int) -> int:
        found = 0
        for position in set_bits(positions):
            found |= self.follows[position]
        return found

    def _add_repeat(self, repeat: Repeat, then: int) -> int:
        first, least = then, repeat.least
        if repeat.most is None:
            start = len(self.follows)
            again = self.add(0, 0)  # It stands for the piece's own start, until that is known.
            body = self.add(repeat.piece, again)
            loop = body & ~again | then
            self.follows[start:] = (
                each & ~again | loop if each & again else each for each in self.follows[start:]
            )
            first, least = loop if not least or body & again else body, max(least - 1, 0)
        for _ in range(repeat.least, repeat.most or 0):
            first = self.add(repeat.piece, first) | then
        for _ in range(least):
            first = self.add(repeat.piece, first)
        return first
