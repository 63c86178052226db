"""Finds the rules that would take `/ADMIN` past a protection on `/admin`, to a backend that ignores case."""

import bisect
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter

from isoline.model.matching.matches import Match, PathKind
from isoline.model.matching.regex_syntax import path_start
from isoline.model.rules import Forward, Respond, Rule

_MOST_GUARDS = 4
"""For one protected rule, so that a host's routes stay linear in its rules. The last covers all the rest."""
_START = attrgetter("start")


@dataclass(eq=False)
class _Protected:
    rule: Rule
    start: str
    """Of all its paths, in lower case."""
    guards: int = 0


class OtherCases:
    """Is shown a host's rules in order of precedence."""

    def __init__(self) -> None:
        self._protected: dict[Hashable, list[_Protected]] = defaultdict(list)
        """By Service port, sorted. A rule that only refuses has none, and stands for its namespace's."""
        self._regexes: dict[Hashable, list[_Protected]] = defaultdict(list)
        """Likewise. These may also match under a prefix that is longer than their start."""

    def guards_before(self, weighted_group: Sequence[Rule]) -> Iterator[tuple[Rule, Match]]:
        """The earlier rules whose checks these would skip, each with the requests that could do so."""
        for each in dict.fromkeys(one for rule in weighted_group for one in self._bypassed_by(rule)):
            each.guards += 1
            yield each.rule, weighted_group[0].match if each.guards < _MOST_GUARDS else Match()
        for rule in weighted_group:
            self._note(rule)

    def _bypassed_by(self, rule: Rule) -> Iterator[_Protected]:
        kind, prefix = rule.match.path_kind, rule.match.path.lower()
        if not isinstance(rule.action, Forward) or kind not in (PathKind.SEGMENTS, PathKind.PREFIX):
            return
        prefix += "/" * (kind is PathKind.SEGMENTS)
        for key in (*rule.services(), rule.namespace):
            protected = self._protected.get(key, [])
            first, end = (
                bisect.bisect_left(protected, each, key=_START) for each in (prefix, prefix + "\x7f")
            )
            wider = (each for each in self._regexes.get(key, ()) if prefix.startswith(each.start))
            for each in (*protected[first:end], *wider):
                is_narrower = each.rule.match.path.lower() != rule.match.path.lower()
                is_skipped = _denies(each.rule) or each.rule.access_controls - rule.access_controls
                if is_narrower and is_skipped and each.guards < _MOST_GUARDS:
                    yield each

    def _note(self, rule: Rule) -> None:
        match = rule.match
        if not rule.is_protected or match.path.lower() == match.path.upper() or match.path.startswith("(?i)"):
            return
        if rule.within and rule.within.match.path_kind is PathKind.REGEX:
            return  # Its guard has no room for one more regex.
        found = _Protected(rule, path_start(match).lower())
        for key in [rule.namespace] if _denies(rule) else dict.fromkeys(rule.services()):
            bisect.insort(self._protected[key], found, key=_START)
            if match.path_kind is PathKind.REGEX:
                self._regexes[key].append(found)


def _denies(rule: Rule) -> bool:
    return isinstance(rule.action, Respond) and rule.action.denies
