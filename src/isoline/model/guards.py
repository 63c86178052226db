"""The requests that a host turns away, so that they get around none of its rules."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote_to_bytes

from msgspec.structs import replace

from isoline.model.matches import Match, PathKind, ValueKind, ValueMatch, with_plain_unreserved
from isoline.model.proxy import Host
from isoline.model.rules import WHOLE, Forward, Rule

_SEPARATOR = "(?:/|%2f|%5c)"
_PARAMETERS = "(?:;[^/]*)?"
_LONGEST_GUARDED = 256

HIDDEN_DOT_SEGMENT = Match(PathKind.REGEX, rf"(?is).*{_SEPARATOR}(?:\.|%2e){{1,2}}(?:(?:{_SEPARATOR}|;).*)?")
"""Normalising has removed the plain ones. A backend that decodes these would leave the matched path."""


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
    if match.path_kind is PathKind.REGEX or not match.path.strip("/"):
        return None
    if rule.within and rule.within.match.path_kind is PathKind.REGEX:
        return None  # They may lie outside the parent's rule.
    path, slash = match.path[:_LONGEST_GUARDED], f"(?i:{_SEPARATOR})"
    regex = f"(?:{_PARAMETERS}{slash})+".join(map(_in_any_spelling, path.split("/")))
    if match.path_kind is PathKind.PREFIX or path != match.path:
        regex += ".*"
    else:
        regex += _PARAMETERS if match.path_kind is PathKind.EXACT else f"(?:(?:;|{slash}).*)?"
    return replace(match, path_kind=PathKind.REGEX, path=regex)


def _in_any_spelling(segment: str) -> str:
    return "".join(map(_plain_or_escaped, unquote_to_bytes(segment.encode(errors="replace"))))


def _plain_or_escaped(byte: int) -> str:
    plain, escaped = re.escape(chr(byte)), f"%(?i:{byte:02x})"
    if with_plain_unreserved(f"%{byte:02x}") == chr(byte):
        return plain
    return f"(?:{plain}|{escaped})" if ord("!") <= byte <= ord("~") else escaped


def refuses_all_upgrades(host: Host) -> bool:
    allowed = {rule.action.handling.websockets for rule in host.rules if isinstance(rule.action, Forward)}
    # Otherwise a child could decide this for requests outside its parent's rule.
    delegates = any(rule.policies.delegates for rule in host.rules)
    return allowed == {False} and not host.falls_through and not delegates
