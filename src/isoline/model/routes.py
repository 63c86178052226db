"""A host's full list of routes: its rules, and the synthetic routes around them.

Rendering and analysis both read this list. It is made on demand, since storing it would cost memory.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from isoline.identity import Ref
from isoline.model.bypasses import bypasses, is_guarded_in_any_case
from isoline.model.gateways import Host
from isoline.model.login_paths import login_rules
from isoline.model.matching.hostnames import is_wildcard
from isoline.model.matching.matches import Match, PathKind, ValueKind, ValueMatch
from isoline.model.matching.path_escapes import in_either_case, literal_pattern, prefix_pattern
from isoline.model.matching.regex_syntax import without_queries
from isoline.model.matching.spellings import SEPARATOR, spellings
from isoline.model.preflights import with_preflights, with_weighted_groups
from isoline.model.record import Record
from isoline.model.rules import NO_CHANGES, Forward, HeaderChanges, Respond, RouteKind, Rule

CHAIN_HEADER = "x-isoline-chain"
SERVER_NAME_HEADER = "x-isoline-sni"

REFUSALS = {
    RouteKind.MALFORMED_HOST: 400,
    RouteKind.MISDIRECTED: 421,
    RouteKind.HIDDEN_DOT_SEGMENT: 400,
    RouteKind.NO_UPGRADES: 403,
    RouteKind.OTHER_SPELLING: 400,
    RouteKind.NOT_FOUND: 404,
}
"""The kinds of route that only answer with a status. A route of any other kind does what its rule says."""

ENTRY_CHECKS = (RouteKind.MALFORMED_HOST, RouteKind.MISDIRECTED)
"""These come first, and are skipped for a request that falls through within one virtual host."""


class Route(Record, frozen=True):
    kind: RouteKind
    rule: Rule | None = None
    """The rule that the route carries out or guards. None for a route of the whole host."""
    weighted_group: tuple[Rule, ...] = ()
    """The rules that split the match by weight, if `rule` is the last of them. Most are a group of one."""
    base_match: Match = Match()
    """For a route without a rule."""
    headers: tuple[ValueMatch, ...] = ()
    """Conditions in addition to `match`."""
    response_headers: HeaderChanges = NO_CHANGES
    """For a refusal."""
    before: Match | None = None
    """For the rule's path in another spelling or case: the broader match whose requests alone are refused."""

    @property
    def match(self) -> Match:
        """A property, since the regex for other spellings is slow to build and rendering often needs none."""
        if self.rule is None:
            return self.base_match
        if self.before:
            return _on_the_way_to(self.rule, self.before)
        return _other_spellings(self.rule) if self.kind is RouteKind.OTHER_SPELLING else self.rule.match


AUTHORITY = r"(?:[-\w.]*[-\w]|\[[0-9a-fA-F:.]+\])(?::[^:\]]*)?"
MALFORMED_HOST = Route(
    RouteKind.MALFORMED_HOST,
    base_match=Match(headers=(ValueMatch("host", ValueKind.REGEX, AUTHORITY, negated=True),)),
)
"""A wildcard would take `example.com..` or `x@example.com`, which a backend may read as `example.com`."""

_HIDDEN_DOT_SEGMENT = Route(
    RouteKind.HIDDEN_DOT_SEGMENT,
    base_match=Match(PathKind.REGEX, rf"(?is).*{SEPARATOR}(?:\.|%2e){{1,2}}(?:(?:{SEPARATOR}|;).*)?"),
)
"""Envoy has removed the plain dot segments. A backend that decodes these would leave the matched path."""

_EVERY_PATH = ("", "/", ".*", "/.*")
_IS_UPGRADE = (ValueMatch("upgrade", ValueKind.PRESENT, ""),)


def host_routes(hostname: str, host: Host) -> Iterator[Route]:
    """In the order in which Envoy tries them."""
    return _with_headers(_host_routes(hostname, host), host)


def _with_headers(routes: Iterator[Route], host: Host) -> Iterator[Route]:
    if (headers := host.response_headers) is NO_CHANGES:
        return routes
    kinds = REFUSALS.keys() - {RouteKind.MALFORMED_HOST}  # Such a request has reached no host.
    return (replace(each, response_headers=headers) if each.kind in kinds else each for each in routes)


def _host_routes(hostname: str, host: Host) -> Iterator[Route]:
    yield from _entry_checks(hostname, host)
    rules = with_preflights(host.rules)
    bypassed = bypasses(rules)
    if (is_protected := has_protections(host)) or bypassed or _publishes_a_part(host):
        yield _HIDDEN_DOT_SEGMENT
    if is_protected:
        yield from (Route(RouteKind.LOGIN, rule, (rule,)) for rule in login_rules(host))
    # Envoy's own per-route upgrade setting would not do: it is read before a request has fallen through.
    if no_upgrades := refuses_all_upgrades(host):
        yield Route(RouteKind.NO_UPGRADES, headers=_IS_UPGRADE)
    for at, (rule, weighted_group) in enumerate(with_weighted_groups(rules)):
        action = rule.action
        for protected, broader in bypassed.get(at, ()):
            yield Route(RouteKind.OTHER_SPELLING, protected, before=broader)
        if isinstance(action, Forward) and not (action.handling.websockets or no_upgrades):
            yield Route(RouteKind.NO_UPGRADES, rule, headers=_IS_UPGRADE)
        if rule.redirect:
            yield Route(RouteKind.RULE, _redirecting(rule), tuple(map(_redirecting, weighted_group)))
        yield Route(action.kind if isinstance(action, Respond) else RouteKind.RULE, rule, weighted_group)
        if is_protected and any(each.is_protected for each in weighted_group) and _has_other_spellings(rule):
            yield Route(RouteKind.OTHER_SPELLING, rule)
    if not host.falls_through:
        yield Route(RouteKind.NOT_FOUND)


