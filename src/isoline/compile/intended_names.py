"""What an invalid hostname or path was meant to be. A guess serves only to close a protected rule."""

import posixpath
import re
from collections.abc import Iterable
from urllib.parse import quote

from isoline.model.matching.matches import with_plain_unreserved

_HOST = re.compile(r"(?:[a-z]+://)?(\*|(?:\*\.)?[-\w]+(?:\.[-\w]+)*)\.?(?::[0-9]*)?(?:/.*)?", re.ASCII)
_LONGEST_HOSTNAME = 253
_SIGNS_OF_A_REGEX = frozenset("^*[]\\|{}")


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
