"""A match as a list of conditions, each on one part of a request."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import re2
from msgspec.structs import replace

from isoline.analyze.simulate.requests import GRPC_TYPE, Request
from isoline.model.matching.hostnames import one_label_regex
from isoline.model.matching.matches import REGEX_OPTIONS, Match, PathKind, ValueKind, ValueMatch
from isoline.model.matching.path_escapes import literal_pattern, path_pattern
from isoline.model.matching.query_values import in_any_encoding

PATH, QUERY = "/", "?"
"""Test subjects other than headers. A query parameter's name follows the question mark."""
HOST, METHOD, SCHEME, TARGET = "host", ":method", ":scheme", ":path"
_AUTHORITY = ":authority"

IS_GRPC = ValueMatch("content-type", ValueKind.REGEX, rf"{GRPC_TYPE}(?:\+.*)?")

_PARTS = {
    PATH: "path",
    HOST: "authority",
    _AUTHORITY: "authority",
    METHOD: "method",
    SCHEME: "scheme",
    TARGET: "target",
}
_VERBS = {
    ValueKind.EXACT: ("is", "is not"),
    ValueKind.REGEX: ("matches", "does not match"),
    ValueKind.PREFIX: ("starts with", "does not start with"),
    ValueKind.SUFFIX: ("ends with", "does not end with"),
    ValueKind.CONTAINS: ("contains", "does not contain"),
    ValueKind.PRESENT: ("is present", "is absent"),
}


class Condition(NamedTuple):
    test: ValueMatch
    text: str

    def holds(self, request: Request) -> bool:
        return passes(self.test, values_of(self.test.name, request))


@functools.lru_cache(maxsize=16384)
def conditions(match: Match) -> tuple[Condition, ...]:
    return tuple(_conditions(match))


def matches(match: Match, request: Request) -> bool:
    return all(condition.holds(request) for condition in conditions(match))


def describe_match(match: Match) -> str:
    return " and ".join(condition.text for condition in conditions(match)) or "any request"


def is_grpc(request: Request) -> bool:
    return passes(IS_GRPC, request.values(IS_GRPC.name))


def values_of(subject: str, request: Request) -> list[str]:
    if subject.startswith(QUERY):
        # Only the first of a name counts, and nothing is decoded.
        pairs = (parameter.partition("=") for parameter in request.query[1:].split("&"))
        return [value for name, _, value in pairs if name == subject[1:]][:1]
    return [getattr(request, _PARTS[subject])] if subject in _PARTS else request.values(subject)


def passes(test: ValueMatch, values: Sequence[str]) -> bool:
    """Each value of a repeated header is tried by itself."""
    if not values and test.absent_is_empty:
        values = [""]
    if not values:
        return test.negated and test.kind is ValueKind.PRESENT
    return any(_accepts(test, value) for value in values) != test.negated


def pattern_of(test: ValueMatch, escape: Callable[[str], str] = re.escape) -> str:
    """A regex for the values that the test accepts, ignoring any negation."""
    if test.kind is ValueKind.REGEX:
        return test.value
    if test.kind is ValueKind.PRESENT:
        return ".*"
    before = ".*" * (test.kind in (ValueKind.SUFFIX, ValueKind.CONTAINS))
    after = ".*" * (test.kind in (ValueKind.PREFIX, ValueKind.CONTAINS))
    return f"{'(?i)' * test.ignore_case}{before}{escape(test.value)}{after}"


@functools.lru_cache(maxsize=4096)
def compiled(pattern: bytes) -> Any:
    """Compiles with RE2 as Envoy does, to match bytes."""
    return re2.compile(pattern, REGEX_OPTIONS)


def _accepts(test: ValueMatch, value: str) -> bool:
    return compiled(pattern_of(test).encode()).fullmatch(value.encode(errors="surrogateescape")) is not None


def _conditions(match: Match) -> Iterator[Condition]:
    if match.grpc_only:
        yield Condition(IS_GRPC, "the request is gRPC")
    if match.path_kind is not PathKind.SEGMENTS:
        test, text = _worded("path", ValueMatch(PATH, ValueKind(match.path_kind.value), match.path))
        pattern = path_pattern(match)
        yield Condition(test if pattern is None else ValueMatch(PATH, ValueKind.REGEX, pattern), text)
    if prefix := match.path if match.path_kind is PathKind.SEGMENTS else match.under:
        test = ValueMatch(PATH, ValueKind.REGEX, f"{literal_pattern(prefix)}(?:/.*)?")
        yield Condition(test, f"path is under {prefix}")
    if match.also:
        yield _worded("path", ValueMatch(PATH, ValueKind.REGEX, match.also))
    if match.method:
        yield _worded("method", ValueMatch(METHOD, ValueKind.EXACT, match.method))
    for header in match.headers:
        yield _worded(
            f"header {header.name}", replace(header, name=HOST) if header.name == _AUTHORITY else header
        )
    for parameter in match.query:
        test, text = _worded(
            f"query parameter {parameter.name}", replace(parameter, name=QUERY + parameter.name)
        )
        yield Condition(in_any_encoding(test), text)
    if match.one_label_of:
        test = ValueMatch(HOST, ValueKind.REGEX, one_label_regex(match.one_label_of))
        yield Condition(test, f"host has one label in place of the * of {match.one_label_of}")


def _worded(subject: str, test: ValueMatch) -> Condition:
    words = [subject, _VERBS[test.kind][test.negated], test.value, "in any case" * test.ignore_case]
    return Condition(test, " ".join(filter(None, words)))
