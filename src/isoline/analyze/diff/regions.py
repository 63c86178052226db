"""Splits all requests by the first match that each meets in two lists, with an example of each part.

A request is a value for each subject: the path, the method, a header, a query parameter. The search fixes
one subject after another, to one example for each way in which the matches that are still possible can
judge it. Sets of matches are bits of an integer, the old list's below the new one's.
"""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from isoline.analyze.diff.example_texts import TooComplexError, example_texts
from isoline.analyze.simulate.matching import (
    HOST,
    METHOD,
    PATH,
    QUERY,
    SCHEME,
    TARGET,
    conditions,
    passes,
    pattern_of,
)
from isoline.model.edge import Edge
from isoline.model.matching.matches import Match, ValueKind, ValueMatch
from isoline.model.matching.regex_syntax import set_bits

MAX_STEPS = 200_000

Values = tuple[tuple[str, str], ...]
"""By subject. A header or a query parameter that is not named is absent."""

_METHODS = ("GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS", "TRACE")
# What normalising leaves of a path: no dot segments, and no escapes of what needs none.
_NO_SLASH = r"[-\w~!$&'()*+,:=@\[\]]|%(?i:0[1-9a-f]|[189a-f][0-9a-f]|2[0-9a-c]|3[a-f]|[46]0|5[bde]|7[bcdf])"
_CHARACTER = f"(?:{_NO_SLASH}|%(?i:2f|5c))"
_HEADER_VALUES = r"(?:[!-~\x80-\xff](?:[\t -~\x80-\xff]*[!-~\x80-\xff])?)?"
_QUERY_VALUES = r"[!\"$%'-~]*"


class Region(NamedTuple):
    old: int
    new: int
    example: Values


class Comparison(NamedTuple):
    """Both lists end with a match for everything."""

    old: tuple[Match, ...]
    new: tuple[Match, ...]
    changed: int
    """The matches that differ between the lists. Requests that meet none of them are skipped."""
    spellings: int
    """The matches that guard against other spellings of a protected path."""
    special_paths: tuple[str, ...]
    """Patterns of paths that need examples of their own."""
    scheme: str
    edge: Edge


@functools.lru_cache(maxsize=1024)
def regions(comparison: Comparison, possible: int) -> tuple[Region, ...]:
    """`possible` are the matches that the request's Host satisfies. Raises TooComplexError."""
    return tuple(_Search(comparison).all(possible))


def host_tests(matches: tuple[Match, ...]) -> dict[ValueMatch, int]:
    return _tests(matches).get(HOST, {})


def still_matching(tests: dict[ValueMatch, int], live: int, value: str) -> int:
    for test, users in tests.items():
        if not passes(test, [value]):
            live &= ~users
    return live


@functools.lru_cache(maxsize=16)
def _tests(matches: tuple[Match, ...]) -> dict[str, dict[ValueMatch, int]]:
    """The tests on each subject, each with the set of matches that use it."""
    found: dict[str, dict[ValueMatch, int]] = {}
    for position, match in enumerate(matches):
        for test, _ in conditions(match):
            users = found.setdefault(test.name, {})
            users[test] = users.get(test, 0) | 1 << position
    return found


def _domain(edge: Edge, in_parameters: str) -> str:
    name, parameters = rf"(?:\.{{0,2}}{_CHARACTER}|\.\.\.)(?:\.|{_CHARACTER})*", f";(?:[.;]|{in_parameters})*"
    segment = f"(?:{name}(?:{parameters})?|{parameters})"
    return f"(?:/{segment})+/?|/" if edge.merge_slashes else f"(?:/{segment}?)+"


def _union(sets: Iterable[int]) -> int:
    return functools.reduce(int.__or__, sets, 0)


