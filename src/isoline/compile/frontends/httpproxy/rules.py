"""The routes that a root reaches, as the rules of its host.

A rule's rank does not depend on its position, so adding an include changes no other include's rules. In
HTTPProxy the later of two identical routes wins, and in the merge the earlier, so the order is reversed.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from isoline.compile.default_gateway.precedence import rank
from isoline.compile.findings import IGNORED_FIELD, Findings
from isoline.compile.frontends.httpproxy.conditions import BAD_PATH, Conditions, check_agreement
from isoline.compile.frontends.httpproxy.includes.inclusion import BrokenInclude, IncludedRoute
from isoline.compile.frontends.httpproxy.protections import Protections
from isoline.compile.frontends.httpproxy.routes import ParsedRoute
from isoline.compile.regexes import regex_error, widened
from isoline.compile.resolve.resolvers import Resolvers
from isoline.identity import Ref
from isoline.model.matching.matches import PathKind
from isoline.model.policies.base import Policies
from isoline.model.policies.cors import Cors
from isoline.model.record import Origin, Record
from isoline.model.rules import TO_HTTPS, Forward, PathChange, Respond, Rule, closed_answer

_INVALID_ROUTE, _NO_CHILD = Respond(500), Respond(502)
_UNKNOWN_CHECKS = frozenset({object()})
"""Stands for the access controls of a route that cannot be built. No other route has them."""
_INSECURE = "RouteError/InsecureRoute"


class HostSettings(Record, frozen=True, cache_hash=True):
    """What routes inherit from their root's virtual host."""

    root: Ref
    protections: Protections
    cors: Cors | None
    has_tls: bool
    verifies_clients: bool


class CandidateRule(NamedTuple):
    """A rule in its HTTPS and plain-HTTP forms. `served` decides whether the host gets it."""

    rule: Rule
    over_plain_http: Rule
    implied: bool = False
    """Added for a prefix replacement. A written route with the same match overrides it."""
    needed_checks: frozenset[object] | None = None
    """For a fail-closed rule under a duplicate include: served only if another rule lacks these checks."""


class RuleBuilder:
    def __init__(self, host: HostSettings, resolvers: Resolvers, findings: Findings) -> None:
        self._host, self._protections = host, host.protections
        self._resolvers, self._findings = resolvers, findings

    def entries(self, found: Sequence[IncludedRoute | BrokenInclude]) -> Iterator[CandidateRule]:
        for each in found:
            if isinstance(each, BrokenInclude):
                yield self._entry(self._broken_include(each), None)
            elif each.inherited.duplicate:
                yield from self._under_duplicate_include(each)
            else:
                for position, rule in enumerate(self._rules(each)):
                    yield self._entry(rule, each.route, implied=position > 0)

    def _entry(self, rule: Rule, route: ParsedRoute | None, implied: bool = False) -> CandidateRule:
        return CandidateRule(rule, rule if self._is_plain(route) else self._to_https(rule, route), implied)

    def _broken_include(self, include: BrokenInclude) -> Rule:
        rule = _invalid_rule(include.origin, include.conditions)
        policies = self._protections.of(None, self._resolvers, self._findings)
        return rule if policies is None else replace(rule, action=_NO_CHILD, policies=policies)

    def _under_duplicate_include(self, reached: IncludedRoute) -> Iterator[CandidateRule]:
        """A fail-closed rule, if the route is protected. Nothing is reported: the include has the error."""
        if not self._protections.protects(reached.route.spec):
            return
        quiet = RuleBuilder(self._host, self._resolvers, Findings())
        meant = next(quiet._rules(reached))
        closed = Rule(meant.origin, meant.match, closed_answer(), meant.rank)
        yield quiet._entry(closed, reached.route)._replace(
            needed_checks=meant.access_controls or _UNKNOWN_CHECKS
        )

    def _rules(self, reached: IncludedRoute) -> Iterator[Rule]:
        """The rule as written, then any that it implies."""
        route, conditions = reached.route, self._conditions(reached)
        protects = self._protections.protects(route.spec)
        if not (conditions.complete or protects):
            return  # With nothing to protect, a guess at its match would only harm its neighbours.
        rule, policies = _invalid_rule(route.origin, conditions), None
        with self._findings.catching():
            check_agreement(route.origin.at("conditions"), conditions)
            if route.action and conditions.complete:
                policies = self._protections.of(route, self._resolvers, self._findings)
        if policies is None or route.action is None:
            yield replace(rule, action=closed_answer()) if protects else rule
            return
        rule = replace(
            rule,
            action=route.action,
            request_headers=route.request_headers,
            response_headers=route.response_headers,
            policies=policies.then(Policies([self._host.cors])),
            edge_features=True,
        )
        yield from _rewritten(rule, dict(route.replacements)) if route.replacements else [rule]

    def _conditions(self, reached: IncludedRoute) -> Conditions:
        inherited, route = reached
        conditions = inherited.then(route.conditions)
        if conditions.kind is PathKind.REGEX and (error := regex_error(conditions.path)):
            message = f"with the prefix of its includes, it {error}"
            self._findings.fail(route.origin.at("conditions"), BAD_PATH, message)
            path = widened(conditions.path)
            return replace(conditions, path=path, complete=False, lost=len(conditions.path) - len(path))
        return conditions

    def _is_plain(self, route: ParsedRoute | None) -> bool:
        """Whether plain HTTP gets the route itself, rather than a redirect."""
        if not self._host.has_tls:
            return True
        if route is None or not route.spec.permit_insecure:
            return False
        here, warn = route.origin.at("permitInsecure"), self._findings.warn
        if self._resolvers.settings.disable_permit_insecure:
            message = "is ignored, because of disablePermitInsecure in the configuration file"
            warn(here, IGNORED_FIELD, message)
            return False
        if self._host.verifies_clients:
            warn(here, _INSECURE, "lets clients reach this route without a certificate")
        if self._protections.wants_credentials(route.spec):
            message = (
                "makes clients send this route's credentials in the clear; "
                "to check none, disable its authPolicy or jwtVerificationPolicy"
            )
            warn(here, _INSECURE, message)
        return True

    def _to_https(self, rule: Rule, route: ParsedRoute | None) -> Rule:
        is_protected = self._host.verifies_clients or rule.is_protected
        policies = Policies(self._protections.addresses_of(route))
        return Rule(
            rule.origin, rule.match, TO_HTTPS, rule.rank, policies=policies, leads_to_protected=is_protected
        )