def _redirecting(rule: Rule) -> Rule:
    """The part of a rule that its `redirect` takes."""
    if not (rule.redirect and rule.redirect.path):
        return rule
    match, pattern = rule.match, rule.redirect.path.pattern
    if match.path_kind is PathKind.REGEX:
        match = replace(match, also=without_queries(in_either_case(pattern)))
    elif match.path_kind is PathKind.SEGMENTS:
        match = replace(match, path_kind=PathKind.REGEX, path=pattern, under=match.path)
    else:  # The rule is an HTTPRoute's, so its path is exact.
        match = replace(match, path_kind=PathKind.REGEX, path=pattern, also=literal_pattern(match.path))
    return replace(rule, match=match, action=rule.redirect, redirect=None)


def entry_checks(hostname: str, host: Host) -> Iterator[Route]:
    """The first of `host_routes`, without the cost of looking at any rule."""
    return _with_headers(_entry_checks(hostname, host), host)


def _entry_checks(hostname: str, host: Host) -> Iterator[Route]:
    if is_wildcard(hostname):
        yield MALFORMED_HOST
    if host.chains:
        yield _misdirected(hostname, host)


def connection_headers(chain: str, server_name: str) -> dict[str, str]:
    """The internal headers that tell routes about a TLS connection, since all chains share route tables.

    The `=` keeps the value from being empty: Envoy would skip it, and a client's own header would stand.
    """
    return {CHAIN_HEADER: chain, SERVER_NAME_HEADER: f"={server_name}"}


def alias(chain: str) -> str:
    """The name of a second chain for the same server name, such as QUIC's. It never checks a client."""
    return f"alias {chain}"


def _misdirected(hostname: str, host: Host) -> Route:
    """Takes the requests whose connection headers have none of the values that the host allows."""
    allowed = [(CHAIN_HEADER, chain) for chain in host.chains]
    if not host.verifies_clients:
        allowed += [(CHAIN_HEADER, alias(chain)) for chain in host.chains if is_wildcard(chain)]
    if not host.verifies_clients and not is_wildcard(hostname):
        # Keeps open connections working when the host moves to another listener.
        allowed.append((SERVER_NAME_HEADER, f"={hostname}"))
    none_of = tuple(
        ValueMatch(name, ValueKind.EXACT, value, negated=True, absent_is_empty=True)
        for name, value in allowed
    )
    return Route(RouteKind.MISDIRECTED, headers=none_of)


def _has_other_spellings(rule: Rule) -> bool:
    return rule.match.method is not None or _spelled_path(rule) is not None


def _other_spellings(rule: Rule) -> Match:
    """The requests that a backend may read as matching the rule.

    A backend may decode the path, drop its `;parameters`, or read the method in any case.
    """
    match = rule.match
    if path := _spelled_path(rule):
        if parent := _parent_regex(rule):  # A child must not refuse requests outside its parent's match.
            match = replace(match, path_kind=PathKind.REGEX, path=parent, under="", also=spellings(*path))
        else:
            match = replace(match, path_kind=PathKind.REGEX, path=spellings(*path))
    if match.method is None:
        return match
    any_case = ValueMatch(":method", ValueKind.EXACT, match.method, ignore_case=True)
    return replace(match, method=None, headers=(*match.headers, any_case))


def _on_the_way_to(rule: Rule, broader: Match) -> Match:
    match = _other_spellings(rule)
    return replace(
        match,
        path=f"(?i:{match.path})" if is_guarded_in_any_case(rule.match) else match.path,
        also=prefix_pattern(broader) if broader.path else match.also,
        method=broader.method,
        headers=tuple(dict.fromkeys(match.headers + broader.headers)),
        query=tuple(dict.fromkeys(match.query + broader.query)),
        grpc_only=match.grpc_only or broader.grpc_only,
        one_label_of=match.one_label_of or broader.one_label_of,
    )


def _spelled_path(rule: Rule) -> tuple[PathKind, str] | None:
    """The rule's own path, if there is more than one way to spell it."""
    match = rule.match
    is_regex = match.path_kind is PathKind.REGEX
    if _parent_regex(rule):
        kind, path = (PathKind.SEGMENTS, match.under) if is_regex else (match.path_kind, match.path)
        return (kind, path) if path else None
    return (match.path_kind, match.path) if is_regex or match.path.strip("/") else None


def _parent_regex(rule: Rule) -> str | None:
    parent = rule.within and rule.within.match
    return parent.path if parent and parent.path_kind is PathKind.REGEX else None


def _publishes_a_part(host: Host) -> bool:
    """Whether a hidden `..` could reach a path of a backend that the host does not publish."""
    partial, whole = set[tuple[Ref, int]](), set[tuple[Ref, int]]()
    for rule in host.rules:
        match, action = rule.match, rule.action
        if not isinstance(action, Forward) or match.path_kind is PathKind.EXACT:
            continue
        if match.path not in _EVERY_PATH or match.under or action.path:
            partial.update(rule.services())
        elif not (match.method or match.headers or match.query or match.grpc_only):
            whole.update(rule.services(with_idle=False))
    return not partial <= whole


def has_protections(host: Host) -> bool:
    return host.before_protected or any(rule.is_protected for rule in host.rules)


def refuses_all_upgrades(host: Host) -> bool:
    allowed = {rule.action.handling.websockets for rule in host.rules if isinstance(rule.action, Forward)}
    # With delegation, a child route could otherwise refuse upgrades outside its parent's match.
    delegates = any(rule.delegates for rule in host.rules)
    return allowed == {False} and not host.falls_through and not delegates
