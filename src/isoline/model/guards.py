"""The requests that a host turns away, so that they get around none of its rules."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from isoline.model.gateways import Host
from isoline.model.matching.matches import Match, PathKind, ValueKind, ValueMatch
from isoline.model.matching.spellings import spellings
from isoline.model.rules import WHOLE, Forward, Rule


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


def has_other_spellings(rule: Rule) -> bool:
    return rule.match.method is not None or _spelled_path(rule) is not None


def other_spellings(rule: Rule) -> Match:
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


def refuses_hidden_dots(host: Host) -> bool:
    return host.before_protected or any(rule.is_protected for rule in host.rules)


def refuses_all_upgrades(host: Host) -> bool:
    allowed = {rule.action.handling.websockets for rule in host.rules if isinstance(rule.action, Forward)}
    # Otherwise a child could decide this for requests outside its parent's rule.
    delegates = any(rule.delegates for rule in host.rules)
    return allowed == {False} and not host.falls_through and not delegates
