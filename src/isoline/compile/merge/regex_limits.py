"""Limits what one namespace's regular expressions may cost each request to a host.

The cost of an expression is the size of its RE2 program, or far more if it needs many states. One that starts
with literal text fails at once on other paths, so it counts only for the requests that start with that text.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from isoline.compile.claims import SHARED_RANK, RuleClaim
from isoline.compile.default_gateway.precedence import rank, string_prefix
from isoline.compile.fail_closed import closed
from isoline.compile.merge.regex_states import has_few_states
from isoline.compile.regexes import literal_start, program_size
from isoline.model.gateways import Conflict, ConflictKind
from isoline.model.matching.matches import Match, PathKind, ValueKind, ValueMatch
from isoline.model.rules import Rule

MAX_REQUEST_COST = 20_000
MAX_TOTAL_COST = 250_000
_START_COMPARED = 64


_Position = tuple[int, int]
"""The index of a claim, and of a rule in it."""


def within_regex_limits(claims: list[RuleClaim]) -> tuple[list[RuleClaim], tuple[Conflict, ...]]:
    """Rules over the limit are dropped, or fail closed if they have a protection."""
    by_namespace: dict[str, dict[_Position, Rule]] = defaultdict(dict)
    for number, claim in enumerate(claims):
        for position, rule in enumerate(claim.rules):
            match = rule.match
            has_tests = match.headers or match.query
            if match.path_kind is PathKind.REGEX or (has_tests and _value_regexes(match)):
                by_namespace[rule.origin.ref.namespace][number, position] = rule
    refused = {place: rules[place] for rules in by_namespace.values() for place in _refused(rules)}
    if not refused:
        return claims, ()
    protections = _RefusedProtections([each for each in refused.values() if each.is_protected])
    reported = {each.origin for each in refused.values()}
    kept = []
    for number, claim in enumerate(claims):
        rules = []
        for position, rule in enumerate(claim.rules):
            if (number, position) in refused:
                rules += [_without_regexes(rule)] if rule.is_protected else []
            elif protections.is_reached_by(rule):
                rules.append(closed(rule))
                reported.add(rule.origin)
            else:
                rules.append(rule)
        kept.append(replace(claim, rules=tuple(rules)))
    return kept, tuple(Conflict(each, each, ConflictKind.REGEX_LIMIT) for each in sorted(reported, key=repr))


def _path_regexes(match: Match) -> list[str]:
    return [match.path] if match.path_kind is PathKind.REGEX else []


def _value_regexes(match: Match) -> list[str]:
    return [each.value for each in (*match.headers, *match.query) if each.kind is ValueKind.REGEX]


def _regexes(rule: Rule) -> list[str]:
    match = _tested(rule)
    return _path_regexes(match) + _value_regexes(match)


def _tested(rule: Rule) -> Match:
    """Beside a regex path, a redirect's regex is a test of a header, which other requests pay for too."""
    match = rule.match
    if match.path_kind is PathKind.REGEX and rule.redirect and (change := rule.redirect.path):
        return replace(match, headers=(*match.headers, ValueMatch(":path", ValueKind.REGEX, change.pattern)))
    return match


def _worst_cost(pattern: str) -> int:
    return 5000 + 20 * program_size(pattern)


def _cost(pattern: str) -> int:
    return program_size(pattern) if has_few_states(pattern) else _worst_cost(pattern)


def _refused(rules: dict[_Position, Rule]) -> Iterator[_Position]:
    """Protected rules are admitted first, then the smallest. Rules with many states are admitted last."""
    if sum(_worst_cost(each) for rule in rules.values() for each in _regexes(rule)) <= MAX_REQUEST_COST:
        return
    sizes = {place: sum(map(program_size, _regexes(rule))) for place, rule in rules.items()}
    in_all, load, last = 0, _Load(), []
    order = sorted(rules, key=lambda at: (not rules[at].is_protected, sizes[at], *_sort_key(rules[at])))
    for place in order:
        in_all += sizes[place]  # Even if it is refused, since counting its states takes time too.
        if in_all <= MAX_TOTAL_COST and not all(map(has_few_states, _regexes(rules[place]))):
            last.append(place)
        elif in_all > MAX_TOTAL_COST or not load.admits(_tested(rules[place])):
            yield place
    yield from (place for place in last if not load.admits(_tested(rules[place])))


