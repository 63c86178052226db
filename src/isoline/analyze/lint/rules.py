"""Rules that no request can reach. Only what is certain is reported; the compiler reports equal matches."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from isoline.analyze.simulate.matching import compiled, conditions, passes
from isoline.identity import format_field
from isoline.model.matching.matches import Match, PathKind, ValueKind, ValueMatch
from isoline.model.matching.regex_syntax import bounds, path_start
from isoline.model.record import Origin
from isoline.model.reports import Finding, RouteReport, warning
from isoline.model.rules import WHOLE, Respond, Rule
from isoline.model.tables import Model

_MAX_COMPARED = 200
"""Earlier rules compared with each rule. Thousands on one path, differing in headers, would take minutes."""
_OPEN_ENDED = re.compile(r"(?P<head>.*?)(?:(?P<any>\.\*\??)|\((?:\?:)?/\.\*\)\?)\$?", re.DOTALL)
_FOR_UNMATCHED_PATHS = (("spec", "rules"), ("spec", "defaultBackend"))
_LOOKS_AHEAD = re.compile(r"[|$]|\\[bBzQ]|\\$")


def unreachable_rules(model: Model) -> Iterator[Finding]:
    """A rule on several hosts is reported only if it is unreachable on all of them."""
    causes: dict[Origin, str | None] = {}
    for _, host in sorted([*model.hosts.items(), *model.service_hosts.items()], key=lambda pair: pair[0]):
        for rule, cause in _with_causes(host.rules):
            if _may_be_shadowed(rule):
                cause = None
            if cause is None or rule.origin not in causes:
                causes[rule.origin] = cause
    for origin, cause in causes.items():
        if cause:
            yield warning(origin, f"can never match: {cause}")
    yield from _isolated_routes(model, causes)


def _may_be_shadowed(rule: Rule) -> bool:
    """Catch-alls, refusals and delegating rules are meant to be shadowed, so they are not reported."""
    if rule.origin.field in _FOR_UNMATCHED_PATHS:
        return True
    return rule.delegates or (isinstance(rule.action, Respond) and rule.action.status >= 400)


def _isolated_routes(model: Model, served: dict[Origin, str | None]) -> Iterator[Finding]:
    present = {origin.ref for origin in served}
    for ref, report in model.reports.items():
        if ref.kind not in ("HTTPRoute", "GRPCRoute") or ref in present or report.findings:
            continue
        parents = report.parents if isinstance(report, RouteReport) else ()
        owners = [model.reports.get(each.gateway) for each in parents if each.parent.kind == "Gateway"]
        if parents and len(owners) == len(parents) and all(each and not each.findings for each in owners):
            message = (
                "can never match: each belongs to a narrower listener, to which the route is not attached"
            )
            yield warning(Origin(ref, ("spec", "hostnames")), message)


def _with_causes(rules: Sequence[Rule]) -> Iterator[tuple[Rule, str | None]]:
    by_start: dict[str, list[Rule]] = defaultdict(list)
    for rule in rules:
        start = path_start(rule.match)
        earlier = (each for end in range(len(start) + 1) for each in by_start.get(start[:end], ()))
        covering = (
            each for each in itertools.islice(earlier, _MAX_COMPARED) if _covers(each.match, rule.match)
        )
        cause = _contradiction(rule.match, start)
        if cause is None and (winner := next(covering, None)):
            place = f"{winner.origin.ref} {format_field(winner.origin.field)}"
            cause = f"{place} goes first and takes all its requests"
        yield rule, cause
        if cause is None and rule.up_to == WHOLE:
            by_start[start].append(rule)


def _contradiction(match: Match, start: str) -> str | None:
    if match.path_kind is PathKind.REGEX and (extremes := bounds(match.path)):
        lowest, highest = extremes
        if highest < b"/" or lowest[:1] > b"/":
            return "a regular expression must match the whole path, which starts with /"
    if "?" in start or "#" in start:
        return "a path is matched without its query and fragment"
    for one, other in itertools.permutations(match.headers, 2):
        if other.negated and _accepts_all(other, one):  # Two plain ones can both hold for a repeated header.
            return f"its conditions on the header {one.name} exclude each other"
    for header in match.headers:
        if _is_exact(header) and header.value != header.value.strip(" \t"):
            return f"the header {header.name} never starts or ends with white space"
    return None


def _covers(outer: Match, inner: Match) -> bool:
    return _covers_path(outer, inner) and all(
        any(_implies(known.test, needed.test) for known in conditions(inner))
        for needed in conditions(replace(outer, path_kind=PathKind.SEGMENTS, path=""))
    )


def _covers_path(outer: Match, inner: Match) -> bool:
    if (outer.path_kind, outer.path) == (inner.path_kind, inner.path):
        return True
    start, kind = path_start(inner), inner.path_kind
    match outer.path_kind:
        case PathKind.PREFIX:
            return start.startswith(outer.path) or outer.path == "/"
        case PathKind.SEGMENTS:
            whole = start + "/" * (kind in (PathKind.EXACT, PathKind.SEGMENTS))
            return not outer.path or whole.startswith(f"{outer.path}/")
        case PathKind.REGEX:
            return _regex_covers(outer.path, start or "/", kind)
    return False


def _regex_covers(pattern: str, start: str, kind: PathKind) -> bool:
    if not _matches(pattern, start):
        return False
    if kind is PathKind.EXACT:
        return True
    ending = _OPEN_ENDED.fullmatch(pattern)
    if not ending or _LOOKS_AHEAD.search(ending["head"]):
        return False
    return bool(ending["any"]) or (kind is PathKind.SEGMENTS and start != "/")


def _is_exact(condition: ValueMatch) -> bool:
    return condition.kind is ValueKind.EXACT and not condition.negated and not condition.absent_is_empty


def _implies(known: ValueMatch, needed: ValueMatch) -> bool:
    return known == needed or (not needed.negated and _accepts_all(needed, known))


def _accepts_all(test: ValueMatch, known: ValueMatch) -> bool:
    """Whether `test`, if it were not negated, would be sure to take every value that `known` takes."""
    if known.name != test.name or known.negated or known.absent_is_empty:
        return False
    if test.kind is ValueKind.PRESENT:
        return True
    if not _is_exact(known) or (known.ignore_case and (not test.ignore_case or test.kind is ValueKind.REGEX)):
        return False
    return passes(replace(test, negated=False), [known.value])


def _matches(pattern: str, text: str) -> bool:
    return text.isascii() and compiled(pattern.encode()).fullmatch(text.encode()) is not None
