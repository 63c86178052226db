"""Conditions on a request's path, method, headers and query."""

import enum
import re

import re2

from isoline.model.record import Record

REGEX_OPTIONS = re2.Options()
REGEX_OPTIONS.encoding = re2.Options.Encoding.LATIN1  # Envoy matches bytes.
REGEX_OPTIONS.log_errors = False

MAX_HEADERS = 1000
"""In a request or a response. HTTP/2 may send each cookie as a header of its own."""
MAX_HEADER_KIB = 60

_UNRESERVED = re.compile(r"%(2[de]|3[0-9]|[46][1-9a-f]|[57][0-9a]|5f|7e)", re.IGNORECASE)


class PathKind(enum.Enum):
    EXACT = "exact"
    REGEX = "regex"
    SEGMENTS = "segments"
    """A prefix of whole segments, with no trailing slash; empty for every path."""
    PREFIX = "prefix"
    """A prefix of characters: `/a` takes `/ab`."""


class ValueKind(enum.Enum):
    EXACT = "exact"
    REGEX = "regex"
    PREFIX = "prefix"
    SUFFIX = "suffix"
    CONTAINS = "contains"
    PRESENT = "present"


class ValueMatch(Record, frozen=True):
    name: str
    kind: ValueKind
    value: str
    ignore_case: bool = False
    negated: bool = False
    """An absent header fails a negated test too, unless the kind is PRESENT or `absent_is_empty` is set."""
    absent_is_empty: bool = False


class Match(Record, frozen=True):
    """All of these must hold. Regexes are RE2 and match the whole value."""

    path_kind: PathKind = PathKind.SEGMENTS
    path: str = ""
    method: str | None = None
    headers: tuple[ValueMatch, ...] = ()
    query: tuple[ValueMatch, ...] = ()
    grpc_only: bool = False
    one_label_of: str = ""
    """A wildcard hostname whose `*` must stand for exactly one label of the request's host."""
    under: str = ""
    """Only with a regex path: a prefix of segments that must match too, and that a PathChange replaces."""
    also: str = ""
    """Only with a regex path: a second regex, without anchors, that the path must match too."""


def with_plain_unreserved(path: str) -> str:
    """Envoy decodes letters, digits and `-._~` before it matches a path."""
    return _UNRESERVED.sub(lambda escape: chr(int(escape[1], 16)), path)