class _Search:
    def __init__(self, comparison: Comparison) -> None:
        self._comparison, self._matches = comparison, comparison.old + comparison.new
        self._tests = _tests(self._matches)
        self._old = (1 << len(comparison.old)) - 1
        self._steps = 0

    def all(self, possible: int) -> Iterator[Region]:
        shown: set[tuple[int, int, frozenset[int]]] = set()
        for path, live, special_paths in self._paths(possible):
            for region in self._split(live, ((PATH, path),)):
                if (key := (region.old, region.new, special_paths)) not in shown:
                    shown.add(key)
                    yield region

    def _paths(self, live: int) -> Iterator[tuple[str, int, frozenset[int]]]:
        """With escaped slashes in its ;parameters, one path can spell any set of protected paths at once.

        That would explode, so the guards against other spellings are searched without such slashes.
        """
        comparison = self._comparison
        tests = {test: users for test, users in self._tests.get(PATH, {}).items() if users & live}
        guards = {test: users for test, users in tests.items() if users & comparison.spellings}
        if guards:
            yield from self._paths_in(_domain(comparison.edge, _NO_SLASH), tests, live)
        others = {test: users for test, users in tests.items() if test not in guards}
        for path, passed, special_paths in self._paths_in(_domain(comparison.edge, _CHARACTER), others, live):
            yield path, still_matching(guards, passed, path), special_paths

    def _paths_in(
        self, domain: str, tests: dict[ValueMatch, int], live: int
    ) -> Iterator[tuple[str, int, frozenset[int]]]:
        comparison = self._comparison
        anywhere = live & ~_union(tests.values())
        users = [*tests.values()]
        wanted = frozenset(number for number, each in enumerate(users) if each & comparison.changed)
        twice = _union(map(int.__and__, users, itertools.accumulate(users, int.__or__, initial=0)))
        paired = frozenset(number for number, each in enumerate(users) if each & twice)
        patterns = (*map(pattern_of, tests), *comparison.special_paths)
        wants_all = anywhere & comparison.changed & ~comparison.spellings
        for path, matched in example_texts(domain, patterns, None if wants_all else wanted).items():
            passed = anywhere | _union(users[each] for each in matched if each < len(users))
            passed &= ~_union(users[each] for each in paired - matched)
            yield path, passed & live, frozenset(each for each in matched if each >= len(users))

    def _split(self, start: int, path: Values) -> Iterator[Region]:
        pending = [(start, frozenset({PATH, HOST}), path)]
        seen: set[tuple[int, frozenset[str]]] = set()
        while pending:
            live, fixed, values = pending.pop()
            old = self._possible_winners(live & self._old, fixed)
            new = self._possible_winners(live & ~self._old, fixed)
            live = old | new
            subjects = [subject for position in set_bits(live) for subject in self._open(position, fixed)]
            tested = {test.name for each in set_bits(live) for test, _ in conditions(self._matches[each])}
            key = live, fixed & tested
            if not live & self._comparison.changed or key in seen:
                continue
            seen.add(key)
            self._steps += 1 + len(subjects) // 16
            if self._steps > MAX_STEPS:
                raise TooComplexError
            if not subjects:
                yield Region(next(set_bits(old)), next(set_bits(new)) - len(self._comparison.old), values)
                continue
            subject = subjects[0]
            for value, left in reversed([*self._examples(subject, live)]):
                pending.append(
                    (left, fixed | {subject}, values if value is None else (*values, (subject, value)))
                )

    def _open(self, position: int, fixed: frozenset[str]) -> list[str]:
        return [test.name for test, _ in conditions(self._matches[position]) if test.name not in fixed]

    def _possible_winners(self, live: int, fixed: frozenset[str]) -> int:
        """The matches of `live`, up to the first that has no condition left to decide."""
        sure = next(position for position in set_bits(live) if not self._open(position, fixed))
        return live & (2 << sure) - 1

    def _examples(self, subject: str, live: int) -> Iterator[tuple[str | None, int]]:
        tests = {test: users for test, users in self._tests[subject].items() if users & live}
        if subject == METHOD:
            named = (test.value for test in tests if test.kind is ValueKind.EXACT)
            methods = dict.fromkeys((*_METHODS, *named))
            yield from ((method, still_matching(tests, live, method)) for method in methods)
            return
        if subject == TARGET:  # It ties the path to the query, which the search fixes one by one.
            raise TooComplexError
        if subject in (SCHEME, "x-forwarded-proto"):  # The connection decides them.
            yield None, still_matching(tests, live, self._comparison.scheme)
            return
        yield None, live & ~_union(users for test, users in tests.items() if not passes(test, []))
        if subject.startswith(QUERY) and re.search("[#&=]", subject):
            return
        header_values = "websocket" if subject == "upgrade" else _HEADER_VALUES
        domain = _QUERY_VALUES if subject.startswith(QUERY) else header_values
        for value, matched in example_texts(domain, tuple(map(pattern_of, tests))).items():
            failed = (
                users for i, (test, users) in enumerate(tests.items()) if (i in matched) == test.negated
            )
            yield value, live & ~_union(failed)
