"""The requests that a host turns away, so that they get around none of its rules."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from isoline.model.gateways import Host
from isoline.model.matching.matches import Match, PathKind, ValueKind, ValueMatch
from isoline.model.matching.spellings import SEPARATOR, spellings
from isoline.model.rules import WHOLE, Forward, Rule

HIDDEN_DOT_SEGMENT = Match(PathKind.REGEX, rf"(?is).*{SEPARATOR}(?:\.|%2e){{1,2}}(?:(?:{SEPARATOR}|;).*)?")
"""Normalising has removed the plain ones. A backend that decodes these would leave the matched path."""
HOSTNAME = r"(?:[-\w.]*[-\w]|\[[0-9a-fA-F:.]+\])"
MALFORMED_HOST = Match(
    headers=(ValueMatch("host", ValueKind.REGEX, rf"{HOSTNAME}(?::[^:\]]*)?", negated=True),)
)
"""A wildcard would take `example.com..` or `x@example.com`, which a backend may read as `example.com`."""


def with_sharers(rules: Iterable[Rule]) -> Iterator[tuple[Rule, tuple[Rule, ...]]]:
    """Each rule, with all that share its match by weight if it is their last, and otherwise with none.

    Every draw reaches the last, so the guard for any of them belongs after it.
    """
    unfinished: dict[Match, list[Rule]] = {}
    for rule in rules:
        if rule.up_to < WHOLE:
            unfinished.setdefault(rule.match, []).append(rule)
            yield rule, ()
        else:  # Few hosts have any, and a match is slow to hash.
            yield rule, (*unfinished.pop(rule.match, ()), rule) if unfinished else (rule,)


def other_spellings(rule: Rule) -> Match | None:
    """The requests that a backend may read as the rule's. Some read a method in any case."""
    paths = _other_paths(rule)
    if (method := rule.match.method) is None:
        return paths
    any_case = ValueMatch(":method", ValueKind.EXACT, method, ignore_case=True)
    return replace(paths or rule.match, method=None, headers=(*rule.match.headers, any_case))


def _other_paths(rule: Rule) -> Match | None:
    """The requests that become the rule's once a backend decodes their paths and drops `;parameters`."""
    match = rule.match
    is_regex = match.path_kind is PathKind.REGEX
    if rule.within and (parent := rule.within.match).path_kind is PathKind.REGEX:
        # Those outside the parent's rule are not the child's to refuse.
        kind, path = (PathKind.SEGMENTS, match.under) if is_regex else (match.path_kind, match.path)
        inside = replace(match, path_kind=PathKind.REGEX, path=parent.path, under="")
        return replace(inside, also=spellings(kind, path)) if path else None
    if not is_regex and not match.path.strip("/"):
        return None
    return replace(match, path_kind=PathKind.REGEX, path=spellings(match.path_kind, match.path))


def refuses_hidden_dots(host: Host) -> bool:
    return host.before_protected or any(rule.is_protected for rule in host.rules)


def refuses_all_upgrades(host: Host) -> bool:
    allowed = {rule.action.handling.websockets for rule in host.rules if isinstance(rule.action, Forward)}
    # Otherwise a child could decide this for requests outside its parent's rule.
    delegates = any(rule.policies.delegates for rule in host.rules)
    return allowed == {False} and not host.falls_through and not delegates
