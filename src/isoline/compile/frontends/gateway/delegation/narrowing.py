"""The intersection of a parent rule's match and a child rule's."""

import enum
import re

from msgspec.structs import replace

from isoline.compile.regexes import literal_start
from isoline.model.matching.matches import Match, PathKind, ValueKind, ValueMatch
from isoline.model.matching.path_escapes import takes_path
from isoline.model.rules import PathChange, Rank

_Path = tuple[PathKind, str, str]
"""A match's kind of path, its path, and the prefix that it is under."""


class Mismatch(enum.Enum):
    OUTSIDE = "takes no request that the parent rule takes: write the path in full"
    TWO_REGEXES = "cannot be a regular expression, because the parent rule's path is one"


def narrowed(parent: Match, child: Match) -> Match | Mismatch:
    path = _common_path(parent, child)
    if isinstance(path, Mismatch):
        return path
    headers, query = _all_of(parent.headers, child.headers), _all_of(parent.query, child.query)
    if headers is None or query is None or len({parent.method, child.method} - {None}) > 1:
        return Mismatch.OUTSIDE
    method = parent.method or child.method
    return replace(
        parent, path_kind=path[0], path=path[1], under=path[2], method=method, headers=headers, query=query
    )


def narrowed_rank(parent: Match, parent_rank: Rank, match: Match, rank: Rank) -> Rank:
    """A part of the match that the child inherits ranks as if the child had written it."""
    if match.grpc_only:
        return rank[0], rank[1] or parent_rank[1], rank[2] or parent_rank[2], *rank[3:]
    same_path = (match.path_kind, match.path) == (parent.path_kind, parent.path)
    if same_path and parent.path_kind is not PathKind.REGEX:
        return *parent_rank[:3], *rank[3:]
    return rank


def rebased(change: PathChange | None, written_for: Match, match: Match) -> PathChange | None:
    """The path rewrite that has the same effect under the narrower `match`."""
    if change is None or change.whole:
        return change
    prefix = match.under if match.path_kind is PathKind.REGEX else match.path
    value = change.value + prefix[len(written_for.path) :]
    return PathChange(value or "/", True) if match.path_kind is PathKind.EXACT else PathChange(value, False)


def only_for(hostname: str, match: Match) -> Match:
    name = re.escape(hostname).replace(r"\*", ".+")
    test = ValueMatch("host", ValueKind.REGEX, f"(?i){name}(?::[0-9]*)?")
    return replace(match, headers=(*match.headers, test))


def _common_path(one: Match, other: Match) -> _Path | Mismatch:
    kinds = (PathKind.EXACT, PathKind.REGEX, PathKind.SEGMENTS)
    first, second = sorted((one, other), key=lambda each: (kinds.index(each.path_kind), -len(each.path)))
    if first.path_kind is not PathKind.REGEX:
        return (first.path_kind, first.path, "") if takes_path(second, first.path) else Mismatch.OUTSIDE
    if second.path_kind is PathKind.REGEX:
        return (PathKind.REGEX, first.path, "") if first.path == second.path else Mismatch.TWO_REGEXES
    start, folder = literal_start(first.path), f"{second.path}/"
    meet = start.startswith(folder) or folder.startswith(start)
    return (PathKind.REGEX, first.path, second.path) if meet else Mismatch.OUTSIDE


def _all_of(one: tuple[ValueMatch, ...], other: tuple[ValueMatch, ...]) -> tuple[ValueMatch, ...] | None:
    """The tests of both matches, or None if they contradict each other."""
    tests = sorted(dict.fromkeys(one + other), key=lambda each: each.name)
    exact = [each.name for each in tests if each.kind is ValueKind.EXACT]
    return tuple(tests) if len(set(exact)) == len(exact) else None
