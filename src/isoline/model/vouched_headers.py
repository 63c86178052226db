"""Vouched headers: those that a backend trusts, so that a client's own copies must be removed.

CGI, WSGI, PHP and Rack read `x_user` as `x-user`, and some read `x.user` so too. So two names count as one
header if they differ only in punctuation.
"""

import re

from isoline.model.matching.matches import ValueKind, ValueMatch
from isoline.model.policies.authorization import Authorization
from isoline.model.policies.external_processing import ExternalProcessing
from isoline.model.policies.global_rate_limit import GlobalRateLimit
from isoline.model.policies.invalid_headers import InvalidHeaders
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
"""Envoy needs these or wrote them, so they are never removed as a client's copies."""

_PUNCTUATION, _NOT_A_HYPHEN = "[^a-z0-9]", "[^a-z0-9-]"
_READ_HEADERS = re.compile(r"REQ\(([^)]*)\)")


def hyphenated(name: str) -> str:
    return re.sub(_PUNCTUATION, "-", name.lower())


def _misspelt(word: str) -> str:
    """`-word-`, with other punctuation on at least one side."""
    return f"(?:{_NOT_A_HYPHEN}{word}{_PUNCTUATION}|-{word}{_NOT_A_HYPHEN})"


# With the common letter in front, RE2 dismisses most names without starting its automaton.
# Each TLS host has a copy of this in Envoy, so it is kept short.
NEVER_FROM_CLIENTS = (
    f"^x(?:{INTERNAL_PREFIX[1:]}.*|{_misspelt('envoy')}.*|-envoy-.*{_NOT_A_HYPHEN}.*"
    f"|{_misspelt('forwarded')}(?:for|proto|client{_PUNCTUATION}cert)|-forwarded-client{_NOT_A_HYPHEN}cert)"
)
"""A regex for header names that are always removed. Envoy itself sanitizes the usual spellings."""


class Vouched(Record, frozen=True):
    """The client headers to remove at one step. Headers that an HTTP authorization server sent stay."""

    copied: tuple[ValueMatch, ...] = ()
    """The hyphenated names that the authorization server may set."""
    undeclared: bool = False
    """The server may set any name. Its headers come last, so the last spelling of each name stays."""
    fixed: tuple[str, ...] = ()
    """The names that the server cannot set, which therefore stay."""
    modified: tuple[str, ...] = ()
    """The hyphenated names that the rule sets or removes."""
    spared: tuple[str, ...] = ()
    """Spellings of `modified` names that stay, because the rule reads or changes them itself."""


def vouched_by(server: Authorization | None, rule: Rule | None = None) -> Vouched:
    """The headers that an authorization server may set, and those that a rule changes."""
    modified, spared = _modified(rule) if rule else ((), ())
    if server is None:
        return Vouched(modified=modified, spared=spared)
    named = (ValueMatch("", ValueKind.EXACT, name) for name in server.response_headers)
    copied = (
        ValueMatch("", each.kind, hyphenated(each.value)) for each in (*named, *server.response_patterns)
    )
    return Vouched(tuple(copied), server.grpc, server.fixed_headers, modified, spared)


def vouched_by_processors(rule: Rule) -> Vouched:
    return Vouched(undeclared=bool(rule.policies.of(ExternalProcessing)))


def _modified(rule: Rule) -> tuple[tuple[str, ...], tuple[str, ...]]:
    if not isinstance(rule.action, Forward):
        return (), ()
    changes = [rule.request_headers, *(backend.request_headers for backend in rule.action.backends)]
    removed = {name for each in changes for name in each.remove}
    written = [header for each in changes for header in each.set]
    named = removed | {name for name, _ in written}
    # With invalid headers dropped, the usual spelling is the only one that a client can send.
    at_risk = (
        {each for each in named if each != hyphenated(each)} if rule.policies.of(InvalidHeaders) else named
    )
    if not (modified := {name for name in map(hyphenated, at_risk) if "-" in name}):
        return (), ()
    used = {
        *named,
        *map(hyphenated, removed),  # Whoever removes `x_user` means to keep `x-user`.
        *(name for _, value in written for name in _read_by(value)),
        *(name for limit in rule.policies.of(GlobalRateLimit) for name in limit.headers),
    }
    return tuple(sorted(modified)), tuple(sorted(name for name in used if hyphenated(name) in modified))


def maybe_empty(changes: HeaderChanges) -> tuple[list[str], list[str]]:
    """Envoy does not set a header whose value turns out empty, so the client's value would stay.

    Returns the names to remove first, and the names to set even if empty because another value reads them.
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
