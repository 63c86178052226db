"""Durations as Go writes them: `1h30m`, `1.5s`, `250ms`."""

import re
from fractions import Fraction

_NANOSECONDS = {"ns": 1, "us": 10**3, "\u00b5s": 10**3, "\u03bcs": 10**3, "ms": 10**6, "s": 10**9}
_NANOSECONDS |= {"m": 60 * 10**9, "h": 3600 * 10**9}
_TERM = re.compile(rf"([0-9]++(?:\.[0-9]*+)?|\.[0-9]++)({'|'.join(_NANOSECONDS)})")
_DURATION = re.compile(rf"[-+]?(?:0|(?:{_TERM.pattern})+)")


def parse_duration(text: str) -> float:
    """Return the seconds in `text`, or raise `ValueError`."""
    if not _DURATION.fullmatch(text):
        raise ValueError("must be a duration such as 30s, 250ms or 1h30m")
    nanoseconds = sum(int(Fraction(number) * _NANOSECONDS[unit]) for number, unit in _TERM.findall(text))
    if nanoseconds >= 2**63:
        raise ValueError("must be a duration of under 292 years")
    return (-nanoseconds if text.startswith("-") else nanoseconds) / 10**9
