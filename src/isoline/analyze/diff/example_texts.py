"""Finds an example text for each combination of RE2 patterns that can match together.

RE2 only says whether a text matches, and `diff` has to find the texts. So the patterns run side by side as
automata, one byte at a time. A state is the sequence of pieces that are left to match (Antimirov's partial
derivatives). Patterns must be valid, and texts have no line breaks.
"""

import functools
import string
from collections import deque
from collections.abc import Iterable

from isoline.model.matching.regex_syntax import Group, Piece, Repeat, parse

MAX_STATES = 20_000
"""The search limit, before an allowance for pattern length. A dozen patterns like `.*a.*` reach it."""

_PREFERRED = ("x" + string.ascii_lowercase + "1" + string.digits + string.ascii_uppercase + "-_/.").encode()
_DOMAIN = -1

ByteSet = int
"""A bitmask, with a bit for each byte value and one for the end of the text."""

END: ByteSet = 1 << 256
START = END
"""What comes before the first byte."""
WORD: ByteSet = sum(1 << ord(each) for each in string.ascii_letters + string.digits + "_")
_ANYTHING: ByteSet = (END << 1) - 1

State = tuple[Piece, ...]
_Threads = frozenset[tuple[int, State]]


class TooComplexError(Exception):
    pass


@functools.lru_cache(maxsize=4096)
def example_texts(
    domain: str, patterns: tuple[str, ...], wanted: frozenset[int] | None = None
) -> dict[str, frozenset[int]]:
    """Shortest texts that match the regex `domain`, each with the indexes of the patterns that it matches.

    Each possible set of indexes appears once. Sets with no index in `wanted` are left out.
    """
    tracks_words = any(r"\b" in pattern.lower() for pattern in patterns)
    start = frozenset(
        (number, first_state(pattern)) for number, pattern in enumerate((domain, *patterns), _DOMAIN)
    )
    queue: deque[tuple[_Threads, ByteSet, bytes]] = deque([(start, START, b"")])
    seen: set[tuple[_Threads, ByteSet]] = set()
    found: dict[frozenset[int], bytes] = {}
    budget = MAX_STATES + 4 * sum(map(len, patterns))
    while queue:
        threads, before, text = queue.popleft()
        steps: dict[ByteSet, list[tuple[int, State]]] = {}
        for number, state in threads:
            for mask, rest in transitions(state, before):
                steps.setdefault(mask, []).append((number, rest))
        for part in _byte_classes(steps, tracks_words):
            after = frozenset(thread for mask, each in steps.items() if mask & part for thread in each)
            alive = frozenset(number for number, _ in after)
            if wanted is not None and wanted.isdisjoint(alive):
                continue
            if part == END:
                matched = alive - {_DOMAIN}
                found[matched] = found.get(matched) or text  # An empty text is a poor example.
            elif (key := (after, WORD if tracks_words and part & WORD else 0)) not in seen:
                seen.add(key)
                queue.append((*key, text + bytes([_most_readable(part)[1]])))
        if len(seen) > budget:
            raise TooComplexError
    return {text.decode(errors="surrogateescape"): matched for matched, text in found.items()}


def _byte_classes(steps: dict[ByteSet, list[tuple[int, State]]], tracks_words: bool) -> tuple[ByteSet, ...]:
    allowed = 0
    for mask, threads in steps.items():
        if any(number == _DOMAIN for number, _ in threads):
            allowed |= mask
    return _split(allowed, frozenset((*steps, END, WORD * tracks_words)))


@functools.lru_cache(maxsize=16384)
def _split(allowed: ByteSet, sets: Iterable[ByteSet]) -> tuple[ByteSet, ...]:
    """Splits `allowed` into parts that are wholly in or out of each of `sets`, the most readable first."""
    parts = [allowed] if allowed else []
    for each in sets:
        parts = [half for part in parts for half in (part & each, part & ~each) if half]
    return tuple(sorted(parts, key=_most_readable))


@functools.lru_cache(maxsize=4096)
def _most_readable(part: ByteSet) -> tuple[int, int]:
    """The rank and the value of the most readable byte in the set."""
    in_order = (*_PREFERRED, *range(0x21, 257), *range(0x21))
    return next((rank, byte) for rank, byte in enumerate(in_order) if part >> byte & 1)


@functools.lru_cache(maxsize=16384)
def first_state(pattern: str) -> State:
    whole = parse(pattern)
    return whole.alternatives[0] if len(whole.alternatives) == 1 else (whole,)


@functools.lru_cache(maxsize=65536)
def transitions(state: State, before: ByteSet) -> tuple[tuple[ByteSet, State], ...]:
    """Pairs of next bytes and next state. `before` is START, WORD or, for other bytes, 0."""
    found: dict[State, ByteSet] = {}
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
    return tuple((mask, rest) for rest, mask in found.items() if mask)


def _after_anchor(anchor: str, before: ByteSet) -> ByteSet:
    if anchor in ("^", r"\A"):
        return _ANYTHING if before == START else 0
    if anchor in ("$", r"\z"):
        return END
    return _ANYTHING ^ WORD if (before == WORD) == (anchor == r"\b") else WORD
