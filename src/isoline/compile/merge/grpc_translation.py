"""Adds rules for the gRPC-Web and REST requests that Envoy translates into a gRPC rule's calls.

Each comes directly after its gRPC rule and has the same action. A method that an earlier rule protects
must not be reachable through a later, broader one, which is why this needs all the rules of a host.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from isoline.model.matching.matches import Match, PathKind, ValueKind, ValueMatch
from isoline.model.matching.path_escapes import takes_path
from isoline.model.policies.cors import Cors
from isoline.model.policies.grpc_web import GrpcWeb
from isoline.model.policies.transcoding import RestMethod, Transcoding
from isoline.model.rules import Respond, Rule

_WEB = ValueMatch("content-type", ValueKind.PREFIX, "application/grpc-web")
_PREFLIGHT = ValueMatch("access-control-request-method", ValueKind.PRESENT, "")
_LONGEST_REGEX = 3000
"""In characters, which keeps its program well under Envoy's limit."""


def with_translated_rules(rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
    calls = {position: rule.policies for position, rule in enumerate(rules) if rule.match.grpc_only}
    if not any(each.of(GrpcWeb) or each.of(Transcoding) for each in calls.values()):
        return rules
    last_web = max((position for position, each in calls.items() if each.of(GrpcWeb)), default=0)
    found: list[Rule] = []
    for position, rule in enumerate(rules):
        policies = rule.policies
        if not rule.match.grpc_only:
            found.append(rule)
            continue
        found.append(replace(rule, policies=policies.without(GrpcWeb, Transcoding)))
        web = replace(rule.match, grpc_only=False, headers=(*rule.match.headers, _WEB))
        if policies.of(GrpcWeb):
            found += _with_preflights(replace(rule, policies=policies.without(Transcoding)), [web])
        elif rule.blocks_fallthrough and position < last_web:
            found.append(Rule(rule.origin, web, Respond(404), rule.rank, rule.name, up_to=rule.up_to))
        if transcoding := policies.get(Transcoding):
            found += _rest(rule, transcoding, rules[:position])
    return tuple(found)


def _rest(rule: Rule, transcoding: Transcoding, earlier: Sequence[Rule]) -> Iterator[Rule]:
    others = [each for each in earlier if each.match.grpc_only and each.origin != rule.origin]
    methods = tuple(
        method
        for method in transcoding.methods
        if takes_path(rule.match, method.path) and not any(_blocks(each, method) for each in others)
    )
    patterns: dict[str, list[str]] = defaultdict(list)
    for method in methods:
        for verb, pattern in method.bindings:
            joined = patterns[verb]
            if joined and len(joined[-1]) + len(pattern) < _LONGEST_REGEX:
                joined[-1] += f"|{pattern}"
            else:
                joined.append(pattern)
    matches = [
        rest_match(verb, regex, rule.match.headers) for verb, joined in patterns.items() for regex in joined
    ]
    policies = rule.policies.without(GrpcWeb).replacing(Transcoding, [replace(transcoding, methods=methods)])
    return _with_preflights(replace(rule, policies=policies), matches)


def rest_match(verb: str, regex: str, headers: tuple[ValueMatch, ...] = ()) -> Match:
    return Match(PathKind.REGEX, regex, None if verb == "*" else verb, headers)


def _blocks(rule: Rule, method: RestMethod) -> bool:
    """Whether this rule stops later rules from offering the method over REST."""
    if not takes_path(rule.match, method.path):
        return False
    transcoding = rule.policies.get(Transcoding)
    offers_it = transcoding is not None and method in transcoding.methods
    return not rule.match.headers or (rule.blocks_fallthrough and not offers_it)


def _with_preflights(rule: Rule, matches: Sequence[Match]) -> Iterator[Rule]:
    for match in matches:
        yield replace(rule, match=match)
        if cors := rule.policies.only(Cors):  # A preflight lacks its request's method and headers.
            preflight = replace(match, method="OPTIONS", headers=(_PREFLIGHT,))
            yield Rule(rule.origin, preflight, Respond(404), rule.rank, rule.name, policies=cors)
