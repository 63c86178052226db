"""A call of a protected gRPC rule's methods gets 403 rather than reach its Service through an open HTTP rule.

A gRPC rule takes requests by their content type, of which a server may accept more than Envoy calls gRPC.
Those go on to the HTTP rules. Each rule of either kind causes one refusal at most.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from isoline.compile.regexes import literal_start
from isoline.identity import Ref
from isoline.model.gateways import Conflict, ConflictKind
from isoline.model.matching.matches import Match, PathKind, ValueKind, ValueMatch
from isoline.model.rules import Respond, Rule

_GRPC_CONTENT_TYPE = ValueMatch("content-type", ValueKind.PREFIX, "application/grpc", ignore_case=True)
_FIRST_SEGMENT = re.compile(r"/[^/;%]+(?=[/;%])")
"""A backend may drop `;parameters`, and decode a slash."""

_Server = tuple[Ref, int] | str
"""A Service's port, or a whole namespace."""


def protects_calls(rule: Rule) -> bool:
    return rule.match.grpc_only and bool(rule.access_controls or _denies(rule))


def without_bypasses(
    rules: Sequence[Rule], broader: Iterable[Rule]
) -> tuple[tuple[Rule, ...], tuple[Conflict, ...]]:
    """`broader` are those that a request meets if it matches none of `rules`."""
    met = [*rules, *broader]
    by_server: dict[_Server, dict[frozenset[object], _HttpRules]] = defaultdict(
        lambda: defaultdict(_HttpRules)
    )
    for position, rule in enumerate(met):
        for server, port in () if rule.match.grpc_only else rule.services():
            for key in (server, port), server.namespace:
                by_server[key][rule.access_controls].add(position, rule.match)

    refusals: dict[int, dict[Match, Rule]] = defaultdict(dict)
    reported: dict[int, Conflict] = {}
    for protected in filter(protects_calls, rules):
        # A rule with a protection of its own is taken to be meant as another way in.
        open_rules = (
            each
            for server in _protected_servers(protected)
            for checks, each in by_server[server].items()
            if checks < protected.access_controls
            or (checks == protected.access_controls and _denies(protected))
        )
        for position, match in (found for each in open_rules for found in each.take(protected.match)):
            refusal = Rule(protected.origin, match, Respond(403), protected.rank, protected.name)
            refusals[min(position, len(rules))].setdefault(match, replace(refusal, within=protected.within))
            reported.setdefault(
                position, Conflict(met[position].origin, protected.origin, ConflictKind.CALLS)
            )
    found: list[Rule] = []
    for position, rule in enumerate(rules):
        found += (*refusals[position].values(), rule)
    return (*found, *refusals[len(rules)].values()), tuple(reported[each] for each in sorted(reported))


class _HttpRules:
    """The places of the HTTP rules that lead to one server, by their paths."""

    def __init__(self) -> None:
        self._inside: dict[str, list[tuple[int, Match]]] = defaultdict(list)
        """By the gRPC service that has all their paths. Each is under the empty name too."""
        self._first: dict[tuple[PathKind, str], int] = {}

    def add(self, position: int, match: Match) -> None:
        kind, start = match.path_kind, match.path
        if kind is PathKind.REGEX:
            kind, start = PathKind.PREFIX, literal_start(start)
        self._first.setdefault((kind, start), position)
        self._inside[""].append((position, match))
        if service := _FIRST_SEGMENT.match(start if kind is PathKind.PREFIX else f"{start}/"):
            self._inside[service[0]].append((position, match))

    def take(self, calls: Match) -> Iterator[tuple[int, Match]]:
        """What to refuse, and before which place. A site's pages may have the paths of no named service."""
        path = calls.path
        if calls.path_kind is PathKind.REGEX:
            yield next(iter(self._first.values())), Match(PathKind.REGEX, path, headers=(_GRPC_CONTENT_TYPE,))
            return
        if calls.path_kind is PathKind.SEGMENTS:
            for position, match in self._inside.pop(path, ()):
                yield (
                    position,
                    match if path else replace(match, headers=(*match.headers, _GRPC_CONTENT_TYPE)),
                )
        starts = [(PathKind.SEGMENTS, ""), *((PathKind.PREFIX, path[:end]) for end in range(len(path) + 1))]
        if calls.path_kind is PathKind.EXACT:
            service = path.rpartition("/")[0]
            starts += (PathKind.SEGMENTS, service), (PathKind.SEGMENTS, path), (PathKind.EXACT, path)
        if path and (places := [self._first[each] for each in starts if each in self._first]):
            yield min(places), Match(calls.path_kind, path)


def _denies(rule: Rule) -> bool:
    return isinstance(rule.action, Respond) and rule.action.denies


def _protected_servers(rule: Rule) -> Iterable[_Server]:
    """One that refuses calls and names no backend does so for its own namespace. A child has no such say."""
    return list(rule.services()) or ([rule.origin.ref.namespace] if _denies(rule) and not rule.within else [])
