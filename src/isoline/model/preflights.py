"""Rules for CORS preflights, which have neither the method nor the headers of the request they ask about.

A preflight lists them in its Access-Control-Request-* headers, so it is matched on those. These rules
answer directly and have no backend, so they cannot bypass a protection.
"""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from isoline.model.matching.matches import Match, PathKind, ValueKind, ValueMatch
from isoline.model.matching.path_escapes import takes_path
from isoline.model.matching.regex_syntax import path_start
from isoline.model.policies.address_filter import AddressFilter
from isoline.model.policies.base import Policies
from isoline.model.policies.cors import Cors, origin_regex
from isoline.model.rules import WHOLE, Respond, RouteKind, Rule

_METHOD, _HEADERS = "access-control-request-method", "access-control-request-headers"
_IS_PREFLIGHT = (ValueMatch("origin", ValueKind.REGEX, ".+"), ValueMatch(_METHOD, ValueKind.REGEX, ".+"))
_ALSO_IN_PREFLIGHTS = re.compile(r"host|origin|referer|user-agent|(:|sec-|x-forwarded-|access-control-).*")
_MAY_GO_UNNAMED = ("accept", "accept-language", "content-language", "content-type", "cookie", "range")
_NO_ORIGIN = Cors((), (), (), (), False, None)


