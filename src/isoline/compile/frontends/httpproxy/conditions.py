"""The conditions of routes and includes, and how they add up along a chain of includes."""

import os
import re
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from isoline.api.contour.httpproxy import Condition, QueryCondition
from isoline.api.contour.shared import HeaderCondition
from isoline.compile.default_gateway.precedence import string_prefix, value_order
from isoline.compile.findings import IGNORED_FIELD, Findings, PolicyError
from isoline.compile.frontends.httpproxy.schema_errors import SchemaErrors
from isoline.compile.http_text import is_token
from isoline.compile.policies.headers import header_match, text_matches
from isoline.compile.regexes import regex_error, widened
from isoline.model.matching.matches import Match, PathKind, ValueKind, ValueMatch
from isoline.model.matching.path_escapes import normal_spelling
from isoline.model.record import Origin, Record

BAD_PATH = "RouteError/PathMatchConditionsNotValid"
BAD_INCLUDE_PATH = "IncludeError/PathMatchConditionsNotValid"
_BAD_HEADER = "RouteError/HeaderMatchConditionsNotValid"
_BAD_QUERY = "RouteError/QueryParameterMatchConditionsNotValid"
_SLASHES = re.compile("//+")
_LONGEST_PARAMETER = 1024
_PATH_KINDS = PathKind.PREFIX, PathKind.EXACT, PathKind.REGEX


class Conditions(Record, frozen=True):
    kind: PathKind = PathKind.PREFIX
    path: str = ""
    headers: tuple[ValueMatch, ...] = ()
    query: tuple[ValueMatch, ...] = ()
    complete: bool = True
    """False if some conditions were invalid, so that the rest match more requests than were meant."""
    duplicate: bool = False
    """An include on the way repeats the conditions of an earlier one."""
    lost: int = 0
    """How much longer an invalid regex was than `path`, which replaces it. It keeps the route's rank."""

    @property
    def served(self) -> bool:
        """If False, these conditions are used only to make protected routes fail closed."""
        return self.complete and not self.duplicate

    def then(self, later: "Conditions") -> "Conditions":
        """Appends `later` to an include's conditions, whose path is a prefix unless they are incomplete."""
        kind, path = later.kind, later.path
        if self.kind is PathKind.REGEX:
            kind, path = self.kind, self.path
        elif kind is PathKind.REGEX and self.path.strip("/") and "|" in path:
            path = f"{self.path.rstrip('/')}(?:{path})"  # Or its alternatives would escape the prefix.
        else:
            path = self.path + path
        headers, query = _sorted(self.headers + later.headers), _sorted(self.query + later.query)
        complete, duplicate = self.complete and later.complete, self.duplicate or later.duplicate
        lost = self.lost + later.lost
        return Conditions(kind, _SLASHES.sub("/", path), headers, query, complete, duplicate, lost)

    def match(self) -> Match:
        is_prefix = self.kind is PathKind.PREFIX
        match = string_prefix(self.path or "/") if is_prefix else Match(self.kind, self.path)
        method = next((each for each in self.headers if each == _method_test(each.value)), None)
        headers = tuple(each for each in self.headers if each != method)
        return replace(match, method=method.value if method else None, headers=headers, query=self.query)


NO_CONDITIONS = Conditions()


def _method_test(method: str) -> ValueMatch:
    return ValueMatch(":method", ValueKind.EXACT, method)


def _sorted(matches: tuple[ValueMatch, ...]) -> tuple[ValueMatch, ...]:
    return tuple(sorted(matches, key=value_order)) if len(matches) > 1 else matches


