"""Request headers that a backend may trust, so that no copy from the client must reach it.

CGI, WSGI, PHP and Rack read `x_user` as `x-user`, and some read `x.user` so too. So two names count as one
header if they differ only in punctuation.
"""

import re

from isoline.model.matching.matches import ValueKind, ValueMatch
from isoline.model.policies.authorization import Authorization
from isoline.model.policies.global_rate_limit import GlobalRateLimit
from isoline.model.record import Record
from isoline.model.rules import Forward, HeaderChanges, HeaderValue, Rule

INTERNAL_PREFIX = "x-isoline-"
FRAMING_HEADERS = (
    *("content-length", "transfer-encoding", "te", "trailer", "expect"),
    *("connection", "keep-alive", "proxy-connection", "upgrade", "http2-settings"),
)
CONTROL_HEADERS = (*FRAMING_HEADERS, "host", "authority", "proxy-authenticate", "proxy-authorization")
"""Copied from an authorization server's answer, these would describe the wrong message."""

_FORWARDED = ("x-forwarded-for", "x-forwarded-proto", "x-forwarded-client-cert")
PROXY_HEADERS = (*CONTROL_HEADERS, *_FORWARDED, "x-request-id")
PROXY_PREFIXES = (":", INTERNAL_PREFIX, "x-envoy-")
"""The proxy needs these or wrote them, so a rule never takes them for a client's copies."""

_PUNCTUATION, _NOT_A_HYPHEN = "[^a-z0-9]", "[^a-z0-9-]"
_READ_HEADERS = re.compile(r"REQ\(([^)]*)\)")


def hyphenated(name: str) -> str:
    return re.sub(_PUNCTUATION, "-", name.lower())


def _other_spellings(pattern: str) -> str:
    words = pattern.split("-")
    return "|".join(
        "-".join(words[:cut]) + _NOT_A_HYPHEN + _PUNCTUATION.join(words[cut:]) for cut in range(1, len(words))
    )


NEVER_FROM_CLIENTS = "|".join(
    (f"{INTERNAL_PREFIX}.*", *map(_other_spellings, (*_FORWARDED, "x-envoy-.*", "x-envoy-.*-.*")))
)
"""A regex. Envoy itself sees to the usual spellings of the headers that it writes."""


class Vouched(Record, frozen=True):
    """What is removed at one point of a request's way. Headers that an HTTP server has sent always stay."""

    copied: tuple[ValueMatch, ...] = ()
    """The hyphenated names that the server may set."""
    undeclared: bool = False
    """The server may set any name. Its headers come last, so the last spelling of each name stays."""
    fixed: tuple[str, ...] = ()
    """Out of the server's reach."""
    modified: tuple[str, ...] = ()
    """The hyphenated names that the rule sets or removes."""
    spared: tuple[str, ...] = ()
    """The spellings of those that the rule itself has a use for."""


def vouched_by(server: Authorization | None, rule: Rule | None = None) -> Vouched:
    """By a server that has just answered, and by the header changes of a rule."""
    modified, spared = _modified(rule) if rule else ((), ())
    if server is None:
        return Vouched(modified=modified, spared=spared)
    named = (ValueMatch("", ValueKind.EXACT, name) for name in server.response_headers)
    copied = (
        ValueMatch("", each.kind, hyphenated(each.value)) for each in (*named, *server.response_patterns)
    )
    return Vouched(tuple(copied), server.grpc, server.fixed_headers, modified, spared)


def _modified(rule: Rule) -> tuple[tuple[str, ...], tuple[str, ...]]:
    if not isinstance(rule.action, Forward):
        return (), ()
    changes = [rule.request_headers, *(backend.request_headers for backend in rule.action.backends)]
    removed = {name for each in changes for name in each.remove}
    written = [header for each in changes for header in each.set]
    named = removed | {name for name, _ in written}
    if not (modified := {name for name in map(hyphenated, named) if "-" in name}):
        return (), ()
    used = {
        *named,
        *map(hyphenated, removed),  # Whoever removes `x_user` means to keep `x-user`.
        *(name for _, value in written for name in _read_by(value)),
        *(name for limit in rule.policies.of(GlobalRateLimit) for name in limit.headers),
    }
    return tuple(sorted(modified)), tuple(sorted(name for name in used if hyphenated(name) in modified))


def maybe_empty(changes: HeaderChanges) -> tuple[list[str], list[str]]:
    """Envoy skips a value that turns out empty, and the client's would stand.

    So these are removed first; and these, which another value is made from, are set even if empty.
    """
    names = [
        name
        for name, value in changes.set
        if not (value if isinstance(value, str) else any(value.parts[::2])) and name not in _read_by(value)
    ]
    read = {name for _, value in changes.set for name in _read_by(value)} if names else set()
    return [name for name in names if name not in read], [name for name in names if name in read]


def _read_by(value: HeaderValue) -> list[str]:
    variables = "" if isinstance(value, str) else "".join(value.parts[1::2])
    return [name for names in _READ_HEADERS.findall(variables) for name in names.lower().split("?")]