class _Load:
    """The cost of the matches admitted so far, by the literal start of their paths."""

    def __init__(self) -> None:
        self._own = Counter[str]()
        self._heaviest = Counter[str]()
        """The highest cost that any request has from this start and from longer ones."""

    def admits(self, match: Match) -> bool:
        own, heaviest = self._own, self._heaviest
        of_path = sum(map(_cost, _path_regexes(match)))
        of_values = sum(map(_cost, _value_regexes(match)))  # Envoy tests headers before the path.
        start = _start(match)[:_START_COMPARED]
        starts = [start[:end] for end in range(len(start), -1, -1)]
        paid = sum(own[shorter] for shorter in starts[1:]) + heaviest[start] + of_path
        if max(paid, heaviest[""]) + of_values > MAX_REQUEST_COST:
            return False
        own[start] += of_path
        heaviest[start] += of_path
        for longer, shorter in itertools.pairwise(starts):
            heaviest[shorter] = max(heaviest[shorter], own[shorter] + heaviest[longer])
        own[""] += of_values
        heaviest[""] += of_values
        return True


def _sort_key(rule: Rule) -> tuple[object, ...]:
    """Breaks ties whatever the order of the claims."""
    return rule.origin.ref, rule.origin.field[:3], repr((rule.origin.field, rule.match, rule.rank))


def _start(match: Match) -> str:
    return literal_start(match.path) if match.path_kind is PathKind.REGEX else match.path


def _without_regexes(rule: Rule) -> Rule:
    """A closed rule on the regex's literal prefix. It ranks as that prefix, so longer paths still win."""
    match = rule.match
    match = replace(match, headers=_present(match.headers), query=_present(match.query))
    if match.path_kind is not PathKind.REGEX:
        return closed(replace(rule, match=match))
    prefix = string_prefix(_start(match) or "/")
    match = replace(match, path_kind=prefix.path_kind, path=prefix.path)
    if rule.within or match.grpc_only:
        return closed(replace(rule, match=match))
    # Counting one more character puts it before a rule with this very prefix.
    place = (*rank(match, lost=1)[:SHARED_RANK], *rule.rank[SHARED_RANK:])
    return closed(replace(rule, match=match, rank=place))


def _present(tests: tuple[ValueMatch, ...]) -> tuple[ValueMatch, ...]:
    return tuple(
        ValueMatch(each.name, ValueKind.PRESENT, "") if each.kind is ValueKind.REGEX else each
        for each in tests
    )


class _RefusedProtections:
    """The refused protected paths, which their own namespace's rules must not serve in their place."""

    def __init__(self, refused: Sequence[Rule]) -> None:
        self._ranks: dict[tuple[str, str], tuple[int | str, ...]] = {}
        """The best rank of a refused rule, by its namespace and the literal start of its path."""
        self._shorter: dict[tuple[str, str], tuple[int | str, ...]] = {}
        self._checks: dict[str, set[object]] = defaultdict(set)
        for rule in refused:
            self._checks[rule.origin.ref.namespace] |= rule.access_controls or {object()}
            if rule.match.path_kind is PathKind.REGEX and not (rule.within or rule.match.grpc_only):
                namespace, place = rule.origin.ref.namespace, rule.rank[:SHARED_RANK]
                start = _start(rule.match)[:_START_COMPARED]
                self._ranks[namespace, start] = min(place, self._ranks.get((namespace, start), place))
                for end in range(len(start)):
                    key = namespace, start[:end]
                    self._shorter[key] = min(place, self._shorter.get(key, place))

    def is_reached_by(self, rule: Rule) -> bool:
        if not self._ranks or self._checks[rule.origin.ref.namespace] <= rule.access_controls:
            return False
        namespace, start = rule.origin.ref.namespace, _start(rule.match)[:_START_COMPARED]
        others = [self._ranks.get((namespace, start[:end])) for end in range(len(start) + 1)]
        if rule.match.path_kind is PathKind.REGEX:
            others.append(self._shorter.get((namespace, start)))
        return any(each is not None and each <= rule.rank[:SHARED_RANK] for each in others)
