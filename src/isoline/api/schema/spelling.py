"""Finds the name that somebody meant to write."""

import functools
import unicodedata
from collections.abc import Iterable


def nearest(word: str, names: Iterable[str]) -> str | None:
    """The name that differs from `word` by case, separators or one or two typos, if there is one."""
    plain = _plain(word)
    allowed = 1 if len(plain) < 6 else 2
    distances = (
        (_distance(plain, candidate), name)
        for name in names
        if abs(len(candidate := _plain(name)) - len(plain)) <= allowed and len(candidate) > allowed
    )
    distance, name = min(distances, default=(0, None))
    return name if distance <= allowed else None


def hint(meant: str | None) -> str:
    """A "did you mean" suffix for a message. Empty without a suggestion."""
    return f' (did you mean "{meant}"?)' if meant else ""


def _plain(word: str) -> str:
    return unicodedata.normalize("NFKC", word).lower().replace("_", "").replace("-", "")


@functools.lru_cache(maxsize=1024)
def _distance(left: str, right: str) -> int:
    """Count insertions, deletions, replacements and swaps of neighbours."""
    rows = [list(range(len(right) + 1))]
    for i, a in enumerate(left, 1):
        row = [i]
        for j, b in enumerate(right, 1):
            cost = min(rows[-1][j] + 1, row[-1] + 1, rows[-1][j - 1] + (a != b))
            if i > 1 and j > 1 and a == right[j - 2] and b == left[i - 2]:
                cost = min(cost, rows[-2][j - 2] + 1)
            row.append(cost)
        rows.append(row)
    return rows[-1][-1]