def with_preflights(rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
    """A host's rules, each followed by the rules for its preflights."""
    if not any(rule.policies.of(Cors) and (rule.match.method or rule.match.headers) for rule in rules):
        return rules
    routed = {_url(rule.match) for rule in rules if _takes_every_preflight(rule.match)}
    own: list[list[Rule]] = []
    last: list[Rule] = []
    for rule, weighted_group in with_weighted_groups(rules):
        owner = next((each for each in weighted_group if each.policies.of(Cors)), None)
        cors = owner and owner.policies.get(Cors)
        if owner and cors and not rule.match.grpc_only and _url(rule.match) not in routed:
            own.append([_answer(owner, each, cors) for each in _in_order(rule.match, cors)])
            last += [_answer(owner, each, cors) for each in _as_last_resort(rule.match, cors)]
        else:
            own.append([])

    backwards, later = last[::-1], [(_start(each.match), each) for each in last]
    for rule, answers in zip(reversed(rules), reversed(own), strict=True):
        backwards += [*_refusals(rule, later), *reversed(answers), rule]
        later += [(_start(each.match), each) for each in answers]
    return tuple(reversed(backwards))


def with_weighted_groups(rules: Iterable[Rule]) -> Iterator[tuple[Rule, tuple[Rule, ...]]]:
    """Pairs each rule with the group of rules that split its match by weight, or () if it is not their last.

    The last of a group takes all that the others leave, so synthetic routes for the group go after it.
    """
    unfinished: dict[Match, list[Rule]] = {}
    for rule in rules:
        if rule.up_to < WHOLE:
            unfinished.setdefault(rule.match, []).append(rule)
            yield rule, ()
        else:  # Few hosts have such groups, and a match is slow to hash.
            yield rule, (*unfinished.pop(rule.match, ()), rule) if unfinished else (rule,)


def _in_order(match: Match, cors: Cors) -> Iterator[Match]:
    """The preflights that a rule answers at its own place in the order."""
    if _tests_method(match):
        exact = _preflight(match)
        yield from _from_allowed_origins(exact, cors) if cors.forwards_other_preflights else [exact]
    if any(map(_needs_header, match.headers)):
        # The real request's header values may match another rule, which may allow other origins.
        yield from _from_allowed_origins(_preflight(_by_names(match)), cors)


def _as_last_resort(match: Match, cors: Cors) -> Iterator[Match]:
    """The preflights that a rule answers only if no other rule of the host does."""
    named = tuple(each for each in match.headers if each.name not in _MAY_GO_UNNAMED)
    if named != match.headers:
        yield from _from_allowed_origins(_preflight(_by_names(replace(match, headers=named))), cors)
    elif any(map(_needs_header, named)) and not cors.forwards_other_preflights:
        yield _preflight(_by_names(match))


def _refusals(rule: Rule, later: Iterable[tuple[str, Rule]]) -> Iterator[Rule]:
    """Rules that deny preflights, so that no later rule approves a request that `rule` would get."""
    cors = rule.policies.get(Cors)
    if not _tests_method(rule.match) or (cors and not cors.forwards_other_preflights):
        return
    asked, start = _preflight(rule.match), _start(rule.match)
    overlapping = (
        each.match
        for other, each in later
        if (start.startswith(other) or other.startswith(start)) and each.policies.get(Cors) != cors
    )
    for match in dict.fromkeys(_intersection(asked, each) for each in overlapping):
        if match:
            yield _answer(rule, match, _NO_ORIGIN)


def _intersection(one: Match, other: Match) -> Match | None:
    """A match for all preflights that both take, and none outside `one`. None if they cannot overlap."""
    headers = tuple(dict.fromkeys(one.headers + other.headers))
    methods = (each for each in headers if each.name == _METHOD and each.kind is ValueKind.EXACT)
    if sum(not each.negated for each in methods) > 1:
        return None
    both = replace(one, headers=headers, query=tuple(dict.fromkeys(one.query + other.query)))
    if PathKind.REGEX in (one.path_kind, other.path_kind) or takes_path(other, one.path):
        return both
    return replace(both, path_kind=other.path_kind, path=other.path) if takes_path(one, other.path) else None


def _start(match: Match) -> str:
    """The start of every matching path, up to the first escape, since its case may vary."""
    return path_start(match).partition("%")[0]


def _answer(rule: Rule, match: Match, cors: Cors) -> Rule:
    return Rule(
        rule.origin,
        match,
        Respond(200, kind=RouteKind.PREFLIGHT),
        rule.rank,
        rule.name,
        response_headers=rule.response_headers,
        policies=Policies((*rule.policies.of(AddressFilter), cors)),
        within=rule.within,
        applied=rule.applied,
    )


def _preflight(match: Match) -> Match:
    headers = [replace(each, name=_METHOD) if each.name == ":method" else each for each in match.headers]
    method = [ValueMatch(_METHOD, ValueKind.EXACT, match.method)] if match.method else []
    return replace(match, method="OPTIONS", headers=(*_IS_PREFLIGHT, *method, *headers))


def _by_names(match: Match) -> Match:
    def named(header: ValueMatch) -> ValueMatch:
        return ValueMatch(_HEADERS, ValueKind.REGEX, f"(?i)(?:.*, *)?{re.escape(header.name)}(?: *,.*)?")

    headers = (named(each) if _needs_header(each) else each for each in match.headers)
    return replace(match, headers=tuple(headers))


def _from_allowed_origins(match: Match, cors: Cors) -> Iterator[Match]:
    if "*" in cors.origins:
        yield match
        return
    listed = "|".join(map(origin_regex, cors.origins))
    for pattern in filter(None, (listed and f"(?i){listed}", *cors.origin_patterns)):
        yield replace(match, headers=(*match.headers, ValueMatch("origin", ValueKind.REGEX, pattern)))


def _needs_header(header: ValueMatch) -> bool:
    """Whether the test needs a header that a preflight lacks."""
    takes_absence = header.negated and (header.kind is ValueKind.PRESENT or header.absent_is_empty)
    return not (takes_absence or _ALSO_IN_PREFLIGHTS.fullmatch(header.name))


def _tests_method(match: Match) -> bool:
    return match.method not in (None, "OPTIONS") or any(each.name == ":method" for each in match.headers)


def _takes_every_preflight(match: Match) -> bool:
    return match.method == "OPTIONS" and all(each.name == _METHOD for each in match.headers)


def _url(match: Match) -> Match:
    return replace(match, method=None, headers=())