def read_conditions(
    origin: Origin,
    specs: Sequence[Condition],
    schema_errors: SchemaErrors,
    findings: Findings,
    bad_path: str = BAD_PATH,
) -> Conditions:
    """The valid conditions. Each invalid one is reported, and dropped or widened."""
    errors_before = len(findings.errors)
    headers, query = [], []
    for position, spec in enumerate(specs):
        here = origin.at(position)
        with findings.catching():
            if spec.header and not schema_errors.within(here.at("header")):
                if header := header_match(here.at("header"), spec.header, _BAD_HEADER):
                    headers.append(header)
                else:
                    findings.warn(here.at("header"), IGNORED_FIELD, "tests nothing, and is ignored")
        with findings.catching():
            if spec.query_parameter and not schema_errors.within(here.at("queryParameter")):
                query.append(_query_match(here.at("queryParameter"), spec.query_parameter))
    if schema_errors.within(origin) or len(findings.errors) > errors_before:
        headers += _present((each.header for each in specs), headers, str.lower)
        query += _present((each.query_parameter for each in specs), query, str)
    kind, path = _path(origin, specs, findings, bad_path)
    if kind is not PathKind.REGEX:
        path = normal_spelling(path)
    complete = len(findings.errors) == errors_before and not schema_errors.within(origin)
    lost = max(len(each.regex) for each in specs) - len(path) if kind is PathKind.REGEX else 0
    return Conditions(kind, path, tuple(headers), tuple(query), complete, lost=lost)


def _present(
    specs: Iterable[HeaderCondition | QueryCondition | None],
    read: list[ValueMatch],
    canonical: Callable[[str], str],
) -> list[ValueMatch]:
    """Presence tests in place of invalid regexes, which could match only if the name is present."""
    names = (canonical(each.name) for each in specs if each and each.regex and is_token(each.name))
    lacking = {name for name in names if len(name) <= _LONGEST_PARAMETER} - {each.name for each in read}
    return [ValueMatch(name, ValueKind.PRESENT, "") for name in sorted(lacking)]


def _path(
    origin: Origin, specs: Sequence[Condition], findings: Findings, reason: str
) -> tuple[PathKind, str]:
    found = [
        (origin.at(position, kind.value), kind, text)
        for position, spec in enumerate(specs)
        for kind, text in zip(_PATH_KINDS, (spec.prefix, spec.exact, spec.regex), strict=True)
        if text
    ]
    if not found:
        return PathKind.PREFIX, ""
    here, kind, text = found[-1]
    if len(found) > 1:
        error: str | None = "must be the only prefix, exact or regex in its list"
    elif reason == BAD_INCLUDE_PATH and kind is not PathKind.PREFIX:
        error = "is not allowed on an include, which can only have a prefix"
    elif not text.startswith("/"):
        error = "must start with '/'"
    else:
        error = regex_error(text) if kind is PathKind.REGEX else None
    if error is None:
        return kind, text
    findings.fail(here, reason, error)
    kinds = {kind for _, kind, _ in found}
    start = os.path.commonprefix(["/" + text.lstrip("^/") for _, _, text in found])  # noqa: RUF071
    return (PathKind.REGEX, widened(start)) if PathKind.REGEX in kinds else (PathKind.PREFIX, start)


def _query_match(origin: Origin, spec: QueryCondition) -> ValueMatch:
    found = text_matches(spec.name, spec)
    if spec.present:
        found.append(ValueMatch(spec.name, ValueKind.PRESENT, ""))
    if spec.regex:
        if error := regex_error(spec.regex):
            raise PolicyError(origin.at("regex"), _BAD_QUERY, error)
        found.append(ValueMatch(spec.name, ValueKind.REGEX, spec.regex))
    if len(found) != 1:
        message = "must have exactly one of exact, prefix, suffix, regex, contains and present"
        raise PolicyError(origin, _BAD_QUERY, message)
    if not 0 < len(spec.name.encode(errors="replace")) <= _LONGEST_PARAMETER:
        raise PolicyError(origin.at("name"), _BAD_QUERY, f"must have 1 to {_LONGEST_PARAMETER} bytes")
    return found[0]


def check_agreement(origin: Origin, conditions: Conditions) -> None:
    """Raises PolicyError if the conditions contradict each other."""
    for matches, reason, noun in (
        (conditions.headers, _BAD_HEADER, "header"),
        (conditions.query, _BAD_QUERY, "query parameter"),
    ):
        exact: set[str] = set()
        seen: set[tuple[str, ValueKind, str, bool]] = set()
        for each in matches:
            name = each.name.lower()
            if each.kind is ValueKind.EXACT and not each.negated:
                if name in exact:
                    raise PolicyError(origin, reason, f"have two exact values for the {noun} {name!r:.80}")
                exact.add(name)
            if (name, each.kind, each.value, not each.negated) in seen:
                raise PolicyError(origin, reason, f"require and forbid the same of the {noun} {name!r:.80}")
            seen.add((name, each.kind, each.value, each.negated))
