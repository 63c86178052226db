"""Refusals that keep a gRPC rule's protections from being passed by way of an HTTP rule.

A gRPC rule takes requests by their content type, of which a server may accept more than the proxy knows.
Those would go on to the HTTP rules, and so perhaps to the same server.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from isoline.compile.regexes import literal_start
from isoline.identity import Ref
from isoline.model.matches import Match, PathKind, ValueKind, ValueMatch
from isoline.model.proxy import Overruling, Shadow
from isoline.model.rules import Forward, Respond, Rule

_LIKE_A_CALL = ValueMatch("content-type", ValueKind.PREFIX, "application/grpc", ignore_case=True)
_PREFIXES = PathKind.SEGMENTS, PathKind.PREFIX
_SEGMENT_ENDS = "/;%"
"""A backend may drop `;parameters`, and decode a slash."""


def protects_calls(rule: Rule) -> bool:
    return rule.match.grpc_only and bool(rule.checks or _denies(rule))


def without_bypasses(
    rules: Sequence[Rule], broader: Iterable[Rule]
) -> tuple[tuple[Rule, ...], tuple[Shadow, ...]]:
    """`broader` are those that a request meets if it matches none of `rules`."""
    met = [*rules, *broader]
    refusals: dict[int, dict[Match, Rule]] = defaultdict(dict)
    shadows = set()
    for position, guarded in enumerate(rules):
        if not protects_calls(guarded):
            continue
        ways = [at for at in range(position + 1, len(met)) if _gets_around(met[at], guarded)]
        losers, whole = [met[at] for at in ways], _refusal(guarded)
        for at in ways:
            refusal = _only_for(met[at].match, whole)
            refusals[min(at, len(rules))].setdefault(refusal.match, refusal)
            if _reaches_past(met[at].match, refusal.match):
                losers += (rule for rule in met[at:] if _is_http_rival(rule, refusal))
            if refusal is whole:
                break
        shadows |= {Shadow(rule.origin, guarded.origin, Overruling.CALLS) for rule in losers}
    found: list[Rule] = []
    for position, rule in enumerate(rules):
        found += (*refusals[position].values(), rule)
    return (*found, *refusals[len(rules)].values()), tuple(sorted(shadows, key=repr))


def _gets_around(rule: Rule, guarded: Rule) -> bool:
    """One with a protection of its own is taken to be meant as another way in."""
    if not (servers := _servers(rule)) or not _is_http_rival(rule, guarded):
        return False
    if _denies(guarded):  # It names no server, so any may be the one. A child has no such say.
        return guarded.within is None and rule.checks <= guarded.checks
    return not servers.isdisjoint(_servers(guarded)) and rule.checks < guarded.checks


def _is_http_rival(rule: Rule, guarded: Rule) -> bool:
    return not rule.match.grpc_only and _may_overlap(rule.match, guarded.match)


def _refusal(guarded: Rule) -> Rule:
    match = replace(guarded.match, grpc_only=False)
    if match.path_kind is PathKind.REGEX or not match.path:  # A site's pages may have these paths too.
        match = replace(match, headers=(*match.headers, _LIKE_A_CALL))
    if _denies(guarded):
        match = replace(match, method="POST")
    return Rule(guarded.origin, match, Respond(403), guarded.rank, guarded.name, within=guarded.within)


def _only_for(way: Match, refusal: Rule) -> Rule:
    """If the way has just some of a service's paths, the others are left to the rules after it."""
    match = refusal.match
    is_service = match.path and match.path_kind in _PREFIXES
    if (
        is_service
        and way.path_kind is not PathKind.REGEX
        and way.path.startswith(f"{match.path.rstrip('/')}/")
    ):
        return replace(refusal, match=replace(match, path_kind=way.path_kind, path=way.path))
    return refusal


def _reaches_past(way: Match, refused: Match) -> bool:
    """Whether the way's refusal may take requests that the way would have left to later rules."""
    if way != Match(way.path_kind, way.path):
        return True
    if way.path_kind in _PREFIXES:
        return not _may_take(way, _start(refused))
    return (way.path_kind, way.path) != (refused.path_kind, refused.path)


def _denies(rule: Rule) -> bool:
    return isinstance(rule.action, Respond) and rule.action.denies


def _servers(rule: Rule) -> set[tuple[Ref, int]]:
    backends = rule.action.backends if isinstance(rule.action, Forward) else ()
    return {(each.upstream.service, each.upstream.port) for each in backends if each.upstream}


def _start(match: Match) -> str:
    return literal_start(match.path) if match.path_kind is PathKind.REGEX else match.path


def _may_overlap(one: Match, other: Match) -> bool:
    return _may_take(one, _start(other)) or _may_take(other, _start(one))


def _may_take(match: Match, path: str) -> bool:
    start = _start(match)
    if path == start or match.path_kind is PathKind.EXACT:
        return path == start
    if match.path_kind is PathKind.SEGMENTS:
        return path.startswith(tuple(start + end for end in _SEGMENT_ENDS))
    return path.startswith(start)