def served(entries: Sequence[CandidateRule], host_checks: frozenset[object]) -> list[CandidateRule]:
    """The host's candidates that take effect, in reverse. Other APIs' rules have only `host_checks`."""
    written = [each.rule for each in entries if not each.implied and each.needed_checks is None]
    if len(written) == len(entries):
        return [*reversed(entries)]
    winners, stems = {rule.match: rule for rule in written}, Counter(map(_stem, written))
    elsewhere = {host_checks, *(rule.access_controls for rule in written if isinstance(rule.action, Forward))}

    def takes_effect(entry: CandidateRule) -> bool:
        rule, written_rule = entry.rule, winners.get(entry.rule.match)
        # As in Contour, `/a/` takes `/a` and `/ab` only if no other route of its object has that prefix.
        return not entry.implied or (
            written_rule is None and (rule.match.path.endswith("/") or stems[_stem(rule)] == 1)
        )

    kept = [*filter(takes_effect, reversed(entries))]
    taken = {each.rule.match for each in kept if each.needed_checks is None}
    # A duplicate include loses to the first, so it closes only what would otherwise reach a broader route.
    return [
        each
        for each in kept
        if each.needed_checks is None
        or (each.rule.match not in taken and any(not each.needed_checks <= checks for checks in elsewhere))
    ]


def _invalid_rule(origin: Origin, conditions: Conditions) -> Rule:
    match = conditions.match()
    return Rule(origin, match, _INVALID_ROUTE, rank(match, lost=conditions.lost))


def _stem(rule: Rule) -> tuple[Ref, PathKind, str]:
    return rule.origin.ref, rule.match.path_kind, rule.match.path.rstrip("/")


def _rewritten(rule: Rule, replacements: dict[str, str]) -> list[Rule]:
    """`/a` and `/a/` each get a rule, so that a replacement neither doubles nor drops a slash."""
    prefix, forward = rule.match.path or "/", rule.action
    replacement = replacements.get(prefix) or replacements.get("")
    if replacement is None or not isinstance(forward, Forward):
        return [rule]

    def replacing(path: str, text: str) -> Rule:
        action = replace(forward, path=PathChange(text, whole=False, verbatim=True))
        return replace(rule, match=replace(rule.match, path=path), action=action)

    if prefix == "/":
        return [replacing("", replacement)]
    stem, new = prefix.rstrip("/"), replacement.rstrip("/")
    bare, slashed = replacing(stem, new or "/"), replacing(f"{stem}/", f"{new}/")
    if prefix != stem:
        return [slashed, replace(bare, rank=rank(bare.match))]
    # `slashed` keeps the written rule's rank, so it cannot outrank a route with more conditions.
    return [bare, slashed]
