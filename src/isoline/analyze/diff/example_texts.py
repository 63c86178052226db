"""One text for each way in which a set of RE2 patterns can agree and disagree.

RE2 only says whether a text matches, and `diff` has to find the texts. So the patterns run side by side as
automata, one byte at a time. A state is the sequence of pieces that are left to match (Antimirov's partial
derivatives). Patterns must be valid, and texts have no line breaks.
"""

import functools
import string
from collections import deque
from collections.abc import Iterable

from isoline.model.matching.regex_syntax import Group, Piece, Repeat, parse

MOST_STATES = 20_000
"""In addition to the patterns' own states. A dozen patterns like `.*a.*` on one host reach this."""

_PREFERRED = ("x" + string.ascii_lowercase + "1" + string.digits + string.ascii_uppercase + "-_/.").encode()
_DOMAIN = -1

Bytes = int
"""A set, with a bit for each byte and one for the end of the text."""

END: Bytes = 1 << 256
START = END
"""What comes before the first byte."""
WORD: Bytes = sum(1 << ord(each) for each in string.ascii_letters + string.digits + "_")
_ANYTHING: Bytes = (END << 1) - 1

State = tuple[Piece, ...]
_Threads = frozenset[tuple[int, State]]


class TooComplexError(Exception):
    pass


@functools.lru_cache(maxsize=4096)
def example_texts(
    domain: str, patterns: tuple[str, ...], wanted: frozenset[int] | None = None
) -> dict[str, frozenset[int]]:
    """Shortest texts of `domain`, each with the positions of the patterns that it matches.

    Every set of patterns that some text matches exactly is there once, unless it has none of `wanted`.
    """
    tracks_words = any(r"\b" in pattern.lower() for pattern in patterns)
    start = frozenset(
        (number, first_state(pattern)) for number, pattern in enumerate((domain, *patterns), _DOMAIN)
    )
    queue: deque[tuple[_Threads, Bytes, bytes]] = deque([(start, START, b"")])
    seen: set[tuple[_Threads, Bytes]] = set()
    found: dict[frozenset[int], bytes] = {}
    budget = MOST_STATES + 4 * sum(map(len, patterns))
    while queue:
        threads, before, text = queue.popleft()
        steps: dict[Bytes, list[tuple[int, State]]] = {}
        for number, state in threads:
            for taken, rest in moves(state, before):
                steps.setdefault(taken, []).append((number, rest))
        for part in _parts(steps, tracks_words):
            after = frozenset(thread for taken, each in steps.items() if taken & part for thread in each)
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


def _parts(steps: dict[Bytes, list[tuple[int, State]]], tracks_words: bool) -> tuple[Bytes, ...]:
    allowed = 0
    for taken, threads in steps.items():
        if any(number == _DOMAIN for number, _ in threads):
            allowed |= taken
    return _split(allowed, frozenset((*steps, END, WORD * tracks_words)))


@functools.lru_cache(maxsize=16384)
def _split(allowed: Bytes, sets: Iterable[Bytes]) -> tuple[Bytes, ...]:
    """Splits `allowed` into parts that are wholly in or out of each of `sets`, the most readable first."""
    parts = [allowed] if allowed else []
    for each in sets:
        parts = [half for part in parts for half in (part & each, part & ~each) if half]
    return tuple(sorted(parts, key=_most_readable))


@functools.lru_cache(maxsize=4096)
def _most_readable(part: Bytes) -> tuple[int, int]:
    """The rank and the value of the most readable byte in the set."""
    in_order = (*_PREFERRED, *range(0x21, 257), *range(0x21))
    return next((rank, byte) for rank, byte in enumerate(in_order) if part >> byte & 1)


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
