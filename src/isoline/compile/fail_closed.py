"""Failing closed: the rule that stands in for one that cannot be served, and guesses at what it matched.

What an invalid hostname or path was meant to be is guessed only to close a protected rule.
"""

import posixpath
import re
from collections.abc import Iterable
from urllib.parse import quote

from msgspec.structs import replace

from isoline.model.matching.matches import with_plain_unreserved
from isoline.model.rules import Rule, closed_answer

_HOST = re.compile(r"(?:[a-z]+://)?(\*|(?:\*\.)?[-\w]+(?:\.[-\w]+)*)\.?(?::[0-9]*)?(?:/.*)?", re.ASCII)
_LONGEST_HOSTNAME = 253
_SIGNS_OF_A_REGEX = frozenset("^*[]\\|{}")


def closed(rule: Rule) -> Rule:
    refusal = closed_answer(rule.match.grpc_only)
    if rule.match.grpc_only:
        refusal = replace(refusal, services=tuple(rule.services()))
    return Rule(
        rule.origin,
        rule.match,
        refusal,
        rule.rank,
        rule.name,
        up_to=rule.up_to,
        within=rule.within,
        applied=rule.applied,
    )


def meant_hostnames(written: Iterable[str]) -> tuple[str, ...]:
    """Without case, scheme, port and final dot. What no request can have as its host is left out."""
    found = (_HOST.fullmatch(name.strip().lower()) for text in written for name in text.split(","))
    return tuple(dict.fromkeys(each[1] for each in found if each and len(each[1]) <= _LONGEST_HOSTNAME))


def meant_path(written: str) -> str | None:
    """As a request for it arrives. None if it looks like a pattern."""
    if not _SIGNS_OF_A_REGEX.isdisjoint(written):
        return None
    text = re.split("[?#]", written.strip())[0]
    path = posixpath.normpath("/" + text.lstrip("/")).rstrip("/") + "/" * text.endswith("/")
    return with_plain_unreserved(quote(path, "!$%&'()+,/:;=@", errors="replace")) or "/"
