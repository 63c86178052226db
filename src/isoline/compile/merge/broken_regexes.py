"""Keeps the closed stand-in for a broken regex from taking other namespaces' more specific paths."""

import re

from isoline.compile.fail_closed import closed
from isoline.compile.regexes import literal_start, regex_error, widened_start
from isoline.model.gateways import Conflict, ConflictKind
from isoline.model.matching.matches import Match, PathKind
from isoline.model.rules import Respond, Rule

_NGINX_PATH = re.compile(r"\(\?i\)\(\?:(.*)\)\.\*")


def sparing_neighbours(rules: list[Rule], conflicts: list[Conflict]) -> list[Rule]:
    """The rules are in order of precedence. `conflicts` gains those that are closed."""
    stand_ins = [position for position, each in enumerate(rules) if _is_stand_in(each)]
    if not stand_ins or len({each.namespace for each in rules}) == 1:
        return rules
    placed = [(_start(each.match), each) for each in rules]
    namespaces: dict[str, set[str]] = {placed[position][0]: set() for position in stand_ins}
    for start, rule in placed:
        for end in range(len(start)):
            if (below := namespaces.get(start[:end])) is not None:
                below.add(rule.namespace)
    for position in reversed(stand_ins):
        start, rule = placed[position]
        if namespaces[start] - {rule.namespace}:
            _move_back(placed, position, conflicts)
    return [rule for _, rule in placed]


def _move_back(placed: list[tuple[str, Rule]], position: int, conflicts: list[Conflict]) -> None:
    """It passes no broader rule. Those of its own that it passes are closed, as they may get its requests."""
    start, stand_in = placed[position]
    last, own = position, []
    for at in range(position + 1, len(placed)):
        other, rule = placed[at]
        if other.startswith(start) and rule.namespace == stand_in.namespace:
            own.append(at)
        elif start.startswith(other):
            break
        elif other.startswith(start):
            last = at
    for at in own:
        other, rule = placed[at]
        if at < last and not (isinstance(rule.action, Respond) and rule.action.closed):
            placed[at] = other, closed(rule)
            conflicts.append(Conflict(rule.origin, stand_in.origin, ConflictKind.CLOSED_BY_POLICY))
    placed.insert(last, placed.pop(position))


def _is_stand_in(rule: Rule) -> bool:
    if not (isinstance(rule.action, Respond) and rule.action.closed) or rule.within:
        return False
    return rule.match.path_kind is PathKind.REGEX and widened_start(rule.match.path) is not None


def _start(match: Match) -> str:
    """In lower case, since ingress-nginx's expressions ignore case."""
    path = match.path
    if match.path_kind is PathKind.REGEX:
        inner = _NGINX_PATH.fullmatch(path)
        path = widened_start(path) or literal_start(inner[1] if inner and not regex_error(inner[1]) else path)
    return path.lower() or "/"
