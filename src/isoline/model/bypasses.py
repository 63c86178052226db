"""Finds the broader rules that would take `/ADMIN` or `/admin;x` to the backend of `/admin`, unchecked."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from isoline.model.matching.matches import Match, PathKind
from isoline.model.matching.regex_syntax import means_case, path_start
from isoline.model.policies.base import Policy
from isoline.model.policies.body_limit import BodyLimit
from isoline.model.preflights import with_weighted_groups
from isoline.model.rules import Forward, Layer, Respond, Rule

_MOST_GUARDS = 4
"""For one rule, so that a host's routes stay linear in its rules. The last covers all the rest."""
_PREFIX_AS_REGEX = re.compile(
    r"(?:\(\?i\))?\^?(\(\?:)?(?P<start>[-\w/]*)(?(1)\))(?:\.\*|\(\.\*\))\$?", re.ASCII
)

_Checks = frozenset[Policy] | None
"""None for a rule that refuses every request."""


@dataclass(eq=False)
class _Guarded:
    rule: Rule
    path: str
    """In lower case."""
    guards: list[Match] = field(default_factory=list)


def bypasses(rules: Sequence[Rule]) -> dict[int, list[tuple[Rule, Match]]]:
    """By position, the earlier rules whose checks a rule would skip, with the requests that could do so."""
    found = defaultdict[int, list[tuple[Rule, Match]]](list)
    if not any(each.policies or _denies(each) for each in rules[:-1]):
        return found
    prefixes = list(map(_prefix, rules))
    earlier = _Earlier({_start(each) for each in prefixes if each})
    for at, (rule, weighted_group) in enumerate(with_weighted_groups(rules)):
        if prefix := prefixes[at]:
            for each in earlier.bypassed_by(rule, prefix):
                each.guards.append(prefix)
                found[at].append((each.rule, prefix if len(each.guards) < _MOST_GUARDS else Match()))
        for member in weighted_group:
            earlier.add(member)
    return found


def is_guarded_in_any_case(match: Match) -> bool:
    path = match.path
    if match.path_kind is PathKind.REGEX and (path.startswith("(?i)") or means_case(path)):
        return False
    return path.lower() != path.upper()


class _Earlier:
    """The rules that may need a guard, by Service port, the start of their paths, and their checks.

    A rule that only refuses has no Service, and stands for its namespace's.
    """

    def __init__(self, prefixes: set[str]) -> None:
        self._prefixes = prefixes
        self._under: dict[tuple[Hashable, str], dict[_Checks, list[_Guarded]]] = {}
        self._regexes: dict[tuple[Hashable, str], dict[_Checks, list[_Guarded]]] = {}
        """These may also match under a prefix that is longer than their start."""

    def add(self, rule: Rule) -> None:
        checks = None if _denies(rule) else _checks(rule)
        if checks == frozenset() or not _needs_guards(rule):
            return
        guarded, start = _Guarded(rule, rule.match.path.lower()), path_start(rule.match).lower()
        places = [(self._under, each) for each in _beginnings(start) if each in self._prefixes]
        if rule.match.path_kind is PathKind.REGEX:
            places.append((self._regexes, start))
        for key in [rule.namespace] if checks is None else dict.fromkeys(rule.services()):
            for index, text in places:
                index.setdefault((key, text), {}).setdefault(checks, []).append(guarded)

    def bypassed_by(self, rule: Rule, prefix: Match) -> list[_Guarded]:
        start, path, found = _start(prefix), prefix.path.lower(), list[_Guarded]()
        places = [(self._under, start)]
        if self._regexes:
            places += ((self._regexes, each) for each in _beginnings(start)[:-1])
        for key in (*rule.services(), rule.namespace):
            for groups in filter(None, (index.get((key, text)) for index, text in places)):
                for checks in [each for each in groups if not _holds(rule, each)]:
                    if left := [each for each in groups[checks] if len(each.guards) < _MOST_GUARDS]:
                        groups[checks] = left
                        found += (each for each in left if each.path != path or _extends(prefix, each.rule))
                    else:
                        del groups[checks]
        return [each for each in dict.fromkeys(found) if prefix not in each.guards]


def _prefix(rule: Rule) -> Match | None:
    """The match of a rule that forwards every path under a prefix, even if a regex says so."""
    match = rule.match
    if not isinstance(rule.action, Forward) or match.path_kind is PathKind.EXACT:
        return None
    if match.path_kind is not PathKind.REGEX:
        return match
    if not (found := _PREFIX_AS_REGEX.fullmatch(match.path)):
        return None
    if f"{match.under}/".startswith(found["start"]):
        return replace(match, path_kind=PathKind.SEGMENTS, path=match.under, under="")
    return None if match.under else replace(match, path_kind=PathKind.PREFIX, path=found["start"])


def _start(prefix: Match) -> str:
    return prefix.path.lower() + "/" * (prefix.path_kind is PathKind.SEGMENTS)


def _beginnings(text: str) -> list[str]:
    return [text[:end] for end in range(len(text) + 1)]


def _extends(prefix: Match, rule: Rule) -> bool:
    """The characters `/a` take `/a;x`, which the exact path or the segment `/a` leaves."""
    own = rule.match
    return (
        prefix.path == own.path
        and prefix.path_kind is PathKind.PREFIX
        and own.path_kind is not PathKind.PREFIX
    )


def _needs_guards(rule: Rule) -> bool:
    match = rule.match
    if rule.within and rule.within.match.path_kind is PathKind.REGEX:
        return False  # Its guard has no room for one more regex.
    if rule.is_protected:  # A guard right after the rule refuses its other spellings, but not other cases.
        return is_guarded_in_any_case(match)
    return bool(match.path.strip("/"))


def _checks(rule: Rule) -> frozenset[Policy]:
    """Without a body limit that is only a controller's default, since nobody chose it for this path."""
    defaults = [
        one for each in rule.applied if each.layer is Layer.DEFAULT for one in each.policies.of(BodyLimit)
    ]
    limits = (each.normalized() for each in rule.policies if each.guards_path and each not in defaults)
    return rule.access_controls.union(limits)


def _holds(rule: Rule, checks: _Checks) -> bool:
    return checks is not None and all(any(own.implies(each) for own in rule.policies) for each in checks)


def _denies(rule: Rule) -> bool:
    return isinstance(rule.action, Respond) and rule.action.denies
