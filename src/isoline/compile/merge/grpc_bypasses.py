"""Stops calls from getting around a protected gRPC rule through an open HTTP rule to the same Service.

A gRPC rule matches by content type, and a server may accept more types than Envoy counts as gRPC. Such
requests would go on to the HTTP rules, so they get 403. Each rule of either kind adds at most one refusal.
An HTTP rule that transcodes makes calls itself, so it loses the protected methods. If it is a wildcard's,
their REST paths are refused instead.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from isoline.compile.merge.grpc_translation import rest_match
from isoline.compile.regexes import literal_start
from isoline.identity import Ref
from isoline.model.gateways import Conflict, ConflictKind
from isoline.model.matching.matches import Match, PathKind, ValueKind, ValueMatch
from isoline.model.matching.path_escapes import takes_path
from isoline.model.policies.transcoding import RestMethod, Transcoding
from isoline.model.rules import Respond, Rule

_GRPC_CONTENT_TYPE = ValueMatch("content-type", ValueKind.PREFIX, "application/grpc", ignore_case=True)
_FIRST_SEGMENT = re.compile(r"/[^/;%]+(?=[/;%])")
"""A backend may drop `;parameters`, and decode a slash."""
_ANY_SERVICE = "/[^/]+/"
_OF_ANY_SERVICE = re.compile(rf"{re.escape(_ANY_SERVICE)}\w+")
"""The regex of a match that names only a method."""

_Server = tuple[Ref, int] | str
"""A Service's port, or a whole namespace."""


def protects_calls(rule: Rule) -> bool:
    return rule.match.grpc_only and bool(rule.access_controls or _denies(rule))


def without_bypasses(
    rules: Sequence[Rule], broader: Iterable[Rule]
) -> tuple[tuple[Rule, ...], tuple[Conflict, ...]]:
    """`broader` has the wildcard rules that a request meets if it matches none of `rules`."""
    met = [*rules, *broader]
    by_server: dict[_Server, dict[frozenset[object], _HttpRules]] = defaultdict(
        lambda: defaultdict(_HttpRules)
    )
    for position, rule in enumerate(met):
        for server, port in () if rule.match.grpc_only else rule.services():
            for key in (server, port), server.namespace:
                by_server[key][rule.access_controls].add(position, rule)

    refusals: dict[int, dict[Match, Rule]] = defaultdict(dict)
    reported: dict[int, Conflict] = {}
    withheld: dict[int, set[RestMethod]] = defaultdict(set)
    for protected in filter(protects_calls, rules):
        # An HTTP rule with a different protection is assumed to be a deliberate second entry point.
        open_rules = [
            each
            for server in _protected_servers(protected)
            for checks, each in by_server[server].items()
            if checks < protected.access_controls
            or (checks == protected.access_controls and _denies(protected))
        ]
        refused = [found for each in open_rules for found in each.take(protected.match)]
        conflicting = [position for position, _ in refused]
        for position, method in (found for each in open_rules for found in each.transcoded(protected.match)):
            conflicting.append(position)
            if position < len(rules):
                withheld[position].add(method)
            else:  # A wildcard's rule serves other hosts too, so it cannot lose a method.
                refused += ((position, rest_match(*binding)) for binding in method.bindings)
        for position, match in refused:
            refusal = Rule(protected.origin, match, Respond(403), protected.rank, protected.name)
            refusals[min(position, len(rules))].setdefault(match, replace(refusal, within=protected.within))
        for position in conflicting:
            reported.setdefault(
                position, Conflict(met[position].origin, protected.origin, ConflictKind.CALLS)
            )
    found: list[Rule] = []
    for position, rule in enumerate(rules):
        found += (*refusals[position].values(), _without_methods(rule, withheld.get(position, ())))
    return (*found, *refusals[len(rules)].values()), tuple(reported[each] for each in sorted(reported))


def _without_methods(rule: Rule, withheld: Collection[RestMethod]) -> Rule:
    if not withheld or not (transcoding := rule.policies.get(Transcoding)):
        return rule
    if methods := tuple(each for each in transcoding.methods if each not in withheld):
        return replace(
            rule, policies=rule.policies.replacing(Transcoding, [replace(transcoding, methods=methods)])
        )
    return replace(rule, action=Respond(404), policies=rule.policies.without(Transcoding))


class _HttpRules:
    """The positions of the HTTP rules that lead to one server, by path."""

    def __init__(self) -> None:
        self._inside: dict[str, list[tuple[int, Match]]] = defaultdict(list)
        """Rules by the gRPC service that contains all their paths. The empty name has every rule."""
        self._first: dict[tuple[PathKind, str], int] = {}
        self._transcoding: dict[RestMethod, list[int]] = defaultdict(list)
        self._methods: dict[str, list[RestMethod]] = defaultdict(list)
        """The transcoded methods, under the path of each `Exact` gRPC match that takes them."""

    def add(self, position: int, rule: Rule) -> None:
        for method in (method for each in rule.policies.of(Transcoding) for method in each.methods):
            if method not in self._transcoding:
                of_service, _, name = method.path.rpartition("/")
                for path in "", of_service, method.path, _ANY_SERVICE + name:
                    self._methods[path].append(method)
            self._transcoding[method].append(position)
        match = rule.match
        kind, start = match.path_kind, match.path
        if kind is PathKind.REGEX:
            kind, start = PathKind.PREFIX, literal_start(start)
        self._first.setdefault((kind, start), position)
        self._inside[""].append((position, match))
        if service := _FIRST_SEGMENT.match(start if kind is PathKind.PREFIX else f"{start}/"):
            self._inside[service[0]].append((position, match))

    def transcoded(self, calls: Match) -> Iterator[tuple[int, RestMethod]]:
        """Each of these methods that a rule offers over REST, once, with the rule's position."""
        is_indexed = calls.path_kind is not PathKind.REGEX or _OF_ANY_SERVICE.fullmatch(calls.path)
        for method in self._methods.pop(calls.path, ()) if is_indexed else list(self._transcoding):
            if method in self._transcoding and takes_path(calls, method.path):
                yield from ((position, method) for position in self._transcoding.pop(method))

    def take(self, calls: Match) -> Iterator[tuple[int, Match]]:
        """Each match to refuse, with its position. If `calls` names no service, web pages still pass."""
        path = calls.path
        if calls.path_kind is PathKind.REGEX:
            yield next(iter(self._first.values())), Match(PathKind.REGEX, path, headers=(_GRPC_CONTENT_TYPE,))
            return
        if calls.path_kind is PathKind.SEGMENTS:
            for position, match in self._inside.pop(path, ()):
                call = match if path else replace(match, headers=(*match.headers, _GRPC_CONTENT_TYPE))
                yield position, call
        starts = [(PathKind.SEGMENTS, ""), *((PathKind.PREFIX, path[:end]) for end in range(len(path) + 1))]
        if calls.path_kind is PathKind.EXACT:
            service = path.rpartition("/")[0]
            starts += (PathKind.SEGMENTS, service), (PathKind.SEGMENTS, path), (PathKind.EXACT, path)
        if path and (places := [self._first[each] for each in starts if each in self._first]):
            yield min(places), Match(calls.path_kind, path)


def _denies(rule: Rule) -> bool:
    return isinstance(rule.action, Respond) and rule.action.denies


def _protected_servers(rule: Rule) -> Iterable[_Server]:
    """A rule that denies calls and has no backend protects its whole namespace, unless it is a child's."""
    return list(rule.services()) or ([rule.origin.ref.namespace] if _denies(rule) and not rule.within else [])
